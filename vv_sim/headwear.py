"""Long hair, hats, glasses, headphones and collars, in the face frame of a mean-sized head.

Lengths are in meters. `half_size` is the (3,) half extent of the skull with its hair.
"""

import numpy as np

from vv_core.geometry import make_axis_rotation
from vv_sim.mesh import Mesh, Part, make_tube_faces, sample_smooth_field
from vv_sim.sampling import keep_or_zero

SEGMENT_COUNT = 24
AZIMUTHS = np.linspace(0, 2 * np.pi, SEGMENT_COUNT, endpoint=False)  # From the front, leftwards.
UNIT_CIRCLE = np.c_[np.cos(AZIMUTHS), np.sin(AZIMUTHS), np.zeros(SEGMENT_COUNT)]
SKULL_CENTER = np.array([-0.092, 0.0, 0.018])
SKULL_HALF_SIZE = np.array([0.1, 0.079, 0.092])
NECK_CENTER = np.array([-0.105, 0.0, -0.15])
SOUTH_POLE_LATITUDE = -1.57  # Radians; a dome down to here is a whole ellipsoid.


def generate_headwear(hair_thickness: float, rng: np.random.Generator) -> list[Mesh]:
    """Return the meshes of zero or more items that are worn over `hair_thickness` meters."""
    half_size = SKULL_HALF_SIZE + hair_thickness
    probabilities = {
        _generate_long_hair: 0.3,
        _generate_bun: 0.12,
        _generate_hat: 0.14,
        _generate_glasses: 0.25,
        _generate_headphones: 0.05,
    }
    meshes = []
    for generate_item, probability in probabilities.items():
        if rng.random() < probability:
            meshes += generate_item(half_size, rng)
    return meshes


def generate_collar(rng: np.random.Generator) -> list[Mesh]:
    """Return no mesh, or that of a shirt collar, a turtleneck, a scarf or a lowered hood."""
    if rng.random() < 0.45:
        return []
    thickness = rng.uniform(0.004, 0.05)
    height = rng.uniform(0.02, 0.05)
    radii = np.array([0.066, 0.06, 0]) * rng.uniform(0.95, 1.25)
    angles = np.linspace(0, 2 * np.pi, 7)[:, None, None]
    rings = UNIT_CIRCLE * (radii + thickness * (1 + np.cos(angles)) / 2)
    rings = rings + np.sin(angles) * (0, 0, height)
    tilt = make_axis_rotation(1, rng.uniform(0.2, 0.6))
    rings = rings @ tilt.T + NECK_CENTER + (0, 0, rng.uniform(-0.025, 0.012))
    opening_angle = keep_or_zero(rng.uniform(0.1, 0.8), 0.5, rng)
    mesh = _make_surface(_perturb_vertices(rings, thickness / 2, rng), opening_angle)
    return [_sample_material(mesh, 0.15, rng, Part.BODY)]


def _make_surface(rings: np.ndarray, opening_angle: np.ndarray | float = 0.0) -> Mesh:
    """Triangulate (R, S, 3) rings, omitting what is within `opening_angle` of their start."""
    ring_count, segment_count = rings.shape[:2]
    angles = np.abs((np.arange(segment_count) / segment_count + 0.5) % 1 - 0.5) * 2 * np.pi
    is_kept = angles >= np.reshape(opening_angle, (-1, 1))
    is_kept = np.broadcast_to(is_kept, (ring_count, segment_count)).ravel()
    faces = make_tube_faces(ring_count, segment_count)
    parts = np.full(ring_count * segment_count, Part.HEAD, np.uint8)
    return Mesh(rings.reshape(-1, 3).astype(np.float32), faces[is_kept[faces].all(1)], parts)


def _perturb_vertices(rings: np.ndarray, amplitude: float, rng: np.random.Generator) -> np.ndarray:
    """Displace (R, S, 3) rings by a smooth random field of up to `amplitude` meters."""
    field = sample_smooth_field(rings.reshape(-1, 3), 3, (15, 70), rng)
    return rings + amplitude * field.T.reshape(rings.shape)


def _sample_material(
    mesh: Mesh, dark_probability: float, rng: np.random.Generator, part: Part = Part.HEAD
) -> Mesh:
    """Label the whole mesh as `Part.DARK` with `dark_probability`, and as `part` otherwise."""
    parts = np.full_like(mesh.parts, Part.DARK if rng.random() < dark_probability else part)
    return Mesh(mesh.vertices, mesh.faces, parts)


def _make_dome(half_size: np.ndarray, min_latitude: float, exponent: float = 1.0) -> np.ndarray:
    """Return the (8, S, 3) rings of a superellipsoid, from its top down to `min_latitude`."""
    latitudes = np.linspace(np.pi / 2, min_latitude, 8)[:, None, None]
    radii = np.abs(np.cos(latitudes)) ** exponent
    return (UNIT_CIRCLE * radii + np.sin(latitudes) * (0, 0, 1)) * half_size


def _make_wire(path: np.ndarray, radius: float) -> Mesh:
    """Return a rod of square cross-section along (N, 3) points."""
    tangents = np.gradient(path, axis=0)
    normals = np.cross(tangents, (0.7, 0.5, 0.6))
    offsets = np.stack([normals, np.cross(tangents, normals)], 1)
    offsets *= radius / np.linalg.norm(offsets, axis=2, keepdims=True)
    return _make_surface(path[:, None] + np.concatenate([offsets, -offsets], 1))


