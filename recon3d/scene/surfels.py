"""Surfels: the mean position, normal and color of the measurements in each cell of a grid."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

SURFEL_SIZE = 0.005  # Meters.
_CELL_KEY_STRIDES = np.array([1 << 40, 1 << 20, 1])


@dataclass(frozen=True)
class Surfels:
    """Oriented, colored points.

    Attributes:
        points: (N, 3) positions in meters.
        normals: (N, 3) mean normals, which are shorter than 1 where the measurements disagree.
        colors: (N, 3) CIELAB colors in OpenCV's 8-bit scale.
        weights: (N,) number of pixels that each surfel averages.
    """

    points: np.ndarray
    normals: np.ndarray
    colors: np.ndarray
    weights: np.ndarray

    @classmethod
    def from_pixels(cls, points: np.ndarray, normals: np.ndarray, rgb: np.ndarray) -> "Surfels":
        """Make one surfel of each pixel; all three arrays are (N, 3), and `rgb` is uint8."""
        colors = cv2.cvtColor(rgb[None], cv2.COLOR_RGB2LAB)[0] if len(rgb) else rgb
        return cls(points, normals, colors, np.ones(len(points)))

    def __len__(self) -> int:
        """Return the number of surfels."""
        return len(self.points)

    def select(self, selection: np.ndarray) -> "Surfels":
        """Return the surfels at an index array or a boolean mask."""
        return Surfels(*(values[selection] for values in vars(self).values()))


def merge_surfels(parts: Sequence[Surfels]) -> tuple[Surfels, list[np.ndarray]]:
    """Average all surfels that share a cell of SURFEL_SIZE.

    Args:
        parts: One or more sets of surfels in the same frame.

    Returns:
        The merged surfels, and for each part the index of each of its surfels among them.
    """
    points, normals, colors, weights = (
        np.concatenate(arrays)
        for arrays in zip(*(vars(part).values() for part in parts), strict=True)
    )
    keys = np.floor(points / SURFEL_SIZE).astype(np.int64) @ _CELL_KEY_STRIDES
    _, indices = np.unique(keys, return_inverse=True)
    total_weights = np.bincount(indices, weights)

    def average(values: np.ndarray) -> np.ndarray:
        sums = [np.bincount(indices, weights * column) for column in values.T]
        return (np.stack(sums, 1) / total_weights[:, None]).astype(np.float32)

    merged = Surfels(average(points), average(normals), average(colors), total_weights)
    return merged, np.split(indices, np.cumsum([len(part) for part in parts[:-1]], dtype=int))
