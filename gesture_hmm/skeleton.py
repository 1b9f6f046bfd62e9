"""Pose descriptors of a hand in the performer frame: x to their right, y forward and z up."""

import numpy as np

from vv_core.geometry import compute_norm, compute_palm_axes
from vv_core.jit import njit

# The columns of a pose descriptor.
POSITION = slice(0, 3)  # The drawing point, between the knuckles and the index tip, in meters.
ORIENTATION = slice(3, 9)  # FINGER_AXIS and DORSAL_AXIS.
FINGER_AXIS = slice(3, 6)  # The unit vector from the wrist toward the fingers.
DORSAL_AXIS = slice(6, 9)  # The unit normal of the back of the hand.
FINGERTIPS = slice(9, 24)  # Five (x, y, z) in the palm frame, in palm lengths.
DESCRIPTOR_SIZE = 39  # The last 15 columns are the middle joints, stored like FINGERTIPS.

_SHAPE_JOINTS = (4, 8, 12, 16, 20, 3, 6, 10, 14, 18)  # The fingertips, then the middle joints.
_MIN_PALM_LENGTH = 0.02  # meters
_MAX_JOINT_OFFSET = 3.0  # palm lengths


@njit("f8[:, ::1](f8[:, :, ::1], b1)", cache=True)
def compute_pose_descriptors(joints: np.ndarray, is_left: bool) -> np.ndarray:
    """Compute the pose descriptor of each frame.

    Args:
        joints: (T, 21, 3) positions in the performer frame, in meters.
        is_left: If True, mirror the pose to that of a right hand. POSITION is not mirrored.

    Returns:
        (T, DESCRIPTOR_SIZE) descriptors.
    """
    descriptors = np.empty((len(joints), DESCRIPTOR_SIZE))
    relative = np.empty((21, 3))  # The joints relative to the wrist.
    for frame in range(len(joints)):
        for axis in range(3):
            values = joints[frame, :, axis]
            knuckle_sum = values[5] + values[9] + values[13] + values[17]
            descriptors[frame, axis] = (knuckle_sum + 2 * values[8]) / 6
            sign = -1 if is_left and axis == 0 else 1
            for joint in range(21):
                relative[joint, axis] = (values[joint] - values[0]) * sign
        palm_axes = compute_palm_axes(relative)
        palm_length = max(compute_norm(relative[9]), _MIN_PALM_LENGTH)
        for axis in range(3):
            descriptors[frame, 3 + axis] = palm_axes[axis, 0]
            descriptors[frame, 6 + axis] = palm_axes[axis, 2]
            for index, joint in enumerate(_SHAPE_JOINTS):
                projection = (
                    relative[joint, 0] * palm_axes[0, axis]
                    + relative[joint, 1] * palm_axes[1, axis]
                    + relative[joint, 2] * palm_axes[2, axis]
                )
                descriptors[frame, 9 + 3 * index + axis] = min(
                    max(projection / palm_length, -_MAX_JOINT_OFFSET), _MAX_JOINT_OFFSET
                )
    return descriptors
