"""ResNet for the `paper` preset, with torchvision's tensor names so that ImageNet weights load."""

import torch
from torch import Tensor, nn

from vv_core.layers import make_conv_block

STEM_CHANNELS = 64
BOTTLENECK_EXPANSION = 4


class ResNetBlock(nn.Module):
    """A basic or bottleneck residual block."""

    def __init__(
        self, in_channels: int, width: int, stride: int, dilation: int, *, bottleneck: bool
    ) -> None:
        """Build the convolutions, and a projection shortcut if the shape changes.

        Args:
            in_channels: Number of input channels.
            width: Number of channels of the 3x3 convolutions.
            stride: Stride of the first 3x3 convolution.
            dilation: Dilation of the convolutions.
            bottleneck: If True, use 1x1, 3x3 and 1x1 convolutions instead of two 3x3 ones.
        """
        super().__init__()
        # Each entry holds the input channels, output channels, kernel size and stride.
        if bottleneck:
            self.out_channels = BOTTLENECK_EXPANSION * width
            layer_specs = [
                (in_channels, width, 1, 1),
                (width, width, 3, stride),
                (width, self.out_channels, 1, 1),
            ]
        else:
            self.out_channels = width
            layer_specs = [(in_channels, width, 3, stride), (width, width, 3, 1)]
        for number, layer_spec in enumerate(layer_specs, 1):
            _, layer_channels, kernel_size, _ = layer_spec
            padding = dilation * (kernel_size // 2)
            convolution = nn.Conv2d(*layer_spec, padding, dilation, bias=False)
            self.add_module(f"conv{number}", convolution)
            self.add_module(f"bn{number}", nn.BatchNorm2d(layer_channels))
        self.downsample: nn.Module
        if stride == 1 and in_channels == self.out_channels:
            self.downsample = nn.Identity()
        else:
            # The slice omits the ReLU.
            self.downsample = make_conv_block(in_channels, self.out_channels, 1, stride)[:2]

    def forward(self, features: Tensor) -> Tensor:
        """Map (B, in_channels, H, W) to (B, out_channels, H / stride, W / stride)."""
        *layers, shortcut = self.children()
        residual = features
        for index, (convolution, norm) in enumerate(zip(layers[::2], layers[1::2], strict=True)):
            if index > 0:
                residual = torch.relu(residual)
            residual = norm(convolution(residual))
        return torch.relu(residual + shortcut(features))


class ResNet(nn.Module):
    """The stem and the four stages of a ResNet, without the classifier."""

    def __init__(self, block_counts: tuple[int, ...], *, bottleneck: bool, stride: int) -> None:
        """Build the network.

        Args:
            block_counts: Number of blocks in each of the four stages.
            bottleneck: Whether to use bottleneck blocks.
            stride: Total stride, 16 or 32. At 16 the last stage is dilated instead of strided.
        """
        super().__init__()
        self.conv1 = nn.Conv2d(3, STEM_CHANNELS, 7, stride=2, padding=3, bias=False)
        self.bn1 = nn.BatchNorm2d(STEM_CHANNELS)
        stage_strides = (1, 2, 2, stride // 16)
        stage_dilations = (1, 1, 1, 2 if stride == 16 else 1)
        in_channels = STEM_CHANNELS
        stages = []
        for index, (block_count, stage_stride, dilation) in enumerate(
            zip(block_counts, stage_strides, stage_dilations, strict=True)
        ):
            width = STEM_CHANNELS * 2**index
            first_block = ResNetBlock(in_channels, width, stage_stride, 1, bottleneck=bottleneck)
            in_channels = first_block.out_channels
            other_blocks = [
                ResNetBlock(in_channels, width, 1, dilation, bottleneck=bottleneck)
                for _ in range(block_count - 1)
            ]
            stages.append(nn.Sequential(first_block, *other_blocks))
        self.layer1, self.layer2, self.layer3, self.layer4 = stages

    def forward(self, depth: Tensor) -> tuple[Tensor, Tensor]:
        """Return the features of the last two stages for (B, 1, H, W) depth."""
        features = torch.relu(self.bn1(self.conv1(depth.expand(-1, 3, -1, -1))))
        features = nn.functional.max_pool2d(features, 3, stride=2, padding=1)
        features = self.layer3(self.layer2(self.layer1(features)))
        return features, self.layer4(features)
