"""The viewer's subscriptions. They are polled at each redraw, without rclpy's executor."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from geometry_msgs.msg import Vector3Stamped
from rclpy.node import Node
from sensor_msgs.msg import Image, JointState, PointCloud2
from std_msgs.msg import String
from visualization_msgs.msg import Marker, MarkerArray

from head_pose.head import Head
from head_pose.track_table import HEAD_DTYPE, HEAD_TRACK_TOPIC, read_head
from vv_core.camera import Camera
from vv_core.errors import InputError
from vv_core.frames import color_from_image, frame_from_image, stamp_to_seconds
from vv_hand_pose.skeleton import JOINT_COUNT, SIDES, Hand
from vv_hand_pose.track_table import HAND_TRACK_TOPIC, JOINT_DTYPE, read_hand
from vv_ros import convert
from vv_ros.camera_input import CameraInput
from vv_ros.subscriptions import PollingSubscription
from vv_ros.transforms import TransformBuffer
from vv_viewer.snapshot import ColorView, Snapshot
from vv_viewer.status import Event, HandStatus, HeadStatus, NodeStatus, Status

MARKER_MESSAGE_TYPES = {
    "visualization_msgs/msg/Marker": Marker,
    "visualization_msgs/msg/MarkerArray": MarkerArray,
}
# The solid hands and `recon/mesh` show the same things.
REDUNDANT_MARKER_TOPICS = ("hands/markers", "recon/cubes")
OVERLAY_TOPICS = ("ar/overlay", "signs/overlay")
GESTURE_TOPICS = ("gesture", "sign", "head/gesture")
COMMAND_TOPICS = ("gesture/command", "sign/command")
# Only the newest message of each of these topics matters.
MESSAGE_TYPES = {
    HAND_TRACK_TOPIC: PointCloud2,
    HEAD_TRACK_TOPIC: PointCloud2,
    "head/euler": Vector3Stamped,
    **{f"hands/{side}/joint_states": JointState for side in SIDES},
    **dict.fromkeys((*GESTURE_TOPICS, *COMMAND_TOPICS), String),
}
QUEUE_SIZE = 100  # Messages, on the marker topics and /diagnostics.
IMAGE_QUEUE_SIZE = 4
IMAGE_HISTORY_LENGTH = 8  # Images kept to pair with results, which arrive later.
RESULT_TIMEOUT = 2.0  # Seconds after which an image or a result is no longer shown.
DIAGNOSTICS_TIMEOUT = 3.0  # Seconds after which a node's status is no longer shown.


class _ImageHistory:
    """The most recent images of one camera stream."""

    def __init__(self, node: Node, stream_type: str) -> None:
        self.input = CameraInput(node, stream_type, IMAGE_QUEUE_SIZE)
        self._images: deque[tuple[Any, Camera]] = deque(maxlen=IMAGE_HISTORY_LENGTH)
        self._arrival_time = 0.0

    def take_image(self, stamp: float | None) -> tuple[Any, Camera] | None:
        """Return the recent image nearest to `stamp`, or else the newest, with its camera."""
        if images := self.input.take_images():
            self._images.extend(images)
            self._arrival_time = time.monotonic()
        if not self._images or time.monotonic() - self._arrival_time > RESULT_TIMEOUT:
            return None
        if stamp is None:
            return self._images[-1]
        return min(
            reversed(self._images),
            key=lambda pair: abs(stamp_to_seconds(pair[0].header.stamp) - stamp),
        )


class ViewerInputs:
    """Subscribes to the camera, the results, the diagnostics and every marker topic.

    Attributes:
        frame_id: The optical frame of the latest depth image, or "".
    """

    def __init__(self, node: Node, transform_buffer: TransformBuffer) -> None:
        """Subscribe to the topics whose names are known."""
        self.frame_id = ""
        self._node = node
        self._transform_buffer = transform_buffer
        self._namespace_prefix = f"{node.get_namespace().rstrip('/')}/"
        self._depth = _ImageHistory(node, "depth")
        self._color = _ImageHistory(node, "color")
        self._subscriptions = {
            topic: PollingSubscription(node, message_type, topic)
            for topic, message_type in MESSAGE_TYPES.items()
        }
        self._marker_subscriptions: dict[str, PollingSubscription] = {}
        self._diagnostics = PollingSubscription(node, DiagnosticArray, "/diagnostics", QUEUE_SIZE)
        # Each value has its arrival time.
        self._latest_messages: dict[str, tuple[Any, float]] = {}
        self._node_statuses: dict[str, tuple[DiagnosticStatus, float]] = {}
        self._errors: dict[str, tuple[str, float]] = {}

    def close(self) -> None:
        """Destroy the subscriptions."""
        self._depth.input.close()
        self._color.input.close()
        self._diagnostics.close()
        for subscription in (*self._subscriptions.values(), *self._marker_subscriptions.values()):
            subscription.close()

    def discover_markers(self) -> None:
        """Subscribe to the marker topics that have appeared."""
        for topic, type_names in self._node.get_topic_names_and_types():
            message_type = MARKER_MESSAGE_TYPES.get(type_names[0])
            name = topic.removeprefix(self._namespace_prefix)
            if message_type and name not in (*REDUNDANT_MARKER_TOPICS, *self._marker_subscriptions):
                subscription = PollingSubscription(self._node, message_type, topic, QUEUE_SIZE)
                self._marker_subscriptions[name] = subscription

    def find_overlay_topics(self) -> list[str]:
        """Return those of OVERLAY_TOPICS that have a publisher."""
        resolve = self._node.resolve_topic_name
        return [topic for topic in OVERLAY_TOPICS if self._node.count_publishers(resolve(topic))]

    def select_overlays(self, topics: set[str]) -> None:
        """Subscribe to only these overlays, because a node draws its overlay for a subscriber."""
        for topic in OVERLAY_TOPICS:
            if topic in topics and topic not in self._subscriptions:
                self._subscriptions[topic] = PollingSubscription(self._node, Image, topic)
            elif topic not in topics and topic in self._subscriptions:
                self._subscriptions.pop(topic).close()

    @contextmanager
    def report_errors(self, topic: str) -> Iterator[None]:
        """Suppress the error of an invalid message on `topic`, and show it in the status."""
        try:
            yield
        except ValueError as error:
            self._errors[topic] = f"{topic}: {error}", time.monotonic()

    def take_markers(self) -> Iterator[tuple[str, Marker]]:
        """Yield the new markers with their relative topics, except those already superseded."""
        for topic, subscription in self._marker_subscriptions.items():
            markers: dict[tuple[str, int, int], Marker] = {}
            for message in subscription.take_messages():
                for marker in [message] if isinstance(message, Marker) else message.markers:
                    key = (marker.ns, marker.id, marker.action)
                    markers.pop(key, None)  # Moves the key to the end of the order.
                    markers[key] = marker
            yield from ((topic, marker) for marker in markers.values())

    def take_snapshot(self) -> Snapshot:
        """Read the new messages, and return the latest results with the images of their time."""
        for topic, subscription in self._subscriptions.items():
            for message in subscription.take_messages():
                self._latest_messages[topic] = message, time.monotonic()
        tracks = self._get_message(HAND_TRACK_TOPIC) or self._get_message(HEAD_TRACK_TOPIC)
        stamp = stamp_to_seconds(tracks.header.stamp) if tracks else None
        frame = color = None
        if depth_pair := self._depth.take_image(stamp):
            with self.report_errors("depth"):
                frame = frame_from_image(*depth_pair)
                self.frame_id, stamp = depth_pair[0].header.frame_id, frame.stamp
        if color_pair := self._color.take_image(stamp):
            with self.report_errors("color"):
                color = self._read_color(*color_pair, frame.camera if frame else None)
        return Snapshot(frame, color, self._read_hands(), self._read_heads())

    def read_overlay(self, topic: str) -> np.ndarray | None:
        """Return the current (H, W, 3) RGB image of a selected overlay, or None."""
        if image := self._get_message(topic):
            with self.report_errors(topic):
                return color_from_image(image)
        return None

    def take_status(self, snapshot: Snapshot) -> Status:
        """Read the new diagnostics, and return the content of the status panel."""
        for message in self._diagnostics.take_messages():
            for status in message.status:
                name = status.name.removeprefix(self._namespace_prefix)
                if status.name.startswith("/") and "/" not in name:
                    self._node_statuses[name] = status, time.monotonic()
        nodes = [
            NodeStatus(
                name,
                status.message,
                status.level != DiagnosticStatus.OK,
                {pair.key: pair.value for pair in status.values},
            )
            for name, status in sorted(_get_recent_values(self._node_statuses).items())
        ]
        errors = list(_get_recent_values(self._errors).values())
        if not (snapshot.frame or snapshot.color):
            errors.append(self._depth.input.get_error())
        return Status(
            gesture=self._get_last_event(GESTURE_TOPICS),
            command=self._get_last_event(COMMAND_TOPICS),
            hands=self._get_hand_statuses(),
            head=self._get_head_status(snapshot),
            nodes=nodes,
            errors=list(filter(None, errors)),
        )

    def _get_message(self, topic: str) -> Any:
        """Return the newest message on `topic`, or None if it is older than RESULT_TIMEOUT."""
        message, arrival_time = self._latest_messages.get(topic, (None, 0.0))
        return message if time.monotonic() - arrival_time < RESULT_TIMEOUT else None

    def _read_color(
        self, image: Any, camera: Camera | None, depth_camera: Camera | None
    ) -> ColorView:
        rgb = color_from_image(image, camera)
        if not depth_camera:
            return ColorView(rgb, camera)
        frame_id = image.header.frame_id
        has_depth_size = rgb.shape[:2] == (depth_camera.height, depth_camera.width)
        if not camera and has_depth_size and frame_id == self.frame_id:
            camera = depth_camera
        with suppress(InputError):  # No static transform connects the two frames.
            transform = self._transform_buffer.lookup_transform(self.frame_id, frame_id)
            return ColorView(rgb, camera, transform)
        return ColorView(rgb, camera)

    def _read_tracks(self, topic: str, dtype: np.dtype, width: int | None) -> np.ndarray:
        """Return the rows of the newest table on `topic`. A `width` of None is the message's."""
        if message := self._get_message(topic):
            with self.report_errors(topic):
                table = convert.read_record_cloud(message, dtype, width or message.width)
                if not all(np.isfinite(table[name]).all() for name in dtype.names or ()):
                    raise InputError("a value is NaN or infinite")
                return table
        return np.zeros((0, width or 0), dtype)

    def _read_hands(self) -> list[Hand]:
        table = self._read_tracks(HAND_TRACK_TOPIC, JOINT_DTYPE, JOINT_COUNT)
        return [read_hand(records) for records in table]

    def _read_heads(self) -> list[Head]:
        with self.report_errors(HEAD_TRACK_TOPIC):
            table = self._read_tracks(HEAD_TRACK_TOPIC, HEAD_DTYPE, None)
            return [read_head(record) for record in table.ravel()]
        return []

    def _get_last_event(self, topics: tuple[str, ...]) -> Event | None:
        now = time.monotonic()
        events = [
            Event(message.data, now - arrival_time)
            for topic, (message, arrival_time) in self._latest_messages.items()
            if topic in topics
        ]
        return min(events, key=lambda event: event.age, default=None)

    def _get_hand_statuses(self) -> dict[str, HandStatus]:
        """Return the published angles and the confidence of each side's primary hand."""
        statuses = {}
        for records in self._read_tracks(HAND_TRACK_TOPIC, JOINT_DTYPE, JOINT_COUNT):
            hand = read_hand(records)
            state = self._get_message(f"hands/{hand.side}/joint_states")
            if records["primary"][0] and state and state.name:
                names = (name.removeprefix(f"{hand.side}_") for name in state.name)
                values = dict(zip(names, state.position, strict=False))
                statuses[hand.side] = HandStatus(hand.confidence, values)
        return statuses

    def _get_head_status(self, snapshot: Snapshot) -> HeadStatus | None:
        euler = self._get_message("head/euler")
        if not (snapshot.heads and euler):
            return None
        angles = {"yaw": euler.vector.z, "pitch": euler.vector.y, "roll": euler.vector.x}
        return HeadStatus(snapshot.heads[0].confidence, angles)


def _get_recent_values(timed_values: dict[str, tuple[Any, float]]) -> dict[str, Any]:
    """Return the values that arrived within DIAGNOSTICS_TIMEOUT, without their arrival times."""
    min_time = time.monotonic() - DIAGNOSTICS_TIMEOUT
    return {key: value for key, (value, arrival) in timed_values.items() if arrival > min_time}
