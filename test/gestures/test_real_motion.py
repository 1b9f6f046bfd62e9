"""Swipes and fidgeting as people perform them, and the rejection of untaught strokes."""

import json

import numpy as np
import pytest
from gesture_fixtures import (
    PATHS,
    POSES,
    REST_JOINTS,
    append_gesture,
    make_trajectory,
    simulate_tracker_output,
)
from helpers import require_real_recording

from gesture_hmm import GestureRecogniser
from gesture_hmm.sources import HandsFrame
from gesture_hmm.swipes import is_return_movement
from gesture_hmm.teaching import segment_motion, select_examples
from gesture_hmm.training import real_motion
from vv_cli.main import main
from vv_core.mounting import remove_camera_roll
from vv_hand_pose.skeleton import Hand
from vv_sim.gesturing import HELD_GESTURES, generate_motion
from vv_sim.trajectory import PALM_OUT, RIGHT, UP

DIGIT_TWO = np.array([[0, 2.4], [0.5, 3], [1.4, 3], [1.9, 2.3], [1.5, 1.4], [0, 0], [2, 0]])
UNTAUGHT_PATHS = {
    "vertical_line": np.array([[0, 3], [0, 0]]),
    "one_with_base": np.array([[0.3, 2.2], [1, 3], [1, 0], [0.1, 0], [1.9, 0]]),
    "seven": np.array([[0, 3], [2, 3], [0.6, 0]]),
    "longer_stroke_that_ends_in_two": np.r_[[[-3, 0], [-2, 3], [-1, 0]], DIGIT_TWO],
}


@pytest.fixture(scope="module")
def recogniser():
    return GestureRecogniser()


def detect_motion_names(recogniser, trajectory, **tracker_options):
    recogniser.reset()
    return [
        gesture.name
        for stamp, hand in simulate_tracker_output(trajectory, **tracker_options)
        for gesture in recogniser.update([hand], stamp)
        if gesture.name not in HELD_GESTURES
    ]


def make_unpaused_swipe(direction, distance, duration):
    """Return a wind-up, a swipe and a return of an upright open hand, with no pause between."""
    trajectory = make_trajectory()
    trajectory.append_move(np.zeros(3), 0.6, finger_pose=POSES["open_palm"], axes=PALM_OUT)
    trajectory.append_pause(0.5)
    trajectory.append_move(-0.25 * distance * direction, 0.7 * duration, harmonicity=1)
    arc_offset = np.array([0, 0.02, 0.1 * distance])
    end = 0.75 * distance * direction
    trajectory.append_move(end, duration, arc_offset=arc_offset, harmonicity=1)
    trajectory.append_move(np.zeros(3), duration, harmonicity=1)
    trajectory.append_pause(0.7)
    return trajectory


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize(("distance", "duration"), [(0.16, 0.5), (0.25, 0.8), (0.4, 1.1)])
def test_unpaused_swipe_triggers_only_to_the_right(recogniser, side, distance, duration):
    for direction, expected_names in [(RIGHT, ["swipe_right"]), (-RIGHT, [])]:
        trajectory = make_unpaused_swipe(direction, distance, duration)
        assert detect_motion_names(recogniser, trajectory, side=side) == expected_names


@pytest.mark.parametrize("direction", [RIGHT, UP])
@pytest.mark.parametrize(
    ("opposite_length", "opposite_steps", "is_return"),
    [(0.3, 15, True), (0.27, 20, True), (0.12, 6, False), (0.3, 60, False)],
)
def test_only_a_long_and_fast_opposite_movement_makes_a_return(
    direction, opposite_length, opposite_steps, is_return
):
    progress = np.r_[
        np.linspace(opposite_length, 0, opposite_steps), np.zeros(10), np.linspace(0, 0.3, 15)
    ]
    positions = np.outer(np.pad(progress, (30, 6), "edge"), direction)
    assert is_return_movement(positions, step_count=20) == is_return


