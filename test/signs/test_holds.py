import numpy as np
import pytest

from hand_signs import HoldTracker, Sign
from hand_signs.detector import HandDetection

BOX = np.array([100.0, 100, 150, 180])


def make_detection(label, box=BOX):
    return HandDetection(box, 0.95, [Sign(label, 0.9, box)] if label else [])


def collect_holds(segments, frame_rate=30):
    """Return the (label, time) of each hold in a sequence of (label, duration) segments."""
    labels = [label for label, duration in segments for _ in range(round(duration * frame_rate))]
    tracker = HoldTracker()
    holds = []
    for index, label in enumerate(labels):
        stamp = index / frame_rate
        hands = tracker.update([make_detection(label)], stamp)
        holds += [(hand.label, round(stamp, 1)) for hand in hands if hand.held]
    return holds


@pytest.mark.parametrize("frame_rate", [10, 30, 60])
def test_sign_is_emitted_once_after_the_hold_duration(frame_rate):
    segments = [("ok", 2), ("one", 0.2), ("like", 1)]
    assert collect_holds(segments, frame_rate) == [("ok", 0.3), ("like", 2.5)]


def test_flickering_signs_are_not_emitted():
    assert collect_holds([("ok", 0.2), ("", 0.2)] * 5) == []
    assert collect_holds([("ok", 0.1), ("one", 0.1)] * 9) == []


def test_sign_repeats_only_after_a_long_interruption():
    short_interruptions = [("ok", 0.2), ("", 0.04), ("ok", 1), ("one", 0.2), ("ok", 1)]
    assert collect_holds(short_interruptions) == [("ok", 0.3)]
    assert collect_holds([("ok", 1), ("", 1), ("ok", 1)]) == [("ok", 0.3), ("ok", 2.3)]


def test_improbable_hand_without_a_sign_neither_starts_nor_keeps_a_track():
    tracker = HoldTracker()
    background = HandDetection(BOX, 0.8, [])
    assert tracker.update([background]) == []
    assert len(tracker.update([make_detection("one")])) == 1
    assert tracker.update([background]) == []


def test_track_ids_persist_until_the_position_or_the_timestamp_jumps():
    tracker = HoldTracker()
    other_box = BOX + (70, 0, 70, 0)

    def get_ids(stamp, *detections):
        return [hand.id for hand in tracker.update(list(detections), stamp)]

    assert get_ids(1.0, make_detection("ok"), make_detection("", other_box)) == [1, 2]
    assert get_ids(1.1, make_detection("", other_box + 9), make_detection("", BOX + 9)) == [2, 1]
    assert get_ids(1.2, make_detection("ok", BOX + 300)) == [3]
    assert get_ids(0.0, make_detection("ok", BOX + 300)) == [4]
