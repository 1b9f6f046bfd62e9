"""Human hand poses, a robot, and a session of random input for the manipulation tests."""

from collections import Counter

import numpy as np
from scipy.spatial.transform import Rotation

from vv_control.manipulation.human_hand import make_mean_hand
from vv_control.manipulation.manipulator import ARM, MAX_STEP_DURATION, Manipulator, make_policy
from vv_control.manipulation.robot import Robot
from vv_control.manipulation.settings import ManipulationSettings
from vv_control.observations import HandKey, HandObservation
from vv_control.supervisor import Supervisor
from vv_hand_pose.skeleton import Hand
from vv_sim.robots import ARM_HOME, UrdfBuilder

FRAME_PERIOD = 1 / 30  # seconds
# The axes of a right palm that faces the camera with its fingers up, and its wrist in meters.
PRESENTED_AXES = np.array([[0.0, 1, 0], [-1, 0, 0], [0, 0, 1]])
WRIST_POSITION = np.array([0.0, 0.05, 0.7])
STRAIGHT, CURLED = (0, 0, 0), (80, 100, 55)
TUCKED_THUMB = (20, 40, 40, 30)
# (21, 3) right hands in the palm frame.
OPEN = make_mean_hand((50, 15, 0, 0), np.array(STRAIGHT))
FIST = make_mean_hand((35, 15, 30, 40), np.array(CURLED))
CLUTCH = make_mean_hand(TUCKED_THUMB, np.array([STRAIGHT, STRAIGHT, CURLED, CURLED]))
STOP = make_mean_hand(TUCKED_THUMB, np.array([STRAIGHT, CURLED, CURLED, STRAIGHT]))


def make_pinch(finger):
    """Return a hand whose thumb is 12 mm from the tip of `finger`, from 1 to 4."""
    flexions = np.full((4, 3), 10)
    flexions[finger - 1] = (45, 60, 30) if finger < 3 else (60, 50, 30)
    joints = make_mean_hand((35 - 10 * finger, 40, 15, 15), flexions)
    offset = joints[4 + 4 * finger] + (-0.012, 0, 0) - joints[4]
    joints[2:5] += np.outer([1 / 3, 2 / 3, 1], offset)
    return joints


def make_hand(pose, offset=(0, 0, 0), rotation_vector=(0, 0, 0), side="right"):
    """Present `pose` to the camera, moved and rotated about the wrist in the optical frame."""
    joints = pose @ PRESENTED_AXES.T * (-1 if side == "left" else 1, 1, 1)
    joints = Rotation.from_rotvec(rotation_vector).apply(joints) + WRIST_POSITION + offset
    return Hand(0, side, 1.0, joints)


def make_robot_urdf():
    """Return the URDF of an arm with a five-fingered hand, and its `tips` setting."""
    builder = UrdfBuilder()
    tips = builder.add_hand(builder.add_arm())
    return builder.to_xml(), ",".join(tips)


class Session:
    """A supervisor, a manipulator and a robot that follows its commands, on a simulated clock."""

    def __init__(self, robot=None, home=ARM_HOME, **settings):
        if robot is None:
            urdf, settings["tips"] = make_robot_urdf()
            robot = Robot(urdf)
        self.settings = ManipulationSettings(**settings)
        self.manipulator = Manipulator(robot, self.settings)
        self.supervisor = Supervisor(make_policy(self.settings))
        self.joints_by_part = {
            name: part.joint_names for name, part in self.manipulator.parts.items()
        }
        names = [name for names in self.joints_by_part.values() for name in names]
        self.positions = dict.fromkeys(names, 0.0) | home
        self.now = 100.0
        self.has_joint_states = True
        self.response = 1.0  # The fraction of its error that the robot corrects in each frame.
        self.targets = dict(self.positions)
        self._operator = None
        self._rng = np.random.default_rng(0)

    def step(self, *hands, period=FRAME_PERIOD, age=0.0):
        """Process one frame, and return the commands that were sent."""
        self.now += period
        for name, target in self.targets.items():
            self.positions[name] += self.response * (target - self.positions[name])
        if self.has_joint_states:
            self.manipulator.handle_joint_states(self.positions, self.now)
        for hand in hands:
            key = HandKey("test", f"{hand.side}{hand.id}")
            is_confident = hand.confidence >= 0.5
            observation = HandObservation(
                key, self.now - age, hand.side, hand, is_confident=is_confident, has_moved=True
            )
            self.supervisor.handle_hand(observation, self.now, self.now)
        operator = self.supervisor.get_operator(self.now)
        if operator is not self._operator:
            self.manipulator.release()
            self._operator = operator
        if operator is None:
            return {}
        parts = self.manipulator.step(self.supervisor, operator, self.now, self.joints_by_part)
        commands = self.manipulator.commands
        sent = {name: commands[name] for part in parts for name in self.joints_by_part[part]}
        self.targets.update(sent)
        return sent

    def hold(self, *hands, duration=0.8):
        """Repeat a frame, and return the commands of the last one."""
        return [self.step(*hands) for _ in range(round(duration / FRAME_PERIOD))][-1]

    def move(self, pose, start, end, *other_hands, duration=1.0):
        """Move the wrist between two offsets, then rest."""
        for offset in np.linspace(start, end, round(duration / FRAME_PERIOD)):
            self.step(make_hand(pose, offset), *other_hands)
        return self.hold(make_hand(pose, end), *other_hands, duration=0.6)

    @property
    def is_armed(self):
        return self.supervisor.get_operator(self.now) is not None

    def get_position(self):
        """Return the end effector's (3,) measured position."""
        return self.manipulator.arm.compute_pose(self.positions)[:, 3]


