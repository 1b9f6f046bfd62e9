"""Draw ROS markers in a viser scene."""

import time
from collections.abc import Callable
from itertools import count
from typing import Any, NamedTuple

import numpy as np
import trimesh
import viser
from visualization_msgs.msg import Marker

from vv_core.frames import stamp_to_seconds

MarkerKey = tuple[str, str, int]  # Topic, namespace and id.

_UNIT_SPHERE = trimesh.creation.icosphere(2, radius=0.5)
_UNIT_CUBE = trimesh.creation.box()
UNIT_MESHES = {
    Marker.SPHERE: _UNIT_SPHERE,
    Marker.SPHERE_LIST: _UNIT_SPHERE,
    Marker.CUBE: _UNIT_CUBE,
    Marker.CUBE_LIST: _UNIT_CUBE,
    Marker.CYLINDER: trimesh.creation.cylinder(0.5, 1.0),
}
IDENTITY_WXYZ = (1.0, 0.0, 0.0, 0.0)


class _VisibleMarker(NamedTuple):
    handle: Any  # The viser scene node.
    expiry_time: float  # Seconds on the monotonic clock.
    structure: tuple[int, int, float | None]  # The type, the point count and the opacity.


class MarkerScene:
    """The visible markers. Each stays until it is deleted or its lifetime ends."""

    def __init__(self, scene: viser.SceneApi) -> None:
        """Create an empty set of markers that draws into `scene`."""
        self._scene = scene
        self._node_ids = count()
        self._markers: dict[MarkerKey, _VisibleMarker] = {}

    def __len__(self) -> int:
        """Return the number of visible markers."""
        return len(self._markers)

    def apply_marker(self, topic: str, marker: Marker, parent: str = "") -> None:
        """Execute the action of a marker received on `topic`: add, replace or delete.

        A new marker becomes a child of the scene node whose name is `parent`.

        Raises:
            ValueError: The marker's type is unsupported, or its data is inconsistent.
        """
        key = (topic, marker.ns, marker.id)
        if marker.action == Marker.DELETEALL:
            for visible_key in list(self._markers):
                visible_topic, namespace, _ = visible_key
                if visible_topic == topic and marker.ns in ("", namespace):
                    self._remove_marker(visible_key)
        elif marker.action == Marker.DELETE:
            self._remove_marker(key)
        else:
            self._add_marker(key, marker, parent)

    def remove_expired_markers(self) -> None:
        """Remove the markers whose lifetime has ended."""
        now = time.monotonic()
        for key, marker in list(self._markers.items()):
            if marker.expiry_time < now:
                self._remove_marker(key)

    def _add_marker(self, key: MarkerKey, marker: Marker, parent: str) -> None:
        if marker.type not in DRAW_FUNCTIONS:
            raise ValueError(
                f"marker type {marker.type} is not supported; "
                f"expected one of {sorted(DRAW_FUNCTIONS)}"
            )
        # Reusing the name of a scene node replaces the node.
        previous = self._markers.get(key)
        name = previous.handle.name if previous else f"{parent}/m{next(self._node_ids)}"
        expiry_time = time.monotonic() + (stamp_to_seconds(marker.lifetime) or np.inf)
        structure = marker.type, len(marker.points), _get_opacity(marker)
        if marker.type in UNIT_MESHES and previous and previous.structure == structure:
            # A replaced instanced mesh is invisible for one frame, so it is updated instead.
            handle = previous.handle
            for option, value in (
                _get_instance_options(marker) | _get_pose_options(marker)
            ).items():
                setattr(handle, option, value)
        else:
            handle = DRAW_FUNCTIONS[marker.type](self._scene, name, marker)
        self._markers[key] = _VisibleMarker(handle, expiry_time, structure)

    def _remove_marker(self, key: MarkerKey) -> None:
        if key in self._markers:
            self._markers.pop(key).handle.remove()


def _draw_text(scene: viser.SceneApi, name: str, marker: Marker) -> Any:
    return scene.add_label(name, marker.text, anchor="center-center", **_get_pose_options(marker))


def _draw_points(scene: viser.SceneApi, name: str, marker: Marker) -> Any:
    points, colors = _get_colored_points(marker)
    return scene.add_point_cloud(
        name, points, colors, point_size=marker.scale.x, **_get_pose_options(marker)
    )


