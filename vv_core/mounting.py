"""The camera's roll: its rotation about the optical axis, clockwise as seen from behind it."""

import math
from dataclasses import replace
from functools import lru_cache

import numpy as np

from vv_core.camera import Camera
from vv_core.geometry import make_axis_rotation

# The roll of an optical axis that is closer than this to the vertical is not taken from gravity.
MIN_ANGLE_FROM_VERTICAL = math.radians(15)


def compute_optical_up(camera_roll: float) -> np.ndarray:
    """Return the (3,) upward unit vector in the image plane, for a roll in radians."""
    return np.array([-math.sin(camera_roll), -math.cos(camera_roll), 0.0])


def compute_camera_roll(up: np.ndarray) -> float | None:
    """Compute the roll from the (3,) unit vector against gravity in the optical frame.

    Returns:
        The roll in radians, or None if the camera looks straight up or down.
    """
    if math.hypot(up[0], up[1]) < math.sin(MIN_ANGLE_FROM_VERTICAL):
        return None
    return math.atan2(-up[0], -up[1])


def remove_camera_roll(points: np.ndarray, camera_roll: float) -> np.ndarray:
    """Rotate (..., 3) points from a rolled camera's optical frame to that of an upright camera."""
    if camera_roll == 0:
        return points
    return points @ make_axis_rotation(2, camera_roll).T


@lru_cache(maxsize=8)
def rotate_camera(camera: Camera, quarter_turns: int) -> Camera:
    """Return the calibration of `camera`'s image after `quarter_turns` clockwise quarter turns."""
    for _ in range(quarter_turns % 4):
        k1, k2, p1, p2, *radial, s1, s2, s3, s4, tau_x, tau_y = camera.intrinsics[4:].tolist()
        # The rotated tilt is exact to first order; real sensors are tilted by about a degree.
        distortion = (k1, k2, p2, -p1, *radial, -s3, -s4, s1, s2, -tau_y, tau_x)
        camera = replace(
            camera,
            width=camera.height,
            height=camera.width,
            fx=camera.fy,
            fy=camera.fx,
            cx=camera.height - 1 - camera.cy,
            cy=camera.cx,
            distortion=distortion if camera.distortion else (),
        )
    return camera
