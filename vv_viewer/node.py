"""The `viewer` node, which shows the camera, the results and the nodes' status in a browser."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from rclpy.node import Node
from visualization_msgs.msg import Marker

from vv_control.ar.drawing import make_default_camera
from vv_ros.node import create_steady_timer, declare_settings
from vv_ros.settings import NodeSettings, ViewerSettings
from vv_ros.transforms import TransformBuffer
from vv_viewer.inputs import ViewerInputs
from vv_viewer.layers import Layer, get_marker_layer
from vv_viewer.markers import MarkerScene
from vv_viewer.panels import Panels
from vv_viewer.scene import SnapshotScene, configure_scene
from vv_viewer.screen import CAMERA_VIEW, OVERLAY_TOPIC_BY_VIEW, SCENE_VIEW, Screen
from vv_viewer.server import start_server
from vv_viewer.snapshot import Snapshot

REDRAW_PERIOD = 1 / 15  # Seconds.
STATUS_PERIOD = 0.2  # Seconds.
DISCOVERY_PERIOD = 0.5  # Seconds between checks for new topics.
WORKER_CHECK_PERIOD = 0.5  # Seconds.


class ViewerNode(Node):
    """Serves the page, and subscribes to its topics only while a browser is connected.

    It draws in a worker thread, so that it never delays the executor of a node that moves a robot.
    """

    def __init__(self, **options: Any) -> None:
        """Start the server. `options` are those of rclpy's `Node`."""
        super().__init__("viewer", **options)
        declare_settings(self, NodeSettings)
        settings = declare_settings(self, ViewerSettings)
        server = start_server(settings.host, settings.port)
        configure_scene(server)
        self._server = server
        self._panels = Panels(self, server)
        self._snapshot_scene = SnapshotScene(server.scene)
        self._marker_scene = MarkerScene(server.scene)
        self._transform_buffer = TransformBuffer(self)
        self._inputs: ViewerInputs | None = None
        self._screens: dict[int, Screen] = {}
        self._overlay_topics: list[str] = []
        self._character_position: np.ndarray | None = None  # In the frame of `ar/overlay`.
        self._status_time = 0.0
        self._stop_event = threading.Event()
        self._worker_pool = ThreadPoolExecutor(1, "viewer")
        self._worker = self._worker_pool.submit(self._run_worker)
        create_steady_timer(self, WORKER_CHECK_PERIOD, self._raise_worker_exception)
        self.get_logger().info(f"viewer at http://{settings.host}:{server.get_port()}")

    def destroy_node(self) -> None:
        """Stop the worker and the server, then destroy the node."""
        self._stop_event.set()
        self._worker_pool.shutdown()
        self._server.stop()
        super().destroy_node()

    def _raise_worker_exception(self) -> None:
        if self._worker.done():
            self._worker.result()

    def _run_worker(self) -> None:
        discovery_time = delay = 0.0
        while not self._stop_event.wait(delay):
            start_time = time.monotonic()
            self._screens = {
                client_id: self._screens.get(client_id) or Screen(client)
                for client_id, client in self._server.get_clients().items()
            }
            if start_time - discovery_time > DISCOVERY_PERIOD:
                discovery_time = start_time
                self._update_subscriptions()
            self._redraw_page()
            # On a slow machine the frame rate drops, so that drawing takes at most half the time.
            duration = time.monotonic() - start_time
            delay = max(REDRAW_PERIOD - duration, duration)

    def _update_subscriptions(self) -> None:
        if self._screens:
            self._inputs = self._inputs or ViewerInputs(self, self._transform_buffer)
            self._inputs.discover_markers()
            self._overlay_topics = self._inputs.find_overlay_topics()
        elif self._inputs:
            # The next browser must not be shown an old image or arming state.
            self._inputs.close()
            self._inputs = None
            self._snapshot_scene.draw_snapshot(Snapshot(), ())
            self._panels.clear_content()

    def _redraw_page(self) -> None:
        self._panels.playback.send_requests()
        inputs = self._inputs
        if inputs is None:
            return
        snapshot = inputs.take_snapshot()
        for screen in self._screens.values():
            screen.update_view(self._overlay_topics, has_depth=bool(inputs.frame_id))
        views = {screen.view for screen in self._screens.values()}
        layers = self._panels.layers.update_visibility()
        if SCENE_VIEW in views:
            self._snapshot_scene.draw_snapshot(snapshot, layers)
        for topic, marker in inputs.take_markers():
            with inputs.report_errors(topic):
                self._draw_marker(topic, marker, inputs.frame_id)
        self._marker_scene.remove_expired_markers()
        needs_image = Layer.IMAGE in layers or CAMERA_VIEW in views
        image = snapshot.draw_image(layers) if needs_image else None
        self._panels.show_thumbnail(image if Layer.IMAGE in layers else None)
        if time.monotonic() - self._status_time > STATUS_PERIOD:
            self._status_time = time.monotonic()
            self._panels.show_status(inputs.take_status(snapshot))
        inputs.select_overlays({OVERLAY_TOPIC_BY_VIEW.get(view, "") for view in views})
        for screen in self._screens.values():
            if screen.view == CAMERA_VIEW:
                screen.show_image(image, None)
            elif screen.view != SCENE_VIEW:
                overlay = inputs.read_overlay(OVERLAY_TOPIC_BY_VIEW[screen.view])
                screen.show_image(overlay, self._locate_character(overlay, snapshot))

    def _draw_marker(self, topic: str, marker: Marker, depth_frame_id: str) -> None:
        """Apply a marker in the depth image's frame, or raise ValueError."""
        layer = get_marker_layer(topic)
        if marker.action == Marker.ADD:
            if layer == Layer.CHARACTER and marker.id == 0:
                position = marker.pose.position
                self._character_position = np.array([position.x, position.y, position.z])
            if depth_frame_id not in ("", marker.header.frame_id):
                marker.pose = self._transform_buffer.transform_pose(
                    marker.pose, marker.header.frame_id, depth_frame_id
                )
        self._marker_scene.apply_marker(topic, marker, layer.path)

    def _locate_character(
        self, overlay: np.ndarray | None, snapshot: Snapshot
    ) -> np.ndarray | None:
        """Return the (2,) position of the character as fractions of `overlay`, if it is known."""
        position = self._character_position
        if overlay is None or position is None or not np.isfinite(position).all():
            return None
        camera = (snapshot.color and snapshot.color.camera) or make_default_camera(overlay)
        return (camera.project(position[None])[0] / (camera.width, camera.height)).clip(0, 1)
