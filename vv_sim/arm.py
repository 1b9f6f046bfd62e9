"""Kinematics of a right arm.

Each bone's frame has x along the bone and z along the elbow's hinge axis. Wrist angles are forearm
twist (negative is pronation), wrist flexion, and deviation towards the thumb, in radians.
"""

import numpy as np

from vv_core.geometry import compute_norm, make_axis_rotation, make_orthonormal_basis
from vv_core.jit import njit

MIN_WRIST_ANGLES = np.radians(np.array([-115.0, -70, -35]))
MAX_WRIST_ANGLES = np.radians(np.array([85.0, 70, 22]))
MIN_EXTENSION = 0.3  # Shoulder-to-wrist distance, as a fraction of the arm's length.
MAX_EXTENSION = 0.995


@njit(cache=True)
def compute_limb_axes(
    shoulder: np.ndarray, elbow: np.ndarray, wrist: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (3, 3) axes of the upper arm and of the forearm, from three (3,) joints."""
    hinge = np.cross(elbow - shoulder, wrist - elbow)
    upper_arm_axes = make_orthonormal_basis(elbow - shoulder, hinge)
    forearm_axes = make_orthonormal_basis(wrist - elbow, hinge)
    return upper_arm_axes, forearm_axes


@njit(cache=True)
def solve_inverse_kinematics(
    rest_joints: np.ndarray, wrist_offset: np.ndarray, elbow_direction: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Solve two-bone inverse kinematics, clamping a target that is out of reach.

    Args:
        rest_joints: (3, 3) shoulder, elbow and wrist positions at rest, in meters.
        wrist_offset: (3,) target of the wrist relative to the shoulder, in meters.
        elbow_direction: (3,) pole vector towards which the elbow points.

    Returns:
        The (3, 3) axes of the upper arm and of the forearm, in the frame of `wrist_offset`.
    """
    upper_length = compute_norm(rest_joints[1] - rest_joints[0])
    forearm_length = compute_norm(rest_joints[2] - rest_joints[1])
    arm_length = upper_length + forearm_length
    distance = max(compute_norm(wrist_offset), MIN_EXTENSION * arm_length)
    distance = min(distance, MAX_EXTENSION * arm_length)
    axes = make_orthonormal_basis(wrist_offset, elbow_direction)
    axial_offset = (upper_length**2 - forearm_length**2 + distance**2) / (2 * distance)
    radial_offset = np.sqrt(max(upper_length**2 - axial_offset**2, 1e-6))
    elbow = axes[:, 0] * axial_offset + axes[:, 2] * radial_offset
    return compute_limb_axes(np.zeros(3), elbow, axes[:, 0] * distance)


@njit(cache=True)
def compute_wrist_angles(forearm_axes: np.ndarray, hand_axes: np.ndarray) -> np.ndarray:
    """Return the (3,) wrist angles that rotate (3, 3) `forearm_axes` into `hand_axes`."""
    rotation = forearm_axes.T @ hand_axes
    twist = np.arctan2(-rotation[1, 2], rotation[2, 2])
    flexion = np.arcsin(min(max(rotation[0, 2], -1.0), 1.0))
    deviation = np.arctan2(-rotation[0, 1], rotation[0, 0])
    return np.array([twist, flexion, deviation])


@njit(cache=True)
def compute_limited_wrist_angles(forearm_axes: np.ndarray, hand_axes: np.ndarray) -> np.ndarray:
    """Compute wrist angles for a hand orientation that may exceed the joint limits.

    The swing is clamped before the angles are extracted, because twist and deviation are in
    gimbal lock at 90 degrees of flexion.

    Args:
        forearm_axes: (3, 3) axes of the forearm.
        hand_axes: (3, 3) target axes of the hand, in the same frame.

    Returns:
        (3,) wrist angles, in radians. The twist is not clamped.
    """
    rotation = forearm_axes.T @ hand_axes
    swing = np.arccos(min(max(rotation[0, 0], -1.0), 1.0))
    swing_direction = np.arctan2(rotation[2, 0], rotation[1, 0])
    twist = np.arctan2(rotation[2, 1] - rotation[1, 2], rotation[1, 1] + rotation[2, 2])
    lateral = np.cos(swing_direction - twist)
    max_swing = 1 / np.hypot(
        lateral / (MAX_WRIST_ANGLES[2] if lateral > 0 else MIN_WRIST_ANGLES[2]),
        np.sin(swing_direction - twist) / MAX_WRIST_ANGLES[1],
    )
    clamped_rotation = (
        make_axis_rotation(0, swing_direction)
        @ make_axis_rotation(2, min(swing, max_swing))
        @ make_axis_rotation(0, twist - swing_direction)
    )
    return compute_wrist_angles(np.eye(3), clamped_rotation)


@njit(cache=True)
def apply_wrist_angles(forearm_axes: np.ndarray, angles: np.ndarray) -> np.ndarray:
    """Return the hand's (3, 3) axes for (3,) `angles`: the inverse of `compute_wrist_angles`."""
    return (
        forearm_axes
        @ make_axis_rotation(0, angles[0])
        @ make_axis_rotation(1, angles[1])
        @ make_axis_rotation(2, angles[2])
    )
