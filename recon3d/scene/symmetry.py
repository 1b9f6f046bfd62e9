"""A guess at an object's hidden side: its visible side, turned about a vertical axis."""

from collections.abc import Sequence

import numpy as np

from recon3d.scene.keyframe import Keyframe
from recon3d.scene.surfels import Surfels

SAMPLE_COUNT = 150  # Surfels that test each candidate axis.
MAX_TEST_VIEW_COUNT = 3
AXIS_PRIOR_WEIGHT = 0.01  # Relative to the normals; decides the depth behind a single flat face.
# Candidate axes between the estimate (0) and the center of the measured footprint (1).
CANDIDATE_FRACTIONS = np.linspace(0, 1, 6)
MAX_FREE_FRACTION = 0.08  # Of the turned surfels, for an object to count as symmetric.
MIN_HIDDEN_DEPTH = 0.006  # Meters by which an object extends behind its visible surface.


def guess_hidden_points(surfels: Surfels, keyframes: Sequence[Keyframe]) -> np.ndarray:
    """Guess points of an object that no view contradicts.

    The axis is where the horizontal normals converge, which is the center of a can, a bottle or
    a box. If the turned surface lies in measured free space, the axis moves toward the visible
    surface. An object that fits no axis is only thickened away from the cameras.

    Args:
        surfels: The object's surfels, in the support frame.
        keyframes: The views that show it; at least one.

    Returns:
        (M, 3) points in the support frame, in meters.
    """
    points = surfels.points
    spread = np.unique(np.linspace(0, len(keyframes) - 1, MAX_TEST_VIEW_COUNT).astype(int))

    def find_free(candidates: np.ndarray) -> np.ndarray:
        flat = candidates.reshape(-1, 3)
        is_free = np.any([keyframes[index].classify_points(flat)[0] for index in spread], 0)
        return is_free.reshape(candidates.shape[:-1])

    backward = points.mean(0) - np.mean([keyframe.pose[:3, 3] for keyframe in keyframes], 0)
    backward[2] = 0
    backward /= max(float(np.linalg.norm(backward)), 0.1)
    axes = np.array([backward, np.cross((0, 0, 1), backward)])[:, :2]
    local_points = points[:, :2] @ axes.T
    center = (local_points.min(0) + local_points.max(0)) / 2 @ axes
    extents = np.ptp(local_points, axis=0)
    expected_depth = max(min(extents[1], np.ptp(points[:, 2])) / 2 - extents[0], 0)
    axis = _estimate_axis(surfels, center + expected_depth / 2 * backward[:2])

    candidates = axis + CANDIDATE_FRACTIONS[:, None] * (center - axis)
    samples = points[:: len(points) // SAMPLE_COUNT + 1]
    turned = np.array([_turn_points(samples, candidate) for candidate in candidates])
    is_plausible = find_free(turned).mean(1) < MAX_FREE_FRACTION
    if is_plausible.any():
        hidden_points = _turn_points(points, candidates[is_plausible.argmax()])
    else:
        hidden_points = points + MIN_HIDDEN_DEPTH * backward
    return hidden_points[~find_free(hidden_points)]


def _estimate_axis(surfels: Surfels, prior: np.ndarray) -> np.ndarray:
    """Return the (2,) point that is nearest to the lines along the horizontal normals."""
    tangents = surfels.normals[:, 1::-1] * (1, -1)
    offsets = (tangents * surfels.points[:, :2]).sum(1)
    weight = AXIS_PRIOR_WEIGHT * len(surfels)
    return np.linalg.solve(
        tangents.T @ tangents + weight * np.eye(2), tangents.T @ offsets + weight * prior
    )


def _turn_points(points: np.ndarray, axis: np.ndarray) -> np.ndarray:
    """Rotate (N, 3) points by half a turn about the vertical line through (2,) `axis`."""
    return np.c_[2 * axis - points[:, :2], points[:, 2]]
