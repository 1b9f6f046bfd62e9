"""Draw head poses over a depth image."""

from collections.abc import Sequence

import cv2
import numpy as np

from head_pose.head import Head
from vv_core.drawing import colorize_depth, draw_label
from vv_core.frames import Frame

AXIS_COLORS = ((255, 70, 70), (70, 220, 70), (80, 140, 255))  # RGB of the x, y and z axes
AXIS_LENGTHS = np.array([0.15, 0.08, 0.08])  # meters
LABEL_COLOR = (255, 220, 80)  # RGB
LABEL_OFFSET = (-90, -20)  # Pixels from the tip of the z axis.


def compute_axis_lines(head: Head) -> np.ndarray:
    """Return the (3, 2, 3) start and end of each face axis in the optical frame, in meters."""
    tips = head.position + (head.rotation * AXIS_LENGTHS).T
    return np.stack([np.broadcast_to(head.position, (3, 3)), tips], 1)


def draw_overlay(frame: Frame, heads: Sequence[Head], rgb: np.ndarray | None = None) -> np.ndarray:
    """Draw each head's axes, id and angles in degrees over the colorized depth image.

    Args:
        frame: The depth frame in which the heads were tracked.
        heads: Poses in that frame's optical frame.
        rgb: (H, W, 3) color image that is aligned with `frame`, to draw on instead of the depth.

    Returns:
        (H, W, 3) uint8 RGB image.
    """
    image = colorize_depth(frame.depth) if rgb is None else rgb.copy()
    for head in heads:
        pixels = frame.camera.project(compute_axis_lines(head).reshape(6, 3))
        lines = pixels.clip(-1e4, 1e4).astype(np.int32).reshape(3, 2, 2)
        for line, color in zip(lines, AXIS_COLORS, strict=True):
            cv2.polylines(image, [line], False, color, 2, cv2.LINE_AA)
        roll, pitch, yaw = np.degrees(head.angles)
        text = f"{head.id} roll {roll:.0f} pitch {pitch:.0f} yaw {yaw:.0f}"
        draw_label(image, text, lines[2, 1] + LABEL_OFFSET, LABEL_COLOR)
    return image
