"""The arguments and nodes of each launch file."""

import os
import shutil
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from gesture_hmm.settings import GestureNodeSettings
from hand_signs.settings import SignNodeSettings
from head_pose.node_settings import HeadNodeSettings
from recon3d.settings import DEMO_BOX, DEMO_TABLE, ObjectNodeSettings, ReconSettings
from vv_control.settings import DEMO_HAND_TOPIC, INPUTS, ArSettings, TeleopSettings
from vv_core.errors import InputError, validate_choice
from vv_core.settings import ModelSettings, MountSettings, describe_settings
from vv_hand_pose.settings import HandSettings
from vv_launch.cameras import CAMERA_DRIVERS, DEFAULT_DEPTH_FRAME
from vv_launch.manipulation import (
    MANIPULATION_ARGUMENTS,
    make_demo_robot_nodes,
    make_hand_remappings,
    make_manipulation_nodes,
)
from vv_launch.nodes import (
    COMMON_PARAMETERS,
    make_ar_node,
    make_gesture_node,
    make_hand_node,
    make_head_node,
    make_node,
    make_objects_node,
    make_player_node,
    make_recon_node,
    make_rviz_node,
    make_sign_node,
    make_teleop_node,
    make_viewer_node,
)
from vv_launch.spec import Argument, ArgumentValues, LaunchSpec, NodeSpec
from vv_ros.settings import PlayerSettings, ViewerSettings

COMMON_ARGUMENTS: list[Argument] = [
    ("camera", "", f"a camera driver, which sets the topics: {', '.join(CAMERA_DRIVERS)}"),
    ("camera_prefix", "", "the namespace of that driver's topics, instead of its default"),
    ("depth", "depth/image", "the depth image topic"),
    ("camera_info", "", "the depth calibration topic; by default camera_info beside the image"),
    ("color", "color/image", "the color image topic"),
    ("color_info", "", "the color calibration topic; by default camera_info beside the image"),
    ("compressed", False, "subscribe to compressed images even if raw ones are published"),
    ("namespace", "", "the namespace of all nodes"),
    ("one_process", False, "under ros2 launch, run the nodes in one process, as vv up does"),
    ("respawn", False, "under ros2 launch, restart a process when it exits"),
    *COMMON_PARAMETERS,
]
TELEOP_TOPIC_ARGUMENTS: list[Argument] = [
    ("cmd_vel", "cmd_vel", "the robot's velocity topic"),
    ("gripper_commands", "gripper/commands", "the topic of the gripper's width"),
]
POSE_ARGUMENT: Argument = (
    "pose",
    "camera_pose",
    "the topic of the color camera's pose, as an alternative to TF",
)
RECON_TOPIC_ARGUMENTS: list[Argument] = [
    ("mask", "mask/image", "the topic of the object's mask, which is optional"),
    POSE_ARGUMENT,
]

# The nodes of `all`, by the argument that enables each and prefixes its parameters.
COMPONENTS: dict[str, tuple[Callable[[ArgumentValues], NodeSpec], type]] = {
    "hands": (make_hand_node, HandSettings),
    "heads": (make_head_node, HeadNodeSettings),
    "gestures": (make_gesture_node, GestureNodeSettings),
    "signs": (make_sign_node, SignNodeSettings),
    "recon": (make_recon_node, ReconSettings),
    "objects": (make_objects_node, ObjectNodeSettings),
    "ar": (make_ar_node, ArSettings),
    "teleop": (make_teleop_node, TeleopSettings),
}
# Off by default, because they act on a robot: its motion, and its planning scene.
OPTIONAL_COMPONENTS = ("teleop", "objects")
# Parameters that have one value for all the nodes of a launch file, and never a prefix.
MOUNT_PARAMETERS = tuple(name for name, _, _ in describe_settings(MountSettings))
SHARED_PARAMETERS = ("device", "viewpoint", "commands", "input", "frame", *MOUNT_PARAMETERS)

