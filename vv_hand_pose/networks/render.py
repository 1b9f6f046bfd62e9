"""The virtual view renderer in torch, for training and for inference on a GPU."""

from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from vv_core.crops import SAMPLES_PER_PIXEL
from vv_core.torch_crops import Coordinates, apply_matrices, compute_pixel_indices
from vv_core.torch_runner import make_device_function
from vv_hand_pose.views import DEPTH_UNIT, EMPTY_DEPTH, VIEW_SPAN


def render_point_batch(points: Coordinates, transforms: Tensor, image_size: int) -> Tensor:
    """Render the same images as `vv_hand_pose.views.render_views`, in one scatter operation.

    Args:
        points: (B, N) coordinates in each crop's frame, in meters. NaN marks padding.
        transforms: (B, V, 3, 3) linear maps from the crop frame to each view frame.
        image_size: Width and height of each image, in pixels.

    Returns:
        (B, V, 1, image_size, image_size) depth in units of DEPTH_UNIT; EMPTY_DEPTH where no point
        projects.
    """
    x, y, z = points
    x, y, z = apply_matrices(transforms, (x[:, None], y[:, None], z[:, None]))
    indices, is_inside = compute_pixel_indices(x, y, VIEW_SPAN, image_size)
    images = z.new_full((*z.shape[:2], image_size**2), EMPTY_DEPTH)
    depth = torch.where(is_inside, z / DEPTH_UNIT, EMPTY_DEPTH)
    return images.scatter_reduce(2, indices, depth, "amin").unflatten(
        2, (1, image_size, image_size)
    )


def make_view_renderer(image_size: int, device: str) -> Callable[[np.ndarray, np.ndarray], Tensor]:
    """Return `vv_hand_pose.views.render_views` for one `image_size`, on a torch `device`."""

    def render_padded(points: Tensor, rotations: Tensor) -> Tensor:
        x, y, z = points.T[:, None]
        return render_point_batch((x, y, z), rotations[None], image_size)[0]

    run_renderer = make_device_function(render_padded, device)

    def render_views(points: np.ndarray, rotations: np.ndarray) -> Tensor:
        # A CUDA graph needs a fixed number of points.
        padded = np.full(((SAMPLES_PER_PIXEL * image_size) ** 2, 3), np.nan, np.float32)
        padded[: len(points)] = points
        return run_renderer(padded, rotations.astype(np.float32))

    return render_views
