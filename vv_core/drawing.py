"""Depth colorization, shading and text labels for overlay images."""

import cv2
import numpy as np

NEAR_DEPTH = 0.25  # Meters at the light end of the color map.
FAR_DEPTH = 2.5  # Meters at the dark end.
MIN_INTENSITY = 40  # Keeps distant pixels distinct from missing ones, which are black.
LABEL_HEIGHT = 12  # Pixels.
LIGHT_DIRECTION = (-0.36, -0.48, -0.8)  # Unit vector towards the light, in the optical frame.
AMBIENT_INTENSITY = 0.35


def compute_proximity(depth: np.ndarray) -> np.ndarray:
    """Map depth in meters logarithmically to 1 at NEAR_DEPTH and 0 at FAR_DEPTH."""
    return np.log(FAR_DEPTH / depth.clip(NEAR_DEPTH, FAR_DEPTH)) / np.log(FAR_DEPTH / NEAR_DEPTH)


def colorize_depth(depth: np.ndarray) -> np.ndarray:
    """Apply a logarithmic color map to a depth image.

    Args:
        depth: (H, W) uint16 millimeters or float meters.

    Returns:
        (H, W, 3) uint8 RGB. Near pixels are light, and pixels without depth are black.
    """
    meters = depth * np.float32(0.001 if depth.dtype == np.uint16 else 1)
    valid_mask = np.isfinite(meters) & (meters > 0)
    proximity = compute_proximity(np.where(valid_mask, meters, FAR_DEPTH))
    intensity = ((MIN_INTENSITY + (255 - MIN_INTENSITY) * proximity) * valid_mask).astype(np.uint8)
    return cv2.cvtColor(cv2.applyColorMap(intensity, cv2.COLORMAP_BONE), cv2.COLOR_BGR2RGB)


def shade_depth(depth: np.ndarray, focal_length: float) -> np.ndarray:
    """Compute the Lambertian shading of a depth image under LIGHT_DIRECTION.

    Args:
        depth: (H, W) float32 meters; 0 where there is no depth.
        focal_length: In pixels.

    Returns:
        (H, W) float32 brightness factors from AMBIENT_INTENSITY to 1.
    """
    scale = focal_length / np.maximum(depth, NEAR_DEPTH)
    slope_x, slope_y = (
        cv2.Sobel(depth, -1, *order, scale=1 / 8) * scale for order in ((1, 0), (0, 1))
    )
    light_x, light_y, light_z = LIGHT_DIRECTION
    cosine = (light_x * slope_x + light_y * slope_y - light_z) / np.sqrt(
        1 + slope_x**2 + slope_y**2
    )
    return AMBIENT_INTENSITY + (1 - AMBIENT_INTENSITY) * cosine.clip(0, 1)


def draw_label(
    image: np.ndarray, text: str, position: np.ndarray, color: tuple[int, int, int]
) -> None:
    """Draw one line of text on an image, in place.

    Args:
        image: (H, W, 3) uint8 pixels.
        text: The text to draw.
        position: (2,) integer pixel (u, v) of the text's bottom left corner. It is clamped so that
            the text does not cross the top or left edge.
        color: The text color, in the image's channel order.
    """
    origin = position.clip((0, LABEL_HEIGHT)).tolist()
    cv2.putText(image, text, origin, cv2.FONT_HERSHEY_SIMPLEX, 0.5, color)
