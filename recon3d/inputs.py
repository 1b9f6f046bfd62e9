"""The subscriptions of `recon` and `objects`, synchronized by timestamp into views."""

import time
from collections import deque
from collections.abc import Callable
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped
from rclpy.node import Node
from sensor_msgs.msg import Image
from std_msgs.msg import Header

from recon3d.views import View
from vv_core.camera import Camera
from vv_core.errors import InputError
from vv_core.frames import alpha_from_image, color_from_image, frame_from_image, stamp_to_seconds
from vv_core.topics import TRANSPORT_SUFFIXES
from vv_ros.camera_input import INPUT_TIMEOUT, CameraInput
from vv_ros.subscriptions import MatchedSubscription, PollingSubscription
from vv_ros.transforms import PoseHistory, TransformBuffer

SYNC_SLOP = 0.04  # Seconds allowed between the stamps of a color image and its depth or mask.
QUEUE_SIZE = 12  # Images cached per topic, because a mask arrives later than its color image.
POSE_QUEUE_SIZE = 20
MAX_IMAGE_AGE = 1.0  # Seconds after its arrival for which a color image counts as current.
COLOR_TIMEOUT = 2.0  # Seconds without calibrated color after which depth may be used alone.
TOPIC_SUFFIXES = ("", TRANSPORT_SUFFIXES["depth"])  # A depth or mask publisher may use either.

# An Image or CompressedImage message, and its calibration if there is one.
CalibratedImage = tuple[Any, Camera | None]


class MessageCache:
    """The most recent images of one topic, with their arrival times."""

    def __init__(
        self, node: Node, topic: str, take_images: Callable[[], list[CalibratedImage]]
    ) -> None:
        """Create an empty cache.

        Args:
            node: The node that subscribes to the topic.
            topic: The topic's name before remapping.
            take_images: Returns the images that arrived since its previous call.
        """
        self._node = node
        self._topic = node.resolve_topic_name(topic)
        self._take_images = take_images
        self._entries: deque[tuple[float, CalibratedImage]] = deque(maxlen=QUEUE_SIZE)

    def poll_messages(self) -> None:
        """Move newly arrived images from the subscription into the cache."""
        self._entries.extend((time.monotonic(), image) for image in self._take_images())

    def get_recent(self, max_age: float) -> list[CalibratedImage]:
        """Return the images that were cached less than `max_age` seconds ago, oldest first."""
        now = time.monotonic()
        return [image for arrival_time, image in self._entries if now - arrival_time < max_age]

    def find_nearest(self, stamp: float) -> CalibratedImage:
        """Find the image whose timestamp is nearest to that of a color image.

        Args:
            stamp: The color image's timestamp, in seconds.

        Returns:
            The image and its calibration, or (None, None) if the topic has no publisher.

        Raises:
            InputError: If the topic has a publisher but no image is within SYNC_SLOP.
        """
        if not any(self._node.count_publishers(self._topic + suffix) for suffix in TOPIC_SUFFIXES):
            return None, None
        images = self.get_recent(INPUT_TIMEOUT)
        time_offsets = [abs(stamp_to_seconds(image.header.stamp) - stamp) for image, _ in images]
        if min(time_offsets, default=np.inf) > SYNC_SLOP:
            raise InputError(
                f"no usable image on {self._topic} is within {SYNC_SLOP} s of the color image's "
                "timestamp"
            )
        return images[int(np.argmin(time_offsets))]


