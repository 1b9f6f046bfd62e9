"""The `ar` node."""

import math
import time
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from sensor_msgs.msg import Image
from std_msgs.msg import Header, String
from visualization_msgs.msg import Marker, MarkerArray

from vv_control.ar.character import BODY_PARTS, Character, Cuboid
from vv_control.ar.drawing import draw_overlay, make_default_camera
from vv_control.ar.marker import MarkerDetector
from vv_control.settings import ArSettings
from vv_core.camera import Camera
from vv_core.errors import InputError
from vv_core.frames import color_from_image
from vv_core.geometry import make_orthonormal_basis
from vv_ros import convert
from vv_ros.camera_input import CameraInput
from vv_ros.managed import ManagedNode, Status
from vv_ros.node import create_steady_timer


class Anchor(NamedTuple):
    """The character's (3, 3) rotation and (3,) position in an optical frame, and its height."""

    rotation: np.ndarray
    position: np.ndarray  # meters
    height: float  # meters


RENDER_PERIOD = 1 / 20  # seconds
IMAGE_TIMEOUT = 1.0  # seconds for which the latest image is used
MARKER_TIMEOUT = 1.0  # seconds for which the pose of an occluded marker is used
CHARACTER_HEIGHT_RATIO = 2.0  # character height in marker sizes
# Without a marker, the character stands to the right of the image center and faces the camera.
DEFAULT_ANCHOR = Anchor(
    rotation=make_orthonormal_basis(np.array([-0.6, 0, -1]), np.array([0, -1.0, 0])),
    position=np.array([0.36, 0.2, 0.9]),
    height=0.3,
)
BACKGROUND_CAMERA = Camera.from_focal_length(640, 480, 480)
BACKGROUND_INTENSITY = 30
MARKER_NAMESPACE = "character"
LIVE_PARAMETERS = ("marker_id", "marker_size", "frame")


