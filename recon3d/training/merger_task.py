"""The samples and the training task of the network that merges regions into objects."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from recon3d.networks.merger import Merger
from recon3d.scene.clustering import CERTAIN_LOGIT, merge_best_pairs
from recon3d.scene.regions import (
    CONTACT_CONCAVITY_FEATURE,
    CONTACT_COUNT_FEATURE,
    FEATURE_COUNT,
    RegionGraph,
)
from recon3d.scene.surfels import Surfels
from recon3d.training.table_samples import UNLABELED
from vv_core.training.loop import Task

FULL_WEIGHT_SURFEL_COUNT = 200  # A pair whose smaller region has fewer surfels is kept less often.
MIN_PURITY = 0.7  # The fraction of a region that its main object must have.
ORDER_NOISE_STD = 0.5  # Logits; varies the order of the merges.
PAIR_DTYPE = np.dtype([("features", "f2", FEATURE_COUNT), ("is_same_object", "?")])


def collect_pairs(
    surfel_file: Path, network: Merger | None, rng: np.random.Generator
) -> np.ndarray:
    """Cluster each map of a shard without errors, and record the pairs that occur on the way.

    Args:
        surfel_file: A shard of SURFEL_DTYPE records.
        network: Orders the correct merges. None orders them by their boundaries' convexity.
        rng: The random number generator.

    Returns:
        PAIR_DTYPE records.
    """
    records = np.load(surfel_file)
    maps = np.split(records, np.flatnonzero(np.diff(records["map"])) + 1) if len(records) else []
    batches = [batch for surfels in maps for batch in _follow_true_merges(surfels, network, rng)]
    return np.concatenate([np.zeros(0, PAIR_DTYPE), *batches])


def _follow_true_merges(
    records: np.ndarray, network: Merger | None, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield a sample of the pairs of each round of one map's clustering."""
    points, normals, colors = (
        records[name].astype(np.float32) for name in ("point", "normal", "color")
    )
    graph = RegionGraph.from_surfels(Surfels(points, normals, colors, np.ones(len(records))))
    true_labels = records["label"] - UNLABELED
    label_count = int(true_labels.max()) + 1
    while len(graph.pairs):
        votes = np.bincount(
            label_count * graph.labels + true_labels, minlength=label_count * len(graph.moments)
        ).reshape(-1, label_count)
        sizes, objects = votes.sum(1), votes.argmax(1)
        is_pure = (votes.max(1) > MIN_PURITY * sizes) & (objects > 0)
        first, second = graph.pairs.T
        is_same = objects[first] == objects[second]
        features = graph.compute_features()
        keep_probabilities = np.minimum(sizes[first], sizes[second]) / FULL_WEIGHT_SURFEL_COUNT
        is_kept = is_pure[first] & is_pure[second] & (rng.random(len(first)) < keep_probabilities)
        yield np.rec.fromarrays([features[is_kept], is_same[is_kept]], PAIR_DTYPE)
        if not is_same.any():
            return
        if network is None:
            logits = (
                features[:, CONTACT_COUNT_FEATURE] - 10 * features[:, CONTACT_CONCAVITY_FEATURE]
            )
        else:
            with torch.inference_mode():
                logits = network(torch.from_numpy(features))[0].numpy()
        logits = logits + rng.normal(0, ORDER_NOISE_STD, len(logits))
        # Correct merges become positive in the same order, so that the clustering never stalls.
        logits = np.where(logits > CERTAIN_LOGIT, logits, np.exp(logits - CERTAIN_LOGIT))
        graph = merge_best_pairs(graph, np.where(is_same, logits, -1))


class MergerTask(Task):
    """Classifies pairs of regions."""

    def __init__(self, network: Merger, pairs: np.ndarray) -> None:
        """Train `network` on the PAIR_DTYPE records `pairs`."""
        super().__init__()
        self.network = network
        self._pairs = pairs

    def sample_batch(self, batch_size: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Sample `batch_size` pairs, and return the keyword arguments of `forward`."""
        pairs = self._pairs.take(rng.integers(len(self._pairs), size=batch_size))
        return {name: pairs[name].astype(np.float32) for name in ("features", "is_same_object")}

    def forward(self, features: Tensor, is_same_object: Tensor) -> dict[str, Tensor]:
        """Return the `loss` and the `accuracy` for (B, FEATURE_COUNT) features and (B,) labels."""
        logits = self.network(features)[0].float()
        return {
            "loss": binary_cross_entropy_with_logits(logits, is_same_object),
            "accuracy": ((logits > 0) == is_same_object).float().mean(),
        }
