"""The anchor-to-joint (A2J) network: each joint is a softmax-weighted mean of anchor votes.

Submodule and buffer attribute names are tensor names in model files and must not change.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn

from vv_core.layers import DepthFeatures, UpsampleBlock, make_conv_block, make_downsampling_stage
from vv_hand_pose.networks.resnet import ResNet
from vv_hand_pose.views import DEPTH_UNIT, EMPTY_DEPTH, MAX_DEPTH_STEP, VIEW_SPAN

CHANNELS_PER_JOINT = 4  # Per anchor: the response logit, and the x, y and z offsets.
CLASS_LOGIT_COUNT = 2  # Objectness, then handedness.
LOG_ERROR_OFFSET = 2  # An untrained network predicts an error of exp(-2) * DEPTH_UNIT, or 14 mm.


class A2JOutput(NamedTuple):
    """The predictions for B views. Lengths are in units of DEPTH_UNIT, in each view's frame.

    Attributes:
        joints: (B, J, 3) positions.
        log_errors: (B, J) logarithm of each joint's expected error.
        logits: (B, 2) logits that the view contains a hand, and that it is a right hand.
        features: (B, C, h, w) deepest backbone features, which are the teacher's input.
        anchor_centroids: (B, J, 2) weighted mean position of each joint's anchors.
    """

    joints: Tensor
    log_errors: Tensor
    logits: Tensor
    features: Tensor
    anchor_centroids: Tensor

    @property
    def objectness_logits(self) -> Tensor:
        """(B,) logits that the view contains a hand."""
        return self.logits[:, 0]

    @property
    def handedness_logits(self) -> Tensor:
        """(B,) logits that the view shows a right hand."""
        return self.logits[:, 1]


class CompactBackbone(nn.Module):
    """A residual network for small crops, with one anchor per cell of 8x8 pixels."""

    stride = 8
    anchors_per_cell_side = 1

    def __init__(self, joint_count: int, widths: list[int]) -> None:
        """Build the network, with `widths` channels at strides 4, 8 and 16."""
        super().__init__()
        stem_channels, middle_channels, self.feature_channels = widths
        self.stem = nn.Sequential(
            DepthFeatures(EMPTY_DEPTH, MAX_DEPTH_STEP),
            make_conv_block(4, stem_channels, kernel_size=6, stride=4),
            make_conv_block(stem_channels, stem_channels),
        )
        self.middle = make_downsampling_stage(stem_channels, middle_channels, 1)
        self.deep = make_downsampling_stage(middle_channels, self.feature_channels, 2)
        self.merge = UpsampleBlock(self.feature_channels, middle_channels)
        self.head = nn.Conv2d(middle_channels, CHANNELS_PER_JOINT * joint_count, 1)
        nn.init.normal_(self.head.weight, std=0.01)

    def forward(self, views: Tensor) -> tuple[Tensor, Tensor]:
        """Map (B, 1, S, S) views to (B, 4 * J, S / 8, S / 8) anchor maps and deep features."""
        middle_features = self.middle(self.stem(views))
        deep_features = self.deep(middle_features)
        return self.head(self.merge(deep_features, middle_features)), deep_features


class PaperBackbone(nn.Module):
    """ResNet-50 at stride 16 with three output branches, and 4x4 anchors per cell."""

    stride = 16
    anchors_per_cell_side = 4
    feature_channels = 2048

    def __init__(self, joint_count: int) -> None:
        """Build the ResNet and the response, in-plane offset and depth branches."""
        super().__init__()
        self.resnet = ResNet((3, 4, 6, 3), bottleneck=True, stride=self.stride)
        self.branches = nn.ModuleList(
            [
                self._make_branch(1024, joint_count),
                self._make_branch(self.feature_channels, 2 * joint_count),
                self._make_branch(self.feature_channels, joint_count),
            ]
        )

    def forward(self, views: Tensor) -> tuple[Tensor, Tensor]:
        """Map (B, 1, S, S) views to (B, 4 * J, S / 4, S / 4) anchor maps and deep features."""
        middle_features, deep_features = self.resnet(views)
        response_branch, offset_branch, depth_branch = self.branches
        anchor_maps = [
            response_branch(middle_features),
            offset_branch(deep_features),
            depth_branch(deep_features),
        ]
        return torch.cat(anchor_maps, 1), deep_features

    def _make_branch(self, in_channels: int, out_channels: int) -> nn.Sequential:
        """Make a branch that predicts `out_channels` values per anchor."""
        return nn.Sequential(
            make_conv_block(in_channels, 256),
            *(make_conv_block(256, 256) for _ in range(3)),
            nn.Conv2d(256, out_channels * self.anchors_per_cell_side**2, 3, padding=1),
            nn.PixelShuffle(self.anchors_per_cell_side),
        )


class A2J(nn.Module):
    """Estimate the joints of an upright right hand in each view, with their expected errors."""

    def __init__(
        self, *, size: int, joints: int, axis: list[int], widths: list[int] | None
    ) -> None:
        """Build the network. The keywords are stored as metadata in model files.

        Args:
            size: Width and height of each view, in pixels.
            joints: Number of joints.
            axis: Indices of the two joints from and to which a crop's up direction points.
            widths: Channel counts of the compact backbone, or None for the paper's ResNet-50.
        """
        super().__init__()
        self.image_size = size
        self.joint_count = joints
        self.axis_joints = axis
        self.body = PaperBackbone(joints) if widths is None else CompactBackbone(joints, widths)
        # The confidence head: the class logits, then each joint's log error.
        self.judge = nn.Sequential(
            nn.Linear(self.body.feature_channels, 128),
            nn.ReLU(),
            nn.Linear(128, CLASS_LOGIT_COUNT + joints),
        )
        grid_size = size // self.body.stride * self.body.anchors_per_cell_side
        coordinates = ((torch.arange(grid_size) + 0.5) / grid_size - 0.5) * VIEW_SPAN / DEPTH_UNIT
        x, y = torch.meshgrid(coordinates, coordinates, indexing="xy")
        self.register_buffer("anchors", torch.stack([x, y, 0 * x]).flatten(1), persistent=False)
        self.anchors: Tensor  # (3, A) positions in the plane z = 0.

    def predict_outputs(self, views: Tensor) -> A2JOutput:
        """Return all outputs for (B, 1, size, size) depth views, in units of DEPTH_UNIT."""
        anchor_maps, features = self.body(views)
        anchor_maps = anchor_maps.float().reshape(
            -1, CHANNELS_PER_JOINT, self.joint_count, self.anchors.shape[1]
        )
        anchor_weights = anchor_maps[:, :1].softmax(-1)
        votes = anchor_maps[:, 1:] + self.anchors[:, None]
        joints = (anchor_weights * votes).sum(-1).transpose(1, 2)
        anchor_centroids = (anchor_weights * self.anchors[:2, None]).sum(-1).transpose(1, 2)
        confidence_outputs = self.judge(features.mean((2, 3))).float()
        return A2JOutput(
            joints=joints,
            log_errors=confidence_outputs[:, CLASS_LOGIT_COUNT:] - LOG_ERROR_OFFSET,
            logits=confidence_outputs[:, :CLASS_LOGIT_COUNT],
            features=features,
            anchor_centroids=anchor_centroids,
        )

    def forward(self, views: Tensor) -> tuple[Tensor, ...]:
        """Return the fields of `A2JOutput` that inference uses: all but `anchor_centroids`."""
        output = self.predict_outputs(views)
        return output.joints, output.log_errors, output.logits, output.features
