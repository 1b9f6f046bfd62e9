"""Kinematics of a right hand.

The hand frame has its origin at the wrist, x towards the middle knuckle, y towards the thumb and
z out of the back of the hand. A finger pose is (5, 6) angles in radians, with one row per finger
from the thumb to the little finger, and the columns below.
"""

import numpy as np

from vv_core.geometry import compute_norm, make_axis_rotation
from vv_core.jit import njit

BASE_ABDUCTION = 0
BASE_FLEXION = 1
BASE_ROLL = 2
MIDDLE_FLEXION = 3
MIDDLE_ABDUCTION = 4
END_FLEXION = 5

# Indices among the 21 joints.
WRIST_JOINT = 0
THUMB_BASE_JOINT = 1
INDEX_KNUCKLE = 5
MIDDLE_KNUCKLE = 9
RING_KNUCKLE = 13
LITTLE_KNUCKLE = 17

THUMB_REST_ROLL = np.radians(-70)


@njit(cache=True)
def compute_finger_axes(angles: np.ndarray) -> np.ndarray:
    """Return the (3, 3, 3) axes of a finger's three bones, x along each, from its (6,) angles."""
    axes = np.empty((3, 3, 3))
    axes[0] = (
        make_axis_rotation(2, angles[BASE_ABDUCTION])
        @ make_axis_rotation(1, angles[BASE_FLEXION])
        @ make_axis_rotation(0, angles[BASE_ROLL])
    )
    axes[1] = (
        axes[0]
        @ make_axis_rotation(1, angles[MIDDLE_FLEXION])
        @ make_axis_rotation(2, angles[MIDDLE_ABDUCTION])
    )
    axes[2] = axes[1] @ make_axis_rotation(1, angles[END_FLEXION])
    return axes


@njit(cache=True)
def compute_finger_points(rest_joints: np.ndarray, finger: int, angles: np.ndarray) -> np.ndarray:
    """Compute the forward kinematics of one finger.

    Args:
        rest_joints: (21, 3) rest joints in the hand frame, in meters.
        finger: 0 for the thumb to 4 for the little finger.
        angles: (6,) row of a finger pose, in radians.

    Returns:
        (7, 3) points in the hand frame, from base to tip: joints at even indices and bone
        midpoints at odd indices.
    """
    axes = compute_finger_axes(angles)
    base_joint = 1 + 4 * finger
    points = np.empty((7, 3))
    points[0] = rest_joints[base_joint]
    for bone in range(3):
        joint = base_joint + bone
        half_length = compute_norm(rest_joints[joint + 1] - rest_joints[joint]) / 2
        for i in range(3):
            points[2 * bone + 1, i] = points[2 * bone, i] + axes[bone, i, 0] * half_length
            points[2 * bone + 2, i] = points[2 * bone, i] + axes[bone, i, 0] * half_length * 2
    return points


@njit(cache=True)
def compute_bone_rotations(rest_joints: np.ndarray, finger_pose: np.ndarray) -> np.ndarray:
    """Compute the rotation of each joint's bone from the rest pose.

    Args:
        rest_joints: (21, 3) rest joints in the hand frame, in meters.
        finger_pose: (5, 6) angles, in radians.

    Returns:
        (21, 3, 3) rotations in the hand frame.
    """
    rotations = np.empty((21, 3, 3))
    rotations[WRIST_JOINT] = np.eye(3)
    for finger in range(5):
        axes = compute_finger_axes(finger_pose[finger])
        for bone in range(3):
            joint = 1 + 4 * finger + bone
            vector = rest_joints[joint + 1] - rest_joints[joint]
            rest_axes = (
                make_axis_rotation(2, np.arctan2(vector[1], vector[0]))
                @ make_axis_rotation(1, -np.arcsin(vector[2] / compute_norm(vector)))
                @ make_axis_rotation(0, THUMB_REST_ROLL if finger == 0 else 0.0)
            )
            rotations[joint] = rotations[joint + 1] = axes[bone] @ rest_axes.T
    return rotations
