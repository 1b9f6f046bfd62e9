"""Masks over the mouth and the nose, draped on a posed person's face."""

import numpy as np
from scipy.ndimage import gaussian_filter, grey_dilation

from vv_sim.mesh import Mesh, Part, make_tube_faces
from vv_sim.person import PosedPerson

ROW_COUNT, COLUMN_COUNT = 9, 15
AXIS_DEPTH = 0.085  # Meters from the eyes back to the vertical axis of the head.


def make_face_mask(person: PosedPerson, rng: np.random.Generator) -> Mesh:
    """Return a cloth, cup-shaped or flat mask in the world frame. Some return no depth."""
    local = (person.mesh.vertices - person.face_origin) @ person.face_axes + (AXIS_DEPTH, 0, 0)
    top, bottom = rng.uniform(-0.035, -0.008), rng.uniform(-0.135, -0.095)
    half_angle = rng.uniform(0.6, 1.35)
    x, y, z = local[person.mesh.parts == Part.HEAD.value].T
    rows = np.rint((z - top) / (bottom - top) * (ROW_COUNT - 1)).astype(int)
    columns = np.rint((np.arctan2(y, x) / half_angle + 1) / 2 * (COLUMN_COUNT - 1)).astype(int)
    is_covered = (rows >= 0) & (rows < ROW_COUNT) & (columns >= 0) & (columns < COLUMN_COUNT)
    radii = np.full((ROW_COUNT, COLUMN_COUNT), 0.05)
    face_radii = np.hypot(x, y).clip(0, 0.135)
    np.maximum.at(radii, (rows[is_covered], columns[is_covered]), face_radii[is_covered])
    draped = gaussian_filter(grey_dilation(radii, 3), rng.uniform(0.8, 2.2), mode="nearest")
    radii = np.maximum(draped, radii) + rng.uniform(0.001, 0.005)

    down, across = np.meshgrid(
        np.linspace(0, 1, ROW_COUNT), np.linspace(-1, 1, COLUMN_COUNT), indexing="ij"
    )
    bulge = (np.sin(np.pi * down).clip(0) * (1 - np.abs(across) ** rng.uniform(1, 3))) ** 0.8
    radii += bulge * max(rng.uniform(-0.012, 0.028), 0)
    radii += rng.normal(0, rng.uniform(0, 0.002), (ROW_COUNT, 1))  # Pleats.
    x = radii * np.cos(across * half_angle)
    if rng.random() < 0.2:  # Stiff and nearly flat.
        x += (x.max() - x) * rng.uniform(0.4, 1)
    z = top + down * (bottom - top) - rng.uniform(0, 0.02) * across**2 * (1 - 2 * down)
    vertices = np.stack([x - AXIS_DEPTH, radii * np.sin(across * half_angle), z], -1).reshape(-1, 3)
    faces = make_tube_faces(ROW_COUNT, COLUMN_COUNT)
    faces = faces[np.ptp(faces % COLUMN_COUNT, axis=1) <= 1]  # Open the tube at the back.
    parts = np.full(len(vertices), Part.DARK if rng.random() < 0.15 else Part.HEAD, np.uint8)
    return Mesh(vertices, faces, parts).transform(person.face_axes, person.face_origin)
