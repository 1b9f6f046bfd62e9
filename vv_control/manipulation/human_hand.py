"""Express a tracked hand independently of its pose, side and size, and model reference hands.

The canonical frame is that of a right hand of the mean size, with its origin at the center of the
four knuckles: x towards the fingers, y towards the thumb, z out of the back. Trackers disagree on
the position of the wrist, so neither the origin nor the size depends on it.
"""

from itertools import product

import numpy as np

from vv_core.geometry import compute_norm, compute_palm_axes
from vv_core.jit import njit
from vv_core.kinematics import compute_link_poses
from vv_hand_pose import hand_model
from vv_hand_pose.hand_model import JOINT_LINKS, MEAN_DIMENSIONS, HandModel

MIN_BONE_LENGTH_SUM = 0.05  # Meters. Smaller joint sets are degenerate.
SEEN_CONFIDENCE = 0.5
FIRST_JOINTS = slice(1, None, 4)  # The base of each finger among the 21 joints.
LAST_JOINTS = slice(3, None, 4)
TIPS = slice(4, None, 4)

# Degrees: the thumb's spread and three flexions, and the three flexions of the other fingers.
_THUMB_POSES = [(50, 15, 0, 0), (40, 35, 15, 15), (25, 45, 25, 30), (30, 15, 20, 20)]
_FINGER_POSES = [(0, 0, 0), (20, 25, 12), (50, 20, 10), (40, 50, 25), (60, 75, 40)]


@njit(cache=True)
def normalize_hand(joints: np.ndarray, is_left: bool) -> np.ndarray:
    """Return (21, 3) joints in the canonical frame; NaN if the palm or the size is undefined."""
    length_sum, mean_length_sum = 0.0, 0.0
    origin = np.zeros(3)
    for finger in range(1, 5):
        base = 1 + 4 * finger
        origin += joints[base] / 4
        for bone in range(3):
            length = compute_norm(joints[base + bone + 1] - joints[base + bone])
            if np.isfinite(length):
                length_sum += length
                mean_length_sum += MEAN_DIMENSIONS[finger, 3 + bone]
    if length_sum < MIN_BONE_LENGTH_SUM or not np.isfinite(origin + joints[0]).all():
        return np.full_like(joints, np.nan)
    axes = compute_palm_axes(joints) * (mean_length_sum / length_sum)
    if is_left:
        axes[:, 2] *= -1
    return (joints - origin) @ axes


def find_seen_fingers(joints: np.ndarray, joint_confidence: np.ndarray) -> np.ndarray:
    """Return a (5,) mask of the fingers that are finite and have a seen joint beyond the knuckle.

    A fingertip that is curled into the palm is hidden, but follows from the visible joints.
    """
    is_seen = (joint_confidence[1:].reshape(5, 4)[:, 1:] > SEEN_CONFIDENCE).any(axis=1)
    return is_seen & np.isfinite(joints[1:].reshape(5, 12).sum(axis=1))


def make_mean_hand(thumb_pose: tuple[float, ...], finger_flexions: np.ndarray) -> np.ndarray:
    """Return the (21, 3) joints of the mean right hand in its palm frame, in meters.

    Args:
        thumb_pose: The thumb's spread and its three flexions, in degrees.
        finger_flexions: (3,) or (4, 3) flexions of the other fingers, in degrees.
    """
    flexions = [hand_model.BASE_FLEXION, hand_model.MIDDLE_FLEXION, hand_model.END_FLEXION]
    angles = np.zeros((5, hand_model.FINGER_VARIABLE_COUNT))
    angles[0, [hand_model.SPREAD, *flexions]] = np.radians(thumb_pose)
    angles[1:, flexions] = np.radians(finger_flexions)
    angles[:, hand_model.ROLL] = hand_model.NOMINAL_ROLLS
    values = np.r_[np.zeros(hand_model.PALM_VARIABLE_COUNT), angles.ravel()]
    tree = HandModel.from_dimensions(MEAN_DIMENSIONS).tree
    return compute_link_poses(tree, np.eye(4), values)[JOINT_LINKS, :, 3]


def make_reference_hands() -> np.ndarray:
    """Return (N, 21, 3) canonical hands that span the common poses. The first is flat and open."""
    poses = product(_THUMB_POSES, np.array(_FINGER_POSES))
    return np.array([normalize_hand(make_mean_hand(*pose), False) for pose in poses])
