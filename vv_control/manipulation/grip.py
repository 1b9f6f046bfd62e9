"""Follow the operator's fingers, without dropping what the robot held while it was stopped."""

from collections.abc import Mapping

import numpy as np

from vv_control.manipulation.human_hand import make_mean_hand
from vv_control.manipulation.retargeter import Retargeter
from vv_hand_pose.skeleton import Hand

# Fractions of each thumb-to-tip distance of the open robot hand.
MAX_GRIPPING_FRACTION = 0.75  # A finger that is nearer to the thumb may be holding something.
TAKEOVER_MARGIN = 0.2
DISTURBANCE_DURATION = 0.05  # A joint was moved by others if it is off by this long a motion.


class GripFollower:
    """Retargets from the measured positions, once the operator's hand matches the held grip.

    Arming takes an open palm, which would otherwise open the robot's hand after every stop.

    Attributes:
        retargeter: Maps the operator's hand to the joints.
        joint_names: The actuated joints.
        velocity_limits: Their limits in rad/s or m/s.
        hold_reason: Why the latest step did not move the fingers, or an empty string.
    """

    def __init__(self, retargeter: Retargeter) -> None:
        """Start with no grip."""
        self.retargeter = retargeter
        self.joint_names = retargeter.joint_names
        self.velocity_limits = retargeter.velocity_limits
        self.hold_reason = ""
        open_hand = Hand(0, "right", 1.0, make_mean_hand((50, 15, 0, 0), np.zeros(3)))
        self._open_widths = self._measure_widths(retargeter.solve_pose(open_hand))
        self._commands: dict[str, float] = {}
        self._command_errors = np.zeros(len(self.joint_names))
        self._max_widths: np.ndarray | None = None  # Set until the operator takes over.

    def copy_grip(self, other: "GripFollower") -> None:
        """Take over the grip that `other` holds, if it has the same joints."""
        if other.joint_names == self.joint_names:
            self._commands, self._command_errors = other._commands, other._command_errors

    def engage(self, positions: Mapping[str, float]) -> dict[str, float]:
        """Continue from the held grip, or else from the measured `positions`, and return which."""
        self._max_widths = None
        tolerances = DISTURBANCE_DURATION * self.velocity_limits
        if (
            self._commands
            and (self._measure_errors(positions) <= self._command_errors + tolerances).all()
        ):
            # An object keeps the fingers from their commands, and that offset is the grip force.
            positions = self._commands
            widths = self._measure_widths(positions)
            is_gripping = widths < MAX_GRIPPING_FRACTION * self._open_widths
            max_widths = widths + TAKEOVER_MARGIN * self._open_widths
            self._max_widths = np.where(is_gripping, max_widths, np.inf)
        self.retargeter.reset(positions)
        return {name: positions[name] for name in self.joint_names}

    def follow(
        self, hand: Hand, elapsed: float, positions: Mapping[str, float]
    ) -> dict[str, float]:
        """Return the joint commands after `elapsed` seconds, or none while the grip is held."""
        if self._max_widths is not None:
            if (self._measure_widths(self.retargeter.solve_pose(hand)) > self._max_widths).any():
                self.hold_reason = "close your hand like the robot's to take over its grip"
                return {}
            self._max_widths = None
        self.hold_reason = ""
        self._commands = self.retargeter.advance(hand, elapsed)
        self._command_errors = self._measure_errors(positions)
        return self._commands

    def _measure_errors(self, positions: Mapping[str, float]) -> np.ndarray:
        return np.abs([positions[name] - value for name, value in self._commands.items()])

    def _measure_widths(self, positions: Mapping[str, float]) -> np.ndarray:
        """Return the (F - 1,) distances from the robot's thumb to its other tips, in meters."""
        tips = self.retargeter.compute_fingertips(positions)
        return np.linalg.norm(tips[1:] - tips[0], axis=1)
