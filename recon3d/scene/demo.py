"""The demo's table of objects, seen by a simulated camera that sweeps an arc."""

from itertools import count
from typing import Any

import numpy as np
from rclpy.node import Node

from recon3d.demo import PosedViewPublisher
from vv_core.camera import Camera
from vv_ros.node import create_steady_timer
from vv_sim.tabletop import Tabletop, make_kitchen_objects
from vv_sim.turntable import make_orbit_pose

CAMERA = Camera.from_focal_length(240, 180, 260)
FRAME_PERIOD = 1.0  # Seconds.
FRAMES_PER_SWEEP = 40
REMOVED_FRAME_COUNT = 10  # Frames at the end of a sweep without the last object.
ARC_HALF_ANGLE = 0.6  # Radians.
ELEVATION = 0.7  # Radians.
DISTANCE = 0.65  # Meters.
TABLE_CENTER = np.array(
    [-0.8, 0.15, 1.0]
)  # In the depth camera's optical frame, beside the person.


class DemoTableNode(Node):
    """Publishes posed RGB-D views of a table, from which one object is taken and put back."""

    def __init__(self, **node_options: Any) -> None:
        """Create the publishers and the scene; `node_options` go to rclpy's Node."""
        super().__init__("demo_table", **node_options)
        self._publisher = PosedViewPublisher(self, CAMERA, TABLE_CENTER, "depth")
        self._objects = make_kitchen_objects()
        self._frame_counter = count()
        create_steady_timer(self, FRAME_PERIOD, self._publish_next_view)

    def _publish_next_view(self) -> None:
        frame_index = next(self._frame_counter) % FRAMES_PER_SWEEP
        azimuth = ARC_HALF_ANGLE * np.sin(2 * np.pi * frame_index / FRAMES_PER_SWEEP) - np.pi / 2
        pose = make_orbit_pose(np.array([0, 0, 0.04]), azimuth, ELEVATION, DISTANCE)
        is_removed = frame_index >= FRAMES_PER_SWEEP - REMOVED_FRAME_COUNT
        tabletop = Tabletop(self._objects[:-1] if is_removed else self._objects)
        rgb, depth = tabletop.render_rgbd(CAMERA, pose, None, np.random.default_rng(0))
        self._publisher.publish_view(pose, rgb, depth)
