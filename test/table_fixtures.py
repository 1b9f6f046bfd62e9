"""A simulated table with touching, stacked and open objects."""

import numpy as np
import trimesh

from recon3d import View
from vv_core.camera import Camera
from vv_sim.tabletop import Tabletop, make_kitchen_objects
from vv_sim.turntable import make_orbit_pose

CAMERA = Camera.from_focal_length(320, 240, 340)
OBJECTS = make_kitchen_objects()
BOX_INDEX, CAN_INDEX, CUBE_INDEX, BOWL_INDEX, BOTTLE_INDEX = range(5)
TRUE_MESHES = [trimesh.Trimesh(item.mesh.vertices, item.mesh.faces) for item in OBJECTS]
TRUE_CENTERS = np.array([mesh.bounds.mean(0) for mesh in TRUE_MESHES])


def render_table(azimuth=0.0, objects=OBJECTS):
    """Render a posed view from `azimuth` radians beside the table's front."""
    pose = make_orbit_pose(np.array([0, 0, 0.04]), azimuth - np.pi / 2, 0.7, 0.65)
    rgb, depth = Tabletop(objects).render_rgbd(CAMERA, pose, None, np.random.default_rng(0))
    return View(rgb, CAMERA, pose, depth=depth)
