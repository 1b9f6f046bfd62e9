"""The input of the completion network, which has the layout of the refiner's input."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from recon3d.features import (
    DISTANCE_UNIT,
    CellChannel,
    make_cell_features,
    pack_cells,
)
from recon3d.fusion import TRUNCATION_DISTANCE
from recon3d.scene.evidence import MIN_DISTANCE, integrate_depth
from recon3d.scene.keyframe import Keyframe
from recon3d.scene.scene_map import SceneMap, find_base_height
from recon3d.scene.support import compute_convex_hull
from recon3d.scene.symmetry import guess_hidden_points
from recon3d.scene.volume import Grid, choose_volume
from recon3d.shape import GRID_SHAPE, GRID_SIZE

HULL_LOGIT = 2.0  # The magnitude of the logits of the initial guess.
VOXEL_CHANNEL_COUNT = 9
MAX_VIEW_COUNT = 4
_VOXELS = np.indices(GRID_SHAPE, np.float32).reshape(3, -1)


@dataclass(frozen=True)
class CompleterInput:
    """What is known about one object, on the network's grid.

    Attributes:
        voxel_features: (VOXEL_CHANNEL_COUNT, 32, 32, 32) values from -2 to 2: the initial guess,
            then eight channels that each replace the most similar `VoxelChannel`.
        voxel_sides: (3,) sides of a voxel, in meters.
        view_direction: (3,) mean direction from the cameras to the object, along the grid's axes.
        view_count: The number of views that show the object.
    """

    voxel_features: np.ndarray
    voxel_sides: np.ndarray
    view_direction: np.ndarray
    view_count: int

    def pack(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the network's (8, 16, 16, 16) logits and its (72, 16, 16, 16) feature volume."""
        cell_features = make_cell_features(self.view_count, self.view_direction)
        # The two flags are always set here, so their channels carry the voxels' aspect ratios.
        aspect_ratios = 1 + np.log(self.voxel_sides[:2] / self.voxel_sides[2]) / 2
        cell_features[CellChannel.HAS_POSES] = aspect_ratios[0]
        cell_features[CellChannel.HAS_DEPTH] = aspect_ratios[1]
        logits = pack_cells(self.voxel_features[:1])
        return logits, np.concatenate([pack_cells(self.voxel_features[1:]), cell_features])


def build_completer_input(
    scene_map: SceneMap, object_id: int, keyframes: Sequence[Keyframe]
) -> tuple[Grid, CompleterInput]:
    """Choose an object's volume, and describe it from up to MAX_VIEW_COUNT of its `keyframes`."""
    surfels = scene_map.objects[object_id]
    others = [other.points for other in scene_map.objects.values() if other is not surfels]
    spread = np.unique(np.linspace(0, len(keyframes) - 1, MAX_VIEW_COUNT).round().astype(int))
    keyframes = [keyframes[index] for index in spread]
    directions = surfels.points.mean(0) - np.array([frame.pose[:3, 3] for frame in keyframes])
    view_direction = (directions / np.linalg.norm(directions, axis=1, keepdims=True)).mean(0)
    hidden_points = guess_hidden_points(surfels, keyframes)
    base_height = find_base_height(surfels.points, others)
    grid = choose_volume(surfels, hidden_points, base_height, view_direction)

    indices = grid.to_indices(surfels.points)
    surfaces = np.zeros(GRID_SHAPE, np.float32)
    for other in others:
        _mark_voxels(surfaces, grid.to_indices(other), -1)
    _mark_voxels(surfaces, indices, 1)
    evidence = integrate_depth(keyframes, object_id, grid, _VOXELS, TRUNCATION_DISTANCE)
    depths = -evidence.max_distances.clip(max=-MIN_DISTANCE)  # Behind the nearest free space.
    counts = evidence.observation_counts
    channels = [
        HULL_LOGIT * _fill_hull(np.r_[indices, grid.to_indices(hidden_points)]),
        (depths + 0.5).clip(-1, 1),
        depths / DISTANCE_UNIT,
        _fill_hull(indices),
        2 * evidence.shadow_counts / len(keyframes) - 1,
        surfaces,
        evidence.distance_sums / (TRUNCATION_DISTANCE * np.maximum(counts, 1)),
        counts == 0,
        counts / len(keyframes),
    ]
    voxel_features = np.array([channel.reshape(GRID_SHAPE) for channel in channels], np.float32)
    return grid, CompleterInput(
        voxel_features, grid.voxel_sides, view_direction @ grid.rotation, len(keyframes)
    )


def _mark_voxels(voxels: np.ndarray, indices: np.ndarray, value: float) -> None:
    """Set the voxels at those of the (N, 3) fractional `indices` that are inside the grid."""
    x, y, z = rounded = np.rint(indices.T).astype(int, order="C")
    is_inside = (rounded.min(0) >= 0) & (rounded.max(0) < GRID_SIZE)
    voxels[x[is_inside], y[is_inside], z[is_inside]] = value


def _fill_hull(indices: np.ndarray) -> np.ndarray:
    """Return 1 in each layer's convex hull of the (N, 3) `indices` in and above it, else -1."""
    layers = np.rint(indices[:, 2]).clip(0).astype(np.uint8)
    order = np.argsort(layers, kind="stable")
    starts = np.searchsorted(layers[order], np.arange(GRID_SIZE + 1))
    points = indices[order, 1::-1].astype(np.float32)
    is_inside = np.zeros(GRID_SHAPE, np.uint8)  # Indexed z, x, y.
    outline = points[:0]
    for layer in range(int(layers.max()), -1, -1):
        outline = compute_convex_hull(
            np.concatenate([outline, points[starts[layer] : starts[layer + 1]]])
        )
        cv2.fillConvexPoly(is_inside[layer], (16 * outline).astype(np.int32), (1,), shift=4)
    return 2 * is_inside.transpose(1, 2, 0).astype(np.float32) - 1
