"""Cluttered tables for training: textured objects that touch, lean, lie and are stacked."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from vv_core.camera import Camera
from vv_core.geometry import make_axis_rotation
from vv_sim.mesh import sample_smooth_field
from vv_sim.mesh_builder import MeshBuilder
from vv_sim.sensors import Sensor
from vv_sim.shading import compute_shading
from vv_sim.tabletop import PLACEMENT_STEP, Tabletop
from vv_sim.things import ColoredMesh, generate_object, sample_palette
from vv_sim.turntable import normalize_object

OBJECT_COUNT_RANGE = (3, 9)
STACK_PROBABILITY = 0.3  # If there is a free, flat top.
MAX_STACK_HEIGHT = 0.4  # Meters.
MAX_GAP = 0.06  # Meters between the footprints of neighbors; most gaps are much smaller.
MIN_FLAT_TOP_AREA = 0.003  # Square meters.
LIE_PROBABILITY = 0.2
LEAN_PROBABILITY = 0.07
DUPLICATE_PROBABILITY = 0.1  # That an object is a copy of the previous one.
DARK_PROBABILITY = 0.25  # That parts of an object return no depth.


def _add_carton(builder: MeshBuilder, rng: np.random.Generator) -> float:
    """Add a box with sharp or rounded edges; return its longest side in meters."""
    half_size = rng.permutation([1, rng.uniform(0.4, 1), rng.uniform(0.18, 0.7)])
    builder.add_box((0, 0, 0), half_size, roundness=float(rng.choice([0, 0, 0, 0.15, 0.3])))
    return rng.uniform(0.06, 0.26)


def _add_can(builder: MeshBuilder, rng: np.random.Generator) -> float:
    """Add a cylinder; return its longest side in meters."""
    height = rng.uniform(0.6, 4.5)
    builder.add_lathe((0, 0, 0), (1, 1), (0, height))
    return rng.uniform(0.028, 0.058) * max(height, 2)


def _add_open_container(builder: MeshBuilder, rng: np.random.Generator) -> float:
    """Add a thin-walled bowl, tray, mug or jug; return its longest side in meters."""
    is_bowl = rng.random() < 0.5
    height = rng.uniform(0.3, 0.95) if is_bowl else rng.uniform(1.6, 3.6)
    base_radius = rng.uniform(0.35, 0.8) if is_bowl else rng.uniform(0.7, 1.15)
    fractions = np.linspace(0, 1, 6)
    radii = base_radius + (1 - base_radius) * fractions ** rng.uniform(0.45, 1)
    heights = height * fractions
    wall = rng.uniform(0.04, 0.09)
    builder.add_lathe(
        (0, 0, 0),
        np.r_[radii, radii[::-1] - wall],
        np.r_[heights, np.maximum(heights[::-1], wall)],
        roundness=float(rng.choice([1, 1, 1, 1, 0.3])),
        y_scale=rng.uniform(0.6, 1) if rng.random() < 0.15 else 1,
    )
    if not is_bowl and rng.random() < 0.7:
        angles = np.linspace(-1.6, 1.6, 6)
        x = radii[3] + rng.uniform(0.45, 0.8) * np.cos(angles)
        handle = np.c_[x, np.zeros_like(x), height * (0.55 + 0.3 * np.sin(angles))]
        builder.add_rod(handle, rng.uniform(0.08, 0.16))
    return rng.uniform(0.11, 0.24) if is_bowl else rng.uniform(0.09, 0.14) * max(height / 2, 1)


def _add_thin_tool(builder: MeshBuilder, rng: np.random.Generator) -> float:
    """Add a bent rod, pliers or a hammer that lies flat; return its longest side in meters."""
    style = rng.random()
    y = np.linspace(-1, 1, 7)
    if style < 0.35:
        radii = rng.uniform(0.07, 0.2) * (1 - rng.uniform(0, 0.6) * y**4)
        builder.add_rod(np.c_[rng.uniform(0, 0.5) * y**2, y, 0 * y], radii)
    elif style < 0.7:
        radius = rng.uniform(0.06, 0.16)
        x = np.array([rng.uniform(0.3, 0.8), rng.uniform(0.2, 0.4), 0.08, rng.uniform(0.1, 0.3), 0])
        arm = np.c_[x, (-1, -0.4, 0.15, 0.6, 1), 0 * x]
        builder.add_rod(arm, radius, square=rng.random() < 0.5, mirrored=True)
    else:
        radius = rng.uniform(0.07, 0.22)
        builder.add_rod([(0, -1, 0), (0, 0.8, 0)], radius)
        for end in (0.8, -0.9)[: rng.integers(1, 3)]:
            builder.material = rng.integers(1, 4)
            thickness = radius * rng.uniform(1, 1.7)
            half_size = rng.uniform(0.3, 0.9), thickness, thickness
            center = rng.uniform(-0.4, 0.4) * half_size[0], end, 0
            builder.add_box(center, half_size, roundness=rng.uniform(0, 0.7))
    return rng.uniform(0.12, 0.24)


def _add_power_tool(builder: MeshBuilder, rng: np.random.Generator) -> float:
    """Add a barrel, a grip and a base, lying or standing; return its longest side in meters."""
    axes = np.eye(3) if rng.random() < 0.7 else make_axis_rotation(0, np.pi / 2)
    radius, grip_length = rng.uniform(0.18, 0.32), rng.uniform(1.1, 1.8)
    grip_x = rng.uniform(-0.6, -0.1)
    parts = [
        ((-0.25, 0, 0), (0.75, radius, radius)),
        ((0.7, 0, 0), np.array([0.35, radius, radius]) * rng.uniform(0.5, 0.9)),
        ((grip_x, -grip_length / 2, 0), (0.7 * radius, grip_length / 2, 0.6 * radius)),
        ((grip_x + 0.15, -grip_length, 0), np.array([0.45, 0.2, 0.3]) * rng.uniform(0.6, 1.2)),
    ]
    for center, half_size in parts:
        builder.material = rng.integers(1, 3)
        builder.add_box(axes @ center, half_size, roundness=rng.uniform(0.2, 0.7), axes=axes)
    return rng.uniform(0.14, 0.25)


# Relative frequencies. The rest are scanned meshes, and the objects of `generate_object`.
GENERATOR_PROBABILITIES = {
    _add_carton: 0.16,
    _add_can: 0.12,
    _add_open_container: 0.14,
    _add_thin_tool: 0.16,
    _add_power_tool: 0.1,
}
SCANNED_PROBABILITY = 0.7  # Among the rest.


def _sample_object(scanned_meshes: Sequence[ColoredMesh], rng: np.random.Generator) -> ColoredMesh:
    """Sample an object that stands, lies or leans, at a random angle about z."""
    generator_index = np.searchsorted(
        np.cumsum(list(GENERATOR_PROBABILITIES.values())), rng.random()
    )
    size = rng.uniform(0.08, 0.25)
    if generator_index < len(GENERATOR_PROBABILITIES):
        builder = MeshBuilder()
        size = list(GENERATOR_PROBABILITIES)[generator_index](builder, rng)
        colored_mesh = ColoredMesh(builder.build(), sample_palette(rng))
    elif scanned_meshes and rng.random() < SCANNED_PROBABILITY:
        colored_mesh = scanned_meshes[int(rng.integers(len(scanned_meshes)))]
    else:
        colored_mesh = generate_object(rng, handheld=True)
    colored_mesh = normalize_object(colored_mesh, np.eye(3), size)
    tilt = 0.0
    if rng.random() < LIE_PROBABILITY:
        tilt = np.pi / 2 * rng.integers(1, 4)
    elif rng.random() < LEAN_PROBABILITY:
        tilt = rng.uniform(0.2, 1.4)
    rotation = make_axis_rotation(2, rng.uniform(0, 7)) @ make_axis_rotation(0, tilt)
    return ColoredMesh(colored_mesh.mesh.transform(rotation, np.zeros(3)), colored_mesh.palette)


def _compute_footprint(vertices: np.ndarray) -> np.ndarray:
    """Return the (K, 2) float32 convex hull of (N, 3) vertices, seen from above."""
    return cv2.convexHull(np.ascontiguousarray(vertices[:, :2], np.float32)).reshape(-1, 2)


def _find_free_position(
    footprint: np.ndarray, occupied: Sequence[np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """Move a footprint outward from the table's center until it overlaps none of `occupied`."""
    direction = make_axis_rotation(2, rng.uniform(0, 7))[:2, 0].astype(np.float32)
    position = rng.normal(0, 0.03, 2).astype(np.float32)
    while any(cv2.intersectConvexConvex(footprint + position, other)[0] > 0 for other in occupied):
        position += PLACEMENT_STEP * direction
    return position + MAX_GAP * rng.random() ** 3 * direction


