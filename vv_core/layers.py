"""Torch building blocks shared by the networks. Attribute names are stored in model files."""

import torch
from torch import Tensor, nn

INITIAL_RESIDUAL_SCALE = 0.3  # Starts a residual block close to the identity.
SILHOUETTE_GAIN = 16.0  # Saturates the silhouette channel except near the empty depth value.


def make_conv_block(
    in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1
) -> nn.Sequential:
    """Build Conv2d, BatchNorm2d and ReLU, padded to divide the image size by exactly `stride`."""
    padding = (kernel_size - stride + 1) // 2
    return nn.Sequential(
        nn.Conv2d(in_channels, out_channels, kernel_size, stride, padding, bias=False),
        nn.BatchNorm2d(out_channels),
        nn.ReLU(inplace=True),
    )


def make_conv3d_block(
    in_channels: int, out_channels: int, kernel_size: int = 3, stride: int = 1
) -> nn.Sequential:
    """Build Conv3d, BatchNorm3d and ReLU. `kernel_size` must be odd."""
    return nn.Sequential(
        # The bias is redundant, but the ONNX exporter requires it.
        nn.Conv3d(in_channels, out_channels, kernel_size, stride, kernel_size // 2),
        nn.BatchNorm3d(out_channels),
        nn.ReLU(inplace=True),
    )


class MuonLinear(nn.Linear):
    """A hidden linear layer whose weight is optimized by Muon instead of AdamW."""


class PointwiseConv(nn.Conv2d):
    """A 1x1 convolution without bias, for use before a batch norm. Optimized by Muon."""

    def __init__(self, in_channels: int, out_channels: int) -> None:
        """Build the convolution."""
        super().__init__(in_channels, out_channels, 1, bias=False)


class ResidualBlock(nn.Module):
    """Two 3x3 convolutions with an identity skip connection."""

    def __init__(self, channels: int) -> None:
        """Build a block with `channels` input and output channels."""
        super().__init__()
        self.first = make_conv_block(channels, channels)
        self.second = make_conv_block(channels, channels)[:2]  # Without the ReLU.
        batch_norm_weight = self.second.get_parameter("1.weight")
        nn.init.constant_(batch_norm_weight, INITIAL_RESIDUAL_SCALE)

    def forward(self, features: Tensor) -> Tensor:
        """Map (B, C, H, W) features to the same shape."""
        return torch.relu(features + self.second(self.first(features)))


def make_downsampling_stage(in_channels: int, out_channels: int, block_count: int) -> nn.Sequential:
    """Build a stride-2 convolution block followed by `block_count` residual blocks."""
    return nn.Sequential(
        make_conv_block(in_channels, out_channels, stride=2),
        *(ResidualBlock(out_channels) for _ in range(block_count)),
    )


class UpsampleBlock(nn.Module):
    """Upsamples coarse features by 2 and adds them to a skip connection's fine features."""

    def __init__(self, coarse_channels: int, fine_channels: int) -> None:
        """Build a block whose output has `fine_channels` channels."""
        super().__init__()
        # `narrow` is the 1x1 projection, without a ReLU; `mix` is the convolution after the sum.
        self.narrow = make_conv_block(coarse_channels, fine_channels, kernel_size=1)[:2]
        self.mix = make_conv_block(fine_channels, fine_channels)

    def forward(self, coarse: Tensor, fine: Tensor) -> Tensor:
        """Combine (B, C1, H / 2, W / 2) and (B, C2, H, W) features into (B, C2, H, W)."""
        return self.mix(fine + nn.functional.interpolate(self.narrow(coarse), scale_factor=2.0))


class DepthFeatures(nn.Module):
    """A fixed convolution from depth to four channels: depth, silhouette, x and y gradients.

    In raw depth, the step at the silhouette is so much larger than the surface detail that a small
    network learns little of the detail. Clamping each channel to [-1, 1] balances them.
    """

    kernel: Tensor
    bias: Tensor

    def __init__(self, empty_depth: float, max_gradient: float) -> None:
        """Build the kernel.

        Args:
            empty_depth: The input value of pixels without depth.
            max_gradient: The difference between adjacent pixels at which a gradient saturates.
        """
        super().__init__()
        forward_difference = torch.tensor([-1.0, 1.0]) / max_gradient
        kernel = torch.zeros(4, 1, 3, 3)
        kernel[0, 0, 1, 1] = 1 / empty_depth
        kernel[1, 0, 1, 1] = SILHOUETTE_GAIN
        kernel[2, 0, 1, 1:] = forward_difference
        kernel[3, 0, 1:, 1] = forward_difference
        bias = torch.tensor([0, 1 - SILHOUETTE_GAIN * empty_depth, 0, 0])
        self.register_buffer("kernel", kernel, persistent=False)
        self.register_buffer("bias", bias, persistent=False)

    def forward(self, depth: Tensor) -> Tensor:
        """Map (B, 1, H, W) normalized depth to (B, 4, H, W) features from -1 to 1."""
        features = nn.functional.conv2d(depth, self.kernel, self.bias, padding=1).clamp(-1, 1)
        return features.contiguous(memory_format=torch.channels_last)
