"""Build each node's parameters and remappings from the resolved launch arguments."""

import shutil
from collections.abc import Mapping
from pathlib import Path

import vv_ros
from gesture_hmm.settings import GestureNodeSettings
from hand_signs.settings import SignNodeSettings
from head_pose.node_settings import HeadNodeSettings
from recon3d.settings import ObjectNodeSettings, ReconSettings
from vv_control.settings import ArSettings, TeleopSettings
from vv_core.errors import InputError
from vv_core.settings import describe_settings
from vv_hand_pose.settings import HandSettings
from vv_launch.cameras import DEFAULT_DEPTH_FRAME, make_camera_remappings
from vv_launch.spec import Argument, ArgumentValues, NodeSpec
from vv_ros.settings import NodeSettings, PlayerSettings, ViewerSettings

RVIZ_CONFIG_PATH = Path(vv_ros.__file__).parent / "config" / "hands.rviz"
COMMON_PARAMETERS: list[Argument] = [
    ("use_sim_time", False, "use the time on /clock"),
    *describe_settings(NodeSettings),
]


def make_node(
    executable: str, settings_class: type, values: ArgumentValues, remappings: Mapping[str, str]
) -> NodeSpec:
    """Describe a node whose parameters are the fields of a settings class.

    Args:
        executable: A key of `EXECUTABLES`.
        settings_class: The node's settings dataclass.
        values: The resolved launch arguments. A field that is missing keeps its default.
        remappings: New topic names by original name.

    Raises:
        InputError: `settings_class` rejects a value. No process has started at that point.
    """
    parameters = {
        name: values.get(name, default) for name, default, _ in describe_settings(settings_class)
    }
    settings_class(**parameters)
    common_parameters = {name: values[name] for name, _, _ in COMMON_PARAMETERS}
    return NodeSpec(executable, parameters | common_parameters, remappings)


def make_player_node(values: ArgumentValues) -> NodeSpec:
    """Describe the `player` node, which always publishes raw images."""
    remappings = _make_rgbd_remappings({**values, "compressed": False})
    return make_node("player", PlayerSettings, values, remappings)


def make_viewer_node(values: ArgumentValues) -> NodeSpec:
    """Describe the `viewer` node."""
    return make_node("viewer", ViewerSettings, values, _make_rgbd_remappings(values))


def make_rviz_node(values: ArgumentValues) -> NodeSpec:
    """Describe rviz2 with `frame` as its fixed frame, or raise InputError if it is missing."""
    if not shutil.which("rviz2"):
        raise InputError("rviz is true, but rviz2 is not installed; use viewer:=true instead")
    fixed_frame = values["frame"] or DEFAULT_DEPTH_FRAME
    return NodeSpec("rviz2", arguments=("-d", str(RVIZ_CONFIG_PATH), "-f", fixed_frame))


def make_hand_node(values: ArgumentValues) -> NodeSpec:
    """Describe the `hand_pose` node."""
    return make_node("hand_pose", HandSettings, values, make_camera_remappings("depth", values))


def make_head_node(values: ArgumentValues) -> NodeSpec:
    """Describe the `head_pose` node."""
    return make_node("head_pose", HeadNodeSettings, values, make_camera_remappings("depth", values))


def make_gesture_node(values: ArgumentValues) -> NodeSpec:
    """Describe the `gestures` node."""
    return make_node(
        "gestures", GestureNodeSettings, values, make_camera_remappings("depth", values)
    )


def make_sign_node(values: ArgumentValues) -> NodeSpec:
    """Describe the `signs` node."""
    return make_node("signs", SignNodeSettings, values, make_camera_remappings("color", values))


def make_teleop_node(values: ArgumentValues) -> NodeSpec:
    """Describe the `teleop` node."""
    remappings = {"cmd_vel": values["cmd_vel"], "gripper/commands": values["gripper_commands"]}
    return make_node("teleop", TeleopSettings, values, remappings)


def make_ar_node(values: ArgumentValues) -> NodeSpec:
    """Describe the `ar_character` node, which takes its commands from the selected `input`."""
    remappings = make_camera_remappings("color", values)
    if values.get("input") == "signs":
        remappings["gesture/command"] = "sign/command"
    return make_node("ar_character", ArSettings, values, remappings)


def make_recon_node(values: ArgumentValues) -> NodeSpec:
    """Describe the `recon` node."""
    remappings = _make_rgbd_remappings(values)
    remappings |= {"mask/image": values["mask"], "camera_pose": values["pose"]}
    return make_node("recon", ReconSettings, values, remappings)


def make_objects_node(values: ArgumentValues) -> NodeSpec:
    """Describe the `objects` node."""
    remappings = _make_rgbd_remappings(values) | {"camera_pose": values["pose"]}
    return make_node("objects", ObjectNodeSettings, values, remappings)


def _make_rgbd_remappings(values: ArgumentValues) -> dict[str, str]:
    return make_camera_remappings("depth", values) | make_camera_remappings("color", values)
