"""The 300 mm crop around a head, and its rendering as a depth image."""

import numpy as np

from vv_core import crops
from vv_core.jit import njit

DEPTH_UNIT = 0.1  # Meters per unit of the networks' input depth and output position.
EMPTY_DEPTH = 1.6  # Depth of a pixel onto which no point projects, in DEPTH_UNIT.
DETECTOR_SCALE = 0.68  # Scales head sizes and distances to about those of hands.


class Crop(crops.Crop):
    """A coordinate frame centered on a head, in which the head is upright."""

    SPAN = 0.256  # meters
    RADIUS = 0.15  # meters


@njit("float32[:, ::1](float32[:, ::1], int64, float64)", cache=True, fastmath=True)
def render_depth_image(points: np.ndarray, image_size: int, span: float) -> np.ndarray:
    """Render an orthographic depth image, averaging the points in each pixel.

    Args:
        points: (N, 3) float32 positions in the crop frame, in meters.
        image_size: Width and height of the image, in pixels.
        span: Width and height of the image, in meters.

    Returns:
        (image_size, image_size) depth in DEPTH_UNIT; EMPTY_DEPTH where no point projects.
    """
    accumulator = np.zeros((image_size, image_size, 2), np.float32)  # depth sum, point count
    pixels_per_meter = np.float32(image_size / span)
    image_center = np.float32(image_size / 2)
    for index in range(len(points)):
        u = points[index, 0] * pixels_per_meter + image_center
        v = points[index, 1] * pixels_per_meter + image_center
        if 0 <= u < image_size and 0 <= v < image_size:
            accumulator[np.uint32(v), np.uint32(u), 0] += points[index, 2]
            accumulator[np.uint32(v), np.uint32(u), 1] += 1
    image = np.empty((image_size, image_size), np.float32)
    for row in range(image_size):
        for column in range(image_size):
            depth_sum = accumulator[row, column, 0]
            point_count = accumulator[row, column, 1]
            image[row, column] = (
                depth_sum / (point_count * np.float32(DEPTH_UNIT)) if point_count else EMPTY_DEPTH
            )
    return image
