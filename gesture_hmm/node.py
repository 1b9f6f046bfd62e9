"""The `gestures` node, and the live input of `vv teach`."""

import sys
import time
from collections import deque
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import rclpy
from diagnostic_msgs.msg import DiagnosticArray
from sensor_msgs.msg import Image
from std_msgs.msg import Header, String
from visualization_msgs.msg import Marker, MarkerArray

from gesture_hmm.recogniser import GestureRecogniser
from gesture_hmm.settings import DEPTH_MODELS, GestureNodeSettings, GestureSettings
from gesture_hmm.sources import HandsFrame
from gesture_hmm.spotter import Gesture
from gesture_hmm.teaching import segment_motion, select_examples
from gesture_hmm.templates import Example
from vv_control.hand_input import HandInput
from vv_control.messages import GESTURE_EVENT_TOPIC, make_gesture_status
from vv_control.observations import HandKey, HandObservation
from vv_core.camera import Camera
from vv_core.errors import InputError
from vv_core.frames import Frame, frame_from_image, stamp_to_seconds
from vv_core.settings import select_settings
from vv_hand_pose.drawing import SIDE_COLORS
from vv_hand_pose.skeleton import INDEX_TIP, SIDES
from vv_ros import convert
from vv_ros.camera_input import INPUT_TIMEOUT, CameraInput
from vv_ros.dds import select_dds_profile
from vv_ros.managed import ManagedNode, Status
from vv_ros.mounting import CameraMount
from vv_ros.node import COMMAND_QOS

DEPTH_QUEUE_SIZE = 10  # images
MAX_DEPTH_STAMP_OFFSET = 0.1  # seconds between the joints and their depth image
TRAIL_LENGTH = 60  # frames
TRAIL_WIDTH = 0.004  # meters
LABEL_OFFSET = (0, -0.07, 0)  # meters from the fingertip, in the optical frame
LABEL_LIFETIME = 2  # seconds
TEACHING_TIMEOUT = 120.0  # seconds
TEACHING_POLL_INTERVAL = 1.0  # seconds between attempts to select the examples
TEACHING_QUEUE_SIZE = 100  # messages
MIN_STROKE_AGE = 0.3  # seconds; a stroke that ended more recently may still be in progress
LIVE_PARAMETERS = ("threshold",)


class GestureNode(ManagedNode):
    """Detects gestures in the joints that any hand tracker publishes."""

    def __init__(self, **options: Any) -> None:
        """Load the model and create the publishers. `options` are passed to `ManagedNode`."""
        super().__init__("gestures", **options)
        settings = self.manage_settings(
            GestureNodeSettings, self._load_settings, self._update_settings, LIVE_PARAMETERS
        )
        self._mount = CameraMount(self, settings)
        self._gesture_publisher = self.create_publisher(String, "gesture", COMMAND_QOS)
        self._command_publisher = self.create_publisher(String, "gesture/command", COMMAND_QOS)
        self._side_command_publishers = {
            side: self.create_publisher(String, f"gesture/{side}/command", COMMAND_QOS)
            for side in SIDES
        }
        self._event_publisher = self.create_publisher(
            DiagnosticArray, GESTURE_EVENT_TOPIC, COMMAND_QOS
        )
        self._heartbeat_publisher = self.create_publisher(Header, "gesture/heartbeat", 1)
        self._marker_publisher = self.create_publisher(MarkerArray, "gesture/markers", 4)
        self._trails: dict[str, deque[np.ndarray]] = {
            side: deque(maxlen=TRAIL_LENGTH) for side in SIDES
        }
        self._depth_images: deque[tuple[Image, Camera]] = deque(maxlen=DEPTH_QUEUE_SIZE)
        self._processing_times: list[float] = []
        self._gesture_count = 0
        self._logged_device = str(self._recogniser.runtime)
        self.finish_setup(f"running on {self._recogniser.runtime}")

    def activate_inputs(self) -> None:
        """Reset the recognizer and subscribe to the joints, and to depth if the model needs it."""
        self._recogniser.reset()
        self._last_message_time = time.monotonic()
        needs_depth = self._recogniser.settings.model in DEPTH_MODELS
        self._depth_input = CameraInput(self, "depth", DEPTH_QUEUE_SIZE) if needs_depth else None
        HandInput(self, self._on_hand, self.diagnostics.warn, mount=self._mount)

    def get_status(self) -> Status:
        """Return the input error, if any, and the diagnostics since the previous call."""
        device = str(self._recogniser.runtime)
        if device != self._logged_device:
            self._logged_device = device
            self.get_logger().info(f"running on {device}")
        values = {
            "hands_per_second": len(self._processing_times),
            "processing_ms": f"{1000 * np.median(self._processing_times or [np.nan]):.2f}",
            "gestures": self._gesture_count,
            "device": device,
        }
        self._processing_times = []
        error = ""
        if time.monotonic() - self._last_message_time > INPUT_TIMEOUT:
            error = f"no joints on {self.resolve_topic_name('hands/right/joints')}"
        return error, values

    def _load_settings(self, settings: GestureNodeSettings) -> None:
        """Create the recognizer."""
        self._recogniser = GestureRecogniser(**select_settings(settings, GestureSettings))

    def _update_settings(self, **changes: Any) -> None:
        self._recogniser.update_settings(**changes)

    def _on_hand(self, side: str, observation: HandObservation | None, header: Header) -> None:
        start_time = time.monotonic()
        self._last_message_time = start_time
        if observation is None or observation.hand is None:
            self._trails[side].clear()
            return
        stamp = observation.stamp
        self._recogniser.camera_roll = observation.camera_roll
        # Each identity has its own history, so that no gesture is completed by another hand.
        hand = replace(observation.hand, id=hash(observation.key))
        try:
            gestures = self._recogniser.update([hand], stamp, self._find_depth_frame(stamp))
        except InputError as error:
            self.diagnostics.warn(f"bad hand: {error}")
            return
        self._heartbeat_publisher.publish(header)
        for gesture in gestures:
            self._publish_gesture(gesture, observation.key, header)
        self._processing_times.append(time.monotonic() - start_time)
        if self._marker_publisher.get_subscription_count():
            self._trails[side].append(hand.joints[INDEX_TIP])
            trail = np.array(self._trails[side])
            names = [gesture.name for gesture in gestures]
            self._marker_publisher.publish(make_gesture_markers(side, trail, names, header))

    def _publish_gesture(self, gesture: Gesture, key: HandKey, header: Header) -> None:
        self._gesture_count += 1
        status = make_gesture_status(key, gesture.command or "", gesture.name, gesture.side)
        self._event_publisher.publish(DiagnosticArray(header=header, status=[status]))
        self.get_logger().info(
            f"{gesture.name} ({gesture.side} hand): {gesture.command or 'no command'}"
        )
        self._gesture_publisher.publish(String(data=gesture.name))
        if gesture.command:
            self._command_publisher.publish(String(data=gesture.command))
            self._side_command_publishers[gesture.side].publish(String(data=gesture.command))

    def _find_depth_frame(self, stamp: float) -> Frame | None:
        """Return the depth frame nearest to `stamp`, if one is within MAX_DEPTH_STAMP_OFFSET."""
        if self._depth_input:
            self._depth_images.extend(self._depth_input.take_images())
        offsets = [
            abs(stamp_to_seconds(image.header.stamp) - stamp) for image, _ in self._depth_images
        ]
        if not offsets or min(offsets) > MAX_DEPTH_STAMP_OFFSET:
            return None
        return frame_from_image(*self._depth_images[int(np.argmin(offsets))])


