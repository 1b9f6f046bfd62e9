"""RGB-D views of a table with objects on it."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from vv_core.camera import Camera
from vv_core.geometry import make_axis_rotation
from vv_sim import props
from vv_sim.mesh import render_depth
from vv_sim.mesh_builder import MeshBuilder
from vv_sim.sensors import Sensor
from vv_sim.shading import compute_shading
from vv_sim.things import ColoredMesh
from vv_sim.turntable import make_orbit_pose

TABLE_HALF_SIZE = 0.4  # Meters.
TABLE_THICKNESS = 0.03  # Meters.
FLOOR_HEIGHT = -0.7  # Meters.
BACKGROUND_COLOR = (150.0, 130, 110)
PLACEMENT_STEP = 0.005  # Meters.
MAX_GAP = 0.05  # Meters between the bounding rectangles of neighbors.


@dataclass(frozen=True)
class Tabletop:
    """Objects on a square table, whose top is centered on the origin of a z-up world frame."""

    objects: Sequence[ColoredMesh]

    def render_rgbd(
        self, camera: Camera, pose: np.ndarray, sensor: Sensor | None, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray]:
        """Render the scene.

        Args:
            camera: Intrinsics and image size.
            pose: (4, 4) transform from the optical frame to the world frame.
            sensor: The depth noise; None for exact depth.
            rng: Source of the lighting and the noise.

        Returns:
            The (H, W, 3) uint8 RGB image, and (H, W) uint16 depth in millimeters.
        """
        depth, albedo, _ = self.render_surfaces(camera, pose)
        rgb = (albedo * compute_shading(depth, camera, rng)[..., None]).clip(0, 255)
        if sensor:
            depth_mm = sensor.measure_depth(depth, np.zeros(depth.shape, bool), camera.fx, rng)
        else:
            depth_mm = np.rint(1000 * depth).astype(np.uint16)
        return rgb.astype(np.uint8), depth_mm

    def render_surfaces(
        self, camera: Camera, pose: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return exact (H, W) depth in meters, (H, W, 3) albedo, and (H, W) object index or -1."""
        axes, position = pose[:3, :3].copy(), pose[:3, 3].copy()
        side = TABLE_HALF_SIZE
        table = props.make_box((-side, -side, -TABLE_THICKNESS), (side, side, 0))
        floor = props.make_box((-3, -3, FLOOR_HEIGHT - 0.1), (3, 3, FLOOR_HEIGHT))
        depth, _ = render_depth([table, floor], camera, axes, position)
        albedo = np.full((*depth.shape, 3), BACKGROUND_COLOR, np.float32)
        object_indices = np.full(depth.shape, -1)
        for index, colored_mesh in enumerate(self.objects):
            object_depth, materials = render_depth([colored_mesh.mesh], camera, axes, position)
            pixels = np.flatnonzero((object_depth > 0) & ((object_depth < depth) | (depth == 0)))
            depth.flat[pixels] = object_depth.take(pixels)
            albedo.reshape(-1, 3)[pixels] = colored_mesh.palette[materials.take(pixels)]
            object_indices.flat[pixels] = index
        return depth, albedo, object_indices


def arrange_objects(objects: Sequence[ColoredMesh], rng: np.random.Generator) -> Tabletop:
    """Stand the objects at random angles around the table's center, up to MAX_GAP apart."""
    placed: list[ColoredMesh] = []
    rectangles = np.zeros((0, 2, 2))  # The lower and upper corner of each placed footprint.
    for colored_mesh in objects:
        mesh = colored_mesh.mesh.transform(make_axis_rotation(2, rng.uniform(0, 7)), np.zeros(3))
        bounds = np.array([mesh.vertices.min(0), mesh.vertices.max(0)])
        direction = make_axis_rotation(2, rng.uniform(0, 7))[:2, 0]
        gap = MAX_GAP * rng.random() ** 2
        offset = -bounds[:, :2].mean(0)
        while True:
            lower, upper = bounds[:, :2] + offset
            overlaps = (lower - gap < rectangles[:, 1]) & (upper + gap > rectangles[:, 0])
            if not overlaps.all(1).any():
                break
            offset += PLACEMENT_STEP * direction
        rectangles = np.r_[rectangles, [[lower, upper]]]
        moved = mesh.transform(np.eye(3), np.r_[offset, -bounds[0, 2]])
        placed.append(ColoredMesh(moved, colored_mesh.palette))
    return Tabletop(placed)


def sample_arc_poses(view_count: int, rng: np.random.Generator) -> list[np.ndarray]:
    """Sample (4, 4) poses along an arc of 40 to 70 degrees around the table's center."""
    azimuths = rng.uniform(0, 7) + np.radians(rng.uniform(40, 70)) * np.linspace(0, 1, view_count)
    elevations = np.linspace(rng.uniform(0.4, 0.9), rng.uniform(0.4, 0.9), view_count)
    distance = rng.uniform(0.65, 0.9)
    return [
        make_orbit_pose(np.array([0, 0, 0.05]), azimuth, elevation, distance)
        for azimuth, elevation in zip(azimuths, elevations, strict=True)
    ]


def make_kitchen_objects() -> list[ColoredMesh]:
    """Return a box, a can that touches it, a cube stacked on the box, a bowl and a bottle."""
    box, can, cube, bowl, bottle = builders = [MeshBuilder() for _ in range(5)]
    box.add_box((-0.06, 0.08, 0.04), (0.06, 0.045, 0.04))
    can.add_lathe((0.036, 0.07, 0), (0.036, 0.036), (0, 0.11))
    cube.add_box((-0.075, 0.085, 0.105), (0.025, 0.025, 0.025))
    bowl.add_lathe((-0.08, -0.09, 0), (0.035, 0.07, 0.066, 0.032), (0, 0.055, 0.055, 0.005))
    bottle.add_lathe((0.14, -0.03, 0), (0.033, 0.033, 0.014, 0.014), (0, 0.11, 0.15, 0.18))
    colors = [(220, 60, 40), (50, 90, 220), (240, 220, 60), (230, 230, 230), (60, 180, 80)]
    return [
        ColoredMesh(builder.build(), np.full((256, 3), color, float))
        for builder, color in zip(builders, colors, strict=True)
    ]
