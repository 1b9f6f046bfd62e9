"""Segmentation of surfels into objects, by agglomerative clustering with a learned linkage.

Small patches grow into objects. In each round, a network gives every pair of neighboring regions
the logit that they are parts of one object, and the best pairs are merged.
"""

import numpy as np

from recon3d.scene.models import MODELS
from recon3d.scene.patches import label_components
from recon3d.scene.regions import FEATURE_COUNT, RegionGraph
from recon3d.scene.surfels import Surfels
from vv_core.inference import Runtime

# A smaller region is unlikely to be a whole object. When no other merge is left, its logits rise
# by FRAGMENT_BIAS times the logarithm of the ratio.
TYPICAL_SURFEL_COUNT = 150
FRAGMENT_BIAS = 1.5
MAX_SLIVER_SURFEL_COUNT = 50  # 12.5 cm²; a smaller region always joins one that it touches.
CERTAIN_LOGIT = 3.0  # Above this, a pair need only be the best of one of its two regions.
BATCH_SIZE = 256  # Pairs. It is constant because the network is compiled for each input shape.


class SurfelClusterer:
    """Labels surfels with their objects."""

    def __init__(self, weights_directory: str, runtime: Runtime) -> None:
        """Load and compile `merger.onnx`; an empty directory selects the pretrained one."""
        self._network = MODELS.load_network("merger", weights_directory, runtime)
        self._predict_logits(np.zeros((1, FEATURE_COUNT)))

    def cluster_surfels(self, surfels: Surfels) -> np.ndarray:
        """Return (N,) consecutive labels from 0 for surfels above the plane z = 0."""
        if not len(surfels):
            return np.zeros(0, int)
        graph = RegionGraph.from_surfels(surfels)
        while len(graph.pairs):
            logits = self._predict_logits(graph.compute_features())
            if logits.max() <= 0:
                logits = _favor_fragments(graph, logits)
            if logits.max() <= 0:
                break
            graph = merge_best_pairs(graph, logits)
        region_count = len(graph.sizes)
        return label_components(region_count, graph.find_far_walls(), region_count)[graph.labels]

    def _predict_logits(self, features: np.ndarray) -> np.ndarray:
        """Return the (E,) logits of (E, FEATURE_COUNT) features."""
        padded = np.zeros((-(-len(features) // BATCH_SIZE) * BATCH_SIZE, FEATURE_COUNT), np.float32)
        padded[: len(features)] = features
        batches = padded.reshape(-1, BATCH_SIZE, FEATURE_COUNT)
        return np.concatenate([self._network(batch)[0] for batch in batches])[: len(features)]


def _favor_fragments(graph: RegionGraph, logits: np.ndarray) -> np.ndarray:
    """Raise the (E,) logits of small regions, and make those of touching slivers positive."""
    smaller_sizes = np.minimum(*graph.sizes[graph.pairs.T])
    logits = logits + FRAGMENT_BIAS * np.log(TYPICAL_SURFEL_COUNT / smaller_sizes).clip(0)
    is_sliver = graph.is_touching & (smaller_sizes < MAX_SLIVER_SURFEL_COUNT)
    return np.where(is_sliver, np.logaddexp(0, logits), logits)


def merge_best_pairs(graph: RegionGraph, logits: np.ndarray) -> RegionGraph:
    """Merge the pairs whose (E,) `logits` are positive and are the best of their regions.

    Regions that do not touch are merged only when no touching pair is left to merge.
    """
    if (logits[graph.is_touching] > 0).any():
        logits = np.where(graph.is_touching, logits, np.float32(0))
    region_count = len(graph.sizes)
    max_logits = np.full(region_count, -np.inf, logits.dtype)
    for regions in graph.pairs.T:
        np.maximum.at(max_logits, regions, logits)
    is_best = max_logits[graph.pairs.T] == logits
    is_merged = np.where(logits > CERTAIN_LOGIT, is_best.any(0), is_best.all(0))
    merged_pairs = graph.pairs[is_merged & (logits > 0)]
    return graph.contract(label_components(region_count, merged_pairs, region_count))
