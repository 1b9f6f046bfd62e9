"""Finger retargeting, on generated hands and on published ones."""

import json
from dataclasses import replace
from functools import cache
from itertools import permutations

import numpy as np
import pytest
from helpers import require_real_recording, run_vv
from hypothesis import given
from hypothesis import strategies as st
from manipulation_fixtures import FIST, FRAME_PERIOD, OPEN, STOP, make_hand, make_pinch
from scipy.optimize import lsq_linear

from vv_control.manipulation import Retargeter, Robot
from vv_core.kinematics import solve_bounded_step
from vv_hand_pose import Hand
from vv_sim.robots import UrdfBuilder, make_hand_models

MODELS = make_hand_models()
HUMANOID_MODELS = [name for name in MODELS if "fingers" in name]


@cache
def load_retargeter(name):
    urdf, tips = MODELS[name]
    return Retargeter(Robot(urdf), tips)


def settle(retargeter, *hands):
    """Show each hand for a second, and return the last positions."""
    retargeter.reset()
    return [retargeter.retarget(hand) for hand in hands for _ in range(30)][-1]


def measure_gaps(retargeter, positions):
    tips = retargeter.compute_fingertips(positions)
    return np.linalg.norm(tips[:, None] - tips, axis=2)


@pytest.mark.parametrize("name", HUMANOID_MODELS)
def test_side_is_derived_from_the_model(name):
    assert load_retargeter(name).side == ("left" if "left" in name else "right")


@pytest.mark.parametrize("name", MODELS)
def test_pinch_closes_and_opens(name):
    retargeter = load_retargeter(name)
    open_gaps = measure_gaps(retargeter, settle(retargeter, make_hand(OPEN)))[0]
    reachable_count = 2 if "coupled" in name or "claw" in name else min(len(open_gaps), 4)
    for finger in range(1, reachable_count):
        pinch = make_hand(make_pinch(finger))
        gaps = measure_gaps(retargeter, settle(retargeter, make_hand(OPEN), pinch))[0]
        assert gaps[finger] < 0.12 * open_gaps[finger]
        gaps = measure_gaps(retargeter, settle(retargeter, pinch, make_hand(OPEN)))[0]
        assert gaps == pytest.approx(open_gaps, rel=0.1)


@pytest.mark.parametrize("name", HUMANOID_MODELS)
def test_abrupt_changes_of_pose_trap_no_finger(name):
    retargeter = load_retargeter(name)
    hands = [make_hand(pose) for pose in (OPEN, FIST, make_pinch(1), make_pinch(2), STOP)]
    for start, end in permutations(hands, 2):
        tips = retargeter.compute_fingertips(settle(retargeter, start, end))
        expected = retargeter.compute_fingertips(retargeter.solve_pose(end))
        size = np.linalg.norm(expected, axis=1).max()
        assert np.linalg.norm(tips - expected, axis=1).max() < 0.25 * size


def test_claw_follows_the_opening_of_a_real_spread_hand():
    labels = np.load(require_real_recording("cvar_p5") / "labels.npz")["hand_joints"]
    hands = [Hand(0, "right", 1.0, joints) for joints in labels.astype(float)]
    retargeter = load_retargeter("three-finger claw")
    retargeter.reset()
    gaps = [measure_gaps(retargeter, retargeter.retarget(hand))[0, 1] for hand in hands]
    assert np.corrcoef([hand.pinch for hand in hands], gaps)[0, 1] > 0.85


def test_result_ignores_the_pose_side_and_size_of_the_human_hand():
    retargeter = load_retargeter("five fingers")
    expected = retargeter.solve_pose(make_hand(FIST))
    hand = make_hand(0.8 * FIST, (0.1, 0.2, 0.3), (1, -2, 0.5), "left")
    assert retargeter.solve_pose(hand) == pytest.approx(expected, abs=1e-3)


def test_hand_whose_zero_position_is_closed_opens():
    builder = UrdfBuilder()
    tips = builder.add_hand(is_coupled=True)
    robot = Robot(builder.to_xml())
    for finger in ("index", "middle", "ring", "little"):
        joint = robot.joints[f"{finger}_base"]
        joint.origin[:3, :3] = [[0, 0, 1], [0, 1, 0], [-1, 0, 0]]
        joint.limit.lower, joint.limit.upper = -np.pi / 2, 0
        for name in ("middle", "end"):
            mimic = robot.joints[f"{finger}_{name}"].mimic
            mimic.offset = mimic.multiplier * np.pi / 2
    retargeter = Retargeter(robot, tips)
    assert retargeter.side == "right"
    assert retargeter.solve_pose(make_hand(OPEN))["index_base"] < -1.3
    assert retargeter.solve_pose(make_hand(FIST))["index_base"] > -0.5


