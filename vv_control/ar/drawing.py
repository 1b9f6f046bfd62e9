"""Overlay of the AR character on a color image."""

from collections.abc import Sequence

import cv2
import numpy as np

from vv_control.ar.character import Cuboid
from vv_core.camera import Camera

_POSITIVE_X_FACE = np.array([[1, -1, -1], [1, 1, -1], [1, 1, 1], [1, -1, 1]]) / 2
# (6, 4, 3) corners of the faces of a unit cube.
CUBE_FACES = np.array(
    [np.roll(_POSITIVE_X_FACE * (sign, 1, 1), axis, 1) for axis in range(3) for sign in (1, -1)]
)
LIGHT_DIRECTION = np.array([-0.36, -0.8, -0.48])  # towards the light, in the optical frame
AMBIENT_INTENSITY = 0.7
DIFFUSE_INTENSITY = 0.3
NEAR_PLANE = 0.02  # meters
SUBPIXEL_BITS = 4
MAX_FIXED_POINT_COORDINATE = 2e5  # in subpixels
DEFAULT_FOCAL_RATIO = 0.85  # focal length of an uncalibrated camera, in image widths


def make_default_camera(rgb: np.ndarray) -> Camera:
    """Return the camera that is assumed for an (H, W, 3) image without a calibration."""
    height, width = rgb.shape[:2]
    return Camera.from_focal_length(width, height, DEFAULT_FOCAL_RATIO * width)


def draw_overlay(rgb: np.ndarray, camera: Camera, cuboids: Sequence[Cuboid]) -> np.ndarray:
    """Draw flat-shaded cuboids from back to front.

    Args:
        rgb: (H, W, 3) uint8 image, which is not modified.
        camera: The camera of the image.
        cuboids: Cuboids in the camera's optical frame.

    Returns:
        (H, W, 3) uint8 copy of the image with the cuboids.
    """
    image = np.array(rgb, order="C")
    for cuboid in sorted(cuboids, key=lambda cuboid: -cuboid.center @ cuboid.center):
        for face in CUBE_FACES:
            corners = (face * cuboid.size) @ cuboid.rotation.T + cuboid.center
            normal = cuboid.rotation @ face.sum(0) / 2
            is_front_facing = normal @ corners[0] < 0
            if is_front_facing and corners[:, 2].min() > NEAR_PLANE:
                vertices = 2**SUBPIXEL_BITS * camera.project(corners)
                vertices = vertices.clip(-MAX_FIXED_POINT_COORDINATE, MAX_FIXED_POINT_COORDINATE)
                intensity = AMBIENT_INTENSITY + DIFFUSE_INTENSITY * normal @ LIGHT_DIRECTION
                color = np.multiply(cuboid.color, intensity).tolist()
                cv2.fillConvexPoly(
                    image, vertices.astype(np.int32), color, cv2.LINE_AA, SUBPIXEL_BITS
                )
    return image
