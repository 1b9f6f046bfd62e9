"""Photometric and copy-paste augmentation. All images are (H, W, 3) uint8 RGB."""

import cv2
import numpy as np
from numpy.typing import ArrayLike

from hand_signs.boxes import get_centers, get_sizes, scale_boxes
from hand_signs.preprocessing import crop_image, get_image_size

SKIN_MIN_CR = 131  # The skin mask starts to rise at this red-difference chroma.
SKIN_CR_RAMP = 8  # chroma levels over which the skin mask rises from 0 to 1
UNIFORM_RANGE_PER_STD = 3.5  # about sqrt(12)
COLOR_MATCH_OFFSET = 20  # intensity levels; limits the color gain in dark regions
BLUE_GLOVE_COLOR = (50, 110, 200)  # mean RGB of a nitrile glove
BLACK_GLOVE_COLOR = (32, 32, 35)
GLOVE_PROBABILITY = 0.4  # of a dyed box, for hands and backgrounds alike
GLOVE_SCALE = 1.1  # size of the dyed region relative to the hand's box
COLOR_SAMPLE_COUNT = 32  # pixels in each density estimate
COLOR_BANDWIDTHS = np.array([30, 4.5, 5.5], np.float32)  # of Y, Cr and Cb, in intensity levels
_INTENSITY_LEVELS = np.linspace(0, 1, 256)[:, None]


def adjust_gain_gamma(rgb: np.ndarray, gain: np.ndarray | float, gamma: float = 1.0) -> np.ndarray:
    """Return `rgb` raised to `gamma`, then multiplied by a scalar or (3,) per-channel `gain`."""
    table = (255 * _INTENSITY_LEVELS**gamma * gain * np.ones(3)).clip(0, 255).astype(np.uint8)
    return cv2.LUT(rgb, table[:, None])


def compute_skin_mask(rgb: np.ndarray, min_red_chroma: float = SKIN_MIN_CR) -> np.ndarray:
    """Return the (H, W) float32 mask of skin-colored pixels, from 0 to 1."""
    red_chroma = cv2.cvtColor(rgb, cv2.COLOR_RGB2YCrCb)[..., 1].astype(np.float32)
    return cv2.blur(((red_chroma - np.float32(min_red_chroma)) / SKIN_CR_RAMP).clip(0, 1), (3, 3))


def scale_skin_brightness(rgb: np.ndarray, factor: float) -> np.ndarray:
    """Return `rgb` with its skin-colored pixels multiplied by `factor`."""
    gain = 1 + np.float32(factor - 1) * compute_skin_mask(rgb)
    return cv2.multiply(rgb, cv2.merge([gain] * 3), dtype=cv2.CV_8U)


def dye_pixels(
    rgb: np.ndarray, mask: np.ndarray, color: ArrayLike, contrast: float = 1.0
) -> np.ndarray:
    """Recolor a region and keep its shading, to simulate a glove.

    Args:
        rgb: The image, which is not modified.
        mask: (H, W) float32 opacity of the dye, from 0 to 1.
        color: (3,) mean RGB of the dyed region.
        contrast: Exponent of the region's relative luminance.
    """
    luminance = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY).astype(np.float32) + 1
    shading = (luminance / np.average(luminance, weights=mask + 1e-6)) ** np.float32(contrast)
    dyed = (shading[..., None] * np.asarray(color, np.float32)).clip(0, 255).astype(np.uint8)
    return cv2.blendLinear(dyed, np.ascontiguousarray(rgb), mask, 1 - mask)


def get_box_slices(box: np.ndarray) -> tuple[slice, slice]:
    """Return the row and column slices of a (4,) box in pixels, which may exceed the image."""
    x0, y0, x1, y1 = np.rint(box).astype(int).clip(0)
    return slice(y0, y1), slice(x0, x1)