@pytest.mark.parametrize("name", MODELS)
def test_random_hands_stay_within_the_limits_and_keep_the_tips_apart(name):
    retargeter, rng = load_retargeter(name), np.random.default_rng(1)
    joints = Robot(MODELS[name][0]).joints
    limits = [joints[joint].limit for joint in retargeter.joint_names]
    previous = settle(retargeter, make_hand(OPEN))
    open_gap = measure_gaps(retargeter, previous)[0, 1]
    for index in range(300):
        if index % 15 == 0:
            pose = make_pinch(rng.integers(1, 5))
            pose[[4, 8, 12, 16, 20]] = pose[rng.choice([4, 8, 12, 16, 20], 5)]  # Tips coincide.
        positions = retargeter.retarget(make_hand(pose + rng.normal(0, 0.002, pose.shape)))
        for joint, limit in zip(retargeter.joint_names, limits, strict=True):
            assert limit.lower <= positions[joint] <= limit.upper
            assert abs(positions[joint] - previous[joint]) <= limit.velocity * FRAME_PERIOD + 1e-9
        gaps = measure_gaps(retargeter, positions)
        assert "gripper" in name or np.sort(gaps)[:, 1].min() > 0.03 * open_gap
        previous = positions


def test_jaws_that_could_cross_stop_where_they_meet():
    positions = settle(load_retargeter("pivoting gripper"), make_hand(make_pinch(1)))
    assert positions["jaw"] == pytest.approx(np.arcsin(0.045 / 0.08), abs=0.005)


@pytest.mark.parametrize("fault", ["confidence", "nan"])
def test_unseen_finger_holds_while_the_others_move(fault):
    retargeter = load_retargeter("five fingers")
    start = settle(retargeter, make_hand(OPEN))
    fist = make_hand(FIST)
    if fault == "nan":
        fist.joints[6:9] = np.nan
    else:
        fist.joint_confidence[6:9] = 0.4
    end = [retargeter.retarget(fist) for _ in range(30)][-1]
    assert all(end[name] == start[name] for name in start if name.startswith("index"))
    assert end["middle_base"] > 1


@pytest.mark.parametrize("name", ["five fingers", "parallel gripper"])
@pytest.mark.parametrize("value", [0, np.nan, np.inf])
def test_degenerate_hand_moves_nothing(name, value):
    retargeter = load_retargeter(name)
    start = settle(retargeter, make_hand(FIST))
    assert retargeter.retarget(replace(make_hand(OPEN), joints=np.full((21, 3), value))) == start


@given(st.integers(0, 2**32 - 1))
def test_bounded_step_is_feasible_and_lowers_the_cost(seed):
    rng = np.random.default_rng(seed)
    matrix, residual = rng.normal(size=(9, 6)), rng.normal(size=9)
    hessian, gradient = matrix.T @ matrix, matrix.T @ residual
    lower, upper = -rng.uniform(0, 0.3, 6), rng.uniform(0, 0.3, 6)
    step = solve_bounded_step(hessian, gradient, lower, upper)
    assert (lower <= step).all() and (step <= upper).all()
    assert np.linalg.norm(matrix @ step + residual) < np.linalg.norm(residual)
    free_step = solve_bounded_step(hessian, gradient, np.full(6, -1e9), np.full(6, 1e9))
    assert free_step == pytest.approx(lsq_linear(matrix, -residual).x)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("name", ["allegro", "leap", "shadow", "inspire"])
def test_published_hand_needs_no_tips_and_pinches(name, side):
    directory = require_real_recording(f"{name}_hand", "robots")
    retargeter = Retargeter(directory / f"{name}_hand_{side}.urdf")
    assert retargeter.side == side
    for finger in (1, 2)[: 1 if name == "inspire" else 2]:
        positions = settle(retargeter, make_hand(OPEN), *[make_hand(make_pinch(finger))] * 4)
        assert measure_gaps(retargeter, positions)[0, finger] < 0.015


def test_command_prints_a_line_for_each_frame_with_a_hand(tmp_path):
    urdf, tips = MODELS["parallel gripper"]
    (tmp_path / "gripper.urdf").write_text(urdf)
    lines = []
    for frame, pose, confidence in (
        (5, OPEN, 1),
        (6, None, 1),
        (7, make_pinch(1), 1),
        (9, OPEN, 0),
    ):
        hands = []
        if pose is not None:
            joints = make_hand(pose).joints.tolist()
            hands = [{"side": "right", "joints": joints, "joint_confidence": [confidence] * 21}]
        lines.append(json.dumps({"frame": frame, "stamp": frame, "hands": hands}))
    (tmp_path / "hands.jsonl").write_text("\n".join(lines))
    options = ("--urdf", tmp_path / "gripper.urdf", "--tips", ",".join(tips))
    output = run_vv("run", "retarget", tmp_path / "hands.jsonl", *options).stdout
    records = [json.loads(line) for line in output.splitlines()]
    assert [list(record) for record in records] == [["frame", "stamp", "ms", "joints"]] * 3
    assert [record["frame"] for record in records] == [5, 7, 9]
    assert [record["joints"]["jaw"] for record in records] == pytest.approx([0.04, 0, 0], abs=0.003)
