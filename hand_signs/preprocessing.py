"""Cropping and resizing of the networks' inputs. ROI stands for region of interest."""

import math

import cv2
import numpy as np

from hand_signs.boxes import get_centers, get_sizes, make_boxes

CLASSIFIER_INPUT_SIZE = (64, 80)  # width and height, in pixels
ROI_SCALE = 1.25  # size of the classifier's ROI relative to the hand's box
MIN_ROI_SIDE = 2  # pixels
DETECTOR_INPUT_AREA = 288 * 216  # pixels; every frame is resized to about this area
DETECTOR_SIZE_MULTIPLE = 32  # pixels; the detector's largest stride
MAX_CELLS_PER_SIDE = 32  # Limits the input size at extreme aspect ratios.
SUPERSAMPLING_AREA_RATIO = 5  # Larger reductions in area are done in two steps.


def get_image_size(image: np.ndarray) -> tuple[int, int]:
    """Return the width and height of an (H, W, ...) image, in pixels."""
    return image.shape[1], image.shape[0]


def compute_detector_size(width: int, height: int, content_area: int = 0) -> tuple[int, int]:
    """Return the detector's input width and height for an image of the given size in pixels.

    Both are multiples of DETECTOR_SIZE_MULTIPLE, and approximate the image's aspect ratio and
    DETECTOR_INPUT_AREA. If the image is padded, `content_area` is its area without the padding.
    """
    scale = math.sqrt(DETECTOR_INPUT_AREA / (content_area or width * height))

    def scale_side(side: int) -> int:
        cell_count = round(scale * side / DETECTOR_SIZE_MULTIPLE)
        return DETECTOR_SIZE_MULTIPLE * min(max(cell_count, 1), MAX_CELLS_PER_SIDE)

    return scale_side(width), scale_side(height)


def resize_image(rgb: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Resize an (H, W, 3) image to (width, height), supersampling large reductions 2x2."""
    width, height = size
    if rgb.shape[0] * rgb.shape[1] > SUPERSAMPLING_AREA_RATIO * width * height:
        rgb = cv2.resize(rgb, (2 * width, 2 * height))
    return cv2.resize(rgb, size)


def crop_image(rgb: np.ndarray, roi: np.ndarray) -> np.ndarray:
    """Crop an (H, W, 3) image to a (4,) integer box, replicating the border outside the image."""
    return cv2.getRectSubPix(rgb, get_sizes(roi).tolist(), (get_centers(roi) - 0.5).tolist())


def add_roi_margin(boxes: np.ndarray) -> np.ndarray:
    """Return the (..., 4) integer ROIs of (..., 4) boxes in pixels, enlarged by ROI_SCALE."""
    sizes = np.maximum(get_sizes(boxes) * ROI_SCALE, MIN_ROI_SIDE)
    return np.rint(make_boxes(get_centers(boxes), sizes)).astype(int)


def remove_roi_margin(rois: np.ndarray) -> np.ndarray:
    """Return the (..., 4) boxes of (..., 4) ROIs; inverts `add_roi_margin` up to rounding."""
    return make_boxes(get_centers(rois), get_sizes(rois) / ROI_SCALE)