# The simulated person must never command a real robot, whatever the arguments. The demo therefore
# avoids both the robot's topics and those that another `teleop` node subscribes to.
DEMO_ROBOT_REMAPPINGS = {"cmd_vel": "demo_base/cmd_vel", "gripper/commands": "demo_base/gripper"}
DEMO_INPUT_REMAPPINGS = {
    "hands/tracks": DEMO_HAND_TOPIC,
    "signs/tracks": "demo_base/signs",
    **{
        f"gesture/{topic}": f"demo_base/{topic}"
        for topic in ("left/command", "right/command", "heartbeat", "events")
    },
}
# Each process loads its own 260 MB of libraries, so the demo's nodes share three. Those that take
# long over one message are kept apart from the simulated camera and from the robots' watchdogs.
DEMO_PROCESS_GROUPS = {
    "camera": ("player",),
    "tracking": (
        *("hand_pose", "hand_monitor", "head_pose", "gestures", "signs", "ar_character"),
        *("teleop", "demo_base", "manipulation", "demo_robot"),
    ),
    "scene": ("recon", "demo_orbit", "objects", "demo_table", "viewer"),
}
DEMO_CAMERA_NAMESPACE = "demo_camera"
DEMO_ORBIT_REMAPPINGS = {
    topic: f"demo_orbit/{topic}"
    for topic in ("color/image", "color/camera_info", "mask/image", "camera_pose")
}
DEMO_TABLE_REMAPPINGS = {
    topic: f"demo_table/{topic}"
    for topic in (
        "color/image",
        "color/camera_info",
        "depth/image",
        "depth/camera_info",
        "camera_pose",
        "collision_object",  # Simulated objects must not enter a real planning scene.
    )
}


def _describe_setting(settings_class: type, name: str) -> Argument:
    """Return the launch argument for one field of a settings class."""
    return next(argument for argument in describe_settings(settings_class) if argument[0] == name)


def _get_common_arguments(values: ArgumentValues) -> dict[str, Any]:
    """Return only the arguments that the demo's nodes share, so that they keep other defaults."""
    names = ("device", *MOUNT_PARAMETERS, *(name for name, _, _ in COMMON_ARGUMENTS))
    return {name: values[name] for name in names}


def _get_component_values(component: str, values: ArgumentValues) -> dict[str, Any]:
    """Return `values` with each `COMPONENT.NAME` overriding `NAME`."""
    prefix = f"{component}."
    overrides = {
        name.removeprefix(prefix): value
        for name, value in values.items()
        if name.startswith(prefix)
    }
    return {**values, **overrides}


def _add_hand_arguments(arguments: list[Argument]) -> list[Argument]:
    """Add the hand node's arguments, prefixed with `hands.` where `arguments` has the name."""
    used_names = {name for name, _, _ in arguments}
    hand_arguments: list[Argument] = [
        ("hands", True, "start the hand node; false uses one that is already running")
    ]
    for name, default, description in describe_settings(HandSettings):
        if name not in SHARED_PARAMETERS:
            argument_name = f"hands.{name}" if name in used_names else name
            hand_arguments.append((argument_name, default, f"hand node: {description}"))
    return [*arguments, *hand_arguments]


def _describe_hand_monitor_arguments(*, monitor: bool) -> list[Argument]:
    """Return the hand node's arguments and `monitor`, with the given default."""
    return [
        *describe_settings(HandSettings),
        ("monitor", monitor, "print the joint positions and the frame rate"),
    ]


def _describe_component_arguments() -> list[Argument]:
    """Return the arguments of `all`."""
    arguments: list[Argument] = [
        _describe_setting(ModelSettings, "device"),
        *((name, name not in OPTIONAL_COMPONENTS, f"start the {name} node") for name in COMPONENTS),
        *RECON_TOPIC_ARGUMENTS,
        *TELEOP_TOPIC_ARGUMENTS,
    ]
    for component, (_, settings_class) in COMPONENTS.items():
        for name, default, description in describe_settings(settings_class):
            argument_name = name if name in SHARED_PARAMETERS else f"{component}.{name}"
            arguments.append((argument_name, default, description))
    return arguments


def _make_monitored_hand_nodes(values: ArgumentValues) -> list[NodeSpec]:
    nodes = [make_hand_node(values)]
    if values["monitor"]:
        nodes.append(NodeSpec("hand_monitor"))
    return nodes


