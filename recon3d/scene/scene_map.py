"""The map of a supporting surface: registered views, and the objects that they show."""

from collections.abc import Callable
from itertools import count

import numpy as np
from scipy.spatial import KDTree

from recon3d.scene import support
from recon3d.scene.keyframe import Keyframe
from recon3d.scene.range_image import (
    RangeImage,
    make_range_image,
    measure_camera_motion,
    transform_points,
)
from recon3d.scene.registration import register_view
from recon3d.scene.surfels import Surfels, merge_surfels
from recon3d.settings import ObjectSettings
from recon3d.views import View
from vv_core.geometry import compute_nearest_rotation, make_transform

NO_SUPPORT_REASON = "no supporting surface is visible"
REGISTRATION_STRIDE = 7  # Every this many pixels are candidates for the registration.
OUTLINE_STRIDE = 5  # Every this many plane pixels take part in the outline.
MAX_OVERHANG = 0.12  # Meters outside the outline up to which points are clustered.
OUTLINE_MARGIN = 0.02  # Meters.
MIN_SUPPORTED_FRACTION = 0.5  # Of an object's surfels, within OUTLINE_MARGIN of the outline.
MIN_OBJECT_SURFEL_COUNT = 30  # 7.5 cm².
MIN_HEIGHT_ABOVE_TOLERANCE = 0.005  # Meters; flatter regions are unevenness of the surface.
MAX_RIM_HEIGHT = 0.025  # Meters; lower regions on the outline are the edge of the surface.
MAX_RESTING_HEIGHT = 0.025  # Meters; a region whose lowest point is higher is floating.
ID_MATCH_RADIUS = 0.02  # Meters.
ID_MATCH_STRIDE = 4
MIN_ID_MATCH_FRACTION = 0.2  # Of the surfels that an object had before.


