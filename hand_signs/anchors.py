"""Anchor boxes of the detector, and the layout of its predictions."""

from functools import lru_cache
from typing import Any

import numpy as np

from hand_signs.boxes import compute_iou, get_sizes, make_boxes

STRIDES = (16, 32)  # pixels per cell of each output scale
ANCHORS_PER_CELL = 3
KMEANS_ITERATION_COUNT = 100

# Channels of one anchor's prediction.
OBJECTNESS_CHANNEL = 0
BOX_CHANNELS = slice(1, 5)
FIRST_SIGN_CHANNEL = 5

AnchorSizes = tuple[tuple[float, float], ...]  # six (width, height) in pixels, by ascending area


@lru_cache(32)
def make_anchor_boxes(width: int, height: int, anchor_sizes: AnchorSizes) -> np.ndarray:
    """Return the boxes of all anchors of an input image.

    Args:
        width: Width of the detector's input, in pixels.
        height: Height of the detector's input, in pixels.
        anchor_sizes: ANCHORS_PER_CELL sizes for each of STRIDES.

    Returns:
        (N, 4) boxes in pixels, ordered as the concatenated `flatten_predictions` of the scales.
    """
    anchor_boxes = []
    for index, size in enumerate(anchor_sizes):
        stride = STRIDES[index // ANCHORS_PER_CELL]
        cells = np.indices((height // stride, width // stride))[::-1].reshape(2, -1).T
        anchor_boxes.append(make_boxes((cells + 0.5) * stride, np.array(size)))
    return np.concatenate(anchor_boxes)


def flatten_predictions(outputs: Any) -> Any:
    """Reshape one scale's (B, 3 * K, H, W) array or tensor to (B, 3 * H * W, K)."""
    batch_size = outputs.shape[0]
    channel_count = outputs.shape[1] // ANCHORS_PER_CELL
    return (
        outputs.reshape(batch_size, ANCHORS_PER_CELL, channel_count, -1)
        .swapaxes(2, 3)
        .reshape(batch_size, -1, channel_count)
    )


def cluster_anchors(box_sizes: np.ndarray) -> AnchorSizes:
    """Select anchor sizes by k-means on (N, 2) box sizes in pixels, with 1 - IoU as distance."""
    cluster_count = len(STRIDES) * ANCHORS_PER_CELL
    boxes = make_boxes(np.zeros(2), box_sizes[np.argsort(box_sizes.prod(1))])
    quantiles = (np.arange(cluster_count) + 0.5) / cluster_count
    centroids = boxes[(quantiles * len(boxes)).astype(int)]
    for _ in range(KMEANS_ITERATION_COUNT):
        assignments = compute_iou(boxes, centroids).argmax(1)
        for cluster in np.unique(assignments):
            centroids[cluster] = boxes[assignments == cluster].mean(0)
    anchor_sizes = get_sizes(centroids).round(1)
    return tuple(map(tuple, anchor_sizes[np.argsort(anchor_sizes.prod(1))].tolist()))