def _make_command_source_nodes(values: ArgumentValues) -> list[NodeSpec]:
    """Describe the nodes that publish commands: signs, or hands and gestures."""
    if validate_choice("input", values.get("input", "gestures"), INPUTS) == "signs":
        return [make_sign_node(values)]
    nodes = []
    if values["hands"]:
        nodes.append(make_hand_node(_get_component_values("hands", values)))
    return [*nodes, make_gesture_node(values)]


def _make_manipulation_system(values: ArgumentValues) -> list[NodeSpec]:
    """Describe the hand node and the nodes that drive the arms."""
    nodes = make_manipulation_nodes(values)
    if not values["hands"]:
        return nodes
    node = make_hand_node(_get_component_values("hands", values))
    return [replace(node, remappings={**node.remappings, **make_hand_remappings(values)}), *nodes]


def _make_component_nodes(values: ArgumentValues) -> list[NodeSpec]:
    """Describe the enabled nodes of `all`."""
    return [
        make_component_node(_get_component_values(component, values))
        for component, (make_component_node, _) in COMPONENTS.items()
        if values[component]
    ]


def _isolate_demo_camera(values: ArgumentValues) -> ArgumentValues:
    """Return `values` with the player's topics moved to where no other hand node subscribes."""
    if values["camera"]:
        return values
    topics = {
        name: f"{DEMO_CAMERA_NAMESPACE}/{values[name].lstrip('~/')}"
        for name in ("depth", "camera_info", "color", "color_info")
        if values[name]
    }
    return {**values, **topics}


def _isolate_demo_inputs(node: NodeSpec) -> NodeSpec:
    return replace(node, remappings={**node.remappings, **DEMO_INPUT_REMAPPINGS})


def _make_demo_nodes(values: ArgumentValues) -> list[NodeSpec]:
    nodes = _make_monitored_hand_nodes(values)
    if values["camera"] and values["source"]:
        raise InputError(
            f"camera is {values['camera']!r} and source is {values['source']!r}; "
            "the demo takes a camera or a source, not both"
        )
    common_values = _get_common_arguments(values)
    frame_parameter = {"frame": values["frame"]}
    if not values["camera"]:
        nodes.append(make_player_node(values))
    if values["heads"]:
        nodes.append(make_head_node(common_values))
    if values["signs"]:
        nodes.append(make_sign_node(common_values))
    if values["recon"]:
        recon_values = common_values | DEMO_BOX
        recon_values |= {"world_frame": values["frame"], "use_depth": False}
        nodes.append(make_node("recon", ReconSettings, recon_values, DEMO_ORBIT_REMAPPINGS))
        nodes.append(NodeSpec("demo_orbit", frame_parameter, DEMO_ORBIT_REMAPPINGS))
        table_values = common_values | DEMO_TABLE | {"world_frame": values["frame"]}
        nodes.append(make_node("objects", ObjectNodeSettings, table_values, DEMO_TABLE_REMAPPINGS))
        nodes.append(NodeSpec("demo_table", frame_parameter, DEMO_TABLE_REMAPPINGS))
    if values["gestures"]:
        nodes += [
            make_gesture_node(common_values),
            make_node("teleop", TeleopSettings, common_values, DEMO_ROBOT_REMAPPINGS),
            make_ar_node(common_values | frame_parameter),
            NodeSpec("demo_base", frame_parameter),
        ]
    if values["arm"]:
        nodes += make_demo_robot_nodes(common_values, values["frame"])
    return [_isolate_demo_inputs(node) for node in nodes]