class ViewSynchronizer:
    """Matches each color image with its pose, and with its depth and mask if they are published."""

    def __init__(
        self, node: Node, world_frame: str, *, use_depth: bool, is_depth_led: bool = False
    ) -> None:
        """Create the subscriptions.

        Args:
            node: The node that subscribes.
            world_frame: The frame of the views' poses; if empty, the views have no pose.
            use_depth: Subscribe to the depth.
            is_depth_led: Subscribe to no mask, and use depth alone while no calibrated color
                image arrives.
        """
        self._world_frame = world_frame
        self._is_depth_led = is_depth_led
        self._last_color_time = time.monotonic()
        self._transform_buffer = TransformBuffer(node, dynamic=bool(world_frame))
        self._pose_history = PoseHistory()
        self._pose_frame = ""  # Empty until a message arrives on camera_pose.
        self._color_input = CameraInput(node, "color", QUEUE_SIZE)
        self._color_cache = MessageCache(node, "color/image", self._color_input.take_images)
        self._mask_cache = None
        if not is_depth_led:
            self._mask_subscription = PollingSubscription(node, Image, "mask/image", QUEUE_SIZE)
            self._mask_cache = MessageCache(node, "mask/image", self._take_masks)
        self._depth_cache = None
        if use_depth:
            self._depth_input = CameraInput(node, "depth", QUEUE_SIZE)
            self._depth_cache = MessageCache(node, "depth/image", self._depth_input.take_images)
        MatchedSubscription(node, PoseStamped, "camera_pose", self._on_pose, POSE_QUEUE_SIZE)

    def get_latest_view(self, world_to_z_up: np.ndarray) -> tuple[View, Header]:
        """Return the newest view for which all inputs have arrived.

        Args:
            world_to_z_up: (4, 4) transform from `world_frame` to the z-up frame of the result.

        Returns:
            The view, and its color image's header.

        Raises:
            InputError: If no current color image has a calibration, a pose and every other
                published input.
        """
        for cache in (self._color_cache, self._mask_cache, self._depth_cache):
            if cache is not None:
                cache.poll_messages()
        build_view: Callable[[Any, Camera | None, np.ndarray], View]
        stream, build_view = "color", self._build_view
        images = self._color_cache.get_recent(MAX_IMAGE_AGE)
        now = time.monotonic()
        if any(camera for _, camera in images):
            self._last_color_time = now
        elif (
            self._is_depth_led and self._depth_cache and now > self._last_color_time + COLOR_TIMEOUT
        ):
            stream, build_view = "depth", self._build_depth_view
            images = self._depth_cache.get_recent(MAX_IMAGE_AGE)
        last_error = InputError(f"no {stream} image arrived in the last {MAX_IMAGE_AGE} s")
        for image, camera in reversed(images):
            try:
                return build_view(image, camera, world_to_z_up), image.header
            except InputError as error:  # Its pose, depth or mask may not have arrived yet.
                last_error = error
        raise last_error

    def get_input_error(self) -> str:
        """Return why the required topic delivers no usable images, or "" if it does."""
        return (self._depth_input if self._is_depth_led else self._color_input).get_error()

    def _take_masks(self) -> list[CalibratedImage]:
        return [(mask, None) for mask in self._mask_subscription.take_messages()]

    def _on_pose(self, message: PoseStamped) -> None:
        self._pose_frame = message.header.frame_id or self._world_frame
        stamp = stamp_to_seconds(message.header.stamp)
        self._pose_history.add_pose(stamp, message.pose.position, message.pose.orientation)

    def _lookup_camera_pose(self, color_frame_id: str, stamp: float) -> np.ndarray:
        """Return the color camera's (4, 4) pose in `world_frame`, from camera_pose or else TF."""
        if self._pose_frame:
            pose_frame_to_world = self._transform_buffer.lookup_transform(
                self._pose_frame, self._world_frame, stamp
            )
            return pose_frame_to_world @ self._pose_history.interpolate_pose(stamp)
        try:
            return self._transform_buffer.lookup_transform(color_frame_id, self._world_frame, stamp)
        except InputError as error:
            raise InputError(
                f"no message on camera_pose, and the TF lookup failed: {error}"
            ) from error

    def _build_depth_view(
        self, depth_image: Any, camera: Camera | None, world_to_z_up: np.ndarray
    ) -> View:
        """Make a view of a depth image message alone."""
        assert camera  # CameraInput discards depth images until their calibration arrives.
        frame = frame_from_image(depth_image, camera)
        pose = None
        if self._world_frame:
            stamp = stamp_to_seconds(depth_image.header.stamp)
            pose = world_to_z_up @ self._lookup_camera_pose(depth_image.header.frame_id, stamp)
        return View.from_depth(frame.depth, frame.camera, pose)

    def _build_view(
        self, color_image: Any, camera: Camera | None, world_to_z_up: np.ndarray
    ) -> View:
        """Combine a color image message with the other inputs at its timestamp."""
        if camera is None:
            raise InputError("the color camera has no usable calibration on its camera_info topic")
        stamp = stamp_to_seconds(color_image.header.stamp)
        color_frame_id = color_image.header.frame_id
        pose = np.eye(4)
        if self._world_frame:
            pose = world_to_z_up @ self._lookup_camera_pose(color_frame_id, stamp)
        mask_image = self._mask_cache.find_nearest(stamp)[0] if self._mask_cache else None
        depth_image, depth_camera = None, None
        if self._depth_cache is not None:
            depth_image, depth_camera = self._depth_cache.find_nearest(stamp)

        mask = color_from_image(mask_image)[..., 0] if mask_image else alpha_from_image(color_image)
        depth = None
        depth_pose = None
        if depth_image and depth_camera:
            depth = frame_from_image(depth_image, depth_camera).depth
            if not color_frame_id and depth_camera != camera:
                raise InputError(
                    "the depth and color calibrations differ, and the color image's frame_id is "
                    "empty; expected aligned depth, or frames that are connected in the TF tree"
                )
            if depth_image.header.frame_id != color_frame_id:
                depth_pose = pose @ self._transform_buffer.lookup_transform(
                    depth_image.header.frame_id, color_frame_id, stamp
                )
        rgb = color_from_image(color_image, camera)
        return View(
            rgb, camera, pose if self._world_frame else None, mask, depth, depth_camera, depth_pose
        )
