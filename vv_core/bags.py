"""Read depth and color frames from ROS 1 and ROS 2 bags, without ROS."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from vv_core.bag_storage import IMAGE_TYPE, Bag
from vv_core.camera import Camera
from vv_core.depth_units import DEFAULT_DEPTH_SCALE
from vv_core.errors import InputError
from vv_core.frames import (
    ColorFrame,
    Frame,
    camera_from_info,
    color_from_image,
    frame_from_image,
    get_image_type,
    stamp_to_seconds,
)
from vv_core.topics import filter_camera_topics, get_camera_info_topic

COMPRESSED_IMAGE_TYPE = "sensor_msgs/msg/CompressedImage"
CAMERA_INFO_TYPE = "sensor_msgs/msg/CameraInfo"
REALSENSE_IMAGE_SUFFIX = "/image/data"  # Of the image topics that librealsense records.

logger = logging.getLogger("vv")


class BagRecording:
    """One depth topic of a bag, together with its CameraInfo topic."""

    def __init__(self, path: Path, topic: str = "", depth_scale: float | None = None) -> None:
        """Select the topics and read the first valid calibration.

        Args:
            path: A bag's directory, or one of its storage files.
            topic: The depth topic. Empty selects it automatically.
            depth_scale: Meters per unit of 16-bit depth. None uses the unit that a RealSense bag
                states, or else millimeters.

        Raises:
            InputError: The bag is unreadable, the depth topic is missing or ambiguous, or there
                is no valid calibration.
        """
        self._bag = Bag(path)
        self._depth_topic = _select_image_topic(self._bag, "depth", topic)
        self._info_topic = _select_info_topic(self._bag, self._depth_topic)
        self._depth_scale = depth_scale or _read_depth_scale(self._bag, self._depth_topic)
        self._first_camera = self._read_first_camera()

    def __len__(self) -> int:
        """Return the number of depth messages, including invalid ones."""
        return self._bag.topics[self._depth_topic].message_count

    def __iter__(self) -> Iterator[Frame]:
        """Decode the depth images in order, each with the latest valid calibration."""
        camera = self._first_camera
        index = 0
        for topic, data in self._bag.read_messages(self._depth_topic, self._info_topic):
            if topic == self._info_topic:
                # Some drivers publish zeroed calibrations between valid ones.
                with suppress(InputError):
                    camera = self._decode_camera(data)
                continue
            try:
                frame = frame_from_image(self._bag.deserialize_message(topic, data), camera, index)
            except InputError as error:
                logger.warning("skipped frame %d of %s: %s", index, topic, error)
            else:
                yield frame
            index += 1

    def _decode_camera(self, data: bytes) -> Camera:
        """Convert a serialized CameraInfo message."""
        info = self._bag.deserialize_message(self._info_topic, data)
        return replace(camera_from_info(info, self._depth_topic), depth_scale=self._depth_scale)

    def _read_first_camera(self) -> Camera:
        """Return the first valid calibration in the bag."""
        reason = "the topic has no messages"
        for _, data in self._bag.read_messages(self._info_topic):
            try:
                return self._decode_camera(data)
            except InputError as error:
                reason = str(error)
        raise InputError(
            f"{self._info_topic} in {self._bag.path} has no valid calibration: {reason}"
        )


def read_color_frames(path: Path, topic: str = "") -> Iterator[ColorFrame]:
    """Decode a bag's raw or compressed color images in order. Invalid ones are logged and skipped.

    Args:
        path: A bag's directory, or one of its storage files.
        topic: The color topic. Empty selects it automatically.

    Raises:
        InputError: The bag is unreadable, or the color topic is missing or ambiguous.
    """
    bag = Bag(path)
    topic = _select_image_topic(bag, "color", topic)
    for index, (_, data) in enumerate(bag.read_messages(topic)):
        try:
            image = bag.deserialize_message(topic, data)
            rgb = color_from_image(image)
        except InputError as error:
            logger.warning("skipped frame %d of %s: %s", index, topic, error)
        else:
            frame_id = image.header.frame_id.removeprefix("/")
            yield ColorFrame(rgb, stamp_to_seconds(image.header.stamp), index, path.name, frame_id)


def _read_first_message(bag: Bag, topic: str) -> Any:
    """Return a topic's first readable message, or None."""
    for _, data in bag.read_messages(topic):
        with suppress(InputError):
            return bag.deserialize_message(topic, data)
    return None


def _read_depth_scale(bag: Bag, depth_topic: str) -> float:
    """Return the meters per unit that librealsense recorded, or else DEFAULT_DEPTH_SCALE."""
    sensor_namespace = depth_topic.removesuffix(REALSENSE_IMAGE_SUFFIX).rpartition("/")[0]
    depth_scale = getattr(_read_first_message(bag, depth_topic), "depth_units", 0.0)
    for option_name in ("Depth Units", "Depth_Units"):
        option = _read_first_message(bag, f"{sensor_namespace}/option/{option_name}/value")
        if option and not depth_scale:
            with suppress(ValueError):
                depth_scale = float(option.data)
    return round(depth_scale, 9) or DEFAULT_DEPTH_SCALE  # Removes the error of float32.


def _select_image_topic(bag: Bag, image_type: str, requested_topic: str) -> str:
    """Return the "depth" or "color" topic; raise InputError unless exactly one matches."""
    image_topics = [
        name
        for name, topic in bag.topics.items()
        if topic.message_type in (IMAGE_TYPE, COMPRESSED_IMAGE_TYPE)
        and (image := _read_first_message(bag, name))
        and get_image_type(image) == image_type
    ]
    if not image_topics:
        raise InputError(
            f"{bag.path} has no {image_type} images; its topics: {', '.join(bag.topics) or 'none'}"
        )
    if requested_topic:
        matches = [
            topic for topic in image_topics if topic.lstrip("/") == requested_topic.lstrip("/")
        ]
    else:
        matches = filter_camera_topics(image_topics, image_type)
    if len(matches) != 1:
        raise InputError(
            f"choose the topic among the {image_type} topics of {bag.path}: "
            f"{', '.join(image_topics)}"
        )
    return matches[0]


def _select_info_topic(bag: Bag, depth_topic: str) -> str:
    """Return the sibling CameraInfo topic, or else the only depth one under its namespace."""
    info_topics = [
        name for name, topic in bag.topics.items() if topic.message_type == CAMERA_INFO_TYPE
    ]
    expected_topic = get_camera_info_topic(depth_topic)
    if expected_topic in info_topics:
        return expected_topic
    namespace = expected_topic.rpartition("/")[0]
    if depth_topic.endswith(REALSENSE_IMAGE_SUFFIX):
        namespace = depth_topic.removesuffix(REALSENSE_IMAGE_SUFFIX)
    matches = [
        topic for topic in info_topics if "depth" in topic.lower() and topic.startswith(namespace)
    ]
    if len(matches) != 1:
        raise InputError(
            f"{bag.path} has no topic {expected_topic}; "
            f"its calibration topics: {', '.join(info_topics) or 'none'}"
        )
    return matches[0]
