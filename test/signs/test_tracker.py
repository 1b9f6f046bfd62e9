import math

import numpy as np
import pytest
from sign_fixtures import BACKGROUND_COLOR, render_sign

from hand_signs import HoldTracker, SignTracker
from hand_signs.boxes import compute_iou
from hand_signs.tracker import REDETECT_INTERVAL
from vv_core.errors import InputError

FRAME_RATE = 30  # Hz


class CallCounter:
    """A wrapper that counts the calls of a network."""

    def __init__(self, network):
        self._network = network
        self.call_count = 0

    def __call__(self, *inputs):
        self.call_count += 1
        return self._network(*inputs)


@pytest.fixture(scope="module")
def shared_tracker():
    tracker = SignTracker(device="cpu")
    tracker._detector = CallCounter(tracker._detector)
    return tracker


@pytest.fixture
def tracker(shared_tracker):
    """A tracker without tracks, as the stamps of each test start again at zero."""
    shared_tracker.camera_roll = 0.0
    shared_tracker.track_hands(np.zeros((240, 320, 3), np.uint8), 1e6)
    shared_tracker._detector.call_count = 0
    return shared_tracker


def track_labels(tracker, frames):
    """Return the sorted labels of each frame's tracked hands; "" is a hand without a sign."""
    hold_tracker = HoldTracker()
    labels = []
    for index, rgb in enumerate(frames):
        stamp = index / FRAME_RATE
        hands = hold_tracker.update(tracker.track_hands(rgb, stamp), stamp)
        labels.append(sorted(hand.label for hand in hands))
    return labels


@pytest.mark.parametrize("quarter_turns", [0, 1])
def test_moving_hand_is_tracked_with_few_detections(tracker, quarter_turns):
    rgb, box = render_sign("peace")
    tracker.camera_roll = quarter_turns * math.pi / 2
    frame_count = 30
    for index in range(frame_count):
        shift = 3 * index - 45
        frame = np.rot90(np.roll(rgb, shift, axis=1), quarter_turns)
        x0, y0, x1, y1 = box + (shift, 0, shift, 0)
        expected_box = [y0, 320 - x1, y1, 320 - x0] if quarter_turns else [x0, y0, x1, y1]
        hand = tracker.track_hands(frame, index / FRAME_RATE)[0]
        assert hand.signs[0].label == "peace"
        assert compute_iou(hand.box[None], np.array([expected_box])) > 0.7
    assert tracker._detector.call_count <= frame_count / 2


def test_changed_sign_and_displaced_hand_are_reported_in_the_same_frame(tracker):
    one, fist = render_sign("one")[0], render_sign("fist")[0]
    frames = [one, one, fist, fist, np.roll(fist, 90, axis=1)]
    assert track_labels(tracker, frames) == [["one"]] * 2 + [["fist"]] * 3


@pytest.mark.parametrize("replacement", ["wall", "skin", "texture"])
def test_track_ends_in_the_frame_in_which_the_hand_leaves(tracker, replacement):
    rgb, box = render_sign("one")
    x0, y0, x1, y1 = box.astype(int) + (-4, -4, 4, 4)
    without_hand = rgb.copy()
    without_hand[y0:y1, x0:x1] = {
        "wall": BACKGROUND_COLOR,
        "skin": (205, 160, 135),
        "texture": np.random.default_rng(0).integers(256, size=(y1 - y0, x1 - x0, 3)),
    }[replacement]
    assert track_labels(tracker, [rgb] * 2 + [without_hand] * 6) == [["one"]] * 2 + [[]] * 6


def test_second_hand_is_found_within_the_redetection_interval(tracker):
    first, second = render_sign("one")[0], render_sign("palm")[0]
    one_hand = np.hstack([first, np.full_like(first, BACKGROUND_COLOR)])
    frame_count = math.floor(REDETECT_INTERVAL * FRAME_RATE) + 1
    labels = track_labels(tracker, [one_hand] + [np.hstack([first, second])] * frame_count)
    assert labels[0] == ["one"]
    assert labels[-1] == ["one", "palm"]


def test_stamp_discontinuity_triggers_a_detection(tracker):
    rgb, _ = render_sign("ok")
    call_counts = []
    for stamp in (5.0, 5.03, 1.0):
        tracker.track_hands(rgb, stamp)
        call_counts.append(tracker._detector.call_count)
    assert call_counts[0] == call_counts[1] < call_counts[2]


def test_invalid_frame_is_rejected_while_tracking(tracker):
    rgb, _ = render_sign("ok")
    tracker.track_hands(rgb, 0.0)
    with pytest.raises(InputError, match="uint8"):
        tracker.track_hands(rgb / 255, 0.03)
