"""Local inverse kinematics of a serial chain, whose last link is the end effector."""

import numpy as np

from vv_core.geometry import compute_norm, matrices_to_quaternions
from vv_core.jit import njit
from vv_core.kinematics import (
    KinematicTree,
    compute_joint_twists,
    compute_link_jacobian,
    compute_link_poses,
    solve_bounded_step,
)

ITERATION_COUNT = 5
DAMPING = 1e-5  # Square meters per square radian.


@njit(cache=True)
def compute_rotation_vector(rotation: np.ndarray) -> np.ndarray:
    """Return the (3,) axis of a (3, 3) rotation times its angle, which is at most pi."""
    quaternion = matrices_to_quaternions(rotation.reshape(1, 3, 3))[0]
    if quaternion[3] < 0:
        quaternion = -quaternion
    sine = compute_norm(quaternion[:3])
    return quaternion[:3] * (2 * np.arctan2(sine, quaternion[3]) / max(sine, 1e-12))


@njit(cache=True)
def make_rotation(vector: np.ndarray) -> np.ndarray:
    """Return the (3, 3) rotation of a (3,) rotation vector, by Rodrigues' formula."""
    angle = compute_norm(vector)
    x, y, z = vector / max(angle, 1e-12)
    skew = np.array(((0.0, -z, y), (z, 0.0, -x), (-y, x, 0.0)))
    return np.eye(3) + np.sin(angle) * skew + (1 - np.cos(angle)) * skew @ skew


@njit(cache=True)
def _compute_jacobian(tree: KinematicTree, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the end effector's (3, 4) pose and its (6, V) Jacobian."""
    poses = compute_link_poses(tree, np.eye(4), positions)
    twists = compute_joint_twists(tree, poses)
    return poses[-1], compute_link_jacobian(tree, twists, len(poses) - 1, poses[-1, :, 3].copy())


@njit(cache=True)
def solve_arm(
    tree: KinematicTree,
    target: np.ndarray,
    start_positions: np.ndarray,
    bounds: np.ndarray,
    orientation_factor: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Approach a nearby pose by damped least squares.

    Args:
        tree: The arm.
        target: (3, 4) pose of the end effector in the base frame.
        start_positions: (V,) joint positions within `bounds`.
        bounds: (2, V) lower and upper bounds of the result.
        orientation_factor: Meters of position error that cost as much as one radian.

    Returns:
        The (V,) joint positions, and the (3, 4) pose that they reach.
    """
    positions = start_positions
    residual = np.empty(6)
    for _ in range(ITERATION_COUNT):
        pose, jacobian = _compute_jacobian(tree, positions)
        rotation = pose[:, :3].copy() @ target[:, :3].copy().T
        residual[:3] = pose[:, 3] - target[:, 3]
        residual[3:] = orientation_factor * compute_rotation_vector(rotation)
        jacobian[3:] *= orientation_factor
        hessian = jacobian.T @ jacobian + DAMPING * np.eye(len(positions))
        step = solve_bounded_step(
            hessian, residual @ jacobian, bounds[0] - positions, bounds[1] - positions
        )
        positions = np.minimum(np.maximum(positions + step, bounds[0]), bounds[1])
    return positions, _compute_jacobian(tree, positions)[0]


def measure_singular_value(
    tree: KinematicTree, positions: np.ndarray, reach: float, row_count: int
) -> float:
    """Return the Jacobian's smallest singular value, which is 0 at a singularity.

    Args:
        tree: The arm.
        positions: (V,) joint positions.
        reach: The unit of length, in meters.
        row_count: 3 for the position alone, or 6 for the pose.
    """
    _, jacobian = _compute_jacobian(tree, positions)
    jacobian[:3] /= reach
    return float(np.linalg.svd(jacobian[:row_count], compute_uv=False)[-1])
