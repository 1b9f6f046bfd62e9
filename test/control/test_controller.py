from dataclasses import replace

import numpy as np
import pytest
from gesture_fixtures import FIST, OPEN_PALM
from hypothesis import given
from hypothesis import strategies as st

from vv_control.observations import HandKey, HandObservation
from vv_control.supervisor import Operator
from vv_control.teleop.actions import DEFAULT_ACTIONS_PATH, Action, read_actions
from vv_control.teleop.controller import TeleopController
from vv_core.errors import InputError
from vv_hand_pose.skeleton import INDEX_TIP, THUMB_TIP, Hand

LIMITS, ACTIONS = read_actions("")
ACTIONS["overspeed"] = Action(9, -9)
FRAME_PERIOD = 1 / 30


class Simulation:
    """A controller on a simulated clock, with an operator who armed with OPEN_PALM."""

    def __init__(self, joystick=False):
        self.controller = TeleopController(LIMITS, joystick=joystick, viewpoint="facing")
        self.now = 5.0
        self._initial = HandObservation(HandKey("", ""), 0, "right", Hand(1, "right", 1, OPEN_PALM))

    def run_for(self, duration, joints=OPEN_PALM, command=""):
        """Start `command`, and return the (N, 2) output velocities."""
        operator = Operator(self._initial, replace(self._initial, hand=Hand(1, "right", 1, joints)))
        if command:
            self.controller.start_action(command, ACTIONS[command], self.now)
        velocities = []
        for _ in range(round(duration / FRAME_PERIOD)):
            self.now += FRAME_PERIOD
            velocities.append(self.controller.update_velocity(operator, self.now))
        return np.array(velocities)


def test_timed_action_ends_at_zero_velocity():
    velocities = Simulation().run_for(3, command="hit")
    assert velocities[45] == pytest.approx((0, -0.8))
    assert not velocities[-1].any()


@given(st.lists(st.sampled_from(list(ACTIONS)), min_size=1, max_size=8))
def test_velocity_and_acceleration_stay_within_limits(commands):
    simulation = Simulation()
    velocities = np.concatenate([simulation.run_for(0.7, command=command) for command in commands])
    assert (np.abs(velocities) <= (0.3, 0.8)).all()
    assert (np.abs(np.diff(velocities, axis=0)) <= np.array([0.5, 1.5]) * FRAME_PERIOD + 1e-9).all()


def test_joystick_follows_the_palm_in_the_user_frame_and_the_pinch_sets_the_gripper():
    simulation = Simulation(joystick=True)
    assert not simulation.run_for(1, OPEN_PALM + 0.02, command="run").any()
    pushed_forward = OPEN_PALM + (0, 0, -0.09)
    assert simulation.run_for(1, pushed_forward)[-1] == pytest.approx((0.15, 0))
    moved_to_users_left = OPEN_PALM + (0.15, 0, 0)
    assert simulation.run_for(1, moved_to_users_left)[-1] == pytest.approx((0, 0.8))
    pinched = OPEN_PALM.copy()
    pinched[THUMB_TIP] = pinched[INDEX_TIP] + (0.035, 0, 0)
    simulation.run_for(0.1, pinched)
    simulation.run_for(FRAME_PERIOD, FIST)
    assert simulation.controller.gripper_width == pytest.approx(0.02)


@pytest.mark.parametrize(
    ("original", "replacement", "expected_error"),
    [
        ("walk: {linear", "walk: {lineal", "'lineal'; choose from"),
        ("0.15", "fast", "linear of walk is 'fast'"),
        ("0.15", "nan", "must be a number"),
        ("0.15", "0,15", "'15'; choose from"),
        ("  angular: 0.8\n", "", "limit angular"),
        ("linear: 0.3\n", "linear: -1\n", "from 0.001 to 5 m/s"),
        ("walk:", "on:", "only arms"),
        ("{linear: 0}", "{linear: 0, service: x}", "no other keys"),
    ],
)
def test_read_actions_reports_invalid_entries(tmp_path, original, replacement, expected_error):
    path = tmp_path / "actions.yaml"
    path.write_text(DEFAULT_ACTIONS_PATH.read_text().replace(original, replacement))
    with pytest.raises(InputError, match=expected_error):
        read_actions(str(path))
