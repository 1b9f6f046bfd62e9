"""A ROS node that publishes depth frames and receives results, and a launcher of nodes to test."""

import gc
import os
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import rclpy
from geometry_msgs.msg import PoseArray
from rclpy.executors import SingleThreadedExecutor
from rclpy.time import Time
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from vv_core.frames import Frame, stamp_to_seconds
from vv_launch.specs import LAUNCH_SPECS
from vv_ros import convert
from vv_ros.dds import select_dds_profile

DEFAULT_DOMAIN_ID = "59"


class Probe:
    """The benchmark's own node. It restricts DDS discovery to this machine."""

    def __init__(self) -> None:
        """Initialize rclpy and create the depth camera's publishers."""
        os.environ.update(LAUNCH_SPECS["demo"].get_environment())
        os.environ.setdefault("ROS_DOMAIN_ID", DEFAULT_DOMAIN_ID)
        select_dds_profile()
        rclpy.init()
        gc.disable()  # Garbage collection pauses in this process would be measured as latency.
        self.node = rclpy.create_node("probe")
        self._executor = SingleThreadedExecutor()
        self._executor.add_node(self.node)
        self._image_publisher = self.node.create_publisher(Image, "depth/image", 2)
        self._info_publisher = self.node.create_publisher(CameraInfo, "depth/camera_info", 2)

    def record_latencies(self, topic: str) -> list[float]:
        """Return a list to which the age of each non-empty PoseArray on `topic` is added, in ms."""
        latencies_ms: list[float] = []

        def on_message(message: PoseArray) -> None:
            if message.poses:
                latencies_ms.append(1000 * (time.time() - stamp_to_seconds(message.header.stamp)))

        self.node.create_subscription(PoseArray, topic, on_message, 100)
        return latencies_ms

    def publish_frame(self, frame: Frame, stamp: float) -> None:
        """Publish the image and the calibration of `frame`, with `stamp` in seconds."""
        header = Header(stamp=Time(seconds=stamp).to_msg(), frame_id=frame.frame_id)
        self._image_publisher.publish(convert.make_image_msg(header, frame.depth))
        self._info_publisher.publish(convert.make_camera_info_msg(header, frame.camera))

    def publish_frames(self, frames: Sequence[Frame], rate_hz: float) -> None:
        """Publish `frames` at `rate_hz` with the current time, and spin in between."""
        start_time = time.monotonic()
        for published_count, frame in enumerate(frames, 1):
            self.publish_frame(frame, time.time())
            self.spin_for(start_time + published_count / rate_hz - time.monotonic())

    def spin_for(self, duration: float) -> None:
        """Execute callbacks for `duration` seconds."""
        self.spin_until(lambda: False, duration)

    def spin_until(self, condition: Callable[[], bool], timeout: float) -> None:
        """Execute callbacks until `condition` is true or `timeout` seconds have elapsed."""
        deadline = time.monotonic() + timeout
        remaining = timeout
        while remaining > 0 and not condition():
            self._executor.spin_once(remaining)
            remaining = deadline - time.monotonic()


@contextmanager
def launch_nodes(launch_command: str, cpu_core: int | None = None) -> Iterator[subprocess.Popen]:
    """Run the nodes of a launch file in a subprocess, and interrupt it on exit.

    Args:
        launch_command: The launch file's name and arguments, as passed to `vv up`.
        cpu_core: If given, the only core that the process may run on.

    Yields:
        The process.
    """
    prefix = [] if cpu_core is None else ["taskset", "-c", str(cpu_core)]
    command = [*prefix, sys.executable, "-m", "vv_cli", "up", *launch_command.split()]
    process = subprocess.Popen(command)
    try:
        yield process
    finally:
        process.send_signal(signal.SIGINT)
        process.wait()
