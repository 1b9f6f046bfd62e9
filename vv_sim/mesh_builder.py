"""Build a mesh from boxes, rods and surfaces of revolution, each with a material index."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from vv_core.geometry import compute_norm, make_orthonormal_basis
from vv_sim.mesh import Mesh, make_tube_faces
from vv_sim.props import CUBE

_AZIMUTHS = np.linspace(0, 2 * np.pi, 16, endpoint=False)
_LATITUDES = np.linspace(-np.pi / 2, np.pi / 2, 9)


class MeshBuilder:
    """Collects primitives, each labeled with the value that `material` has when it is added."""

    def __init__(self) -> None:
        """Start with no primitives and material 1."""
        self.material: int | np.integer = 1
        self._meshes: list[Mesh] = []

    def add_box(
        self,
        center: Any,
        half_size: Any,
        *,
        roundness: float = 0.0,
        axes: Any = None,
        mirrored: bool = False,
    ) -> None:
        """Add a box or a superellipsoid.

        Args:
            center: (3,) position.
            half_size: (3,) half extents along the box's axes.
            roundness: 0 for a box to 1 for an ellipsoid.
            axes: (3, 3) axes of the box, as columns; None is axis-aligned.
            mirrored: Also add the reflection in x = 0.
        """
        if roundness:
            radii = _signed_power(np.cos(_LATITUDES), roundness)
            radii[[0, -1]] = 0  # Close the poles exactly.
            heights = _signed_power(np.sin(_LATITUDES), roundness)
            vertices, faces = _revolve_profile(radii, heights, roundness)
        else:
            vertices, faces = CUBE.vertices, CUBE.faces
        if axes is None:
            axes = np.eye(3)
        self._add_mesh(vertices * half_size @ axes.T + center, faces, mirrored)

    def add_rod(
        self, points: Any, radius: Any, *, square: bool = False, mirrored: bool = False
    ) -> None:
        """Add a rod along a polyline.

        Args:
            points: (N, 3) positions.
            radius: A scalar, or (N,) radii at the points.
            square: Use a square cross-section instead of a round one.
            mirrored: Also add the reflection in x = 0.
        """
        points = np.array(points, float)
        radii = np.broadcast_to(radius, len(points))
        roundness = 0.0 if square else 1.0
        segments = zip(pairwise(points), pairwise(radii), strict=True)
        for (start, end), (start_radius, end_radius) in segments:
            # Each segment extends past its ends, so that consecutive segments overlap.
            length = compute_norm(end - start) + end_radius / 2
            heights = np.array([0, 0, 1, 1]) * length - start_radius / 4
            profile = [0, start_radius, end_radius, 0]
            vertices, faces = _revolve_profile(profile, heights, roundness, azimuth_stride=2)
            axes = make_orthonormal_basis(end - start, np.array([1.0, 0, 0]))[:, [1, 2, 0]]
            self._add_mesh(vertices @ axes.T + start, faces, mirrored)

    def add_lathe(
        self, base: Any, radii: Any, heights: Any, *, roundness: float = 1.0, y_scale: float = 1.0
    ) -> None:
        """Add a surface of revolution about a vertical axis, closed at both ends.

        Args:
            base: (3,) position of the axis at height 0.
            radii: (N,) radii of the profile.
            heights: (N,) heights of the profile above `base`.
            roundness: 0 for a square cross-section to 1 for a circular one.
            y_scale: Scale factor along y.
        """
        vertices, faces = _revolve_profile(np.pad(radii, 1), np.pad(heights, 1, "edge"), roundness)
        self._add_mesh(vertices * (1, y_scale, 1) + base, faces, mirrored=False)

    def build(self) -> Mesh:
        """Return all primitives as one mesh, whose `parts` are the material indices."""
        return merge_meshes(self._meshes)

    def _add_mesh(self, vertices: np.ndarray, faces: np.ndarray, mirrored: bool) -> None:
        """Store a primitive in the current material, and its reflection if `mirrored`."""
        parts = np.full(len(vertices), self.material, np.uint8)
        self._meshes.append(Mesh(vertices, faces, parts))
        if mirrored:
            self._meshes.append(Mesh(vertices * (-1, 1, 1), faces, parts))


def merge_meshes(meshes: Sequence[Mesh]) -> Mesh:
    """Concatenate one or more meshes."""
    offsets = np.cumsum([0, *(len(mesh.vertices) for mesh in meshes[:-1])])
    faces = [mesh.faces + offset for mesh, offset in zip(meshes, offsets, strict=True)]
    return Mesh(
        np.concatenate([mesh.vertices for mesh in meshes]).astype(np.float32),
        np.concatenate(faces).astype(np.int32),
        np.concatenate([mesh.parts for mesh in meshes]),
    )


def _signed_power(values: np.ndarray, exponent: float) -> np.ndarray:
    """Raise the magnitude of `values` to `exponent`, keeping the sign."""
    return np.sign(values) * np.abs(values) ** exponent


def _revolve_profile(
    radii: Any, heights: Any, roundness: float, azimuth_stride: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Return the vertices and faces of a profile that is swept about z along a superellipse."""
    azimuths = _AZIMUTHS[::azimuth_stride]
    x = _signed_power(np.cos(azimuths).round(9), roundness)
    y = _signed_power(np.sin(azimuths).round(9), roundness)
    rings = np.stack(
        [np.outer(radii, x), np.outer(radii, y), np.outer(heights, np.ones_like(x))], -1
    )
    return rings.reshape(-1, 3), make_tube_faces(len(rings), len(azimuths))
