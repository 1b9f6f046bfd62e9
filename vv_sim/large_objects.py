"""Hands with objects too large to enclose: boxes, balls, books, plates and bowls."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from vv_core.geometry import compute_norm, make_axis_rotation, make_orthonormal_basis
from vv_sim import hand_poses, props
from vv_sim.hand import MIDDLE_KNUCKLE, compute_finger_points
from vv_sim.mesh import Mesh, Part, make_tube_faces

BOWL_SEGMENT_COUNT = 20


def sample_large_grasp(
    rest_joints: np.ndarray, meshes: Sequence[Mesh], rng: np.random.Generator
) -> tuple[np.ndarray, Mesh]:
    """Sample a finger pose and the object that it holds.

    Args:
        rest_joints: (21, 3) rest joints in the hand frame, in meters.
        meshes: Additional objects, as returned by `props.load_meshes`.
        rng: Source of randomness.

    Returns:
        The (5, 6) finger pose in radians, and the object in the hand frame.
    """
    selector = rng.random()
    if selector < 0.35:
        return _sample_edge_grasp(rest_joints, rng)
    half_size = rng.uniform((0.012, 0.025, 0.03), (0.06, 0.075, 0.12))
    if meshes and rng.random() < 0.3:
        shape = meshes[int(rng.integers(len(meshes)))]
        half_size /= np.abs(shape.vertices).max(0).clip(0.3)
    else:
        shape = props.CUBE if rng.random() < 0.4 else props.sample_primitive_shape(rng)
    extent = half_size * np.abs(shape.vertices).max(0)
    if selector < 0.65:
        pose, axes, center = hand_poses.sample_grasp_pose(rest_joints, extent, rng)
        return pose, shape.transform(axes * half_size, center)

    # The object leans on the palm or the fingertips in any orientation, as when it is turned over.
    pose = hand_poses.sample_open_pose(rest_joints, rng)
    axes = Rotation.from_quat(rng.normal(size=4)).as_matrix()
    points = np.concatenate(
        [rest_joints[:1], *(compute_finger_points(rest_joints, i, pose[i]) for i in range(5))]
    )
    start = rest_joints[MIDDLE_KNUCKLE] + rng.normal((0, 0.005, 0), (0.025, 0.022, 0))
    centers = start - np.outer(np.linspace(0.02, 0.22, 41), (0, 0, 1))
    offsets = np.abs((points - centers[:, None]) @ axes)
    is_clear = (offsets > extent + 0.5 * hand_poses.FINGER_RADIUS).any(2).all(1)
    is_clear[-1] = True
    return pose, shape.transform(axes * half_size, centers[is_clear.argmax()])


def _sample_edge_grasp(
    rest_joints: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, Mesh]:
    """Pinch the edge of a slab or the rim of a bowl between the thumb and the fingers."""
    pose = hand_poses.sample_pinch_pose(rest_joints, rng)
    thumb, index, middle = (compute_finger_points(rest_joints, i, pose[i]) for i in range(3))
    pad = (index[5] + middle[5]) / 2
    inward = make_orthonormal_basis(
        index[6] - index[2] + thumb[6] - thumb[2] + rng.normal(0, 0.012, 3), thumb[5] - pad
    )  # x from the edge into the object, z from the fingers to the thumb.
    thickness = max(abs((thumb[5] - pad) @ inward[:, 2]) - 2 * hand_poses.FINGER_RADIUS, 0.003)
    edge = (thumb[5] + pad) / 2 - inward[:, 0] * rng.uniform(0.005, 0.035)
    if rng.random() < 0.45:
        half_size = np.array([*rng.uniform(0.03, 0.14, 2), thickness / 2])
        axes = inward @ make_axis_rotation(2, rng.normal(0, 0.3))
        offset = (half_size[0], rng.uniform(-0.6, 0.6) * half_size[1], 0)
        shape = props.CUBE if rng.random() < 0.7 else props.sample_primitive_shape(rng)
        return pose, shape.transform(axes * half_size, edge + axes @ offset)
    radius = rng.uniform(0.045, 0.12)
    bowl, wall_direction = _make_bowl(radius, radius * rng.uniform(0.2, 1.1), rng)
    # Turn the wall at the rim onto the x axis, with the thumb inside the bowl or outside it.
    wall_axes = make_orthonormal_basis(wall_direction, np.array([-1.0, 0, 1]))
    rotation = inward @ make_axis_rotation(0, np.pi if rng.random() < 0.3 else 0.0) @ wall_axes.T
    return pose, bowl.transform(rotation, edge - rotation @ (radius, 0, 0))


def _make_bowl(radius: float, height: float, rng: np.random.Generator) -> tuple[Mesh, np.ndarray]:
    """Return a bowl that opens towards z at the origin, and its wall's direction at +x."""
    base_fraction = rng.uniform(0.3, 0.8)
    fractions = np.linspace(0, 1, 5)
    radii = radius * np.r_[1 - (1 - base_fraction) * fractions ** rng.uniform(1, 2.2), 0]
    heights = -height * np.r_[fractions, 1]
    azimuths = np.linspace(0, 2 * np.pi, BOWL_SEGMENT_COUNT, endpoint=False)
    rings = np.broadcast_arrays(
        np.outer(radii, np.cos(azimuths)), np.outer(radii, np.sin(azimuths)), heights[:, None]
    )
    vertices = np.stack(rings, -1).reshape(-1, 3).astype(np.float32)
    parts = np.full(len(vertices), Part.PROP, np.uint8)
    direction = np.array([radii[1] - radii[0], 0, heights[1]])
    mesh = Mesh(vertices, make_tube_faces(len(radii), BOWL_SEGMENT_COUNT), parts)
    return mesh, direction / compute_norm(direction)
