"""Overlay of detected signs on a color image."""

import cv2
import numpy as np

from hand_signs.detector import Sign
from vv_core.drawing import draw_label

BOX_COLOR = (60, 255, 120)
LABEL_OFFSET = (0, -5)  # pixels from the top left corner of the box


def draw_overlay(rgb: np.ndarray, signs: list[Sign]) -> np.ndarray:
    """Draw each box once, labeled with its first sign.

    Args:
        rgb: (H, W, 3) uint8 image, which is not modified.
        signs: Detections in order of descending score.

    Returns:
        (H, W, 3) uint8 annotated copy of the image.
    """
    image = rgb.copy()
    drawn_boxes = set()
    for sign in signs:
        box = np.rint(sign.box).astype(int)
        if tuple(box) not in drawn_boxes:
            drawn_boxes.add(tuple(box))
            cv2.rectangle(image, box[:2].tolist(), box[2:].tolist(), BOX_COLOR, 2)
            draw_label(image, f"{sign.label} {sign.score:.2f}", box[:2] + LABEL_OFFSET, BOX_COLOR)
    return image
