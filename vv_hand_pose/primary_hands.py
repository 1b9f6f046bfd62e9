"""Choose the one hand of each side that the per-side topics show."""

from collections.abc import Sequence

from vv_core.geometry import compute_norm
from vv_hand_pose.skeleton import MIDDLE_MCP, SIDES, Hand

SWITCH_RANGE_RATIO = 0.85  # Another hand takes over below this fraction of the current one's range,
SWITCH_FRAME_COUNT = 5  # in this many consecutive frames.


class PrimaryHandSelector:
    """Selects the nearest hand of each side, with hysteresis in range and in time."""

    def __init__(self) -> None:
        """Start with no selection."""
        self._id_by_side: dict[str, int] = {}
        self._nearer_frame_counts = dict.fromkeys(SIDES, 0)

    def select_hands(self, hands: Sequence[Hand]) -> dict[str, Hand]:
        """Return the primary hand of each side that has a hand in this frame."""
        hand_by_side = {}
        for side in SIDES:
            candidates = [hand for hand in hands if hand.side == side]
            if candidates:
                hand_by_side[side] = self._select_hand(side, candidates)
        self._id_by_side = {side: hand.id for side, hand in hand_by_side.items()}
        return hand_by_side

    def _select_hand(self, side: str, candidates: list[Hand]) -> Hand:
        nearest = min(candidates, key=_compute_range)
        current = next((hand for hand in candidates if hand.id == self._id_by_side.get(side)), None)
        if current is not None:
            is_nearer = _compute_range(nearest) < SWITCH_RANGE_RATIO * _compute_range(current)
            frame_count = self._nearer_frame_counts[side] + 1 if is_nearer else 0
            if frame_count < SWITCH_FRAME_COUNT:
                self._nearer_frame_counts[side] = frame_count
                return current
        self._nearer_frame_counts[side] = 0
        return nearest


def _compute_range(hand: Hand) -> float:
    return compute_norm(hand.joints[MIDDLE_MCP])
