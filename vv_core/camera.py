"""The camera model: projection with lens distortion, and resampling into virtual cameras."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np
from numba import types

from vv_core.depth_units import DEFAULT_DEPTH_SCALE, validate_depth_scale
from vv_core.errors import InputError
from vv_core.jit import njit

MAX_IMAGE_SIDE = 8192  # Pixels.
DISTORTION_COUNTS = (5, 8, 12, 14)  # The lengths of OpenCV's distortion models.
MAX_DISTORTION_COUNT = DISTORTION_COUNTS[-1]
MAX_SIDE_TO_FOCAL_RATIO = 16  # A larger ratio indicates an uncalibrated camera.
MAX_VALID_DEPTH = 1e3  # Meters. Resampling treats larger values as missing.

MIN_REMAP_RAY_DEPTH = 0.1  # A ray with a smaller z component counts as behind the camera.
INVALID_REMAP_COORDINATE = -9  # Pixels; outside the image for any interpolation kernel.
MAX_REMAP_COORDINATE = 30000  # Pixels; cv2.remap stores coordinates as int16.


@dataclass(frozen=True)
class Camera:
    """A pinhole camera with OpenCV's distortion model.

    Attributes:
        width: Image width, in pixels.
        height: Image height, in pixels.
        fx: Horizontal focal length, in pixels.
        fy: Vertical focal length, in pixels.
        cx: Column of the principal point, in pixels.
        cy: Row of the principal point, in pixels.
        distortion: (k1, k2, p1, p2, k3, k4, k5, k6, s1, s2, s3, s4, tau_x, tau_y). Trailing zeros
            may be omitted.
        depth_scale: Meters per unit of uint16 depth images. Float depth is always in meters.
    """

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()
    depth_scale: float = DEFAULT_DEPTH_SCALE

    def __post_init__(self) -> None:
        """Raise InputError if the values cannot describe a camera."""
        if not (0 < self.width <= MAX_IMAGE_SIDE and 0 < self.height <= MAX_IMAGE_SIDE):
            raise InputError(
                f"the calibration is for {self.width}x{self.height}; "
                f"width and height must be from 1 to {MAX_IMAGE_SIDE}"
            )
        validate_depth_scale(self.depth_scale)
        if len(self.distortion) > MAX_DISTORTION_COUNT:
            raise InputError(
                f"distortion has {len(self.distortion)} coefficients; "
                f"expected at most {MAX_DISTORTION_COUNT}"
            )
        if not np.isfinite(self.intrinsics).all():
            raise InputError(f"the calibration contains a NaN or an infinity: {self}")
        min_fx = self.width / MAX_SIDE_TO_FOCAL_RATIO
        min_fy = self.height / MAX_SIDE_TO_FOCAL_RATIO
        if self.fx < min_fx or self.fy < min_fy:
            raise InputError(
                f"the focal length is fx={self.fx:g}, fy={self.fy:g} pixels; a "
                f"{self.width}x{self.height} image needs at least fx={min_fx:g}, fy={min_fy:g}: "
                "calibrate the camera"
            )

    @classmethod
    def from_focal_length(cls, width: int, height: int, focal_length: float) -> "Camera":
        """Create an undistorted camera with its principal point at the image center.

        All three arguments are in pixels.
        """
        return cls(width, height, focal_length, focal_length, (width - 1) / 2, (height - 1) / 2)

    @cached_property
    def intrinsics(self) -> np.ndarray:
        """The (18,) array of fx, fy, cx, cy and the 14 distortion coefficients."""
        padding = (0.0,) * (MAX_DISTORTION_COUNT - len(self.distortion))
        return np.array([self.fx, self.fy, self.cx, self.cy, *self.distortion, *padding], float)

    @property
    def padded_distortion(self) -> list[float]:
        """The distortion coefficients, padded with zeros to one of DISTORTION_COUNTS."""
        count = next(count for count in DISTORTION_COUNTS if count >= len(self.distortion))
        return self.intrinsics[4 : 4 + count].tolist()

    @property
    def distortion_model(self) -> str:
        """ROS's name for the model of `padded_distortion`."""
        is_rational = len(self.distortion) > DISTORTION_COUNTS[0]
        return "rational_polynomial" if is_rational else "plumb_bob"

    @property
    def matrix(self) -> np.ndarray:
        """The (3, 3) intrinsic matrix."""
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1]], float)

    def project(self, points: np.ndarray) -> np.ndarray:
        """Project points into the image, with distortion.

        Args:
            points: (N, 3) positions in the optical frame.

        Returns:
            (N, 2) pixel coordinates (u, v).
        """
        normalized = points[:, :2] / np.maximum(points[:, 2:], 1e-6)
        x, y = _apply_distortion.py_func(normalized[:, 0], normalized[:, 1], self.intrinsics)
        if self.intrinsics[16:].any():
            x, y = _apply_tilt.py_func(x, y, *self.intrinsics[16:])
        return np.stack((x, y), axis=1) * self.intrinsics[:2] + self.intrinsics[2:4]

    def compute_remap(self, target: "Camera", axes: np.ndarray) -> np.ndarray:
        """Compute the `cv2.remap` map from this camera's image to a rotated virtual camera's.

        Args:
            target: An undistorted camera at the same position.
            axes: (3, 3) the target's axes in this camera's optical frame, as columns.

        Returns:
            (target.height, target.width, 2) float32 pixel coordinates in this camera's image;
            INVALID_REMAP_COORDINATE where the ray points behind this camera.
        """
        target_size = target.width, target.height
        pixel_map, _ = cv2.initUndistortRectifyMap(
            self.matrix, self.intrinsics[4:], axes.T, target.matrix, target_size, cv2.CV_32FC2
        )
        z_per_column, z_per_row, z_offset = axes[2] @ np.linalg.inv(target.matrix)
        ray_depths = np.add.outer(
            z_per_row * np.arange(target.height) + z_offset, z_per_column * np.arange(target.width)
        )
        is_in_front = ray_depths > MIN_REMAP_RAY_DEPTH
        pixel_map[~is_in_front] = INVALID_REMAP_COORDINATE
        return pixel_map.clip(INVALID_REMAP_COORDINATE, MAX_REMAP_COORDINATE, out=pixel_map)

    def make_undistorted(self, focal_length: float, size_multiple: int = 1) -> "Camera":
        """Create an undistorted camera with the same field of view.

        Args:
            focal_length: The new focal length, in pixels.
            size_multiple: The width and height are rounded up to a multiple of this.
        """
        scale_x = focal_length / self.fx
        scale_y = focal_length / self.fy
        width = int(np.ceil(self.width * scale_x / size_multiple)) * size_multiple
        height = int(np.ceil(self.height * scale_y / size_multiple)) * size_multiple
        cx = (self.cx - (self.width - 1) / 2) * scale_x + (width - 1) / 2
        cy = (self.cy - (self.height - 1) / 2) * scale_y + (height - 1) / 2
        return Camera(width, height, focal_length, focal_length, cx, cy)

    def unproject(self, depth: np.ndarray) -> np.ndarray:
        """Convert a depth image to points. Distortion is ignored.

        Args:
            depth: (H, W) depth, in meters.

        Returns:
            (H, W, 3) positions in the optical frame, in meters.
        """
        return self._rays * depth[..., None]

    @cached_property
    def _rays(self) -> np.ndarray:
        """The (H, W, 3) ray through each pixel, with z = 1."""
        v, u = np.indices((self.height, self.width))
        rays = [(u - self.cx) / self.fx, (v - self.cy) / self.fy, np.ones(u.shape)]
        return np.stack(rays, axis=-1).astype(np.float32)

    def resample(
        self, depth: np.ndarray, target: "Camera", axes: np.ndarray | None = None
    ) -> np.ndarray:
        """Resample a depth image into a virtual camera, by nearest neighbor.

        Float depth is rounded to millimeters, so every encoding of a scene gives the same result.

        Args:
            depth: (H, W) uint16 in units of `depth_scale`, or float32 meters.
            target: An undistorted camera at the same position.
            axes: (3, 3) the target's axes in this camera's optical frame, as columns. May include
                a reflection. None is the identity.

        Returns:
            (target.height, target.width) float32 depth along the target's z axis, in meters;
            0 where there is no depth.
        """
        output = np.empty((target.height, target.width), np.float32)
        millimeters_per_unit = 1000 * self.depth_scale if depth.dtype == np.uint16 else 1000.0
        if axes is None:
            axes = np.eye(3)
        _resample_depth(
            depth, millimeters_per_unit, self.intrinsics, axes, target.intrinsics, output
        )
        return output


