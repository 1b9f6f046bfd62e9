"""An object's solid: a signed distance field on a fine grid, and its surface mesh."""

from dataclasses import dataclass
from functools import cached_property
from heapq import heappop, heappush
from pathlib import Path

import numpy as np
import trimesh
from scipy import ndimage
from skimage.measure import block_reduce

from recon3d.scene.range_image import transform_points
from recon3d.shape import GRID_SIZE, Box, Shape, extract_surface, save_mesh
from vv_core.geometry import make_transform
from vv_core.jit import njit

MIN_LEVEL_DISTANCE = 0.02  # Voxels; a value at the level would give coincident vertices.
THIN_WALL_DISTANCE = -0.5  # Voxels; the field's value in a wall that is one voxel thick.
FREE_VOXEL_COST = 100  # Of a bridge between two pieces, relative to an unobserved voxel.


@dataclass(frozen=True)
class SceneObject:
    """One object on the supporting surface.

    Attributes:
        id: The object's id, from 1, which stays the same from view to view.
        distances: (X, Y, Z) truncated signed distances in voxels; negative inside.
        grid_pose: (4, 4) pose of the center of voxel (0, 0, 0) in the world frame. Its z axis is
            the surface's normal, and its other axes follow the object's footprint.
        voxel_size: The side of a voxel, in meters.
    """

    id: int
    distances: np.ndarray
    grid_pose: np.ndarray
    voxel_size: float

    @cached_property
    def _surface(self) -> tuple[np.ndarray, np.ndarray]:
        """The surface's (V, 3) vertices in the frame of `grid_pose`, and its (F, 3) faces."""
        vertices, faces = extract_surface(-self.distances, MIN_LEVEL_DISTANCE)
        return vertices * self.voxel_size, faces

    @property
    def name(self) -> str:
        """The name of the object's file, TF frame and collision object."""
        return f"object_{self.id}"

    @property
    def size(self) -> np.ndarray:
        """The (3,) sides of the bounding box along the axes of `pose`, in meters."""
        return np.ptp(self._surface[0], axis=0)

    @property
    def pose(self) -> np.ndarray:
        """The (4, 4) pose of the oriented bounding box's center in the world frame."""
        return self.grid_pose @ make_transform(np.eye(3), self._surface[0].min(0) + self.size / 2)

    def mesh(self) -> trimesh.Trimesh:
        """Return the surface as one watertight piece in the world frame, in meters."""
        vertices, faces = self._surface
        return trimesh.Trimesh(transform_points(self.grid_pose, vertices), faces, process=False)

    def get_voxel_centers(self) -> np.ndarray:
        """Return the (N, 3) centers of the occupied voxels in the world frame, in meters."""
        return transform_points(self.grid_pose, np.argwhere(self.distances < 0) * self.voxel_size)

    def coarsen(self) -> "SceneObject":
        """Return a copy with voxels of twice the size, each occupied if any part of it is."""
        distances = block_reduce(self.distances, 2, np.min, cval=1)
        grid_pose = self.grid_pose @ make_transform(np.eye(3), np.full(3, self.voxel_size / 2))
        # Values of equal magnitude put the surface on the voxels' faces, around the fine surface.
        return SceneObject(
            self.id, np.where(distances < 0, -0.5, 0.5), grid_pose, 2 * self.voxel_size
        )

    def to_shape(self) -> Shape:
        """Return the object on a 32x32x32 grid over its bounding cube in the world frame."""
        lower, upper = self.mesh().bounds
        box = Box.from_center((lower + upper) / 2, float((upper - lower).max()))
        # A voxel is occupied if any of its 3x3x3 samples is inside the object.
        sample_indices = (np.indices((3 * GRID_SIZE,) * 3).reshape(3, -1).T - 1) / 3
        samples = transform_points(
            np.linalg.inv(self.grid_pose), box.get_voxel_centers(sample_indices)
        )
        is_inside = (
            ndimage.map_coordinates(
                self.distances, samples.T / self.voxel_size, order=1, mode="grid-constant", cval=1
            )
            < 0
        )
        occupancy = is_inside.reshape((GRID_SIZE, 3) * 3).any((1, 3, 5))
        return Shape(occupancy.astype(np.float32), box, 0.5)

    def save(self, path: str | Path) -> None:
        """Write the mesh to a new .ply, .stl or .obj file; an existing one is never overwritten."""
        save_mesh(self.mesh(), Path(path).expanduser())


