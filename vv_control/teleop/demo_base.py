"""The `demo_base` node: a simulated mobile base that the demo drives."""

import time
from typing import Any

import numpy as np
from geometry_msgs.msg import Twist
from rclpy.node import Node
from std_msgs.msg import Header
from visualization_msgs.msg import Marker, MarkerArray

from vv_core.geometry import make_axis_rotation
from vv_ros import convert
from vv_ros.node import create_steady_timer

UPDATE_PERIOD = 0.1  # seconds
COMMAND_TIMEOUT = 0.5  # seconds without a velocity after which the base stops

# Closed outlines in meters, in the base frame and in the floor frame.
BASE_OUTLINE = np.array([[0.3, 0], [-0.2, 0.2], [-0.1, 0], [-0.2, -0.2], [0.3, 0]])
FLOOR_OUTLINE = 1.3 * np.array([[1, 1], [1, -1], [-1, -1], [-1, 1], [1, 1]])
# The floor is drawn beside the simulated person, scaled down and tilted towards the camera.
FLOOR_TO_OPTICAL = 0.12 * np.array([[1, 0, 0], [0, -0.7, 0.7]])  # maps row vectors
FLOOR_CENTER = np.array([-0.42, 0.2, 0.95])  # meters, in the optical frame
LINE_WIDTH = 0.006  # meters
BASE_COLOR = (90, 170, 255)
FLOOR_COLOR = (120, 120, 120)


class DemoBase(Node):
    """Integrate `demo_base/cmd_vel`, and publish the base and its floor as markers."""

    def __init__(self, **options: Any) -> None:
        """Start at the center of the floor. `options` are passed to the rclpy node."""
        super().__init__("demo_base", **options)
        self._frame_id = self.declare_parameter("frame", "camera_depth_optical_frame").value
        self._twist = Twist()
        self._last_command_time = 0.0
        self._position = np.zeros(2)
        self._heading = 0.0
        self.create_subscription(Twist, "demo_base/cmd_vel", self._on_twist, 1)
        self._marker_publisher = self.create_publisher(MarkerArray, "demo_base/markers", 1)
        create_steady_timer(self, UPDATE_PERIOD, self._on_timer)

    def _on_twist(self, twist: Twist) -> None:
        """Store the latest velocity command."""
        self._twist = twist
        self._last_command_time = time.monotonic()

    def _on_timer(self) -> None:
        """Advance the simulation and draw it."""
        self._integrate_odometry()
        self._publish_markers()

    def _integrate_odometry(self) -> None:
        """Advance the pose by UPDATE_PERIOD. Each coordinate wraps around at +-1 m."""
        if time.monotonic() - self._last_command_time >= COMMAND_TIMEOUT:
            return
        self._heading += UPDATE_PERIOD * self._twist.angular.z
        direction = make_axis_rotation(2, self._heading)[:2, 0]
        position = self._position + UPDATE_PERIOD * self._twist.linear.x * direction
        self._position = (position + 1) % 2 - 1

    def _publish_markers(self) -> None:
        """Publish the outlines of the base and the floor."""
        rotation = make_axis_rotation(2, self._heading)[:2, :2]
        outlines = [
            (BASE_OUTLINE @ rotation.T + self._position, BASE_COLOR),
            (FLOOR_OUTLINE, FLOOR_COLOR),
        ]
        header = Header(stamp=self.get_clock().now().to_msg(), frame_id=self._frame_id)
        markers = []
        for index, (outline, color) in enumerate(outlines):
            points = outline @ FLOOR_TO_OPTICAL + FLOOR_CENTER
            markers.append(
                convert.make_marker(
                    header, ("base", index), Marker.LINE_STRIP, points, LINE_WIDTH, color
                )
            )
        self._marker_publisher.publish(MarkerArray(markers=markers))
