"""Retarget a tracked hand to the joints of any robot hand or gripper."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from vv_control.manipulation.dexterous_hand import DexterousHand
from vv_control.manipulation.fingertips import Fingertips
from vv_control.manipulation.gripper import Gripper, is_gripper
from vv_control.manipulation.human_hand import find_seen_fingers, normalize_hand
from vv_control.manipulation.presets import resolve_tips
from vv_control.manipulation.robot import Robot
from vv_control.manipulation.settings import DEFAULT_FINGER_SPEED, validate_range
from vv_core.clock import DEFAULT_FRAME_PERIOD
from vv_core.errors import InputError, validate_choice
from vv_hand_pose.skeleton import JOINT_COUNT, SIDES, Hand

PRISMATIC_SPEED_RATIO = 0.03  # The speed limit in m/s for each rad/s of `max_finger_speed`.


class Retargeter:
    """Computes a robot hand's joint positions for each frame of a human hand of either side.

    Attributes:
        tips: The F fingertip links, thumb first.
        joint_names: The V actuated joints, in the order of the URDF.
        palm_link: The link from which all the fingers descend.
        side: The side of the robot hand: "left", "right", or empty for a gripper.
        velocity_limits: (V,) in rad/s or m/s.
    """

    def __init__(
        self,
        urdf: str | Path | Robot,
        tips: str | Sequence[str] = "",
        *,
        max_finger_speed: float = DEFAULT_FINGER_SPEED,
    ) -> None:
        """Derive the palm's frame and the scale from the model.

        Args:
            urdf: The path of a URDF file, or a parsed model.
            tips: Two to five fingertip links, thumb first, or a preset. By default, the preset
                whose links the model has.
            max_finger_speed: Limit in rad/s, for joints whose URDF allows more.

        Raises:
            InputError: The URDF or an argument is invalid.
        """
        validate_range("max_finger_speed", max_finger_speed)
        robot = urdf if isinstance(urdf, Robot) else Robot.from_file(urdf)
        self.tips = resolve_tips(robot, tips)
        self._fingertips = fingertips = Fingertips(robot, self.tips)
        self._mapping = Gripper(fingertips) if is_gripper(fingertips) else DexterousHand(fingertips)
        mechanism = fingertips.mechanism
        self.joint_names = mechanism.joint_names
        self.palm_link = fingertips.palm_link
        self.side = self._mapping.side
        speeds = max_finger_speed * np.where(mechanism.is_prismatic, PRISMATIC_SPEED_RATIO, 1.0)
        self.velocity_limits = np.minimum(mechanism.velocity_limits, speeds)
        self._positions: np.ndarray | None = None
        self._last_stamp = math.nan
        normalize_hand(
            np.zeros((JOINT_COUNT, 3)), False
        )  # Loads the kernel before the first frame.

    def reset(self, positions: Mapping[str, float] | None = None) -> None:
        """Continue from the robot's measured `positions`, or else treat the next frame as first."""
        self._positions = None if positions is None else self._to_array(positions)
        self._last_stamp = math.nan

    def retarget(self, hand: Hand, stamp: float | None = None) -> dict[str, float]:
        """Return the position of each actuated joint by name, in radians or meters.

        Args:
            hand: The human hand. A finger that is unseen or not finite keeps its position.
            stamp: The frame's time in seconds, for the velocity limits. Without one, or if it
                runs backwards, frames are 1/30 s apart.

        Raises:
            InputError: `hand` does not have 21 joints and a valid side.
        """
        stamp = math.nan if stamp is None else stamp
        elapsed = stamp - self._last_stamp
        self._last_stamp = stamp
        return self.advance(hand, elapsed if 0 <= elapsed < math.inf else DEFAULT_FRAME_PERIOD)

    def advance(self, hand: Hand, elapsed: float) -> dict[str, float]:
        """Do the same as `retarget`, given the seconds for which the joints may move."""
        self._positions = self._solve_positions(hand, self._positions, elapsed)
        return dict(zip(self.joint_names, self._positions.tolist(), strict=True))

    def solve_pose(self, hand: Hand) -> dict[str, float]:
        """Return the joint positions for `hand` alone, with no velocity limit and no state."""
        positions = self._solve_positions(hand, None, 0.0)
        return dict(zip(self.joint_names, positions.tolist(), strict=True))

    def compute_fingertips(self, positions: Mapping[str, float]) -> np.ndarray:
        """Return the robot's (F, 3) fingertips in the frame of `palm_link`, in meters."""
        return self._fingertips.compute_positions(self._to_array(positions))

    def _to_array(self, positions: Mapping[str, float]) -> np.ndarray:
        return np.array([positions[name] for name in self.joint_names], float)

    def _solve_positions(
        self, hand: Hand, previous: np.ndarray | None, elapsed: float
    ) -> np.ndarray:
        """Return (V,) positions that the robot can reach from `previous` in `elapsed` seconds."""
        joints = np.ascontiguousarray(hand.joints, float)
        if joints.shape != (JOINT_COUNT, 3):
            raise InputError(f"joints has the shape {joints.shape}; expected ({JOINT_COUNT}, 3)")
        joints = normalize_hand(joints, validate_choice("side", hand.side, SIDES) == "left")
        is_seen = find_seen_fingers(joints, hand.joint_confidence)[: len(self.tips)]
        is_movable = is_seen @ self._fingertips.variable_masks
        if previous is None:
            start = self._mapping.get_open_positions()
            max_steps = np.where(is_movable, np.inf, 0.0)
        else:
            start = previous
            max_steps = is_movable * self.velocity_limits * elapsed
        # The velocity limit takes precedence, so a joint outside its range returns gradually.
        bounds = np.minimum(
            np.maximum(self._fingertips.limits, start - max_steps), start + max_steps
        )
        return self._mapping.solve_positions(joints, is_seen, previous, bounds)
