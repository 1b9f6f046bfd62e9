"""A voxel grid in a bounding volume, its surface mesh, and its file formats."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import trimesh
from skimage.measure import marching_cubes
from trimesh.exchange.binvox import binvox_bytes
from trimesh.voxel.runlength import dense_to_rle

from recon3d.settings import FILE_FORMATS, MESH_FORMATS
from vv_core.errors import InputError, validate_choice
from vv_core.files import write_new_file

GRID_SIZE = 32  # Voxels per side.
GRID_SHAPE = (GRID_SIZE,) * 3
FORMAT_VERSION = 1  # Of views.npz and of saved .npz shapes.
# Minimum distance of a probability from the isosurface level. A value at the level would make
# marching cubes produce coincident vertices.
MIN_LEVEL_DISTANCE = 0.02


@dataclass(frozen=True)
class Box:
    """An axis-aligned cube in the world frame: the bounding volume of the reconstruction.

    Attributes:
        origin: (3,) corner with the smallest coordinates, in meters.
        size: Side length, in meters.
    """

    origin: np.ndarray
    size: float

    def __post_init__(self) -> None:
        """Raise InputError unless the origin is a finite point and the size is positive."""
        if np.shape(self.origin) != (3,) or not np.isfinite(self.origin).all():
            raise InputError(f"box origin is {self.origin}; it must be three finite numbers")
        if not 0 < self.size < np.inf:
            raise InputError(f"box size is {self.size}; it must be finite and above 0")

    @classmethod
    def from_center(cls, center: np.ndarray, size: float) -> "Box":
        """Create a box from its (3,) center and its side length, in meters."""
        return cls(center - size / 2, size)

    @property
    def center(self) -> np.ndarray:
        """The (3,) center in the world frame, in meters."""
        return np.add(self.origin, self.size / 2)

    def get_voxel_centers(self, indices: np.ndarray) -> np.ndarray:
        """Convert (N, 3) voxel indices to (N, 3) voxel centers in the world frame, in meters."""
        return self.origin + (indices + 0.5) * (self.size / GRID_SIZE)


UNIT_BOX = Box.from_center(np.zeros(3), 1.0)


@dataclass(frozen=True)
class Shape:
    """A reconstructed object.

    Attributes:
        probabilities: (32, 32, 32), indexed x, y, z: the probability that a voxel contains any
            part of the object.
        box: The bounding volume that the grid fills.
        threshold: The probability above which a voxel is occupied.
    """

    probabilities: np.ndarray
    box: Box
    threshold: float

    @property
    def occupancy(self) -> np.ndarray:
        """The (32, 32, 32) boolean grid of occupied voxels, indexed x, y, z."""
        return self.probabilities > self.threshold

    def mesh(self) -> trimesh.Trimesh:
        """Extract the surface with marching cubes.

        Returns:
            A watertight mesh with outward faces, in the world frame, in meters.

        Raises:
            InputError: If no voxel is occupied.
        """
        occupancy = self.occupancy
        if not occupancy.any():
            raise InputError(
                "no object was found, so there is no surface: no voxel's probability exceeds "
                f"threshold {self.threshold}"
            )
        vertices, faces = extract_surface(self.probabilities - self.threshold, MIN_LEVEL_DISTANCE)
        return trimesh.Trimesh(self.box.get_voxel_centers(vertices), faces, process=False)

    def save(self, path: str | Path) -> None:
        """Write the shape to a new file.

        Args:
            path: The file. Its extension selects the format: npz, binvox, ply, stl or obj.

        Raises:
            InputError: If the extension is unknown, or the format is a mesh and no voxel is
                occupied.
            FileExistsError: If the file exists. It is never overwritten.
        """
        path = Path(path).expanduser()
        file_format = get_file_format(path)
        if file_format == "npz":
            write_new_file(path, self._encode_npz())
        elif file_format == "binvox":
            write_new_file(path, self._encode_binvox())
        else:
            save_mesh(self.mesh(), path)

    def _encode_npz(self) -> bytes:
        buffer = io.BytesIO()
        np.savez_compressed(
            buffer,
            occupancy=self.occupancy,
            probabilities=self.probabilities,
            box_origin=self.box.origin,
            box_size=self.box.size,
            format_version=FORMAT_VERSION,
        )
        return buffer.getvalue()

    def _encode_binvox(self) -> bytes:
        voxels = self.occupancy.swapaxes(1, 2).ravel()  # In binvox, y varies fastest.
        run_lengths = dense_to_rle(voxels, np.uint8).astype(np.uint8)
        origin = tuple(map(float, self.box.origin))
        return binvox_bytes(run_lengths, GRID_SHAPE, origin, self.box.size)


def extract_surface(field: np.ndarray, min_level_distance: float) -> tuple[np.ndarray, np.ndarray]:
    """Extract the closed surface of a grid's positive values with marching cubes.

    Args:
        field: (X, Y, Z) values, of which at least one is positive.
        min_level_distance: Values nearer to 0 are moved to this distance from it.

    Returns:
        The (V, 3) vertices as voxel indices, and the (F, 3) outward faces.
    """
    level_distance = np.maximum(np.abs(field), min_level_distance)
    signed_field = np.where(field > 0, level_distance, -level_distance)
    # The empty border closes the surface where the object touches the grid's side.
    padded_field = np.pad(signed_field, 1, constant_values=-0.5)
    vertices, faces, *_ = marching_cubes(
        padded_field, 0, gradient_direction="ascent", method="lorensen"
    )
    return vertices - 1, faces


def save_mesh(mesh: trimesh.Trimesh, path: Path) -> None:
    """Write a mesh to a new file, whose extension must be one of MESH_FORMATS."""
    file_format = validate_choice("file extension", get_file_format(path), MESH_FORMATS)
    exported: Any = mesh.export(file_type=file_format)
    write_new_file(path, exported.encode() if isinstance(exported, str) else exported)


def get_file_format(path: Path) -> str:
    """Return the lowercase extension of `path`; raise InputError unless it is in FILE_FORMATS."""
    return validate_choice("file extension", path.suffix.lower().lstrip("."), FILE_FORMATS)
