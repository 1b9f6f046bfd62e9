"""The robot's limits and the action of each command, read from a YAML file."""

import math
from dataclasses import dataclass
from typing import Any

from vv_control.commands import COMMAND_BY_SPELLING, CONFIG_DIRECTORY
from vv_core.errors import InputError
from vv_core.yaml_files import open_yaml, parse_float, require_mapping

DEFAULT_ACTIONS_PATH = CONFIG_DIRECTORY / "teleop.yaml"
# The range and unit of each limit. A lower acceleration would take too long to brake.
LIMIT_RANGES = {
    "linear": (0.001, 5.0, "m/s"),
    "angular": (0.001, 10.0, "rad/s"),
    "linear_acceleration": (0.01, 20.0, "m/s^2"),
    "angular_acceleration": (0.01, 50.0, "rad/s^2"),
    "gripper": (0.001, 1.0, "m"),
}


@dataclass(frozen=True)
class Action:
    """A velocity to hold for a duration, or a service to call.

    Attributes:
        linear: Forward velocity in m/s.
        angular: Yaw rate in rad/s, positive to the left.
        duration: Seconds until the target velocity returns to zero.
        service: Name of a std_srvs/Trigger service, or "" for a velocity action.
    """

    linear: float = 0.0
    angular: float = 0.0
    duration: float = math.inf
    service: str = ""


def read_actions(path: str) -> tuple[dict[str, float], dict[str, Action]]:
    """Read a teleoperation configuration.

    Args:
        path: A YAML file, or "" for the default one.

    Returns:
        The value of each of LIMIT_RANGES in SI units, and the action of each command.

    Raises:
        InputError: The file is unreadable, a limit is missing, or a key or value is invalid.
    """
    with open_yaml(path or DEFAULT_ACTIONS_PATH) as content:
        content = require_mapping("the file", content, ("limits", "actions"))
        limit_entries = require_mapping("limits", content.get("limits"), LIMIT_RANGES)
        limits = {name: _parse_limit(name, limit_entries.get(name)) for name in LIMIT_RANGES}
        entries = require_mapping("actions", content.get("actions") or {})
        actions = {command: _parse_action(command, entry) for command, entry in entries.items()}
        return limits, actions


def _parse_limit(name: str, value: Any) -> float:
    """Return `value` as a number within the range of the limit `name`, or raise InputError."""
    low, high, unit = LIMIT_RANGES[name]
    number = parse_float(f"the limit {name}", value)
    if not low <= number <= high:
        raise InputError(f"the limit {name} is {value}; it must be from {low:g} to {high:g} {unit}")
    return number


def _parse_positive_float(name: str, value: Any) -> float:
    """Return `value` as a finite number above zero, or raise InputError."""
    number = parse_float(name, value)
    if number <= 0:
        raise InputError(f"{name} is {value}; it must be above 0")
    return number


def _parse_action(command: str, entry: Any) -> Action:
    """Convert the YAML entry of `command` to an action, or raise InputError."""
    if command.lower() in COMMAND_BY_SPELLING:
        raise InputError(f"the command `{command}` only arms or disarms, and cannot have an action")
    entry = require_mapping(command, entry, ("linear", "angular", "seconds", "service"))
    if "service" in entry:
        if len(entry) > 1 or not (entry["service"] and isinstance(entry["service"], str)):
            raise InputError(
                f"the action of {command} is {entry}; "
                "a service action must have one service name and no other keys"
            )
        return Action(service=entry["service"])
    linear = parse_float(f"linear of {command}", entry.get("linear", 0))
    angular = parse_float(f"angular of {command}", entry.get("angular", 0))
    duration = math.inf
    if "seconds" in entry:
        duration = _parse_positive_float(f"seconds of {command}", entry["seconds"])
    return Action(linear, angular, duration)
