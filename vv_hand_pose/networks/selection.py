"""The two networks that score the candidate views: the teacher and its distilled student.

Submodule and parameter attribute names are tensor names in model files and must not change.
"""

import torch
from torch import Tensor, nn

from vv_core.layers import DepthFeatures, make_conv_block, make_downsampling_stage
from vv_hand_pose.networks.resnet import ResNet
from vv_hand_pose.settings import VIEW_COUNT
from vv_hand_pose.views import EMPTY_DEPTH, MAX_DEPTH_STEP

ATTENTION_CHANNELS = 64
RESNET18_CHANNELS = 512


class Teacher(nn.Module):
    """Score views from the pose network's features, with convolutions and one attention head."""

    def __init__(self, *, inputs: int, width: int) -> None:
        """Build the network. The keywords are stored as metadata in model files.

        Args:
            inputs: Number of channels of the pose network's features.
            width: Number of channels of each view's token.
        """
        super().__init__()
        self.encode = nn.Sequential(
            make_conv_block(inputs, width // 2, kernel_size=1),
            make_conv_block(width // 2, width, stride=2),
            make_conv_block(width, width, stride=2),
        )
        self.place = nn.Parameter(torch.zeros(VIEW_COUNT, width))  # The view embedding.
        self.project = nn.Linear(width, 3 * ATTENTION_CHANNELS)  # Query, key and value.
        self.back = nn.Linear(ATTENTION_CHANNELS, width)  # The attention's output projection.
        self.score = nn.Linear(width, 1)

    def score_views(self, features: Tensor, view_indices: Tensor) -> Tensor:
        """Score V views of each of B hands.

        Args:
            features: (B * V, C, h, w) features from the pose network.
            view_indices: (B, V) indices into VIEW_ROTATIONS.

        Returns:
            (B, V) logits.
        """
        tokens = self.encode(features).mean((2, 3)).reshape(*view_indices.shape, -1)
        tokens = tokens + self.place[view_indices]
        query, key, value = self.project(tokens).split(ATTENTION_CHANNELS, -1)
        attention = (query @ key.transpose(1, 2) / ATTENTION_CHANNELS**0.5).softmax(-1)
        tokens = tokens + self.back(attention @ value)
        return self.score(torch.relu(tokens))[..., 0].float()

    def forward(self, features: Tensor) -> tuple[Tensor]:
        """Map the (25, C, h, w) features of all views of one hand to (1, 25) logits."""
        view_indices = torch.arange(VIEW_COUNT, device=features.device)[None]
        return (self.score_views(features, view_indices),)


class Student(nn.Module):
    """Predict the teacher's 25 logits from the front view only."""

    def __init__(self, *, widths: list[int] | None) -> None:
        """Build the network. The keyword is stored as metadata in model files.

        Args:
            widths: Channel counts at strides 4, 8 and 16, or None for the paper's ResNet-18.
        """
        super().__init__()
        self.uses_resnet = widths is None
        self.body: nn.Module
        if widths is None:
            self.body = ResNet((2, 2, 2, 2), bottleneck=False, stride=32)
            feature_channels = RESNET18_CHANNELS
        else:
            stem_channels, middle_channels, feature_channels = widths
            self.body = nn.Sequential(
                DepthFeatures(EMPTY_DEPTH, MAX_DEPTH_STEP),
                make_conv_block(4, stem_channels, kernel_size=4, stride=4),
                make_downsampling_stage(stem_channels, middle_channels, 0),
                make_downsampling_stage(middle_channels, feature_channels, 1),
            )
        self.score = nn.Linear(feature_channels, VIEW_COUNT)

    def forward(self, view: Tensor) -> tuple[Tensor]:
        """Map (B, 1, S, S) front views, in units of DEPTH_UNIT, to (B, 25) logits."""
        if self.uses_resnet:
            _, features = self.body(view)
        else:
            features = self.body(view)
        return (self.score(features.mean((2, 3))).float(),)