def _make_launch_spec(
    make_nodes: Callable[[ArgumentValues], list[NodeSpec]],
    arguments: list[Argument],
    *,
    frame_argument: Argument = ("frame", DEFAULT_DEPTH_FRAME, "the depth image's frame, for rviz2"),
    is_demo: bool = False,
) -> LaunchSpec:
    """Add the common arguments and the optional viewer and rviz2 to a launch file.

    Args:
        make_nodes: Returns the launch file's own nodes.
        arguments: Its own arguments. Those with the same name are merged into the last one.
        frame_argument: The one `frame` that the player, the AR character and rviz2 share.
        is_demo: Enable visualization by default, isolate the player, share processes, and
            restrict DDS to this machine.
    """
    has_display = os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")
    visualization_arguments: list[Argument] = [
        ("viewer", is_demo, "start the browser viewer"),
        *describe_settings(ViewerSettings),
        ("rviz", bool(is_demo and has_display and shutil.which("rviz2")), "start rviz2"),
        frame_argument,
    ]

    def make_nodes_with_visualization(values: ArgumentValues) -> list[NodeSpec]:
        if is_demo:
            values = _isolate_demo_camera(values)
        nodes = make_nodes(values)
        if values["viewer"]:
            viewer = make_viewer_node(values)
            nodes.append(_isolate_demo_inputs(viewer) if is_demo else viewer)
        if values["rviz"]:
            nodes.append(make_rviz_node(values))
        return nodes

    argument_by_name = {
        argument[0]: argument
        for argument in (*COMMON_ARGUMENTS, *arguments, *visualization_arguments)
    }
    return LaunchSpec(
        list(argument_by_name.values()),
        make_nodes_with_visualization,
        localhost_only=is_demo,
        process_groups=DEMO_PROCESS_GROUPS if is_demo else {},
    )


COMMAND_SOURCE_ARGUMENTS = _add_hand_arguments(
    [
        *describe_settings(SignNodeSettings),
        *describe_settings(GestureNodeSettings),
        _describe_setting(TeleopSettings, "input"),
    ]
)
LAUNCH_SPECS = {
    "hands": _make_launch_spec(
        _make_monitored_hand_nodes, _describe_hand_monitor_arguments(monitor=False)
    ),
    "heads": _make_launch_spec(
        lambda values: [make_head_node(values)], describe_settings(HeadNodeSettings)
    ),
    "gestures": _make_launch_spec(
        _make_command_source_nodes, _add_hand_arguments(describe_settings(GestureNodeSettings))
    ),
    "signs": _make_launch_spec(
        lambda values: [make_sign_node(values)], describe_settings(SignNodeSettings)
    ),
    "teleop": _make_launch_spec(
        lambda values: [*_make_command_source_nodes(values), make_teleop_node(values)],
        [*COMMAND_SOURCE_ARGUMENTS, *describe_settings(TeleopSettings), *TELEOP_TOPIC_ARGUMENTS],
    ),
    "manipulation": _make_launch_spec(
        _make_manipulation_system, _add_hand_arguments(MANIPULATION_ARGUMENTS)
    ),
    "ar": _make_launch_spec(
        lambda values: [*_make_command_source_nodes(values), make_ar_node(values)],
        [*COMMAND_SOURCE_ARGUMENTS, *describe_settings(ArSettings)],
    ),
    "recon": _make_launch_spec(
        lambda values: [make_recon_node(values)],
        [*RECON_TOPIC_ARGUMENTS, *describe_settings(ReconSettings)],
    ),
    "objects": _make_launch_spec(
        lambda values: [make_objects_node(values)],
        [POSE_ARGUMENT, *describe_settings(ObjectNodeSettings)],
    ),
    "all": _make_launch_spec(_make_component_nodes, _describe_component_arguments()),
    "player": _make_launch_spec(
        lambda values: [make_player_node(values)],
        describe_settings(PlayerSettings),
        frame_argument=_describe_setting(PlayerSettings, "frame"),  # Empty keeps the recorded one.
    ),
    "viewer": LaunchSpec(
        [*COMMON_ARGUMENTS, *describe_settings(ViewerSettings)],
        lambda values: [make_viewer_node(values)],
    ),
    "demo": _make_launch_spec(
        _make_demo_nodes,
        [
            *_describe_hand_monitor_arguments(monitor=True),
            ("heads", True, "also track heads"),
            ("gestures", True, "also recognize gestures, for the character and a simulated base"),
            ("arm", True, "also drive a simulated arm and hand"),
            ("signs", False, "also detect signs in the color images of a camera or a source"),
            ("recon", True, "also reconstruct a simulated toy and a table of objects"),
            *describe_settings(MountSettings),
            *describe_settings(PlayerSettings),
        ],
        is_demo=True,
    ),
}