def make_single_piece(distances: np.ndarray, is_measured: np.ndarray, is_free: np.ndarray) -> None:
    """Edit a distance field so that its inside is connected and has no cavity.

    Pieces that contain a measured surface are bridged to the largest piece, around free space
    where possible. The other pieces are removed.

    Args:
        distances: (X, Y, Z) signed distances in voxels. At least one is made negative.
        is_measured: Boolean mask of the voxels on a measured surface.
        is_free: Boolean mask of the voxels in measured free space.
    """
    if distances.min() >= 0:
        distances.flat[distances.argmin()] = THIN_WALL_DISTANCE
    labels, piece_count = ndimage.label(distances < 0)
    if piece_count > 1:
        inside = np.flatnonzero(distances < 0)
        inside_labels = labels.take(inside)
        main_label = int(np.bincount(inside_labels).argmax())
        is_measured_inside = is_measured.take(inside)
        starts = np.full(piece_count + 1, -1)  # One measured voxel of each piece that has any.
        starts[inside_labels[is_measured_inside]] = inside[is_measured_inside]
        is_removed = (starts[inside_labels] < 0) & (inside_labels != main_label)
        distances.flat[inside[is_removed]] = -THIN_WALL_DISTANCE
        labels.flat[inside[is_removed]] = 0
        bridges = _find_bridges(labels, main_label, starts, np.ascontiguousarray(is_free))
        distances.flat[bridges] = THIN_WALL_DISTANCE
    outside_labels, outside_count = ndimage.label(np.pad(distances >= 0, 1, constant_values=True))
    if outside_count > 1:
        distances[outside_labels[1:-1, 1:-1, 1:-1] > 1] = THIN_WALL_DISTANCE


@njit("i8[::1](i4[:, :, ::1], i8, i8[::1], b1[:, :, ::1])", cache=True, nogil=True)
def _find_bridges(
    labels: np.ndarray, main_label: int, starts: np.ndarray, is_free: np.ndarray
) -> np.ndarray:
    """Connect each piece to the main one by Dijkstra's algorithm.

    Args:
        labels: (X, Y, Z) piece labels; 0 outside.
        main_label: The piece to which the others are connected.
        starts: The flat index of a voxel of each label, or -1 to skip the label.
        is_free: (X, Y, Z) mask of measured free space.

    Returns:
        The flat indices of the outside voxels on the cheapest paths.
    """
    flat_labels, flat_is_free = labels.ravel(), is_free.ravel()
    strides = (labels.shape[1] * labels.shape[2], labels.shape[2], 1)
    is_connected = np.arange(len(starts)) == main_label
    parents, searches = np.empty(labels.size, np.int64), np.zeros(labels.size, np.int32)
    bridges = []
    for label, start in enumerate(starts):
        if start < 0 or is_connected[label]:
            continue
        voxel, searches[start] = start, label
        queue = [(0, start)]
        while not is_connected[flat_labels[voxel]]:
            cost, voxel = heappop(queue)
            for axis in range(3):
                position = voxel // strides[axis] % labels.shape[axis]
                for step in (-1, 1):
                    neighbor = voxel + step * strides[axis]
                    if 0 <= position + step < labels.shape[axis] and searches[neighbor] != label:
                        parents[neighbor], searches[neighbor] = voxel, label
                        step_cost = FREE_VOXEL_COST if flat_is_free[neighbor] else 1
                        heappush(queue, (cost + step_cost * (flat_labels[neighbor] == 0), neighbor))
        while voxel != start:
            voxel = parents[voxel]
            if flat_labels[voxel]:
                is_connected[flat_labels[voxel]] = True
            else:
                bridges.append(voxel)
    return np.array(bridges, np.int64)
