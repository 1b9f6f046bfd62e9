"""A node's subscriptions to one camera stream: its images and their calibration."""

import time
from dataclasses import replace
from typing import Any

from geometry_msgs.msg import Pose, Quaternion
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header

from vv_core.camera import Camera
from vv_core.errors import InputError
from vv_core.frames import camera_from_info
from vv_core.topics import TRANSPORT_SUFFIXES, get_base_topic, get_optical_frame
from vv_ros import convert
from vv_ros.node import LATCHED_QOS, create_tf_publisher
from vv_ros.subscriptions import PollingSubscription

INPUT_TIMEOUT = 2.0  # Seconds without a message before an error is reported.
CAMERA_INFO_QUEUE_SIZE = 4
# The pose of an optical frame (z forward, y down) in its x-forward parent frame.
OPTICAL_FRAME_POSE = Pose(orientation=Quaternion(x=-0.5, y=0.5, z=-0.5, w=0.5))


class CameraInput:
    """Subscribes to `STREAM/image` and `STREAM/camera_info`, and diagnoses missing input.

    Attributes:
        dropped_count: Number of images that were published but never taken.
    """

    def __init__(self, node: Node, stream_type: str, queue_size: int = 1) -> None:
        """Subscribe to a stream's raw or compressed images.

        Args:
            node: A node that has declared `NodeSettings`.
            stream_type: `depth` or `color`.
            queue_size: Number of most recent images to keep.
        """
        self.dropped_count = 0
        self._node = node
        self._stream_type = stream_type
        self._queue_size = queue_size
        self._image_topic = node.resolve_topic_name(f"{stream_type}/image")
        self._x_forward = node.get_parameter("x_forward").value
        self._depth_scale = node.get_parameter("depth_scale").value
        self._static_tf_publisher: Any = None
        if self._x_forward:
            self._static_tf_publisher = create_tf_publisher(node, "/tf_static", LATCHED_QOS)
        self._static_tf_parent = ""
        self._camera: Camera | None = None
        self._calibration_error = ""
        self._start_time = time.monotonic()
        self._last_message_time = self._start_time
        self._image_subscription = self._subscribe_to_images(self._image_topic)
        self._info_subscription = PollingSubscription(
            node, CameraInfo, f"{stream_type}/camera_info", CAMERA_INFO_QUEUE_SIZE
        )

    def close(self) -> None:
        """Destroy the subscriptions and the TF publisher."""
        self._image_subscription.close()
        self._info_subscription.close()
        self._node.destroy_publisher(self._static_tf_publisher)

    def take_images(self, timeout: float = 0.0) -> list[tuple[Any, Any]]:
        """Take the queued images. Only one thread may call this.

        Args:
            timeout: Seconds to wait for an image; 0 does not wait.

        Returns:
            (Image or CompressedImage, Camera) pairs, oldest first. Until a calibration arrives,
            depth images are discarded and the camera of a color image is None.
        """
        previous_dropped_count = self._image_subscription.dropped_count
        images = self._image_subscription.take_messages(timeout)
        self.dropped_count += self._image_subscription.dropped_count - previous_dropped_count
        for camera_info in self._info_subscription.take_messages():
            self._update_calibration(camera_info)
        if not images:
            self._select_transport()
            return []
        self._last_message_time = time.monotonic()
        for image in images:
            image.header.frame_id = image.header.frame_id.removeprefix("/")  # As tf2 does.
            if self._x_forward:
                image.header.frame_id = self._resolve_optical_frame(image.header.frame_id)
        if self._needs_calibration():
            return []
        return [(image, self._camera) for image in images]

    def get_error(self) -> str:
        """Describe the missing input and the available topics, or return an empty string."""
        now = time.monotonic()
        if now - self._last_message_time > INPUT_TIMEOUT:
            return (
                f"no image on {self._image_subscription.topic}; "
                f"image topics: {self._format_published_topics('Image')}"
            )
        if not self._needs_calibration() or now - self._start_time < INPUT_TIMEOUT:
            return ""
        info_topic = self._info_subscription.topic
        if self._calibration_error:
            return f"unusable calibration on {info_topic}: {self._calibration_error}"
        return (
            f"no calibration on {info_topic}; "
            f"calibration topics: {self._format_published_topics('CameraInfo')}; "
            f"image topics: {self._format_published_topics('Image')}"
        )

    def _needs_calibration(self) -> bool:
        return self._camera is None and self._stream_type != "color"

    def _subscribe_to_images(self, topic: str) -> PollingSubscription:
        message_type = Image if topic == get_base_topic(topic) else CompressedImage
        return PollingSubscription(self._node, message_type, topic, self._queue_size)

    def _select_transport(self) -> None:
        """Subscribe to the first published one of the raw, compressed and alternative topics."""
        suffix = TRANSPORT_SUFFIXES[self._stream_type]
        # Before version 4.57.4, RealSense's driver gives the D405's color topic another name.
        alternative_topic = self._image_topic.replace("/color/image_raw", "/color/image_rect_raw")
        candidates = dict.fromkeys(
            name + transport
            for name in (self._image_topic, alternative_topic)
            for transport in ("", suffix)
        )
        topic = next(filter(self._node.count_publishers, candidates), self._image_topic)
        if topic != self._image_subscription.topic:
            self._image_subscription.close()
            self._image_subscription = self._subscribe_to_images(topic)

    def _format_published_topics(self, type_suffix: str) -> str:
        """List the published topics, except overlays, whose type name ends in `type_suffix`."""
        topics = [
            topic
            for topic, type_names in self._node.get_topic_names_and_types()
            if any(type_name.endswith(type_suffix) for type_name in type_names)
            and self._node.count_publishers(topic)
            and not topic.endswith("/overlay")
        ]
        return ", ".join(topics) or "none"

    def _resolve_optical_frame(self, frame_id: str) -> str:
        """Return the optical frame of an x-forward frame, and connect the two in the TF tree."""
        optical_frame_id = get_optical_frame(frame_id)
        publisher = self._static_tf_publisher
        if publisher and frame_id not in (optical_frame_id, self._static_tf_parent):
            transform = convert.make_transform_msg(
                Header(frame_id=frame_id), optical_frame_id, OPTICAL_FRAME_POSE
            )
            publisher.publish(publisher.msg_type(transforms=[transform]))
            self._static_tf_parent = frame_id
        return optical_frame_id

    def _update_calibration(self, camera_info: CameraInfo) -> None:
        try:
            camera = camera_from_info(camera_info, self._image_subscription.topic)
        except InputError as error:
            # Some drivers publish zeroed calibrations between valid ones: keep the last valid one.
            self._calibration_error = str(error)
        else:
            camera = replace(camera, depth_scale=self._depth_scale)
            if camera != self._camera:
                self._camera = camera