class SceneMap:
    """Accumulates views, and segments their surfels into objects with persistent ids.

    Attributes:
        keyframes: The kept views, oldest first.
        objects: The surfels of each object in the support frame, by id.
        support_to_world: (4, 4) transform from the support frame to the world frame. It is the
            mean over the keyframes, so that independent pose errors cancel.
    """

    def __init__(
        self, settings: ObjectSettings, cluster_surfels: Callable[[Surfels], np.ndarray]
    ) -> None:
        """Create an empty map. `cluster_surfels` returns a label from 0 for each surfel."""
        self._cluster_surfels = cluster_surfels
        self._settings = settings
        self._id_counter = count(1)
        self.reset()

    def reset(self) -> None:
        """Drop all views and objects. Their ids are not used again."""
        self.keyframes: list[Keyframe] = []
        self.objects: dict[int, Surfels] = {}
        self.support_to_world = np.eye(4)
        self._tolerance = support.MIN_TOLERANCE
        self._outline = np.zeros((0, 2), np.float32)
        self._surfels = Surfels.from_pixels(*np.zeros((3, 0, 3), np.uint8))

    def add_view(self, view: View) -> str:
        """Update the map with a view.

        Returns:
            The reason why the view was not used, or "" if it was.

        Raises:
            InputError: If the view has no valid depth or no calibration.
        """
        image, world_pose = make_range_image(view)
        previous_objects = {
            object_id: transform_points(self.support_to_world, surfels.points[::ID_MATCH_STRIDE])
            for object_id, surfels in self.objects.items()
        }
        kept = [] if view.pose is None else self._select_distinct_keyframes(world_pose)
        if kept:
            pose = np.linalg.solve(self.support_to_world, world_pose)
            _, points, normals = image.get_surface(pose, REGISTRATION_STRIDE)
            pose = register_view(points, normals, self._surfels) @ pose
        else:
            up = None if view.pose is None else world_pose[2, :3]
            plane = support.find_support_plane(image, up)
            if plane is None:
                self.reset()
                return NO_SUPPORT_REASON
            pose, self._tolerance = plane.camera_pose, plane.tolerance
            self._outline = self._outline[:0]

        keyframe = self._make_keyframe(image, pose, world_pose)
        if keyframe is None:
            return NO_SUPPORT_REASON
        self._remove_contradicted_surfels(kept, keyframe)
        self.keyframes = [*kept, keyframe][-self._settings.max_views :]
        self._update_world_transform()
        self._segment_objects(previous_objects)
        return ""

    def select_keyframes(self, object_id: int) -> list[Keyframe]:
        """Return the keyframes that agree with an object; at least one of them shows it."""
        points = self.objects[object_id].points[::ID_MATCH_STRIDE]
        # A view from before the object was put down shows free space where it now stands.
        keyframes = [frame for frame in self.keyframes if not frame.contradicts_object(points)]
        if any(object_id in frame.object_ids for frame in keyframes):
            return keyframes
        return [frame for frame in self.keyframes if object_id in frame.object_ids][-1:]

    def _select_distinct_keyframes(self, world_pose: np.ndarray) -> list[Keyframe]:
        """Return the keyframes that a view from `world_pose` does not replace."""
        return [
            keyframe
            for keyframe in self.keyframes
            if measure_camera_motion(keyframe.world_pose, world_pose) >= self._settings.min_distance
        ]

    def _make_keyframe(
        self, image: RangeImage, pose: np.ndarray, world_pose: np.ndarray
    ) -> Keyframe | None:
        """Extend the outline and extract the pixels above it; None if the plane is not visible."""
        pixel_indices, points, normals = image.get_surface(pose)
        heights = points[:, 2]
        is_in_range = image.depth.take(pixel_indices) < support.MAX_RANGE
        is_plane = (np.abs(heights) < self._tolerance) & (normals[:, 2] > support.MIN_NORMAL_COSINE)
        plane_points = points[np.flatnonzero(is_plane & is_in_range)[::OUTLINE_STRIDE], :2]
        if len(plane_points) < support.MIN_INLIER_COUNT:
            return None
        outline = support.find_outline(plane_points)
        self._outline = support.compute_convex_hull(np.r_[self._outline, outline])

        max_height = self._settings.max_size + MAX_OVERHANG
        above = np.flatnonzero((heights > self._tolerance) & (heights < max_height) & is_in_range)
        distances = support.compute_outline_distances(self._outline, points[above, :2])
        above = above[distances < MAX_OVERHANG]
        colors = image.rgb.reshape(-1, 3)[pixel_indices[above]]
        pixels = Surfels.from_pixels(points[above], normals[above], colors)
        return Keyframe.from_pixels(image, pose, world_pose, pixel_indices[above], pixels)

    def _remove_contradicted_surfels(self, keyframes: list[Keyframe], newest: Keyframe) -> None:
        """Erase from `keyframes` the surfels and the whole objects that `newest` sees through."""
        if not keyframes:
            return
        moved_ids = [
            object_id
            for object_id, surfels in self.objects.items()
            if newest.contradicts_object(surfels.points)
        ]
        for keyframe in keyframes:
            is_free, _ = newest.classify_points(keyframe.surfels.points)
            keyframe.remove_surfels(is_free | np.isin(keyframe.object_ids, moved_ids))

    def _update_world_transform(self) -> None:
        """Average the transform from the support frame to the world frame over the keyframes."""
        transforms = [frame.world_pose @ np.linalg.inv(frame.pose) for frame in self.keyframes]
        mean = np.mean(transforms, 0)
        self.support_to_world = make_transform(compute_nearest_rotation(mean[:3, :3]), mean[:3, 3])

    def _segment_objects(self, previous_objects: dict[int, np.ndarray]) -> None:
        """Cluster all surfels, and give the objects the ids of their world-frame predecessors."""
        self._surfels, surfel_indices = merge_surfels([frame.surfels for frame in self.keyframes])
        points = self._surfels.points
        labels = self._cluster_surfels(self._surfels)
        large_labels = np.flatnonzero(np.bincount(labels) >= MIN_OBJECT_SURFEL_COUNT)
        regions = {label: points[labels == label] for label in large_labels.tolist()}
        accepted: dict[int, np.ndarray] = {}
        for label in sorted(regions, key=lambda label: regions[label][:, 2].min()):
            if self._is_object(regions[label], list(accepted.values())):
                accepted[label] = regions[label]

        id_by_label = self._match_ids(previous_objects, labels, accepted)
        ids = np.zeros(len(points), int)
        for label, object_id in id_by_label.items():
            ids[labels == label] = object_id
        for keyframe, indices in zip(self.keyframes, surfel_indices, strict=True):
            keyframe.set_object_ids(ids[indices])
        self.objects = {
            id_by_label[label]: self._surfels.select(labels == label)
            for label in sorted(accepted, key=id_by_label.__getitem__)
        }

    def _is_object(self, points: np.ndarray, lower_objects: list[np.ndarray]) -> bool:
        """Return True if a region has an object's size and may rest on the surface."""
        if points[:, 2].max() < self._tolerance + MIN_HEIGHT_ABOVE_TOLERANCE:
            return False
        if max(np.ptp(points, axis=0).max(), points[:, 2].max()) > self._settings.max_size:
            return False
        distances = support.compute_outline_distances(self._outline, points[:, :2])
        if np.mean(distances < OUTLINE_MARGIN) < MIN_SUPPORTED_FRACTION:
            return False
        if points[:, 2].max() < MAX_RIM_HEIGHT and np.median(distances) > -OUTLINE_MARGIN:
            return False
        if points[:, 2].min() < MAX_RESTING_HEIGHT or find_base_height(points, lower_objects):
            return True
        # The lower part may be hidden, unless a view sees through the space below the region.
        midway = np.c_[points[:, :2], np.full(len(points), points[:, 2].min() / 2)]
        return not any(frame.contradicts_object(midway) for frame in self.keyframes)

    def _match_ids(
        self,
        previous_objects: dict[int, np.ndarray],
        labels: np.ndarray,
        regions: dict[int, np.ndarray],
    ) -> dict[int, int]:
        """Return each region's id: that of the previous object that it overlaps most, or new."""
        world_points = transform_points(self.support_to_world, self._surfels.points)
        tree = KDTree(world_points[::ID_MATCH_STRIDE], balanced_tree=False)
        overlaps = []
        for object_id, points in previous_objects.items():
            distances, matches = tree.query(points, distance_upper_bound=ID_MATCH_RADIUS)
            match_counts = np.bincount(labels[ID_MATCH_STRIDE * matches[np.isfinite(distances)]])
            for label, match_count in enumerate(match_counts.tolist()):
                if match_count > MIN_ID_MATCH_FRACTION * len(points):
                    overlaps.append((match_count, object_id, label))
        id_by_label: dict[int, int] = {}
        for _, object_id, label in sorted(overlaps, reverse=True):
            if label in regions and object_id not in id_by_label.values():
                id_by_label.setdefault(label, object_id)
        for label in sorted(regions, key=lambda label: -len(regions[label])):
            if label not in id_by_label:
                id_by_label[label] = next(self._id_counter)
        return id_by_label


def find_base_height(points: np.ndarray, other_objects: list[np.ndarray]) -> float:
    """Return the height on which an object rests: its own bottom if it is stacked, otherwise 0.

    Args:
        points: (N, 3) surfel positions of the object in the support frame, in meters.
        other_objects: The same for the objects that may carry it.
    """
    bottom = float(points[:, 2].min())
    if bottom < MAX_RESTING_HEIGHT:
        return 0.0
    footprint = support.compute_convex_hull(points[:, :2])
    for other in other_objects:
        below = other[np.abs(other[:, 2] - bottom) < MAX_RESTING_HEIGHT]
        if not len(below) or other[:, 2].min() >= bottom:
            continue
        if support.compute_outline_distances(footprint, below[:, :2]).min() < OUTLINE_MARGIN:
            return bottom
    return 0.0