def make_gesture_markers(
    side: str, trail: np.ndarray, names: list[str], header: Header
) -> MarkerArray:
    """Make the markers of a fingertip's trail and of the latest gesture's name.

    Args:
        side: "left" or "right".
        trail: (N, 3) fingertip positions in the frame of `header`, in meters, oldest first.
        names: The gestures detected in this frame; the last one is shown.
        header: The header of the joints message.
    """
    marker_id = SIDES.index(side)
    color = SIDE_COLORS[side]
    markers = []
    if len(trail) > 1:
        markers.append(
            convert.make_marker(
                header, ("trail", marker_id), Marker.LINE_STRIP, trail, TRAIL_WIDTH, color
            )
        )
    if names:
        position = trail[-1] + LABEL_OFFSET
        markers.append(
            convert.make_text_marker(
                header, ("name", marker_id), names[-1], position, color, LABEL_LIFETIME
            )
        )
    return MarkerArray(markers=markers)


def record_examples(
    namespace: str, viewpoint: str, *, held: bool, camera_roll: float = 0.0
) -> list[Example]:
    """Record the hand node's joints until they contain enough examples of one gesture.

    Args:
        namespace: The hand node's namespace.
        viewpoint: "facing" or "worn".
        held: True for a held pose, False for a stroke.
        camera_roll: The camera's roll, in radians.

    Returns:
        The examples from `select_examples`.

    Raises:
        InputError: If there are too few examples after TEACHING_TIMEOUT.
    """
    select_dds_profile()
    rclpy.init(signal_handler_options=rclpy.SignalHandlerOptions.NO)
    node = rclpy.create_node("teach", namespace=namespace)
    hand_frames: list[HandsFrame] = []

    def on_hand(side: str, observation: HandObservation | None, header: Header) -> None:
        if observation is not None and observation.hand is not None:
            hand_frames.append(HandsFrame([replace(observation.hand, id=0)], observation.stamp))

    warn = partial(node.get_logger().warning, once=True)
    HandInput(node, on_hand, warn, queue_size=TEACHING_QUEUE_SIZE)
    print("Show it five times. Keep still for a second before and after each.", file=sys.stderr)
    topic = node.resolve_topic_name("hands/right/joints")
    deadline = time.monotonic() + TEACHING_TIMEOUT
    last_status = ""
    try:
        while time.monotonic() < deadline:
            poll_time = time.monotonic() + TEACHING_POLL_INTERVAL
            while time.monotonic() < poll_time:
                rclpy.spin_once(node, timeout_sec=0.1)
            segments = segment_motion(hand_frames, viewpoint, held=held, camera_roll=camera_roll)
            candidates = [
                candidate
                for candidate in segments
                if held or candidate.times[-1] < hand_frames[-1].stamp - MIN_STROKE_AGE
            ]
            try:
                return select_examples(candidates)
            except InputError as error:
                status = str(error) if hand_frames else f"no hand yet on {topic}"
            if status != last_status:
                print(status, file=sys.stderr)
                last_status = status
        raise InputError(f"timed out after {TEACHING_TIMEOUT:.0f} s: {last_status}")
    finally:
        node.destroy_node()
        rclpy.shutdown()
