"""The crop frame of a hand or a head, and the extraction of the point cloud around it."""

from dataclasses import dataclass
from typing import ClassVar, NamedTuple, TypeVar

import numpy as np

from vv_core.camera import Camera
from vv_core.geometry import compute_norm, make_look_at_rotation
from vv_core.jit import njit

# The difference between two crops that the pose networks tolerate.
MAX_CLOSE_ANGLE_DEG = 25  # Between the y axes.
MAX_CLOSE_DISTANCE = 0.025  # Meters between the centers.

SAMPLES_PER_PIXEL = 2  # Along each axis; leaves no holes in a surface rotated by 60 degrees.
GRID_MARGIN_FACTOR = 1.08  # Covers points nearer than the center, which perspective magnifies.

CropT = TypeVar("CropT", bound="Crop")


class DepthPatch(NamedTuple):
    """What a camera at the origin of the optical frame sees when it looks along a crop's axes."""

    depth: np.ndarray  # (S, S) float32 meters from the camera; 0 where missing.
    points: np.ndarray  # (N, 3) float32 positions within the crop's radius, in the crop frame.
    focal_length: float  # Pixels.
    distance: float  # Meters from the camera to the crop's center.


@dataclass(frozen=True)
class Crop:
    """A coordinate frame centered on an object, with z along the line of sight and -y up.

    Attributes:
        center: (3,) origin in the optical frame, in meters.
        axes: (3, 3) axes in the optical frame, as columns.
    """

    SPAN: ClassVar[float]  # Width of a rendered view, in meters.
    RADIUS: ClassVar[float]  # Points farther from the center are discarded; in meters.

    center: np.ndarray
    axes: np.ndarray

    @classmethod
    def from_center(
        cls: type[CropT], center: np.ndarray, direction: np.ndarray, *, left: bool = False
    ) -> CropT:
        """Create the crop in which an object appears upright.

        Args:
            center: (3,) the object's center in the optical frame, in meters.
            direction: (3,) the object's up direction in the optical frame.
            left: Negate the x axis, which mirrors a left hand into a right hand.
        """
        x_sign = -1 if left else 1
        return cls(center, make_look_at_rotation(center, direction) * (x_sign, 1, 1))

    def is_close(self, other: "Crop") -> bool:
        """Return True if `other` is within MAX_CLOSE_ANGLE_DEG and MAX_CLOSE_DISTANCE."""
        if self.axes[:, 1] @ other.axes[:, 1] < np.cos(np.radians(MAX_CLOSE_ANGLE_DEG)):
            return False
        return compute_norm(self.center - other.center) < MAX_CLOSE_DISTANCE

    def extract_patch(self, depth: np.ndarray, camera: Camera, image_size: int) -> DepthPatch:
        """Resample the depth around the center, and extract the points within RADIUS of it.

        Args:
            depth: (H, W) uint16 millimeters or float32 meters.
            camera: The calibration of `depth`.
            image_size: Width of the views to be rendered, in pixels. Sets the point density.
        """
        distance = float(self.center @ self.axes[:, 2])
        grid_size = SAMPLES_PER_PIXEL * image_size
        focal_length = grid_size * distance / (GRID_MARGIN_FACTOR * self.SPAN)
        grid_camera = Camera.from_focal_length(grid_size, grid_size, focal_length)
        grid_depth = camera.resample(depth, grid_camera, self.axes)
        points = _unproject_depth(grid_depth, focal_length, distance, self.RADIUS)
        return DepthPatch(grid_depth, points, focal_length, distance)

    def to_camera(self, points: np.ndarray) -> np.ndarray:
        """Transform (..., 3) points in meters from the crop frame to the optical frame."""
        return points @ self.axes.T + self.center

    def from_camera(self, points: np.ndarray) -> np.ndarray:
        """Transform (..., 3) points in meters from the optical frame to the crop frame."""
        return (points - self.center) @ self.axes


@njit("float32[:, ::1](float32[:, ::1], float64, float64, float64)", cache=True, fastmath=True)
def _unproject_depth(
    depth: np.ndarray, focal_length: float, distance: float, radius: float
) -> np.ndarray:
    """Return a square depth image's points within `radius` of (0, 0, distance), relative to it."""
    points = np.empty((depth.size, 3), np.float32)
    principal_point = (len(depth) - 1) / 2
    inverse_focal_length = 1 / focal_length
    count = 0
    for v in range(depth.shape[0]):
        for u in range(depth.shape[1]):
            scale = depth[v, u] * inverse_focal_length
            x = (u - principal_point) * scale
            y = (v - principal_point) * scale
            z = depth[v, u] - distance
            points[count, 0], points[count, 1], points[count, 2] = x, y, z
            # Branchless for speed: a rejected point is overwritten by the next one.
            count += (scale > 0) & (x * x + y * y + z * z < radius * radius)
    return points[:count]
