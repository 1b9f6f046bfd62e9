"""Check whether a hand that was read as one sign is a tilted stop sign."""

from collections.abc import Collection

import cv2
import numpy as np

from hand_signs.boxes import get_centers, get_sizes
from hand_signs.detector import SignDetector, sort_signs_by_score

TILT_ANGLES = (45.0, -45.0)  # degrees
MAX_CENTER_OFFSET = 0.5  # box sizes between the hand and its detection in a rotated image


def find_tilted_sign(
    detector: SignDetector, rgb: np.ndarray, box: np.ndarray, labels: Collection[str]
) -> str:
    """Rotate the image about a hand by each of TILT_ANGLES, and look for some signs there.

    Args:
        detector: The detector. Only its stateless `sight` is used.
        rgb: (H, W, 3) uint8 image.
        box: (4,) x0, y0, x1, y1 of the hand, in pixels.
        labels: The signs to look for.

    Returns:
        The one of `labels` that the hand shows in a rotated image, or "".
    """
    height, width = rgb.shape[:2]
    center = get_centers(box)
    max_offset = MAX_CENTER_OFFSET * get_sizes(box).max()
    for angle in TILT_ANGLES:
        matrix = cv2.getRotationMatrix2D(center.tolist(), angle, 1.0)
        rotated = cv2.warpAffine(rgb, matrix, (width, height), borderMode=cv2.BORDER_REPLICATE)
        for sign in sort_signs_by_score(detector.sight(rotated)):
            if sign.label in labels and np.linalg.norm(get_centers(sign.box) - center) < max_offset:
                return sign.label
    return ""
