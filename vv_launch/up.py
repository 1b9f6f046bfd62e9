"""`vv up`: run the nodes of a launch file in one process, without the `launch` package."""

import os
import subprocess
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from typing import Any

from vv_core.errors import InputError
from vv_launch.executable import EXECUTABLES, import_node_classes, require_ros
from vv_launch.spec import NodeSpec
from vv_launch.specs import LAUNCH_SPECS


def run_launch_spec(
    name: str, arguments: Sequence[str], ros_args: Sequence[str] = (), group: str = ""
) -> None:
    """Run the nodes of `NAME.launch.py` until SIGINT or SIGTERM.

    Args:
        name: A key of `LAUNCH_SPECS`.
        arguments: Launch arguments, each as `name:=value`.
        ros_args: ROS arguments for all nodes, starting with `--ros-args`.
        group: Run only the nodes of this key of the launch file's `process_groups`.

    Raises:
        InputError: An argument is invalid, or rclpy is not installed.
    """
    launch_spec = LAUNCH_SPECS[name]
    for argument in arguments:
        if ":=" not in argument:
            raise InputError(f"argument {argument!r} is malformed; expected name:=value")
    values = launch_spec.resolve_arguments(dict(text.split(":=", 1) for text in arguments))
    namespace = values["namespace"]
    nodes = launch_spec.make_nodes(values)
    if group:
        nodes = [node for node in nodes if node.executable in launch_spec.process_groups[group]]
    local_nodes = [node for node in nodes if node.executable in EXECUTABLES]
    external_nodes = [node for node in nodes if node.executable not in EXECUTABLES]
    os.environ.update(launch_spec.get_environment())
    require_ros()
    node_options = [make_node_options(node, namespace) for node in local_nodes]
    node_classes = import_node_classes(node.executable for node in local_nodes)
    node_factories = [
        partial(node_class, **options)
        for node_class, options in zip(node_classes, node_options, strict=True)
    ]

    from vv_ros.runner import spin_nodes

    with ExitStack() as cleanup:
        for node in external_nodes:
            remap_arguments = _make_remap_arguments(node, namespace)
            command = [node.executable, *node.arguments, *remap_arguments, *ros_args]
            cleanup.callback(subprocess.Popen(command).terminate)
        spin_nodes(node_factories, ros_args)


def make_node_options(node: NodeSpec, namespace: str) -> dict[str, Any]:
    """Return the keyword arguments that construct `node` in `namespace` in this process.

    Raises:
        InputError: `namespace` or a remapped topic is not a valid ROS name.
    """
    from rclpy.parameter import Parameter

    parameters = [Parameter(name, value=value) for name, value in node.parameters.items()]
    return {"cli_args": _make_remap_arguments(node, namespace), "parameter_overrides": parameters}


def _make_remap_arguments(node: NodeSpec, namespace: str) -> list[str]:
    """Return the `--ros-args` that apply the node's remappings and `namespace`."""
    from rclpy.exceptions import NameValidationException
    from rclpy.validate_namespace import validate_namespace
    from rclpy.validate_topic_name import validate_topic_name

    namespace = f"/{namespace.strip('/')}"
    try:
        validate_namespace(namespace)
        for topic in node.remappings.values():
            validate_topic_name(topic)
    except NameValidationException as error:
        raise InputError(str(error)) from error
    remappings = dict(node.remappings)
    if namespace != "/":
        remappings["__ns"] = namespace
    if node.name:
        remappings["__node"] = node.name
    arguments = ["--ros-args"]
    for original_name, new_name in remappings.items():
        arguments += ["-r", f"{original_name}:={new_name}"]
    return arguments
