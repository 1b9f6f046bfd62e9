"""Triangle meshes and their depth rendering."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from vv_core.camera import Camera
from vv_core.jit import njit

NEAR_PLANE = 0.05  # Meters.
_NEAR_OUTCODE = 16  # The bit of a vertex outcode that is set if z < NEAR_PLANE.


class Part(IntEnum):
    """The segmentation label of a vertex or of a rendered pixel."""

    BACKGROUND = 0
    RIGHT_HAND = 1
    LEFT_HAND = 2
    WRIST = 3
    BODY = 4
    PROP = 5
    DARK = 6  # Occludes what is behind it, but returns little or no depth.
    HEAD = 7


@dataclass(frozen=True)
class Mesh:
    """A triangle mesh with a label per vertex."""

    vertices: np.ndarray  # (V, 3) float32, in meters.
    faces: np.ndarray  # (F, 3) int32 vertex indices.
    parts: np.ndarray  # (V,) uint8 `Part` labels, or material indices for a `ColoredMesh`.

    def transform(self, linear: np.ndarray, translation: np.ndarray) -> "Mesh":
        """Return a copy that is mapped by (3, 3) `linear`, then moved by (3,) `translation`."""
        vertices = (self.vertices @ linear.T + translation).astype(np.float32)
        return Mesh(vertices, self.faces, self.parts)

    def with_dark_material(self) -> "Mesh":
        """Return a copy whose vertices are all labeled `Part.DARK`."""
        return Mesh(self.vertices, self.faces, np.full_like(self.parts, Part.DARK))


def make_tube_faces(ring_count: int, segment_count: int) -> np.ndarray:
    """Return the (F, 3) triangles between closed rings whose vertices are listed ring by ring."""
    current = np.arange((ring_count - 1) * segment_count)
    following = current - current % segment_count + (current + 1) % segment_count
    lower_faces = np.c_[current, following, current + segment_count]
    upper_faces = np.c_[following, following + segment_count, current + segment_count]
    return np.concatenate([lower_faces, upper_faces]).astype(np.int32)


def sample_smooth_field(
    vertices: np.ndarray,
    count: int,
    frequency_range: tuple[float, float],
    rng: np.random.Generator,
) -> np.ndarray:
    """Sample smooth scalar fields, each the mean of four random plane waves.

    Args:
        vertices: (V, 3) points at which to evaluate the fields, in meters.
        count: Number of independent fields.
        frequency_range: Minimum and maximum spatial frequency, in rad/m.
        rng: Source of randomness.

    Returns:
        (count, V) float32 values from -1 to 1.
    """
    wave_vectors = rng.normal(size=(count, 4, 3)) * rng.uniform(*frequency_range, (count, 1, 1))
    phases = wave_vectors @ vertices.T + rng.uniform(0, 7, (count, 4, 1))
    return np.sin(phases).mean(1).astype(np.float32)


def render_depth(
    meshes: Sequence[Mesh], camera: Camera, camera_axes: np.ndarray, camera_position: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Render noise-free depth and a segmentation.

    Args:
        meshes: Meshes in the world frame.
        camera: Pinhole intrinsics and image size.
        camera_axes: (3, 3) axes of the optical frame in the world, as columns.
        camera_position: (3,) optical center in the world, in meters.

    Returns:
        (H, W) float32 depth in meters and (H, W) uint8 labels; both are 0 where no mesh is hit.
    """
    inverse_depth = np.zeros((camera.height, camera.width), np.float32)
    parts = np.zeros(inverse_depth.shape, np.uint8)
    projection = camera.matrix @ camera_axes.T
    for mesh in meshes:
        _rasterize(
            mesh.vertices, mesh.faces, mesh.parts, projection, camera_position, inverse_depth, parts
        )
    return np.divide(1, inverse_depth, out=inverse_depth, where=inverse_depth > 0), parts


