"""A view at the working resolution: undistorted depth with a normal and a color per pixel."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from recon3d.views import View
from vv_core.camera import Camera
from vv_core.errors import InputError
from vv_core.frames import validate_depth

MAX_PIXEL_COUNT = 320 * 240
SMOOTHING_DEPTH_SIGMA = 0.006  # Meters; the range sigma of the bilateral filter.
GRADIENT_STEP = 2  # Pixels.
MAX_SLOPE = 6.0  # Tangent of the incidence angle above which a pixel is a flying pixel.
PROBE_DISTANCE = 0.5  # Meters.
MISSING_SLOPE = 1e3  # Stands for the slope toward a pixel without depth.


@dataclass(frozen=True)
class RangeImage:
    """An organized point cloud in the depth camera's optical frame.

    Attributes:
        camera: The undistorted calibration of all images.
        depth: (H, W) float32 meters; 0 where there is no measurement.
        rgb: (H, W, 3) uint8 colors.
        normals: (H, W, 3) float32 unit normals that face the camera.
        is_surface: (H, W) boolean mask of the pixels with depth that are not flying pixels.
    """

    camera: Camera
    depth: np.ndarray
    rgb: np.ndarray
    normals: np.ndarray
    is_surface: np.ndarray

    @classmethod
    def from_depth(cls, camera: Camera, depth: np.ndarray, rgb: np.ndarray) -> "RangeImage":
        """Estimate the normals of undistorted (H, W) float32 `depth`, in meters."""
        smoothed = cv2.bilateralFilter(depth, 5, SMOOTHING_DEPTH_SIGMA, 2)
        pixel_size = np.maximum(depth, 1e-3) / np.float32(camera.fx)
        slope_x = _compute_slope(smoothed, pixel_size)
        slope_y = _compute_slope(smoothed.T, pixel_size.T).T
        ray_x = ((np.arange(camera.width) - camera.cx) / camera.fx).astype(np.float32)
        ray_y = ((np.arange(camera.height) - camera.cy) / camera.fy).astype(np.float32)
        normal_z = -1 - ray_x * slope_x - ray_y[:, None] * slope_y
        squared_slope = slope_x**2 + slope_y**2
        length = np.sqrt(squared_slope + normal_z**2)
        normals = np.dstack([slope_x / length, slope_y / length, normal_z / length])
        return cls(camera, depth, rgb, normals, (depth > 0) & (squared_slope < MAX_SLOPE**2))

    @cached_property
    def points(self) -> np.ndarray:
        """The (H * W, 3) position of each pixel, in meters."""
        return self.camera.unproject(self.depth).reshape(-1, 3)

    def get_surface(
        self, pose: np.ndarray, stride: int = 1
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the surface pixels in another frame.

        Args:
            pose: (4, 4) transform from the optical frame to that frame, in meters.
            stride: Every this many pixels are returned.

        Returns:
            (N,) flat pixel indices, (N, 3) positions in meters and (N, 3) normals.
        """
        pixel_indices = np.flatnonzero(self.is_surface)[::stride]
        points = self.points.take(pixel_indices, 0)
        normals = self.normals.reshape(-1, 3).take(pixel_indices, 0)
        pose = pose.astype(np.float32)
        return pixel_indices, transform_points(pose, points), normals @ pose[:3, :3].T


def transform_points(transform: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Apply a (4, 4) rigid transform to (N, 3) points."""
    # The product is column-major, in which the addition is several times faster.
    return (transform[:3, :3] @ points.T).T + transform[:3, 3]


def measure_camera_motion(first_pose: np.ndarray, second_pose: np.ndarray) -> float:
    """Return the larger displacement, in meters, of a camera and of a point in front of it."""
    probes = np.array([[0, 0, 0, 1], [0, 0, PROBE_DISTANCE, 1]])
    return float(np.linalg.norm(probes @ (first_pose - second_pose).T, axis=1).max())


def make_range_image(view: View) -> tuple[RangeImage, np.ndarray]:
    """Resample a view's depth to at most MAX_PIXEL_COUNT pixels, and register its color to it.

    Args:
        view: A view with depth and a calibration.

    Returns:
        The image, and the (4, 4) pose of its optical frame in the world frame. For a view
        without a pose, the world frame is the color camera's optical frame.

    Raises:
        InputError: If the view has no depth or no calibration, or its depth is invalid.
    """
    if view.depth is None or view.camera is None:
        raise InputError("a view's depth or camera is None; finding objects needs both")
    depth_camera = view.depth_camera or view.camera
    scale = min(1.0, (MAX_PIXEL_COUNT / (depth_camera.width * depth_camera.height)) ** 0.5)
    camera = depth_camera.make_undistorted(scale * depth_camera.fx)
    depth = depth_camera.resample(validate_depth(view.depth, depth_camera), camera)

    color_pose = np.eye(4) if view.pose is None else view.pose
    if view.depth_pose is None:
        depth_pose = color_pose
        pixel_map = view.camera.compute_remap(camera, np.eye(3))
    else:
        depth_pose = view.depth_pose
        points = camera.unproject(depth).reshape(-1, 3)
        points = transform_points(np.linalg.solve(color_pose, depth_pose), points)
        pixel_map = view.camera.project(points).clip(-1, 1e4).astype(np.float32)
        pixel_map = pixel_map.reshape(*depth.shape, 2)
    rgb = cv2.remap(view.rgb, pixel_map, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]
    return RangeImage.from_depth(camera, depth, rgb), depth_pose


def _compute_slope(depth: np.ndarray, pixel_size: np.ndarray) -> np.ndarray:
    """Return the depth's slope along the rows: central, or one-sided beside a discontinuity."""
    step = GRADIENT_STEP
    padded = np.pad(depth, ((0, 0), (step, step)))
    previous, following = padded[:, : -2 * step], padded[:, 2 * step :]
    distance = step * pixel_size
    backward = np.where(previous > 0, (depth - previous) / distance, np.float32(MISSING_SLOPE))
    forward = np.where(following > 0, (following - depth) / distance, np.float32(MISSING_SLOPE))
    one_sided = np.where(np.abs(backward) < np.abs(forward), backward, forward)
    return np.where(np.abs(forward - backward) < MAX_SLOPE / 2, (forward + backward) / 2, one_sided)
