"""Procedural furniture, about 2 units wide, standing on z = 0 and facing -y.

Each `add_*` function samples one piece and adds its primitives to a `MeshBuilder`.
"""

import numpy as np

from vv_core.geometry import make_axis_rotation
from vv_sim.mesh_builder import MeshBuilder
from vv_sim.sampling import keep_or_zero


def _add_base(
    builder: MeshBuilder,
    half_width: float,
    half_depth: float,
    height: float,
    rng: np.random.Generator,
) -> None:
    """Add legs, runners, a column or side panels that support a top at `height`."""
    style = rng.random()
    square = rng.random() < 0.6
    radius = rng.uniform(0.03, 0.13) if square else rng.uniform(0.025, 0.08)
    x = half_width - radius - keep_or_zero(rng.uniform(0, 0.12), 0.4, rng)
    y = half_depth - radius
    if style < 0.62:  # Four legs, with optional aprons and stretchers.
        splay = keep_or_zero(rng.uniform(0, 0.2), 0.35, rng)
        radii = radius, radius * rng.choice([1, 1, 0.6])
        for side in (-1, 1):
            foot = x + splay / 2, side * (y + splay), 0
            builder.add_rod([(x, side * y, height), foot], radii, square=square, mirrored=True)
        for level in (height - 0.1, rng.uniform(0.15, 0.5) * height):
            half_height = rng.uniform(0.06, 0.13) if level > 0.6 * height else 0.6 * radius
            if rng.random() < 0.45:
                builder.add_box((x, 0, level), (0.6 * radius, y, half_height), mirrored=True)
                for side in [(), (0,), (-1, 1), (-1, 1)][rng.integers(4)]:
                    builder.add_box((0, side * y, level), (x, 0.6 * radius, half_height))
    elif style < 0.74:  # A cantilever, or closed runners.
        loop = [(x, y, height), (x, -y, height), (x, -y, 0), (x, y, 0), (x, y, height)]
        builder.add_rod(loop[: rng.choice([4, 5])], 0.7 * radius, square=square, mirrored=True)
        builder.add_rod([(x, y, 0), (-x, y, 0)], 0.7 * radius, square=square)
    elif style < 0.88:  # A column on a disk or a star.
        builder.add_rod([(0, 0, 0.15), (0, 0, height)], rng.uniform(0.06, 0.16))
        base_radius = min(half_width, half_depth)
        if rng.random() < 0.4:
            disk_radii = [base_radius * rng.uniform(0.5, 0.9), 0.1]
            builder.add_lathe((0, 0, 0), disk_radii, [0, rng.uniform(0.08, 0.3)])
            return
        for angle in np.linspace(0, 2 * np.pi, rng.integers(4, 6), endpoint=False):
            end = make_axis_rotation(2, angle + 0.8)[:2, 0] * base_radius
            builder.add_rod([(0, 0, 0.25), (*end, 0.12), (*end, 0)], 0.06)
    else:  # Side panels.
        builder.add_box((x, 0, height / 2), (radius, half_depth, height / 2), mirrored=True)


