"""The arm, the clutch and the grip under the supervisor, on a simulated clock."""

import numpy as np
import pytest
from manipulation_fixtures import (
    CLUTCH,
    FIST,
    OPEN,
    STOP,
    Session,
    make_hand,
    make_pinch,
    run_random_session,
)
from scipy.spatial.transform import Rotation

from vv_control.manipulation import Robot
from vv_control.manipulation.settings import ManipulationSettings
from vv_core.errors import InputError
from vv_sim.robots import ARM_HOME, UrdfBuilder, Y, Z

ORIGIN = (0, 0, 0)


def make_arm_session(home=ARM_HOME, **settings):
    builder = UrdfBuilder()
    builder.add_arm()
    session = Session(Robot(builder.to_xml()), home, **settings)
    session.hold(make_hand(OPEN))
    return session


@pytest.fixture
def session():
    session = Session()
    assert session.hold(make_hand(OPEN))
    return session


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, (0.06, 0.02, 0.04)),  # Forward, to the operator's left, and up.
        ({"scale": 0.5}, (0.03, 0.01, 0.02)),
        ({"viewpoint": "worn"}, (-0.06, -0.02, 0.04)),
        ({"operator_yaw": np.pi / 2}, (-0.02, 0.06, 0.04)),
        ({"camera_pitch": np.pi / 2}, (-0.04, 0.02, 0.06)),
        ({"camera_roll": np.pi / 2}, (0.06, 0.04, -0.02)),
    ],
)
def test_translation_is_scaled_and_rotated_into_the_base_frame(settings, expected):
    session = make_arm_session(**settings)
    start = session.get_position()
    session.move(OPEN, ORIGIN, (0.02, -0.04, -0.06))
    assert session.get_position() - start == pytest.approx(expected, abs=0.001)


def test_rotation_is_about_the_end_effector():
    session = make_arm_session()
    arm = session.manipulator.arm
    start = arm.pose
    session.hold(make_hand(OPEN, rotation_vector=(0, -0.4, 0)), duration=1.5)
    rotation = Rotation.from_matrix(arm.pose[:, :3] @ start[:, :3].T)
    assert rotation.as_rotvec() == pytest.approx((0, 0, 0.4), abs=0.005)
    assert arm.pose[:, 3] == pytest.approx(start[:, 3], abs=0.001)


def test_arm_with_four_joints_follows_the_position():
    builder, link = UrdfBuilder(), "base_link"
    for index, axis in enumerate((Z, Y, Y, Y)):
        link = builder.add_joint(f"joint{index}", link, 0.15 * Z, axis, (-2, 2))
    builder.add_joint("tool", link, 0.08 * Z)
    session = Session(Robot(builder.to_xml()), {"joint1": 0.3, "joint2": 1.3, "joint3": 0.5})
    session.hold(make_hand(OPEN))
    start = session.get_position()
    session.move(OPEN, ORIGIN, (0.05, -0.03, 0))
    assert session.get_position() - start == pytest.approx((0, 0.05, 0.03), abs=0.001)


def test_workspace_stops_one_axis_and_lets_the_others_slide():
    session = make_arm_session(workspace="-1,-0.05,0,1,0.05,1")
    start = session.get_position()
    session.move(OPEN, ORIGIN, (0.2, -0.05, 0))
    assert session.get_position() - start == pytest.approx((0, 0.05, 0.05), abs=0.001)


def test_arm_that_starts_outside_the_workspace_does_not_move_by_itself():
    session = make_arm_session(workspace="-1,0.3,0,1,0.5,1")
    session.hold(make_hand(OPEN))
    assert session.positions == pytest.approx(ARM_HOME, abs=1e-6)
    session.move(OPEN, ORIGIN, (-0.1, 0, 0))
    assert session.get_position()[1] == pytest.approx(0, abs=0.001)


def test_arm_holds_still_out_of_reach_and_returns():
    session = make_arm_session(scale=3.0)
    start = session.get_position()
    held = session.move(OPEN, ORIGIN, (0, 0, -0.2), duration=3)
    assert session.manipulator.describe_state()
    assert session.move(OPEN, (0, 0, -0.2), (0, 0, -0.3)) == held
    session.move(OPEN, (0, 0, -0.3), ORIGIN, duration=4)
    assert session.get_position() == pytest.approx(start, abs=0.002)