@dataclass(frozen=True)
class ClutteredTable:
    """A table whose objects have printed patterns, and parts that return no depth.

    Attributes:
        tabletop: The geometry, and the objects' own colors.
        seed: Selects the patterns, which are the same in every view.
    """

    tabletop: Tabletop
    seed: int

    @classmethod
    def sample(
        cls, scanned_meshes: Sequence[ColoredMesh], rng: np.random.Generator
    ) -> "ClutteredTable":
        """Arrange generated objects and `scanned_meshes`, which may be empty."""
        placed: list[ColoredMesh] = []
        footprints: list[np.ndarray] = []
        flat_tops: list[np.ndarray] = []
        colored_mesh = _sample_object(scanned_meshes, rng)
        for _ in range(rng.integers(*OBJECT_COUNT_RANGE)):
            if rng.random() > DUPLICATE_PROBABILITY:
                colored_mesh = _sample_object(scanned_meshes, rng)
            vertices = colored_mesh.mesh.vertices
            footprint = _compute_footprint(vertices)
            can_stack = flat_tops and flat_tops[-1][2] + np.ptp(vertices[:, 2]) < MAX_STACK_HEIGHT
            if can_stack and rng.random() < STACK_PROBABILITY:
                offset = flat_tops.pop() + np.r_[rng.normal(0, 0.008, 2), 0]
            else:
                offset = np.r_[_find_free_position(footprint, footprints, rng), 0]
            footprints.append((footprint + offset[:2]).astype(np.float32))
            mesh = colored_mesh.mesh.transform(np.eye(3), offset - (0, 0, vertices[:, 2].min()))
            placed.append(ColoredMesh(mesh, colored_mesh.palette))
            top = mesh.vertices[mesh.vertices[:, 2] > mesh.vertices[:, 2].max() - 0.003]
            if cv2.contourArea(_compute_footprint(top)) > MIN_FLAT_TOP_AREA:
                flat_tops.append(np.r_[top.mean(0)[:2], top[:, 2].max()])
        return cls(Tabletop(placed), int(rng.integers(2**31)))

    def render_rgbd(
        self, camera: Camera, pose: np.ndarray, sensor: Sensor, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Render the scene from the (4, 4) `pose` of the optical frame.

        Returns:
            The (H, W, 3) uint8 RGB image, which is slightly misaligned with the depth; (H, W)
            uint16 depth in millimeters; and the exact (N, 3) world positions and (N,) object
            indices of the objects' pixels.
        """
        depth, albedo, object_indices = self.tabletop.render_surfaces(camera, pose)
        is_object = object_indices >= 0
        points = camera.unproject(depth)[is_object] @ pose[:3, :3].T + pose[:3, 3]
        labels, colors = object_indices[is_object], albedo[is_object]
        is_dark = np.zeros(len(points), bool)
        for index in range(len(self.tabletop.objects)):
            pattern_rng = np.random.default_rng([self.seed, index])
            pixels = np.flatnonzero(labels == index)
            # Without x and y, the pattern consists of horizontal bands, such as a can's label.
            scales = (0, 0, 1) if pattern_rng.random() < 0.3 else (1, 1, 1)
            *prints, darkness = sample_smooth_field(
                points[pixels] * scales, 4, (15, 150), pattern_rng
            )
            min_level = pattern_rng.uniform(0, 1.2)
            for field, color in zip(prints, pattern_rng.uniform(0, 255, (3, 3)), strict=True):
                colors[pixels[field > min_level]] = color if color[0] > 100 else color[1]
            if pattern_rng.random() < DARK_PROBABILITY:
                is_dark[pixels] = darkness > pattern_rng.uniform(0.1, 0.5)
        albedo[~is_object] = np.random.default_rng(self.seed).uniform(20, 235, 3)
        albedo[is_object] = colors
        dark_mask = np.zeros_like(is_object)
        dark_mask[is_object] = is_dark
        exposure = rng.uniform(0.8, 1.4)
        rgb = (albedo * (exposure * compute_shading(depth, camera, rng))[..., None]).clip(0, 255)
        rgb = np.roll(rgb.astype(np.uint8), rng.normal(0, 1, 2).round().astype(int), (0, 1))
        depth_mm = sensor.measure_depth(depth, dark_mask, camera.fx, rng)
        return cv2.GaussianBlur(rgb, (0, 0), 0.6), depth_mm, points, labels
