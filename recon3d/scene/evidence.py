"""What the depth of all views says about the voxels around one object."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from recon3d.scene.keyframe import Keyframe
from recon3d.scene.volume import Grid
from vv_core.jit import njit

MIN_DISTANCE = -6.0  # Voxels; the initial value of `DepthEvidence.max_distances`.


class DepthEvidence(NamedTuple):
    """One (N,) float32 value per voxel. Distances are in voxels, and positive before a surface.

    Attributes:
        distance_sums: The sum of the truncated distances over the views that observe the voxel.
        observation_counts: Views in which it is free, or just behind the object's surface.
        free_counts: Views in which it is beyond the truncation distance in front of a surface.
        shadow_counts: Views in which the object itself hides it.
        max_distances: The largest distance over the views that have depth there.
    """

    distance_sums: np.ndarray
    observation_counts: np.ndarray
    free_counts: np.ndarray
    shadow_counts: np.ndarray
    max_distances: np.ndarray


def integrate_depth(
    keyframes: Sequence[Keyframe], object_id: int, grid: Grid, voxels: np.ndarray, truncation: float
) -> DepthEvidence:
    """Compare voxels with the depth of each keyframe.

    Args:
        keyframes: The views.
        object_id: The object whose surface counts. Any other shows only free space.
        grid: The voxels' grid. The mean side of a voxel is the unit of distance.
        voxels: (3, N) float32 voxel indices.
        truncation: The distance, in voxels, to which distances are clipped.
    """
    totals = np.zeros((len(DepthEvidence._fields), voxels.shape[1]), np.float32)
    totals[-1] = MIN_DISTANCE
    index_to_support = grid.index_to_support
    for keyframe in keyframes:
        _integrate_view(
            keyframe.image.depth,
            keyframe.id_image,
            object_id,
            keyframe.image.camera.intrinsics.astype(np.float32),
            (keyframe.inverse_pose @ index_to_support).astype(np.float32),
            voxels,
            1 / grid.voxel_sides.mean(),
            truncation,
            totals,
        )
    return DepthEvidence(*totals)


def count_surface_views(keyframes: Sequence[Keyframe], object_id: int, grid: Grid) -> np.ndarray:
    """Return, for each voxel, the number of views that measure the object's surface in it."""
    counts = np.zeros(grid.shape, np.uint8)
    support_to_index = np.linalg.inv(grid.index_to_support)
    for keyframe in keyframes:
        _count_surface_voxels(
            keyframe.image.points,
            keyframe.image.normals.reshape(-1, 3),
            keyframe.get_pixel_indices(object_id),
            grid.voxel_sides.mean() / 2,
            support_to_index @ keyframe.pose,
            counts,
        )
    return counts


@njit(
    "void(f4[:, ::1], i4[:, ::1], i8, f4[::1], f4[:, ::1], f4[:, ::1], f4, f4, f4[:, ::1])",
    cache=True,
    nogil=True,
    fastmath=True,
    error_model="numpy",
)
def _integrate_view(
    depth: np.ndarray,
    id_image: np.ndarray,
    object_id: int,
    intrinsics: np.ndarray,
    transform: np.ndarray,
    voxels: np.ndarray,
    voxels_per_meter: float,
    truncation: float,
    totals: np.ndarray,
) -> None:
    """Add one view to the rows of `totals`, which are the fields of DepthEvidence.

    Projection, look-up and accumulation are separate loops, so that two of them are vectorized.
    """
    height, width = depth.shape
    zero, half, one = np.float32(0), np.float32(0.5), np.float32(1)
    fx, fy, cx, cy = intrinsics[0], intrinsics[1], intrinsics[2] + half, intrinsics[3] + half
    xi, xj, xk, x0 = transform[0]
    yi, yj, yk, y0 = transform[1]
    zi, zj, zk, z0 = transform[2]
    voxel_count = voxels.shape[1]
    pixels = np.empty(voxel_count, np.int32)
    depths, scales = np.empty(voxel_count, np.float32), np.empty(voxel_count, np.float32)
    for index in range(voxel_count):
        i, j, k = voxels[0, index], voxels[1, index], voxels[2, index]
        z = i * zi + j * zj + k * zk + z0
        inverse_z = one / max(z, np.float32(1e-3))
        x = (i * xi + j * xj + k * xk + x0) * inverse_z
        y = (i * yi + j * yj + k * yk + y0) * inverse_z
        u, v = x * fx + cx, y * fy + cy
        is_inside = (z > zero) & (u >= zero) & (u < width) & (v >= zero) & (v < height)
        pixels[index] = np.int32(v) * np.int32(width) + np.int32(u) if is_inside else np.int32(0)
        depths[index] = z
        scales[index] = np.sqrt(one + x * x + y * y) * voxels_per_meter if is_inside else zero

    flat_depth, flat_ids = depth.ravel(), id_image.ravel()
    measured, is_own = np.empty(voxel_count, np.float32), np.empty(voxel_count, np.bool_)
    for index in range(voxel_count):
        pixel = np.uint32(pixels[index])
        measured[index] = flat_depth[pixel]
        is_own[index] = flat_ids[pixel] == object_id

    sums, counts, free_counts, shadow_counts, max_distances = totals
    for index in range(voxel_count):
        has_depth = (measured[index] > zero) & (scales[index] > zero)
        distance = (measured[index] - depths[index]) * scales[index]
        is_observed = has_depth & ((distance > one) | (is_own[index] & (distance > -truncation)))
        sums[index] += min(distance, truncation) if is_observed else zero
        counts[index] += one if is_observed else zero
        free_counts[index] += one if has_depth & (distance > truncation) else zero
        shadow_counts[index] += one if has_depth & is_own[index] & (distance < zero) else zero
        max_distances[index] = max(
            max_distances[index], distance if has_depth else np.float32(MIN_DISTANCE)
        )


@njit(
    "void(f4[:, ::1], f4[:, ::1], i8[::1], f8, f8[:, ::1], u1[:, :, ::1])", cache=True, nogil=True
)
def _count_surface_voxels(
    points: np.ndarray,
    normals: np.ndarray,
    pixel_indices: np.ndarray,
    inset: float,
    transform: np.ndarray,
    counts: np.ndarray,
) -> None:
    """Add 1 to each voxel that contains a pixel's point, moved `inset` meters into the object."""
    is_counted = np.zeros(counts.shape, np.bool_)
    voxel = np.empty(3, np.int64)
    for pixel in pixel_indices:
        for axis in range(3):
            position = transform[axis, 3] + 0.5
            for column in range(3):
                inner_point = points[pixel, column] - inset * normals[pixel, column]
                position += transform[axis, column] * inner_point
            voxel[axis] = min(max(int(position), 0), counts.shape[axis] - 1)
        i, j, k = voxel
        counts[i, j, k] += not is_counted[i, j, k]
        is_counted[i, j, k] = True
