"""Samples of simulated cluttered tables: labeled surfels, and objects to complete."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from recon3d.scene.completer_input import VOXEL_CHANNEL_COUNT, build_completer_input
from recon3d.scene.range_image import transform_points
from recon3d.scene.scene_map import SceneMap
from recon3d.scene.surfels import Surfels
from recon3d.scene.volume import Grid
from recon3d.settings import ObjectSettings
from recon3d.shape import GRID_SHAPE
from recon3d.views import View
from vv_core.camera import Camera
from vv_sim.clutter import ClutteredTable
from vv_sim.mesh import Mesh
from vv_sim.sensors import Sensor
from vv_sim.things import ColoredMesh
from vv_sim.turntable import make_orbit_pose
from vv_sim.voxels import voxelize

SEED = 23
VIEW_COUNTS = (1, 1, 2, 3, 4)
COLORLESS_PROBABILITY = 0.15
GRAZING_DROPOUT_PROBABILITY = 0.4  # That steep surfaces return no depth, as if they were glossy.
MAX_POSITION_ERROR = 0.002  # Meters; the standard deviation that remains after registration.
MAX_LABEL_DISTANCE = 0.02  # Meters from a true surface; farther surfels are UNLABELED.
UNLABELED = -1
SEGMENTATION_ERROR_PROBABILITY = 0.1  # For each object: a part is cut off, or a part is added.
TRUE_GRID_SIZE = 64
FEATURE_SCALE = 63  # Stored units per unit of a voxel feature.

SURFEL_DTYPE = np.dtype(
    [("map", "i4"), ("label", "i1"), ("point", "f4", 3), ("normal", "f2", 3), ("color", "f2", 3)]
)
OBJECT_DTYPE = np.dtype(
    [
        ("voxel_features", "i1", (VOXEL_CHANNEL_COUNT, *GRID_SHAPE)),
        ("voxel_sides", "f4", 3),
        ("view_direction", "f4", 3),
        ("view_count", "u1"),
        ("occupancy", "u1", GRID_SHAPE),  # 0 to 255.
    ]
)


class _TrueSegmenter:
    """Stands in for the scanner's clustering: it labels surfels by the truth, with some errors.

    Attributes:
        scene_map: The map that it segments.
        surfels: The surfels of the last call.
        true_labels: (N,) their true object indices, or UNLABELED.
    """

    def __init__(self, rng: np.random.Generator) -> None:
        self.scene_map = SceneMap(ObjectSettings(min_distance=0), self._cluster_surfels)
        self._rng = rng
        self._points, self._labels = np.zeros((0, 3)), np.zeros(0, int)

    def add_truth(self, points: np.ndarray, labels: np.ndarray) -> None:
        """Add (N, 3) visible world positions, and their (N,) object indices."""
        self._points = np.r_[self._points, points[::2]]
        self._labels = np.r_[self._labels, labels[::2]]
        self._tree = KDTree(self._points, balanced_tree=False)

    def find_labels(self, surfels: Surfels) -> np.ndarray:
        """Return the (N,) index of the object that is nearest to each surfel, or UNLABELED."""
        points = transform_points(self.scene_map.support_to_world, surfels.points)
        _, nearest = self._tree.query(points, distance_upper_bound=MAX_LABEL_DISTANCE)
        return np.r_[self._labels, UNLABELED][nearest]

    def _cluster_surfels(self, surfels: Surfels) -> np.ndarray:
        self.surfels, self.true_labels = surfels, self.find_labels(surfels)
        labels = self.true_labels - UNLABELED
        for label in np.unique(labels):
            is_object = labels == label
            if self._rng.random() > SEGMENTATION_ERROR_PROBABILITY or not is_object.any():
                continue
            offsets = surfels.points @ self._rng.normal(size=3)
            is_part = is_object & (
                offsets > np.quantile(offsets[is_object], self._rng.uniform(0.75, 1))
            )
            labels[is_part] = self._rng.choice([0, label])
            distances = np.linalg.norm(
                surfels.points - surfels.points[is_object][offsets[is_object].argmin()], axis=1
            )
            labels[distances < self._rng.uniform(0, 0.025)] = label
        return labels


def generate_samples(
    scanned_meshes: Sequence[ColoredMesh], scene_indices: range
) -> tuple[np.ndarray, np.ndarray]:
    """Render and scan the tables of `scene_indices`.

    Returns:
        The SURFEL_DTYPE records of each table's map, and an OBJECT_DTYPE record for each object.
    """
    surfel_records, object_records = [np.zeros(0, SURFEL_DTYPE)], []
    for scene_index in scene_indices:
        rng = np.random.default_rng([SEED, scene_index])
        table = ClutteredTable.sample(scanned_meshes, rng)
        segmenter = _scan_table(table, rng)
        scene_map = segmenter.scene_map
        if not scene_map.objects:
            continue
        records = np.zeros(len(segmenter.surfels), SURFEL_DTYPE)
        records["map"], records["label"] = scene_index, segmenter.true_labels
        records["point"], records["normal"] = segmenter.surfels.points, segmenter.surfels.normals
        records["color"] = segmenter.surfels.colors
        surfel_records.append(records)
        for object_id, surfels in scene_map.objects.items():
            votes = np.bincount(segmenter.find_labels(surfels) - UNLABELED)
            label = int(votes.argmax()) + UNLABELED
            if label == UNLABELED:
                continue
            keyframes = scene_map.select_keyframes(object_id)
            grid, inputs = build_completer_input(scene_map, object_id, keyframes)
            occupancy = _sample_occupancy(
                table.tabletop.objects[label].mesh, grid, scene_map.support_to_world
            )
            object_records.append(
                (
                    np.rint(FEATURE_SCALE * inputs.voxel_features),
                    inputs.voxel_sides,
                    inputs.view_direction,
                    inputs.view_count,
                    np.rint(255 * occupancy),
                )
            )
    return np.concatenate(surfel_records), np.array(object_records, OBJECT_DTYPE)


def _scan_table(table: ClutteredTable, rng: np.random.Generator) -> _TrueSegmenter:
    """Add the views of a short arc to a map, with one random camera."""
    segmenter = _TrueSegmenter(rng)
    sensor = Sensor.sample(rng)
    if rng.random() < GRAZING_DROPOUT_PROBABILITY:
        sensor = replace(sensor, max_slope=rng.uniform(1.8, 4))
    distance = rng.uniform(0.55, 1.05)
    camera = Camera.from_focal_length(320, 240, rng.uniform(380, 620) * distance)
    view_count = rng.choice(VIEW_COUNTS)
    azimuths = rng.uniform(0, 7) + np.radians(rng.uniform(20, 80)) * np.linspace(0, 1, view_count)
    elevations = (rng.uniform(0.25, 1.1) + rng.normal(0, 0.08, view_count)).clip(0.2)
    has_color = rng.random() > COLORLESS_PROBABILITY
    center = np.r_[rng.normal(0, 0.03, 2), 0.07]
    for azimuth, elevation in zip(azimuths, elevations, strict=True):
        pose = make_orbit_pose(center, azimuth, elevation, distance)
        rgb, depth, points, labels = table.render_rgbd(camera, pose, sensor, rng)
        segmenter.add_truth(points, labels)
        pose[:3, 3] += rng.normal(0, MAX_POSITION_ERROR * rng.random(), 3)
        segmenter.scene_map.add_view(View(rgb * np.uint8(has_color), camera, pose, depth=depth))
    return segmenter


def _sample_occupancy(mesh: Mesh, grid: Grid, support_to_world: np.ndarray) -> np.ndarray:
    """Return the occupancy of a world-frame mesh at the grid's voxels, from 0 to 1."""
    origin = mesh.vertices.min(0)
    size = float((mesh.vertices.max(0) - origin).max())
    occupancy = voxelize(mesh, origin, size, TRUE_GRID_SIZE).astype(np.float32)
    points = transform_points(support_to_world @ grid.index_to_support, _get_voxel_indices())
    indices = (points - origin) * (TRUE_GRID_SIZE / size) - 0.5
    values = ndimage.map_coordinates(occupancy, indices.T, order=1, mode="grid-constant")
    return values.reshape(GRID_SHAPE)


@cache
def _get_voxel_indices() -> np.ndarray:
    return np.indices(GRID_SHAPE).reshape(3, -1).T.astype(float)
