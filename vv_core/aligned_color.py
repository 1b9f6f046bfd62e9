"""Pair a recording's depth frames with the color images that are aligned with them."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from vv_core.errors import InputError
from vv_core.frames import ColorFrame, Frame
from vv_core.images import open_pictures

MAX_STAMP_OFFSET = 0.025  # Seconds between a depth frame and its color image.


def is_aligned(color: ColorFrame, frame: Frame) -> bool:
    """Return True if `color` has the size of `frame` and, in a bag, its frame id."""
    return color.rgb.shape[:2] == frame.depth.shape and color.frame_id in (None, frame.frame_id)


class AlignedColorReader:
    """Reads color images in step with the depth frames of the same recording."""

    def __init__(self, path: Path) -> None:
        """Open the color images of the recording at `path`, which may have none."""
        self._frames = _read_optional_color(path)
        self._current = next(self._frames, None)

    def read_image(self, frame: Frame) -> np.ndarray | None:
        """Return the (H, W, 3) RGB image that is aligned with `frame`, or None.

        The frames must be passed in the recording's order.
        """
        while self._current and self._current.stamp < frame.stamp - MAX_STAMP_OFFSET:
            self._current = next(self._frames, None)
        color = self._current
        if color and color.stamp <= frame.stamp + MAX_STAMP_OFFSET and is_aligned(color, frame):
            return color.rgb
        return None


def _read_optional_color(path: Path) -> Iterator[ColorFrame]:
    with suppress(InputError):  # The recording has no color stream, or several.
        yield from open_pictures(path)
