"""Noise models of structured-light, stereo and time-of-flight depth cameras.

Image-space sizes are angles, so that one sensor can be simulated at any resolution.
"""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np

from vv_core.jit import njit

SENSOR_TYPES = ("structured_light", "stereo", "time_of_flight")
BACKGROUND_DEPTH = np.float32(20.0)  # Meters; replaces missing depth while filtering.
MAX_RANGE = 9  # Meters.
PIXEL_ANGLE = 1 / 580  # Radians per pixel of a typical 640x480 sensor.


@dataclass(frozen=True)
class Sensor:
    """The noise parameters of one depth camera. Depth errors are given at a range of 1 m."""

    focal_length: float  # Pixels.
    edge_noise: float  # Standard deviation of the displacement of edges, in radians.
    edge_noise_scale: float  # Correlation length of that displacement, in radians.
    edge_dilation: float  # Radians by which the foreground grows; negative values erode it.
    gap_closing_radius: float  # Radians; narrower gaps are filled.
    thin_structure_radius: float  # Radians; thinner structures are lost.
    blur_sigma: float  # Spatial sigma of the bilateral filter, in radians.
    blur_depth_sigma: float  # Range sigma of the bilateral filter, in meters.
    baseline: float  # Signed meters to the projector or second camera, which causes shadows.
    low_frequency_noise_std: float  # Meters.
    low_frequency_noise_scale: float  # Correlation length, in radians.
    pixel_noise_std: float  # Meters.
    quantization_step: float  # Meters.
    max_slope: float  # Tangent of the incidence angle above which no depth is returned.
    hole_threshold: float  # Standard deviations of the hole field above which a pixel is lost.
    flying_pixel_threshold: float  # Standard deviations below which an edge pixel is mixed.
    dark_return: float  # From 0 to 1: how much of a dark surface returns depth.

    @classmethod
    def sample(cls, rng: np.random.Generator, sensor_type: str | None = None) -> "Sensor":
        """Sample a sensor of random quality.

        Args:
            rng: Source of randomness.
            sensor_type: One of SENSOR_TYPES, or None for a random one.
        """
        sensor_type = sensor_type or SENSOR_TYPES[rng.choice(3, p=[0.38, 0.37, 0.25])]
        baseline_sign = rng.choice([-1, 1])
        thin_structure_radius = max(0, rng.uniform(-4, 3.5)) * PIXEL_ANGLE
        dark_return = max(0, rng.uniform(-0.5, 1))

        def sample_angle(min_pixels: float, max_pixels: float) -> float:
            return rng.uniform(min_pixels, max_pixels) * PIXEL_ANGLE

        if sensor_type == "structured_light":
            return cls(
                focal_length=rng.uniform(470, 600),
                edge_noise=sample_angle(0.3, 1.3),
                edge_noise_scale=sample_angle(2, 6),
                edge_dilation=sample_angle(-1, 2),
                gap_closing_radius=sample_angle(0, 3),
                thin_structure_radius=thin_structure_radius,
                blur_sigma=sample_angle(0.5, 2.5),
                blur_depth_sigma=rng.uniform(0.006, 0.025),
                baseline=baseline_sign * rng.uniform(0.02, 0.08),
                low_frequency_noise_std=rng.uniform(0.0004, 0.002),
                low_frequency_noise_scale=sample_angle(3, 10),
                pixel_noise_std=rng.uniform(0, 0.001),
                quantization_step=rng.uniform(0.001, 0.0035),
                max_slope=rng.uniform(3, 12),
                hole_threshold=rng.uniform(2.2, 5),
                flying_pixel_threshold=0.0,
                dark_return=dark_return,
            )
        if sensor_type == "stereo":
            return cls(
                focal_length=rng.uniform(380, 700),
                edge_noise=sample_angle(0.3, 1.8),
                edge_noise_scale=sample_angle(5, 14),
                edge_dilation=sample_angle(-1, 3.5),
                gap_closing_radius=sample_angle(0, 6),
                thin_structure_radius=thin_structure_radius,
                blur_sigma=sample_angle(1, 5.5),
                blur_depth_sigma=rng.uniform(0.012, 0.07),
                baseline=baseline_sign * rng.uniform(0.02, 0.09),
                low_frequency_noise_std=rng.uniform(0.0007, 0.004),
                low_frequency_noise_scale=sample_angle(6, 24),
                pixel_noise_std=rng.uniform(0, 0.0007),
                quantization_step=rng.uniform(0.0005, 0.002),
                max_slope=rng.uniform(4, 25),
                hole_threshold=rng.uniform(2.2, 5),
                flying_pixel_threshold=rng.uniform(0, 0.3),
                dark_return=dark_return,
            )
        return cls(
            focal_length=rng.uniform(250, 520),
            edge_noise=sample_angle(0, 0.5),
            edge_noise_scale=sample_angle(1, 3),
            edge_dilation=sample_angle(-1.2, 1),
            gap_closing_radius=sample_angle(0, 1),
            thin_structure_radius=0.0,
            blur_sigma=sample_angle(0, 2),
            blur_depth_sigma=rng.uniform(0.005, 0.03),
            baseline=baseline_sign * rng.uniform(0, 0.04),
            low_frequency_noise_std=rng.uniform(0, 0.003),
            low_frequency_noise_scale=sample_angle(15, 50),
            pixel_noise_std=rng.uniform(0.0007, 0.0035),
            quantization_step=0.0005,
            max_slope=rng.uniform(2.5, 15),
            hole_threshold=rng.uniform(2.2, 5),
            flying_pixel_threshold=rng.uniform(0, 1.2),
            dark_return=dark_return,
        )

    def measure_depth(
        self,
        exact_depth: np.ndarray,
        dark_mask: np.ndarray,
        focal_length: float,
        rng: np.random.Generator,
    ) -> np.ndarray:
        """Apply this sensor's noise to a rendered depth image.

        Args:
            exact_depth: (H, W) float32 depth in meters; 0 where there is no surface.
            dark_mask: (H, W) bool; True on surfaces that return no depth, or only fragments.
            focal_length: Focal length at which `exact_depth` was rendered, in pixels.
            rng: Source of noise.

        Returns:
            (H, W) uint16 depth in millimeters; 0 is invalid.
        """
        height, width = exact_depth.shape

        def sample_noise(scale: float) -> np.ndarray:
            return sample_smooth_noise(height, width, scale * focal_length, rng)

        def sample_kernel(radius: float) -> np.ndarray:
            # The radius is rounded stochastically to thirds of a pixel.
            return _make_disk_kernel(min(int(3 * radius * focal_length + rng.random()), 24))

        depth = np.where(exact_depth > 0, exact_depth, BACKGROUND_DEPTH)
        if self.dark_return and dark_mask.any():
            speckle = sample_noise(0) * rng.random()
            signal = speckle + sample_noise(rng.uniform(8, 90) * PIXEL_ANGLE)
            dark_mask = dark_mask & (signal < 1.5 - 2.5 * self.dark_return)
        depth[dark_mask] = BACKGROUND_DEPTH

        # The foreground has the lower values, so eroding the depth image dilates the foreground.
        depth = cv2.morphologyEx(depth, cv2.MORPH_OPEN, sample_kernel(self.gap_closing_radius))
        depth = cv2.morphologyEx(depth, cv2.MORPH_CLOSE, sample_kernel(self.thin_structure_radius))
        shift_edges = cv2.erode if self.edge_dilation > 0 else cv2.dilate
        depth = shift_edges(depth, sample_kernel(abs(self.edge_dilation)))
        sigma = self.blur_sigma * focal_length
        if sigma > 0.45:
            diameter = min(int(sigma * 1.5 + 1), 5) * 2 + 1
            depth = cv2.bilateralFilter(depth, diameter, self.blur_depth_sigma, sigma)

        output = np.empty(depth.shape, np.uint16)
        _simulate_readout(
            depth,
            u_noise=sample_noise(self.edge_noise_scale),
            v_noise=sample_noise(self.edge_noise_scale),
            low_frequency_noise=sample_noise(self.low_frequency_noise_scale),
            white_noise=sample_noise(0),
            hole_noise=sample_noise(rng.uniform(4, 25) * PIXEL_ANGLE),
            edge_noise=self.edge_noise * focal_length,
            disparity_scale=self.baseline * focal_length,
            low_frequency_noise_std=self.low_frequency_noise_std,
            pixel_noise_std=self.pixel_noise_std,
            quantization_step=self.quantization_step,
            max_slope=self.max_slope / focal_length,
            hole_threshold=self.hole_threshold,
            flying_pixel_threshold=self.flying_pixel_threshold,
            output=output,
        )
        return output


