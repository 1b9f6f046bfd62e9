"""The baseline HMM's emission model: one diagonal Gaussian per state.

Module attribute names and constructor keywords are stored in model files and must not change.
"""

from typing import Any

import torch
from torch import Tensor, nn

from gesture_hmm.features import FEATURE_COUNT
from gesture_hmm.networks.belief import FeatureStandardizer

_VARIANCE_OFFSET = 0.05  # Regularizes the variance of the standardized features.


class GaussianEmissions(nn.Module):
    """Computes Gaussian log densities as a linear function of the features and their squares."""

    def __init__(self, *, priors: list[float], **_: Any) -> None:
        """Create the layer. `priors` is the prior probability of each HMM state."""
        super().__init__()
        self._priors = priors
        self.standardise = FeatureStandardizer()
        self.top = nn.Linear(2 * FEATURE_COUNT, len(priors))

    @torch.no_grad()
    def fit(self, features: Tensor, states: Tensor) -> None:
        """Estimate each state's mean and variance.

        Args:
            features: (N, FEATURE_COUNT) training features.
            states: (N,) HMM state of each row.
        """
        self.standardise.fit(features)
        standardized = self.standardise(features)
        for state, prior in enumerate(self._priors):
            # Two extra rows keep the variance defined for a state without samples.
            state_samples = torch.cat([standardized[states == state], standardized[:2]])
            mean = state_samples.mean(0)
            variance = state_samples.var(0) + _VARIANCE_OFFSET
            self.top.weight[state] = torch.cat([mean / variance, -0.5 / variance])
            log_normalizer = -0.5 * (mean**2 / variance + variance.log()).sum()
            self.top.bias[state] = log_normalizer + torch.tensor(prior).log()

    def forward(self, features: Tensor) -> tuple[Tensor]:
        """Map (B, FEATURE_COUNT) features to (B, S) state logits."""
        standardized = self.standardise(features)
        return (self.top(torch.cat([standardized, standardized * standardized], 1)),)
