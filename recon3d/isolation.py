"""Removal of the neighbors that stand in a box beside its object."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from recon3d.crops import Crop
from recon3d.scene.clustering import SurfelClusterer
from recon3d.scene.range_image import RangeImage
from recon3d.scene.surfels import Surfels, merge_surfels
from recon3d.segmentation import find_adjacent_holes
from recon3d.shape import Box

REFERENCE_BOX_SIZE = 0.25  # Meters; a larger box is scaled down to this for clustering.
CENTRALITY_SIGMA = 0.15  # Box sides; the distance from the center over which a surfel's vote falls.
MAX_PART_GAP = 0.15  # Box sides between the object and another part of it.
CENTER_TOLERANCE = 0.02  # Box sides by which a part may move the object off the box's center.


def remove_neighbors(crops: Sequence[Crop], box: Box, clusterer: SurfelClusterer) -> list[Crop]:
    """Limit the masks that came from depth to the object in the middle of the box.

    All views are segmented together, so that they agree on the object.

    Args:
        crops: Crops that were made with `box`.
        box: The bounding volume, in the z-up world frame.
        clusterer: Segments the surfels.

    Returns:
        The crops, in which the neighbors are unobserved. One without neighbors is the same object.
    """
    results = list(crops)
    scale = min(1.0, REFERENCE_BOX_SIZE / box.size)
    crop_indices, pixel_indices, parts = [], [], []
    for index, crop in enumerate(crops):
        if not crop.is_segmented_by_depth:
            continue
        assert crop.camera and crop.depth is not None and crop.pose is not None
        image = RangeImage.from_depth(crop.camera, crop.depth, crop.rgb)
        pixels, points, normals = image.get_surface(crop.pose)
        is_masked = crop.mask.take(pixels) > 0
        pixels, points = pixels[is_masked], scale * (points[is_masked] - box.center)
        crop_indices.append(index)
        pixel_indices.append(pixels)
        parts.append(
            Surfels.from_pixels(points, normals[is_masked], crop.rgb.reshape(-1, 3)[pixels])
        )
    if not any(map(len, parts)):
        return results

    surfels, surfel_indices = merge_surfels(parts)
    # The clusterer expects the supporting plane at z = 0.
    labels = clusterer.cluster_surfels(
        replace(surfels, points=surfels.points - (0, 0, surfels.points[:, 2].min()))
    )
    is_object = _select_central_regions(surfels.points / (scale * box.size), labels)
    for index, pixels, indices in zip(crop_indices, pixel_indices, surfel_indices, strict=True):
        if not is_object[indices].all():
            results[index] = _keep_pixels(crops[index], pixels, is_object[indices])
    return results


def _select_central_regions(points: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Select the most central region, and the nearby ones that keep the selection centered.

    Args:
        points: (N, 3) positions relative to the box's center, in box sides.
        labels: (N,) their regions.

    Returns:
        (N,) boolean mask of the selected points.
    """

    def measure_offset(selection: np.ndarray) -> float:
        return float(np.linalg.norm(points[selection].min(0) + points[selection].max(0)) / 2)

    votes = np.bincount(labels, np.exp(-np.linalg.norm(points, axis=1) / CENTRALITY_SIGMA))
    central_label, *other_labels = np.argsort(-votes)
    is_selected = labels == central_label
    for label in other_labels:
        is_region = labels == label
        if measure_offset(is_selected | is_region) > measure_offset(is_selected) + CENTER_TOLERANCE:
            continue
        gaps, _ = KDTree(points[is_selected]).query(
            points[is_region], distance_upper_bound=MAX_PART_GAP
        )
        if np.isfinite(gaps).any():
            is_selected |= is_region
    return is_selected


def _keep_pixels(crop: Crop, pixels: np.ndarray, is_object: np.ndarray) -> Crop:
    """Give each masked pixel the verdict of the nearest of `pixels`, and erase the neighbors."""
    assert crop.depth is not None
    mask = crop.mask > 0
    _, nearest = KDTree(np.transpose(np.divmod(pixels, len(mask)))).query(np.argwhere(mask))
    is_neighbor = np.zeros_like(mask)
    is_neighbor[mask] = ~is_object[nearest]
    mask &= ~is_neighbor
    depth = np.where(is_neighbor, np.float32(0), crop.depth)
    unknown_mask = crop.unknown_mask | find_adjacent_holes(mask, depth)
    return replace(crop, mask=mask.astype(np.float32), unknown_mask=unknown_mask, depth=depth)
