"""The perceptron that decides whether two neighboring regions are parts of one object."""

from torch import Tensor, nn

from recon3d.scene.regions import FEATURE_COUNT
from vv_core.layers import MuonLinear

MAX_STANDARD_SCORE = 5.0  # Features that are rarer than this in training are clipped.


class Merger(nn.Module):
    """Maps the features of `RegionGraph.compute_features` to a logit."""

    def __init__(self, *, width: int) -> None:
        """Create two hidden layers of `width` units."""
        super().__init__()
        self.layers = nn.Sequential(
            nn.BatchNorm1d(FEATURE_COUNT, momentum=0.02),
            nn.Hardtanh(-MAX_STANDARD_SCORE, MAX_STANDARD_SCORE),
            nn.Dropout(0.05),
            MuonLinear(FEATURE_COUNT, width),
            nn.ReLU(),
            MuonLinear(width, width),
            nn.ReLU(),
            nn.Linear(width, 1),
        )

    def forward(self, features: Tensor) -> tuple[Tensor]:
        """Map (B, FEATURE_COUNT) features to a 1-tuple of (B,) logits."""
        return (self.layers(features)[:, 0],)
