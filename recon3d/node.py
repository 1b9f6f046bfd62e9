"""The `recon` node."""

from pathlib import Path
from typing import Any

import numpy as np
from builtin_interfaces.msg import Duration
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header
from visualization_msgs.msg import Marker, MarkerArray

from recon3d.inputs import ViewSynchronizer
from recon3d.keyframes import KeyframeBuffer
from recon3d.reconstructor import Reconstructor
from recon3d.scan_node import ScanNode, make_z_up_transform
from recon3d.settings import UP_AXES, ReconSettings, ShapeSettings
from recon3d.shape import GRID_SIZE, Box, Shape
from recon3d.views import View
from vv_core.errors import InputError
from vv_core.inference import Runtime
from vv_core.settings import select_settings
from vv_ros import convert
from vv_ros.node import LATCHED_QOS

SHAPE_COLOR = (255, 170, 60)  # RGB.
LIVE_PARAMETERS = ("threshold", "min_angle", "folder", "format")


class ReconNode(ScanNode):
    """Reconstructs the shape of the object in a box."""

    def __init__(self, **node_options: Any) -> None:
        """Load the models and create the outputs; `node_options` go to rclpy's Node."""
        super().__init__("recon", **node_options)
        self._voxel_publisher = self.create_publisher(PointCloud2, "recon/voxels", LATCHED_QOS)
        self._cube_publisher = self.create_publisher(MarkerArray, "recon/cubes", LATCHED_QOS)
        self._mesh_publisher = self.create_publisher(MarkerArray, "recon/mesh", LATCHED_QOS)
        self.start_worker(ReconSettings, LIVE_PARAMETERS)

    def load_models(self) -> Runtime:
        """Create the reconstructor and an empty keyframe buffer."""
        settings = self.settings
        self._reconstructor = Reconstructor(**select_settings(settings, ShapeSettings))

        # The reconstruction needs z up, so it runs in a frame that is rotated about x.
        self._quarter_turn_count = UP_AXES.index(settings.up)
        z_up_rotation = make_z_up_transform(settings.up)[:3, :3]
        box_center = np.array([settings.box_x, settings.box_y, settings.box_z])
        self._world_box = Box.from_center(box_center, settings.box_size)
        z_up_box = Box.from_center(z_up_rotation @ box_center, settings.box_size)
        self._keyframe_buffer = KeyframeBuffer(
            self._reconstructor, z_up_box, settings.max_views, settings.min_angle
        )
        self._published_shape = self._get_world_shape()
        return self._reconstructor.runtime

    def create_synchronizer(self) -> ViewSynchronizer:
        """Subscribe to the color, the pose, the mask and, with `use_depth`, the depth."""
        return ViewSynchronizer(self, self.settings.world_frame, use_depth=self.settings.use_depth)

    def add_view(self, view: View, header: Header, *, force: bool) -> str:
        """Pass a view to the keyframe buffer."""
        self._keyframe_buffer.min_angle = self.settings.min_angle
        return self._keyframe_buffer.add_view(view, force=force)

    def reset_views(self) -> None:
        """Drop all keyframes."""
        self._keyframe_buffer.reset()

    def get_result(self) -> object:
        """Return the current shape."""
        return self._keyframe_buffer.shape

    def save_result(self, directory: Path, timestamp: str) -> Path:
        """Write the shape to a new file in `directory`."""
        if not self._published_shape.occupancy.any():
            raise InputError("there is no shape yet: no voxel is occupied")
        path = directory / f"shape_{timestamp}.{self.settings.format}"
        self._published_shape.save(path)
        return path

    def get_result_values(self) -> dict[str, object]:
        """Return the numbers of kept views and of occupied voxels."""
        return {
            "views": len(self._keyframe_buffer.keyframes),
            "voxels": int(self._published_shape.occupancy.sum()),
        }

    def _get_world_shape(self) -> Shape:
        """Return the current shape, rotated from the z-up frame back to `world_frame`."""
        shape = self._keyframe_buffer.shape
        probabilities = np.rot90(shape.probabilities, -self._quarter_turn_count, (1, 2))
        return Shape(probabilities, self._world_box, self.settings.threshold)

    def publish_result(self, header: Header) -> None:
        """Publish the shape as voxels, cubes and a mesh."""
        shape = self._get_world_shape()
        self._published_shape = shape
        occupancy = shape.occupancy
        voxel_centers = shape.box.get_voxel_centers(np.argwhere(occupancy))
        self._voxel_publisher.publish(
            convert.make_point_cloud_msg(
                header, voxel_centers, "probability", shape.probabilities[occupancy]
            )
        )
        cube_marker, mesh_marker = make_shape_markers(shape, header)
        self._cube_publisher.publish(MarkerArray(markers=[cube_marker]))
        self._mesh_publisher.publish(MarkerArray(markers=[mesh_marker]))


def make_shape_markers(shape: Shape, header: Header) -> list[Marker]:
    """Create the markers that display a shape.

    Args:
        shape: The shape, in the frame of `header`.
        header: The header of both markers.

    Returns:
        A CUBE_LIST of the boundary voxels and a TRIANGLE_LIST of the surface, or two DELETE
        markers if no voxel is occupied.
    """
    occupancy = shape.occupancy
    if not occupancy.any():
        return convert.make_delete_markers(header, ["cubes", "mesh"], 0, 1)
    padded = np.pad(occupancy, 1)
    neighbors = [np.roll(padded, shift, axis) for shift in (-1, 1) for axis in range(3)]
    is_interior = np.all(neighbors, 0)
    cube_centers = shape.box.get_voxel_centers(np.argwhere(padded & ~is_interior) - 1)
    voxel_size = shape.box.size / GRID_SIZE
    triangle_vertices = shape.mesh().triangles.reshape(-1, 3)
    markers = [
        convert.make_marker(
            header, ("cubes", 0), Marker.CUBE_LIST, cube_centers, voxel_size, SHAPE_COLOR
        ),
        convert.make_marker(
            header, ("mesh", 0), Marker.TRIANGLE_LIST, triangle_vertices, 1.0, SHAPE_COLOR
        ),
    ]
    for marker in markers:
        marker.lifetime = Duration()  # Zero: the marker stays until it is replaced.
    return markers
