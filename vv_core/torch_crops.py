"""Batched torch counterparts of `Camera.resample` and `Crop`, for training and for CUDA."""

import torch
from torch import Tensor
from torch.nn.functional import normalize

from vv_core.crops import GRID_MARGIN_FACTOR, SAMPLES_PER_PIXEL, Crop

Coordinates = tuple[Tensor, Tensor, Tensor]  # x, y and z apart, which compiles into one kernel.


def apply_matrices(matrices: Tensor, vectors: Coordinates) -> Coordinates:
    """Multiply (..., 3, 3) matrices with (..., N) vectors, without reduced-precision products."""
    x, y, z = (
        matrices[..., row, 0, None] * vectors[0]
        + matrices[..., row, 1, None] * vectors[1]
        + matrices[..., row, 2, None] * vectors[2]
        for row in range(3)
    )
    return x, y, z


def make_crop_axes(centers: Tensor, directions: Tensor, is_left: Tensor) -> Tensor:
    """Return the (B, 3, 3) axes of `Crop.from_center` for (B, 3) vectors and a (B,) mask."""
    forward = normalize(centers, dim=1)
    lateral = normalize(torch.linalg.cross(directions, forward), dim=1)
    x_signs = torch.where(is_left, 1.0, -1.0)[:, None]
    return torch.stack([lateral * x_signs, -torch.linalg.cross(forward, lateral), forward], 2)


def resample_points(
    depth: Tensor,
    focal_lengths: Tensor,
    axes: Tensor,
    target_focal_lengths: Tensor,
    target_shape: tuple[int, int],
) -> Coordinates:
    """Return the points that rotated cameras see. All principal points are at the image center.

    Args:
        depth: (B, H, W) depth in millimeters; 0 where missing.
        focal_lengths: (B,) of `depth`, in pixels.
        axes: (B, 3, 3) axes of the target cameras in the source's frame, as columns.
        target_focal_lengths: (B,) in pixels.
        target_shape: Height and width of the target images.

    Returns:
        (B, height * width) coordinates in the target's frame, in meters; 0 where missing.
    """
    height, width = target_shape
    pixels = torch.arange(height * width, device=depth.device)
    x = (pixels % width - (width - 1) / 2) / target_focal_lengths[:, None]
    y = (pixels // width - (height - 1) / 2) / target_focal_lengths[:, None]
    ray_x, ray_y, ray_z = apply_matrices(axes, (x, y, torch.ones_like(x)))
    _, source_height, source_width = depth.shape
    u = (ray_x / ray_z * focal_lengths[:, None] + source_width / 2).floor()
    v = (ray_y / ray_z * focal_lengths[:, None] + source_height / 2).floor()
    is_inside = (u >= 0) & (u < source_width) & (v >= 0) & (v < source_height) & (ray_z > 0)
    indices = torch.where(is_inside, v * source_width + u, 0).long()
    z = torch.where(is_inside, depth.flatten(1).gather(1, indices) * 0.001 / ray_z, 0)
    return x * z, y * z, z


def extract_crop_points(
    depth: Tensor,
    focal_lengths: Tensor,
    centers: Tensor,
    axes: Tensor,
    crop_class: type[Crop],
    image_size: int,
) -> Coordinates:
    """Return the points of `Crop.extract_patch` as (B, N) coordinates, padded with NaN.

    Args:
        depth: (B, H, W) patches in millimeters.
        focal_lengths: (B,) of the patches, in pixels.
        centers: (B, 3) crop centers in each patch's optical frame, in meters.
        axes: (B, 3, 3) crop axes from `make_crop_axes`.
        crop_class: Gives the crop's span and radius.
        image_size: Width of the views to be rendered, in pixels.
    """
    distances = centers.norm(dim=1)
    grid_size = SAMPLES_PER_PIXEL * image_size
    grid_focal_lengths = grid_size * distances / (GRID_MARGIN_FACTOR * crop_class.SPAN)
    x, y, z = resample_points(
        depth, focal_lengths, axes, grid_focal_lengths, (grid_size, grid_size)
    )
    has_depth = z > 0
    z = z - distances[:, None]
    is_valid = has_depth & (x * x + y * y + z * z < crop_class.RADIUS**2)
    return torch.where(is_valid, x, torch.nan), y, z


def compute_pixel_indices(x: Tensor, y: Tensor, span: float, size: int) -> tuple[Tensor, Tensor]:
    """Project (..., N) meters orthographically into flattened images of `size` pixels and `span`.

    Returns:
        Each point's pixel index, and a mask of the points inside the image. The others get valid
        and distinct indices, so that their atomic writes do not contend on a GPU.
    """
    u = (x * (size / span) + size / 2).floor()
    v = (y * (size / span) + size / 2).floor()
    is_inside = (u >= 0) & (u < size) & (v >= 0) & (v < size)
    spare_indices = torch.arange(x.shape[-1], device=x.device) % (size * size)
    return torch.where(is_inside, v * size + u, spare_indices).long(), is_inside
