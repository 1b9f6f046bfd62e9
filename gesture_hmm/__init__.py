"""Gesture commands from a stream of hand joints."""

from typing import TYPE_CHECKING

from vv_core.lazy import make_lazy_getattr

if TYPE_CHECKING:
    from gesture_hmm.recogniser import GestureRecogniser
    from gesture_hmm.spotter import Gesture

__all__ = ["Gesture", "GestureRecogniser"]
__getattr__ = make_lazy_getattr(
    Gesture="gesture_hmm.spotter", GestureRecogniser="gesture_hmm.recogniser"
)
