"""Completion of each object: depth decides where it was measured, and a network everywhere else."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from recon3d.features import CELL_GRID_SHAPE, FEATURE_CHANNEL_COUNT, VOXELS_PER_CELL, unpack_cells
from recon3d.scene.completer_input import build_completer_input
from recon3d.scene.evidence import count_surface_views, integrate_depth
from recon3d.scene.keyframe import Keyframe
from recon3d.scene.models import MODELS
from recon3d.scene.scene_map import SceneMap
from recon3d.scene.solid import THIN_WALL_DISTANCE, SceneObject, make_single_piece
from recon3d.scene.volume import MIN_MARGIN, Grid
from vv_core.inference import Runtime

MIN_VOXEL_SIZE = 0.003  # Meters.
MAX_VOXEL_COUNT = 60_000  # Larger objects get larger voxels.
TRUNCATION = 2.0  # Voxels.
OCCUPANCY_LEVEL = 0.5
MIN_PROBABILITY = 0.05  # Less likely voxels are compared with the depth only beside a surface.
MIN_SURFACE_VOTE_RATIO = 0.5  # Views that measure a surface in a voxel, per view through it.
MAX_SURFEL_COUNT_CHANGE = 0.15  # The fraction by which an object grows before a new prediction.


@dataclass(frozen=True)
class _Prediction:
    """The network's result for one object.

    Attributes:
        grid: The network's grid.
        probabilities: (32, 32, 32) occupancy.
        surfel_count: The object's size at the time of the prediction.
        keyframe: The newest view at that time. The support frame is the same while it is kept.
    """

    grid: Grid
    probabilities: np.ndarray
    surfel_count: int
    keyframe: Keyframe

    def is_current(self, surfel_count: int, keyframes: Sequence[Keyframe]) -> bool:
        """Return True if the object's measured surface has hardly changed since the prediction."""
        is_same_size = abs(surfel_count / self.surfel_count - 1) < MAX_SURFEL_COUNT_CHANGE
        return is_same_size and any(keyframe is self.keyframe for keyframe in keyframes)


class ObjectCompleter:
    """Builds the solids of a map's objects, and keeps each prediction while it is current."""

    def __init__(self, weights_directory: str, runtime: Runtime) -> None:
        """Load and compile `completer.onnx`; an empty directory selects the pretrained one."""
        self._network = MODELS.load_network("completer", weights_directory, runtime)
        channel_counts = (VOXELS_PER_CELL, FEATURE_CHANNEL_COUNT)
        self._network(*(np.zeros((1, n, *CELL_GRID_SHAPE), np.float32) for n in channel_counts))
        self._predictions: dict[int, _Prediction] = {}

    def complete_objects(self, scene_map: SceneMap) -> list[SceneObject]:
        """Return the solid of each of the map's objects."""
        previous_predictions, self._predictions = self._predictions, {}
        scene_objects = []
        for object_id, surfels in scene_map.objects.items():
            keyframes = scene_map.select_keyframes(object_id)
            prediction = previous_predictions.get(object_id)
            if not (prediction and prediction.is_current(len(surfels), keyframes)):
                prediction = self._predict_occupancy(scene_map, object_id, keyframes)
            self._predictions[object_id] = prediction
            grid = _choose_fine_grid(prediction, surfels.points)
            probabilities = prediction.grid.resample(prediction.probabilities, grid)
            distances = _fuse_depth(probabilities, keyframes, object_id, grid)
            grid_pose = scene_map.support_to_world @ grid.pose
            scene_objects.append(SceneObject(object_id, distances, grid_pose, grid.voxel_sides[0]))
        return scene_objects

    def _predict_occupancy(
        self, scene_map: SceneMap, object_id: int, keyframes: Sequence[Keyframe]
    ) -> _Prediction:
        grid, inputs = build_completer_input(scene_map, object_id, keyframes)
        (logits,) = self._network(*(array[None] for array in inputs.pack()))
        probabilities = expit(unpack_cells(logits)[0])
        return _Prediction(grid, probabilities, len(scene_map.objects[object_id]), keyframes[-1])


def _choose_fine_grid(prediction: _Prediction, points: np.ndarray) -> Grid:
    """Fit cubic voxels around the predicted solid and the (N, 3) measured points."""
    coarse = prediction.grid
    is_occupied = prediction.probabilities > OCCUPANCY_LEVEL
    indices = np.hstack([coarse.to_indices(points).T, np.nonzero(is_occupied)])
    lower = coarse.lower + indices.min(1) * coarse.voxel_sides - MIN_MARGIN / 2
    upper = coarse.lower + (indices.max(1) + 1) * coarse.voxel_sides + MIN_MARGIN / 2
    lower[2] = max(lower[2], 0)
    voxel_size = max(MIN_VOXEL_SIZE, float(np.prod(upper - lower) / MAX_VOXEL_COUNT) ** (1 / 3))
    shape = tuple(np.ceil((upper - lower) / voxel_size).astype(int).tolist())
    return Grid(coarse.rotation, lower, np.full(3, voxel_size), shape)


def _fuse_depth(
    probabilities: np.ndarray, keyframes: Sequence[Keyframe], object_id: int, grid: Grid
) -> np.ndarray:
    """Return the signed distances, in voxels, of one piece that follows the depth where it can."""
    surface_counts = count_surface_views(keyframes, object_id, grid).ravel()
    surface = np.flatnonzero(surface_counts)
    strides = np.array([grid.shape[1] * grid.shape[2], grid.shape[2], 1])
    neighbors = (np.r_[0, strides, -strides][:, None] + surface).clip(0, probabilities.size - 1)
    is_tested = probabilities.ravel() > MIN_PROBABILITY
    is_tested[neighbors] = True
    tested = np.flatnonzero(is_tested)
    voxels = np.indices(grid.shape, np.float32).reshape(3, -1).take(tested, 1)
    evidence = integrate_depth(keyframes, object_id, grid, voxels, TRUNCATION)

    distances = (OCCUPANCY_LEVEL - probabilities.ravel()) * np.float32(2 * TRUNCATION)
    counts = evidence.observation_counts
    measured_distances = evidence.distance_sums / np.maximum(counts, 1)
    distances[tested] = np.where(counts > 0, measured_distances, distances[tested])
    free_counts = np.zeros(distances.shape, np.float32)
    free_counts[tested] = evidence.free_counts

    # Averaging erases a wall that is thinner than the truncation, so such walls are put back.
    is_measured = np.zeros(distances.shape, bool)
    is_measured[surface] = surface_counts[surface] >= MIN_SURFACE_VOTE_RATIO * free_counts[surface]
    is_erased = (distances[surface] > 1) | (distances[neighbors].min(0) >= 0)
    distances[surface[is_erased & is_measured[surface]]] = THIN_WALL_DISTANCE
    is_free = (free_counts > 0) & (distances > 0)
    distances = distances.reshape(grid.shape)
    make_single_piece(distances, is_measured.reshape(grid.shape), is_free.reshape(grid.shape))
    return distances
