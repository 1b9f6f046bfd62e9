"""Train either pose network on crops jittered like those of the detector and the tracker."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import binary_cross_entropy_with_logits, normalize

from head_pose import outputs
from head_pose.crop import DEPTH_UNIT, EMPTY_DEPTH, Crop
from head_pose.head import CROP_CENTER_OFFSET
from head_pose.inputs import make_network_inputs, takes_point_cloud
from vv_core.torch_crops import (
    Coordinates,
    compute_pixel_indices,
    extract_crop_points,
    make_crop_axes,
)
from vv_core.training.device_shards import DeviceDataset, sample_mixture
from vv_core.training.loop import DeviceTask

HARD_NEGATIVE_FRACTION = 0.2  # Of each batch.
LARGE_JITTER_PROBABILITY = 0.2
QUANTIZATION_PROBABILITY = 0.2
# Standard deviations of the crop's center in meters, and of its unit up vector.
LARGE_JITTER_STD = (0.016, 0.25)
SMALL_JITTER_STD = (0.005, 0.06)
SCALE_STD = 0.025
_CENTER_OFFSETS = CROP_CENTER_OFFSET.tolist()

POSITION_LOSS_WEIGHT = 0.4
UNIT_NORM_LOSS_WEIGHT = 0.05
UNCERTAINTY_LOSS_WEIGHT = 0.01
OBJECTNESS_LOSS_WEIGHT = 0.08

INPUT_KEY_PREFIX = "input"  # A batch holds the network's inputs as input0, input1 and so on.


def get_network_inputs(batch: dict[str, np.ndarray]) -> list[np.ndarray]:
    """Return the network's inputs, in order, from a batch of `PoseTask.sample_batch`."""
    return [array for key, array in batch.items() if key.startswith(INPUT_KEY_PREFIX)]


def make_rotation_matrices(forward: Tensor, up: Tensor) -> Tensor:
    """Orthonormalize (B, 3) x and z directions into (B, 3, 3), like `make_orthonormal_basis`."""
    x_axis = normalize(forward)
    y_axis = normalize(torch.linalg.cross(up, x_axis))
    return torch.stack([x_axis, y_axis, torch.linalg.cross(x_axis, y_axis)], 2)


def render_depth_images(points: Coordinates, image_size: int, span: float) -> Tensor:
    """Render (B, N) coordinates as `render_depth_image` does, into (B, 1, size, size) images."""
    x, y, z = points
    indices, is_inside = compute_pixel_indices(x, y, span, image_size)
    zeros = z.new_zeros((len(z), image_size**2))
    counts = zeros.scatter_add(1, indices, is_inside.float())
    sums = zeros.scatter_add(1, indices, torch.where(is_inside, z / DEPTH_UNIT, 0))
    return torch.where(counts > 0, sums / counts, EMPTY_DEPTH).view(-1, 1, image_size, image_size)