@njit(cache=True, inline="always")
def _apply_distortion(x: float, y: float, intrinsics: np.ndarray) -> tuple[float, float]:
    """Apply OpenCV's rational, tangential and thin prism distortion to normalized coordinates."""
    k1, k2, k3 = intrinsics[4], intrinsics[5], intrinsics[8]
    k4, k5, k6 = intrinsics[9], intrinsics[10], intrinsics[11]
    p1, p2 = intrinsics[6], intrinsics[7]
    s1, s2, s3, s4 = intrinsics[12], intrinsics[13], intrinsics[14], intrinsics[15]
    r2 = x * x + y * y
    radial = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
    return (
        x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x) + r2 * (s1 + r2 * s2),
        y * radial + 2 * p2 * x * y + p1 * (r2 + 2 * y * y) + r2 * (s3 + r2 * s4),
    )


@njit(cache=True, inline="always")
def _apply_tilt(x: float, y: float, tau_x: float, tau_y: float) -> tuple[float, float]:
    """Project distorted coordinates onto a sensor that is tilted by two angles, in radians."""
    sin_x, cos_x, sin_y, cos_y = np.sin(tau_x), np.cos(tau_x), np.sin(tau_y), np.cos(tau_y)
    z = sin_y * x - cos_y * sin_x * y + cos_y * cos_x
    return cos_x * x / z, (cos_y * y - sin_x * sin_y * x) / z


