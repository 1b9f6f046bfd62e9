"""Regression thresholds, slightly worse than the results in docs/benchmarks.md."""

import pytest
from helpers import require_real_recording

from vv_hand_pose.settings import HandSettings
from vv_hand_pose.training.evaluation import evaluate_recording


def compute_metrics(recording_name, *, tracking=False):
    path = require_real_recording(recording_name)
    return evaluate_recording(path, HandSettings(tracking=tracking))


def test_finger_state_accuracy_on_finger_spelling():
    assert compute_metrics("asl_letters")["fingers_right"] >= 0.92


@pytest.mark.parametrize(
    ("recording_name", "tracking", "max_error_mm"),
    [("dexycb_table", True, 23), ("dexycb_cutouts", False, 19)],
)
def test_recall_and_joint_error_on_grasping_hands(recording_name, tracking, max_error_mm):
    metrics = compute_metrics(recording_name, tracking=tracking)
    assert metrics["found"] >= 0.94
    assert metrics["joint_error_mm"] <= max_error_mm


def test_hand_in_front_of_face_keeps_side_and_id():
    metrics = compute_metrics("kinect2_person", tracking=True)
    assert metrics["with_left"] >= 0.98
    assert metrics["longest_id"] >= 0.98


@pytest.mark.parametrize("tracking", [False, True])
@pytest.mark.parametrize("recording_name", ["no_hand_room", "no_hand_table"])
def test_no_false_positives_in_recordings_without_hands(recording_name, tracking):
    metrics = compute_metrics(recording_name, tracking=tracking)
    assert metrics["frames"] > 0
    assert metrics["with_a_hand"] == 0


@pytest.mark.parametrize("tracking", [False, True])
def test_false_positives_are_rare_in_a_cluttered_room(tracking):
    assert compute_metrics("no_hand_d435", tracking=tracking)["with_a_hand"] <= 0.02


def test_hand_that_holds_a_cube_keeps_its_side_and_bone_lengths():
    metrics = compute_metrics("sr300_cube", tracking=True)
    assert metrics["with_right"] >= 0.95
    assert metrics["with_several_hands"] <= 0.01
    assert metrics["bone_length_variation"] <= 0.01
