"""The crop around a hand, its 25 candidate virtual views, and their renderer."""

import numpy as np

from vv_core import crops
from vv_core.geometry import make_axis_rotation
from vv_core.jit import njit

VIEW_SPAN = 0.256  # Width and height of a view, in meters.
CROP_RADIUS = 0.16  # Points farther than this from the crop's center are discarded, in meters.
DEPTH_UNIT = 0.1  # Meters per unit of the networks' depth and joint coordinates.
EMPTY_DEPTH = CROP_RADIUS / DEPTH_UNIT  # Value of a pixel to which no point projects.
MAX_DEPTH_STEP = 0.125  # The networks' gradient features saturate here, in DEPTH_UNIT per pixel.

_VIEW_ANGLES = np.radians([-60, -30, 0, 30, 60])
VIEW_GRID_SIZE = len(_VIEW_ANGLES)
# (25, 3, 3) rotations from the crop frame to each view frame, in row-major order of the grid.
VIEW_ROTATIONS = np.array(
    [
        make_axis_rotation(0, tilt) @ make_axis_rotation(1, pan)
        for tilt in _VIEW_ANGLES
        for pan in _VIEW_ANGLES
    ]
)
FRONT_VIEW_INDEX = 12
# Uniformly spaced views, by view count: the baseline for learned view selection.
FIXED_VIEW_INDICES = {
    1: [FRONT_VIEW_INDEX],
    3: [10, FRONT_VIEW_INDEX, 14],
    9: [0, 2, 4, 10, 12, 14, 20, 22, 24],
    15: [0, 1, 2, 3, 4, 10, 11, 12, 13, 14, 20, 21, 22, 23, 24],
    25: list(range(25)),
}


class Crop(crops.Crop):
    """A coordinate frame in which every hand appears as an upright right hand."""

    SPAN = VIEW_SPAN
    RADIUS = CROP_RADIUS


@njit("float32[:, :, :, ::1](float32[:, ::1], float64[:, :, :], int64)", cache=True, fastmath=True)
def render_views(points: np.ndarray, rotations: np.ndarray, image_size: int) -> np.ndarray:
    """Render orthographic depth images of a point cloud.

    Args:
        points: (N, 3) contiguous float32 positions in the crop frame, in meters.
        rotations: (V, 3, 3) float64 rotations from the crop frame to each view frame.
        image_size: Width and height of each image, in pixels.

    Returns:
        (V, 1, image_size, image_size) depth in units of DEPTH_UNIT; EMPTY_DEPTH where no point
        projects.
    """
    images = np.full((len(rotations), 1, image_size, image_size), EMPTY_DEPTH, np.float32)
    half_size = np.float32(image_size / 2)
    for view_index in range(len(rotations)):
        # Maps a point to its pixel offset from the image center, and to its depth.
        projection = (rotations[view_index] * (image_size / VIEW_SPAN)).astype(np.float32)
        projection[2] = rotations[view_index, 2] / DEPTH_UNIT
        image = images[view_index, 0]
        for point_index in range(len(points)):
            x, y, z = points[point_index, 0], points[point_index, 1], points[point_index, 2]
            u = projection[0, 0] * x + projection[0, 1] * y + projection[0, 2] * z + half_size
            v = projection[1, 0] * x + projection[1, 1] * y + projection[1, 2] * z + half_size
            if 0 <= u < image_size and 0 <= v < image_size:
                row, column = np.uint32(v), np.uint32(u)
                depth = projection[2, 0] * x + projection[2, 1] * y + projection[2, 2] * z
                image[row, column] = min(image[row, column], depth)
    return images
