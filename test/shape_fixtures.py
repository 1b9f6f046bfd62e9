"""A simulated boot on a table, its ground-truth voxels, and views of it."""

import cv2
import numpy as np

from recon3d import Box, View
from recon3d.shape import GRID_SIZE
from vv_core.camera import Camera
from vv_sim.mesh_builder import MeshBuilder
from vv_sim.things import ColoredMesh
from vv_sim.turntable import Turntable, make_orbit_pose, normalize_object
from vv_sim.voxels import voxelize

CAMERA = Camera.from_focal_length(240, 180, 260)
BOX = Box.from_center(np.zeros(3), 0.2)
FIRST_FILE_NUMBER = 8  # The names cross from 9 to 10, where text order differs from numeric order.


def _make_boot():
    builder = MeshBuilder()
    builder.add_box((0, 0, 0.3), (1, 0.45, 0.3), roundness=0.3)
    builder.add_box((0.6, 0, 0.8), (0.4, 0.4, 0.8), roundness=0.5)
    red_palette = np.full((256, 3), (250.0, 20, 20))
    return normalize_object(ColoredMesh(builder.build(), red_palette), np.eye(3), BOX.size)


BOOT = _make_boot()
# Out of every camera's view, so that only the table is rendered.
REMOVED_BOOT = ColoredMesh(BOOT.mesh.transform(np.eye(3), (9, 9, 0)), BOOT.palette)
GROUND_TRUTH = voxelize(BOOT.mesh, BOX.origin, BOX.size, GRID_SIZE)


def render_view(index, *, with_mask=True, with_depth=False, colored_mesh=BOOT):
    """Render view number `index` of an orbit whose consecutive views are 2.4 rad apart."""
    azimuth = 0.5 + 2.4 * index
    elevation = 0.4 + 0.1 * (index % 4)
    pose = make_orbit_pose(np.array([0.01, 0, -0.02]), azimuth, elevation, 0.6)
    scene = Turntable(colored_mesh, has_table=True)
    rgb, mask, depth = scene.render_rgbd(CAMERA, pose, np.random.default_rng(2))
    depth_mm = (depth * 1000).round().astype(np.uint16)
    return View(rgb, CAMERA, pose, mask if with_mask else None, depth_mm if with_depth else None)


def write_views(directory, views):
    """Write masked views of BOOT as a labeled views directory, and return `directory`."""
    for subdirectory in ("color", "depth"):
        (directory / subdirectory).mkdir(parents=True)
    for file_number, view in enumerate(views, FIRST_FILE_NUMBER):
        bgra = np.dstack([view.rgb[..., ::-1], view.mask * np.uint8(255)])
        cv2.imwrite(str(directory / "color" / f"{file_number}.png"), bgra)
        if view.depth is not None:
            cv2.imwrite(str(directory / "depth" / f"{file_number}.png"), view.depth)
    np.savez(
        directory / "views.npz",
        intrinsics=[CAMERA.matrix] * len(views),
        camera_pose=[view.pose for view in views],
        box_origin=BOX.origin,
        box_size=BOX.size,
    )
    np.savez(directory / "labels.npz", occupancy=GROUND_TRUTH)
    return directory
