"""The supporting surface: its plane, by RANSAC, and its outline.

The support frame has its origin on the plane, and its z axis along the plane's upward normal.
"""

from dataclasses import dataclass

import cv2
import numpy as np
from scipy import ndimage

from recon3d.scene.range_image import RangeImage
from vv_core.geometry import make_orthonormal_basis, make_transform

SAMPLE_COUNT = 3000
HYPOTHESIS_COUNT = 96
MAX_RANGE = 2.5  # Meters from the camera.
INLIER_DISTANCE = 0.008  # Meters.
MIN_NORMAL_COSINE = 0.8  # Between an inlier's normal and the plane's.
MIN_UP_COSINE = 0.94  # Between the plane's normal and a known up direction; 20 degrees.
MIN_INLIER_FRACTION = 0.05
MIN_INLIER_COUNT = 30
MIN_TOLERANCE = 0.006  # Meters.
MAX_TOLERANCE = 0.015  # Meters.
TOLERANCE_SIGMAS = 3.5
FACING_PLANE_WEIGHT = 0.25  # Prior weight, without a pose, of a plane that may be a wall.
OUTLINE_CELL_SIZE = 0.025  # Meters; inliers up to two cells apart are connected.


@dataclass(frozen=True)
class Plane:
    """A supporting plane in one view.

    Attributes:
        camera_pose: (4, 4) transform from the optical frame to the support frame, in meters.
        tolerance: The height, in meters, up to which a point belongs to the plane.
    """

    camera_pose: np.ndarray
    tolerance: float


def find_support_plane(image: RangeImage, up: np.ndarray | None) -> Plane | None:
    """Find the plane with the most support, weighting near points more than distant ones.

    Args:
        image: The view.
        up: (3,) unit upward direction in the optical frame. If None, planes whose normal points
            up in the image are preferred.

    Returns:
        The plane, or None if no plane has enough inliers.
    """
    _, points, normals = image.get_surface(np.eye(4))
    rng = np.random.default_rng(0)
    samples = np.flatnonzero(points[:, 2] < MAX_RANGE)
    samples = rng.choice(samples, min(SAMPLE_COUNT, len(samples)), replace=False)
    points, normals = points[samples], normals[samples]
    min_inlier_count = max(MIN_INLIER_COUNT, MIN_INLIER_FRACTION * len(points))
    if len(points) < min_inlier_count:
        return None

    # Each hypothesis is one point with its noisy normal, refitted to the inliers that it has.
    seeds = np.arange(len(points)) if up is None else np.flatnonzero(normals @ up > 0.8)
    seeds = seeds[:HYPOTHESIS_COUNT]
    centers, plane_normals = points[seeds], normals[seeds]
    is_inlier = np.zeros((len(seeds), len(points)), bool)
    for max_distance in (3 * INLIER_DISTANCE, 1.5 * INLIER_DISTANCE, INLIER_DISTANCE):
        heights = plane_normals @ points.T - (plane_normals * centers).sum(1, keepdims=True)
        is_parallel = plane_normals @ normals.T > MIN_NORMAL_COSINE
        is_inlier = (np.abs(heights) < max_distance) & is_parallel
        centers, plane_normals = _fit_planes(points, is_inlier)

    scores = is_inlier @ points[:, 2] ** -2.0 * (is_inlier.sum(1) >= min_inlier_count)
    if up is None:
        scores *= (FACING_PLANE_WEIGHT - plane_normals[:, 1]).clip(0)
    else:
        scores *= plane_normals @ up > MIN_UP_COSINE
    if not scores.any():
        return None
    best = scores.argmax()
    center, normal = centers[best].astype(float), plane_normals[best].astype(float)
    sigma = 1.48 * np.median(np.abs((points[is_inlier[best]] - center) @ normal))
    axes = make_orthonormal_basis(normal, np.eye(3)[np.abs(normal).argmin()])[:, [1, 2, 0]]
    tolerance = float(np.clip(TOLERANCE_SIGMAS * sigma, MIN_TOLERANCE, MAX_TOLERANCE))
    return Plane(np.linalg.inv(make_transform(axes, center)), tolerance)


def _fit_planes(points: np.ndarray, is_inlier: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the centroid and camera-facing normal for each row of a (K, N) inlier mask."""
    weights = is_inlier / np.maximum(is_inlier.sum(1, keepdims=True), 1)
    points = points.astype(float)
    centers = weights @ points
    moments = weights @ (points[:, :, None] * points[:, None]).reshape(-1, 9)
    covariances = moments.reshape(-1, 3, 3) - centers[:, :, None] * centers[:, None]
    normals = np.linalg.eigh(covariances)[1][:, :, 0]
    normals[(normals * centers).sum(1) > 0] *= -1
    return centers.astype(np.float32), normals.astype(np.float32)


def find_outline(points: np.ndarray) -> np.ndarray:
    """Outline the connected part of the plane that has the most points.

    Args:
        points: (N, 2) inliers of the plane in the support frame, in meters; at least one.

    Returns:
        (K, 2) float32 vertices of that part's convex hull.
    """
    cells = tuple(((points - points.min(0)) / OUTLINE_CELL_SIZE).astype(int).T)
    is_occupied = np.zeros([indices.max() + 1 for indices in cells], np.uint8)
    is_occupied[cells] = 1
    dilated = cv2.dilate(is_occupied, np.ones((2, 2), np.uint8))
    labels = ndimage.label(dilated, np.ones((3, 3)))[0][cells]
    return compute_convex_hull(points[labels == np.bincount(labels).argmax()])


def compute_convex_hull(points: np.ndarray) -> np.ndarray:
    """Return the (K, 2) float32 counterclockwise convex hull of (N, 2) points."""
    return cv2.convexHull(np.ascontiguousarray(points, np.float32)).reshape(-1, 2)


def compute_outline_distances(outline: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Return how far (N, 2) points lie outside the edges of a convex hull; negative inside."""
    edges = np.roll(outline, -1, 0) - outline
    normals = edges[:, ::-1] * np.array([1, -1], np.float32)
    normals /= np.maximum(np.linalg.norm(normals, axis=1, keepdims=True), 1e-9)
    return (normals @ points.T - (normals * outline).sum(1, keepdims=True)).max(0)
