"""Correction of a view's pose by point-to-plane ICP against the earlier views."""

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from recon3d.scene.range_image import transform_points
from recon3d.scene.surfels import Surfels
from vv_core.geometry import make_transform

MATCH_RADII = (0.04, 0.04, 0.03, 0.02, 0.015, 0.01, 0.008, 0.008)  # Meters, for each iteration.
CONVERGED_STEP = 0.001  # Meters; after a smaller step, only the smallest radius is used.
SAMPLE_COUNT = 500  # Of the plane, and of the objects.
MIN_NORMAL_COSINE = 0.7
MAX_OBJECT_DISTANCE = 0.05  # Meters outside the model's bounding box.
LEVER_ARM = 0.15  # Meters; converts rotations to displacements.
# The weight of the given pose, in matches. It holds the directions that the scene leaves free,
# such as the rotation about a single cylinder.
PRIOR_WEIGHT = 1.0


def register_view(points: np.ndarray, normals: np.ndarray, model: Surfels) -> np.ndarray:
    """Align a view with the supporting plane and with the surfels above it.

    Args:
        points: (N, 3) positions of the view in the support frame, by its given pose, in meters.
        normals: (N, 3) their normals.
        model: The surfels of the earlier views, in the support frame.

    Returns:
        The (4, 4) correction, to be applied in the support frame.
    """
    is_plane = (np.abs(points[:, 2]) < MATCH_RADII[0]) & (normals[:, 2] > 0.9)
    is_object = np.zeros(len(points), bool)
    center = np.zeros(3)
    if len(model):
        lower, upper = model.points.min(0), model.points.max(0)
        center = (lower + upper) / 2
        is_near = np.abs(points - center) < (upper - lower) / 2 + MAX_OBJECT_DISTANCE
        is_object = is_near.all(1) & ~is_plane
    plane_points = points[_sample_indices(is_plane)]
    object_indices = _sample_indices(is_object)
    object_points, object_normals = points[object_indices], normals[object_indices]
    tree = KDTree(model.points, balanced_tree=False, compact_nodes=False)

    correction = np.eye(4)
    total_step = np.zeros(6)
    step = np.full(6, np.inf)
    for radius in MATCH_RADII:
        if radius > MATCH_RADII[-1] and np.abs(step).max() < CONVERGED_STEP:
            continue
        sources = transform_points(correction, object_points)
        distances, matches = tree.query(sources, distance_upper_bound=radius)
        found = np.flatnonzero(np.isfinite(distances))
        cosines = (object_normals[found] @ correction[:3, :3].T) * model.normals[matches[found]]
        found = found[cosines.sum(1) > MIN_NORMAL_COSINE]
        targets = model.select(matches[found])
        plane_sources = transform_points(correction, plane_points)

        residuals = np.r_[
            ((sources[found] - targets.points) * targets.normals).sum(1), plane_sources[:, 2]
        ]
        directions = np.r_[targets.normals, np.tile((0.0, 0, 1), (len(plane_sources), 1))]
        arms = (np.r_[sources[found], plane_sources] - center) / LEVER_ARM
        jacobian = np.c_[np.cross(arms, directions), directions]
        weighted = jacobian.T * (1 - (residuals / radius) ** 2).clip(0) ** 2  # Tukey's biweight.
        step = -np.linalg.solve(
            weighted @ jacobian + PRIOR_WEIGHT * np.eye(6),
            weighted @ residuals + PRIOR_WEIGHT * total_step,
        )
        total_step += step
        rotation = Rotation.from_rotvec(step[:3] / LEVER_ARM).as_matrix()
        correction = make_transform(rotation, center - rotation @ center + step[3:]) @ correction
    return correction


def _sample_indices(mask: np.ndarray) -> np.ndarray:
    """Return up to SAMPLE_COUNT evenly spaced indices of a mask's true elements."""
    indices = np.flatnonzero(mask)
    return indices[:: len(indices) // SAMPLE_COUNT + 1]
