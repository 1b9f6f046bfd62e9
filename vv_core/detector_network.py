"""The detector's network: a small U-Net over the full frame."""

from itertools import pairwise

from torch import Tensor, nn

from vv_core.detector import CELL_SIZE, CHANNEL_COUNT, DEPTH_OFFSET, MAX_DEPTH, OBJECTNESS_CHANNEL
from vv_core.layers import DepthFeatures, UpsampleBlock, make_conv_block, make_downsampling_stage

DYNAMIC_AXES = (0, 2, 3)  # Of the exported input: batch, height and width, to suit any camera.
MAX_DEPTH_GRADIENT = 0.0625  # Meters per pixel at which the gradient features saturate.
INITIAL_OBJECTNESS_LOGIT = -3  # Few cells lie on an object.


class DetectorNet(nn.Module):
    """Predicts each cell's objectness, handedness, center offset and direction.

    `vv_core.detector` defines the output channels. The attribute names are stored in model files.
    """

    def __init__(self, *, widths: list[int]) -> None:
        """Build the network.

        Args:
            widths: Channel counts at strides 4, 8, 16 and 32.
        """
        super().__init__()
        width_pairs = list(pairwise(widths))
        self.stem = nn.Sequential(
            DepthFeatures(MAX_DEPTH - DEPTH_OFFSET, MAX_DEPTH_GRADIENT),
            make_conv_block(4, widths[0], kernel_size=6, stride=CELL_SIZE),
        )
        self.down = nn.ModuleList(
            make_downsampling_stage(fine, coarse, block_count=1) for fine, coarse in width_pairs
        )
        self.up = nn.ModuleList(
            UpsampleBlock(coarse, fine) for fine, coarse in reversed(width_pairs)
        )
        self.head = nn.Conv2d(widths[0], CHANNEL_COUNT, 1)
        assert self.head.bias is not None
        nn.init.constant_(self.head.bias[OBJECTNESS_CHANNEL], INITIAL_OBJECTNESS_LOGIT)

    def forward(self, depth: Tensor) -> tuple[Tensor]:
        """Predict the votes.

        Args:
            depth: (B, 1, H, W) output of `make_network_input`. H and W are multiples of 32.

        Returns:
            One (B, CHANNEL_COUNT, H / CELL_SIZE, W / CELL_SIZE) tensor.
        """
        skip_features = [self.stem(depth)]
        for downsample in self.down:
            skip_features.append(downsample(skip_features[-1]))
        features = skip_features.pop()
        for upsample in self.up:
            features = upsample(features, skip_features.pop())
        return (self.head(features).float(),)
