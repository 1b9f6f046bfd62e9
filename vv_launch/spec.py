"""Data types that describe a launch file without importing ROS."""

import json
import os
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from vv_core.errors import validate_choice
from vv_core.settings import parse_setting
from vv_launch.cameras import get_camera_defaults

Argument = tuple[str, Any, str]  # Name, default and description.
ArgumentValues = Mapping[str, Any]


@dataclass(frozen=True)
class NodeSpec:
    """One node to start.

    Attributes:
        executable: A key of `EXECUTABLES`, or the executable of the package with the same name.
        parameters: Parameter values by name.
        remappings: New topic names by original name.
        arguments: Command-line arguments.
        name: The node name, or "" for the executable's default.
        process_name: The prefix of its output under `ros2 launch`, or "" for the executable's name.
    """

    executable: str
    parameters: Mapping[str, Any] = field(default_factory=dict)
    remappings: Mapping[str, str] = field(default_factory=dict)
    arguments: tuple[str, ...] = ()
    name: str = ""
    process_name: str = ""

    def make_parameter_arguments(self) -> list[str]:
        """Return the ROS arguments that set the string parameters, each quoted.

        launch_ros would write them as unquoted YAML, in which rcl reads `y` as a boolean and `1e3`
        as a number.
        """
        arguments = []
        for name, value in self.parameters.items():
            if isinstance(value, str):
                arguments += ["-p", f"{name}:={json.dumps(value, ensure_ascii=False)}"]
        return arguments


@dataclass(frozen=True)
class LaunchSpec:
    """The arguments and nodes of one launch file.

    Attributes:
        arguments: The launch arguments.
        make_nodes: Returns the nodes to start, given the result of `resolve_arguments`.
        localhost_only: Restrict DDS to this machine.
        process_groups: The executables that share each process under `ros2 launch`, by the
            group's name. Any other executable has a process of its own.
    """

    arguments: list[Argument]
    make_nodes: Callable[[ArgumentValues], list[NodeSpec]]
    localhost_only: bool = False
    process_groups: Mapping[str, Collection[str]] = field(default_factory=dict)

    def make_processes(self, name: str, overrides: Mapping[str, str]) -> list[NodeSpec]:
        """Describe the processes that `ros2 launch` starts. `vv up` runs those with several nodes.

        Args:
            name: This launch file's key in `LAUNCH_SPECS`.
            overrides: The user's arguments as text.
        """
        values = self.resolve_arguments(overrides)
        nodes = self.make_nodes(values)
        # The launch action applies the namespace.
        arguments = [f"{key}:={text}" for key, text in overrides.items() if key != "namespace"]
        if values["one_process"]:
            return [NodeSpec("vv", arguments=("up", name, *arguments))]
        processes = []
        for group, executables in self.process_groups.items():
            if any(node.executable in executables for node in nodes):
                command = ("up", name, *arguments, "--group", group)
                processes.append(NodeSpec("vv", arguments=command, process_name=group))
            nodes = [node for node in nodes if node.executable not in executables]
        return [*processes, *nodes]

    def resolve_arguments(self, overrides: Mapping[str, str]) -> dict[str, Any]:
        """Return the typed value of every argument.

        Args:
            overrides: The user's arguments as text. They take precedence over the values of the
                selected camera, which take precedence over the defaults.

        Raises:
            InputError: An argument is unknown, or its text cannot be parsed.
        """
        defaults = {name: default for name, default, _ in self.arguments}
        parsed_overrides = {}
        for name, text in overrides.items():
            validate_choice("an argument", name, defaults)
            parsed_overrides[name] = parse_setting(name, text, defaults[name])
        return defaults | get_camera_defaults(overrides) | parsed_overrides

    def get_environment(self) -> dict[str, str]:
        """Return the environment variables to set for the nodes."""
        if not self.localhost_only:
            return {}
        if os.environ.get("ROS_DISTRO") == "humble":
            return {"ROS_LOCALHOST_ONLY": "1", "ROS_DISCOVERY_SERVER": ""}
        return {
            "ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST",
            "ROS_STATIC_PEERS": "",
            "ROS_DISCOVERY_SERVER": "",
        }