class ArNode(ManagedNode):
    """Animate the character. The ArUco marker is detected only while the character is shown."""

    def __init__(self, **options: Any) -> None:
        """Create the publishers. `options` are passed to the rclpy node."""
        super().__init__("ar", **options)
        self.manage_settings(
            ArSettings, self._load_settings, self._update_settings, LIVE_PARAMETERS
        )
        self._character = Character()
        self._marker_publisher = self.create_publisher(MarkerArray, "ar/markers", 2)
        self._overlay_publisher = self.create_publisher(Image, "ar/overlay", 1)
        self._animation_publisher = self.create_publisher(String, "ar/animation", 10)
        self._latest_input: tuple[Image, Camera | None] | None = None
        self._last_image_time = -math.inf
        self._animation_name = ""
        self._marker_anchor = DEFAULT_ANCHOR
        self._marker_frame_id = ""
        self.finish_setup("the command `on` shows the character")

    def activate_inputs(self) -> None:
        """Subscribe to the color camera and the commands, and start rendering."""
        self._camera_input = CameraInput(self, "color")
        self.create_subscription(String, "gesture/command", self._on_command, 10)
        create_steady_timer(self, RENDER_PERIOD, self._render_frame)

    def deactivate_inputs(self) -> None:
        """Hide the character."""
        self._character = Character()
        self._render_frame()

    def get_status(self) -> Status:
        """Report the animation, the anchor and the state of the color input."""
        self._poll_camera()
        return "", {
            "animation": self._animation_name or "off",
            "place": "marker" if self._has_recent_marker(time.monotonic()) else "fixed",
            "colour": self._camera_input.get_error() or "arriving",
        }

    def _load_settings(self, settings: ArSettings) -> None:
        """Replace the marker detector, and discard the marker's pose."""
        self._settings = settings
        self._marker_detector = MarkerDetector(settings)
        self._last_marker_time = -math.inf

    def _update_settings(self, **changes: Any) -> None:
        self._load_settings(replace(self._settings, **changes))

    def _on_command(self, message: String) -> None:
        """Pass a command to the character."""
        self._character.handle_command(message.data, time.monotonic())

    def _poll_camera(self) -> None:
        """Store the latest received image and its camera."""
        for image_and_camera in self._camera_input.take_images():
            self._latest_input = image_and_camera
            self._last_image_time = time.monotonic()

    def _has_recent_image(self, now: float) -> bool:
        """Return True if an image was received within IMAGE_TIMEOUT."""
        return now - self._last_image_time < IMAGE_TIMEOUT

    def _has_recent_marker(self, now: float) -> bool:
        """Return True if the marker was detected within MARKER_TIMEOUT."""
        return now - self._last_marker_time < MARKER_TIMEOUT

    def _render_frame(self) -> None:
        """Advance the animation, and publish the outputs that have subscribers."""
        now = time.monotonic()
        previous_name = self._animation_name
        self._animation_name = self._character.update_animation(now)
        if self._animation_name != previous_name:
            self._animation_publisher.publish(String(data=self._animation_name or "off"))
        has_overlay_subscriber = self._overlay_publisher.get_subscription_count() > 0
        # One more frame is rendered after the character is hidden, to delete its markers.
        if not (self._animation_name or previous_name or has_overlay_subscriber):
            return

        rgb, camera, header = self._get_background(now)
        if self._animation_name and self._has_recent_image(now):
            self._update_marker_anchor(rgb, camera, header.frame_id, now)
        if self._has_recent_marker(now):
            anchor = self._marker_anchor
            frame_id = self._marker_frame_id
        else:
            anchor = DEFAULT_ANCHOR
            frame_id = self._settings.frame
        cuboids = self._character.compute_cuboids(now, *anchor)
        if self._marker_publisher.get_subscription_count():
            marker_header = Header(stamp=header.stamp, frame_id=frame_id)
            self._marker_publisher.publish(make_character_markers(cuboids, marker_header))
        if has_overlay_subscriber:
            overlay = draw_overlay(rgb, camera, cuboids)
            self._overlay_publisher.publish(convert.make_image_msg(header, overlay))

    def _update_marker_anchor(
        self, rgb: np.ndarray, camera: Camera, frame_id: str, now: float
    ) -> None:
        """Store the marker's pose if it is detected in `rgb`."""
        pose = self._marker_detector.detect(rgb, camera)
        if pose is not None:
            self._marker_anchor = Anchor(*pose, CHARACTER_HEIGHT_RATIO * self._settings.marker_size)
            self._marker_frame_id = frame_id
            self._last_marker_time = now

    def _get_background(self, now: float) -> tuple[np.ndarray, Camera, Header]:
        """Return the latest color image, or a uniform one, with its camera and header."""
        self._poll_camera()
        if self._latest_input and self._has_recent_image(now):
            image, camera = self._latest_input
            try:
                rgb = color_from_image(image, camera)
                return rgb, camera or make_default_camera(rgb), image.header
            except InputError as error:
                self.diagnostics.warn(f"bad color frame: {error}")
        header = Header(stamp=self.get_clock().now().to_msg(), frame_id=self._settings.frame)
        shape = (BACKGROUND_CAMERA.height, BACKGROUND_CAMERA.width, 3)
        return np.full(shape, BACKGROUND_INTENSITY, np.uint8), BACKGROUND_CAMERA, header


def make_character_markers(cuboids: list[Cuboid], header: Header) -> MarkerArray:
    """Return a CUBE marker per cuboid in the header's frame, or DELETE markers if there is none."""
    if not cuboids:
        deletions = convert.make_delete_markers(header, [MARKER_NAMESPACE], 0, len(BODY_PARTS))
        return MarkerArray(markers=deletions)
    poses = convert.make_poses(
        np.array([cuboid.center for cuboid in cuboids]),
        np.array([cuboid.rotation for cuboid in cuboids]),
    )
    markers = []
    for index, (cuboid, pose) in enumerate(zip(cuboids, poses, strict=True)):
        marker = convert.make_marker(
            header, (MARKER_NAMESPACE, index), Marker.CUBE, np.zeros((0, 3)), 1.0, cuboid.color
        )
        marker.pose = pose
        marker.scale.x, marker.scale.y, marker.scale.z = cuboid.size.tolist()
        markers.append(marker)
    return MarkerArray(markers=markers)
