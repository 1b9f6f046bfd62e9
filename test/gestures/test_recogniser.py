import tracemalloc

import numpy as np
import pytest
from gesture_fixtures import PATHS, append_gesture, make_trajectory, simulate_tracker_output
from hypothesis import given
from hypothesis import strategies as st

from gesture_hmm import GestureRecogniser
from gesture_hmm.features import compute_features
from gesture_hmm.hmm import IDLE_STATE, STATES_PER_GESTURE, ViterbiDecoder
from gesture_hmm.resampling import HISTORY_LENGTH, Resampler, resample_descriptors
from gesture_hmm.skeleton import DESCRIPTOR_SIZE, POSITION, compute_pose_descriptors
from vv_core.errors import InputError
from vv_core.inference import Runtime
from vv_hand_pose.skeleton import Hand
from vv_sim.gesturing import GESTURES

random_generators = st.integers(0, 10**6).map(np.random.default_rng)
COMMANDS = ["on", "off", "walk", "run", "jump", "ko", "damage", "winpose", "hit"]


@pytest.fixture(scope="module")
def recogniser():
    return GestureRecogniser()


def detect_gestures(recogniser, frames):
    recogniser.reset()
    return [gesture for stamp, hand in frames for gesture in recogniser.update([hand], stamp)]


def detect_names(recogniser, frames):
    return [gesture.name for gesture in detect_gestures(recogniser, frames)]


def make_gesture_trajectory(*names):
    trajectory = make_trajectory()
    for name in names:
        append_gesture(trajectory, name)
    return trajectory


@given(random_generators)
def test_online_resampling_matches_offline_resampling_at_any_frame_rate(rng):
    times = rng.uniform(0.01, 0.4, 120).cumsum()
    descriptors = rng.normal(0, 0.02, (120, DESCRIPTOR_SIZE)).cumsum(0)
    resampler = Resampler(times[0], descriptors[0])
    expected_times, expected_descriptors = resample_descriptors(times, descriptors)
    step = 0
    for frame_time, descriptor in zip(times[1:], descriptors[1:], strict=True):
        for step_time, history in resampler.add_frame(frame_time, descriptor):
            step += 1
            assert step_time == pytest.approx(expected_times[step])
            assert np.isfinite(compute_features(history)).all()
            expected_history = expected_descriptors[: step + 1][-HISTORY_LENGTH:]
            assert np.allclose(history, expected_history, atol=1e-3)
    assert step == len(expected_times) - 1


@given(random_generators)
def test_left_hand_descriptor_mirrors_pose_but_not_position(rng):
    joints = rng.normal(0, 0.05, (1, 21, 3))
    right = compute_pose_descriptors(joints, False)[0]
    left = compute_pose_descriptors(joints * (-1, 1, 1), True)[0]
    assert np.allclose(right[POSITION.stop :], left[POSITION.stop :])
    assert np.allclose(right[POSITION] * (-1, 1, 1), left[POSITION])


@pytest.mark.parametrize(
    ("phases", "expected_state"),
    [
        (range(STATES_PER_GESTURE), STATES_PER_GESTURE),
        ((0, 2, 4, 5), STATES_PER_GESTURE),
        ((5,), IDLE_STATE),
    ],
)
def test_viterbi_allows_staying_and_skipping_but_not_jumping_to_final_state(phases, expected_state):
    state_count = 1 + 2 * STATES_PER_GESTURE
    decoder = ViterbiDecoder(np.full(state_count, 0.08))
    states = [IDLE_STATE, *(1 + phase for phase in phases)]
    for time, state in enumerate(np.repeat(states, 2)):
        best_state = decoder.decode_step(np.log(np.eye(state_count)[state] + 1e-6), time)
    assert best_state == expected_state
    if expected_state != IDLE_STATE:
        assert decoder.start_times[best_state] == 2


@pytest.mark.parametrize(("rate", "drop_probability"), [(10, 0), (30, 0.2), (60, 0)])
@pytest.mark.parametrize("side", ["left", "right"])
def test_each_gesture_is_detected_once_with_low_delay(recogniser, side, rate, drop_probability):
    trajectory = make_gesture_trajectory(*GESTURES)
    frames = simulate_tracker_output(trajectory, rate, side, drop_probability=drop_probability)
    gestures = detect_gestures(recogniser, frames)
    assert [gesture.name for gesture in gestures] == list(GESTURES)
    assert [gesture.command for gesture in gestures] == COMMANDS
    # The two held poses come first, and have no interval.
    for gesture, interval in zip(gestures[2:], trajectory.intervals, strict=True):
        assert gesture.side == side
        assert -0.1 < gesture.stamp - interval.end < 0.45
        assert abs(gesture.end - interval.end) < 0.3
        assert gesture.start < (interval.start + interval.end) / 2


