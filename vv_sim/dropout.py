"""Large-scale faults of real depth: islands, holes along edges, range limits and warped relief."""

import cv2
import numpy as np

from vv_sim.sensors import PIXEL_ANGLE, sample_smooth_noise


def degrade_depth(
    depth: np.ndarray, subject_mask: np.ndarray, focal_length: float, rng: np.random.Generator
) -> np.ndarray:
    """Apply a random selection of the faults, each to some images only.

    Args:
        depth: (H, W) uint16 millimeters; 0 is invalid.
        subject_mask: (H, W) bool; True on skin, which returns a strong signal and is mostly kept.
        focal_length: In pixels.
        rng: Source of randomness.

    Returns:
        A new (H, W) uint16 image.
    """
    depth = depth.copy()
    height, width = depth.shape
    valid_depth = depth[subject_mask & (depth > 0)] if subject_mask.any() else depth[depth > 0]
    if not len(valid_depth):
        return depth
    distance = float(valid_depth[rng.integers(len(valid_depth))])

    def sample_noise(min_pixels: float, max_pixels: float) -> np.ndarray:
        scale = np.exp(rng.uniform(np.log(min_pixels), np.log(max_pixels))) * PIXEL_ANGLE
        return sample_smooth_noise(height, width, scale * focal_length, rng)

    is_lost = np.zeros(depth.shape, bool)
    if rng.random() < 0.12:  # Stereo matching with a high confidence threshold.
        nearest = cv2.erode(np.where(depth > 0, depth, 9999).astype(np.float32), np.ones((3, 3)))
        is_edge = (depth - nearest > 0.03 * nearest).astype(np.float32)
        sigma = max(rng.uniform(2, 9) * PIXEL_ANGLE * focal_length, 0.4)
        edge_density = cv2.GaussianBlur(is_edge, (0, 0), sigma) * sigma
        is_lost |= edge_density * (1 + 0.5 * sample_noise(6, 30)) > rng.uniform(0.15, 0.4)
    if rng.random() < 0.2:  # A weak signal leaves islands, which are fewer at a longer range.
        signal = sample_noise(25, 260) + rng.uniform(0, 0.6) * sample_noise(2, 20)
        is_lost |= signal - rng.uniform(0, 2) * (depth / distance - 1) < rng.uniform(-0.9, 0.8)
    if rng.random() < 0.1:  # A range limit.
        is_lost |= depth + 15 * sample_noise(3, 60) > distance + rng.uniform(40, 400)
    depth[is_lost & ~subject_mask] = 0
    if rng.random() < 0.3:  # Multipath and scattering bend surfaces at any range.
        scale = rng.uniform(25, 90) / distance * focal_length
        warp = rng.uniform(0.5, 3.5) * sample_smooth_noise(height, width, scale, rng)
        depth = np.where(depth > 30, depth + warp + 0.5, 0).astype(np.uint16)
    return depth
