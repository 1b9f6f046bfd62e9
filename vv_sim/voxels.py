"""Solid voxelization of a mesh."""

import numpy as np
from scipy import ndimage

from vv_core.jit import njit
from vv_sim.mesh import Mesh

SAMPLES_PER_VOXEL = 4  # Along each direction of a triangle.


def voxelize(mesh: Mesh, origin: np.ndarray, size: float, resolution: int) -> np.ndarray:
    """Mark the voxels that a surface intersects or encloses.

    Args:
        mesh: The surface, which need not be watertight.
        origin: (3,) minimum corner of the cubic grid, in the frame of `mesh`.
        size: Edge length of the grid, in the unit of `mesh`.
        resolution: Voxel count along each edge.

    Returns:
        (resolution, resolution, resolution) bool occupancy, indexed by x, y, z.
    """
    surface = np.zeros((resolution,) * 3, bool)
    grid_vertices = ((mesh.vertices - origin) * (resolution / size)).astype(np.float32)
    _mark_surface_voxels(grid_vertices, mesh.faces, surface)
    components, _ = ndimage.label(np.pad(~surface, 1, constant_values=True))
    exterior_label = components[0, 0, 0]
    return components[1:-1, 1:-1, 1:-1] != exterior_label


@njit(cache=True, fastmath=True)
def _mark_surface_voxels(vertices: np.ndarray, faces: np.ndarray, surface: np.ndarray) -> None:
    """Sample each triangle in rows parallel to its shortest edge, and set those voxels."""
    max_index = len(surface) - 1
    edge_lengths = np.empty(3)  # Chebyshev length of the edge opposite each corner.
    for face in faces:
        for corner in range(3):
            start, end = face[corner - 1], face[corner - 2]
            edge_lengths[corner] = max(
                abs(vertices[start, 0] - vertices[end, 0]),
                abs(vertices[start, 1] - vertices[end, 1]),
                abs(vertices[start, 2] - vertices[end, 2]),
            )
        apex = edge_lengths.argmin()
        a, b, c = vertices[face[apex]], vertices[face[apex - 1]], vertices[face[apex - 2]]
        row_count = int(SAMPLES_PER_VOXEL * edge_lengths.max()) + 1
        for row in range(row_count + 1):
            column_count = int(SAMPLES_PER_VOXEL * edge_lengths[apex] * row / row_count) + 1
            for column in range(column_count + 1):
                s = row / row_count
                t = row / row_count * column / column_count
                x = a[0] + s * (b[0] - a[0]) + t * (c[0] - b[0])
                y = a[1] + s * (b[1] - a[1]) + t * (c[1] - b[1])
                z = a[2] + s * (b[2] - a[2]) + t * (c[2] - b[2])
                if min(x, y, z) > -0.01 and max(x, y, z) < max_index + 1.01:
                    i, j, k = min(int(x), max_index), min(int(y), max_index), min(int(z), max_index)
                    surface[i, j, k] = True
