"""Draw the point cloud and the solid hands and heads in a viser scene."""

from collections.abc import Collection
from typing import Any

import numpy as np
import viser

from vv_hand_pose.drawing import SIDE_COLORS
from vv_viewer.layers import Layer
from vv_viewer.screen import VERTICAL_FOV
from vv_viewer.snapshot import Snapshot
from vv_viewer.solids import HAND_FACES, compute_hand_vertices, load_head_mesh

CLOUD_NAME = f"{Layer.CLOUD.path}/points"
HEAD_COLOR = (176, 200, 232)
# Meters, in the depth image's optical frame.
INITIAL_POSITION = (-0.08, -0.1, -0.3)
INITIAL_TARGET = (-0.17, 0.08, 0.9)
KEY_LIGHT_POSITION = (-0.6, -1.0, -1.0)
FILL_LIGHT_POSITION = (1.0, 0.2, -0.4)


def configure_scene(server: viser.ViserServer) -> None:
    """Set the lights and the initial view of a scene in the depth image's optical frame."""
    scene = server.scene
    scene.set_up_direction("-y")
    # Shadows and an environment map are slow on a phone, and without a GPU.
    scene.configure_environment_map(None)
    scene.configure_default_lights(False, cast_shadow=False)
    scene.add_light_ambient("/ambient_light", intensity=0.7)
    scene.add_light_directional("/key_light", intensity=2.2, position=KEY_LIGHT_POSITION)
    scene.add_light_directional("/fill_light", intensity=0.7, position=FILL_LIGHT_POSITION)
    camera = server.initial_camera
    camera.position, camera.up, camera.look_at = INITIAL_POSITION, (0, -1, 0), INITIAL_TARGET
    camera.fov = VERTICAL_FOV


class SnapshotScene:
    """The scene nodes of the latest snapshot. A mesh's faces are sent once for each track."""

    def __init__(self, scene: viser.SceneApi) -> None:
        """Draw into `scene`."""
        self._scene = scene
        self._meshes: dict[str, Any] = {}

    def draw_snapshot(self, snapshot: Snapshot, layers: Collection[Layer]) -> None:
        """Replace the cloud, the hands and the heads."""
        self._draw_cloud(snapshot, layers)
        previous_meshes, self._meshes = self._meshes, {}
        for index, hand in enumerate(snapshot.hands):
            name = f"{Layer.HANDS.path}/{hand.side}{index}"
            vertices = compute_hand_vertices(hand)
            self._meshes[name] = previous_meshes.pop(name, None) or self._scene.add_mesh_simple(
                name, vertices, HAND_FACES, color=SIDE_COLORS[hand.side]
            )
            self._meshes[name].vertices = vertices
        for index, head in enumerate(snapshot.heads):
            name = f"{Layer.HEADS.path}/head{index}"
            self._meshes[name] = previous_meshes.pop(name, None) or self._scene.add_mesh_simple(
                name, *load_head_mesh(), color=HEAD_COLOR
            )
            self._meshes[name].position = head.position
            self._meshes[name].wxyz = np.roll(head.orientation, 1)
        for mesh in previous_meshes.values():
            mesh.remove()

    def _draw_cloud(self, snapshot: Snapshot, layers: Collection[Layer]) -> None:
        if snapshot.frame and Layer.CLOUD in layers:
            points, colors, point_size = snapshot.compute_cloud(layers)
            if len(points):
                self._scene.add_point_cloud(
                    CLOUD_NAME, points, colors, point_size=point_size, point_shading="flat"
                )
                return
        if cloud := self._scene.get_handle_by_name(CLOUD_NAME):
            cloud.remove()
