"""Geometric and appearance changes of held-out images, for `vv eval signs`."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from hand_signs.boxes import get_centers, get_sizes, scale_boxes, transform_boxes
from hand_signs.preprocessing import add_roi_margin, get_image_size
from hand_signs.training.augmentation import (
    GLOVE_SCALE,
    dye_pixels,
    get_box_slices,
    segment_by_color,
)
from hand_signs.training.dataset import AnnotatedImage

DISTANT_FRAME_SIZE = (1280, 720)  # width and height, in pixels
DISTANT_HAND_SIDE = 64  # longer side of the box, in pixels


def warp_image(image: AnnotatedImage, affine: np.ndarray, size: ArrayLike) -> AnnotatedImage:
    """Map an image and its boxes by a (2, 3) transform into (width, height), with a gray border."""
    output_size = np.rint(size).astype(int).tolist()
    rgb = cv2.warpAffine(image.rgb, affine, output_size, borderValue=(128, 128, 128))
    return AnnotatedImage(rgb, transform_boxes(image.boxes, affine), image.labels)


def rotate_image(image: AnnotatedImage, angle: float) -> AnnotatedImage:
    """Rotate an image counterclockwise by `angle` degrees, about the center of its first box.

    Quarter turns rotate the whole frame, as a rolled camera does. Other angles keep the frame.
    """
    image_size = np.array(get_image_size(image.rgb))
    affine = cv2.getRotationMatrix2D(get_centers(image.boxes[0]).tolist(), angle, 1)
    if angle % 90:
        return warp_image(image, affine, image_size)
    extent = transform_boxes(np.array([0, 0, *image_size]), affine)
    affine[:, 2] -= extent[:2]
    rgb = np.ascontiguousarray(np.rot90(image.rgb, round(angle / 90)))
    return AnnotatedImage(rgb, transform_boxes(image.boxes, affine), image.labels)


def make_distant_image(image: AnnotatedImage, rng: np.random.Generator) -> AnnotatedImage:
    """Scale the first box to DISTANT_HAND_SIDE, at a random position in DISTANT_FRAME_SIZE."""
    scale = DISTANT_HAND_SIDE / get_sizes(image.boxes[0]).max()
    interpolation = cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR
    rgb = cv2.resize(image.rgb, None, fx=scale, fy=scale, interpolation=interpolation)
    boxes = image.boxes * scale
    shift = np.rint(rng.uniform(0.25, 0.75, 2) * DISTANT_FRAME_SIZE - get_centers(boxes[0]))
    affine = np.column_stack([np.eye(2), shift])
    return warp_image(AnnotatedImage(rgb, boxes, image.labels), affine, DISTANT_FRAME_SIZE)


def dye_hand(image: AnnotatedImage, color: ArrayLike, rng: np.random.Generator) -> AnnotatedImage:
    """Return `image` with the hand in its first box dyed in the (3,) mean RGB `color`."""
    rgb = image.rgb.copy()
    patch = rgb[get_box_slices(scale_boxes(image.boxes[0], GLOVE_SCALE))]
    if patch.size:
        patch[:] = dye_pixels(patch, segment_by_color(rgb, image.boxes[0], rng), color)
    return AnnotatedImage(rgb, image.boxes, image.labels)


def replace_hand(image: AnnotatedImage, patch: np.ndarray) -> np.ndarray:
    """Return the RGB image with the hand in the first box replaced by an RGB `patch`."""
    rgb = image.rgb.copy()
    region = rgb[get_box_slices(add_roi_margin(image.boxes[0]))]
    region[:] = cv2.resize(patch, get_image_size(region))
    return rgb
