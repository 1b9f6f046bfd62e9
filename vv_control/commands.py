"""The maps from gestures and from hand signs to commands."""

from collections.abc import Collection
from pathlib import Path
from typing import Any

from vv_core.errors import InputError
from vv_core.yaml_files import open_yaml, require_mapping

# Located by path, because gesture_hmm imports this package. Both are in one distribution.
CONFIG_DIRECTORY = Path(__file__).resolve().parents[1] / "gesture_hmm" / "config"
DEFAULT_COMMANDS_PATH = CONFIG_DIRECTORY / "commands.yaml"
ARM_COMMAND = "on"
STOP_COMMAND = "off"
# Other ways in which people and YAML libraries write those two, in lowercase.
COMMAND_BY_SPELLING = {
    **dict.fromkeys(("on", "true"), ARM_COMMAND),
    **dict.fromkeys(("off", "false", "no"), STOP_COMMAND),
}


def read_commands(path: str, gesture_names: Collection[str]) -> dict[str, str]:
    """Read the map from gesture name to command.

    Args:
        path: A YAML file, or "" for the default one. Its `signs` section is ignored.
        gesture_names: The gestures that can be recognized. A user's file may contain no others.

    Raises:
        InputError: The file is unreadable, has an unknown gesture or an invalid command, or can
            arm a robot but not stop it.
    """
    with open_yaml(path or DEFAULT_COMMANDS_PATH) as content:
        if isinstance(require_mapping("the file", content).get("signs"), dict):
            del content["signs"]
        return _parse_command_map("the file", content, gesture_names, is_default=not path)


def read_sign_commands(path: str, sign_names: Collection[str]) -> dict[str, str]:
    """Read the map from sign name to command.

    Args:
        path: A YAML file with a `signs` section, or "" for the default one.
        sign_names: The signs that can be recognized. A user's file may contain no others.

    Raises:
        InputError: The file is unreadable, lacks the section, has an unknown sign or an invalid
            command, or can arm a robot but not stop it.
    """
    with open_yaml(path or DEFAULT_COMMANDS_PATH) as content:
        if "signs" not in require_mapping("the file", content):
            raise InputError("the file has no `signs:` section")
        return _parse_command_map("signs", content["signs"], sign_names, is_default=not path)


def _parse_command_map(
    section_name: str, content: Any, names: Collection[str], *, is_default: bool
) -> dict[str, str]:
    """Return the commands of `names`. The default file may also have entries for other names."""
    commands = {}
    entries = require_mapping(section_name, content, None if is_default else names)
    for name, command in entries.items():
        if not (command and isinstance(command, str)):
            raise InputError(f"the command of {name} is {command!r}; it must be a word")
        if name in names:
            commands[name] = COMMAND_BY_SPELLING.get(command.strip().lower(), command)
    if ARM_COMMAND in commands.values() and STOP_COMMAND not in commands.values():
        raise InputError(
            f"{section_name} has the command `on` but no way to stop; in the file that `commands` "
            f"names, map one of {', '.join(names)} to `off`"
        )
    return commands