def _draw_triangles(scene: viser.SceneApi, name: str, marker: Marker) -> Any:
    points, _ = _get_colored_points(marker)
    return scene.add_mesh_simple(
        name,
        points * np.array(_get_xyz(marker.scale)),
        np.arange(len(points)).reshape(-1, 3),
        color=_get_rgb(marker.color),
        opacity=_get_opacity(marker),
        side="double",
        **_get_pose_options(marker),
    )


def _get_instance_options(marker: Marker) -> dict[str, Any]:
    """Return the instances of a primitive's unit mesh, as viser's keyword arguments."""
    if marker.type in (Marker.SPHERE_LIST, Marker.CUBE_LIST):
        centers, colors = _get_colored_points(marker)
    else:
        centers = np.zeros((1, 3), np.float32)
        colors = np.array([_get_rgb(marker.color)], np.uint8)
    return {
        "batched_positions": centers,
        "batched_scales": np.tile(np.array(_get_xyz(marker.scale), np.float32), (len(centers), 1)),
        "batched_colors": _linearize_colors(colors),
    }


def _draw_primitives(scene: viser.SceneApi, name: str, marker: Marker) -> Any:
    mesh = UNIT_MESHES[marker.type]
    options = _get_instance_options(marker)
    return scene.add_batched_meshes_simple(
        name,
        mesh.vertices,
        mesh.faces,
        np.tile(IDENTITY_WXYZ, (len(options["batched_positions"]), 1)),
        opacity=_get_opacity(marker),
        lod="off",
        **options,
        **_get_pose_options(marker),
    )


def _draw_lines(scene: viser.SceneApi, name: str, marker: Marker) -> Any:
    points, colors = _get_colored_points(marker)
    thickness = marker.scale.x
    if marker.type == Marker.ARROW and not len(points):
        # An arrow without points lies along x, with length `scale.x` and width `scale.y`.
        points = np.array([[0, 0, 0], [marker.scale.x, 0, 0]])
        colors = np.array([_get_rgb(marker.color)] * 2, np.uint8)
        thickness = marker.scale.y
    start_indices = np.arange(0, len(points) - 1, 2 if marker.type == Marker.LINE_LIST else 1)
    segments = np.c_[start_indices, start_indices + 1]
    return scene.add_line_segments(
        name,
        points[segments],
        _linearize_colors(colors[segments]),
        thickness=thickness,
        **_get_pose_options(marker),
    )


DRAW_FUNCTIONS: dict[int, Callable[[viser.SceneApi, str, Marker], Any]] = {
    Marker.TEXT_VIEW_FACING: _draw_text,
    Marker.POINTS: _draw_points,
    Marker.TRIANGLE_LIST: _draw_triangles,
    Marker.ARROW: _draw_lines,
    Marker.LINE_LIST: _draw_lines,
    Marker.LINE_STRIP: _draw_lines,
    **dict.fromkeys(UNIT_MESHES, _draw_primitives),
}


def _get_colored_points(marker: Marker) -> tuple[np.ndarray, np.ndarray]:
    """Return the marker's (N, 3) points in meters and their (N, 3) uint8 RGB colors."""
    points = np.array([_get_xyz(point) for point in marker.points], np.float32).reshape(-1, 3)
    colors = [_get_rgb(color) for color in marker.colors] or [_get_rgb(marker.color)] * len(points)
    return points, np.array(colors, np.uint8).reshape(points.shape)


def _linearize_colors(colors: np.ndarray) -> np.ndarray:
    """Convert uint8 sRGB to linear RGB, as which viser reads the colors of lines and instances."""
    return np.rint(255 * (colors / 255) ** 2.2).astype(np.uint8)


def _get_pose_options(marker: Marker) -> dict[str, Any]:
    """Return the marker's pose as viser's keyword arguments."""
    orientation = marker.pose.orientation
    wxyz = (orientation.w, *_get_xyz(orientation))
    return {"position": _get_xyz(marker.pose.position), "wxyz": wxyz}


def _get_opacity(marker: Marker) -> float | None:
    """Return the marker's alpha, or None if it is drawn opaque."""
    return None if marker.colors or marker.color.a >= 1 else marker.color.a


def _get_xyz(vector: Any) -> tuple[float, float, float]:
    return vector.x, vector.y, vector.z


def _get_rgb(color: Any) -> tuple[int, int, int]:
    """Convert a ColorRGBA message to integers from 0 to 255."""
    channels = (color.r, color.g, color.b)
    red, green, blue = (round(255 * min(max(channel, 0), 1)) for channel in channels)
    return red, green, blue
