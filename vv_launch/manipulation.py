"""The arguments and nodes that drive arms and hands."""

from dataclasses import replace

from vv_control.manipulation.settings import DEMO_SETTINGS, ManipulationSettings, make_default_topic
from vv_core.errors import InputError, validate_choice
from vv_core.settings import describe_settings, parse_setting
from vv_launch.nodes import make_node
from vv_launch.spec import Argument, ArgumentValues, NodeSpec

ARM_SIDES = ("left", "right")
# The default of each argument is the topic that it renames.
HAND_TOPIC_ARGUMENTS: list[Argument] = [
    ("tracks", "hands/tracks", "the topic of the hand node's tracks"),
    *((f"{side}_joints", f"hands/{side}/joints", f"the {side} hand's topic") for side in ARM_SIDES),
]
ROBOT_TOPIC_ARGUMENTS: list[Argument] = [
    ("joint_states", "joint_states", "the topic of the robot's measured positions"),
    ("robot_description", "robot_description", "the topic of the URDF, unless urdf is set"),
    ("clutch", "clutch", "the topic of an optional clutch pedal"),
    ("target_pose", "target_pose", "the topic of the end effector's target"),
    ("joint_commands", "joint_commands", "the topic of all commanded positions, for recording"),
]
_OUTPUT_TOPICS = ("target_pose", "joint_commands")
_SHARED_BY_ARMS = ("side", "max_age", "viewpoint", "camera_pitch", "camera_roll", "gravity_frame")
_ARM_ARGUMENTS = [
    argument
    for argument in (*describe_settings(ManipulationSettings), *ROBOT_TOPIC_ARGUMENTS)
    if argument[0] not in _SHARED_BY_ARMS
]
MANIPULATION_ARGUMENTS: list[Argument] = [
    *describe_settings(ManipulationSettings),
    ("side", "any", "the operator's hand: left, right, any, or both for two arms"),
    *HAND_TOPIC_ARGUMENTS,
    *ROBOT_TOPIC_ARGUMENTS,
    *(
        (f"{side}.{name}", "", f"with side both: {name} of the {side} arm")
        for side in ARM_SIDES
        for name, _, _ in _ARM_ARGUMENTS
    ),
]


def make_hand_remappings(values: ArgumentValues) -> dict[str, str]:
    """Return the new names of the topics between the hand node and the manipulation node."""
    return {topic: values[name] for name, topic, _ in HAND_TOPIC_ARGUMENTS}


def make_manipulation_nodes(values: ArgumentValues) -> list[NodeSpec]:
    """Describe one `manipulation` node, or one for each hand.

    Raises:
        InputError: An argument is invalid, or both nodes would command the same controller.
    """
    if validate_choice("side", values["side"], (*ARM_SIDES, "any", "both")) != "both":
        for side in ARM_SIDES:
            for name, _, _ in _ARM_ARGUMENTS:
                if values[f"{side}.{name}"]:
                    raise InputError(f"{side}.{name} needs side:=both; for one arm, set {name}")
        return [_make_arm_node(values)]
    left, right = (_get_arm_values(side, values) for side in ARM_SIDES)
    for name in ("arm_topic", "finger_topic", *_OUTPUT_TOPICS):
        if left[name] == right[name]:
            raise InputError(
                f"both arms have {name} {left[name]}; set left.{name} and right.{name}"
            )
    return [
        replace(_make_arm_node(arm), name=f"{arm['side']}_manipulation") for arm in (left, right)
    ]


def make_demo_robot_nodes(common_values: ArgumentValues, frame: str) -> list[NodeSpec]:
    """Describe the simulated robot and its `manipulation` node, with topics of their own."""
    remappings = {topic: f"demo_robot/{topic}" for _, topic, _ in ROBOT_TOPIC_ARGUMENTS}
    values = {**common_values, **DEMO_SETTINGS}
    node = make_node("manipulation", ManipulationSettings, values, remappings)
    parameters = {"frame": frame, "use_sim_time": values["use_sim_time"]}
    return [replace(node, name="demo_manipulation"), NodeSpec("demo_robot", parameters)]


def _make_arm_node(values: ArgumentValues) -> NodeSpec:
    remappings = {topic: values[name] for name, topic, _ in ROBOT_TOPIC_ARGUMENTS}
    return make_node(
        "manipulation", ManipulationSettings, values, remappings | make_hand_remappings(values)
    )


def _get_arm_values(side: str, values: ArgumentValues) -> ArgumentValues:
    """Return `values` with each `SIDE.NAME` overriding `NAME`, and default outputs for `side`."""
    arm_values = {**values, "side": side}
    for name in _OUTPUT_TOPICS:
        if values[name] == name:
            arm_values[name] = f"{side}/{name}"
    for name, default, _ in _ARM_ARGUMENTS:
        if text := values[f"{side}.{name}"]:
            arm_values[name] = parse_setting(f"{side}.{name}", text, default)
    for part in ("arm", "finger"):
        default_topic = f"{side}_{make_default_topic(part, arm_values[f'{part}_controller'])}"
        arm_values[f"{part}_topic"] = arm_values[f"{part}_topic"] or default_topic
    return arm_values
