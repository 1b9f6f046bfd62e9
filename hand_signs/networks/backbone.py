"""Inverted-residual backbone, which can be initialized from an ImageNet MobileNetV2."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from hand_signs.networks.binary_encoder import BinaryEncoder
from vv_core.errors import InputError
from vv_core.layers import PointwiseConv

Layout = Sequence[Sequence[int]]  # hidden channels, output channels and stride of each block

PIXEL_MEAN = 115  # subtracted from 8-bit intensities
IMAGE_CHANNEL_COUNT = 3
# Output channels -> (stage index, block count) in timm's mobilenetv2_100.
_TIMM_STAGES = {16: (0, 1), 24: (1, 2), 32: (2, 3), 64: (3, 4), 96: (4, 3)}
_TIMM_STEM_CHANNEL_COUNT = 32
_COPIED_TENSORS = ("weight", "bias", "running_mean", "running_var")


class InvertedResidual(nn.Sequential):
    """Expansion, depthwise convolution and linear projection."""

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        out_channels: int,
        stride: int,
        *,
        is_stem: bool,
    ) -> None:
        """Create the layers. With `is_stem`, the expansion is a 3x3 convolution of stride 2."""
        super().__init__(
            nn.Conv2d(IMAGE_CHANNEL_COUNT, hidden_channels, 3, 2, 1, bias=False)
            if is_stem
            else PointwiseConv(in_channels, hidden_channels),
            nn.BatchNorm2d(hidden_channels),
            nn.ReLU6(inplace=True),
            nn.Conv2d(
                hidden_channels, hidden_channels, 3, stride, 1, groups=hidden_channels, bias=False
            ),
            nn.BatchNorm2d(hidden_channels),
            nn.ReLU6(inplace=True),
            PointwiseConv(hidden_channels, out_channels),
            nn.BatchNorm2d(out_channels),
        )
        self._has_skip_connection = in_channels == out_channels and stride == 1

    def forward(self, features: Tensor) -> Tensor:
        """Map (B, in_channels, H, W) to (B, out_channels, H / stride, W / stride)."""
        outputs = super().forward(features)
        return features + outputs if self._has_skip_connection else outputs


def make_blocks(in_channels: int, layout: Layout) -> nn.Sequential:
    """Chain the blocks of `layout`. A block with three input channels is a stem."""
    blocks = []
    for hidden_channels, out_channels, stride in layout:
        is_stem = in_channels == IMAGE_CHANNEL_COUNT
        blocks.append(
            InvertedResidual(in_channels, hidden_channels, out_channels, stride, is_stem=is_stem)
        )
        in_channels = out_channels
    return nn.Sequential(*blocks)


class Backbone(nn.Module):
    """Feature extractor; the base class of the detector and the classifier."""

    def __init__(self, layout: Layout, *, one_bit: bool) -> None:
        """Create the blocks of `layout`, preceded by a frozen binary encoder if `one_bit`."""
        super().__init__()
        # `texture` (the binary encoder) and `body` are tensor names in model files.
        self.texture = BinaryEncoder().requires_grad_(False) if one_bit else None
        self.body = make_blocks(IMAGE_CHANNEL_COUNT, layout)
        self._layout = layout

    def extract_features(self, rgb: Tensor) -> Tensor:
        """Map (B, H, W, 3) uint8 images to (B, C, H / 16, W / 16) features."""
        image = rgb.permute(0, 3, 1, 2).float() - PIXEL_MEAN
        if self.texture is not None:
            image = self.texture(image).expand_as(image)
        return self.body(image)

    @torch.no_grad()
    def load_pruned_weights(self, tensors: Mapping[str, Tensor]) -> None:
        """Copy pretrained weights, keeping the most important hidden channels of each block.

        Copying stops at the first block that has no counterpart in MobileNetV2.

        Args:
            tensors: State dict of timm's `mobilenetv2_100`.

        Raises:
            InputError: `tensors` belongs to another architecture.
        """
        if (
            "blocks.4.2.conv_pwl.weight" not in tensors
            or len(tensors["bn1.bias"]) != _TIMM_STEM_CHANNEL_COUNT
        ):
            raise InputError("--backbone must contain the weights of timm's mobilenetv2_100")
        block_widths = [out_channels for _, out_channels, _ in self._layout]
        for index, (hidden_channels, out_channels, _) in enumerate(self._layout):
            stage, block_count = _TIMM_STAGES.get(out_channels, (0, 0))
            index_in_stage = block_widths[:index].count(out_channels)
            if index_in_stage >= block_count:
                break
            layer_names = _get_timm_layer_names(stage, index_in_stage, is_stem=index == 0)
            importance = _compute_channel_importance(tensors, *layer_names[3:])
            channels = importance.topk(hidden_channels).indices
            layers = [layer for layer in self.body[index].children() if layer.state_dict()]
            # The hidden channels are the outputs of four layers and the inputs of the projection.
            selections: list[Any] = [channels] * 4 + [(slice(None), channels), slice(None)]
            for layer, name, selection in zip(layers, layer_names, selections, strict=True):
                for key, target in layer.state_dict().items():
                    if key in _COPIED_TENSORS:
                        target.copy_(tensors[f"{name}.{key}"][selection])


def _get_timm_layer_names(stage: int, index: int, *, is_stem: bool) -> list[str]:
    """Return timm's names of a block's three convolutions, each followed by its batch norm."""
    prefix = f"blocks.{stage}.{index}."
    if is_stem:
        block_layers = [prefix + name for name in ("conv_dw", "bn1", "conv_pw", "bn2")]
        return ["conv_stem", "bn1", *block_layers]
    return [prefix + name for name in ("conv_pw", "bn1", "conv_dw", "bn2", "conv_pwl", "bn3")]


def _compute_channel_importance(
    tensors: Mapping[str, Tensor], depthwise_norm: str, projection: str, projection_norm: str
) -> Tensor:
    """Estimate each hidden channel's contribution to the output, from the named layers."""
    scale = tensors[f"{depthwise_norm}.weight"].abs()
    bias = tensors[f"{depthwise_norm}.bias"]
    variance = tensors[f"{depthwise_norm}.running_var"]
    activity = torch.sigmoid(3 * bias / scale + 2) * variance / (variance + 1e-5)
    gain = tensors[f"{projection_norm}.weight"] / tensors[f"{projection_norm}.running_var"].sqrt()
    output_norm = (tensors[f"{projection}.weight"].flatten(1) * gain[:, None]).norm(dim=0)
    return scale * activity * output_norm