class CommandChecker:
    """Counts the commands of a session that break a limit, using the URDF's own values."""

    def __init__(self, session, robot):
        self.counts = Counter()
        self._session = session
        self._robot = robot
        self._last_commands = {}
        self._last_times = {}

    def check_commands(self, commands, is_allowed):
        session, counts = self._session, self.counts
        counts["frames"] += 1
        if not commands:
            return
        counts["commands"] += 1
        counts["unauthorized commands"] += not (is_allowed and session.is_armed)
        for part, names in session.joints_by_part.items():
            if names[0] not in commands:
                continue
            elapsed = min(session.now - self._last_times.get(part, 0), MAX_STEP_DURATION)
            is_holding = all(commands[name] == session.positions[name] for name in names)
            previous = session.positions | self._last_commands
            for name in names:
                limit = self._robot.joints[name].limit
                speed = min(limit.velocity, session.settings.max_joint_speed if part == ARM else 99)
                step = abs(commands[name] - previous[name])
                counts["limit violations"] += not limit.lower <= commands[name] <= limit.upper
                counts["jumps"] += not (is_holding or step <= speed * elapsed + 1e-9)
            if part == ARM:
                start, end = (session.manipulator.arm.compute_pose(q) for q in (previous, commands))
                lower, upper = session.settings.parse_workspace()
                distance = 0 if is_holding else np.linalg.norm(end[:, 3] - start[:, 3])
                counts["limit violations"] += bool(any(end[:, 3] < lower) or any(end[:, 3] > upper))
                counts["jumps"] += not distance <= session.settings.max_speed * elapsed + 1e-9
                counts["meters moved"] += float(distance)
            self._last_times[part] = session.now
        self._last_commands.update(commands)


def run_random_session(duration, seed):
    """Feed `duration` seconds of random operators and faults to a session; return the counts."""
    rng = np.random.default_rng(seed)
    urdf, tips = make_robot_urdf()
    robot = Robot(urdf)
    session = Session(robot, tips=tips, workspace="-0.3,-0.5,0.15,0.7,0.5,0.8")
    checker = CommandChecker(session, robot)
    poses = [OPEN, FIST, CLUTCH, *map(make_pinch, range(1, 5))]
    faults = ["absent", "stale", "doubtful", "no joint states", "pedal", "stop", "jump", "blocked"]
    events = ["move"] * 14 + ["noise", "burst", "slow", "hidden", *faults]
    state, pose = np.zeros(6), OPEN  # The offset and the rotation vector.
    end_time = session.now + duration
    while session.now < end_time:
        event = rng.choice(events) if session.is_armed or rng.random() < 0.3 else "present"
        end_state = np.r_[rng.uniform(-0.4, 0.4, 3), rng.normal(0, 0.6, 3)]
        end_pose = STOP if event == "stop" else poses[rng.integers(len(poses))]
        if event == "present":
            state, pose = np.r_[rng.uniform(-0.15, 0.15, 3), 0, 0, 0], OPEN
            end_state, end_pose = state, pose
        elif event == "jump":
            state = end_state
        session.has_joint_states = event != "no joint states"
        session.manipulator.clutch.is_pedal_engaged = event != "pedal"
        session.response = 0.0 if event == "blocked" else rng.uniform(0.3, 1)
        start_time = session.now
        for fraction in np.linspace(0, 1, rng.integers(20, 90)):
            blended_state = state + fraction * (end_state - state)
            blended_pose = pose + min(3 * fraction, 1) * (end_pose - pose)
            joints = make_hand(blended_pose, blended_state[:3], blended_state[3:]).joints
            joints += rng.normal(0, 0.02 if event == "noise" else 0.001, joints.shape)
            joint_confidence = rng.random(21) if event == "hidden" else np.ones(21)
            hand = Hand(0, "right", 0.2 if event == "doubtful" else 1.0, joints, joint_confidence)
            period = FRAME_PERIOD * {"burst": 0.03, "slow": rng.uniform(1, 7)}.get(event, 1)
            hands = [] if event == "absent" else [hand]
            commands = session.step(*hands, period=period, age=5.0 * (event == "stale"))
            is_forbidden = event in ("absent", "stale", "doubtful", "pedal") or (
                event == "no joint states" and session.now - start_time > 0.3
            )
            checker.check_commands(commands, not is_forbidden)
        state, pose = end_state, end_pose
    return checker.counts
