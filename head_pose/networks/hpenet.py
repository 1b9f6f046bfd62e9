"""HPENet (Xiao et al. 2020): PointNet++ set abstraction, then pose regression."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from head_pose.networks.pose_head import PoseHead
from head_pose.points import BALL_RADII
from vv_core.layers import MuonLinear


def _make_mlp(widths: list[int], dropout: float = 0.0) -> nn.Sequential:
    """Make linear, batch normalization and ReLU layers between consecutive `widths`."""
    layers: list[nn.Module] = []
    for in_features, out_features in pairwise(widths):
        layers.append(MuonLinear(in_features, out_features, bias=False))
        layers.append(nn.BatchNorm1d(out_features))
        layers.append(nn.ReLU(inplace=True))
        if dropout > 0:
            layers.append(nn.Dropout(dropout))
    return nn.Sequential(*layers)


def _gather_groups(values: Tensor, group_indices: Tensor) -> Tensor:
    """Gather (B, S, K, C) from (B, N, C) `values` by (B, S, K) `group_indices`."""
    batch_offsets = torch.arange(values.shape[0], device=values.device) * values.shape[1]
    flat_indices = (group_indices + batch_offsets[:, None, None]).flatten()
    return values.flatten(0, 1).index_select(0, flat_indices).unflatten(0, group_indices.shape)


class SetAbstraction(nn.Module):
    """Applies a shared MLP to each point of a group, then max-pools over the group."""

    def __init__(self, widths: list[int]) -> None:
        """Build the MLP; `widths` lists its channel counts from input to output."""
        super().__init__()
        self.perceptron = _make_mlp(widths)  # Stored name of the shared MLP.

    def forward(self, groups: Tensor) -> Tensor:
        """Map (..., K, widths[0]) groups of K points to (..., widths[-1]) features."""
        features = self.perceptron(groups.flatten(0, -2))
        group_size = groups.shape[-2]
        # Pooling a channels-last image trains much faster than `amax`.
        image = features.unflatten(0, (1, -1, group_size)).permute(0, 3, 1, 2)
        pooled = nn.functional.max_pool2d(image, (1, group_size)).permute(0, 2, 3, 1)
        return pooled.reshape(*groups.shape[:-2], -1)


class HPENet(nn.Module):
    """Regresses the pose from the output of `head_pose.points.sample_and_group`."""

    def __init__(
        self,
        *,
        counts: list[int],
        neighbours: list[int],
        sampling: int,
        widths: list[list[int]],
        dropout: float,
    ) -> None:
        """Build the network. The keywords are stored in the model file; preprocessing reads three.

        Args:
            counts: Point counts of the input and of the two local levels (preprocessing).
            neighbours: Group size of each local level (preprocessing).
            sampling: The `image_size` passed to `Crop.extract_patch` (preprocessing).
            widths: Channel counts of the three set abstractions and the fully connected layers.
            dropout: Dropout probability in the fully connected layers.
        """
        super().__init__()
        *level_widths, fully_connected_widths = widths
        input_widths = [3, *(level[-1] + 3 for level in level_widths[:2])]
        self.levels = nn.ModuleList(
            SetAbstraction([input_width, *level])
            for input_width, level in zip(input_widths, level_widths, strict=True)
        )
        # Stored names of the fully connected layers and the pose head.
        self.connected = _make_mlp([level_widths[-1][-1], *fully_connected_widths], dropout)
        self.readout = PoseHead(fully_connected_widths[-1])

    def forward(self, points: Tensor, fine_groups: Tensor, coarse_groups: Tensor) -> tuple[Tensor]:
        """Predict the pose.

        Args:
            points: (B, counts[0], 3) positions in the crop frame, in crop radii.
            fine_groups: (B, counts[1], neighbours[0]) indices into `points`.
            coarse_groups: (B, counts[2], neighbours[1]) indices into the first counts[1] points.

        Returns:
            One (B, 11) tensor, laid out as in `head_pose.outputs`.
        """
        features = None
        local_levels = zip(self.levels, (fine_groups, coarse_groups), BALL_RADII, strict=False)
        for level, group_indices, radius in local_levels:
            groups = _gather_groups(points, group_indices)
            points = points[:, : group_indices.shape[1]]  # This level's centroids.
            groups = (groups - points[:, :, None]) / radius
            if features is not None:
                group_features = _gather_groups(features, group_indices)
                groups = torch.cat([groups.to(features.dtype), group_features], -1)
            features = level(groups)
        assert features is not None
        global_features = self.levels[2](torch.cat([2 * points.to(features.dtype), features], -1))
        return (self.readout(self.connected(global_features)),)
