"""The default topics of the camera drivers, and the launch arguments that select a camera."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from vv_core.errors import validate_choice
from vv_core.topics import (
    TRANSPORT_SUFFIXES,
    get_base_topic,
    get_camera_info_topic,
    get_optical_frame,
)

DEFAULT_DEPTH_FRAME = "camera_depth_optical_frame"
# The launch argument for each stream's calibration topic. The stream type names the image's.
CAMERA_INFO_ARGUMENTS = {"depth": "camera_info", "color": "color_info"}


@dataclass(frozen=True)
class CameraDriver:
    """The default names of a camera driver.

    Attributes:
        prefix: The namespace of its topics.
        depth_topic: The depth image topic, relative to `prefix`.
        color_topic: The color image topic, relative to `prefix`.
        depth_frame: The optical frame of its depth images, which is that of the results.
        extra_arguments: Other launch arguments that the driver needs.
    """

    prefix: str
    depth_topic: str
    color_topic: str
    depth_frame: str = DEFAULT_DEPTH_FRAME
    extra_arguments: Mapping[str, Any] = field(default_factory=dict)

    def get_argument_values(self, prefix: str = "") -> dict[str, Any]:
        """Return the launch arguments for this driver, with `prefix` replacing its default."""
        prefix = (prefix or self.prefix).rstrip("/")
        return {
            "depth": f"{prefix}/{self.depth_topic}",
            "color": f"{prefix}/{self.color_topic}",
            "frame": self.depth_frame,
            **self.extra_arguments,
        }


CAMERA_DRIVERS = {
    "realsense": CameraDriver("/camera/camera", "depth/image_rect_raw", "color/image_raw"),
    "orbbec": CameraDriver("/camera", "depth/image_raw", "color/image_raw"),
    "azure_kinect": CameraDriver("/", "depth/image_raw", "rgb/image_raw", "depth_camera_link"),
    "zed": CameraDriver(
        "/zed/zed_node",
        "depth/depth_registered",
        "rgb/color/rect/image",
        "zed_left_camera_frame_optical",
    ),
    "oak": CameraDriver(
        "/oak", "stereo/image_raw", "rgb/image_raw", "oak_rgb_camera_optical_frame"
    ),
    "gazebo": CameraDriver(
        "/rgbd_camera",
        "depth_image",
        "image",
        "rgbd_camera/link/rgbd_camera_optical",
        extra_arguments={"use_sim_time": True, "x_forward": True},
    ),
}


def get_camera_defaults(overrides: Mapping[str, str]) -> dict[str, Any]:
    """Return the argument values that `camera` and `camera_prefix` in `overrides` select.

    Raises:
        InputError: `camera` is unknown, or `camera_prefix` is set without it.
    """
    camera = overrides.get("camera", "")
    prefix = overrides.get("camera_prefix", "")
    if not (camera or prefix):
        return {}
    validate_choice("camera", camera, CAMERA_DRIVERS)
    return CAMERA_DRIVERS[camera].get_argument_values(prefix)


def make_camera_remappings(stream_type: str, values: Mapping[str, Any]) -> dict[str, str]:
    """Return the remappings of a node's image and calibration topics.

    Args:
        stream_type: `depth` or `color`.
        values: The resolved launch arguments.
    """
    image_topic = values[stream_type]
    if values["compressed"]:
        image_topic = get_base_topic(image_topic) + TRANSPORT_SUFFIXES[stream_type]
    info_topic = values[CAMERA_INFO_ARGUMENTS[stream_type]] or get_camera_info_topic(image_topic)
    return {f"{stream_type}/image": image_topic, f"{stream_type}/camera_info": info_topic}


def get_launch_arguments(depth_topic: str, color_topic: str, frame_id: str) -> list[str]:
    """Return the fewest `name:=value` arguments that select a camera.

    Args:
        depth_topic: The depth image topic, or an empty string.
        color_topic: The color image topic, or an empty string.
        frame_id: The depth image's frame, or an empty string.
    """
    arguments = {
        "depth": get_base_topic(depth_topic),
        "color": get_base_topic(color_topic),
        "frame": frame_id,
    }
    arguments = {name: value for name, value in arguments.items() if value}
    for camera, driver in CAMERA_DRIVERS.items():
        defaults = driver.get_argument_values()
        values = dict(arguments)
        if frame_id and defaults.get("x_forward"):
            values["frame"] = get_optical_frame(frame_id)
        overrides = {name: value for name, value in values.items() if value != defaults[name]}
        if not overrides.keys() & {"depth", "color"}:
            arguments = {"camera": camera} | overrides
            break
    return [f"{name}:={value}" for name, value in arguments.items()]