@njit(cache=True, fastmath=True, nogil=True, error_model="numpy")
def _rasterize(
    vertices: np.ndarray,
    faces: np.ndarray,
    vertex_parts: np.ndarray,
    projection: np.ndarray,
    camera_position: np.ndarray,
    inverse_depth: np.ndarray,
    parts: np.ndarray,
) -> None:
    """Draw into `inverse_depth` and `parts`, in homogeneous coordinates to avoid clipping."""
    height, width = inverse_depth.shape
    points = np.empty((len(vertices), 5))  # Homogeneous x, y, z, then the pixel's u, v.
    outcodes = np.empty(len(vertices), np.uint8)  # One bit per violated frustum plane.
    for i in range(len(vertices)):
        dx = vertices[i, 0] - camera_position[0]
        dy = vertices[i, 1] - camera_position[1]
        dz = vertices[i, 2] - camera_position[2]
        x = projection[0, 0] * dx + projection[0, 1] * dy + projection[0, 2] * dz
        y = projection[1, 0] * dx + projection[1, 1] * dy + projection[1, 2] * dz
        z = projection[2, 0] * dx + projection[2, 1] * dy + projection[2, 2] * dz
        inverse_z = 1 / max(z, NEAR_PLANE)
        points[i, 0], points[i, 1], points[i, 2] = x, y, z
        points[i, 3], points[i, 4] = x * inverse_z, y * inverse_z
        outcodes[i] = (x < 0) + 2 * (x > width * z) + 4 * (y < 0) + 8 * (y > height * z)
        outcodes[i] += _NEAR_OUTCODE * (z < NEAR_PLANE)
    for face in range(len(faces)):
        a, b, c = faces[face, 0], faces[face, 1], faces[face, 2]
        if outcodes[a] & outcodes[b] & outcodes[c]:
            continue
        left, right = 0, width - 1
        top, bottom = 0, height - 1
        if (outcodes[a] | outcodes[b] | outcodes[c]) < _NEAR_OUTCODE:
            left = max(left, int(np.ceil(min(points[a, 3], points[b, 3], points[c, 3]))))
            right = min(right, int(np.floor(max(points[a, 3], points[b, 3], points[c, 3]))))
            top = max(top, int(np.ceil(min(points[a, 4], points[b, 4], points[c, 4]))))
            bottom = min(bottom, int(np.floor(max(points[a, 4], points[b, 4], points[c, 4]))))
            if left > right or top > bottom:
                continue
        # The coefficients of the edge function opposite each vertex.
        ax, ay, az = _cross_rows(points, b, c)
        determinant = ax * points[a, 0] + ay * points[a, 1] + az * points[a, 2]
        if abs(determinant) < 1e-12:
            continue
        bx, by, bz = _cross_rows(points, c, a)
        cx, cy, cz = _cross_rows(points, a, b)
        scale = 1 / determinant
        for v in range(top, bottom + 1):
            for u in range(left, right + 1):
                # Barycentric weights divided by depth, so that their sum is the inverse depth.
                weight_a = (ax * u + ay * v + az) * scale
                weight_b = (bx * u + by * v + bz) * scale
                weight_c = (cx * u + cy * v + cz) * scale
                if (
                    min(weight_a, weight_b, weight_c) >= 0
                    and inverse_depth[v, u] < weight_a + weight_b + weight_c < 1 / NEAR_PLANE
                ):
                    inverse_depth[v, u] = weight_a + weight_b + weight_c
                    parts[v, u] = vertex_parts[a]


@njit(inline="always")
def _cross_rows(points: np.ndarray, a: int, b: int) -> tuple[float, float, float]:
    """Return the cross product of the first three columns of rows `a` and `b`."""
    return (
        points[a, 1] * points[b, 2] - points[a, 2] * points[b, 1],
        points[a, 2] * points[b, 0] - points[a, 0] * points[b, 2],
        points[a, 0] * points[b, 1] - points[a, 1] * points[b, 0],
    )
