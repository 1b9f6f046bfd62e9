"""The detector's training task: augmentation and loss on low-resolution full frames."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, max_pool2d, softplus

from vv_core import detector
from vv_core.detector_network import DetectorNet
from vv_core.torch_crops import apply_matrices, make_crop_axes, resample_points
from vv_core.training.detector_frames import FRAME_SHAPE, DetectionTarget
from vv_core.training.device_shards import DeviceDataset
from vv_core.training.loop import DeviceTask

ZOOM_RANGE = (0.92, 1.15)  # Factor on the focal length.
SCALE_RANGE = (0.9, 1.1)  # Factor on the size of the scene.
PAN_TILT_STD = 0.06  # Radians.
ROLL_STD = 0.2  # Radians.

OFFSET_LOSS_WEIGHT = 0.6
DIRECTION_LOSS_WEIGHT = 0.3
HANDEDNESS_LOSS_WEIGHT = 0.3
NEGATIVE_LOSS_DIVISOR = 12
AREA_DEPTH_RANGE = (0.4, 1.2)  # Meters. Depth is clamped to this to weight a negative by its area.


class DetectorTask(DeviceTask):
    """Trains each cell's objectness and its votes for the center, direction and handedness."""

    def __init__(
        self, network: DetectorNet, frames: DeviceDataset, target: DetectionTarget
    ) -> None:
        """Create the task.

        Args:
            network: The network to train.
            frames: Records of the type from `make_frame_dtype`.
            target: The class of object to detect.
        """
        super().__init__()
        self.network = network  # The attribute name is stored in checkpoints.
        self._frames = frames
        self._target = target

    def sample_records(
        self, batch_size: int, rng: np.random.Generator, device: torch.device
    ) -> dict[str, Tensor]:
        """Sample frames."""
        return self._frames.sample_tensors(batch_size, rng, device)

    def render_batch(self, records: dict[str, Tensor]) -> dict[str, Tensor]:
        """Randomly mirror, rotate, zoom and scale each frame."""
        ones = torch.ones(len(records["depth"]), device=records["depth"].device)
        zoom, scale = (
            low + (high - low) * torch.rand_like(ones) for low, high in (ZOOM_RANGE, SCALE_RANGE)
        )
        scale = scale * self._target.scale
        pan, tilt, roll = (
            std * torch.randn_like(ones) for std in (PAN_TILT_STD,) * 2 + (ROLL_STD,)
        )
        is_mirrored = torch.rand_like(ones) < 0.5
        up = torch.stack([roll.sin(), -roll.cos(), 0 * ones], 1)
        axes = make_crop_axes(torch.stack([pan, tilt, ones], 1), up, is_mirrored)
        focal_lengths = detector.FOCAL_LENGTH * ones
        x, y, z = resample_points(
            records["depth"], focal_lengths, axes, focal_lengths * zoom, FRAME_SHAPE
        )
        # The zoomed image is read at the detector's focal length, which brings the scene nearer.
        axis_scales = torch.stack([scale, scale, scale / zoom], 1)
        points = torch.stack([x, y, z], 1) * axis_scales[..., None]
        has_depth = (z > 0) & (points[:, 2] < detector.MAX_DEPTH)
        depth = torch.where(has_depth, points[:, 2], detector.MAX_DEPTH).view(-1, 1, *FRAME_SHAPE)
        _, nearest_pixels = max_pool2d(-depth, detector.CELL_SIZE, return_indices=True)
        cell_points = (points * has_depth[:, None]).gather(
            2, nearest_pixels.flatten(2).expand(-1, 3, -1)
        )
        joint_x, joint_y, joint_z = records["joints"].unbind(-1)
        coordinates = apply_matrices(axes.mT[:, None], (joint_x, joint_y, joint_z))
        joints = torch.stack(coordinates, -1)
        joints = joints * axis_scales[:, None, None]
        is_in_range = joints[..., 2].mean(2) < self._target.max_range * self._target.scale
        # Mirroring swaps the hands.
        slots = torch.arange(joints.shape[1], device=joints.device)
        is_right = (slots == is_mirrored[:, None].long()) & self._target.has_handedness
        return {
            "depth": depth - detector.DEPTH_OFFSET,
            "points": cell_points.mT.contiguous(),
            "joints": joints,
            "is_visible": records["seen"] & is_in_range,
            "is_right": is_right.float(),
        }

    def forward(
        self, depth: Tensor, points: Tensor, joints: Tensor, is_visible: Tensor, is_right: Tensor
    ) -> dict[str, Tensor]:
        """Compute the loss. Each object has the same weight, however many cells it covers.

        Positions are in the optical frame, in meters multiplied by the target's `scale`.

        Args:
            depth: (B, 1, H, W) network input.
            points: (B, cells, 3) each cell's point; 0 without depth.
            joints: (B, S, J, 3) ground-truth joints of each of S slots.
            is_visible: (B, S) True for the objects that must be detected.
            is_right: (B, S) 1 for a right hand, otherwise 0.

        Returns:
            Scalars under the names that the training log stores: the total `loss`, the objectness
            loss of positives (`missed`) and of negatives (`false`), the mean center error in
            millimeters (`mm`) and the mean handedness loss (`side`).
        """
        target = self._target
        batch_size, slot_count = is_visible.shape
        outputs = self.network(depth)[0].flatten(2).transpose(1, 2)  # (B, cells, channels)

        # Assign each cell to the slot with the nearest joint or bone midpoint.
        midpoints = [(joints[:, :, base] + joints[:, :, tip]) / 2 for base, tip in target.bones]
        keypoints = torch.cat([joints, torch.stack(midpoints, 2)], 2)
        squared_distances = (points[:, :, None, None] - keypoints[:, None]).square().sum(-1)
        slot_distances = squared_distances.amin(3).sqrt() / target.scale
        nearest_distance, nearest_slot = slot_distances.min(2)
        has_depth = points[..., 2] > 0
        positive_mask = (
            has_depth
            & (nearest_distance < target.positive_radius)
            & is_visible.gather(1, nearest_slot)
        )
        negative_mask = has_depth & (nearest_distance > target.negative_radius)

        slots = torch.arange(slot_count, device=depth.device)
        assignments = (nearest_slot[..., None] == slots) & positive_mask[..., None]
        weights = (assignments / assignments.sum(1, keepdim=True).clamp(min=1)).sum(2) / batch_size

        def gather_by_cell(vectors: Tensor) -> Tensor:
            return vectors.gather(1, nearest_slot[..., None].expand(-1, -1, 3))

        true_offsets = (gather_by_cell(joints.mean(2)) - points) / detector.OFFSET_UNIT
        offset_errors = (outputs[..., detector.OFFSET_CHANNELS] - true_offsets).norm(dim=2)
        base, tip = target.bones[0]
        true_directions = gather_by_cell(joints[:, :, tip] - joints[:, :, base])
        true_directions = true_directions / detector.OFFSET_UNIT
        direction_errors = (outputs[..., detector.DIRECTION_CHANNELS] - true_directions).norm(dim=2)
        handedness_losses = binary_cross_entropy_with_logits(
            outputs[..., detector.HANDEDNESS_CHANNEL],
            is_right.gather(1, nearest_slot),
            reduction="none",
        )
        positive_loss = (weights * softplus(-outputs[..., detector.OBJECTNESS_CHANNEL])).sum()

        # Weighting by metric area keeps near clutter from outweighing far clutter.
        negative_areas = negative_mask * points[..., 2].clamp(*AREA_DEPTH_RANGE) ** 2
        negative_losses = negative_areas * softplus(outputs[..., detector.OBJECTNESS_CHANNEL])
        negative_loss = negative_losses.sum() / batch_size / NEGATIVE_LOSS_DIVISOR

        vote_losses = (
            OFFSET_LOSS_WEIGHT * offset_errors
            + DIRECTION_LOSS_WEIGHT * direction_errors
            + HANDEDNESS_LOSS_WEIGHT * handedness_losses
        )
        vote_loss = (weights * vote_losses).sum()
        total_weight = weights.sum().clamp(min=1e-6)
        return {
            "loss": positive_loss + negative_loss + vote_loss,
            "missed": positive_loss,
            "false": negative_loss,
            "mm": (weights * offset_errors).sum() / total_weight * detector.OFFSET_UNIT * 1000,
            "side": (weights * handedness_losses).sum() / total_weight,
        }
