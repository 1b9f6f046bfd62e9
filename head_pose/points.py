"""HPENet's preprocessing: farthest-point sampling and ball queries."""

from collections.abc import Sequence

import numpy as np

from head_pose.crop import Crop
from vv_core.jit import njit

BALL_RADII = (0.2, 0.4)  # Of the two local levels, in crop radii.


def sample_and_group(
    points: np.ndarray, point_counts: Sequence[int], group_sizes: Sequence[int]
) -> tuple[np.ndarray, ...]:
    """Subsample a point cloud and group it for the two local set abstraction levels.

    A prefix of a farthest-point sample is itself such a sample, so the centroids of a level are
    the first `point_counts[level + 1]` points.

    Args:
        points: (N, 3) float32 positions in the crop frame, in meters.
        point_counts: Number of sampled points, then of each level's centroids.
        group_sizes: Number of points in each level's groups.

    Returns:
        The (point_counts[0], 3) sampled points in crop radii, then for each level the
        (point_counts[level + 1], group_sizes[level]) indices into the first point_counts[level].
    """
    coordinates = np.ascontiguousarray(points.T) / np.float32(Crop.RADIUS)
    samples = sample_farthest_points(coordinates, point_counts[0])
    groups = (
        query_ball_groups(
            samples[: point_counts[level]], point_counts[level + 1], radius, group_sizes[level]
        )
        for level, radius in enumerate(BALL_RADII)
    )
    return samples, *groups


@njit("float32[:, ::1](float32[:, ::1], int64)", cache=True, fastmath=True)
def sample_farthest_points(coordinates: np.ndarray, sample_count: int) -> np.ndarray:
    """Select points one by one, each the farthest from those already selected.

    Args:
        coordinates: (3, N) float32 positions.
        sample_count: Number of points to select.

    Returns:
        (sample_count, 3) positions. They repeat if N < sample_count, and are zero if N is 0.
    """
    samples = np.zeros((sample_count, 3), np.float32)
    xs, ys, zs = coordinates[0], coordinates[1], coordinates[2]
    point_count = len(xs)
    squared_distances = np.full(point_count, 1e9, np.float32)
    # Positive floats sort as their bit patterns do, and an integer maximum vectorizes.
    distance_bits = squared_distances.view(np.int32)
    farthest_index = point_count // 2
    for sample_index in range(sample_count if point_count else 0):
        x, y, z = xs[farthest_index], ys[farthest_index], zs[farthest_index]
        samples[sample_index, 0], samples[sample_index, 1], samples[sample_index, 2] = x, y, z
        for index in range(point_count):
            dx, dy, dz = xs[index] - x, ys[index] - y, zs[index] - z
            squared_distances[index] = min(squared_distances[index], dx * dx + dy * dy + dz * dz)
        max_key = np.int64(0)  # The distance in the high 32 bits, the index in the low 32.
        for index in range(point_count):
            max_key = max(max_key, np.int64(distance_bits[index]) << 32 | index)
        farthest_index = int(max_key & 0xFFFFFFFF)
    return samples


@njit("int64[:, ::1](float32[:, ::1], int64, float64, int64)", cache=True, fastmath=True)
def query_ball_groups(
    points: np.ndarray, centroid_count: int, radius: float, group_size: int
) -> np.ndarray:
    """Find the first `group_size` points within `radius` of each centroid.

    Args:
        points: (N, 3) float32 positions, of which the first `centroid_count` are the centroids.
        centroid_count: Number of groups.
        radius: Radius of each ball, in the unit of `points`.
        group_size: Number of indices per group.

    Returns:
        (centroid_count, group_size) indices into `points`, padded with the centroid's index.
    """
    groups = np.empty((centroid_count, group_size), np.int64)
    for centroid_index in range(centroid_count):
        groups[centroid_index] = centroid_index
        neighbor_count = 0
        x, y, z = points[centroid_index, 0], points[centroid_index, 1], points[centroid_index, 2]
        for index in range(len(points)):
            dx, dy, dz = points[index, 0] - x, points[index, 1] - y, points[index, 2] - z
            if dx**2 + dy**2 + dz**2 < radius**2:
                groups[centroid_index, neighbor_count] = index
                neighbor_count += 1
                if neighbor_count == group_size:
                    break
    return groups
