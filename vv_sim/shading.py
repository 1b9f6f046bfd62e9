"""Color images of rendered scenes."""

import cv2
import numpy as np

from vv_core.camera import Camera
from vv_sim.mesh import Part

LIGHT_SKIN_RGB = np.array([240.0, 200, 180])
DARK_SKIN_RGB = np.array([85.0, 52, 38])


def sample_part_colors(rng: np.random.Generator) -> np.ndarray:
    """Return (len(Part), 3) RGB colors on a 0 to 255 scale, with one color for all skin."""
    colors = rng.uniform(15, 225, (len(Part), 1)) * rng.uniform(0.6, 1.15, (len(Part), 3))
    skin_color = LIGHT_SKIN_RGB + (DARK_SKIN_RGB - LIGHT_SKIN_RGB) * rng.beta(1, 1.5)
    skin_color *= rng.normal(1, 0.03, 3)
    colors[[Part.RIGHT_HAND, Part.LEFT_HAND, Part.WRIST, Part.HEAD]] = skin_color
    if rng.random() < 0.25:
        colors[Part.BODY] = skin_color
    return colors


def compute_shading(depth: np.ndarray, camera: Camera, rng: np.random.Generator) -> np.ndarray:
    """Compute Lambertian shading and ambient occlusion under a random directional light.

    Args:
        depth: (H, W) noise-free depth in meters; 0 where there is no surface.
        camera: Intrinsics of `depth`.
        rng: Source of randomness.

    Returns:
        (H, W) brightness factors, at most 1.1.
    """
    slopes = []
    for axis in (1, 0):
        # The smaller one-sided difference keeps depth discontinuities out of the normals.
        differences = np.diff(depth, axis=axis, prepend=0, append=0)
        backward = np.delete(differences, -1, axis)
        forward = np.delete(differences, 0, axis)
        gradient = np.where(np.abs(backward) < np.abs(forward), backward, forward)
        slopes.append((gradient * camera.fx / np.maximum(depth, 0.1)).clip(-4, 4))
    normals = np.dstack([*slopes, -np.ones_like(depth)]).astype(np.float32)
    normals /= np.linalg.norm(normals, axis=2, keepdims=True)
    light_direction = rng.normal((0, -0.5, -1), (0.6, 0.4, 0.3))
    light_direction /= np.linalg.norm(light_direction)
    diffuse = (cv2.GaussianBlur(normals, (0, 0), 0.8) @ light_direction).clip(0, 1)

    # Creases lie behind their smoothed surroundings, and receive less light.
    filled_depth = np.where(depth > 0, depth, depth.max())
    sigma = 0.006 * camera.fx / depth[depth > 0].min(initial=3.0)
    concavity = filled_depth - cv2.bilateralFilter(filled_depth, -1, 0.02, min(sigma, 4))
    occlusion = (concavity / 0.003).clip(0, 1)
    ambient = rng.uniform(0.35, 0.75)
    return (ambient + (1.1 - ambient) * diffuse) * (1 - rng.uniform(0.2, 0.45) * occlusion)


def render_color(
    depth: np.ndarray,
    parts: np.ndarray,
    camera: Camera,
    background: np.ndarray,
    rng: np.random.Generator,
) -> np.ndarray:
    """Color and shade the output of `render_depth`.

    Args:
        depth: (H, W) noise-free depth in meters; 0 where there is no surface.
        parts: (H, W) `Part` labels.
        camera: Intrinsics of `depth`.
        background: (H, W, 3) RGB image that shows where there is no surface.
        rng: Source of the colors and the lighting.

    Returns:
        (H, W, 3) uint8 RGB image.
    """
    foreground = sample_part_colors(rng)[parts] * compute_shading(depth, camera, rng)[..., None]
    image = np.where(depth[..., None] > 0, foreground, background).clip(0, 255).astype(np.uint8)
    return cv2.GaussianBlur(image, (0, 0), 0.6)