# The signatures are explicit so that a read-only or padded image cannot trigger a compilation
# while frames are being processed.
@njit(
    [
        types.void(
            types.Array(pixel_type, 2, "A", readonly=True),
            types.float64,
            types.float64[::1],
            types.float64[:, :],
            types.float64[::1],
            types.float32[:, ::1],
        )
        for pixel_type in (types.uint16, types.float32)
    ],
    cache=True,
    error_model="numpy",
)
def _resample_depth(
    depth: np.ndarray,
    millimeters_per_unit: float,
    source_intrinsics: np.ndarray,
    axes: np.ndarray,
    target_intrinsics: np.ndarray,
    output: np.ndarray,
) -> None:
    """Fill `output` as described in `Camera.resample`."""
    height, width = np.float32(depth.shape[0]), np.float32(depth.shape[1])
    is_distorted = np.any(source_intrinsics[4:] != 0)
    tau_x, tau_y = source_intrinsics[16], source_intrinsics[17]
    rotation = axes.astype(np.float32)
    source = source_intrinsics.astype(np.float32)
    fx, fy = source[0], source[1]
    # The half pixel makes truncation to an integer round to the nearest pixel.
    cx, cy = source[2] + np.float32(0.5), source[3] + np.float32(0.5)
    column_count = output.shape[1]
    target_x = ((np.arange(column_count) - target_intrinsics[2]) / target_intrinsics[0]).astype(
        np.float32
    )
    source_x = np.empty_like(target_x)
    source_y = np.empty_like(target_x)
    inverse_z = np.empty_like(target_x)
    for row in range(output.shape[0]):
        # The ray of a pixel, in the source frame, is slope * target_x + offset.
        target_y = np.float32((row - target_intrinsics[3]) / target_intrinsics[1])
        offset_x = rotation[0, 1] * target_y + rotation[0, 2]
        offset_y = rotation[1, 1] * target_y + rotation[1, 2]
        offset_z = rotation[2, 1] * target_y + rotation[2, 2]
        slope_x, slope_y, slope_z = rotation[0, 0], rotation[1, 0], rotation[2, 0]
        # The loops are separate so that the compiler vectorizes the arithmetic.
        for column in range(len(target_x)):
            inverse_z[column] = np.float32(1) / (slope_z * target_x[column] + offset_z)
            source_x[column], source_y[column] = (
                (slope_x * target_x[column] + offset_x) * inverse_z[column],
                (slope_y * target_x[column] + offset_y) * inverse_z[column],
            )
        if is_distorted:
            for column in range(len(target_x)):
                source_x[column], source_y[column] = _apply_distortion(
                    source_x[column], source_y[column], source_intrinsics
                )
        if tau_x != 0 or tau_y != 0:
            for column in range(len(target_x)):
                source_x[column], source_y[column] = _apply_tilt(
                    source_x[column], source_y[column], tau_x, tau_y
                )
        for column in range(len(target_x)):
            u, v = source_x[column] * fx + cx, source_y[column] * fy + cy
            z = np.float32(0)
            if (u >= 0) & (u < width) & (v >= 0) & (v < height) & (inverse_z[column] > 0):
                sample = np.float32(depth[np.uint32(v), np.uint32(u)])
                z = np.rint(sample * np.float32(millimeters_per_unit))
                z *= inverse_z[column] * np.float32(0.001)
            is_valid = (z > 0) & (z < np.float32(MAX_VALID_DEPTH))
            output[row, column] = z if is_valid else np.float32(0)
