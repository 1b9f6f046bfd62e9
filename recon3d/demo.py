"""The demo's second camera, which orbits a simulated toy."""

from itertools import count
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped
from rclpy.node import Node
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header

from recon3d.settings import DEMO_BOX
from vv_core.camera import Camera
from vv_core.geometry import make_axis_rotation, make_transform
from vv_ros import convert
from vv_ros.node import create_steady_timer
from vv_sim.things import generate_object
from vv_sim.turntable import Turntable, make_orbit_pose, normalize_object

CAMERA = Camera.from_focal_length(200, 150, 220)
FRAME_PERIOD = 0.3  # Seconds.
FRAMES_PER_ORBIT = 64
EMPTY_FRAME_COUNT = 7  # Frames without the object at the end of an orbit, which reset the shape.
ORBIT_RADIUS = 0.5  # Meters.
OBJECT_SEEDS = (25, 4, 16)  # Seeds that generate recognizable toys.
OBJECT_SIZE = 0.95 * DEMO_BOX["box_size"]  # Meters.


class PosedViewPublisher:
    """Publishes a simulated camera's pose, its color image and one aligned image."""

    def __init__(self, node: Node, camera: Camera, scene_origin: np.ndarray, stream: str) -> None:
        """Declare the parameter `frame`, an optical frame, and create the publishers.

        Args:
            node: The node that publishes.
            camera: The calibration of both images.
            scene_origin: (3,) origin of the z-up scene in `frame`, in meters.
            stream: The aligned image's topic namespace: `mask` or `depth`.
        """
        self._node = node
        self._camera = camera
        self._world_frame = node.declare_parameter("frame", "camera_depth_optical_frame").value
        self._scene_to_world = make_transform(make_axis_rotation(0, np.pi / 2), scene_origin)
        self._pose_publisher = node.create_publisher(PoseStamped, "camera_pose", 10)
        self._image_publishers = [
            node.create_publisher(Image, f"{name}/image", 2) for name in (stream, "color")
        ]
        self._info_publishers = [
            node.create_publisher(CameraInfo, f"{name}/camera_info", 2)
            for name in (stream, "color")
            if name != "mask"
        ]

    def publish_view(self, scene_pose: np.ndarray, rgb: np.ndarray, aligned: np.ndarray) -> None:
        """Publish the images from the (4, 4) `scene_pose`, stamped with the current time."""
        world_pose = self._scene_to_world @ scene_pose
        (pose_message,) = convert.make_poses(world_pose[None, :3, 3], world_pose[None, :3, :3])
        stamp = self._node.get_clock().now().to_msg()
        world_header = Header(stamp=stamp, frame_id=self._world_frame)
        image_header = Header(stamp=stamp, frame_id=f"{self._node.get_name()}_optical_frame")
        self._pose_publisher.publish(PoseStamped(header=world_header, pose=pose_message))
        for publisher in self._info_publishers:
            publisher.publish(convert.make_camera_info_msg(image_header, self._camera))
        for publisher, pixels in zip(self._image_publishers, (aligned, rgb), strict=True):
            publisher.publish(convert.make_image_msg(image_header, pixels))


class DemoOrbitNode(Node):
    """Publishes one orbit around each object in turn: the color image, its mask and its pose."""

    def __init__(self, **node_options: Any) -> None:
        """Create the publishers and the scenes; `node_options` go to rclpy's Node."""
        super().__init__("demo_orbit", **node_options)
        box_center = np.array([DEMO_BOX["box_x"], DEMO_BOX["box_y"], DEMO_BOX["box_z"]])
        self._publisher = PosedViewPublisher(self, CAMERA, box_center, "mask")
        self._scenes = [_make_scene(seed) for seed in OBJECT_SEEDS]
        self._frame_counter = count()
        create_steady_timer(self, FRAME_PERIOD, self._publish_next_view)

    def _publish_next_view(self) -> None:
        orbit_index, frame_index = divmod(next(self._frame_counter), FRAMES_PER_ORBIT)
        azimuth = 2 * np.pi * frame_index / FRAMES_PER_ORBIT
        elevation = 0.55 + 0.3 * np.sin(2 * azimuth)
        scene_pose = make_orbit_pose(np.zeros(3), azimuth, elevation, ORBIT_RADIUS)
        scene = self._scenes[orbit_index % len(self._scenes)]
        rgb, mask, _ = scene.render_rgbd(CAMERA, scene_pose, np.random.default_rng(orbit_index))
        if frame_index >= FRAMES_PER_ORBIT - EMPTY_FRAME_COUNT:
            rgb[:] = rgb[0, 0]
            mask[:] = False
        self._publisher.publish_view(scene_pose, rgb, mask * np.uint8(255))


def _make_scene(seed: int) -> Turntable:
    """Generate a handheld object of OBJECT_SIZE at the origin."""
    colored_mesh = generate_object(np.random.default_rng(seed), handheld=True)
    return Turntable(normalize_object(colored_mesh, np.eye(3), OBJECT_SIZE))
