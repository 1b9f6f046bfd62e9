"""The supervisor and the velocity controller against a model, over random event sequences."""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np
import pytest
from gesture_fixtures import FIST, OPEN_PALM, POINTING

from vv_control.observations import Command, HandKey, HandObservation
from vv_control.policy import SIGN_POLICY, SupervisorPolicy, is_presented_palm
from vv_control.supervisor import Supervisor
from vv_control.teleop.actions import read_actions
from vv_control.teleop.controller import TeleopController
from vv_hand_pose.skeleton import Hand

LIMITS, ACTIONS = read_actions("")
JOINTS_BY_POSE = {"on": OPEN_PALM, "off": FIST, "walk": POINTING}
FAULTS = (
    *("stall", "gap", "absence", "old", "future", "repeat", "backwards", "burst", "jump"),
    *("other_track", "other_source", "doubt", "frozen", "no_heartbeat", "off", "stop_pose"),
)
EPSILON = 1e-6


@dataclass
class Frame:
    """What the model knows of one delivered observation."""

    time: float
    stamp: float
    key: HandKey
    pose: str
    offset: float
    is_confident: bool
    is_frozen: bool


class RandomRun:
    """Feeds random events to a supervisor, and logs them for `assert_motion_is_justified`."""

    def __init__(self, seed, uses_signs):
        self.rng = np.random.default_rng(seed)
        self.uses_signs = uses_signs
        self.supervisor = Supervisor(SIGN_POLICY if uses_signs else SupervisorPolicy())
        self.controller = TeleopController(LIMITS, joystick=False, viewpoint="facing")
        self.operator = None
        self.now = 100.0
        self.stamp = 0.0
        self.key = HandKey("a", "1")
        self.offset = 0.0
        self.frames = []
        self.commands = []  # (arrival time, command)
        self.heartbeats = []  # (arrival time, stamp)
        self.moving_step_count = 0

    def run_episode(self):
        """Show a pose and give a command, with or without a fault."""
        rng = self.rng
        fault = rng.choice(FAULTS) if rng.random() < 0.4 else ""
        pose = "off" if fault == "stop_pose" else rng.choice(["on", "walk"])
        period = rng.choice([1 / 30, 0.1])
        frame_count = rng.integers(1, 24)
        command_index = rng.integers(frame_count)
        if fault == "stall":
            self.now += rng.uniform(0.1, 2)
        elif fault == "jump":
            self.offset += rng.choice([-1, 1]) * rng.uniform(0.1, 0.6)
            self.offset = np.clip(self.offset, -0.3, 0.3)
        elif fault == "other_track":
            self.key = self.key._replace(track_id=rng.choice(["1", "2"]))
        elif fault == "other_source":
            self.key = self.key._replace(source=rng.choice(["a", "b"]))
        for index in range(frame_count):
            if fault == "burst":
                self.now += period * frame_count if index == 0 else 1e-4
                self.stamp += period
            else:
                self.now += period
                age = {"old": 5.0, "future": -5.0, "backwards": 0.3}.get(fault, 0.02)
                self.stamp = self.stamp if fault == "repeat" else self.now - age
            if fault != "no_heartbeat":
                self.heartbeats.append((self.now, self.stamp))
                self.supervisor.handle_heartbeat(self.stamp, self.now, self.now)
            if fault == "absence":
                self.supervisor.handle_absence("right")
            elif fault != "gap":
                self.show_hand(pose, fault)
            if index == command_index:
                key = self.key if rng.random() < 0.8 else HandKey("a", "9")
                self.send_command(Command("off" if fault == "off" else pose, key, self.stamp))
            self.step_controller()

    def show_hand(self, pose, fault):
        is_confident, is_frozen = fault != "doubt", fault == "frozen"
        observation = HandObservation(self.key, self.stamp, is_confident=is_confident)
        if self.uses_signs:
            sign_command = pose if is_confident else ""
            observation = replace(observation, sign_command=sign_command, has_moved=not is_frozen)
        else:
            joints = JOINTS_BY_POSE[pose] + (self.offset, 0, 0) + self.rng.normal(0, 1e-3, (21, 3))
            hand = Hand(1, "right", 1.0, joints)
            has_moved = False if is_frozen else None
            observation = replace(observation, side="right", hand=hand, has_moved=has_moved)
        offset = 0.0 if self.uses_signs else self.offset
        self.frames.append(
            Frame(self.now, self.stamp, self.key, pose, offset, is_confident, is_frozen)
        )
        self.supervisor.handle_hand(observation, self.now, self.now)

    def send_command(self, command):
        self.commands.append((self.now, command))
        is_accepted = self.supervisor.handle_command(command, self.now, self.now)
        self.update_operator()
        if is_accepted:
            self.controller.start_action(command.name, ACTIONS[command.name], self.now)

    def update_operator(self):
        operator = self.supervisor.get_operator(self.now)
        if operator is not self.operator:
            self.controller.reset()
            self.operator = operator
            self.arming_time = self.now

    def step_controller(self):
        self.update_operator()
        if self.operator and self.controller.update_velocity(self.operator, self.now).any():
            self.moving_step_count += 1
            self.assert_motion_is_justified()

    def assert_motion_is_justified(self):
        """Check the documented conditions for motion against the log alone."""
        key = self.operator.observation.key
        now, arming_time = self.now, self.arming_time
        recent = [frame for frame in self.frames[-2000:] if frame.time > arming_time - 4]
        own = [frame for frame in recent if frame.key == key]
        frames = own[:1] + [new for old, new in pairwise(own) if new.stamp != old.stamp]

        # The hand held the arming pose, was live, and gave `on`.
        hold_start = max(
            frame.time for frame in frames if frame.time <= arming_time - 0.5 + EPSILON
        )
        frames_since_hold = [frame for frame in frames if frame.time >= hold_start]
        hold = [frame for frame in frames_since_hold if frame.time <= arming_time]
        assert all(frame.pose == "on" for frame in hold if frame.is_confident)
        assert any(not frame.is_frozen for frame in frames if frame.time <= arming_time)
        commands = [(time, command) for time, command in self.commands if command.key == key]
        assert any(command.name == "on" and time <= arming_time for time, command in commands)

        # Since then, its images have been fresh, in order, and continuous in time and space.
        assert all(abs(frame.time - frame.stamp) <= 0.5 for frame in frames_since_hold)
        assert now - frames[-1].time < 0.25
        for old, new in pairwise(frames_since_hold):
            assert 0 < new.stamp - old.stamp < 0.25
            assert new.time - old.time < 0.25
            assert abs(new.offset - old.offset) < 0.21
            is_visible = new.is_confident and old.is_confident
            assert not (old.pose == new.pose == "off" and (is_visible or not self.uses_signs))
        evidence = [frame for frame in frames if frame.is_confident]
        if self.uses_signs:
            evidence = [frame for frame in evidence if frame.pose == "walk"]
        assert now - evidence[-1].time < 0.25

        # The command is its own and is fresh, nobody said `off`, and the command node is alive.
        assert any(
            command.name == "walk" and time >= arming_time and abs(time - command.stamp) <= 0.5
            for time, command in commands
        )
        assert all(command.name != "off" or time < arming_time for time, command in self.commands)
        assert any(
            now - time < 0.25 and abs(time - stamp) <= 0.5 for time, stamp in self.heartbeats[-99:]
        )


