"""Fusion of depth images into a truncated signed distance field (TSDF)."""

from collections.abc import Sequence

import numpy as np

from recon3d.crops import Crop
from recon3d.shape import GRID_SHAPE, GRID_SIZE, Box
from vv_core.camera import Camera
from vv_core.geometry import make_transform
from vv_core.jit import njit

TRUNCATION_DISTANCE = 3  # Voxels.


def fuse_depth(crops: Sequence[Crop], box: Box) -> tuple[np.ndarray, np.ndarray]:
    """Integrate the crops' depth images into a TSDF.

    Args:
        crops: The crops. Those without depth or without a pose are skipped.
        box: The bounding volume, in the world frame.

    Returns:
        Two (32, 32, 32) float32 arrays: the signed distance in units of TRUNCATION_DISTANCE, from
        -1 (behind the surface) to 1 (free space), and the number of views that measured each voxel.
    """
    voxel_size = box.size / GRID_SIZE
    index_to_world = make_transform(voxel_size * np.eye(3), box.get_voxel_centers(np.zeros(3)))
    sums, counts = np.zeros((2, *GRID_SHAPE), np.float32)
    for crop in crops:
        if crop.depth is None or crop.camera is None or crop.pose is None:
            continue
        index_to_camera = np.linalg.solve(crop.pose, index_to_world)
        distances, _ = measure_distances(crop.depth, crop.camera, index_to_camera, GRID_SHAPE)
        distances /= TRUNCATION_DISTANCE * voxel_size
        is_observed = distances > -1
        sums += distances.clip(-1, 1) * is_observed
        counts += is_observed
    return sums / np.maximum(counts, 1), counts


def measure_distances(
    depth: np.ndarray, camera: Camera, index_to_camera: np.ndarray, grid_shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Measure each voxel's distance to the surface along the camera's ray through it.

    Args:
        depth: (H, W) float32 depth in meters; 0 where there is no measurement.
        camera: The undistorted calibration of `depth`.
        index_to_camera: (4, 4) transform from voxel indices to the optical frame, in meters.
        grid_shape: The number of voxels along each of the three axes.

    Returns:
        Two arrays of `grid_shape`: the float32 distance in meters, which is positive in front of
        the surface and -inf without a measurement; and the flat index of the ray's pixel.
    """
    distances = np.empty(grid_shape, np.float32)
    pixel_indices = np.empty(grid_shape, np.int32)
    _measure_distances(
        np.ascontiguousarray(depth, np.float32),
        camera.intrinsics.astype(np.float32),
        np.ascontiguousarray(index_to_camera, np.float32),
        distances,
        pixel_indices,
    )
    return distances, pixel_indices


@njit(
    "void(f4[:, ::1], f4[::1], f4[:, ::1], f4[:, :, ::1], i4[:, :, ::1])",
    cache=True,
    nogil=True,
    error_model="numpy",
)
def _measure_distances(
    depth: np.ndarray,
    intrinsics: np.ndarray,
    transform: np.ndarray,
    distances: np.ndarray,
    pixel_indices: np.ndarray,
) -> None:
    """Fill `distances` and `pixel_indices` as described in `measure_distances`."""
    height, width = depth.shape
    fx, fy, cx, cy = intrinsics[0], intrinsics[1], intrinsics[2] + 0.5, intrinsics[3] + 0.5
    for i, j in np.ndindex(distances.shape[:2]):
        start_x = i * transform[0, 0] + j * transform[0, 1] + transform[0, 3]
        start_y = i * transform[1, 0] + j * transform[1, 1] + transform[1, 3]
        start_z = i * transform[2, 0] + j * transform[2, 1] + transform[2, 3]
        for k in range(distances.shape[2]):
            z = start_z + k * transform[2, 2]
            inverse_z = 1 / z
            x = (start_x + k * transform[0, 2]) * inverse_z
            y = (start_y + k * transform[1, 2]) * inverse_z
            u, v = x * fx + cx, y * fy + cy
            distance, pixel_index = -np.inf, 0
            if z > 0 and 0 <= u < width and 0 <= v < height:
                measured = depth[np.uint32(v), np.uint32(u)]
                pixel_index = int(v) * width + int(u)
                if measured > 0:
                    distance = (measured - z) * np.sqrt(1 + x * x + y * y)
            distances[i, j, k] = distance
            pixel_indices[i, j, k] = pixel_index
