"""Turn a supervisor's operator into joint commands for one arm and its hand."""

import math
from collections.abc import Collection, Mapping

import numpy as np

from vv_control.manipulation.arm import ArmFollower, compute_camera_rotation, find_end_effector
from vv_control.manipulation.clutch import STOP_SIGN, Clutch, is_showing
from vv_control.manipulation.grip import GripFollower
from vv_control.manipulation.presets import find_preset
from vv_control.manipulation.retargeter import Retargeter
from vv_control.manipulation.robot import Robot
from vv_control.manipulation.settings import ArmSettings, ManipulationSettings
from vv_control.observations import HandObservation
from vv_control.policy import SupervisorPolicy, is_presented_palm
from vv_control.supervisor import STOP_FRAME_COUNT, Operator, Supervisor
from vv_core.errors import InputError
from vv_core.geometry import compute_geodesic_angle, compute_norm
from vv_core.settings import select_settings
from vv_hand_pose.skeleton import SIDES, Hand

ARM, FINGERS = "arm", "fingers"
MIN_ARM_JOINT_COUNT = 3  # Fewer joints before the palm are a wrist, not an arm.
JOINT_STATE_TIMEOUT = 0.25  # Seconds.
MAX_STEP_DURATION = 0.1  # Seconds of motion in one command, however late its frame is.
# The command waits for an end effector that is this far behind. Twice as far is a fault.
MAX_LAG_DISTANCE = 0.06  # Meters.
MAX_LAG_ANGLE = 0.35  # Radians.


def make_policy(settings: ManipulationSettings) -> SupervisorPolicy:
    """Return the policy under which a held palm arms, and the stop sign, not a fist, disarms."""
    up = compute_camera_rotation(settings)[2]
    is_worn = settings.viewpoint == "worn"

    def is_arming_pose(observation: HandObservation) -> bool:
        camera_up = up if observation.camera_up is None else observation.camera_up
        return is_presented_palm(observation, is_worn=is_worn, up=camera_up)

    return SupervisorPolicy(
        is_arming_pose=is_arming_pose,
        is_stop_pose=lambda observation: is_showing(observation.hand, STOP_SIGN),
        needs_commands=False,
        side="" if settings.side == "any" else settings.side,
        max_age=settings.max_age,
    )