def add_chair(builder: MeshBuilder, rng: np.random.Generator) -> None:
    """Add a chair, a stool or a bench."""
    is_bench = rng.random() < 0.18
    half_width = rng.uniform(2, 4) if is_bench else rng.uniform(0.85, 1.2)
    half_depth = rng.uniform(0.8, 1.15)
    seat_height = rng.uniform(1.2, 2.1)
    seat_half_thickness = rng.uniform(0.04, 0.22)
    roundness = float(rng.choice([0, 0, 0.25, 0.45]))
    _add_base(builder, half_width, half_depth, seat_height, rng)
    back_height = rng.uniform(0.9, 2.5) * (0.7 if is_bench else 1)
    back_axes = make_axis_rotation(0, -rng.uniform(0, 0.3))
    radius = rng.uniform(0.04, 0.11)

    def get_back_point(x: float, height: float) -> np.ndarray:
        return (x, half_depth - radius, seat_height) + back_axes[:, 2] * height

    if rng.random() < (0.6 if is_bench else 0.45):
        _add_armrests(builder, half_width, half_depth, seat_height, radius, rng)
    if rng.random() > 0.07:  # A backrest: a panel, horizontal slats, or spindles.
        style = rng.random()
        back_bottom = keep_or_zero(rng.uniform(0.2, 0.6) * back_height, 0.45, rng)
        if back_bottom or style > 0.6 or rng.random() < 0.3:
            post = [get_back_point(half_width - radius, height) for height in (0, back_height)]
            builder.add_rod(post, radius, square=True, mirrored=True)
        if style < 0.6:
            builder.material = rng.integers(1, 3)
            half_size = (
                half_width * rng.uniform(0.85, 1),
                rng.uniform(0.04, 0.2),
                (back_height - back_bottom) / 2,
            )
            center = get_back_point(0, (back_height + back_bottom) / 2)
            builder.add_box(center, half_size, roundness=roundness, axes=back_axes)
        else:
            slat_count = rng.integers(2, 6) if style < 0.8 else 2
            for level in np.linspace(max(back_bottom, 0.25), back_height - 0.1, slat_count):
                half_size = half_width, 0.6 * radius, rng.uniform(0.07, 0.16)
                builder.add_box(get_back_point(0, level), half_size, axes=back_axes)
            if style > 0.8:
                for x in np.linspace(-half_width, half_width, rng.integers(3, 9))[1:-1]:
                    spindle = [get_back_point(x, back_bottom), get_back_point(x, back_height)]
                    builder.add_rod(spindle, 0.7 * radius, square=True)
    builder.material = rng.integers(1, 3)
    builder.add_box(
        (0, 0, seat_height + seat_half_thickness / 2),
        (half_width, half_depth, seat_half_thickness),
        roundness=roundness,
    )


def _add_armrests(
    builder: MeshBuilder,
    half_width: float,
    half_depth: float,
    seat_height: float,
    radius: float,
    rng: np.random.Generator,
) -> None:
    """Add a chair's two armrests, on panels or on posts of about `radius`."""
    height = rng.uniform(0.6, 1.0)
    half_size = rng.uniform(0.04, 0.14), half_depth * rng.uniform(0.8, 1), rng.uniform(0.035, 0.09)
    builder.add_box((half_width, 0.05, seat_height + height), half_size, mirrored=True)
    if rng.random() < 0.25:
        half_size = radius, half_depth * 0.9, height / 2
        builder.add_box((half_width, 0, seat_height + height / 2), half_size, mirrored=True)
    else:
        bottom = half_width, -half_depth * rng.uniform(0.4, 0.9), seat_height
        top = half_width, -half_depth * 0.8, seat_height + height
        builder.add_rod([bottom, top], 0.8 * radius, mirrored=True)