def _generate_long_hair(half_size: np.ndarray, rng: np.random.Generator) -> list[Mesh]:
    """Return hair that is open over the face; with a negative flare it is a hood or headscarf."""
    top = _make_dome(half_size + rng.uniform(0.002, 0.015), 0)
    fractions = np.linspace(0.15, 1, 6)[:, None, None]
    flare = 1 + rng.uniform(-0.3, 0.35) * fractions**2
    bottom = top[-1] * flare + fractions * (rng.uniform(-0.02, 0.03), 0, -rng.uniform(0.08, 0.3))
    rings = _perturb_vertices(np.concatenate([top, bottom]), rng.uniform(0.003, 0.018), rng)
    max_opening_angle = rng.uniform(0.65, 1.6)
    fringe_height = rng.uniform(0.045, 0.1)
    opening_angles = max_opening_angle * ((fringe_height - rings[:, 0, 2]) / 0.03).clip(0, 1)
    rotation = make_axis_rotation(2, rng.normal(0, 0.12))
    mesh = _make_surface(rings @ rotation.T + SKULL_CENTER, opening_angles)
    is_dark = sample_smooth_field(mesh.vertices, 1, (15, 60), rng)[0] > rng.uniform(-0.6, 1.2)
    parts = np.where(is_dark, Part.DARK, Part.HEAD).astype(np.uint8)
    return [Mesh(mesh.vertices, mesh.faces, parts)]


def _generate_bun(half_size: np.ndarray, rng: np.random.Generator) -> list[Mesh]:
    """Return a bun or a ponytail on the back or the top of the head."""
    bun_half_size = rng.uniform(0.025, (0.05, 0.05, 0.09))
    elevation = rng.uniform(-0.5, 1.4)
    center = SKULL_CENTER + (half_size + 0.015) * (-np.cos(elevation), 0, np.sin(elevation))
    rings = _perturb_vertices(_make_dome(bun_half_size, SOUTH_POLE_LATITUDE), 0.01, rng)
    return [_sample_material(_make_surface(rings + center), 0.25, rng)]


def _generate_hat(half_size: np.ndarray, rng: np.random.Generator) -> list[Mesh]:
    """Return a beanie, a helmet, a cap with a forward or backward visor, or a brimmed hat."""
    hat_half_size = half_size + rng.uniform(0.003, 0.02) + (0, 0, rng.uniform(-0.015, 0.03))
    rings = _make_dome(hat_half_size, 0, rng.uniform(0.4, 1))
    style = rng.random()
    if style < 0.65:
        visor_azimuth = np.pi if style < 0.06 else 0.0
        visor_profile = np.cos(AZIMUTHS + visor_azimuth).clip(0)[:, None] ** 1.5
        brim_width = rng.uniform(0.03, 0.085) * (visor_profile if style < 0.42 else 1)
        brim = rings[-1] + brim_width * (UNIT_CIRCLE - (0, 0, rng.uniform(0, 0.4)))
        rings = np.concatenate([rings, [brim]])
    pitch = rng.normal(-0.2, 0.12)
    roll = rng.normal(0, 0.07)
    tilt = make_axis_rotation(1, pitch) @ make_axis_rotation(0, roll)
    rings = _perturb_vertices(rings, rng.uniform(0, 0.006), rng) @ tilt.T
    mesh = _make_surface(rings + SKULL_CENTER + (0, 0, rng.uniform(-0.005, 0.02)))
    return [_sample_material(mesh, 0.2, rng)]


def _generate_glasses(half_size: np.ndarray, rng: np.random.Generator) -> list[Mesh]:
    """Return glasses whose lenses are transparent, absorbing or opaque to the sensor."""
    lens_half_size = rng.uniform((0.023, 0.014), (0.03, 0.026))
    wire_radius = rng.uniform(0.001, 0.004)
    front_x = rng.uniform(0.003, 0.014)
    height = rng.normal(-0.005, 0.004)
    lens_style = rng.random()
    angles = np.linspace(0, 2 * np.pi, 13)
    circle = np.c_[np.cos(angles), np.sin(angles)]
    superellipse = np.sign(circle) * np.abs(circle) ** rng.uniform(0.5, 1)
    y, z = (superellipse * lens_half_size + (0.036, height)).T
    rim = np.c_[front_x - 2.5 * y**2, y, z]
    temple = np.array([rim[0], (-0.03, 0.076, height + 0.005), (-0.1, 0.082, -0.005)])
    bridge = np.array([rim[6], (front_x, 0, height)])
    left_meshes = [_make_wire(path, wire_radius) for path in (rim, temple, bridge)]
    if rng.random() < 0.4:
        left_meshes = [mesh.with_dark_material() for mesh in left_meshes]
    if lens_style < 0.45:
        lens = _make_surface(np.array([rim, np.broadcast_to(rim.mean(0), rim.shape)]))
        left_meshes.append(lens.with_dark_material() if lens_style < 0.33 else lens)
    right_meshes = [mesh.transform(np.diag([1, -1, 1]), np.zeros(3)) for mesh in left_meshes]
    return left_meshes + right_meshes


def _generate_headphones(half_size: np.ndarray, rng: np.random.Generator) -> list[Mesh]:
    """Return a headband and two ear cups."""
    cup_half_size = rng.uniform(0.8, 1.2) * np.array([4, 2.2, 4.8]) / 100
    angles = np.linspace(-0.3, np.pi + 0.3, 12)
    arc = np.c_[np.zeros_like(angles), np.cos(angles), np.sin(angles)]
    band = _make_wire(SKULL_CENTER + (half_size + 0.008) * arc, 0.01)
    cup_rings = _make_dome(cup_half_size, SOUTH_POLE_LATITUDE)
    meshes = [band, *(_make_surface(cup_rings + (-0.095, y, -0.025)) for y in (-0.09, 0.09))]
    return [mesh.with_dark_material() for mesh in meshes] if rng.random() < 0.3 else meshes
