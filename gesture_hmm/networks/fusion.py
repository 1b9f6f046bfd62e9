"""The 3D CNN on hand crops, and its fusion with the deep belief network.

Module attribute names and constructor keywords are stored in model files and must not change.
"""

from typing import Any

import torch
from torch import Tensor, nn

from gesture_hmm.networks.belief import DeepBeliefNet
from vv_core.layers import MuonLinear


class CropNet(nn.Module):
    """Predicts the HMM state from a stack of four hand crops."""

    def __init__(
        self, *, size: int, channels: list[int], summary: int, priors: list[float], **_: Any
    ) -> None:
        """Create the layers.

        Args:
            size: Width and height of each crop, in pixels.
            channels: The output channels of the two 3D convolutions.
            summary: The width of the fully connected hidden layer.
            priors: The prior probability of each HMM state.
        """
        super().__init__()
        first_channels, second_channels = channels
        self.body = nn.Sequential(
            nn.Conv3d(1, first_channels, (3, 5, 5), stride=(1, 2, 2), padding=(1, 2, 2)),
            nn.MaxPool3d(2),
            nn.ReLU(),
            nn.Conv3d(first_channels, second_channels, 3, padding=1),
            nn.MaxPool3d(2),
            nn.ReLU(),
            nn.Flatten(),
            MuonLinear(second_channels * (size // 8) ** 2, summary),
            nn.ReLU(),
        )
        self.top = nn.Linear(summary, len(priors))

    def forward(self, crops: Tensor) -> tuple[Tensor]:
        """Map (B, 4, size, size) crops with values from 0 to 255 to (B, S) state logits."""
        # In bfloat16 on a CPU, torch 2.13 computes a wrong gradient for a two-frame 3D convolution.
        with torch.autocast("cpu", enabled=False):
            embedding = self.body(crops[:, None] / 64 - 0.5)
        return (self.top(embedding),)


class FusedNet(nn.Module):
    """Predicts the HMM state from the last hidden layers of both networks."""

    def __init__(self, **settings: Any) -> None:
        """Create both networks. `settings` has the keywords of DeepBeliefNet and CropNet."""
        super().__init__()
        self.skeleton = DeepBeliefNet(**settings)
        self.crops = CropNet(**settings)

    def forward(self, features: Tensor, crops: Tensor) -> tuple[Tensor]:
        """Map (B, FEATURE_COUNT) features and (B, 4, size, size) crops to (B, S) state logits."""
        # The sum of the two output layers equals one linear layer on the concatenated embeddings.
        return (self.skeleton(features)[0] + self.crops(crops)[0],)
