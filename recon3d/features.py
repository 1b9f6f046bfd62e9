"""The networks' inputs: an image and a direction per view, and a feature volume for all views.

The networks work on a 16x16x16 grid of cells. Each cell stores its 2x2x2 voxels as channels.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import cv2
import numpy as np

from recon3d import fusion
from recon3d.crops import Crop
from recon3d.shape import GRID_SHAPE, GRID_SIZE, Box
from vv_core.jit import njit


class VoxelChannel(IntEnum):
    """Features of each voxel. The trained weights depend on this order.

    A silhouette distance is a `VoxelProjection.silhouette_distances` value. All channels are
    zero without poses, and the last three are zero without depth.
    """

    VISUAL_HULL = 0  # -1 outside the intersection of the silhouettes, 1 inside.
    MIN_DISTANCE = 1  # The smallest silhouette distance over the views.
    SECOND_MIN_DISTANCE = 2  # The second smallest, which is robust to one bad mask.
    MEAN_DISTANCE = 3  # The mean silhouette distance.
    INTENSITY_STD = 4  # Photo-consistency: the standard deviation of intensity over the views.
    TSDF = 5  # The fused truncated signed distance.
    IS_UNOBSERVED = 6  # 1 where no depth image measured the voxel.
    OBSERVED_FRACTION = 7  # The fraction of the depth images that measured it.


class CellChannel(IntEnum):
    """Features of each cell. The trained weights depend on this order."""

    HEIGHT = 0  # -1 at the bottom of the box, 1 at the top.
    HORIZONTAL_DISTANCE = 1  # 0 on the box's vertical axis, 1 at its sides.
    INVERSE_VIEW_COUNT = 2
    MEAN_DIRECTION_X = 3  # The mean optical axis in the world frame.
    MEAN_DIRECTION_Y = 4
    MEAN_DIRECTION_Z = 5
    HAS_POSES = 6
    HAS_DEPTH = 7


CELL_GRID_SIZE = GRID_SIZE // 2
CELL_GRID_SHAPE = (CELL_GRID_SIZE,) * 3
VOXELS_PER_CELL = 8

# The feature volume has the packed voxel channels first, then the cell channels.
CELL_CHANNEL_OFFSET = VOXELS_PER_CELL * len(VoxelChannel)
FEATURE_CHANNEL_COUNT = CELL_CHANNEL_OFFSET + len(CellChannel)
HAS_POSES_CHANNEL = CELL_CHANNEL_OFFSET + CellChannel.HAS_POSES
HAS_DEPTH_CHANNEL = CELL_CHANNEL_OFFSET + CellChannel.HAS_DEPTH

# The view network's inputs.
IMAGE_CHANNEL_COUNT = 4  # Red, green, blue and the mask.
COLOR_CHANNELS = slice(0, 3)
VIEW_DIRECTION_SIZE = 5  # The optical axis, the inverse distance and the pose flag.
OPTICAL_AXIS_ELEMENTS = slice(0, 3)
HAS_POSE_ELEMENT = 4

# The view network's output: each voxel's occupancy logit, then its score for fusion.
PREDICTION_CHANNEL_COUNT = 2 * VOXELS_PER_CELL
LOGIT_CHANNELS = slice(0, VOXELS_PER_CELL)
SCORE_CHANNELS = slice(VOXELS_PER_CELL, PREDICTION_CHANNEL_COUNT)

MAX_SILHOUETTE_DISTANCE = 6.0  # Voxels; silhouette distances are clipped to this.
DISTANCE_UNIT = 3  # Voxels of silhouette distance that give a feature value of 1.
SILHOUETTE_THRESHOLD = 0.42  # On the upsampled mask; below 0.5 so that thin parts survive.
OUT_OF_VIEW_INDEX = -1
_CELL_COORDINATES = (np.indices(CELL_GRID_SHAPE) + 0.5) / CELL_GRID_SIZE * 2 - 1  # -1 to 1.


def pack_cells(voxels: np.ndarray) -> np.ndarray:
    """Rearrange (K, 32, 32, 32) voxels into (8 K, 16, 16, 16) cells (space to depth)."""
    blocks = voxels.reshape(-1, CELL_GRID_SIZE, 2, CELL_GRID_SIZE, 2, CELL_GRID_SIZE, 2)
    return blocks.transpose(0, 2, 4, 6, 1, 3, 5).reshape(-1, *CELL_GRID_SHAPE)


def unpack_cells(cells: Any) -> Any:
    """Rearrange (8 K, 16, 16, 16) cells, an array or a tensor, into (K, 32, 32, 32) voxels."""
    blocks = cells.reshape(-1, 2, 2, 2, *CELL_GRID_SHAPE)
    # NumPy and torch share swapaxes, but not a general transpose.
    interleaved = blocks.swapaxes(1, 4).swapaxes(2, 4).swapaxes(3, 5).swapaxes(5, 6)
    return interleaved.reshape(-1, *GRID_SHAPE)


def encode_image(crop: Crop) -> np.ndarray:
    """Return the (4, S, S) float32 network input: brightness-normalized object colors and mask."""
    masked_rgb = crop.rgb.transpose(2, 0, 1) * crop.mask
    # The offset limits the gain for dark objects.
    mean_intensity = masked_rgb.sum() / (3 * crop.mask.sum() + 1) + 12
    normalized_rgb = 1.5 * (masked_rgb / mean_intensity - 0.8 * crop.mask)
    return np.concatenate([normalized_rgb, crop.mask[None]]).astype(np.float32)


def encode_view_direction(crop: Crop, box: Box | None) -> np.ndarray:
    """Encode a view's direction for the view network.

    Args:
        crop: The view's crop.
        box: The bounding volume, or None if poses are not used.

    Returns:
        (VIEW_DIRECTION_SIZE,) float32: the optical axis in the world frame, the box's side divided
        by its distance (at most 1), and 1. All zeros without a pose.
    """
    if box is None or crop.pose is None:
        return np.zeros(VIEW_DIRECTION_SIZE, np.float32)
    inverse_distance = min(box.size / (np.linalg.norm(crop.pose[:3, 3] - box.center) + 1e-9), 1)
    return np.array([*crop.pose[:3, 2], inverse_distance, 1], np.float32)


@dataclass(frozen=True)
class VoxelProjection:
    """One crop's values at the projection of each voxel. Each array is (32, 32, 32).

    Attributes:
        silhouette_distances: Signed distance from the silhouette's edge, in voxels: positive
            inside, negative outside, and MAX_SILHOUETTE_DISTANCE for a voxel out of view.
        intensities: Normalized intensity, as in `encode_image`.
        pixel_indices: row * crop size + column, or OUT_OF_VIEW_INDEX.
    """

    silhouette_distances: np.ndarray
    intensities: np.ndarray
    pixel_indices: np.ndarray


def back_project_crop(crop: Crop, box: Box) -> VoxelProjection:
    """Sample a crop at the projection of every voxel.

    Args:
        crop: A crop that has a camera and a pose.
        box: The bounding volume, in the world frame of that pose.

    Returns:
        The sampled values.
    """
    assert crop.camera and crop.pose is not None
    distance_image = _compute_silhouette_distance_image(crop)
    intensity_image = encode_image(crop)[COLOR_CHANNELS].mean(0)
    voxel_size = box.size / GRID_SIZE
    rotation = crop.pose[:3, :3]
    grid_origin = (box.get_voxel_centers(np.zeros(3)) - crop.pose[:3, 3]) @ rotation / voxel_size
    projection = VoxelProjection(
        silhouette_distances=np.empty(GRID_SHAPE, np.float32),
        intensities=np.empty(GRID_SHAPE, np.float32),
        pixel_indices=np.empty(GRID_SHAPE, np.int32),
    )
    _sample_voxels(
        distance_image,
        intensity_image,
        grid_origin,
        rotation.copy(),
        crop.camera.fx,
        projection.silhouette_distances,
        projection.intensities,
        projection.pixel_indices,
    )
    return projection


def _compute_silhouette_distance_image(crop: Crop) -> np.ndarray:
    """Return (2 S, 2 S) signed distances in crop pixels; unknown pixels count as the object."""
    upsampled_mask = cv2.resize(np.maximum(crop.mask, crop.unknown_mask), None, fx=2, fy=2)
    silhouette = upsampled_mask > SILHOUETTE_THRESHOLD
    inner_distances = cv2.distanceTransform(silhouette.view(np.uint8), cv2.DIST_L2, 3)
    outer_distances = cv2.distanceTransform((~silhouette).view(np.uint8), cv2.DIST_L2, 3)
    # The edge lies half a pixel from the pixel centers on either side of it.
    distances = inner_distances - outer_distances + np.float32(0.5) - silhouette.astype(np.float32)
    return distances.clip(-999, 999) / 2


@njit(
    "void(f4[:, ::1], f4[:, ::1], f8[::1], f8[:, ::1], f8,"
    " f4[:, :, ::1], f4[:, :, ::1], i4[:, :, ::1])",
    cache=True,
    fastmath=True,
    nogil=True,
)
def _sample_voxels(
    distance_image: np.ndarray,
    intensity_image: np.ndarray,
    grid_origin: np.ndarray,
    grid_axes: np.ndarray,
    focal_length: float,
    silhouette_distances: np.ndarray,
    intensities: np.ndarray,
    pixel_indices: np.ndarray,
) -> None:
    """Project each voxel and fill the three arrays of a VoxelProjection.

    Args:
        distance_image: (2 S, 2 S) signed silhouette distances, in crop pixels.
        intensity_image: (S, S) normalized intensities.
        grid_origin: (3,) center of voxel (0, 0, 0) in the crop's optical frame, in voxels.
        grid_axes: (3, 3); row i is the grid's axis i in the crop's optical frame.
        focal_length: The crop's focal length, in pixels.
        silhouette_distances: (32, 32, 32) output.
        intensities: (32, 32, 32) output.
        pixel_indices: (32, 32, 32) output.
    """
    image_size = len(intensity_image)
    for i, j, k in np.ndindex(silhouette_distances.shape):
        x = grid_origin[0] + i * grid_axes[0, 0] + j * grid_axes[1, 0] + k * grid_axes[2, 0]
        y = grid_origin[1] + i * grid_axes[0, 1] + j * grid_axes[1, 1] + k * grid_axes[2, 1]
        z = grid_origin[2] + i * grid_axes[0, 2] + j * grid_axes[1, 2] + k * grid_axes[2, 2]
        pixels_per_voxel = focal_length / max(z, 1e-3)
        u = x * pixels_per_voxel + image_size / 2
        v = y * pixels_per_voxel + image_size / 2
        if 0 <= u < image_size and 0 <= v < image_size and z > 1:
            distance = distance_image[int(2 * v), int(2 * u)] / pixels_per_voxel
            silhouette_distances[i, j, k] = min(
                max(distance, -MAX_SILHOUETTE_DISTANCE), MAX_SILHOUETTE_DISTANCE
            )
            intensities[i, j, k] = intensity_image[int(v), int(u)]
            pixel_indices[i, j, k] = int(v) * image_size + int(u)
        else:
            silhouette_distances[i, j, k] = MAX_SILHOUETTE_DISTANCE
            intensities[i, j, k] = 0
            pixel_indices[i, j, k] = OUT_OF_VIEW_INDEX


def build_feature_volume(
    crops: Sequence[Crop], projections: Sequence[VoxelProjection], box: Box | None
) -> np.ndarray:
    """Build the refiner's input. Its range does not depend on the number or order of the views.

    Args:
        crops: At least one crop.
        projections: Each crop's back-projection; unused without a box.
        box: The bounding volume, or None if poses are not used.

    Returns:
        (FEATURE_CHANNEL_COUNT, 16, 16, 16) float32; see VoxelChannel and CellChannel.
    """
    voxel_features = np.zeros((len(VoxelChannel), *GRID_SHAPE), np.float32)
    mean_direction = np.mean([encode_view_direction(crop, box) for crop in crops], 0)
    cell_features = make_cell_features(len(crops), mean_direction[OPTICAL_AXIS_ELEMENTS])
    if box:
        _fill_silhouette_channels(voxel_features, projections)
        cell_features[CellChannel.HAS_POSES] = mean_direction[HAS_POSE_ELEMENT]
        depth_view_count = sum(crop.depth is not None for crop in crops)
        if depth_view_count:
            tsdf, observation_counts = fusion.fuse_depth(crops, box)
            voxel_features[VoxelChannel.TSDF] = np.where(observation_counts > 0, tsdf, 0)
            voxel_features[VoxelChannel.IS_UNOBSERVED] = observation_counts == 0
            voxel_features[VoxelChannel.OBSERVED_FRACTION] = observation_counts / depth_view_count
            cell_features[CellChannel.HAS_DEPTH] = 1
    return np.concatenate([pack_cells(voxel_features), cell_features])


def make_cell_features(view_count: int, mean_direction: np.ndarray) -> np.ndarray:
    """Return the (8, 16, 16, 16) float32 channels of CellChannel, with both flags at 0."""
    cell_features = np.zeros((len(CellChannel), *CELL_GRID_SHAPE), np.float32)
    cell_features[CellChannel.HEIGHT] = _CELL_COORDINATES[2]
    cell_features[CellChannel.HORIZONTAL_DISTANCE] = np.abs(_CELL_COORDINATES[:2]).max(0)
    cell_features[CellChannel.INVERSE_VIEW_COUNT] = 1 / view_count
    cell_features[CellChannel.MEAN_DIRECTION_X] = mean_direction[0]
    cell_features[CellChannel.MEAN_DIRECTION_Y] = mean_direction[1]
    cell_features[CellChannel.MEAN_DIRECTION_Z] = mean_direction[2]
    return cell_features


def _fill_silhouette_channels(
    voxel_features: np.ndarray, projections: Sequence[VoxelProjection]
) -> None:
    """Write the channels that need poses but no depth into zeroed (8, 32, 32, 32) features."""
    smallest = np.full(GRID_SHAPE, np.float32(MAX_SILHOUETTE_DISTANCE))
    second_smallest = smallest
    for projection in projections:
        distances = projection.silhouette_distances
        second_smallest = np.minimum(second_smallest, np.maximum(smallest, distances))
        smallest = np.minimum(smallest, distances)
        clipped = distances.clip(-DISTANCE_UNIT, DISTANCE_UNIT)
        voxel_features[VoxelChannel.MEAN_DISTANCE] += clipped / (DISTANCE_UNIT * len(projections))
    voxel_features[VoxelChannel.VISUAL_HULL] = (smallest + 0.5).clip(-1, 1)
    voxel_features[VoxelChannel.MIN_DISTANCE] = smallest / DISTANCE_UNIT
    voxel_features[VoxelChannel.SECOND_MIN_DISTANCE] = (second_smallest / DISTANCE_UNIT).clip(-1, 1)
    # A point on the surface has a similar intensity in every view.
    intensity_std = np.std([projection.intensities for projection in projections], 0)
    is_near_hull = smallest > -1
    voxel_features[VoxelChannel.INTENSITY_STD] = np.where(
        is_near_hull, (2 * intensity_std).clip(0, 2), 0
    )
