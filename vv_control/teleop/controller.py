"""A mobile base's velocity for one operator. Each `now` is in seconds on a steady clock."""

import math
from collections.abc import Mapping

import numpy as np

from vv_control.hand_geometry import (
    VIEWPOINT_ROTATIONS,
    compute_finger_extension,
    compute_palm_position,
)
from vv_control.supervisor import Operator
from vv_control.teleop.actions import Action
from vv_core.mounting import remove_camera_roll
from vv_hand_pose.skeleton import Hand

MAX_STEP_DURATION = 0.1  # seconds of acceleration in one step, however late the step is
JOYSTICK_DEAD_ZONE = 0.03  # meters
JOYSTICK_FULL_SCALE = 0.15  # meters
MIN_GRIPPER_EXTENSION = 0.85  # of the middle, ring and little finger, to update the gripper
CLOSED_PINCH_DISTANCE = 0.015  # meters between the fingertips at a gripper width of zero


class TeleopController:
    """Compute limited velocities from an operator's commands or palm position.

    Attributes:
        gripper_width: Commanded width in meters, or None if there is none.
    """

    def __init__(self, limits: Mapping[str, float], *, joystick: bool, viewpoint: str) -> None:
        """Start at rest.

        Args:
            limits: The limits from `read_actions`.
            joystick: Steer by the palm position instead of by commands.
            viewpoint: A key of VIEWPOINT_ROTATIONS.
        """
        self._is_joystick = joystick
        self._optical_to_user = VIEWPOINT_ROTATIONS[viewpoint]
        self._max_velocity = np.array([limits["linear"], limits["angular"]])
        self._max_acceleration = np.array(
            [limits["linear_acceleration"], limits["angular_acceleration"]]
        )
        self._max_gripper_width = limits["gripper"]
        self.reset()

    def reset(self) -> None:
        """Return to rest, with no command."""
        self.gripper_width: float | None = None
        self._velocity = np.zeros(2)
        self._last_step_time = math.inf
        self._command_name = ""
        self._command_velocity = np.zeros(2)
        self._command_deadline = -math.inf

    def start_action(self, command_name: str, action: Action, now: float) -> None:
        """Replace the current command by one whose `action` is a velocity."""
        self._command_name = command_name
        self._command_velocity = np.clip(
            [action.linear, action.angular], -self._max_velocity, self._max_velocity
        )
        self._command_deadline = now + action.duration

    def update_velocity(self, operator: Operator, now: float) -> np.ndarray:
        """Advance the ramp, and return the (2,) velocity in m/s and yaw rate in rad/s."""
        if self._command_name and not operator.is_sustaining(self._command_name, now):
            self.reset()
        hand, initial_hand = operator.observation.hand, operator.initial_observation.hand
        if self._is_joystick and hand is not None and initial_hand is not None:
            # Subtracting first means that a change of the roll alone cannot deflect the joystick.
            offsets = hand.joints - initial_hand.joints
            upright_offsets = remove_camera_roll(offsets, operator.observation.camera_roll)
            target = self._compute_joystick_velocity(upright_offsets)
            self._update_gripper_width(hand)
        elif now < self._command_deadline:
            target = self._command_velocity
        else:
            target = np.zeros(2)
        step_duration = min(max(now - self._last_step_time, 0.0), MAX_STEP_DURATION)
        self._last_step_time = now
        max_change = self._max_acceleration * step_duration
        self._velocity = target.clip(self._velocity - max_change, self._velocity + max_change)
        return self._velocity

    def _compute_joystick_velocity(self, joint_offsets: np.ndarray) -> np.ndarray:
        """Map (21, 3) offsets since arming, in the upright optical frame, to a (2,) velocity."""
        right, forward, _ = self._optical_to_user @ compute_palm_position(joint_offsets)
        deflection = np.array([forward, -right])
        active_range = JOYSTICK_FULL_SCALE - JOYSTICK_DEAD_ZONE
        magnitude = ((np.abs(deflection) - JOYSTICK_DEAD_ZONE) / active_range).clip(0, 1)
        return np.sign(deflection) * magnitude * self._max_velocity

    def _update_gripper_width(self, hand: Hand) -> None:
        # Closing the hand to a fist must not close the gripper.
        if compute_finger_extension(hand.joints)[1:].min() > MIN_GRIPPER_EXTENSION:
            width = hand.pinch - CLOSED_PINCH_DISTANCE
            self.gripper_width = min(max(width, 0.0), self._max_gripper_width)
