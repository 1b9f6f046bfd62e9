"""Convert a launch specification to a description for `ros2 launch`."""

from difflib import get_close_matches
from typing import Any

from launch.actions import DeclareLaunchArgument, GroupAction, LogInfo, OpaqueFunction, Shutdown
from launch.launch_context import LaunchContext
from launch.launch_description import LaunchDescription
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from vv_launch.executable import EXECUTABLES
from vv_launch.spec import ArgumentValues, LaunchSpec, NodeSpec
from vv_launch.specs import LAUNCH_SPECS

PACKAGE_NAME = "vv_hand_pose"
RESPAWN_DELAY = 1.0  # Seconds.
MIN_NAME_SIMILARITY = 0.8  # An unknown argument this similar to a known one is reported as a typo.


def make_launch_description(name: str) -> LaunchDescription:
    """Return the description of `LAUNCH_SPECS[name]`."""
    launch_spec = LAUNCH_SPECS[name]
    argument_names = [key for key, _, _ in launch_spec.arguments]

    def make_actions(context: LaunchContext) -> list[Any]:
        overrides = {
            key: text
            for key, text in context.launch_configurations.items()
            if key in argument_names
        }
        values = launch_spec.resolve_arguments(overrides)
        nodes = launch_spec.make_processes(name, overrides)
        unknown_names = {text.partition(":=")[0] for text in context.argv} - set(argument_names)
        typo_messages = [
            LogInfo(msg=f"{name} has no argument {key}; did you mean {suggestion}?")
            for key in unknown_names
            for suggestion in get_close_matches(key, argument_names, 1, MIN_NAME_SIMILARITY)
        ]
        return [*typo_messages, *(_make_node_action(node, launch_spec, values) for node in nodes)]

    declarations = [
        DeclareLaunchArgument(key, default_value=str(default), description=description)
        for key, default, description in launch_spec.arguments
    ]
    # The arguments are declared last and in a scoped group, so that neither this file nor one
    # included after it mistakes a default for an override.
    return LaunchDescription([OpaqueFunction(function=make_actions), GroupAction(declarations)])


def _make_node_action(node: NodeSpec, launch_spec: LaunchSpec, values: ArgumentValues) -> Node:
    is_in_package = node.executable in (*EXECUTABLES, "vv")
    parameters = {
        name: ParameterValue(value, value_type=type(value))
        for name, value in node.parameters.items()
        if not isinstance(value, str)
    }
    # The demo needs all its nodes, whereas a robot's launch must continue if one exits.
    is_required = launch_spec.localhost_only and is_in_package and not values["respawn"]
    return Node(
        package=PACKAGE_NAME if is_in_package else node.executable,
        executable=node.executable,
        name=node.name or None,
        exec_name=node.process_name or None,
        namespace=values["namespace"] or None,
        parameters=[parameters] if parameters else None,
        remappings=list(node.remappings.items()),
        arguments=list(node.arguments),
        ros_arguments=node.make_parameter_arguments() or None,
        additional_env=launch_spec.get_environment(),
        output="screen",
        respawn=is_in_package and values["respawn"],
        respawn_delay=RESPAWN_DELAY,
        on_exit=Shutdown() if is_required else None,
    )
