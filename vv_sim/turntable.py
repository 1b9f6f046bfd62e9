"""RGB-D views of one object from cameras that orbit it."""

from dataclasses import dataclass

import cv2
import numpy as np

from vv_core.camera import Camera
from vv_core.geometry import make_axis_rotation, make_look_at_rotation, make_transform
from vv_sim import props
from vv_sim.mesh import Mesh, render_depth
from vv_sim.scene import UP
from vv_sim.shading import compute_shading
from vv_sim.things import ColoredMesh


def normalize_object(colored_mesh: ColoredMesh, linear: np.ndarray, size: float) -> ColoredMesh:
    """Transform an object, then center its bounding box on the origin and rescale it.

    Args:
        colored_mesh: The object.
        linear: (3, 3) rotation or stretch, which is applied first.
        size: Longest side of the resulting bounding box, in meters.
    """
    mesh = colored_mesh.mesh.transform(linear, np.zeros(3))
    coordinates = np.ascontiguousarray(mesh.vertices.T)  # Contiguous rows reduce faster.
    min_corner = coordinates.min(1)
    max_corner = coordinates.max(1)
    scale = size / (max_corner - min_corner).max()
    mesh = mesh.transform(scale * np.eye(3), -scale * (min_corner + max_corner) / 2)
    return ColoredMesh(mesh, colored_mesh.palette)


def make_orbit_pose(
    center: np.ndarray, azimuth: float, elevation: float, distance: float
) -> np.ndarray:
    """Return the pose of an upright camera that looks at `center`.

    Args:
        center: (3,) point in the world frame, in meters.
        azimuth: Angle about z from the x axis, in radians.
        elevation: Angle above the horizontal plane, in radians.
        distance: From `center` to the camera, in meters.

    Returns:
        (4, 4) transform from the optical frame to the world frame.
    """
    direction = make_axis_rotation(2, azimuth) @ make_axis_rotation(1, -elevation)[:, 0]
    return make_transform(make_look_at_rotation(-direction, UP), center + distance * direction)


@dataclass(frozen=True)
class Turntable:
    """An object in the world frame, optionally standing on a table."""

    colored_mesh: ColoredMesh
    has_table: bool = False

    def render_rgbd(
        self, camera: Camera, pose: np.ndarray, rng: np.random.Generator
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Render the object in front of a random background. The table appears only in depth.

        Args:
            camera: Intrinsics and image size.
            pose: (4, 4) transform from the optical frame to the world frame.
            rng: Source of the background and the lighting.

        Returns:
            The (H, W, 3) uint8 RGB image, the object's (H, W) bool mask, and (H, W) noise-free
            depth in meters.
        """
        meshes = [self.colored_mesh.mesh]
        if self.has_table:
            table_height = float(self.colored_mesh.mesh.vertices[:, 2].min())
            table = props.make_box((-2, -2, table_height - 0.1), (2, 2, table_height))
            meshes.append(Mesh(table.vertices, table.faces, np.zeros_like(table.parts)))
        depth, materials = render_depth(meshes, camera, pose[:3, :3].copy(), pose[:3, 3].copy())
        mask = materials > 0
        background = rng.uniform(30, 220, 3) + rng.normal(0, rng.uniform(0, 30), (5, 5, 3))
        rgb = cv2.resize(background.astype(np.float32), (camera.width, camera.height))
        x, y, width, height = cv2.boundingRect(mask.view(np.uint8))
        if width:
            roi = np.s_[y : y + height, x : x + width]
            shading = compute_shading(depth[roi], camera, rng)[..., None].astype(np.float32)
            albedo = self.colored_mesh.palette.astype(np.float32).take(materials[roi], 0)
            np.copyto(rgb[roi], albedo * shading, where=mask[roi][..., None])
        return rgb.clip(0, 255).astype(np.uint8), mask, depth
