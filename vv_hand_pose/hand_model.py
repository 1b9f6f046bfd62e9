"""A right hand as a kinematic tree with joint limits, and the calibration of its dimensions.

The palm frame has its origin at the wrist, x towards the middle knuckle, y towards the thumb and
z out of the back of the hand.
"""

from dataclasses import dataclass

import numpy as np

from vv_core.geometry import compute_norm, compute_palm_axes, make_axis_rotation
from vv_core.jit import njit
from vv_core.kinematics import BASE, KinematicTree, Link, make_tree

# The first six variables move the palm away from its initial pose. Each finger then has these.
PALM_VARIABLE_COUNT = 6
FINGER_VARIABLE_COUNT = 6
SPREAD, BASE_FLEXION, ROLL, MIDDLE_FLEXION, MIDDLE_SWAY, END_FLEXION = range(FINGER_VARIABLE_COUNT)
PALM_LINK = PALM_VARIABLE_COUNT - 1

# (5, 6, 2) lower and upper limits in radians. Only the thumb sways at its middle joint.
_THUMB_LIMITS = [(-20, 85), (-30, 75), (-130, -30), (-30, 75), (-25, 25), (-45, 90)]
_FINGER_LIMITS = [(-50, 50), (-45, 105), (-25, 35), (-12, 120), (0, 0), (-20, 95)]
FINGER_LIMITS = np.radians([_THUMB_LIMITS, *[_FINGER_LIMITS] * 4])
# (5,) typical rotation of each finger about its first bone. The thumb's nail faces sideways.
NOMINAL_ROLLS = np.radians([-75.0, -3, 1, 6, 13])

# Mean dimensions of the simulator's hands in meters, in the layout of `measure_dimensions`.
MEAN_DIMENSIONS = np.array(
    [
        [0.0267, 0.0223, -0.0132, 0.0313, 0.0371, 0.0286],
        [0.0928, 0.0247, -0.0048, 0.0339, 0.0242, 0.0260],
        [0.0921, 0.0000, 0.0000, 0.0403, 0.0285, 0.0251],
        [0.0864, -0.0186, 0.0001, 0.0370, 0.0240, 0.0266],
        [0.0772, -0.0366, -0.0048, 0.0283, 0.0160, 0.0196],
    ]
)
CALIBRATION_DURATION = 1.9  # Seconds after which a track's dimensions are frozen.
# Expected joint error in meters at which one frame's proportions weigh as much as the mean hand's.
PROPORTION_PRIOR_ERROR = 0.02

# (5, 3) links that carry each finger's three bones, and (21,) links that lie at the joints.
_FINGER_LINK_COUNT = FINGER_VARIABLE_COUNT + 1
_FIRST_LINKS = PALM_VARIABLE_COUNT + _FINGER_LINK_COUNT * np.arange(5)[:, None]
JOINT_LINKS = np.r_[PALM_LINK, (_FIRST_LINKS + (2, 4, 5, 6)).ravel()]


def _make_unit_tree() -> KinematicTree:
    """Build the tree with all lengths zero."""
    x, y, z = np.eye(3).tolist()
    links = [
        Link(BASE if index == 0 else index - 1, axis=axis, variable=index, is_prismatic=index < 3)
        for index, axis in enumerate((x, y, z, x, y, z))
    ]
    for finger in range(5):
        base_joints = [(SPREAD, z), (BASE_FLEXION, y)]
        if finger > 0:  # A finger's knuckle flexes by 90 degrees, so its flexion comes first.
            base_joints.reverse()
        joints = [*base_joints, (ROLL, x), (MIDDLE_FLEXION, y), (MIDDLE_SWAY, z), (END_FLEXION, y)]
        parent = PALM_LINK
        for column, axis in joints:
            variable = PALM_VARIABLE_COUNT + FINGER_VARIABLE_COUNT * finger + column
            links.append(Link(parent, axis=axis, variable=variable))
            parent = len(links) - 1
        links.append(Link(parent))
    palm_limits = np.tile((-np.inf, np.inf), (PALM_VARIABLE_COUNT, 1))
    return make_tree(links, np.concatenate([palm_limits, FINGER_LIMITS.reshape(-1, 2)]))


_UNIT_TREE = _make_unit_tree()
_BONE_END_LINKS = _FIRST_LINKS + (3, 5, 6)


