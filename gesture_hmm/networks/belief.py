"""The deep belief network: stacked restricted Boltzmann machines, with two additional encoders.

Module attribute names and constructor keywords are stored in model files and must not change.
"""

from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn

from gesture_hmm.features import (
    FEATURE_COUNT,
    GLOBAL_FEATURE_COUNT,
    HYPOTHESIS_COUNT,
    STROKE_FEATURE_COUNT,
    WINDOW_FEATURE_COUNT,
    WINDOW_LENGTH,
    WINDOW_OFFSET,
)
from vv_core.layers import MuonLinear

# The Boltzmann machines read the global features and the first two stroke hypotheses.
DBN_INPUT_SIZE = GLOBAL_FEATURE_COUNT + 2 * STROKE_FEATURE_COUNT
_STD_OFFSET = 0.02  # Keeps nearly constant features from being amplified.


def split_features(features: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Split (B, FEATURE_COUNT) features into their three blocks.

    Returns:
        (B, 1, GLOBAL_FEATURE_COUNT) global features, (B, HYPOTHESIS_COUNT, STROKE_FEATURE_COUNT)
        stroke hypotheses and the (B, WINDOW_LENGTH, WINDOW_FEATURE_COUNT) temporal window.
    """
    hypotheses = features[:, GLOBAL_FEATURE_COUNT:WINDOW_OFFSET]
    return (
        features[:, None, :GLOBAL_FEATURE_COUNT],
        hypotheses.unflatten(1, (HYPOTHESIS_COUNT, STROKE_FEATURE_COUNT)),
        features[:, WINDOW_OFFSET:].unflatten(1, (WINDOW_LENGTH, WINDOW_FEATURE_COUNT)),
    )


class FeatureStandardizer(nn.Module):
    """Scales each feature to zero mean and unit variance, as a Gaussian RBM requires."""

    mean: Tensor
    spread: Tensor  # The standard deviation.

    def __init__(self) -> None:
        """Initialize to the identity."""
        super().__init__()
        self.register_buffer("mean", torch.zeros(FEATURE_COUNT))
        self.register_buffer("spread", torch.ones(FEATURE_COUNT))

    def fit(self, features: Tensor) -> None:
        """Estimate the statistics from (N, FEATURE_COUNT) features.

        All stroke hypotheses share their statistics, and so do all samples of the window.
        """
        means = []
        stds = []
        for block in split_features(features):
            rows = block.flatten(0, 1)
            means.append(rows.mean(0).repeat(block.shape[1]))
            stds.append(rows.std(0).repeat(block.shape[1]))
        self.mean = torch.cat(means)
        self.spread = torch.cat(stds) + _STD_OFFSET

    def forward(self, features: Tensor) -> Tensor:
        """Standardize (B, FEATURE_COUNT) features."""
        return (features - self.mean) / self.spread


class StrokeEncoder(nn.Module):
    """Encodes every stroke hypothesis with shared weights, and max-pools over them.

    The result therefore depends little on which hypothesis has the true start.
    """

    def __init__(self, context_width: int, hidden_width: int) -> None:
        """Create the layers for a context and output of `context_width` channels."""
        super().__init__()
        self.first = MuonLinear(STROKE_FEATURE_COUNT, hidden_width)
        self.told = MuonLinear(context_width, hidden_width)  # The context projection.
        self.rank = nn.Parameter(torch.zeros(HYPOTHESIS_COUNT, hidden_width))  # Rank embedding.
        self.second = MuonLinear(hidden_width, hidden_width)
        self.joint = MuonLinear(context_width + hidden_width, context_width)  # Output projection.

    def forward(self, hypotheses: Tensor, context: Tensor) -> Tensor:
        """Map (B, HYPOTHESIS_COUNT, STROKE_FEATURE_COUNT) and a (B, C) context to (B, C)."""
        hidden = torch.relu(self.first(hypotheses) + self.told(context)[:, None] + self.rank)
        pooled = self.second(hidden).max(1).values
        return torch.relu(self.joint(torch.cat([context, pooled], 1)))


class TemporalEncoder(nn.Module):
    """Convolves the temporal window, so that a short movement is detected at any time offset."""

    def __init__(self, output_width: int) -> None:
        """Create the layers for an output of `output_width` channels."""
        super().__init__()
        self.first = MuonLinear(2 * WINDOW_FEATURE_COUNT, 64)
        self.last = MuonLinear(2 * 128, output_width)
        # Temporal convolutions with kernel size 3 and stride 2.
        self.halvings = nn.ModuleList([MuonLinear(3 * 64, 96), MuonLinear(3 * 96, 128)])

    def forward(self, window: Tensor) -> Tensor:
        """Map a (B, WINDOW_LENGTH, WINDOW_FEATURE_COUNT) window to (B, output_width)."""
        differences = torch.asinh(4 * (window[:, :-1] - window[:, 1:]))
        hidden = torch.relu(self.first(torch.cat([window[:, :-1], differences], 2)))
        for layer in self.halvings:
            taps = [hidden[:, :-2:2], hidden[:, 1:-1:2], hidden[:, 2::2]]
            hidden = torch.relu(layer(torch.cat(taps, 2)))
        return torch.relu(self.last(torch.cat([hidden[:, 0], hidden.max(1).values], 1)))


class DeepBeliefNet(nn.Module):
    """Predicts the HMM state from skeleton features."""

    def __init__(self, *, widths: list[int], reader: int, priors: list[float], **_: Any) -> None:
        """Create the layers.

        Args:
            widths: The number of hidden units of each Boltzmann machine.
            reader: The stroke encoder's hidden width.
            priors: The prior probability of each HMM state.
        """
        super().__init__()
        self.standardise = FeatureStandardizer()
        self.layers = nn.ModuleList(
            MuonLinear(input_width, output_width)
            for input_width, output_width in pairwise([DBN_INPUT_SIZE, *widths])
        )
        self.reader = StrokeEncoder(widths[-1], reader)
        self.top = nn.Linear(widths[-1], len(priors))
        self.motion = TemporalEncoder(widths[-1])

    def compute_activations(self, features: Tensor, layer_count: int | None = None) -> Tensor:
        """Map (B, FEATURE_COUNT) features through the first `layer_count` RBMs (default: all)."""
        activations = self.standardise(features)[:, :DBN_INPUT_SIZE]
        for layer in list(self.layers)[:layer_count]:
            activations = torch.sigmoid(layer(activations))
        return activations

    def compute_embeddings(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Map (B, FEATURE_COUNT) features to the (B, widths[-1]) stroke and temporal embeddings."""
        _, hypotheses, window = split_features(self.standardise(features))
        activations = self.compute_activations(features)
        return activations + self.reader(hypotheses, activations), self.motion(window)

    def forward(self, features: Tensor) -> tuple[Tensor]:
        """Map (B, FEATURE_COUNT) features to (B, S) state logits."""
        stroke_embedding, temporal_embedding = self.compute_embeddings(features)
        return (self.top(stroke_embedding + temporal_embedding),)
