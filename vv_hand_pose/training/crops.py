"""Crop stored patches with the errors that the detector and the tracker make on live frames."""

import torch
from torch import Tensor

from vv_core.torch_crops import Coordinates, apply_matrices, extract_crop_points, make_crop_axes
from vv_hand_pose.networks.a2j import A2J
from vv_hand_pose.views import Crop
from vv_sim.rig import LEFT

# Standard deviations of the crop's center and of the end of its direction vector, in meters.
LARGE_JITTER_STD = (0.02, 0.04)  # As from the detector.
SMALL_JITTER_STD = (0.007, 0.013)  # As from the previous frame.


def sample_jittered_crops(
    patches: dict[str, Tensor], network: A2J, has_large_jitter: Tensor, is_mirrored: Tensor
) -> tuple[Coordinates, Tensor]:
    """Crop each patch around its perturbed joints.

    Args:
        patches: The fields of B records of `make_patch_dtype`.
        network: Gives the image size and the joints that orient a crop.
        has_large_jitter: (B,) True to place the crop as coarsely as the detector does.
        is_mirrored: (B,) True to crop the hand as if it were of the other side.

    Returns:
        (B, N) point coordinates and (B, J, 3) joints in each crop's frame, in meters.
    """
    joints = patches["joints"]
    base, tip = network.axis_joints
    center_noise, direction_noise = (
        torch.where(has_large_jitter[:, None], large, small) * torch.randn_like(joints[:, 0])
        for large, small in zip(LARGE_JITTER_STD, SMALL_JITTER_STD, strict=True)
    )
    centers = joints.mean(1) + center_noise
    directions = joints[:, tip] - joints[:, base] + direction_noise
    axes = make_crop_axes(centers, directions, (patches["side"] == LEFT) != is_mirrored)
    points = extract_crop_points(
        patches["depth"], patches["focal"], centers, axes, Crop, network.image_size
    )
    return points, transform_joints(axes.mT, joints - centers[:, None])


def transform_joints(matrices: Tensor, joints: Tensor) -> Tensor:
    """Apply (..., 3, 3) matrices to (..., J, 3) joints, in full precision."""
    x, y, z = joints.unbind(-1)
    return torch.stack(apply_matrices(matrices, (x, y, z)), -1)
