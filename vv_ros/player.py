"""The `player` node, which publishes a recording or a simulated person as a live camera."""

import heapq
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header
from std_srvs.srv import SetBool, Trigger

from vv_core.aligned_color import MAX_STAMP_OFFSET, is_aligned
from vv_core.depth_units import DEFAULT_DEPTH_SCALE
from vv_core.errors import InputError
from vv_core.frames import ColorFrame, Frame
from vv_core.images import open_pictures
from vv_core.recordings import FRAME_RATE, Recording, open_recording
from vv_ros import convert
from vv_ros.diagnostics import DiagnosticsPublisher
from vv_ros.node import create_steady_timer, declare_settings
from vv_ros.settings import NodeSettings, PlayerSettings

COLOR_FRAME_ID = "camera_color_optical_frame"
SYNC_TOLERANCE = 0.1  # Seconds by which a frame may precede its pair from the other stream.
MAX_FRAME_INTERVAL = 2.0  # Seconds. A longer gap in the recording is played as one frame period.
SUBSCRIBER_POLL_PERIOD = 0.1  # Seconds.
STATUS_PERIOD = 0.5  # Seconds.
# Seconds without an image at the start of a pause. This exceeds the supervisors' watchdog timeout,
# or a robot would keep following the repeated frame.
PAUSE_GAP = 0.25


