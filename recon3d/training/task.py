"""The joint training task of the view network and the refiner, with an optional discriminator."""

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.functional import binary_cross_entropy_with_logits, softplus

from recon3d import features
from recon3d.crops import crop_view
from recon3d.features import HAS_DEPTH_CHANNEL, HAS_POSES_CHANNEL, LOGIT_CHANNELS, SCORE_CHANNELS
from recon3d.networks.refiner import Refiner
from recon3d.networks.view import ViewNet
from recon3d.training.samples import MAX_UNPOSED_VIEW_COUNT, ExampleSampler, InputMode
from vv_core.training.loop import Task

FOCAL_ALPHA = 0.7  # Weight of occupied voxels; empty ones have 1 - FOCAL_ALPHA.
FOCAL_GAMMA = 2
FOCAL_LOSS_SCALE = 8
FUSED_LOSS_WEIGHT = 0.5
IOU_LOSS_WEIGHT = 0.25
# With poses, the feature volume covers all views, so the view network runs on only this many.
MAX_POSED_VIEW_COUNT = 2


def compute_focal_loss(logits: Tensor, targets: Tensor) -> Tensor:
    """Compute the voxel focal loss, which emphasizes occupied and misclassified voxels.

    Args:
        logits: Occupancy logits of any shape.
        targets: Ground truth of the same shape, 0 or 1.

    Returns:
        The mean loss, a scalar.
    """
    cross_entropy = binary_cross_entropy_with_logits(logits, targets, reduction="none")
    class_weights = FOCAL_ALPHA * targets + (1 - FOCAL_ALPHA) * (1 - targets)
    scaled_weights = FOCAL_LOSS_SCALE * class_weights
    return (scaled_weights * (1 - torch.exp(-cross_entropy)) ** FOCAL_GAMMA * cross_entropy).mean()


def compute_soft_iou(probabilities: Tensor, targets: Tensor) -> Tensor:
    """Return the (B,) differentiable intersection over union of two (B, ...) grids."""
    intersection = (probabilities * targets).flatten(1).sum(1)
    return intersection / ((probabilities + targets).flatten(1).sum(1) - intersection + 1)


