"""The encoder-decoder that predicts the whole voxel grid from one view.

The modules' attribute names and the constructor keywords are stored in model files.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn

from recon3d.features import IMAGE_CHANNEL_COUNT, PREDICTION_CHANNEL_COUNT, VIEW_DIRECTION_SIZE
from vv_core.layers import make_conv3d_block, make_conv_block, make_downsampling_stage

ATTENTION_STAGE_COUNT = 2  # Channel attention follows this many final encoder stages.
DIRECTION_HIDDEN_SIZE = 64
INITIAL_GRID_SIZE = 4  # Cells per side at the decoder's input.


class ChannelAttention(nn.Module):
    """CA-CAM: gates the features by a local, a max-pooled and an average-pooled branch."""

    def __init__(self, channel_count: int) -> None:
        """Create the three branches for `channel_count` features."""
        super().__init__()
        self.detail = _make_attention_branch(channel_count)  # Local.
        self.peak = _make_attention_branch(channel_count)  # Max-pooled.
        self.mean = _make_attention_branch(channel_count)  # Average-pooled.

    def forward(self, features: Tensor) -> Tensor:
        """Map (B, C, H, W) features to gated features of the same shape."""
        max_context = self.peak(features.amax((2, 3), keepdim=True))
        global_context = max_context + self.mean(features.mean((2, 3), keepdim=True))
        return features * torch.sigmoid(self.detail(features) + global_context)


def _make_attention_branch(channel_count: int) -> nn.Sequential:
    """Create a pointwise bottleneck without a final ReLU."""
    hidden_count = channel_count // 4
    return nn.Sequential(
        make_conv_block(channel_count, hidden_count, 1),
        make_conv_block(hidden_count, channel_count, 1)[:2],
    )


class ViewNet(nn.Module):
    """Predicts each voxel's occupancy logit, and a score that weights it against other views."""

    def __init__(
        self,
        *,
        size: int,
        stride: int,
        encoder: list[int],
        blocks: list[int],
        code: int,
        decoder: list[int],
        attention: bool,
    ) -> None:
        """Create the layers.

        Args:
            size: Width and height of the input crop, in pixels.
            stride: Stride of the first convolution.
            encoder: Channel counts of the first convolution and of each downsampling stage.
            blocks: Number of residual blocks in each downsampling stage.
            code: Size of the latent vector.
            decoder: Channel counts of the decoder's coarse and fine layers.
            attention: Whether the last encoder stages have channel attention.
        """
        super().__init__()
        self.image_size = size
        layers: list[nn.Module] = [
            make_conv_block(IMAGE_CHANNEL_COUNT, encoder[0], stride + 2, stride)
        ]
        stage_layouts = zip(pairwise(encoder), blocks, strict=True)
        for stage_index, ((in_channels, out_channels), block_count) in enumerate(stage_layouts):
            layers.append(make_downsampling_stage(in_channels, out_channels, block_count))
            if attention and stage_index >= len(blocks) - ATTENTION_STAGE_COUNT:
                layers.append(ChannelAttention(out_channels))
        self.encoder = nn.Sequential(*layers, nn.Flatten())
        feature_map_size = size // stride // 2 ** len(blocks)
        self.summary = nn.Linear(encoder[-1] * feature_map_size**2, code)  # Latent projection.
        self.aim = nn.Sequential(  # View direction embedding.
            nn.Linear(VIEW_DIRECTION_SIZE, DIRECTION_HIDDEN_SIZE),
            nn.ReLU(),
            nn.Linear(DIRECTION_HIDDEN_SIZE, code),
        )
        coarse_width, fine_width = decoder
        self.decoder = nn.Sequential(
            nn.LayerNorm(code),
            nn.ReLU(),
            nn.Linear(code, coarse_width * INITIAL_GRID_SIZE**3),
            nn.Unflatten(1, (coarse_width, *(INITIAL_GRID_SIZE,) * 3)),
            make_conv3d_block(coarse_width, coarse_width),
            nn.Upsample(scale_factor=2.0),
            make_conv3d_block(coarse_width, fine_width),
            nn.ConvTranspose3d(fine_width, fine_width, 2, 2, bias=False),
            nn.BatchNorm3d(fine_width),
            nn.ReLU(inplace=True),
            nn.Conv3d(fine_width, PREDICTION_CHANNEL_COUNT, 1),
        )

    def forward(self, images: Tensor, view_directions: Tensor) -> tuple[Tensor]:
        """Predict the voxel grid from each view.

        Args:
            images: (B, 4, S, S) from `encode_image`.
            view_directions: (B, VIEW_DIRECTION_SIZE) from `encode_view_direction`.

        Returns:
            A 1-tuple of (B, 16, 16, 16, 16) cells, with LOGIT_CHANNELS and SCORE_CHANNELS.
        """
        latent = self.summary(self.encoder(images)) + self.aim(view_directions)
        return (self.decoder(latent),)
