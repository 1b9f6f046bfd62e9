"""Finger poses from recorded hands, converted to the angles of `vv_sim.hand`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from vv_core.errors import InputError
from vv_core.geometry import compute_palm_axes, make_axis_rotation, make_orthonormal_basis
from vv_sim.hand import (
    BASE_ABDUCTION,
    BASE_FLEXION,
    BASE_ROLL,
    END_FLEXION,
    MIDDLE_ABDUCTION,
    MIDDLE_FLEXION,
)

# (2, 5, 6) limits in degrees. Recorded poses are fitted to depth, and some are impossible.
_THUMB_LIMITS = [(-8, -14, -180, -20, -14, -30), (70, 60, 0, 65, 14, 80)]
_FINGER_LIMITS = [(-50, -35, -180, -8, 0, -12), (35, 95, 180, 112, 0, 85)]
ANGLE_LIMITS = np.radians(np.stack([_THUMB_LIMITS, *[_FINGER_LIMITS] * 4], 1))
FINGER_ROLLS = np.radians([-3.0, 1, 6, 13])


def load_finger_poses(paths: Sequence[str | Path]) -> np.ndarray:
    """Read `.npz` files of hands, and return (N, 5, 6) finger poses in radians.

    Each file contains hands of one side: `hand_joints` (N, 21, 3), or NYU's `joints` (N, 36, 3).

    Raises:
        InputError: A file has neither array.
    """
    poses = [np.zeros((0, 5, 6))]
    for path in paths:
        with np.load(path) as data:
            if "hand_joints" in data:
                hands = map(_get_bones, data["hand_joints"].astype(float))
            elif "joints" in data and data["joints"].shape[1:] == (36, 3):
                hands = map(_get_nyu_bones, data["joints"].astype(float))
            else:
                raise InputError(f"{path} has no hand_joints (N, 21, 3) or joints (N, 36, 3)")
        bones = np.array(list(hands))
        if bones[:, 1:, 1, 2].mean() > 0:  # Fingers bend towards -z, so these are left hands.
            bones[..., 2] *= -1
        poses.append(np.array([_compute_angles(hand) for hand in bones]))
    return np.concatenate(poses)


def _get_bones(joints: np.ndarray) -> np.ndarray:
    """Return the (5, 3, 3) bone vectors of (21, 3) joints in the hand frame."""
    return np.diff(joints[1:].reshape(5, 4, 3), axis=1) @ compute_palm_axes(joints)


def _get_nyu_bones(points: np.ndarray) -> np.ndarray:
    """Do the same for NYU's (36, 3) points: two on each bone, from the little fingertip."""
    forward = points[32] - points[35]
    axes = make_orthonormal_basis(forward, np.cross(forward, points[31] - points[30]))
    return (points[0:30:2] - points[1:30:2])[::-1].reshape(5, 3, 3) @ axes


def _compute_angles(bones: np.ndarray) -> np.ndarray:
    """Return the (5, 6) pose whose bones point along the (5, 3, 3) vectors, within the limits."""
    pose = np.zeros((5, 6))
    for finger, (first, second, third) in enumerate(bones):
        angles = pose[finger]
        # The abduction of a finger that is flexed by 90 degrees is undefined, and stays small.
        angles[BASE_ABDUCTION] = np.arctan2(first[1], max(first[0], 0.5 * abs(first[2])))
        axes = make_axis_rotation(2, angles[BASE_ABDUCTION])
        angles[BASE_FLEXION] = np.arctan2(-first[2], first @ axes[:, 0])
        thumb_roll = -np.radians(58) - 0.75 * angles[BASE_FLEXION]
        angles[BASE_ROLL] = FINGER_ROLLS[finger - 1] if finger else thumb_roll
        axes = axes @ make_axis_rotation(1, angles[BASE_FLEXION])
        axes = axes @ make_axis_rotation(0, angles[BASE_ROLL])
        x, y, z = second @ axes
        angles[MIDDLE_FLEXION] = np.arctan2(-z, x)
        angles[MIDDLE_ABDUCTION] = np.arctan2(y, np.hypot(x, z))
        x, _, z = third @ axes @ make_axis_rotation(1, angles[MIDDLE_FLEXION])
        angles[END_FLEXION] = np.arctan2(-z, x)
    return pose.clip(*ANGLE_LIMITS)
