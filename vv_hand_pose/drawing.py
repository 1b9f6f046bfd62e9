"""Draw hands over their depth image."""

from collections.abc import Sequence

import cv2
import numpy as np

from vv_core.drawing import colorize_depth, draw_label
from vv_core.frames import Frame
from vv_hand_pose.skeleton import BONES, Hand

SIDE_COLORS = {"left": (255, 150, 40), "right": (40, 220, 130)}  # RGB
JOINT_COLOR = (255, 255, 255)  # RGB
LABEL_OFFSET = (0, -10)  # Pixels from the top left corner of the hand's bounding box.
MAX_PIXEL_COORDINATE = 1e4  # Keeps the projection of a joint near z = 0 within int32.


def draw_overlay(frame: Frame, hands: Sequence[Hand], rgb: np.ndarray | None = None) -> np.ndarray:
    """Draw each hand's skeleton, id, side and confidence on the colorized depth image.

    Args:
        frame: The depth frame that the hands were estimated from.
        hands: Hands in that frame's optical frame.
        rgb: (H, W, 3) color image that is aligned with `frame`, to draw on instead of the depth.

    Returns:
        (H, W, 3) uint8 RGB image.
    """
    image = colorize_depth(frame.depth) if rgb is None else rgb.copy()
    for hand in hands:
        color = SIDE_COLORS[hand.side]
        pixels = frame.camera.project(hand.joints)
        pixels = pixels.clip(-MAX_PIXEL_COORDINATE, MAX_PIXEL_COORDINATE).round().astype(np.int32)
        segments = list(pixels[np.array(BONES)])
        cv2.polylines(image, segments, False, color, thickness=2, lineType=cv2.LINE_AA)
        for pixel in pixels.tolist():
            cv2.circle(image, pixel, 2, JOINT_COLOR, thickness=cv2.FILLED, lineType=cv2.LINE_AA)
        text = f"{hand.id} {hand.side} {hand.confidence:.2f}"
        draw_label(image, text, pixels.min(0) + LABEL_OFFSET, color)
    return image
