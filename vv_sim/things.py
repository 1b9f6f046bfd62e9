"""Procedural objects for shape reconstruction: furniture, vehicles, toys, vessels and tools."""

from dataclasses import dataclass

import numpy as np

from vv_core.geometry import make_axis_rotation, make_orthonormal_basis
from vv_sim import furniture
from vv_sim.mesh import Mesh
from vv_sim.mesh_builder import MeshBuilder
from vv_sim.sampling import keep_or_zero

PALETTE_SIZE = 256


@dataclass(frozen=True)
class ColoredMesh:
    """A z-up mesh whose `parts` are indices into a palette. Index 0 is reserved for background."""

    mesh: Mesh
    palette: np.ndarray  # (PALETTE_SIZE, 3) RGB on a 0 to 255 scale.


def sample_palette(rng: np.random.Generator) -> np.ndarray:
    """Return (PALETTE_SIZE, 3) RGB colors that are often unsaturated, and often all similar."""
    brightness = rng.uniform(30, 220, (PALETTE_SIZE, 1))
    chroma = rng.uniform(-1, 1, (PALETTE_SIZE, 3)) * rng.random() ** 2
    colors = brightness * (1 + chroma)
    return colors + (colors[0] - colors) * rng.choice([0, 0, 0.7, 1])


def _add_airplane(builder: MeshBuilder, rng: np.random.Generator) -> None:
    """Add a fuselage, wings, a tail and up to two pairs of engines."""
    radius = rng.uniform(0.06, 0.13)
    wing_length = rng.uniform(0.55, 1.15)
    sweep = rng.uniform(0, 0.7)
    chord = rng.uniform(0.09, 0.25)
    fuselage = [(0, y, 0) for y in (-1, -0.75, 0.5, 1)]
    builder.add_rod(fuselage, np.array([0.2, 1, 1, 0.3]) * radius)
    builder.material = rng.integers(1, 3)
    wing = rng.uniform(-0.3, 0.1), 1, rng.uniform(-radius, radius)
    tailplane = 0.8, rng.uniform(0.25, 0.4), rng.uniform(0, 0.2)
    for y, scale, height in (wing, tailplane):
        axes = make_axis_rotation(2, sweep) @ make_axis_rotation(1, -rng.uniform(0, 0.1))
        half_size = wing_length * scale / 2, chord * scale**0.6, 0.012
        center = axes[:, 0] * half_size[0] + (0, y, height)
        builder.add_box(center, half_size, roundness=0.5, axes=axes, mirrored=True)
    builder.add_box((0, 0.85, 0.16), (0.012, 0.1, 0.19), axes=make_axis_rotation(0, -0.5))
    for x in rng.uniform(0.2, 0.55, rng.integers(3)) * wing_length:
        engine = [(x, y + sweep * x, -radius) for y in (-0.35, -0.1)]
        builder.add_rod(engine, rng.uniform(0.035, 0.06), mirrored=True)


def _add_vehicle(builder: MeshBuilder, rng: np.random.Generator) -> None:
    """Add a boat or a car."""
    is_boat = rng.random() < 0.4
    half_width = rng.uniform(0.12, 0.35) if is_boat else rng.uniform(0.35, 0.48)
    half_height = rng.uniform(0.1, 0.18)
    roundness = rng.uniform(0.15, 0.5)
    if is_boat:
        builder.add_lathe(
            (0, 0, 0),
            [0.5 * half_width, 0.9 * half_width, half_width],
            [0, half_height, 2 * half_height],
            roundness=rng.uniform(0.7, 1.3),
            y_scale=1 / half_width,
        )
        mast_height = rng.uniform(0.4, 1.4) ** 2 + 0.2
        builder.add_rod([(0, 0, half_height), (0, 0, mast_height)], 0.015)
    else:
        half_size = half_width, 1, half_height
        builder.add_box((0, 0, half_height + 0.08), half_size, roundness=roundness)

    builder.material = rng.integers(1, 3)
    cabin_half_length = rng.uniform(0.25, 0.5) if is_boat else rng.uniform(0.35, 0.8)
    cabin_half_width = half_width * (rng.uniform(0.4, 0.7) if is_boat else 0.9)
    cabin_half_size = cabin_half_width, cabin_half_length, rng.uniform(0.12, 0.26)
    cabin_center = 0, rng.uniform(0, 0.9 - cabin_half_length), 2 * half_height + 0.05
    builder.add_box(cabin_center, cabin_half_size, roundness=roundness + 0.15)

    builder.material = 3
    wheel_radius = rng.uniform(0.13, 0.19)
    if not is_boat:
        for y in (-0.62, 0.6):
            axle = [(half_width - inset, y, wheel_radius - 0.03) for inset in (0.12, 0.02)]
            builder.add_rod(axle, wheel_radius, mirrored=True)


