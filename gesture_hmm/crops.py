"""The 3D CNN's input: a stack of small depth images of the hand."""

from collections.abc import Sequence

import numpy as np

from gesture_hmm.resampling import SAMPLE_PERIOD
from vv_core.camera import Camera
from vv_core.mounting import compute_optical_up
from vv_hand_pose.views import EMPTY_DEPTH, FRONT_VIEW_INDEX, VIEW_ROTATIONS, Crop, render_views

CROP_LAGS = SAMPLE_PERIOD * np.array([6, 4, 2, 0])  # seconds before the time step


def render_hand_crop(
    depth: np.ndarray,
    camera: Camera,
    joints: np.ndarray,
    *,
    is_left: bool,
    image_size: int,
    camera_roll: float = 0.0,
) -> np.ndarray:
    """Render a front view of the depth around a hand.

    Args:
        depth: The (H, W) depth image of a `Frame`.
        camera: The camera model of `depth`.
        joints: (21, 3) positions in the optical frame, in meters.
        is_left: If True, mirror the view so that it shows a right hand.
        image_size: Width and height of the result, in pixels.
        camera_roll: The camera's roll in radians, which is removed from the view.

    Returns:
        An (image_size, image_size) uint8 image: 0 where empty, and brighter toward the camera.
    """
    crop = Crop.from_center(joints.mean(0), compute_optical_up(camera_roll), left=is_left)
    points = crop.extract_patch(depth, camera, image_size).points
    view = render_views(points, VIEW_ROTATIONS[[FRONT_VIEW_INDEX]], image_size)[0, 0]
    return ((EMPTY_DEPTH - view) * (127 / EMPTY_DEPTH)).astype(np.uint8)


def stack_crops(
    crop_times: Sequence[float], crops: Sequence[np.ndarray], step_time: float
) -> np.ndarray:
    """Stack the crops that are nearest in time to each of CROP_LAGS before a time step.

    Args:
        crop_times: The time of each crop, in seconds.
        crops: (S, S) images from `render_hand_crop`.
        step_time: The time step's time, in seconds.

    Returns:
        (4, S, S) images, oldest first.
    """
    time_offsets = np.abs(np.subtract.outer(step_time - CROP_LAGS, crop_times))
    return np.array([crops[index] for index in time_offsets.argmin(1)])