def segment_by_color(rgb: np.ndarray, box: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Estimate which pixels belong to the object in a box.

    Kernel density estimates of the colors in the box's center and around the box are compared.

    Args:
        rgb: The image.
        box: (4,) box in pixels, which overlaps the image.
        rng: Samples the pixels of the density estimates.

    Returns:
        float32 mask from 0 to 1, of the region `get_box_slices(scale_boxes(box, GLOVE_SCALE))`.
    """
    directions = rng.uniform(-1, 1, (2, COLOR_SAMPLE_COUNT, 2))
    inside = 0.28 * directions[0] + (0, 0.08)  # The palm is usually below the center.
    outside = 0.58 * directions[1] / np.abs(directions[1]).max(1, keepdims=True)
    points = get_centers(box) + np.concatenate([inside, outside]) * get_sizes(box)
    columns, rows = points.clip(0, np.subtract(get_image_size(rgb), 1)).astype(int).T
    patch = rgb[get_box_slices(scale_boxes(box, GLOVE_SCALE))]
    colors = np.concatenate([rgb[rows, columns], patch.reshape(-1, 3)])
    features = cv2.cvtColor(colors[None], cv2.COLOR_RGB2YCrCb)[0] / COLOR_BANDWIDTHS
    samples, pixels = features[: len(points)], features[len(points) :]
    squared_distances = (samples**2).sum(1)[:, None] - 2 * samples @ pixels.T + (pixels**2).sum(1)
    kernels = np.reciprocal(np.square(1 + squared_distances))
    foreground, background = kernels.reshape(2, COLOR_SAMPLE_COUNT, *patch.shape[:2]).sum(1)
    posterior = cv2.GaussianBlur(foreground / (foreground + background), (3, 3), 0.6)
    return ((posterior - 0.38) / 0.2).clip(0, 1)


def add_random_glove(rgb: np.ndarray, box: np.ndarray, rng: np.random.Generator) -> None:
    """Dye the hand in a (4,) box in place, with a random color and segmentation method."""
    patch = rgb[get_box_slices(scale_boxes(box, GLOVE_SCALE))]
    if not patch.size:
        return
    if rng.random() < 0.35:
        mask = compute_skin_mask(patch, SKIN_MIN_CR + rng.uniform(-1, 6))
    else:
        mask = segment_by_color(rgb, box, rng)
    colors = [
        np.multiply(BLACK_GLOVE_COLOR, rng.uniform(0.5, 1.8)),
        np.multiply(BLUE_GLOVE_COLOR, rng.uniform(0.5, 1.2)) * rng.normal(1, 0.2, 3),
        rng.uniform(170, 230) + rng.normal(0, 6, 3),  # white
        rng.uniform(20, 230, 3),
    ]
    color = colors[rng.choice(len(colors), p=(0.42, 0.3, 0.08, 0.2))]
    patch[:] = dye_pixels(patch, mask, color, rng.uniform(0.5, 1.2))


def add_noise(rgb: np.ndarray, std: float, rng: np.random.Generator) -> np.ndarray:
    """Return `rgb` plus uniform noise with a standard deviation of `std` intensity levels."""
    noise = (rng.random(rgb.shape, np.float32) - 0.5) * np.float32(UNIFORM_RANGE_PER_STD * std)
    return cv2.add(rgb, noise, dtype=cv2.CV_8U)


def augment_image(rgb: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Return `rgb` with random skin tone, color, exposure, blur, noise and JPEG artifacts."""
    if rng.random() < 0.2:
        rgb = scale_skin_brightness(rgb, rng.uniform(0.35, 1.15))
    saturation = 0.0 if rng.random() < 0.08 else rng.uniform(0.5, 1.4)
    color_matrix = saturation * np.eye(3) + (1 - saturation) / 3 + rng.normal(0, 0.015, (3, 3))
    rgb = cv2.transform(rgb, color_matrix)
    exposure = rng.uniform(0.3, 0.7) if rng.random() < 0.15 else rng.uniform(0.7, 1.3)
    rgb = adjust_gain_gamma(rgb, exposure * rng.normal(1, 0.07, 3), np.exp(rng.normal(0, 0.25)))
    if rng.random() < 0.1:  # motion blur
        rgb = cv2.blur(rgb, (int(rng.integers(1, 4)), int(rng.integers(1, 4))))
    if rng.random() < 0.25:
        rgb = add_noise(rgb, rng.uniform(1, 8), rng)
    if rng.random() < 0.35:
        quality = int(rng.integers(35, 90))
        jpeg = cv2.imencode(".jpg", rgb, [cv2.IMWRITE_JPEG_QUALITY, quality])[1]
        rgb = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
    return rgb


def paste_patch(
    canvas: np.ndarray, patch: np.ndarray, roi: np.ndarray, rng: np.random.Generator
) -> None:
    """Blend a patch into an image, with a feathered border and partial color matching.

    Args:
        canvas: The image, which is modified in place.
        patch: Image of any size, which is resized to `roi`.
        roi: (4,) integer box in pixels of `canvas`. It may extend beyond the image.
        rng: Samples the border width and the strength of the color matching.
    """
    width, height = get_sizes(roi).tolist()
    patch = cv2.resize(patch, (width, height), interpolation=cv2.INTER_AREA).astype(np.float32)
    background = crop_image(canvas, roi).astype(np.float32)
    row_ramp, column_ramp = (
        1 - np.abs(np.linspace(-1, 1, length, dtype="f4")) for length in (height, width)
    )
    border_distance = np.minimum.outer(row_ramp, column_ramp)
    alpha = (border_distance / rng.uniform(0.08, 0.25)).clip(0, 1)[..., None]
    is_border = alpha[..., 0] < 1
    background_color = background[is_border].mean(0) + COLOR_MATCH_OFFSET
    patch_color = patch[is_border].mean(0) + COLOR_MATCH_OFFSET
    patch *= (background_color / patch_color) ** rng.uniform(0, 0.6)
    blended = (background + alpha * (patch - background)).clip(0, 255)
    x0, y0, x1, y1 = roi.clip(0, np.tile(get_image_size(canvas), 2))
    canvas[y0:y1, x0:x1] = blended[y0 - roi[1] : y1 - roi[1], x0 - roi[0] : x1 - roi[0]]
