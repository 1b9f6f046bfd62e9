"""Tell a hand from a still picture of one, by whether its pixels move."""

from collections.abc import Sequence

import cv2
import numpy as np

from hand_signs.holds import SigningHand

PATCH_SIZE = 64  # pixels per side of a hand's box; downsampling averages the sensor noise out
SEARCH_RADIUS = 6  # patch pixels
MIN_SHIFT = 2  # patch pixels, which is 3% of the box
MAX_CHANGED_CORRELATION = 0.7  # Below this at every shift, the hand has changed its pose.


class MotionDetector:
    """Compares each hand with a reference patch, at a fixed place in the image.

    Normalized correlation ignores noise and exposure, and the jitter of the detected box has no
    effect. A picture that is moved counts as motion.
    """

    def __init__(self) -> None:
        """Start with no references."""
        self._references: dict[int, tuple[np.ndarray, np.ndarray]] = {}  # (box, patch) by hand id

    def find_moved_hands(self, rgb: np.ndarray, hands: Sequence[SigningHand]) -> set[int]:
        """Return the ids of the hands that show a sign and have moved since their reference.

        Args:
            rgb: (H, W, 3) uint8 image.
            hands: The hands in `rgb`.
        """
        references = {}
        moved_ids = set()
        for hand in hands:
            reference = self._references.get(hand.id)
            if hand.label and reference is not None and _has_moved(rgb, *reference):
                moved_ids.add(hand.id)
                reference = None
            if hand.label and reference is None:
                reference = (hand.box, _extract_patch(rgb, hand.box))
            if reference is not None:
                references[hand.id] = reference
        self._references = references
        return moved_ids


def _has_moved(rgb: np.ndarray, box: np.ndarray, patch: np.ndarray) -> bool:
    template = patch[SEARCH_RADIUS:-SEARCH_RADIUS, SEARCH_RADIUS:-SEARCH_RADIUS]
    correlations = cv2.matchTemplate(_extract_patch(rgb, box), template, cv2.TM_CCOEFF_NORMED)
    _, correlation, _, location = cv2.minMaxLoc(correlations)
    shift = max(abs(coordinate - SEARCH_RADIUS) for coordinate in location)
    return shift >= MIN_SHIFT or correlation < MAX_CHANGED_CORRELATION


def _extract_patch(rgb: np.ndarray, box: np.ndarray) -> np.ndarray:
    """Return the (4,) pixel `box` of `rgb` as a gray square of PATCH_SIZE."""
    height, width = rgb.shape[:2]
    x0, y0, x1, y1 = box.clip(0, (width - 1, height - 1, width, height)).astype(int)
    gray = cv2.cvtColor(rgb[y0 : max(y1, y0 + 1), x0 : max(x1, x0 + 1)], cv2.COLOR_RGB2GRAY)
    patch = cv2.resize(gray, (PATCH_SIZE, PATCH_SIZE), interpolation=cv2.INTER_AREA)
    return cv2.GaussianBlur(patch, (0, 0), 1.0)
