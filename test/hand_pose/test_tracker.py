from dataclasses import replace

import numpy as np
import pytest
from helpers import compute_error_mm

from vv_hand_pose import Camera, HandTracker, InputError
from vv_hand_pose.training.evaluation import generate_synthetic_frames
from vv_sim import rig
from vv_sim.scene import random_scene
from vv_sim.two_hand_sequence import TwoHandSequence

SIDE_INDICES = {"right": rig.RIGHT, "left": rig.LEFT}


def track_frames(tracker, frames):
    return [tracker.track(frame.depth, frame.camera, frame.stamp) for frame in frames]


def remove_left_hand(frame):
    depth = frame.depth.copy()
    depth[:, frame.camera.width // 2 :] = 0
    return replace(frame, depth=depth)


def get_ids_and_sides(hands):
    return [(hand.id, hand.side) for hand in hands]


def compute_hand_error_mm(hand, sequence, stamp):
    expected_joints = sequence.make_scene(stamp).get_hand_joints()[SIDE_INDICES[hand.side]]
    return compute_error_mm(hand.joints, expected_joints)


def test_track_keeps_ids_and_sides_of_both_hands(two_hand_sequence, frames):
    results = track_frames(HandTracker(), frames)
    assert all(get_ids_and_sides(hands) == get_ids_and_sides(results[0]) for hands in results)
    assert sorted(hand.side for hand in results[0]) == ["left", "right"]
    errors = [
        compute_hand_error_mm(hand, two_hand_sequence, frame.stamp)
        for frame, hands in zip(frames, results, strict=True)
        for hand in hands
    ]
    assert np.mean(errors) < 9


@pytest.mark.parametrize("start_index", range(8, 13))  # Every phase of the search.
def test_track_detects_hand_within_five_frames_and_drops_it_within_three(frames, start_index):
    end_index = 25
    inputs = [
        frame if start_index <= frame.index < end_index else remove_left_hand(frame)
        for frame in frames
    ]
    results = track_frames(HandTracker(), inputs)
    has_left_hand = [any(hand.side == "left" for hand in hands) for hands in results]
    assert not any(has_left_hand[:start_index])
    assert all(has_left_hand[start_index + 5 : end_index])
    assert not any(has_left_hand[end_index + 2 :])
    assert {(hands[0].id, hands[0].side) for hands in results} == {(1, "right")}


def test_track_keeps_ids_through_dropout_but_not_when_stamps_go_backward(frames):
    tracker = HandTracker()
    empty_frames = [replace(frame, depth=np.zeros_like(frame.depth)) for frame in frames[5:8]]
    results = track_frames(tracker, frames[:5] + empty_frames + frames[8:10])
    assert results[6] == []
    assert get_ids_and_sides(results[-1]) == get_ids_and_sides(results[0])
    (hands,) = track_frames(tracker, frames[:1])
    assert [hand.id for hand in hands] == [3, 4]


def test_track_is_independent_of_earlier_frames_when_tracking_is_disabled(frames):
    expected_hands = track_frames(HandTracker(tracking=False), frames[20:21])[0]
    hands = track_frames(HandTracker(tracking=False), frames[18:21])[-1]
    assert len(hands) == 2
    assert np.array_equal([hand.joints for hand in hands], [hand.joints for hand in expected_hands])


@pytest.mark.parametrize("stamp", [None, 0.0])
def test_track_keeps_id_with_missing_or_constant_stamps(frames, stamp):
    tracker = HandTracker(max_hands=1)
    results = [tracker.track(frame.depth, frame.camera, stamp) for frame in frames[:4]]
    assert [[hand.id for hand in hands] for hands in results] == [[1]] * 4


def test_smoothing_reduces_jitter_of_stationary_hand(two_hand_sequence):
    scene = two_hand_sequence.make_scene(0.0)
    camera = two_hand_sequence.camera
    rng = np.random.default_rng(0)
    depth_images = [scene.capture_depth(camera, rng)[0] for _ in range(25)]

    def measure_jitter(tracker):
        joints = [tracker.track(depth, camera)[0].joints for depth in depth_images]
        return compute_error_mm(np.array(joints[6:]), np.array(joints[5:-1]))

    assert measure_jitter(HandTracker()) < 0.6 * measure_jitter(HandTracker(smoothing=False))


@pytest.mark.parametrize(
    "camera", [Camera.from_focal_length(320, 240, 240), Camera.from_focal_length(1280, 720, 640)]
)
def test_track_accepts_other_resolutions_and_float_meters(camera):
    sequence = TwoHandSequence(camera=camera)
    hands = HandTracker().track(sequence.render_frame(0).depth / 1000, camera)
    assert len(hands) == 2
    assert all(compute_hand_error_mm(hand, sequence, 0) < 13 for hand in hands)


@pytest.mark.parametrize("selection", ["student", "teacher", "fixed"])
@pytest.mark.parametrize("views", [1, 25])
def test_track_is_accurate_with_each_view_selection(two_hand_sequence, frames, selection, views):
    (hands,) = track_frames(HandTracker(selection=selection, views=views), frames[:1])
    assert len(hands) == 2
    assert all(compute_hand_error_mm(hand, two_hand_sequence, 0) < 13 for hand in hands)


def test_confidence_decreases_with_joint_error():
    tracker = HandTracker(tracking=False)
    confidences_and_errors = []
    for depth, camera, targets in generate_synthetic_frames(80):
        if not targets:
            continue
        for hand in tracker.track(depth, camera):
            error = min(compute_error_mm(hand.joints, target.joints) for target in targets)
            confidences_and_errors.append((hand.confidence, error))
    errors = [error for _, error in sorted(confidences_and_errors)]
    assert np.median(errors[:20]) > 1.8 * np.median(errors[-20:])


def test_false_positives_are_rare_in_scenes_without_people():
    tracker = HandTracker(tracking=False)
    camera = Camera.from_focal_length(320, 240, 280)
    false_positive_count = 0
    for seed in range(60):
        rng = np.random.default_rng([2, seed])
        depth, _ = random_scene(rng, without_person=True).capture_depth(camera, rng)
        false_positive_count += len(tracker.track(depth, camera))
    assert false_positive_count <= 1


@pytest.mark.parametrize(
    ("settings", "expected_name"),
    [
        ({"views": 0}, "views"),
        ({"views": 4, "selection": "fixed"}, "views"),
        ({"threads": 0}, "threads"),
        ({"device": "gpu"}, "device"),
    ],
)
def test_invalid_setting_is_named_in_error(settings, expected_name):
    with pytest.raises(InputError, match=expected_name):
        HandTracker(**settings)