class Manipulator:
    """One arm and its hand, either of which may be absent. Times are on a steady clock.

    Position controllers keep their last command, so commanding nothing holds the pose and the grip.

    Attributes:
        arm: Follows the wrist, or None.
        fingers: Follows the fingers, or None.
        parts: Those of the two that exist, by ARM and FINGERS.
        clutch: Decouples the operator while armed.
        measured_positions: The latest position of each of the robot's joints.
        commands: The position at which each joint is to be, since the latest arming.
    """

    def __init__(self, robot: Robot, settings: ManipulationSettings) -> None:
        """Find the parts of `robot`, or raise InputError if it has neither."""
        self.arm: ArmFollower | None = None
        self.fingers: GripFollower | None = None
        self.parts: dict[str, ArmFollower | GripFollower] = {}
        end_effector = settings.end_effector
        if settings.tips or find_preset(robot):
            retargeter = Retargeter(
                robot, settings.tips, max_finger_speed=settings.max_finger_speed
            )
            end_effector = end_effector or retargeter.palm_link
            if settings.finger_controller != "none":
                self.parts[FINGERS] = self.fingers = GripFollower(retargeter)
        if settings.arm_controller != "none":
            end_effector = end_effector or find_end_effector(robot)
            if settings.end_effector or (
                robot.count_movable_joints(end_effector) >= MIN_ARM_JOINT_COUNT
            ):
                options = select_settings(settings, ArmSettings)
                self.arm = ArmFollower(robot, **options | {"end_effector": end_effector})
                self.parts[ARM] = self.arm
        if not self.parts:
            raise InputError(
                f"found no arm and no known hand to drive in {robot.source}; "
                "set tips to its fingertip links, or end_effector to the last link of its arm"
            )
        if self.arm and self.fingers and set(self.arm.joint_names) & set(self.fingers.joint_names):
            raise InputError(f"end_effector is {end_effector!r}, which is part of a finger")
        self.clutch = Clutch()
        self.measured_positions: dict[str, float] = {}
        self._measurement_times: dict[str, float] = {}
        self.release()

    def release(self) -> None:
        """Forget the operator, after an armed period."""
        self.commands: dict[str, float] = {}
        self._engaged_parts: set[str] = set()
        self._last_stamp = self._last_step_time = -math.inf
        self._stop_frame_count = 0
        self._is_clutch_engaged = True

    def handle_joint_states(self, positions: Mapping[str, float], now: float) -> None:
        """Record measured positions. Several publishers may each give some of the joints."""
        for name, position in positions.items():
            if math.isfinite(position):
                self.measured_positions[name] = position
                self._measurement_times[name] = now

    def find_missing_joints(self, names: Collection[str], now: float) -> list[str]:
        """Return those of `names` that have no current measurement."""
        min_time = now - JOINT_STATE_TIMEOUT
        return [name for name in names if self._measurement_times.get(name, -math.inf) < min_time]

    def describe_state(self) -> str:
        """Return why the robot holds still although it is armed, or an empty string."""
        if not self._is_clutch_engaged:
            return "the clutch is released"
        reasons = (self.parts[name].hold_reason for name in sorted(self._engaged_parts))
        return "; ".join(filter(None, reasons))

    def step(
        self,
        supervisor: Supervisor,
        operator: Operator,
        now: float,
        joints_by_part: Mapping[str, Collection[str]],
    ) -> list[str]:
        """Update `commands` if the operator has a new frame. A fault disarms `supervisor`.

        Args:
            supervisor: The supervisor that has granted control.
            operator: Its current operator.
            now: The current time, in seconds.
            joints_by_part: The joints of each part's controller, for those that are connected.

        Returns:
            The parts whose commands are to be sent.
        """
        observation = operator.observation
        hand = observation.hand
        if hand is None or observation.stamp == self._last_stamp:
            return []
        # A burst of delayed frames must not move the robot faster than the limits.
        elapsed = min(
            observation.stamp - self._last_stamp, now - self._last_step_time, MAX_STEP_DURATION
        )
        self._last_stamp, self._last_step_time = observation.stamp, now
        other = supervisor.get_observation(SIDES[hand.side == SIDES[0]], now)
        other_hands = [other.hand] if other and other.hand else []
        if fault := self._find_fault(other_hands, now, joints_by_part):
            supervisor.disarm(fault)
            return []
        self.commands = self.measured_positions | self.commands
        self._is_clutch_engaged = self.clutch.update(hand, other_hands, observation.stamp)
        self._engaged_parts &= set(joints_by_part) if self._is_clutch_engaged else set()
        if not self._is_clutch_engaged:
            return []
        camera_up = observation.camera_up
        return [name for name in joints_by_part if self._step_part(name, hand, elapsed, camera_up)]

    def _step_part(
        self, name: str, hand: Hand, elapsed: float, camera_up: np.ndarray | None
    ) -> bool:
        """Engage a part or move it, and return True if it has a new command."""
        part = self.parts[name]
        if name not in self._engaged_parts:
            self._engaged_parts.add(name)
            if isinstance(part, GripFollower):
                # A controller that also has the arm's joints gets these while the grip is held.
                self.commands.update(part.engage(self.measured_positions))
            else:
                part.engage(hand, self.measured_positions, camera_up)
            elapsed = 0.0
        if isinstance(part, GripFollower):
            commands = part.follow(hand, elapsed, self.measured_positions)
        elif self._measure_lag(part) > 1:
            part.hold_reason = "the arm lags behind its command"
            return False
        else:
            commands = part.follow(hand, elapsed)
        self.commands.update(commands)
        return bool(commands)

    def _find_fault(
        self, other_hands: list[Hand], now: float, joints_by_part: Mapping[str, Collection[str]]
    ) -> str:
        """Return the reason for disarming, or an empty string."""
        has_stop_sign = any(is_showing(hand, STOP_SIGN) for hand in other_hands)
        self._stop_frame_count = self._stop_frame_count + 1 if has_stop_sign else 0
        if self._stop_frame_count >= STOP_FRAME_COUNT:
            return "the other hand showed the stop pose"
        for joint_names in joints_by_part.values():
            if missing_names := self.find_missing_joints(joint_names, now):
                return f"joint_states has no current position of {', '.join(missing_names)}"
        if self.arm and ARM in self._engaged_parts and self._measure_lag(self.arm) > 2:
            return "the arm has left its commanded pose"
        return ""

    def _measure_lag(self, arm: ArmFollower) -> float:
        """Return the offset of the measured pose from the command, as a multiple of the limit."""
        pose = arm.compute_pose(self.measured_positions)
        return max(
            compute_norm(pose[:, 3] - arm.pose[:, 3]) / MAX_LAG_DISTANCE,
            compute_geodesic_angle(pose[:, :3], arm.pose[:, :3]) / MAX_LAG_ANGLE,
        )
