"""Settings of the shared nodes. Launch files import this module, so it imports no third party."""

from dataclasses import dataclass

from vv_core.depth_units import DEFAULT_DEPTH_SCALE, validate_depth_scale
from vv_core.errors import InputError
from vv_core.settings import declare_setting

MAX_PORT = 65535


@dataclass(frozen=True, kw_only=True)
class NodeSettings:
    """Parameters common to all nodes."""

    autostart: bool = declare_setting(
        True, "activate at startup instead of waiting for a lifecycle manager"
    )
    x_forward: bool = declare_setting(
        False, "treat the images' frame as x-forward, unless its name contains `optical`"
    )
    depth_scale: float = declare_setting(DEFAULT_DEPTH_SCALE, "meters per unit of 16-bit depth")

    def __post_init__(self) -> None:
        """Raise InputError if `depth_scale` is out of range."""
        validate_depth_scale(self.depth_scale)


@dataclass(frozen=True, kw_only=True)
class PlayerSettings:
    """Parameters of the `player` node."""

    source: str = declare_setting(
        "", "a recording directory or a rosbag2; empty for a simulated person"
    )
    topic: str = declare_setting("", "the depth topic to play from a bag")
    frame: str = declare_setting("", "the frame id to publish instead of the recorded one")
    speed: float = declare_setting(1.0, "playback rate as a multiple of the recorded rate")
    loop: bool = declare_setting(True, "restart at the end of the recording")

    def __post_init__(self) -> None:
        """Raise InputError if `speed` is out of range."""
        if not self.speed > 0:
            raise InputError(f"speed is {self.speed}; it must be above 0")


@dataclass(frozen=True, kw_only=True)
class ViewerSettings:
    """Parameters of the `viewer` node."""

    host: str = declare_setting(
        "127.0.0.1", "the viewer's bind address; 0.0.0.0 exposes the camera to the network"
    )
    port: int = declare_setting(8080, "the viewer's port; if it is in use, the next free one")

    def __post_init__(self) -> None:
        """Raise InputError if `port` is out of range."""
        if not 0 <= self.port <= MAX_PORT:
            raise InputError(f"port is {self.port}; it must be from 0 to {MAX_PORT}")