def add_sofa(builder: MeshBuilder, rng: np.random.Generator) -> None:
    """Add a sofa or an armchair."""
    seat_count = int(rng.choice([1, 1, 2, 3]))
    half_width = rng.uniform(0.55, 0.85) * seat_count + 0.3
    half_depth = rng.uniform(0.85, 1.15)
    leg_height = keep_or_zero(rng.uniform(0, 0.45), 0.75, rng)
    seat_height = rng.uniform(0.75, 1.1)
    back_height = rng.uniform(1.5, 2.1)
    armchair_extra_height = rng.uniform(0, 0.7)
    if seat_count == 1:
        back_height += armchair_extra_height
    roundness = float(rng.choice([0, 0.2, 0.4]))
    arm_half_width = rng.uniform(0.08, 0.28)
    back_half_depth = rng.uniform(0.12, 0.32)
    arm_height = seat_height + rng.uniform(0.25, 0.65)

    builder.add_box(  # The frame.
        (0, 0, (leg_height + seat_height - 0.2) / 2),
        (half_width - arm_half_width / 2, half_depth, (seat_height - 0.2 - leg_height) / 2 + 0.03),
    )
    back_half_width = half_width - arm_half_width * rng.random()
    back_tilt = keep_or_zero(rng.uniform(0, 0.25), 0.6, rng)
    builder.add_box(
        (0, half_depth - back_half_depth, (back_height + leg_height) / 2),
        (back_half_width, back_half_depth, (back_height - leg_height) / 2),
        roundness=roundness,
        axes=make_axis_rotation(0, -back_tilt),
    )
    if rng.random() < 0.85:  # Arms.
        half_size = arm_half_width, half_depth * rng.uniform(0.9, 1), (arm_height - leg_height) / 2
        center = half_width - arm_half_width, 0, half_size[2] + leg_height
        builder.add_box(center, half_size, roundness=roundness, mirrored=True)
        if rng.random() < 0.3:  # Rolled arms.
            points = [
                (half_width - arm_half_width / 2, y, arm_height - 0.1)
                for y in (-half_depth, half_depth - back_half_depth)
            ]
            builder.add_rod(points, arm_half_width + 0.07, mirrored=True)

    builder.material = rng.integers(1, 3)
    seat_half_width = (half_width - 2 * arm_half_width) / seat_count
    cushion_half_depth = rng.uniform(-0.1, 0.22)
    for x in (2 * np.arange(seat_count) - seat_count + 1) * seat_half_width:
        builder.add_box(
            (x, -back_half_depth, seat_height - 0.15),
            (seat_half_width, half_depth - back_half_depth, 0.17),
            roundness=roundness + 0.1,
        )
        if cushion_half_depth > 0.08:
            builder.add_box(
                (x, half_depth - 2 * back_half_depth, (back_height + seat_height) / 2),
                (seat_half_width, cushion_half_depth, (back_height - seat_height) / 1.9),
                roundness=roundness + 0.15,
                axes=make_axis_rotation(0, -0.2),
            )
    if rng.random() < 0.12 and seat_count > 1:  # A chaise longue.
        builder.add_box(
            (half_width - seat_half_width, -1.5 * half_depth, (leg_height + seat_height) / 2),
            (seat_half_width, 0.7 * half_depth, (seat_height - leg_height) / 2),
        )

    builder.material = 3
    for y in (0.15 - half_depth, half_depth - 0.15):
        leg = [(half_width - 0.2, y, 0), (half_width - 0.2, y, leg_height + 0.1)]
        builder.add_rod(leg, rng.uniform(0.04, 0.1), mirrored=True)


def add_table(builder: MeshBuilder, rng: np.random.Generator) -> None:
    """Add a table or a desk."""
    is_round = rng.random() < 0.2
    half_width = 1.0 if is_round else rng.uniform(1, 2.3)
    height = rng.uniform(0.7, 2)
    half_thickness = rng.uniform(0.02, 0.1)
    if is_round:
        _add_base(builder, 0.7, 0.7, height, rng)
    else:
        _add_base(builder, half_width, 1, height, rng)
        if rng.random() < 0.25:  # A shelf.
            center = 0, 0, height * rng.uniform(0.2, 0.6)
            builder.add_box(center, (half_width - 0.1, 0.9, half_thickness))
        elif rng.random() < 0.25:  # Drawer units.
            builder.add_box(
                (half_width - 0.5, 0, 0.55 * height),
                (0.5, 0.95, 0.45 * height),
                mirrored=rng.random() < 0.5,
            )
    builder.material = rng.integers(1, 3)
    builder.add_lathe(
        (0, 0, height),
        [half_width, half_width],
        [0, 2 * half_thickness],
        roundness=1.0 if is_round else 0.0,
        y_scale=1 / half_width,
    )