@cache
def _make_disk_kernel(radius_thirds: int) -> np.ndarray:
    """Return a disk-shaped structuring element whose radius is given in thirds of a pixel."""
    radius = (radius_thirds + 1) // 3
    y, x = np.indices((2 * radius + 1,) * 2) - radius
    return (np.hypot(x, y) <= radius_thirds / 3 + 0.34).astype(np.uint8)


@cache
def _get_noise_pool() -> np.ndarray:
    """Return fixed standard normal values, which are faster to slice than to sample."""
    return np.random.default_rng(0).standard_normal(1 << 22, np.float32)


def sample_smooth_noise(
    height: int, width: int, scale: float, rng: np.random.Generator
) -> np.ndarray:
    """Return (height, width) noise of about unit variance, correlated over `scale` pixels."""
    if scale <= 1:
        row_count, column_count = height, width
    else:
        row_count, column_count = int(height / scale) + 2, int(width / scale) + 2
    pool = _get_noise_pool()
    start = rng.integers(len(pool) - row_count * column_count)
    noise = pool[start : start + row_count * column_count].reshape(row_count, column_count)
    if scale <= 1:
        return noise
    return cv2.resize(noise, (width, height), interpolation=cv2.INTER_CUBIC)


@njit(cache=True, fastmath=True, nogil=True, error_model="numpy")
def _simulate_readout(
    depth: np.ndarray,
    u_noise: np.ndarray,
    v_noise: np.ndarray,
    low_frequency_noise: np.ndarray,
    white_noise: np.ndarray,
    hole_noise: np.ndarray,
    edge_noise: float,
    disparity_scale: float,
    low_frequency_noise_std: float,
    pixel_noise_std: float,
    quantization_step: float,
    max_slope: float,
    hole_threshold: float,
    flying_pixel_threshold: float,
    output: np.ndarray,
) -> None:
    """Write `depth` to `output` with edge noise, shadows, holes, flying pixels and quantization.

    The arrays are (H, W), and the noise fields have unit variance. The scalars are those of
    `Sensor`, except that `edge_noise` is in pixels, `max_slope` is the relative depth change per
    pixel, and `disparity_scale` is the signed disparity at 1 m, in pixels.
    """
    height, width = depth.shape
    for row in range(height):
        # Sweep away from the projector's side. A pixel whose position in the projector's image
        # falls behind this running minimum is in shadow.
        min_projector_u = 1e9
        for step in range(width):
            column = width - 1 - step if disparity_scale > 0 else step
            u = min(max(int(column + edge_noise * u_noise[row, column] + 0.5), 1), width - 2)
            v = min(max(int(row + edge_noise * v_noise[row, column] + 0.5), 1), height - 2)
            z = depth[v, u]
            projector_u = -step - abs(disparity_scale) / z
            is_shadowed = projector_u > min_projector_u + 1
            min_projector_u = min(min_projector_u, projector_u)

            left, right = depth[v, u - 1] - z, depth[v, u + 1] - z
            up, down = depth[v - 1, u] - z, depth[v + 1, u] - z
            slope = max(min(abs(left), abs(right)), min(abs(up), abs(down))) / z
            is_hole = (
                hole_noise[row, column] + 2.5 * slope / max_slope > hole_threshold
                or slope > max_slope
            )
            depth_jump = max(left, right, up, down)
            mixing = abs(white_noise[v, width - 1 - u])
            if depth_jump > 0.03 and mixing < flying_pixel_threshold:
                # A distant background gives only a short fringe.
                z += mixing * (depth_jump if depth_jump < 0.3 else 0.08)

            z += (
                z * z * low_frequency_noise_std * low_frequency_noise[row, column]
                + max(z, 0.7) * pixel_noise_std * white_noise[row, column]
            )
            disparity = max(np.rint(1 / (z * quantization_step)), 1.0)
            is_invalid = is_shadowed or is_hole or z > MAX_RANGE
            output[row, column] = 0 if is_invalid else 1000 / (disparity * quantization_step) + 0.5
