"""Manipulation settings. Launch files import this module, so it has no third-party imports."""

import math
from dataclasses import dataclass
from typing import Any

from vv_control.settings import SupervisorSettings
from vv_core.errors import InputError, validate_choice
from vv_core.settings import declare_setting

DEFAULT_FINGER_SPEED = 8.0  # rad/s
RANGES = {
    "max_finger_speed": (0.01, 100.0),
    "scale": (0.01, 10.0),
    "max_speed": (0.001, 2.0),
    "max_angular_speed": (0.0, 6.0),
    "max_joint_speed": (0.01, 6.0),
    "operator_yaw": (-2 * math.pi, 2 * math.pi),
    "camera_pitch": (-math.pi / 2 - 0.01, math.pi / 2 + 0.01),
    "camera_roll": (-2 * math.pi, 2 * math.pi),
    "gripper_effort": (0.0, 1000.0),
}
ARM_CONTROLLERS = ("trajectory", "forward", "pose", "none")
FINGER_CONTROLLERS = ("trajectory", "forward", "gripper", "parallel_gripper", "none")
# The private topic or action of each ros2_control controller.
CONTROLLER_TOPICS = {
    "trajectory": "joint_trajectory",
    "forward": "commands",
    "gripper": "gripper_cmd",
    "parallel_gripper": "gripper_cmd",
}
DEMO_SETTINGS: dict[str, Any] = {
    "tips": "thumb_tip_link,index_tip_link,middle_tip_link,ring_tip_link,little_tip_link",
    "arm_topic": "demo_robot/arm/joint_trajectory",
    "finger_topic": "demo_robot/hand/joint_trajectory",
    "operator_yaw": math.pi / 2,
    "max_speed": 0.6,
    "max_joint_speed": 3.0,
    "scale": 0.7,
}


def validate_range(name: str, value: float) -> None:
    """Raise InputError if the setting `name` is outside its entry in RANGES."""
    lower, upper = RANGES[name]
    if not lower <= value <= upper:
        raise InputError(f"{name} is {value}; it must be from {lower:.3g} to {upper:.3g}")


def make_default_topic(part: str, controller: str) -> str:
    """Return the default topic or action for a controller setting of the "arm" or the hand."""
    name = "arm_controller" if part == "arm" else "hand_controller"
    return f"{name}/{CONTROLLER_TOPICS.get(controller, 'commands')}"


def split_names(text: str) -> list[str]:
    """Split a list that is separated by commas or spaces, and may be in brackets."""
    return text.strip("[] ").replace(",", " ").split()


@dataclass(frozen=True, kw_only=True)
class RetargetSettings:
    """Which robot hand to drive."""

    urdf: str = declare_setting("", "the robot's URDF file")
    tips: str = declare_setting(
        "",
        "fingertip links, thumb first and separated by commas, or allegro, leap, shadow or "
        "inspire; by default the preset that matches the URDF",
    )
    max_finger_speed: float = declare_setting(
        DEFAULT_FINGER_SPEED, "speed limit of the finger joints in rad/s, if the URDF's is higher"
    )


@dataclass(frozen=True, kw_only=True)
class ArmSettings:
    """How the wrist's motion moves an arm."""

    end_effector: str = declare_setting(
        "", "the link that follows the wrist; by default the palm, or the end of the arm"
    )
    base_link: str = declare_setting("", "the link at the arm's base; by default the URDF's root")
    scale: float = declare_setting(1.0, "distance moved by the end effector per meter of the wrist")
    workspace: str = declare_setting(
        "-1,-1,0.05,1,1,1.5", "box around the end effector in base_link: min x,y,z, max x,y,z"
    )
    max_speed: float = declare_setting(0.25, "speed limit of the end effector, in m/s")
    max_angular_speed: float = declare_setting(
        1.5, "angular speed limit of the end effector in rad/s; 0 keeps its orientation"
    )
    max_joint_speed: float = declare_setting(
        1.5, "speed limit of the arm's joints in rad/s, if the URDF's is higher"
    )
    viewpoint: str = declare_setting("facing", "the camera is `facing` the user, or `worn` by them")
    camera_pitch: float = declare_setting(0.0, "the camera's downward tilt, in radians")
    camera_roll: float = declare_setting(
        0.0, "the camera's clockwise rotation about its optical axis, in radians"
    )
    operator_yaw: float = declare_setting(
        0.0, "the direction in which the operator faces, in radians from the x axis of base_link"
    )

    def __post_init__(self) -> None:
        """Raise InputError if a value is invalid."""
        for name in RANGES:
            if hasattr(self, name):
                validate_range(name, getattr(self, name))
        validate_choice("viewpoint", self.viewpoint, ("facing", "worn"))
        self.parse_workspace()

    def parse_workspace(self) -> tuple[list[float], list[float]]:
        """Return the lower and upper corners of the workspace, in meters."""
        try:
            values = [float(text) for text in split_names(self.workspace)]
        except ValueError:
            values = []
        lower, upper = values[:3], values[3:]
        if len(values) != 6 or not all(a < b for a, b in zip(lower, upper, strict=True)):
            raise InputError(
                f"workspace is {self.workspace!r}; expected six numbers in meters: "
                "the minimum x, y and z, then a larger maximum x, y and z"
            )
        return lower, upper


@dataclass(frozen=True, kw_only=True)
class ManipulationSettings(SupervisorSettings, ArmSettings, RetargetSettings):
    """Parameters of the `manipulation` node."""

    urdf: str = declare_setting("", "the robot's URDF file; by default the robot_description topic")
    side: str = declare_setting("any", "the hand that may operate the robot: left, right or any")
    arm_controller: str = declare_setting(
        "trajectory", f"the arm's controller: {', '.join(ARM_CONTROLLERS)}"
    )
    finger_controller: str = declare_setting(
        "trajectory", f"the controller of the hand or gripper: {', '.join(FINGER_CONTROLLERS)}"
    )
    arm_topic: str = declare_setting(
        "", "the command topic of the arm's controller; by default under arm_controller/"
    )
    finger_topic: str = declare_setting(
        "", "the topic or action of the hand's controller; by default under hand_controller/"
    )
    arm_joints: str = declare_setting(
        "", "the joints of the arm's controller, in order; by default its parameter `joints`"
    )
    finger_joints: str = declare_setting(
        "", "the joints of the hand's controller, in order; by default its parameter `joints`"
    )
    gravity_frame: str = declare_setting(
        "", "TF frame whose z axis points up; if set, the camera's pitch and roll are taken from TF"
    )
    gripper_effort: float = declare_setting(10.0, "effort limit of a gripper action, in N or Nm")

    def __post_init__(self) -> None:
        """Raise InputError if a value is invalid."""
        SupervisorSettings.__post_init__(self)
        ArmSettings.__post_init__(self)
        validate_choice("side", self.side, ("left", "right", "any"))
        validate_choice("arm_controller", self.arm_controller, ARM_CONTROLLERS)
        validate_choice("finger_controller", self.finger_controller, FINGER_CONTROLLERS)

    def get_controller_topic(self, part: str) -> str:
        """Return the topic or action of the controller of `part`: "arm" or "fingers"."""
        if part == "arm":
            return self.arm_topic or make_default_topic(part, self.arm_controller)
        return self.finger_topic or make_default_topic(part, self.finger_controller)
