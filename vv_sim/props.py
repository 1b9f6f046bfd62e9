"""Held objects, clutter, tables and rooms, in the world frame and in meters."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from vv_core.geometry import make_axis_rotation, make_orthonormal_basis
from vv_sim.mesh import Mesh, Part, make_tube_faces
from vv_sim.sampling import keep_or_zero

RING_COUNT = 9
SEGMENT_COUNT = 12
CUBE_SHAPE_COUNT = 40
REVOLVED_SHAPE_COUNT = 200


def _make_prop(vertices: np.ndarray, faces: np.ndarray) -> Mesh:
    """Return a mesh that is labeled `Part.PROP`."""
    parts = np.full(len(vertices), Part.PROP, np.uint8)
    return Mesh(vertices.astype(np.float32), faces.astype(np.int32), parts)


def _make_cube() -> Mesh:
    """Return the cube from -1 to 1."""
    corners = np.array([[x, y, z] for x in (-1, 1) for y in (-1, 1) for z in (-1, 1)])
    quads = np.array([[0, 1, 3, 2], [0, 1, 5, 4], [0, 2, 6, 4]])
    quads = np.concatenate([quads, 7 - quads])
    return _make_prop(corners, np.concatenate([quads[:, :3], quads[:, [0, 2, 3]]]))


CUBE = _make_cube()


@cache
def get_primitive_shapes() -> list[Mesh]:
    """Return a fixed set of boxes, cans, balls, bottles, cups and bowls that span -1 to 1."""
    rng = np.random.default_rng(0)
    faces = make_tube_faces(RING_COUNT, SEGMENT_COUNT)
    azimuths = np.linspace(0, 2 * np.pi, SEGMENT_COUNT, endpoint=False) + np.pi / 4
    latitudes = np.linspace(-np.pi / 2, np.pi / 2, RING_COUNT)
    shapes = [CUBE] * CUBE_SHAPE_COUNT
    for _ in range(REVOLVED_SHAPE_COUNT):
        section_exponent = rng.choice([0.25, 0.6, 1, 1])
        profile_exponent = rng.choice([0.1, 0.3, 0.6, 1])
        x, y = (
            np.sign(values) * np.abs(values) ** section_exponent
            for values in (np.cos(azimuths), np.sin(azimuths))
        )
        heights = np.sign(latitudes) * np.abs(np.sin(latitudes)) ** max(profile_exponent, 0.4)
        radii = np.abs(np.cos(latitudes)) ** profile_exponent
        radii[[0, -1]] = 0  # Close the poles exactly.
        style = rng.random()
        if style < 0.25:  # A neck or a taper.
            neck_scale = 1 - rng.uniform(0.3, 0.7)
            radii[heights > rng.uniform(0, 0.8)] *= neck_scale
        elif style < 0.5:  # Hollow.
            radii = np.array([0, 0.6, 0.8, 0.95, 1, 0.9, 0.8, 0.5, 0]) ** rng.uniform(0.2, 1)
            heights = np.array([-1, -1, -0.5, 0.3, 1, 1, 0, -0.8, -0.8])
        rings = [np.outer(radii, x), np.outer(radii, y), np.outer(heights, np.ones_like(x))]
        shapes.append(_make_prop(np.stack(rings, -1).reshape(-1, 3), faces))
    return shapes


def sample_primitive_shape(rng: np.random.Generator) -> Mesh:
    """Return a random element of `get_primitive_shapes`."""
    shapes = get_primitive_shapes()
    return shapes[rng.integers(len(shapes))]


def load_meshes(path: str | Path) -> list[Mesh]:
    """Load z-up meshes, each centered and scaled so that its longest side spans -1 to 1.

    Args:
        path: An .npz file with `vertices`, `faces`, `vertex_offsets` and `face_offsets`. An empty
            string gives an empty list.
    """
    if not path:
        return []
    with np.load(path) as data:
        all_vertices = np.split(data["vertices"].astype(np.float32), data["vertex_offsets"][1:-1])
        all_faces = np.split(data["faces"], data["face_offsets"][1:-1])
    meshes = []
    for vertices, faces in zip(all_vertices, all_faces, strict=True):
        center = (vertices.max(0) + vertices.min(0)) / 2
        half_extent = np.ptp(vertices, axis=0).max() / 2
        meshes.append(_make_prop((vertices - center) / half_extent, faces))
    return meshes


def make_box(min_corner: Sequence[float], max_corner: Sequence[float]) -> Mesh:
    """Return the axis-aligned box between two (3,) corners."""
    half_size = np.subtract(max_corner, min_corner) / 2
    return CUBE.transform(np.diag(half_size), np.add(max_corner, min_corner) / 2)


def generate_standing_object(
    position: np.ndarray, size: float, meshes: Sequence[Mesh], rng: np.random.Generator
) -> Mesh:
    """Generate an object that rests on a surface.

    Args:
        position: (3,) point of the surface under the object.
        size: Approximate half extent of the object.
        meshes: Meshes from `load_meshes`, which replace the primitive shapes half of the time.
        rng: Source of randomness.
    """
    if meshes and rng.random() < 0.5:
        mesh = meshes[int(rng.integers(len(meshes)))]
        half_size = np.full(3, 1.4 * size)
    else:
        mesh = sample_primitive_shape(rng)
        half_size = size * rng.uniform(0.25, 1.3, 3)
    yaw = rng.uniform(0, 7)
    tilt = keep_or_zero(np.pi / 2, 0.2, rng)
    linear = make_axis_rotation(2, yaw) @ make_axis_rotation(0, tilt) * half_size
    min_height = (mesh.vertices @ linear[2]).min()
    return mesh.transform(linear, position - (0, 0, min_height))


def generate_compound_object(
    position: np.ndarray, size: float, rng: np.random.Generator
) -> list[Mesh]:
    """Chain primitives into an object with protrusions, like a tool, a toy, a plant or cloth.

    Args:
        position: (3,) point of the surface under the object.
        size: Approximate half length of each primitive.
        rng: Source of randomness.
    """
    primitives = []
    center = position + (0, 0, size / 2)
    for _ in range(rng.integers(2, 6)):
        axes = make_orthonormal_basis(*rng.normal(size=(2, 3)))
        half_size = size * rng.uniform((0.5, 0.1, 0.1), (1.2, 0.5, 0.5))
        primitives.append(sample_primitive_shape(rng).transform(axes * half_size, center))
        center = center + axes[:, 0] * half_size[0] * rng.uniform(-0.9, 0.9)
    return primitives


def generate_empty_table(
    top_center: np.ndarray, half_size: np.ndarray, floor_height: float, rng: np.random.Generator
) -> list[Mesh]:
    """Generate a tabletop and its four legs.

    Args:
        top_center: (3,) center of the upper surface.
        half_size: (2,) half extents in x and y.
        floor_height: The z coordinate at which the legs end.
        rng: Source of randomness.
    """
    min_corner = top_center - (*half_size, rng.uniform(0.015, 0.08))
    max_corner = top_center + (*half_size, 0)
    radius = rng.uniform(0.012, 0.04)
    legs = [
        make_box((x - radius, y - radius, floor_height), (x + radius, y + radius, min_corner[2]))
        for x in (min_corner[0] + 0.06, max_corner[0] - 0.06)
        for y in (min_corner[1] + 0.06, max_corner[1] - 0.06)
    ]
    return [make_box(min_corner, max_corner), *legs]


def generate_room(
    camera_position: np.ndarray,
    floor_height: float,
    meshes: Sequence[Mesh],
    rng: np.random.Generator,
) -> list[Mesh]:
    """Generate walls around the origin and the camera, and furniture that is clear of both.

    Args:
        camera_position: (3,) optical center.
        floor_height: The z coordinate of the floor.
        meshes: Additional furniture, as returned by `load_meshes`.
        rng: Source of randomness.
    """
    min_corner = np.minimum(camera_position, (-0.8, -0.8, floor_height))
    min_corner = min_corner - rng.exponential(1, 3) * (1, 1, 0) - (0.1, 0.1, 0)
    max_corner = np.maximum(camera_position, (0.8, 0.1, 1.2)) + rng.exponential(1, 3) + 0.1
    room = [make_box(min_corner, max_corner)] if rng.random() < 0.85 else []
    for _ in range(rng.integers(6)):
        size = rng.uniform(0.15, 0.5)
        azimuth = rng.uniform(0, 2 * np.pi)
        distance = size + rng.uniform(0.7, 1.6)
        position = np.array([np.cos(azimuth), np.sin(azimuth), 0]) * distance
        if np.linalg.norm((position - camera_position)[:2]) < 2 * size + 0.2:
            continue
        if rng.random() < 0.3:  # A pole.
            tilt = make_axis_rotation(0, rng.normal(0, 0.4))
            half_size = (*rng.uniform(0.01, 0.05, 2), rng.uniform(0.3, 1))
            room.append(CUBE.transform(tilt * half_size, position))
        else:
            position = position + (0, 0, floor_height + rng.uniform(0, 0.7))
            room.append(generate_standing_object(position, size, meshes, rng))
    return room
