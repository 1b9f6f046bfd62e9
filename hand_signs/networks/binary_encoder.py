"""Encoder of an autoencoder whose code is an image of one bit per pixel."""

import torch
from torch import Tensor, nn

INPUT_SCALE = 16  # intensity levels per unit of the first layer's input


class BinaryEncoder(nn.Sequential):
    """Binarize an image. The network is small because it runs at full input resolution."""

    def __init__(self) -> None:
        """Create the layers."""
        super().__init__(nn.Conv2d(3, 8, 3, padding=1), nn.ReLU(), nn.Conv2d(8, 1, 3, padding=1))

    def forward(self, image: Tensor) -> Tensor:
        """Encode a batch, using a straight-through estimator for the gradient.

        Args:
            image: (B, 3, H, W) 8-bit intensities minus the backbone's PIXEL_MEAN.

        Returns:
            (B, 1, H, W) values of -1 and 1.
        """
        activations = torch.tanh(super().forward(image / INPUT_SCALE))
        return activations + (torch.where(activations > 0, 1.0, -1.0) - activations).detach()