def test_repeated_swipes_all_trigger_despite_their_fast_returns(recogniser):
    trajectory = make_trajectory()
    trajectory.append_move(np.zeros(3), 0.6, finger_pose=POSES["open_palm"], axes=PALM_OUT)
    for _ in range(3):
        trajectory.append_pause(1.0)
        trajectory.append_move(0.3 * RIGHT, 0.5)
        trajectory.append_pause(0.2)
        trajectory.append_move(np.zeros(3), 0.7)
    assert detect_motion_names(recogniser, trajectory) == 3 * ["swipe_right"]


def test_simulated_fidgeting_rarely_triggers_gestures(recogniser):
    trajectory = generate_motion(REST_JOINTS, ["fidgeting"] * 24, np.random.default_rng(0))
    assert trajectory.duration > 100
    assert len(detect_motion_names(recogniser, trajectory)) <= 1


def test_untaught_strokes_are_rejected_and_examples_are_stored_upright():
    demonstration = make_trajectory()
    for index in range(5):
        append_gesture(demonstration, "two", 0.15 + 0.02 * index, 1.8, path=DIGIT_TWO)
    rolled_frames = [
        HandsFrame([Hand(1, "right", 1, remove_camera_roll(hand.joints, -2.0))], stamp)
        for stamp, hand in simulate_tracker_output(demonstration)
    ]
    recogniser = GestureRecogniser()
    candidates = segment_motion(rolled_frames, "facing", held=False, camera_roll=2.0)
    recogniser.taught["two"] = select_examples(candidates)
    for name, path in {
        "two": DIGIT_TWO * (1.2, 1),
        **UNTAUGHT_PATHS,
        "hook": PATHS["hook"],
    }.items():
        trajectory = append_gesture(make_trajectory(), name, path=path)
        assert ("two" in detect_motion_names(recogniser, trajectory)) == (name == "two"), name


def test_motion_dataset_counts_matches_and_false_detections(tmp_path, capsys):
    trajectory = make_trajectory()
    for name in ("circle", "triangle", "open_palm", "swipe_right"):
        append_gesture(trajectory, name)
    joints = trajectory.compute_joints(np.arange(0, trajectory.duration, 1 / 50))
    joints[:, 1] = (joints[:, 0] + 0.9 * joints[:, 9]) / 1.9  # The palm replaces the first two.
    points = joints[:, 1:][..., [0, 2, 1]]
    np.savez(tmp_path / "shrec21_train.npz", points=points, offsets=[0, len(points)], seq_id=[1])
    spans = [
        f"{label};{round(50 * interval.start)};{round(50 * interval.end)};"
        for label, interval in zip(("CIRCLE", "CIRCLE", "RIGHT"), trajectory.intervals, strict=True)
    ]
    (tmp_path / "shrec21_train.txt").write_text("1;" + "".join(spans))
    main(["eval", "gestures", str(tmp_path), "--dataset", "motion", "--split", "train"])
    metrics = json.loads(capsys.readouterr().out)["shrec21"]
    assert metrics["circle"] == {"gestures": 2, "detected": 1}
    assert metrics["swipe_right"] == {"gestures": 1, "detected": 1}
    assert metrics["false_per_minute"] == pytest.approx(60 / trajectory.duration, rel=0.01)
    with pytest.raises(SystemExit, match="neither shrec17.npz nor shrec21_test.npz"):
        main(["eval", "gestures", str(tmp_path), "--dataset", "motion"])


def test_real_swipes_trigger_mainly_to_the_right(recogniser):
    clips = real_motion.read_clips(require_real_recording("shrec17.npz", "gestures").parent, "test")
    trigger_rates = {
        label: np.mean(
            [
                bool(real_motion.detect_motion_gestures(clip, recogniser))
                for clip in clips
                if clip.intervals[0].name == label
            ]
        )
        for label in ("swipe_right", "swipe_left")
    }
    assert trigger_rates["swipe_right"] >= 0.6
    assert trigger_rates["swipe_left"] <= 0.15
