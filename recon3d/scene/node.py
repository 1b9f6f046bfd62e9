"""The `objects` node."""

import math
import time
from dataclasses import replace
from pathlib import Path
from typing import Any

from std_msgs.msg import Header

from recon3d.inputs import ViewSynchronizer
from recon3d.scan_node import ScanNode
from recon3d.scene.outputs import ObjectPublisher
from recon3d.scene.scanner import ObjectScanner
from recon3d.scene.solid import SceneObject
from recon3d.settings import ObjectNodeSettings, ObjectSettings
from recon3d.views import View
from vv_core.errors import InputError
from vv_core.frames import stamp_to_seconds
from vv_core.inference import Runtime
from vv_core.settings import select_settings

LIVE_PARAMETERS = ("period", "folder", "format")


class ObjectsNode(ScanNode):
    """Publishes the objects on a supporting surface."""

    def __init__(self, **node_options: Any) -> None:
        """Load the models and create the outputs; `node_options` go to rclpy's Node."""
        super().__init__("objects", **node_options)
        self._publisher = ObjectPublisher(self)
        self.start_worker(ObjectNodeSettings, LIVE_PARAMETERS)

    def load_models(self) -> Runtime:
        """Create a scanner with no views."""
        self._scanner = ObjectScanner(**select_settings(self.settings, ObjectSettings))
        self._objects: list[SceneObject] = []
        self._last_update_time = -math.inf
        self._last_stamp = -math.inf
        return self._scanner.runtime

    def create_synchronizer(self) -> ViewSynchronizer:
        """Subscribe to the depth, the optional color, and the pose if there is a world frame."""
        return ViewSynchronizer(self, self.settings.world_frame, use_depth=True, is_depth_led=True)

    def add_view(self, view: View, header: Header, *, force: bool) -> str | None:
        """Update the objects, at most once per `period` unless `force` is set."""
        period = self.settings.period or math.inf
        if not force and (math.isinf(period) or time.monotonic() < self._last_update_time + period):
            return None
        self._last_update_time = time.monotonic()
        stamp = stamp_to_seconds(header.stamp)
        if stamp < self._last_stamp and not force:  # A bag has looped.
            self._scanner.reset()
        self._last_stamp = stamp
        reason = self._scanner.add_view(view)
        scene_objects = self._scanner.complete_objects()
        if self.settings.world_frame:
            scene_objects = [
                replace(item, grid_pose=self.world_to_z_up.T @ item.grid_pose)
                for item in scene_objects
            ]
        self._objects = scene_objects
        return reason

    def reset_views(self) -> None:
        """Drop all views and objects."""
        self._scanner.reset()
        self._objects = []

    def get_result(self) -> object:
        """Return the current objects."""
        return self._objects

    def publish_result(self, header: Header) -> None:
        """Publish the current objects."""
        if header.frame_id:  # Without a world frame, the frame is unknown until the first view.
            self._publisher.publish_objects(header, self._objects, is_shutdown=self.is_closing)

    def save_result(self, directory: Path, timestamp: str) -> Path:
        """Write each object's mesh to a new subdirectory of `directory`."""
        scene_objects = self._objects
        if not scene_objects:
            raise InputError("there is no object to save")
        output_directory = directory / f"objects_{timestamp}"
        for item in scene_objects:
            item.save(output_directory / f"{item.name}.{self.settings.format}")
        return output_directory

    def get_result_values(self) -> dict[str, object]:
        """Return the numbers of kept views and of objects."""
        return {"views": len(self._scanner.scene_map.keyframes), "objects": len(self._objects)}