def _add_tool(builder: MeshBuilder, rng: np.random.Generator) -> None:
    """Add a drill, a hair dryer, or an object as slender as a rifle."""
    if rng.random() < 0.5:
        radius = rng.uniform(0.02, 0.06)
        grip_length = rng.uniform(0.2, 0.4)
    else:
        radius = rng.uniform(0.15, 0.35)
        grip_length = rng.uniform(0.9, 1.9)
    barrel = [(0, y, 0) for y in (-1, -0.5, -0.4, 0.9)]
    builder.add_rod(barrel, np.array([0.3, 0.5, 1, 1]) * radius)
    builder.material = rng.integers(1, 3)
    roundness = rng.uniform(0.1, 0.7)
    builder.add_box(
        (0, 0.3, -grip_length / 2),
        (0.7 * radius, radius + 0.03, grip_length / 1.8),
        roundness=roundness,
        axes=make_axis_rotation(0, 0.2),
    )
    center = (0, 0.35, -grip_length) if radius > 0.1 else (0, 0.75, -0.07)  # Battery or stock.
    half_size = radius, rng.uniform(0.25, 0.5), rng.uniform(0.08, 0.22)
    builder.add_box(center, half_size, roundness=roundness)


def _add_toy_animal(builder: MeshBuilder, rng: np.random.Generator) -> None:
    """Add a toy that sits, swims, or stands on four legs."""
    leg_length = keep_or_zero(rng.uniform(0.3, 1.1), 0.45, rng)
    half_width = rng.uniform(0.4, 0.8)
    half_length = rng.uniform(0.55, 1.1)
    half_height = rng.uniform(0.4, 0.6) if leg_length else rng.uniform(0.5, 1)
    body_half_size = np.array([half_width, half_length, half_height])
    builder.add_box(
        (0, 0, leg_length + half_height),
        body_half_size,
        roundness=rng.uniform(0.65, 1),
        axes=make_axis_rotation(0, rng.uniform(-0.25, 0.1)),
    )
    if not leg_length:  # A flat bottom.
        builder.add_lathe(
            (0, 0, 0),
            np.array([0.75, 0.97]) * half_width,
            [0, 0.7 * half_height],
            y_scale=half_length / half_width,
        )
    head_half_size = rng.uniform(0.3, 0.6) * rng.uniform(0.9, 1.1, 3)
    neck_x = keep_or_zero(rng.uniform(-0.2, 0.2), 0.3, rng)
    neck = np.array([neck_x, -rng.uniform(0.1, 1) * half_length, leg_length + 1.7 * half_height])
    head_center = neck + (0, 0, head_half_size[2] * rng.uniform(0, 0.8))
    builder.add_box(head_center, head_half_size, roundness=1)
    if leg_length or rng.random() < 0.5:
        for y in (-0.6, 0.6):
            hip = body_half_size * (0.6, y, 1) + (0, 0, leg_length)
            foot = hip[0] * rng.uniform(1, 1.5), hip[1] - rng.uniform(0, 0.3), 0.05
            builder.add_rod([hip, foot], rng.uniform(0.12, 0.28), mirrored=True)

    builder.material = rng.integers(1, 3)
    for offset in ((0, -1, 0.3), (0.7, 0, 1.2)):  # The snout and the ears.
        if rng.random() < 0.65:
            center = neck + head_half_size * offset
            builder.add_box(center, rng.uniform(0.08, 0.25, 3), roundness=1, mirrored=True)
    if rng.random() < 0.6:
        tail_base = body_half_size * (0, 0.8, 1.2) + (0, 0, leg_length)
        tail_tip = tail_base + (0, rng.uniform(0.2, 0.5), rng.uniform(-0.3, 0.7))
        builder.add_rod([tail_base, tail_tip], (rng.uniform(0.1, 0.35), 0.08))


