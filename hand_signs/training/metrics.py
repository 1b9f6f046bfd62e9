"""Detection metrics for signs."""

from collections.abc import Sequence

import numpy as np

from hand_signs.boxes import compute_iou
from hand_signs.detector import Sign
from hand_signs.training.dataset import AnnotatedImage

MIN_MATCH_IOU = 0.5


def _match_ground_truth(sign: Sign, image: AnnotatedImage) -> int | None:
    """Return the index of the same-label box with the highest IoU; None below MIN_MATCH_IOU."""
    has_same_label = [label == sign.label for label in image.labels]
    ious = np.where(has_same_label, compute_iou(sign.box[None], image.boxes)[0], 0)
    return int(ious.argmax()) if ious.max(initial=0) >= MIN_MATCH_IOU else None


def compute_average_precision(
    label: str, detections: Sequence[list[Sign]], images: Sequence[AnnotatedImage]
) -> float:
    """Return the area under the interpolated precision-recall curve of one class.

    Args:
        label: The class, which must occur in `images`.
        detections: The detected signs of each image.
        images: The ground truth. Each box is matched at most once.
    """
    ranking = [
        (sign, image_index)
        for image_index, signs in enumerate(detections)
        for sign in signs
        if sign.label == label
    ]
    ranking.sort(key=lambda entry: -entry[0].score)
    matched_boxes = set()
    true_positives = np.zeros(len(ranking))
    for rank, (sign, image_index) in enumerate(ranking):
        box_index = _match_ground_truth(sign, images[image_index])
        if box_index is not None and (image_index, box_index) not in matched_boxes:
            matched_boxes.add((image_index, box_index))
            true_positives[rank] = 1
    precision = true_positives.cumsum() / np.arange(1, len(ranking) + 1)
    interpolated_precision = np.maximum.accumulate(precision[::-1])[::-1]
    ground_truth_count = sum(image.labels.count(label) for image in images)
    return float(interpolated_precision @ true_positives) / ground_truth_count


def is_top1_correct(signs: list[Sign], image: AnnotatedImage) -> bool:
    """Return True if the first of `signs` matches a ground-truth box and its label."""
    return bool(signs) and _match_ground_truth(signs[0], image) is not None
