"""Typed settings that define command-line options, launch arguments and node parameters."""

import math
from dataclasses import dataclass, field, fields
from typing import Any

from vv_core.errors import InputError, validate_choice

MAX_CAMERA_ROLL = math.tau + 0.01  # radians; a larger value is probably in degrees


def declare_setting(default: Any, description: str) -> Any:
    """Declare a dataclass field that users can set. The field's name is public.

    Args:
        default: The default value, whose type is the setting's type.
        description: The help text.
    """
    return field(default=default, metadata={"description": description})


def describe_settings(settings: Any) -> list[tuple[str, Any, str]]:
    """Return the name, default and description of each field of a settings class or instance."""
    return [
        (setting.name, setting.default, setting.metadata["description"])
        for setting in fields(settings)
    ]


@dataclass(frozen=True, kw_only=True)
class ModelSettings:
    """The settings of every node that runs a network."""

    device: str = declare_setting("auto", "inference device: auto, cpu or cuda")
    threads: int = declare_setting(1, "number of CPU threads for inference")
    weights: str = declare_setting("", "directory of trained models to replace the pretrained ones")


@dataclass(frozen=True, kw_only=True)
class RollSettings:
    """The settings of everything that depends on which direction is up."""

    camera_roll: float = declare_setting(
        0.0, "roll of the camera in radians, clockwise as seen from behind it"
    )

    def __post_init__(self) -> None:
        """Raise InputError if `camera_roll` is more than one turn."""
        if not abs(self.camera_roll) <= MAX_CAMERA_ROLL:
            raise InputError(
                f"camera_roll is {self.camera_roll}; it must be in radians, from -2 pi to 2 pi"
            )


@dataclass(frozen=True, kw_only=True)
class MountSettings(RollSettings):
    """The same for a node, which can also take the roll from TF."""

    gravity_frame: str = declare_setting(
        "", "TF frame whose z axis points up; if set, the camera's roll is taken from TF"
    )


def select_settings(settings: Any, settings_class: type) -> dict[str, Any]:
    """Return the values in `settings` of the fields of `settings_class`, one of its bases."""
    return {setting.name: getattr(settings, setting.name) for setting in fields(settings_class)}


def parse_setting(name: str, text: str, default: Any) -> Any:
    """Parse a setting's value.

    Args:
        name: The setting's name, for the error message.
        text: The value as text. A boolean is true, false, 1 or 0, in any case.
        default: The setting's default, whose type is the result's type.

    Raises:
        InputError: `text` is not a value of that type.
    """
    if isinstance(default, bool):
        return validate_choice(name, text.lower(), ("true", "false", "1", "0")) in ("true", "1")
    try:
        return type(default)(text)
    except ValueError:
        expected = "an integer" if isinstance(default, int) else "a number"
        raise InputError(f"{name} is {text!r}; it must be {expected}") from None
