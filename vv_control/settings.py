"""Control node settings. Launch files import this module, so it has no third-party imports."""

from dataclasses import dataclass

from vv_core.errors import InputError, validate_choice
from vv_core.settings import MountSettings, declare_setting

INPUTS = ("gestures", "signs")
MARKER_COUNT = 50  # size of the ArUco dictionary
MIN_MARKER_SIZE = 0.01  # meters
MAX_MARKER_SIZE = 2  # meters
DEFAULT_MAX_AGE = 0.5  # seconds
MAX_AGE_RANGE = (0.05, 2.0)  # seconds
DEMO_HAND_TOPIC = "demo_base/hands"  # The demo's name for `hands/tracks`.


@dataclass(frozen=True, kw_only=True)
class SupervisorSettings:
    """Parameters of every node that moves a robot."""

    max_age: float = declare_setting(
        DEFAULT_MAX_AGE, "seconds by which an image's stamp may differ from the current time"
    )

    def __post_init__(self) -> None:
        """Raise InputError if `max_age` is out of range."""
        low, high = MAX_AGE_RANGE
        if not low <= self.max_age <= high:
            raise InputError(f"max_age is {self.max_age}; it must be from {low} to {high} seconds")


@dataclass(frozen=True, kw_only=True)
class TeleopSettings(SupervisorSettings, MountSettings):
    """Parameters of the `teleop` node."""

    actions: str = declare_setting("", "YAML file of limits and actions, instead of the default")
    input: str = declare_setting(
        "gestures", "command source: `gestures` (depth) or `signs` (color)"
    )
    mode: str = declare_setting("commands", "steer by `commands`, or by the palm as a `joystick`")
    stamped: bool = declare_setting(False, "publish TwistStamped instead of Twist")
    base_frame: str = declare_setting("base_link", "frame_id of the TwistStamped messages")
    viewpoint: str = declare_setting("facing", "the camera is `facing` the user, or `worn` by them")

    def __post_init__(self) -> None:
        """Raise InputError if a value or a combination of values is invalid."""
        SupervisorSettings.__post_init__(self)
        MountSettings.__post_init__(self)
        validate_choice("mode", self.mode, ("commands", "joystick"))
        validate_choice("input", self.input, INPUTS)
        if self.input == "signs" and self.mode == "joystick":
            raise InputError(
                "mode joystick needs the palm's depth, which input signs lacks; use input gestures"
            )
        validate_choice("viewpoint", self.viewpoint, ("facing", "worn"))


@dataclass(frozen=True, kw_only=True)
class ArSettings:
    """Parameters of the `ar` node."""

    marker_id: int = declare_setting(0, "id of the printed marker, 0 to 49")
    marker_size: float = declare_setting(0.1, "side of the marker's black square, in meters")
    frame: str = declare_setting(
        "camera_depth_optical_frame", "optical frame of the character while no marker is detected"
    )

    def __post_init__(self) -> None:
        """Raise InputError if a value is out of range."""
        if not 0 <= self.marker_id < MARKER_COUNT:
            raise InputError(
                f"marker_id is {self.marker_id}; it must be from 0 to {MARKER_COUNT - 1}"
            )
        if not MIN_MARKER_SIZE <= self.marker_size <= MAX_MARKER_SIZE:
            raise InputError(
                f"marker_size is {self.marker_size}; "
                f"it must be from {MIN_MARKER_SIZE} to {MAX_MARKER_SIZE} meters"
            )
