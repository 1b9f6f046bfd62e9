import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from head_pose import Head, NodDetector
from head_pose.head import FRONTAL_ROTATION

RANDOM_GENERATORS = st.integers(0, 10**6).map(np.random.default_rng)
FRAME_RATES = st.sampled_from([15, 30, 60])


def detect_gestures(moves, rng, frame_rate=30, get_head_id=lambda time: 1):
    """Return the gestures in eased, noisy head motion, as seen by a randomly rotated camera.

    Each move is (duration in seconds, final pitch in degrees, final yaw in degrees).
    """
    keyframes = np.array([(0, 0, 0), (1, 0, 0), *moves, (1.5, *moves[-1][1:])], float)
    durations, pitches, yaws = keyframes.T
    indices = range(len(keyframes))
    times = np.arange(0, durations.sum(), 1 / frame_rate)
    progress = np.interp(times, durations.cumsum(), indices)
    eased = progress // 1 + (1 - np.cos(np.pi * (progress % 1))) / 2
    angles = np.transpose([np.interp(eased, indices, yaws), np.interp(eased, indices, pitches)])
    motion = Rotation.from_euler("ZY", angles + rng.normal(0, 0.3, angles.shape), degrees=True)
    camera_rotation = Rotation.from_rotvec(rng.normal(0, 0.4, 3)).as_matrix()
    rotations = camera_rotation @ FRONTAL_ROTATION @ motion.as_matrix()
    detector = NodDetector()
    gestures = [
        detector.update(Head(get_head_id(time), 1, np.ones(3), rotation), time)
        for time, rotation in zip(times, rotations, strict=True)
    ]
    return [gesture for gesture in gestures if gesture]


def sample_nod(rng, cycle_count):
    amplitude = rng.uniform(9, 25)
    duration = rng.uniform(0.17, 0.38)
    return [(duration, amplitude, 0), (duration, 0, 0)] * cycle_count


def sample_shake(rng, cycle_count):
    amplitude = rng.uniform(8, 22)
    duration = rng.uniform(0.17, 0.38)
    return [(duration, 0, amplitude), (duration, 0, -amplitude)] * cycle_count + [(duration, 0, 0)]


@given(RANDOM_GENERATORS, FRAME_RATES, st.integers(1, 6))
def test_gesture_triggers_once_for_any_cycle_count(rng, frame_rate, cycle_count):
    pause = (1.2, 0, 0)
    moves = [*sample_nod(rng, cycle_count), pause, *sample_shake(rng, cycle_count), pause]
    moves += sample_nod(rng, 1)
    assert detect_gestures(moves, rng, frame_rate) == ["nod", "shake", "nod"]


@given(RANDOM_GENERATORS, FRAME_RATES)
def test_random_gaze_shifts_trigger_no_gesture(rng, frame_rate):
    moves = []
    for _ in range(20):
        angles = rng.uniform((-30, -70), (35, 70))
        target = np.where(rng.random(2) < 0.7, angles, 0)
        moves += [(rng.uniform(0.25, 1.2), *target), (rng.uniform(0.25, 1.5), *target)]
    assert detect_gestures(moves, rng, frame_rate) == []


@pytest.mark.parametrize(
    "moves",
    [
        pytest.param([(0.3, 0, 30), (0.3, 0, 0)], id="look_sideways"),
        pytest.param([(0.35, 45, 0), (0.35, 0, 0)], id="look_at_floor"),
        pytest.param([(0.3, -15, 0), (0.3, 0, 0)], id="look_up"),
        pytest.param([(1.2, 20, 0), (1.2, 0, 0)] * 2, id="slow_pitch"),
        pytest.param([(0.9, 0, 60), (0.9, 0, -60)] * 2, id="slow_yaw"),
        pytest.param([(0.2, 3, 0), (0.2, 0, 0)] * 5, id="small_pitch_during_speech"),
    ],
)
def test_other_oscillations_trigger_no_gesture(moves):
    assert detect_gestures(moves, np.random.default_rng(0)) == []


def test_head_id_change_resets_history():
    moves = [(0.3, 15, 0), (0.3, 0, 0)]
    rng = np.random.default_rng(0)
    assert detect_gestures(moves, rng) == ["nod"]
    assert detect_gestures(moves, rng, get_head_id=lambda time: 2 if time > 1.3 else 1) == []
