"""Geometry of axis-aligned bounding boxes. A box is (x0, y0, x1, y1), normally in pixels."""

import numpy as np

MAX_LOG_SCALE = 4  # Decoded log size ratios are clipped to this magnitude.


def get_centers(boxes: np.ndarray) -> np.ndarray:
    """Return the (..., 2) centers of (..., 4) boxes."""
    return (boxes[..., :2] + boxes[..., 2:]) / 2


def get_sizes(boxes: np.ndarray) -> np.ndarray:
    """Return the (..., 2) widths and heights of (..., 4) boxes."""
    return boxes[..., 2:] - boxes[..., :2]


def make_boxes(centers: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Return (..., 4) boxes from (..., 2) centers and (..., 2) widths and heights."""
    return np.concatenate([centers - sizes / 2, centers + sizes / 2], -1)


def scale_boxes(boxes: np.ndarray, factor: float) -> np.ndarray:
    """Return (..., 4) boxes scaled by `factor` about their centers."""
    return make_boxes(get_centers(boxes), get_sizes(boxes) * factor)


def transform_boxes(boxes: np.ndarray, affine: np.ndarray) -> np.ndarray:
    """Map (..., 4) boxes by a (2, 3) affine transform.

    Each result bounds the transformed inscribed ellipse, because a hand does not fill the corners
    of its box. Scaling and quarter turns are exact.
    """
    linear = affine[:, :2]
    sizes = np.sqrt(get_sizes(boxes) ** 2 @ linear.T**2)
    return make_boxes(get_centers(boxes) @ linear.T + affine[:, 2], sizes)


def compute_intersection_area(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the (A, B) pairwise intersection areas of (A, 4) and (B, 4) boxes."""
    top_left = np.maximum(first[:, None, :2], second[:, :2])
    bottom_right = np.minimum(first[:, None, 2:], second[:, 2:])
    return np.maximum(bottom_right - top_left, 0).prod(2)


def compute_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the (A, B) pairwise intersection over union of (A, 4) and (B, 4) boxes."""
    intersection = compute_intersection_area(first, second)
    union = get_sizes(first).prod(1)[:, None] + get_sizes(second).prod(1) - intersection
    return intersection / (union + 1e-9)


def apply_nms(
    boxes: np.ndarray, scores: np.ndarray, iou_threshold: float, max_count: int
) -> list[int]:
    """Run greedy non-maximum suppression.

    Args:
        boxes: (N, 4) boxes.
        scores: (N,) score of each box.
        iou_threshold: A box is suppressed if its IoU with a retained box exceeds this.
        max_count: Maximum number of boxes to retain.

    Returns:
        Indices of the retained boxes, in order of descending score.
    """
    remaining = np.argsort(-scores)
    retained: list[int] = []
    while len(remaining) and len(retained) < max_count:
        retained.append(remaining[0])
        ious = compute_iou(boxes[remaining[:1]], boxes[remaining[1:]])[0]
        remaining = remaining[1:][ious <= iou_threshold]
    return retained


def encode_boxes(boxes: np.ndarray, references: np.ndarray) -> np.ndarray:
    """Encode boxes as regression offsets from reference boxes.

    Args:
        boxes: (..., 4) boxes.
        references: (..., 4) anchors or regions of interest.

    Returns:
        (..., 4) offsets: the center's x and y shift in units of the reference's size, then the
        log ratios of the widths and of the heights.
    """
    reference_sizes = get_sizes(references)
    shifts = (get_centers(boxes) - get_centers(references)) / reference_sizes
    return np.concatenate([shifts, np.log(get_sizes(boxes) / reference_sizes)], -1)


def decode_boxes(references: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Apply (..., 4) offsets to (..., 4) reference boxes; the inverse of `encode_boxes`."""
    reference_sizes = get_sizes(references)
    centers = get_centers(references) + offsets[..., :2] * reference_sizes
    scales = np.exp(offsets[..., 2:].clip(-MAX_LOG_SCALE, MAX_LOG_SCALE))
    return make_boxes(centers, reference_sizes * scales)
