"""The entry point of all node executables, which selects the node by the executable's name."""

import logging
import os
import signal
import sys
from collections.abc import Iterable
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from vv_core.errors import InputError
from vv_core.extras import describe_missing_module

# Executable name -> `module:Class`. A process imports only the nodes that it runs.
EXECUTABLES = {
    "hand_pose": "vv_hand_pose.node:HandPoseNode",
    "hand_monitor": "vv_hand_pose.node:HandMonitorNode",
    "head_pose": "head_pose.node:HeadPoseNode",
    "gestures": "gesture_hmm.node:GestureNode",
    "signs": "hand_signs.node:SignNode",
    "teleop": "vv_control.teleop.node:TeleopNode",
    "demo_base": "vv_control.teleop.demo_base:DemoBase",
    "manipulation": "vv_control.manipulation.node:ManipulationNode",
    "demo_robot": "vv_control.manipulation.demo_robot:DemoRobot",
    "ar_character": "vv_control.ar.node:ArNode",
    "recon": "recon3d.node:ReconNode",
    "demo_orbit": "recon3d.demo:DemoOrbitNode",
    "objects": "recon3d.scene.node:ObjectsNode",
    "demo_table": "recon3d.scene.demo:DemoTableNode",
    "player": "vv_ros.player:PlayerNode",
    "viewer": "vv_viewer.node:ViewerNode",
}


def import_node_classes(executable_names: Iterable[str]) -> list[Any]:
    """Import the node class of each executable.

    From this call until `spin_nodes` starts, SIGINT and SIGTERM exit the process immediately,
    because there is nothing to clean up yet.

    Raises:
        InputError: rclpy is not installed.
    """
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, lambda *_: os._exit(0))
    require_ros()
    from vv_core.compiling import register_compile_listener

    register_compile_listener()
    return [resolve_name(EXECUTABLES[name]) for name in executable_names]


def require_ros() -> None:
    """Raise InputError, with installation advice, if rclpy cannot be imported."""
    try:
        import rclpy  # noqa: F401
    except ImportError as error:
        raise InputError(f"ROS 2 is missing ({error}): source it, or run `make setup`") from error


def main(executable_name: str = "") -> None:
    """Run the node of `executable_name`, which defaults to the name of the running script."""
    logging.basicConfig(format="%(message)s")
    try:
        node_classes = import_node_classes([executable_name or Path(sys.argv[0]).name])
        from vv_ros.runner import spin_nodes

        spin_nodes(node_classes, sys.argv)
    except InputError as error:
        sys.exit(f"error: {error}")
    except ModuleNotFoundError as error:
        sys.exit(f"error: {describe_missing_module(error)}")