class ShapeTask(Task):
    """Supervises the occupancy both before and after the refiner."""

    def __init__(
        self,
        view_network: ViewNet,
        refiner: Refiner,
        sample_example: ExampleSampler,
        *,
        use_focal_loss: bool,
        discriminator: nn.Module | None = None,
        adversarial_weight: float = 0.0,
    ) -> None:
        """Create the task.

        Args:
            view_network: The per-view network to train.
            refiner: The refiner to train.
            sample_example: Returns a random training example.
            use_focal_loss: Use the focal loss instead of cross-entropy before the refiner.
            discriminator: If given, it is trained too, and adds an adversarial loss.
            adversarial_weight: Weight of the generator's and the discriminator's losses.
        """
        super().__init__()
        # These three attribute names are stored in checkpoints.
        self.view = view_network
        self.refiner = refiner
        self.critic = discriminator
        self._sample_example = sample_example
        self._use_focal_loss = use_focal_loss
        self._adversarial_weight = adversarial_weight

    def sample_batch(self, batch_size: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Sample `batch_size` examples, and return the keyword arguments of `forward`."""
        images, view_directions, view_counts, feature_volumes, targets = [], [], [], [], []
        for _ in range(batch_size):
            example = self._sample_example(rng)
            box = example.box
            crops = [crop_view(view, box, self.view.image_size) for view in example.views]
            crops = [crop for crop in crops if crop.has_object] or crops
            encoded_crops = crops[: MAX_POSED_VIEW_COUNT if box else MAX_UNPOSED_VIEW_COUNT]
            images += [features.encode_image(crop) for crop in encoded_crops]
            view_directions += [features.encode_view_direction(crop, box) for crop in encoded_crops]
            view_counts.append(len(encoded_crops))
            projections = [features.back_project_crop(crop, box) for crop in crops] if box else []
            feature_volumes.append(features.build_feature_volume(crops, projections, box))
            targets.append(features.pack_cells(example.occupancy).astype(np.float32))
        return {
            "images": np.stack(images),
            "view_directions": np.stack(view_directions),
            "view_counts": np.array(view_counts),
            "feature_volumes": np.stack(feature_volumes),
            "targets": np.stack(targets),
        }

    def forward(
        self,
        images: Tensor,
        view_directions: Tensor,
        view_counts: Tensor,
        feature_volumes: Tensor,
        targets: Tensor,
    ) -> dict[str, Tensor]:
        """Compute the loss of a batch of B examples that have V encoded views in total.

        Args:
            images: (V, 4, S, S) encoded crops, grouped by example.
            view_directions: (V, VIEW_DIRECTION_SIZE) encoded directions.
            view_counts: (B,) number of each example's rows in `images`.
            feature_volumes: (B, FEATURE_CHANNEL_COUNT, 16, 16, 16).
            targets: (B, 8, 16, 16, 16) ground-truth occupancy, packed into cells.

        Returns:
            Scalars for the training log: the total `loss`; the losses `before` and `after` the
            refiner; the metrics of each input mode; and `critic`, the discriminator's loss.
        """
        images = images.contiguous(memory_format=torch.channels_last)
        view_outputs = self.view(images, view_directions)[0].float()
        fused_logits = torch.stack(
            [
                (outputs[:, LOGIT_CHANNELS] * outputs[:, SCORE_CHANNELS].softmax(0)).sum(0)
                for outputs in view_outputs.split(view_counts.tolist())
            ]
        )
        refined_logits = self.refiner(fused_logits, feature_volumes)[0].float()
        if self._use_focal_loss:
            fused_loss = compute_focal_loss(fused_logits, targets)
        else:
            fused_loss = binary_cross_entropy_with_logits(fused_logits, targets)
        refined_loss = binary_cross_entropy_with_logits(refined_logits, targets)
        probabilities = refined_logits.sigmoid()
        # Cross-entropy alone neglects thin objects; the IoU weights every object equally.
        iou_loss = 1 - compute_soft_iou(probabilities, targets).mean()
        loss = FUSED_LOSS_WEIGHT * fused_loss + refined_loss + IOU_LOSS_WEIGHT * iou_loss

        scalars = {"loss": loss, "before": fused_loss, "after": refined_loss}
        scalars |= _compute_mode_metrics(probabilities, targets, feature_volumes)
        if self.critic:
            generator_loss, discriminator_loss = _compute_adversarial_losses(
                self.critic, probabilities, targets
            )
            scalars["critic"] = discriminator_loss
            adversarial_loss = generator_loss + discriminator_loss
            scalars["loss"] = loss + self._adversarial_weight * adversarial_loss
        return scalars


def _compute_mode_metrics(
    probabilities: Tensor, targets: Tensor, feature_volumes: Tensor
) -> dict[str, Tensor]:
    """Return each input mode's fraction of the batch, and its mean IoU times that fraction."""
    ious = compute_soft_iou((probabilities > 0.5).float(), targets)
    # Both flags are constant over the volume.
    has_poses = feature_volumes[:, HAS_POSES_CHANNEL, 0, 0, 0]
    has_depth = feature_volumes[:, HAS_DEPTH_CHANNEL, 0, 0, 0]
    mode_indicators = {
        InputMode.UNPOSED: 1 - has_poses,
        InputMode.POSED: has_poses - has_depth,
        InputMode.DEPTH: has_depth,
    }
    metrics = {}
    for input_mode, indicator in mode_indicators.items():
        metrics[input_mode.value] = (ious * indicator).mean()
        metrics[f"{input_mode.value}_share"] = indicator.mean()
    return metrics


def _compute_adversarial_losses(
    discriminator: nn.Module, probabilities: Tensor, targets: Tensor
) -> tuple[Tensor, Tensor]:
    """Return the generator's and the discriminator's losses; each reaches only its own weights."""
    volumes = features.unpack_cells(torch.cat([targets, probabilities]))[:, None]
    real_logits, fake_logits = discriminator(volumes.detach()).float().chunk(2)
    discriminator_loss = softplus(-real_logits).mean() + softplus(fake_logits).mean()
    frozen_weights = {name: weight.detach() for name, weight in discriminator.named_parameters()}
    _, fake_logits = functional_call(discriminator, frozen_weights, volumes).float().chunk(2)
    return softplus(-fake_logits).mean(), discriminator_loss