def test_arm_does_not_spin_at_a_wrist_singularity():
    home = ARM_HOME | {"wrist_pitch": 0.0}
    session = make_arm_session(home)
    session.hold(make_hand(OPEN, rotation_vector=(0, 0.5, 0)), duration=2)
    assert session.positions == pytest.approx(home, abs=0.01)


def test_fist_grasps_and_does_not_stop(session):
    assert session.hold(make_hand(FIST))["middle_base"] > 1


@pytest.mark.parametrize("side", ["right", "left"])
def test_stop_sign_of_either_hand_disarms_in_two_frames(session, side):
    hands = [make_hand(STOP, side=side), *[make_hand(OPEN)] * (side == "left")]
    session.step(*hands)
    assert not session.step(*hands)
    assert not session.is_armed


def test_clutch_sign_of_the_other_hand_holds_the_pose_and_the_grip(session):
    session.move(FIST, ORIGIN, (0.05, 0, 0))
    positions, start = dict(session.targets), session.get_position()
    session.move(OPEN, (0.05, 0, 0), (-0.1, 0, 0), make_hand(CLUTCH, (0.3, 0, 0), side="left"))
    assert session.targets == positions
    session.hold(make_hand(OPEN, (-0.1, 0, 0)))
    session.move(OPEN, (-0.1, 0, 0), (-0.05, 0, 0))
    assert session.get_position() - start == pytest.approx((0, 0.05, 0), abs=0.001)
    assert session.targets["middle_base"] == positions["middle_base"]


def test_clutch_stays_released_while_the_wrist_moves(session):
    session.step(make_hand(CLUTCH))
    assert not any(session.step(make_hand(OPEN, (0.005 * i, 0, 0))) for i in range(40))


def test_grip_survives_rearming_until_the_operator_matches_it(session):
    pinch = make_hand(make_pinch(1))
    grip = session.hold(pinch)["index_base"]
    session.hold(duration=0.4)
    assert not session.is_armed
    assert "index_base" not in session.hold(make_hand(OPEN), duration=1.5)
    assert "take over" in session.manipulator.describe_state()
    assert session.hold(pinch)["index_base"] == pytest.approx(grip, abs=0.05)
    assert session.hold(make_hand(OPEN))["index_base"] < grip - 0.4


def test_grip_on_an_object_keeps_its_force_after_rearming(session):
    session.response = 0.0  # The fingers are blocked.
    grip = session.hold(make_hand(FIST))["index_base"]
    session.hold(duration=0.4)
    session.hold(make_hand(OPEN))
    assert session.is_armed
    assert (
        session.manipulator.commands["index_base"] == grip > session.positions["index_base"] + 0.5
    )


def test_nothing_is_sent_without_joint_states():
    session = Session()
    session.has_joint_states = False
    assert not any(session.step(make_hand(OPEN)) for _ in range(40))
    assert "joint_states" in session.supervisor.disarm_reason


def test_command_waits_for_a_blocked_arm_and_a_displaced_one_disarms(session):
    session.response = 0.0
    session.move(OPEN, ORIGIN, (0.2, 0, 0))
    assert np.linalg.norm(session.manipulator.arm.pose[:, 3] - session.get_position()) < 0.07
    session.positions["shoulder_yaw"] -= 0.5
    assert not session.step(make_hand(OPEN, (0.2, 0, 0)))
    assert not session.is_armed


def test_random_input_breaks_no_limit():
    counts = run_random_session(120, 0)
    assert counts["commands"] > 1000 and counts["meters moved"] > 2
    assert counts["limit violations"] == counts["jumps"] == counts["unauthorized commands"] == 0


@pytest.mark.parametrize(
    "settings",
    [
        {"max_speed": 1e308},
        {"scale": float("nan")},
        {"workspace": "0,0,0,1,1"},
        {"workspace": "0,0,0,1,1,-1"},
        {"arm_controller": "servo"},
        {"max_age": 100.0},
    ],
)
def test_invalid_setting_is_named(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        ManipulationSettings(**settings)