def test_worn_camera_requires_worn_viewpoint(recogniser):
    frames = simulate_tracker_output(make_gesture_trajectory(*GESTURES), viewpoint="worn")
    assert detect_names(GestureRecogniser(viewpoint="worn"), frames) == list(GESTURES)
    assert "swipe_right" not in detect_names(recogniser, frames)


def test_recogniser_uses_given_runtime():
    runtime = Runtime("cpu", 1)
    recogniser = GestureRecogniser(runtime=runtime)
    assert recogniser.runtime is runtime
    frames = simulate_tracker_output(make_gesture_trajectory("circle"))
    assert detect_names(recogniser, frames) == ["circle"]


@pytest.mark.parametrize(("size", "duration"), [(0.1, 1), (0.1, 5), (0.4, 1.2), (0.4, 5)])
@pytest.mark.parametrize("name", ["circle", "triangle", "rectangle"])
def test_closed_shapes_are_detected_for_any_start_and_direction(recogniser, name, size, duration):
    trajectory = make_trajectory()
    vertices = PATHS[name][:-1]
    # A diagonal approach and two sides of a rectangle are a triangle, unless a pause divides them.
    start_pause = max(0.7, duration / 4)
    for shift in range(0, len(vertices), 1 + len(vertices) // 5):
        for direction in (1, -1):
            path = np.roll(vertices[::direction], shift, 0)
            path = np.r_[path, path[:1]]
            append_gesture(trajectory, name, size, duration, path=path, start_pause=start_pause)
    names = detect_names(recogniser, simulate_tracker_output(trajectory))
    assert names == [name] * len(trajectory.intervals)


@pytest.mark.parametrize("name", ["circle", "triangle", "rectangle"])
def test_pause_within_stroke_triggers_no_extra_detection(recogniser, name):
    trajectory = append_gesture(make_trajectory(), name, pause=1.0)
    (gesture,) = detect_gestures(recogniser, simulate_tracker_output(trajectory))
    assert gesture.name == name
    assert gesture.stamp > trajectory.intervals[0].end - 0.1


def test_unknown_shapes_are_ignored_and_long_hold_is_detected_once(recogniser):
    trajectory = make_gesture_trajectory("zigzag", "hook")
    append_gesture(trajectory, "open_palm", duration=15)
    assert detect_names(recogniser, simulate_tracker_output(trajectory)) == ["open_palm"]


def test_two_handed_gesture_is_reported_once_per_loop_of_recording(recogniser):
    trajectory = make_gesture_trajectory("open_palm")
    right_frames = simulate_tracker_output(trajectory)
    left_frames = [
        (stamp, Hand(2, "left", 1, hand.joints))
        for stamp, hand in simulate_tracker_output(trajectory, side="left")
    ]
    frames = sorted(right_frames + left_frames, key=lambda frame: frame[0])
    assert detect_names(recogniser, frames + frames) == ["open_palm"] * 2


def test_memory_is_bounded_as_hand_ids_change(recogniser):
    frames = simulate_tracker_output(make_gesture_trajectory("circle"))
    allocated_bytes = []
    tracemalloc.start()
    for iteration in range(40):
        hand_id = max(20 - iteration, 0)
        for stamp, hand in frames:
            recogniser.update([Hand(hand_id, "right", 1, hand.joints)], stamp + iteration * 4.5)
        allocated_bytes.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert allocated_bytes[-1] < allocated_bytes[10] + 50_000


@pytest.mark.parametrize(
    "joints", [np.zeros((20, 3)), np.full((21, 3), np.nan), np.full((21, 3), 700)]
)
def test_update_rejects_invalid_joints(recogniser, joints):
    with pytest.raises(InputError, match="21 joints"):
        recogniser.update([Hand(1, "left", 1, joints)], 0.0)


@pytest.mark.parametrize(
    ("text", "expected_commands"),
    [
        ("\ufeffcircle: off\r\n", ["off", None]),
        ("circle: yes # a word\nfist: 1\n", ["yes", "1"]),
    ],
)
def test_custom_command_map_replaces_default(tmp_path, text, expected_commands):
    path = tmp_path / "my commands.yaml"
    path.write_bytes(text.encode())
    frames = simulate_tracker_output(make_gesture_trajectory("circle", "fist"))
    gestures = detect_gestures(GestureRecogniser(commands=str(path)), frames)
    assert [gesture.command for gesture in gestures] == expected_commands


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        ("circel: walk", "'circel'; choose from"),
        ("circle: walk\ncircle: run", "circle is given twice"),
        ("circle:", "command of circle"),
        ("- circle", "key: value"),
    ],
)
def test_invalid_command_map_is_rejected(tmp_path, text, expected_error):
    path = tmp_path / "my commands.yaml"
    path.write_bytes(text.encode())
    with pytest.raises(InputError, match=f"my commands.yaml: .*{expected_error}"):
        GestureRecogniser(commands=str(path))