class PlayerNode(Node):
    """Publishes frames at their recorded rate, stamped with the current time.

    While it is paused it repeats the current frame, so that the other nodes keep their results.
    """

    def __init__(self, **options: Any) -> None:
        """Open the source and start playback. `options` are those of rclpy's `Node`."""
        super().__init__("player", **options)
        settings = declare_settings(self, PlayerSettings)
        self._settings = settings
        self._recording: Recording
        self._render_color: Callable[[Frame], ColorFrame] | None = None
        if settings.source:
            # Scaled depth is published as float meters, which no other node scales again.
            depth_scale = declare_settings(self, NodeSettings).depth_scale
            override = None if depth_scale == DEFAULT_DEPTH_SCALE else depth_scale
            self._recording = open_recording(settings.source, settings.topic, override)
        else:
            from vv_sim.demo import DemoSequence

            self._recording = demo = DemoSequence()
            self._render_color = demo.render_color
        self._depth_publisher = self.create_publisher(Image, "depth/image", 2)
        self._info_publisher = self.create_publisher(CameraInfo, "depth/camera_info", 2)
        self._color_publisher = self.create_publisher(Image, "color/image", 2)
        self._color_info_publisher = self.create_publisher(CameraInfo, "color/camera_info", 2)
        self._last_depth: tuple[Frame, Header] | None = None
        self._last_color: ColorFrame | None = None
        self._is_pause_requested = False
        self._state = "playing"  # Only the worker changes it.
        self._pending_steps = threading.Semaphore(0)
        self._diagnostics = DiagnosticsPublisher(self)
        self.create_service(SetBool, "~/pause", self._on_pause)
        self.create_service(Trigger, "~/step", self._on_step)
        self._stop_event = threading.Event()
        self._worker_pool = ThreadPoolExecutor(1, "player")
        self._worker = self._worker_pool.submit(self._run_worker)
        create_steady_timer(self, STATUS_PERIOD, self._on_status_timer)
        self.get_logger().info(f"playing {settings.source or 'a simulated person'}")

    def destroy_node(self) -> None:
        """Stop playback, then destroy the node."""
        self._stop_event.set()
        self._worker_pool.shutdown()
        super().destroy_node()

    def _on_status_timer(self) -> None:
        if self._worker.done():
            self._worker.result()  # Re-raises the worker's exception, which terminates the node.
        self._publish_status()

    def _publish_status(self) -> None:
        state = self._state
        index = self._last_depth[0].index if self._last_depth else 0
        self._diagnostics.publish("", {"frame": index, "frame_count": len(self._recording)}, state)

    def _on_pause(self, request: SetBool.Request, response: SetBool.Response) -> SetBool.Response:
        self._pending_steps = threading.Semaphore(0)
        self._is_pause_requested = request.data
        response.success = not self._worker.done()
        return response

    def _on_step(self, _: Trigger.Request, response: Trigger.Response) -> Trigger.Response:
        self._pending_steps.release()
        self._is_pause_requested = True
        response.success = not self._worker.done()
        return response

    def _run_worker(self) -> None:
        # Without looping, a subscriber that is still starting would miss the first frames.
        while not (self._settings.loop or self._has_image_subscriber()):
            if self._stop_event.wait(SUBSCRIBER_POLL_PERIOD):
                return
        while self._play_recording() and self._settings.loop:
            pass
        self._state = "finished"

    def _has_image_subscriber(self) -> bool:
        publishers = (self._depth_publisher, self._color_publisher)
        return any(publisher.get_subscription_count() for publisher in publishers)

    def _play_recording(self) -> bool:
        """Play the recording once. Return False if playback was stopped before its end."""
        publish_time = time.monotonic()
        previous_frame = None
        frames: Iterator[Frame | ColorFrame] = heapq.merge(
            self._recording, self._read_color_frames(), key=lambda frame: frame.stamp
        )
        for frame in frames:
            publish_time += _compute_frame_interval(previous_frame, frame) / self._settings.speed
            # After a delay, continue from the current time instead of publishing a burst.
            publish_time = max(publish_time, time.monotonic())
            previous_frame = frame
            if self._stop_event.wait(publish_time - time.monotonic()):
                return False
            if isinstance(frame, Frame):
                if self._is_pause_requested:
                    self._repeat_frame_while_paused()
                    publish_time = time.monotonic()
                self._publish_depth(frame)
                if self._render_color and self._color_publisher.get_subscription_count():
                    self._publish_color(self._render_color(frame))
            else:
                self._publish_color(frame)
        if previous_frame is None:
            raise InputError(f"source {self._settings.source} has no usable frame")
        return True

    def _repeat_frame_while_paused(self) -> None:
        """Return when playback resumes or stops, or a step is requested."""
        self._state = "paused"
        self._publish_status()
        self._stop_event.wait(PAUSE_GAP)
        while self._is_pause_requested and self._last_depth:
            if self._stop_event.wait(1 / FRAME_RATE) or self._pending_steps.acquire(blocking=False):
                break
            self._publish_depth(self._last_depth[0])
            if self._last_color:
                self._publish_color(self._last_color)
        self._state = "playing"

    def _read_color_frames(self) -> Iterator[ColorFrame]:
        """Decode the recording's color frames, if it has any."""
        if self._settings.source:
            try:
                yield from open_pictures(self._settings.source)
            except InputError as error:
                self.get_logger().info(f"no color is played: {error}", once=True)

    def _publish_depth(self, frame: Frame) -> None:
        stamp = self.get_clock().now().to_msg()
        header = Header(stamp=stamp, frame_id=self._settings.frame or frame.frame_id)
        self._info_publisher.publish(convert.make_camera_info_msg(header, frame.camera))
        self._depth_publisher.publish(convert.make_image_msg(header, frame.depth))
        self._last_depth = frame, header

    def _publish_color(self, color: ColorFrame) -> None:
        """Publish an image, with the depth's frame and calibration if it is aligned."""
        self._last_color = color
        header = Header(stamp=self.get_clock().now().to_msg(), frame_id=COLOR_FRAME_ID)
        if self._last_depth and is_aligned(color, self._last_depth[0]):
            frame, depth_header = self._last_depth
            header.frame_id = depth_header.frame_id
            if abs(color.stamp - frame.stamp) <= MAX_STAMP_OFFSET:
                header.stamp = depth_header.stamp
            self._color_info_publisher.publish(convert.make_camera_info_msg(header, frame.camera))
        if self._color_publisher.get_subscription_count():
            self._color_publisher.publish(convert.make_image_msg(header, color.rgb))


def _compute_frame_interval(
    previous_frame: Frame | ColorFrame | None, frame: Frame | ColorFrame
) -> float:
    """Return the seconds between two consecutive frames at normal playback speed."""
    if previous_frame is not None:
        interval = frame.stamp - previous_frame.stamp
        if type(frame) is not type(previous_frame) and -SYNC_TOLERANCE < interval <= 0:
            return 0.0
        if 0 < interval < MAX_FRAME_INTERVAL:
            return interval
    return 1 / FRAME_RATE