def _add_vessel(builder: MeshBuilder, rng: np.random.Generator) -> None:
    """Add a bottle, a can, a cup or a pot, optionally flattened, with a handle or a spout."""
    style = rng.random()
    height = np.exp(rng.uniform(0, 1.8))
    radii = 1 + np.cumsum(rng.normal(0, 0.12, 5) * rng.random())
    heights = np.linspace(0, height, 5)
    if style < 0.45:  # A neck.
        radii[2:] *= rng.uniform((0.7, 0.3, 0.15), (1, 1, 0.45))
        radii = np.r_[radii, radii[-1] * rng.uniform(0.3, 1)]
        heights = np.r_[heights, height * rng.uniform(1.1, 1.3)]
    elif style < 0.7:  # Hollow.
        radii = np.r_[radii, radii[:0:-1] - 0.1]
        heights = np.r_[heights, heights[:0:-1] - height / 5]
    y_scale = rng.uniform(0.35, 1) if rng.random() < 0.4 else 1
    roundness = float(rng.choice([1, 1, 0.6, 0.3]))
    builder.add_lathe((0, 0, 0), radii, heights, roundness=roundness, y_scale=y_scale)

    builder.material = rng.integers(1, 3)
    if rng.random() < 0.35:
        angles = np.linspace(-1.6, 1.6, 6)
        x = radii[2] - 0.1 + rng.uniform(0.5, 0.9) * np.cos(angles)
        handle = np.c_[x, np.zeros_like(x), height * (0.5 + 0.33 * np.sin(angles))]
        builder.add_rod(handle, rng.uniform(0.07, 0.16))
    if rng.random() < 0.2:
        spout_tip = -rng.uniform(1.5, 2.3), 0, height * rng.uniform(0.8, 1.1)
        builder.add_rod([(-0.6, 0, 0.3 * height), spout_tip], (0.25, 0.12))


def _add_box_cluster(builder: MeshBuilder, rng: np.random.Generator) -> None:
    """Add one to five overlapping boxes and superellipsoids."""
    center = np.zeros(3)
    half_size = rng.uniform(0.3, 1, 3)
    is_axis_aligned = rng.random() < 0.6
    for _ in range(rng.integers(1, 6)):
        axes = np.eye(3) if is_axis_aligned else make_orthonormal_basis(*rng.normal(size=(2, 3)))
        roundness = float(rng.choice([0, 0.2, 0.5, 1]))
        mirrored = rng.random() < 0.4
        builder.add_box(center, half_size, roundness=roundness, axes=axes, mirrored=mirrored)
        center = center * rng.random() + axes @ (half_size * rng.uniform(-0.9, 0.9, 3))
        half_size = rng.uniform(0.12, 0.7, 3)
        builder.material = rng.integers(1, 4)


# The relative frequency of each category's generator.
LARGE_OBJECT_WEIGHTS = {
    furniture.add_chair: 36,
    furniture.add_sofa: 22,
    furniture.add_table: 11,
    furniture.add_cabinet: 6,
    furniture.add_display: 5,
    furniture.add_lamp: 4,
    _add_airplane: 6,
    _add_vehicle: 7,
    _add_tool: 3,
}
HANDHELD_OBJECT_WEIGHTS = {
    _add_toy_animal: 40,
    _add_vessel: 28,
    _add_box_cluster: 22,
    _add_tool: 10,
}


def generate_object(rng: np.random.Generator, *, handheld: bool) -> ColoredMesh:
    """Generate an object of a random category, at an arbitrary scale.

    Args:
        rng: Source of randomness.
        handheld: Use the categories that a robot can pick up, instead of furniture and vehicles.
    """
    categories = HANDHELD_OBJECT_WEIGHTS if handheld else LARGE_OBJECT_WEIGHTS
    weights = np.array(list(categories.values()))
    add_object = list(categories)[rng.choice(len(categories), p=weights / weights.sum())]
    builder = MeshBuilder()
    add_object(builder, rng)
    return ColoredMesh(builder.build(), sample_palette(rng))
