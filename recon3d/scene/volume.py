"""The cuboid in which an object is completed, and voxel grids in it."""

from dataclasses import dataclass

import numpy as np

from recon3d.scene.surfels import Surfels
from recon3d.shape import GRID_SHAPE, GRID_SIZE
from vv_core.geometry import make_axis_rotation, make_transform

MIN_MARGIN = 0.008  # Meters by which the volume extends beyond the points.
# Further margins, as fractions of the object's longest side.
SIDE_MARGIN_FRACTION = 0.08
HIDDEN_MARGIN_FRACTION = 0.3  # On a side that faces away from the cameras.
MAX_ASPECT_RATIO = 3.0
STACKED_MARGIN = 0.012  # Meters below the lowest point of a stacked object.


@dataclass(frozen=True)
class Grid:
    """An upright voxel grid.

    Attributes:
        rotation: (3, 3) rotation about z from the grid's axes to the support frame.
        lower: (3,) corner with the smallest coordinates along the grid's axes, in meters.
        voxel_sides: (3,) sides of a voxel, in meters.
        shape: The number of voxels along each axis.
    """

    rotation: np.ndarray
    lower: np.ndarray
    voxel_sides: np.ndarray
    shape: tuple[int, ...]

    @property
    def pose(self) -> np.ndarray:
        """The (4, 4) pose of the center of voxel (0, 0, 0) in the support frame."""
        return make_transform(self.rotation, self.rotation @ (self.lower + self.voxel_sides / 2))

    @property
    def index_to_support(self) -> np.ndarray:
        """The (4, 4) transform from voxel indices to the support frame."""
        return self.pose * np.r_[self.voxel_sides, 1]

    def to_indices(self, points: np.ndarray) -> np.ndarray:
        """Convert (N, 3) points in the support frame to fractional voxel indices."""
        return (points @ self.rotation - self.lower) / self.voxel_sides - 0.5

    def resample(self, values: np.ndarray, target: "Grid") -> np.ndarray:
        """Interpolate `values` trilinearly on a grid of the same rotation; they are 0 outside."""
        for axis, voxel_count in enumerate(target.shape):
            offsets = (np.arange(voxel_count) + 0.5) * target.voxel_sides[axis]
            positions = target.lower[axis] + offsets - self.lower[axis]
            indices = positions / self.voxel_sides[axis] - 0.5
            is_inside = (indices > -0.5) & (indices < self.shape[axis] - 0.5)
            indices = indices.clip(0, self.shape[axis] - 1)
            weights = (1 - np.abs(indices[:, None] - np.arange(self.shape[axis]))).clip(0)
            values = np.tensordot(values, (weights * is_inside[:, None]).astype(np.float32), (0, 1))
        return values


def choose_volume(
    surfels: Surfels, hidden_points: np.ndarray, base_height: float, view_direction: np.ndarray
) -> Grid:
    """Fit the network's 32x32x32 grid to an object, with room for its hidden side.

    Args:
        surfels: The object's surfels, in the support frame.
        hidden_points: (M, 3) guessed points of its hidden side, in meters.
        base_height: The height on which it rests, in meters.
        view_direction: (3,) mean unit vector from the cameras to the object.
    """
    # A box's side normals are quarter turns apart, so four times their angles agree.
    normals = surfels.normals[:, 0] + 1j * surfels.normals[:, 1]
    rotation = make_axis_rotation(2, float(np.angle((normals**4).sum())) / 4)
    local_points = np.r_[surfels.points, hidden_points] @ rotation
    lower, upper = local_points.min(0), local_points.max(0)
    lower[2] = max(base_height - STACKED_MARGIN, 0)
    longest_side = (upper - lower).max()
    hidden_margins = HIDDEN_MARGIN_FRACTION * longest_side * (view_direction @ rotation)[:2]
    margin = MIN_MARGIN + SIDE_MARGIN_FRACTION * longest_side
    lower[:2] += hidden_margins.clip(max=0) - margin
    upper[:2] += hidden_margins.clip(min=0) + margin
    upper[2] += margin
    sides = np.maximum(upper - lower, (upper - lower).max() / MAX_ASPECT_RATIO)
    lower[:2] = (lower + upper - sides)[:2] / 2
    return Grid(rotation, lower, sides / GRID_SIZE, GRID_SHAPE)