@dataclass(frozen=True)
class HandModel:
    """The kinematic tree of one person's hand, and its size relative to the mean hand."""

    tree: KinematicTree
    scale: float

    @classmethod
    def from_dimensions(cls, dimensions: np.ndarray) -> "HandModel":
        """Build the model from (5, 6) dimensions in the layout of `measure_dimensions`."""
        origins = _UNIT_TREE.origins.copy()
        origins[_FIRST_LINKS[:, 0], :3, 3] = dimensions[:, :3]
        origins[_BONE_END_LINKS, 0, 3] = dimensions[:, 3:]
        return cls(_UNIT_TREE._replace(origins=origins), _estimate_scale(dimensions))


class HandCalibration:
    """Average a track's dimensions over its first CALIBRATION_DURATION, then keep them."""

    def __init__(self) -> None:
        """Start with the mean hand."""
        self.model = HandModel.from_dimensions(MEAN_DIMENSIONS)
        self._weighted_sum = np.zeros_like(MEAN_DIMENSIONS)
        self._total_weight = 0.0
        self._duration = 0.0

    def update(self, joints: np.ndarray, expected_error: float, elapsed: float) -> HandModel:
        """Add one frame and return the current model.

        Args:
            joints: (21, 3) estimated joints of a right hand in any frame, in meters.
            expected_error: Their expected mean error, in meters.
            elapsed: Seconds since the previous frame of this hand.
        """
        self._duration += elapsed
        if self._duration < CALIBRATION_DURATION:
            weight = (PROPORTION_PRIOR_ERROR / expected_error) ** 2
            self._weighted_sum += weight * measure_dimensions(joints)
            self._total_weight += weight
            prior = MEAN_DIMENSIONS * _estimate_scale(self._weighted_sum / self._total_weight)
            dimensions = (self._weighted_sum + prior) / (self._total_weight + 1)
            self.model = HandModel.from_dimensions(dimensions)
        return self.model


def _estimate_scale(dimensions: np.ndarray) -> float:
    """Return the least-squares factor from MEAN_DIMENSIONS to `dimensions`."""
    return float(np.vdot(dimensions, MEAN_DIMENSIONS) / np.vdot(MEAN_DIMENSIONS, MEAN_DIMENSIONS))


@njit(cache=True)
def measure_dimensions(joints: np.ndarray) -> np.ndarray:
    """Return (5, 6) meters per finger: its base in the palm frame, then its three bone lengths."""
    axes = compute_palm_axes(joints)
    dimensions = np.empty((5, 6))
    for finger in range(5):
        base = 1 + 4 * finger
        dimensions[finger, :3] = (joints[base] - joints[0]) @ axes
        for bone in range(3):
            dimensions[finger, 3 + bone] = compute_norm(
                joints[base + bone + 1] - joints[base + bone]
            )
    return dimensions


@njit(cache=True)
def initialize_pose(joints: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (4, 4) palm pose and the variables that follow the bones of (21, 3) joints."""
    palm_axes = compute_palm_axes(joints)
    palm_pose = np.eye(4)
    palm_pose[:3, :3] = palm_axes
    palm_pose[:3, 3] = joints[0]
    values = np.zeros(PALM_VARIABLE_COUNT + 5 * FINGER_VARIABLE_COUNT)
    angles = values[PALM_VARIABLE_COUNT:].reshape(5, FINGER_VARIABLE_COUNT)
    for finger in range(5):
        base = 1 + 4 * finger
        x, y, z = (joints[base + 1] - joints[base]) @ palm_axes
        if finger == 0:
            spread, flexion = np.arctan2(y, x), np.arctan2(-z, np.hypot(x, y))
            rotation = make_axis_rotation(2, spread) @ make_axis_rotation(1, flexion)
        else:
            spread, flexion = np.arctan2(y, np.hypot(x, z)), np.arctan2(-z, x)
            rotation = make_axis_rotation(1, flexion) @ make_axis_rotation(2, spread)
        axes = palm_axes @ rotation @ make_axis_rotation(0, NOMINAL_ROLLS[finger])
        x, _, z = (joints[base + 2] - joints[base + 1]) @ axes
        middle_flexion = np.arctan2(-z, x)
        axes = axes @ make_axis_rotation(1, middle_flexion)
        x, _, z = (joints[base + 3] - joints[base + 2]) @ axes
        angles[finger, SPREAD] = spread
        angles[finger, BASE_FLEXION] = flexion
        angles[finger, ROLL] = NOMINAL_ROLLS[finger]
        angles[finger, MIDDLE_FLEXION] = middle_flexion
        angles[finger, END_FLEXION] = np.arctan2(-z, x)
    angles[:] = np.minimum(np.maximum(angles, FINGER_LIMITS[..., 0]), FINGER_LIMITS[..., 1])
    return palm_pose, values
