"""The refiner, a 3D U-Net over cells of eight voxels, and its discriminator.

The modules' attribute names and the constructor keywords are stored in model files.
"""

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from recon3d.features import FEATURE_CHANNEL_COUNT, VOXELS_PER_CELL
from vv_core.layers import make_conv3d_block

X_AXIS, Y_AXIS, Z_AXIS = SPATIAL_AXES = (2, 3, 4)  # Of a (B, C, X, Y, Z) tensor.
REFLECTIONS = ([X_AXIS], [Y_AXIS], [Z_AXIS], [X_AXIS, Y_AXIS])
COARSE_GRID_SHAPE = (4, 4, 4)
LOGIT_SCALE = 3
LOGIT_OFFSET = -2  # Most voxels are empty.


class SymmetryBlock(nn.Module):
    """Adds to each cell the features of its reflections and their means along each axis.

    Manufactured objects are often symmetric, and constant along an axis.
    """

    def __init__(self, channel_count: int) -> None:
        """Create the layers. They exchange a third of `channel_count` features between cells."""
        super().__init__()
        reduced_count = channel_count // 3
        self.slim = make_conv3d_block(channel_count, reduced_count, 1)  # Channel reduction.
        self.mirrored = nn.Conv3d(len(REFLECTIONS) * reduced_count, channel_count, 1)
        # One projection of the mean along each axis.
        self.rows = nn.ModuleList(nn.Conv3d(reduced_count, channel_count, 1) for _ in SPATIAL_AXES)

    def forward(self, features: Tensor) -> Tensor:
        """Map (B, C, X, Y, Z) features to features of the same shape."""
        reduced = self.slim(features)
        reflections = torch.cat([reduced.flip(axes) for axes in REFLECTIONS], 1)
        features = features + self.mirrored(reflections)
        x_context, y_context, z_context = (
            projection(reduced.mean(axis, keepdim=True))
            for axis, projection in zip(SPATIAL_AXES, self.rows, strict=True)
        )
        return features + x_context + y_context + z_context


class Refiner(nn.Module):
    """Corrects the fused per-view prediction with the feature volume."""

    def __init__(self, *, widths: list[int], summary: int) -> None:
        """Create the layers.

        Args:
            widths: Channel counts at 16, 8 and 4 cells per side.
            summary: Size of the global bottleneck's hidden vector.
        """
        super().__init__()
        fine_width, middle_width, coarse_width = widths
        input_width = 2 * fine_width
        self.guessed = nn.Conv3d(VOXELS_PER_CELL, input_width, 1)  # Occupancy projection.
        self.told = nn.Conv3d(FEATURE_CHANNEL_COUNT, input_width, 1)  # Feature projection.
        self.entry = nn.Sequential(nn.BatchNorm3d(input_width), nn.ReLU(inplace=True))
        self.fine = nn.Sequential(
            make_conv3d_block(input_width, fine_width, 1),
            SymmetryBlock(fine_width),
            make_conv3d_block(fine_width, fine_width),
        )
        self.middle = nn.Sequential(
            make_conv3d_block(fine_width, middle_width, 3, 2),
            SymmetryBlock(middle_width),
            make_conv3d_block(middle_width, middle_width),
        )
        self.coarse = nn.Sequential(
            make_conv3d_block(middle_width, coarse_width, 3, 2),
            make_conv3d_block(coarse_width, coarse_width),
        )
        bottleneck_width = coarse_width // 4
        flattened_size = 16 * coarse_width  # A quarter of the channels in each of 64 cells.
        self.whole = nn.Sequential(  # Global bottleneck.
            make_conv3d_block(coarse_width, bottleneck_width, 1),
            nn.Flatten(),
            nn.Linear(flattened_size, summary),
            nn.ReLU(),
            nn.Linear(summary, flattened_size),
            nn.Unflatten(1, (bottleneck_width, *COARSE_GRID_SHAPE)),
            make_conv3d_block(bottleneck_width, coarse_width, 1),
        )
        self.coarse_up = nn.Sequential(
            make_conv3d_block(coarse_width, coarse_width),
            make_conv3d_block(coarse_width, middle_width, 1),
        )
        self.middle_up = nn.Sequential(
            make_conv3d_block(middle_width, middle_width),
            nn.ConvTranspose3d(middle_width, fine_width, 2, 2),
        )
        self.fine_up = nn.Sequential(
            make_conv3d_block(fine_width, fine_width), nn.Conv3d(fine_width, input_width, 1)
        )
        self.top = nn.Sequential(  # Output head.
            make_conv3d_block(input_width, input_width, 1),
            nn.Conv3d(input_width, VOXELS_PER_CELL, 1),
        )

    def forward(self, fused_logits: Tensor, feature_volume: Tensor) -> tuple[Tensor]:
        """Refine the occupancy.

        Args:
            fused_logits: (B, 8, 16, 16, 16) occupancy logits, packed into cells.
            feature_volume: (B, FEATURE_CHANNEL_COUNT, 16, 16, 16) from `build_feature_volume`.

        Returns:
            A 1-tuple of (B, 8, 16, 16, 16) refined logits.
        """
        projected = self.guessed(fused_logits.sigmoid()) + self.told(feature_volume)
        inputs = self.entry(projected.contiguous(memory_format=torch.channels_last_3d))
        fine = self.fine(inputs)
        middle = self.middle(fine)
        coarse = self.coarse(middle)
        coarse = coarse + self.whole(coarse)
        middle = middle + interpolate(self.coarse_up(coarse), scale_factor=2.0)
        fine = fine + self.middle_up(middle)
        return (LOGIT_SCALE * self.top(inputs + self.fine_up(fine)) + LOGIT_OFFSET,)


class Discriminator(nn.Sequential):
    """Maps (B, 1, 32, 32, 32) occupancy to (B, 1, 2, 2, 2) logits that it is ground truth."""

    def __init__(self, base_width: int) -> None:
        """Create four stride-2 convolutions, the first with `base_width` output channels."""
        layers: list[nn.Module] = []
        in_channels = 1
        for out_channels in (base_width, 2 * base_width, 4 * base_width):
            layers += [
                nn.Conv3d(in_channels, out_channels, 4, 2, 1),
                nn.BatchNorm3d(out_channels, track_running_stats=False),
                nn.LeakyReLU(0.2),
            ]
            in_channels = out_channels
        super().__init__(*layers, nn.Conv3d(in_channels, 1, 4, 2, 1))
