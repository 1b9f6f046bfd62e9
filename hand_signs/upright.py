"""An upright view of the image of a rolled camera, which is resampled only where it is read."""

import math

import cv2
import numpy as np

from hand_signs.boxes import get_sizes, transform_boxes
from hand_signs.preprocessing import (
    SUPERSAMPLING_AREA_RATIO,
    compute_detector_size,
    crop_image,
    get_image_size,
    resize_image,
)
from vv_core.errors import InputError


class UprightView:
    """An image rotated about its center so that the world's upward direction points up.

    Attributes:
        size: Width and height of the view, which contains the whole image, in pixels.
        detector_size: Width and height of the detector's input for this view, in pixels.
    """

    def __init__(self, rgb: np.ndarray, camera_roll: float) -> None:
        """Compute the view's geometry.

        Args:
            rgb: (H, W, 3) uint8 RGB image.
            camera_roll: Rotation of the camera about its optical axis, in radians; positive is
                clockwise as seen from behind the camera.

        Raises:
            InputError: `rgb` is empty or has another shape or dtype, or `camera_roll` is not
                finite.
        """
        if rgb.dtype != np.uint8 or rgb.shape[2:] != (3,) or not rgb.size:
            raise InputError(
                f"rgb has shape {rgb.shape} and dtype {rgb.dtype}; "
                "expected a non-empty (H, W, 3) uint8 image"
            )
        if not math.isfinite(camera_roll):
            raise InputError(f"camera_roll is {camera_roll}; it must be a finite angle in radians")
        self._rgb = rgb
        self._is_rotated = camera_roll != 0
        image_size = np.array(get_image_size(rgb))
        cosine, sine = math.cos(camera_roll), math.sin(camera_roll)
        rotation = np.array([[cosine, sine], [-sine, cosine]])
        view_size = np.rint(np.abs(rotation) @ image_size)
        self._view_to_image = np.column_stack([rotation, (image_size - rotation @ view_size) / 2])
        self.size = int(view_size[0]), int(view_size[1])
        self.detector_size = compute_detector_size(*self.size, int(image_size.prod()))

    def resample_roi(self, roi: np.ndarray, size: tuple[int, int]) -> np.ndarray:
        """Return a (4,) integer box of the view as an RGB image of (width, height).

        The image's border is replicated.
        """
        if not self._is_rotated:
            is_whole_image = roi.tolist() == [0, 0, *self.size]
            return resize_image(self._rgb if is_whole_image else crop_image(self._rgb, roi), size)
        roi_size = get_sizes(roi)
        factor = 2 if roi_size.prod() > SUPERSAMPLING_AREA_RATIO * math.prod(size) else 1
        sample_size = factor * size[0], factor * size[1]
        step = roi_size / sample_size
        rotation, translation = self._view_to_image[:, :2], self._view_to_image[:, 2]
        # OpenCV's coordinates are those of pixel centers; box coordinates are pixel corners.
        origin = rotation @ (roi[:2] + step / 2) + translation - 0.5
        samples = cv2.warpAffine(
            self._rgb,
            np.column_stack([rotation * step, origin]),
            sample_size,
            flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP,
            borderMode=cv2.BORDER_REPLICATE,
        )
        return cv2.resize(samples, size)

    def map_boxes_to_image(self, boxes: np.ndarray) -> np.ndarray:
        """Convert (N, 4) boxes in the view to pixels of the image, clipped to its bounds."""
        width, height = get_image_size(self._rgb)
        return transform_boxes(boxes, self._view_to_image).clip(0, (width, height, width, height))
