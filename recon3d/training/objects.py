"""Training meshes: scanned objects, and Sweet Home 3D's furniture libraries."""

import io
import re
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import trimesh
from tqdm import tqdm

from vv_core.errors import InputError
from vv_core.files import atomic_write
from vv_sim.mesh import Mesh
from vv_sim.things import ColoredMesh, sample_palette

HOLDOUT_INTERVAL = 10  # Every tenth mesh is held out, starting with the first.
MAX_MODEL_FILE_SIZE = 2_000_000  # Bytes of OBJ text; larger models render too slowly.
CENTIMETERS_PER_METER = 100
Y_UP_TO_Z_UP = np.array([[1.0, 0, 0], [0, 0, -1], [0, 1, 0]])

# Vertex colors are quantized to a 6x6x6 color cube. It occupies entries 1 to 216 of a 256-entry
# palette, because entry 0 is the background.
COLOR_STEP = 43
COLOR_INDEX_STRIDES = (36, 6, 1)
COLOR_CUBE_PALETTE = np.pad(
    np.indices((6, 6, 6)).reshape(3, -1).T * float(COLOR_STEP) + COLOR_STEP // 2, ((1, 39), (0, 0))
)


def read_meshes(path: str | Path, *, held_out: bool) -> list[ColoredMesh]:
    """Read one split of a mesh file.

    Args:
        path: An .npz file of z-up meshes in meters, with `vertices`, `faces`, `colors`,
            `vertex_offsets` and `face_offsets`. An empty string gives no meshes.
        held_out: True for the held-out meshes, False for the training meshes.

    Returns:
        The split's meshes, with quantized colors.
    """
    if not path:
        return []
    with np.load(path) as archive:
        vertex_splits = archive["vertex_offsets"][1:-1]
        vertices = np.split(archive["vertices"].astype(np.float32), vertex_splits)
        all_color_indices = archive["colors"] // COLOR_STEP @ COLOR_INDEX_STRIDES + 1
        color_indices = np.split(all_color_indices.astype(np.uint8), vertex_splits)
        faces = np.split(archive["faces"].astype(np.int32), archive["face_offsets"][1:-1])
    return [
        ColoredMesh(mesh, COLOR_CUBE_PALETTE)
        for index, mesh in enumerate(map(Mesh, vertices, faces, color_indices))
        if (index % HOLDOUT_INTERVAL == 0) == held_out
    ]


def pack_furniture(library_directory: Path, output_file: Path) -> None:
    """Convert furniture libraries to a file for `read_meshes`, with random colors.

    Args:
        library_directory: A directory that is searched recursively for `.sh3f` libraries.
        output_file: The .npz file to write.

    Raises:
        InputError: If the directory contains no library with a usable model.
    """
    library_files = sorted(library_directory.rglob("*.sh3f"))
    models = (model for file in library_files for model in _read_library_models(file))
    rng = np.random.default_rng(0)
    vertices, faces, colors = [], [], []
    for submeshes in tqdm(models, "furniture"):
        vertex_counts = [len(submesh.vertices) for submesh in submeshes]
        submesh_colors = np.resize(sample_palette(rng)[:3], (len(submeshes), 3))
        merged_mesh: Any = trimesh.util.concatenate(submeshes)
        vertices.append(merged_mesh.vertices.astype(np.float32))
        faces.append(merged_mesh.faces.astype(np.int32))
        colors.append(submesh_colors.repeat(vertex_counts, 0).clip(0, 255))
    if not vertices:
        raise InputError(
            f"furniture directory {library_directory} contains no .sh3f library with models"
        )
    with atomic_write(output_file) as temporary_path, temporary_path.open("wb") as file:
        np.savez(
            file,
            vertices=np.concatenate(vertices),
            faces=np.concatenate(faces),
            colors=np.concatenate(colors).astype(np.uint8),
            vertex_offsets=np.cumsum([0, *map(len, vertices)]),
            face_offsets=np.cumsum([0, *map(len, faces)]),
        )


def _read_library_models(library_file: Path) -> Iterator[list[trimesh.Trimesh]]:
    """Yield each model's submeshes, with z up and scaled to its catalog size in meters."""
    with zipfile.ZipFile(library_file) as archive:
        catalog = archive.read("PluginFurnitureCatalog.properties").decode("latin-1")
        properties = dict(re.findall(r"^(\w+#\d+)=(.*?)\s*$", catalog, re.MULTILINE))
        for key_suffix in re.findall(r"^model(#\d+)=", catalog, re.MULTILINE):
            member_name = properties[f"model{key_suffix}"].lstrip("/")
            if not member_name.endswith(".obj"):
                continue
            if archive.getinfo(member_name).file_size > MAX_MODEL_FILE_SIZE:
                continue
            submeshes = _parse_obj(archive.read(member_name))
            rotation_text = properties.get(f"modelRotation{key_suffix}", "1 0 0 0 1 0 0 0 1")
            # Transposed, because it multiplies row vectors from the right.
            rotation = (Y_UP_TO_Z_UP @ np.array(rotation_text.split(), float).reshape(3, 3)).T
            all_vertices = np.concatenate([submesh.vertices for submesh in submeshes])
            extent = np.ptp(all_vertices @ rotation, axis=0)
            catalog_size = [
                float(properties[f"{dimension}{key_suffix}"]) / CENTIMETERS_PER_METER
                for dimension in ("width", "depth", "height")
            ]
            linear_transform = rotation * catalog_size / np.maximum(extent, 1e-9)
            yield [
                trimesh.Trimesh(submesh.vertices @ linear_transform, submesh.faces, process=False)
                for submesh in submeshes
            ]


def _parse_obj(obj_text: bytes) -> list[trimesh.Trimesh]:
    """Parse the triangle meshes of an OBJ file."""
    # Remove normals and texture coordinates, which would make trimesh duplicate vertices.
    geometry_text = re.sub(rb"(?m)^v[nt] .*\n|/\S*", b"", obj_text)
    scene = trimesh.load_scene(io.BytesIO(geometry_text), "obj", skip_materials=True, process=False)
    return [mesh for mesh in scene.geometry.values() if isinstance(mesh, trimesh.Trimesh)]
