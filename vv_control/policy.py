"""The conditions that arm and stop a supervisor, which differ between inputs and robots."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from vv_control.commands import ARM_COMMAND, STOP_COMMAND
from vv_control.hand_geometry import compute_finger_extension, compute_palm_position
from vv_control.observations import HandObservation
from vv_control.settings import DEFAULT_MAX_AGE
from vv_core.geometry import compute_norm, compute_palm_axes
from vv_core.mounting import compute_optical_up

MIN_OPEN_EXTENSION = 0.85  # of every finger of an open hand
MAX_PALM_TILT = math.radians(45)  # between the palm's normal and the line of sight
MAX_FINGER_TILT = math.radians(110)  # between the fingers and the upward direction
# A hand is a fist if every finger's extension is below this. A finger that lies over a tucked thumb
# reaches 0.86, and nearly every pointing one exceeds 0.92.
MAX_FIST_EXTENSION = 0.87


def is_presented_palm(
    observation: HandObservation, *, is_worn: bool = False, up: np.ndarray | None = None
) -> bool:
    """Return True for an open hand whose palm faces the camera and whose fingers are not lowered.

    Args:
        observation: The hand.
        is_worn: The user wears the camera, so the back of the hand may face it instead.
        up: (3,) unit vector against gravity, in the optical frame. By default, it follows from the
            observation's `camera_roll`.
    """
    if observation.hand is None:
        return False
    if up is None:
        up = compute_optical_up(observation.camera_roll)
    joints = observation.hand.joints
    if compute_finger_extension(joints).min() < MIN_OPEN_EXTENSION:
        return False
    finger_axis, _, dorsal_axis = compute_palm_axes(joints).T
    position = compute_palm_position(joints)
    alignment = dorsal_axis @ position / (compute_norm(position) + 1e-9)
    if observation.side == "left":
        alignment = -alignment
    if is_worn:
        alignment = abs(alignment)
    is_raised = finger_axis @ up > math.cos(MAX_FINGER_TILT)
    return bool(is_raised and alignment > math.cos(MAX_PALM_TILT))


def is_fist(observation: HandObservation) -> bool:
    """Return True if the four fingers are closed, wherever the thumb is."""
    if observation.hand is None:
        return False
    return bool(compute_finger_extension(observation.hand.joints).max() < MAX_FIST_EXTENSION)


@dataclass(frozen=True, kw_only=True)
class SupervisorPolicy:
    """What a supervisor accepts. The defaults are those of `teleop` with gestures.

    Attributes:
        is_arming_pose: Whether a hand is in the pose that it must hold to arm.
        is_stop_pose: Whether a hand is in the pose that disarms after two frames.
        needs_commands: Arming also needs the command `on`, and motion needs the heartbeat of the
            node that publishes commands.
        side: The side of the hands that may arm, or "" for either.
        max_age: Seconds by which an image's stamp may differ from the current time.
        confidence_timeout: Seconds of images without confidence in the hand that disarm.
    """

    is_arming_pose: Callable[[HandObservation], bool] = is_presented_palm
    is_stop_pose: Callable[[HandObservation], bool] = is_fist
    needs_commands: bool = True
    side: str = ""
    max_age: float = DEFAULT_MAX_AGE
    confidence_timeout: float = 0.11


# Only a recognized sign is evidence of a hand. The timeout allows for a change of sign, during
# which `Operator.is_sustaining` is False for every command.
SIGN_POLICY = SupervisorPolicy(
    is_arming_pose=lambda observation: observation.sign_command == ARM_COMMAND,
    is_stop_pose=lambda observation: observation.sign_command == STOP_COMMAND,
    confidence_timeout=1.0,
)
