"""Regression thresholds on real recordings, slightly looser than docs/benchmarks.md."""

import pytest
from helpers import require_real_recording

from head_pose import HeadTracker
from head_pose.settings import HeadSettings
from head_pose.training.evaluation import evaluate_recording
from vv_hand_pose import HandTracker, open_recording


@pytest.mark.parametrize(
    ("name", "tracking", "max_error_deg"), [("biwi_11", True, 1.3), ("biwi_people", False, 1.5)]
)
def test_biwi_error_is_below_threshold(name, tracking, max_error_deg):
    path = require_real_recording(name, "heads")
    metrics = evaluate_recording(path, HeadSettings(tracking=tracking))
    assert metrics["found"] >= 0.99
    assert metrics["most_heads"] == 1
    assert metrics["error_deg"] <= max_error_deg


@pytest.mark.parametrize(("tracking", "min_head_count"), [(False, 65), (True, 75)])
def test_hand_in_front_of_face_is_not_detected_as_head(tracking, min_head_count):
    head_tracker = HeadTracker(tracking=tracking)
    hand_tracker = HandTracker()
    heads = []
    for frame in open_recording(require_real_recording("kinect2_person")):
        (hand,) = hand_tracker.track(frame.depth, frame.camera, frame.stamp)
        heads += head_tracker.track(frame.depth, frame.camera, frame.stamp)
        assert all(head.position[2] > hand.joints[:, 2].mean() + 0.3 for head in heads)
    assert len(heads) > min_head_count
    assert {head.id for head in heads} == {1}


@pytest.mark.parametrize("name", ["no_hand_room", "no_hand_table", "dexycb_cutouts"])
def test_recordings_without_heads_give_no_detections(name):
    metrics = evaluate_recording(require_real_recording(name), HeadSettings(tracking=False))
    assert metrics["frames"] > 0
    assert metrics["with_a_head"] == 0


def test_back_of_a_hand_is_not_tracked_as_a_head():
    metrics = evaluate_recording(require_real_recording("cvar_p5"), HeadSettings())
    assert metrics["with_a_head"] <= 0.01
