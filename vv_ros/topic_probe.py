"""Subscribe briefly to every camera topic and report what it carries, for `vv doctor`."""

import time
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import rclpy
from rclpy.executors import SingleThreadedExecutor
from sensor_msgs.msg import CameraInfo, CompressedImage, Image

from vv_core.errors import InputError
from vv_core.frames import (
    camera_from_info,
    color_from_image,
    frame_from_image,
    get_image_type,
    stamp_to_seconds,
)
from vv_core.topics import get_base_topic, get_camera_info_topic
from vv_ros.dds import select_dds_profile
from vv_ros.subscriptions import MatchedSubscription

MESSAGE_TYPES = {
    "sensor_msgs/msg/Image": Image,
    "sensor_msgs/msg/CompressedImage": CompressedImage,
    "sensor_msgs/msg/CameraInfo": CameraInfo,
}
DISCOVERY_DURATION = 2.0  # Seconds to wait for DDS discovery.
CONNECTION_DURATION = 1.0  # Seconds to wait for the subscriptions to connect.


@dataclass
class TopicStatistics:
    """The last message of a topic, and the stamps of all its messages in seconds."""

    last_message: Any = None
    stamps: list[float] = field(default_factory=list)

    def add_message(self, message: Any) -> None:
        """Record `message`. A zeroed calibration does not replace an earlier one."""
        self.stamps.append(stamp_to_seconds(message.header.stamp))
        is_zeroed = isinstance(message, CameraInfo) and message.k[0] + message.p[0] == 0
        if self.last_message is None or not is_zeroed:
            self.last_message = message


@dataclass(frozen=True)
class TopicReport:
    """The result of probing one image topic.

    Attributes:
        topic: The topic name.
        image_type: `depth` or `color`; empty if the images are unusable.
        summary: The encoding, size, rate and median distance, for display.
        error: Why the images are unusable; empty if they are usable.
        frame_id: The frame of usable images.
        lost_count: Estimated number of lost frames.
        has_integer_depth: True for usable 16-bit depth, whose unit the messages do not state.
    """

    topic: str
    image_type: str = ""
    summary: str = ""
    error: str = ""
    frame_id: str = ""
    lost_count: int = 0
    has_integer_depth: bool = False


def probe_camera_topics(duration: float, depth_scale: float) -> list[TopicReport]:
    """Measure the image topics for `duration` seconds. Initializes and shuts down rclpy.

    Args:
        duration: Seconds to receive images.
        depth_scale: Meters per unit of 16-bit depth.

    Returns:
        A report for each published image topic, except overlays and compressed copies of raw
        topics, sorted by name.
    """
    select_dds_profile()
    rclpy.init(args=[], signal_handler_options=rclpy.SignalHandlerOptions.NO)
    node = rclpy.create_node("vv_doctor")
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    try:
        time.sleep(DISCOVERY_DURATION)
        type_by_topic = {
            topic: MESSAGE_TYPES[type_names[0]]
            for topic, type_names in sorted(node.get_topic_names_and_types())
            if type_names[0] in MESSAGE_TYPES
            and node.count_publishers(topic)
            and not topic.endswith("/overlay")
        }
        statistics_by_topic = {
            topic: TopicStatistics()
            for topic in type_by_topic
            if topic == get_base_topic(topic) or get_base_topic(topic) not in type_by_topic
        }
        for topic, statistics in statistics_by_topic.items():
            MatchedSubscription(
                node, type_by_topic[topic], topic, statistics.add_message, queue_size=10
            )
        _spin_for(executor, CONNECTION_DURATION)
        for statistics in statistics_by_topic.values():
            statistics.stamps.clear()
        _spin_for(executor, duration)
    finally:
        node.destroy_node()
        rclpy.shutdown()
    reports = []
    for topic, statistics in statistics_by_topic.items():
        if type_by_topic[topic] is not CameraInfo:
            calibrations = statistics_by_topic.get(get_camera_info_topic(topic), TopicStatistics())
            reports.append(_make_report(topic, statistics, calibrations, duration, depth_scale))
    return reports


def count_lost_frames(image_stamps: list[float], info_stamps: list[float]) -> int:
    """Estimate how many images were lost in transport.

    Args:
        image_stamps: Stamps of the received images, in seconds.
        info_stamps: Stamps of the received calibrations, which are small and rarely lost.

    Returns:
        The larger of two counts: the frames missing from the gaps between `image_stamps`, and the
        calibrations that have no image with the same stamp.
    """
    intervals = np.diff(image_stamps)
    intervals = intervals[intervals > 0]
    gap_count = 0
    if len(intervals):
        gap_count = int(np.rint(intervals / np.median(intervals) - 1).clip(0).sum())
    paired_stamps = set(image_stamps) & set(info_stamps)
    if 2 * len(paired_stamps) < len(image_stamps):
        return gap_count  # The driver publishes calibrations independently of the images.
    # The images of the first and last calibrations may lie outside the measurement.
    unpaired_stamps = set(info_stamps[2:-2]) - set(image_stamps)
    return max(gap_count, len(unpaired_stamps))


def _spin_for(executor: SingleThreadedExecutor, duration: float) -> None:
    deadline = time.monotonic() + duration
    while time.monotonic() < deadline:
        executor.spin_once(timeout_sec=0.05)


def _make_report(
    topic: str,
    images: TopicStatistics,
    calibrations: TopicStatistics,
    duration: float,
    depth_scale: float,
) -> TopicReport:
    """Decode the last image of a topic, and summarize `duration` seconds of statistics."""
    image = images.last_message
    if image is None:
        return TopicReport(topic, error="no message received", lost_count=len(calibrations.stamps))
    image_type = get_image_type(image)
    encoding = image.format if isinstance(image, CompressedImage) else image.encoding
    received_count = len(images.stamps)
    lost_count = count_lost_frames(images.stamps, calibrations.stamps)
    rate = f"{received_count / duration:.1f} Hz, {lost_count} lost of {received_count + lost_count}"
    try:
        if image_type == "depth":
            if calibrations.last_message is None:
                raise InputError(f"no calibration on {get_camera_info_topic(topic)}")
            camera = camera_from_info(calibrations.last_message, topic)
            pixels = frame_from_image(image, replace(camera, depth_scale=depth_scale)).depth
        else:
            pixels = color_from_image(image)
    except InputError as error:
        summary = f"{encoding}, {rate}"
        return TopicReport(topic, summary=summary, error=str(error), lost_count=lost_count)
    summary = f"{encoding}, {pixels.shape[1]}x{pixels.shape[0]}, {rate}"
    if image_type == "depth":
        summary += f", {_describe_distance(pixels)}"
    return TopicReport(
        topic,
        image_type,
        summary,
        frame_id=image.header.frame_id.removeprefix("/"),
        lost_count=lost_count,
        has_integer_depth=image_type == "depth" and not encoding.startswith("32FC1"),
    )


def _describe_distance(depth: np.ndarray) -> str:
    """Describe the median of (H, W) uint16 millimeters or float32 meters."""
    values = depth[np.isfinite(depth) & (depth > 0)]
    if not len(values):
        return "no valid pixel"
    meters_per_unit = 0.001 if depth.dtype == np.uint16 else 1.0
    return f"median distance {np.median(values) * meters_per_unit:.2f} m"
