"""Hand sign detection in images from any color camera."""

from typing import TYPE_CHECKING

from vv_core.lazy import make_lazy_getattr

if TYPE_CHECKING:
    from hand_signs.detector import Sign, SignDetector
    from hand_signs.holds import HoldTracker
    from hand_signs.tracker import SignTracker
    from vv_core.images import open_pictures

__all__ = ["HoldTracker", "Sign", "SignDetector", "SignTracker", "open_pictures"]
__getattr__ = make_lazy_getattr(
    HoldTracker="hand_signs.holds",
    Sign="hand_signs.detector",
    SignDetector="hand_signs.detector",
    SignTracker="hand_signs.tracker",
    open_pictures="vv_core.images",
)