class PoseTask(DeviceTask):
    """Trains the pose, its expected error, and the classification of face against background."""

    def __init__(
        self,
        network: nn.Module,
        settings: dict[str, Any],
        patches: DeviceDataset,
        hard_negatives: DeviceDataset,
    ) -> None:
        """Store the network and its data.

        Args:
            network: The pose network to train.
            settings: Its constructor keywords, which also configure preprocessing.
            patches: PATCH_DTYPE records, mostly of heads.
            hard_negatives: PATCH_DTYPE records of hands and of the detector's false positives.
        """
        super().__init__()
        self.network = network
        self._settings = settings
        self._patches = patches
        self._hard_negatives = hard_negatives
        self.renders_on_gpu = not takes_point_cloud(settings)

    def sample_records(
        self, batch_size: int, rng: np.random.Generator, device: torch.device
    ) -> dict[str, Tensor]:
        """Sample patches and hard negatives."""
        return sample_mixture(
            self._patches, self._hard_negatives, HARD_NEGATIVE_FRACTION, batch_size, rng, device
        )

    def render_batch(self, records: dict[str, Tensor]) -> dict[str, Tensor]:
        """Crop the patches with random jitter, scale, mirroring and quantization."""
        rotations, origins, template = records["axes"], records["origin"], records["focal"]
        has_large_jitter = torch.rand_like(template)[:, None] < LARGE_JITTER_PROBABILITY
        center_jitter, up_jitter = (
            torch.where(has_large_jitter, large, small) * torch.randn_like(origins)
            for large, small in zip(LARGE_JITTER_STD, SMALL_JITTER_STD, strict=True)
        )
        centers = origins + center_jitter
        for axis, offset in enumerate(_CENTER_OFFSETS):
            centers = centers + offset * rotations[:, :, axis]
        is_mirrored = torch.rand_like(template) < 0.5
        axes = make_crop_axes(centers, rotations[:, :, 2] + up_jitter, is_mirrored)
        scales = 1 + SCALE_STD * torch.randn_like(template)[:, None]
        # Some sensors and storage formats quantize depth coarsely, in steps of 3 to 10 mm.
        is_quantized = torch.rand_like(template) < QUANTIZATION_PROBABILITY
        steps = torch.where(is_quantized, 3 + 8 * torch.rand_like(template), 1).floor()
        depth = (records["depth"] / steps[:, None, None]).round() * steps[:, None, None]
        x, y, z = extract_crop_points(
            depth, records["focal"], centers, axes, Crop, self._settings["sampling"]
        )
        inputs = self._make_inputs((x * scales, y * scales, z * scales))

        forward, _, up = (axes.mT @ rotations).unbind(2)
        return {f"{INPUT_KEY_PREFIX}{index}": value for index, value in enumerate(inputs)} | {
            # Right-handed again, also in a mirrored crop.
            "rotations": make_rotation_matrices(forward, up),
            "origins": ((origins - centers)[..., None] * axes).sum(1) * scales / DEPTH_UNIT,
            "is_face": records["present"].float(),
        }

    def _make_inputs(self, points: Coordinates) -> list[Tensor]:
        """Convert padded (B, N) coordinates to the network's inputs."""
        if self.renders_on_gpu:
            return [render_depth_images(points, self._settings["size"], self._settings["span"])]
        samples = [
            make_network_inputs(cloud[~np.isnan(cloud[:, 0])], self._settings)
            for cloud in torch.stack(points, 2).numpy()
        ]
        return [torch.from_numpy(np.array(arrays)) for arrays in zip(*samples, strict=True)]

    def forward(
        self, rotations: Tensor, origins: Tensor, is_face: Tensor, **inputs: Tensor
    ) -> dict[str, Tensor]:
        """Compute the loss of a batch.

        Args:
            rotations: (B, 3, 3) true rotations from the face frame to the crop frame.
            origins: (B, 3) true face origins in the crop frame, in DEPTH_UNIT.
            is_face: (B,) 1 for a face and 0 for background.
            **inputs: The network's inputs, in order.

        Returns:
            The scalar `loss`, and the metrics to log.
        """
        (predictions,) = self.network(*inputs.values())
        predicted_rotations = make_rotation_matrices(
            predictions[:, outputs.FORWARD], predictions[:, outputs.UP]
        )
        # The chordal distance, which approximates the angle in radians.
        rotation_error = (predicted_rotations - rotations).norm(dim=(1, 2)) / 2**0.5
        position_error = (predictions[:, outputs.ORIGIN] - origins).norm(dim=1)
        log_error = predictions[:, outputs.LOG_ERROR]

        face_weights = is_face / is_face.sum().clamp(min=1)
        # Faces with a large expected error are down-weighted, or they would dominate the loss.
        pose_weights = is_face * torch.exp(-0.5 * log_error.detach().clamp(-4, 0))
        pose_weights = pose_weights / pose_weights.sum().clamp(min=1e-6)

        uncertainty_loss = rotation_error.detach() * torch.exp(-log_error) + log_error
        direction_norms = predictions[:, outputs.DIRECTIONS].unflatten(1, (2, 3)).norm(dim=2)
        unit_norm_loss = (direction_norms - 1).square().sum(1)
        objectness_loss = binary_cross_entropy_with_logits(
            predictions[:, outputs.OBJECTNESS_LOGIT], is_face
        )
        pose_loss = (
            rotation_error
            + POSITION_LOSS_WEIGHT * position_error
            + UNIT_NORM_LOSS_WEIGHT * unit_norm_loss
        )
        loss = (
            (pose_weights * pose_loss).sum()
            + UNCERTAINTY_LOSS_WEIGHT * (face_weights * uncertainty_loss).sum()
            + OBJECTNESS_LOSS_WEIGHT * objectness_loss
        )
        return {
            "loss": loss,
            "degrees": torch.rad2deg((face_weights * rotation_error).sum()),
            "mm": (face_weights * position_error).sum() * DEPTH_UNIT * 1000,
            "objectness": objectness_loss,
        }
