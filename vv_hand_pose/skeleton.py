"""A hand's 21 joints, and the bone orientations and finger angles derived from them."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from vv_core.geometry import compute_palm_axes, make_axis_rotation, make_orthonormal_basis
from vv_core.jit import njit

SIDES = ("left", "right")
_JOINTS_BY_FINGER = {
    "thumb": ("cmc", "mcp", "ip"),
    "index": ("mcp", "pip", "dip"),
    "middle": ("mcp", "pip", "dip"),
    "ring": ("mcp", "pip", "dip"),
    "little": ("mcp", "pip", "dip"),
}
JOINT_NAMES = ["wrist"] + [
    f"{finger}_{joint}"
    for finger, joints in _JOINTS_BY_FINGER.items()
    for joint in (*joints, "tip")
]
ANGLE_NAMES = [
    f"{finger}_{angle}"
    for finger, joints in _JOINTS_BY_FINGER.items()
    for angle in ("spread", *joints)
]
JOINT_COUNT = len(JOINT_NAMES)
ANGLE_COUNT = len(ANGLE_NAMES)
JOINTS_PER_FINGER = 4  # Including the tip.

# Indices into JOINT_NAMES.
WRIST = 0
THUMB_CMC = 1
THUMB_TIP = 4
INDEX_MCP = 5
INDEX_PIP = 6
INDEX_TIP = 8
MIDDLE_MCP = 9
RING_MCP = 13
LITTLE_MCP = 17
FINGERTIP_INDICES = [4, 8, 12, 16, 20]
AXIS_JOINTS = [WRIST, MIDDLE_MCP]  # A crop's up direction points from the first to the second.

# (parent, child) joint indices. The parent of each finger's first joint is the wrist.
BONES = [
    (WRIST if joint % JOINTS_PER_FINGER == 1 else joint - 1, joint)
    for joint in range(1, JOINT_COUNT)
]
THUMB_ROLL = np.radians(-75)  # Angle between the back of the hand and the thumbnail.


@dataclass(frozen=True, eq=False)
class Hand:
    """One hand in the camera's optical frame: x right, y down, z forward.

    Attributes:
        id: The track id, which is constant while the hand is tracked.
        side: "left" or "right".
        confidence: From 0 to 1.
        joints: (21, 3) positions in meters, in the order of JOINT_NAMES.
        joint_confidence: (21,) from 0 to 1: above 0.5 for a joint that the camera sees, and at
            most 0.5 for one that is inferred. By default, `confidence` for every joint.
        articulation: The fitted model's (21, 3, 3) orientations and (20,) angles. Without a
            model, both are derived from `joints`.
    """

    id: int
    side: str
    confidence: float
    joints: np.ndarray
    joint_confidence: np.ndarray = field(default_factory=lambda: np.empty(0))
    articulation: tuple[np.ndarray, np.ndarray] | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        """Give `joint_confidence` its default."""
        if not len(self.joint_confidence):
            object.__setattr__(self, "joint_confidence", np.full(JOINT_COUNT, self.confidence))

    @property
    def orientations(self) -> np.ndarray:
        """(21, 3, 3) rotations: x along the bone that leaves each joint, z out of its back."""
        orientations, _ = self._articulation
        return orientations

    @property
    def angles(self) -> dict[str, float]:
        """Radians by name. Flexion is positive toward the palm, and spread toward the thumb."""
        _, angles = self._articulation
        return dict(zip(ANGLE_NAMES, angles.tolist(), strict=True))

    @property
    def pinch(self) -> float:
        """Distance between the tips of the thumb and the index finger, in meters."""
        return float(np.linalg.norm(self.joints[THUMB_TIP] - self.joints[INDEX_TIP]))

    @cached_property
    def _articulation(self) -> tuple[np.ndarray, np.ndarray]:
        """The orientations and angles. A left hand is solved as a mirrored right hand."""
        if self.articulation is not None:
            return self.articulation
        sign = -1.0 if self.side == "left" else 1.0
        mirror = np.array([sign, 1.0, 1.0])
        orientations, angles = _compute_articulation(np.ascontiguousarray(self.joints * mirror))
        # Mirror the orientations back, and negate their y axes to keep them right-handed.
        return orientations * mirror[:, None] * (1.0, sign, 1.0), angles


@njit("Tuple((f8[:, :, ::1], f8[::1]))(f8[:, ::1])", cache=True)
def _compute_articulation(joints: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (21, 3, 3) orientations and (20,) angles of a right hand's (21, 3) joints.

    Each bone inherits its hinge axis from its parent. The flexion of joint `i` is `angles[i]`, and
    a finger's spread precedes the flexion of its first joint.
    """
    orientations = np.empty((JOINT_COUNT, 3, 3))
    angles = np.empty(ANGLE_COUNT)
    orientations[WRIST] = compute_palm_axes(joints)
    for joint in range(1, JOINT_COUNT):
        is_tip = joint % JOINTS_PER_FINGER == 0
        if is_tip:
            orientations[joint] = orientations[joint - 1]
            continue
        is_finger_base = joint % JOINTS_PER_FINGER == 1
        parent_axes = orientations[WRIST if is_finger_base else joint - 1]
        bone = joints[joint + 1] - joints[joint]
        x, y, z = bone @ parent_axes
        if joint == THUMB_CMC:
            # The thumb's base has a large sideways range, so spread is applied before flexion.
            spread = np.arctan2(y, x)
            flexion = np.arctan2(-z, np.hypot(x, y))
            angles[joint - 1] = spread
            angles[joint] = flexion
            orientations[joint] = (
                parent_axes
                @ make_axis_rotation(2, spread)
                @ make_axis_rotation(1, flexion)
                @ make_axis_rotation(0, THUMB_ROLL)
            )
        else:
            if is_finger_base:
                angles[joint - 1] = np.arctan2(y, np.hypot(x, z))
            angles[joint] = np.arctan2(-z, x)
            orientations[joint] = make_orthonormal_basis(bone, np.cross(bone, parent_axes[:, 1]))
    return orientations, angles
