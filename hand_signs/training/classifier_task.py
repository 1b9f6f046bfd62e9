"""Training tasks of the ROI classifier and of the binary encoder, which share their inputs."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from hand_signs.networks.backbone import PIXEL_MEAN
from hand_signs.networks.binary_encoder import BinaryEncoder
from hand_signs.networks.classifier import RoiClassifier
from hand_signs.training.roi_sampler import RoiSampler
from vv_core.layers import make_conv_block
from vv_core.training.loop import Task

LABEL_SMOOTHING = 0.03
BOX_LOSS_WEIGHT = 3
RECONSTRUCTION_SCALE = 64  # intensity levels per unit of the decoder's output
INTENSITY_LOSS_WEIGHT = 1 / 8  # relative to the image gradients, which carry the shapes


class ClassifierTask(Task):
    """Learn the class of an ROI, and the box of its hand."""

    def __init__(
        self, network: RoiClassifier, sampler: RoiSampler, class_names: Sequence[str]
    ) -> None:
        """Create the task.

        Args:
            network: The classifier to train.
            sampler: Source of the ROIs.
            class_names: The signs, then the other hand classes. The background is appended.
        """
        super().__init__()
        self.network = network
        self._sampler = sampler
        self._class_names = [*class_names, ""]

    def sample_batch(self, batch_size: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Return the arguments of `forward` for a random batch."""
        rgb, offsets, valid_labels = self._sampler.sample_rois(batch_size, rng)
        is_valid = [[name in labels for name in self._class_names] for labels in valid_labels]
        return {"rgb": rgb, "offsets": offsets, "is_valid": np.array(is_valid)}

    def forward(self, rgb: Tensor, offsets: Tensor, is_valid: Tensor) -> dict[str, Tensor]:
        """Compute the losses and the accuracy.

        Args:
            rgb: (B, H, W, 3) uint8 ROIs.
            offsets: (B, 4) target box offsets, which are ignored for the background.
            is_valid: (B, C) mask of the correct classes, whose total probability is maximized.
        """
        logits, predicted_offsets = self.network(rgb)
        log_probabilities = logits.float().log_softmax(1)
        log_likelihood = log_probabilities.masked_fill(~is_valid, -torch.inf).logsumexp(1).mean()
        class_loss = -torch.lerp(log_likelihood, log_probabilities.mean(), LABEL_SMOOTHING)
        is_hand = ~is_valid[:, -1]
        box_loss = torch.where(is_hand, (predicted_offsets - offsets).abs().mean(1), 0).mean()
        return {
            "loss": class_loss + BOX_LOSS_WEIGHT * box_loss,
            "class": class_loss,
            "box": box_loss,
            "accuracy": is_valid.gather(1, logits.argmax(1, keepdim=True)).float().mean(),
        }


class BinaryEncoderTask(Task):
    """Learn a code of one bit per pixel from which a decoder can reconstruct the image."""

    def __init__(self, network: BinaryEncoder, sampler: RoiSampler) -> None:
        """Create a decoder for the encoder `network`, which is trained on images of `sampler`."""
        super().__init__()
        self.network = network
        self._sampler = sampler
        self.decoder = nn.Sequential(
            make_conv_block(1, 16, 5), make_conv_block(16, 16), nn.Conv2d(16, 3, 3, padding=1)
        )

    def sample_batch(self, batch_size: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Return the arguments of `forward` for a random batch."""
        rgb, _, _ = self._sampler.sample_rois(batch_size, rng)
        return {"image": rgb.transpose(0, 3, 1, 2) - np.float32(PIXEL_MEAN)}

    def forward(self, image: Tensor) -> dict[str, Tensor]:
        """Compute the reconstruction loss of (B, 3, H, W) intensities minus PIXEL_MEAN."""
        residual = self.decoder(self.network(image)).float() - image / RECONSTRUCTION_SCALE
        intensity_loss = INTENSITY_LOSS_WEIGHT * residual.abs().mean()
        vertical_loss = residual.diff(dim=2).abs().mean()
        horizontal_loss = residual.diff(dim=3).abs().mean()
        return {"loss": intensity_loss + vertical_loss + horizontal_loss}