def add_cabinet(builder: MeshBuilder, rng: np.random.Generator) -> None:
    """Add a cupboard, a loudspeaker or open shelves."""
    half_width = 1.0
    half_depth = rng.uniform(0.25, 1)
    half_height = rng.uniform(0.35, 2.2)
    if rng.random() < 0.25:  # Open shelves.
        side_half_size = 0.04, half_depth, half_height
        builder.add_box((half_width, 0, half_height), side_half_size, mirrored=True)
        builder.add_box((0, half_depth, half_height), (half_width, 0.03, half_height))
        for level in np.linspace(0, 2 * half_height, rng.integers(3, 7)):
            builder.add_box((0, 0, level), (half_width, half_depth, 0.04))
        return
    builder.add_box(
        (0, 0, half_height + 0.15),
        (half_width, half_depth, half_height),
        roundness=float(rng.choice([0, 0, 0.15])),
    )
    if rng.random() < 0.35:
        _add_base(builder, half_width, half_depth, 0.2, rng)
    builder.material = rng.integers(1, 3)
    panel_count = rng.integers(1, 5)
    for level in (2 * np.arange(panel_count) + 1) * half_height / panel_count + 0.15:
        builder.add_box(
            (0, -half_depth, level),
            (half_width * 0.9, 0.03, half_height / panel_count * 0.9),
            roundness=float(rng.choice([0, 0, 1])),
        )


def add_display(builder: MeshBuilder, rng: np.random.Generator) -> None:
    """Add a monitor on a stand, or a phone."""
    is_phone = rng.random() < 0.35
    if is_phone:
        half_width = rng.uniform(0.45, 0.6)
        half_height = 1.0
        half_depth = rng.uniform(0.04, 0.16)
        stand_height = 0.0
    else:
        half_width = 1.0
        half_height = rng.uniform(0.55, 0.8)
        half_depth = rng.uniform(0.03, 0.15)
        stand_height = rng.uniform(0.05, 0.5)
    builder.add_box(
        (0, 0, stand_height + half_height),
        (half_width, half_depth, half_height),
        roundness=keep_or_zero(0.2, 0.4, rng),
    )
    if not is_phone:
        builder.add_box((0, half_depth, stand_height), (rng.uniform(0.06, 0.3), 0.05, stand_height))
        base_radius = rng.uniform(0.3, 0.6)
        builder.add_lathe(
            (0, 0, 0),
            [base_radius, base_radius],
            [0, 0.05],
            roundness=rng.random(),
            y_scale=rng.uniform(0.5, 1),
        )
    builder.material = 2
    builder.add_box(
        (0, -half_depth, stand_height + half_height), (0.88 * half_width, 0.005, 0.88 * half_height)
    )


def add_lamp(builder: MeshBuilder, rng: np.random.Generator) -> None:
    """Add a floor lamp or a desk lamp."""
    height = rng.uniform(1.5, 7)
    overhang = keep_or_zero(rng.uniform(0.5, 1.5), 0.3, rng)
    shade_radius = rng.uniform(0.5, 1.2)
    base_radii = [rng.uniform(0.4, 0.8), rng.uniform(0.1, 0.6)]
    builder.add_lathe((0, 0, 0), base_radii, [0, rng.uniform(0.08, 0.4)])
    stem = [(0, 0, 0), (0, overhang / 2, 0.6 * height), (0, -overhang, height + 0.5)]
    builder.add_rod(stem, rng.uniform(0.04, 0.1))
    if not overhang and rng.random() < 0.4:
        builder.add_lathe((0, 0, 0), rng.uniform(0.1, 0.6, 5), np.linspace(0, height, 5))
    builder.material = 2
    taper = rng.uniform(0.3, 1)
    builder.add_lathe(
        (0, -overhang, height),
        np.array([taper - 0.05, 0.95, 1, taper]) * shade_radius,
        np.array([0.95, 0, 0, 1]) * rng.uniform(0.7, 1.6),
    )