@pytest.mark.parametrize("uses_signs", [False, True])
@pytest.mark.parametrize("seed", range(3))
def test_nonzero_velocity_implies_continuous_evidence_of_the_arming_hand(seed, uses_signs):
    run = RandomRun(seed, uses_signs)
    for _ in range(500):
        run.run_episode()
    assert run.moving_step_count > 100


def hold_hand(supervisor, start_time, joints, side="right"):
    """Show `joints` for a second, and return the operator."""
    rng = np.random.default_rng(0)
    for now in start_time + np.arange(30) / 30:
        hand = Hand(1, side, 1.0, joints + rng.normal(0, 1e-3, joints.shape))
        supervisor.handle_hand(HandObservation(HandKey("a", side), now, side, hand), now, now)
    return supervisor.get_operator(now)


def test_policy_without_commands_arms_one_side_and_needs_a_release_to_arm_again():
    policy = SupervisorPolicy(needs_commands=False, side="right", is_stop_pose=lambda _: False)
    supervisor = Supervisor(policy)
    assert hold_hand(supervisor, 0, OPEN_PALM * (-1, 1, 1), "left") is None
    assert supervisor.get_observation("left", 1).side == "left"
    operator = hold_hand(supervisor, 1, OPEN_PALM)
    assert operator is not None
    assert hold_hand(supervisor, 2, FIST) is operator
    supervisor.disarm("a fault")
    assert hold_hand(supervisor, 3, OPEN_PALM) is None
    assert hold_hand(supervisor, 4, FIST) is None
    assert hold_hand(supervisor, 5, OPEN_PALM) not in (None, operator)


@pytest.mark.parametrize(("side", "mirror"), [("right", (1, 1, 1)), ("left", (-1, 1, 1))])
def test_only_a_worn_camera_accepts_the_back_of_the_hand(side, mirror):
    def observe(joints):
        return HandObservation(HandKey("", ""), 0, side, Hand(1, side, 1.0, joints * mirror))

    assert is_presented_palm(observe(OPEN_PALM))
    back = observe(OPEN_PALM * (-1, 1, -1) + (0, 0, 1.4))
    assert not is_presented_palm(back)
    assert is_presented_palm(back, is_worn=True)


@pytest.mark.parametrize(("new_image_interval", "is_armed"), [(3, True), (8, False)])
def test_camera_that_repeats_one_image_under_new_stamps_disarms(new_image_interval, is_armed):
    supervisor = Supervisor(SupervisorPolicy(needs_commands=False))
    hand = Hand(1, "right", 1.0, OPEN_PALM)
    for index in range(60):
        now = index / 30
        is_repeated = index >= 30 and index % new_image_interval > 0
        observation = HandObservation(
            HandKey("a", "1"), now, "right", hand, has_moved=True, is_repeated=is_repeated
        )
        supervisor.handle_hand(observation, now, now)
        assert index != 30 or supervisor.get_operator(now)
    assert bool(supervisor.get_operator(now)) == is_armed
