"""Object segmentation for views that have no mask."""

import cv2
import numpy as np

from recon3d.shape import Box
from vv_core.camera import Camera
from vv_core.errors import InputError

PLANE_TOLERANCE = 0.006  # Meters of sensor noise and unevenness on the support plane.
PLANE_SEARCH_EXTENT = 2.5  # Half sides of the box, from its center.
MIN_PLANE_INLIER_FRACTION = 0.25
MIN_PLANE_INLIER_COUNT = 40
MIN_COMPONENT_FRACTION = 0.003  # Connected components below this fraction of a crop are noise.
MIN_REGION_PIXEL_COUNT = 20  # Pixels that each of GrabCut's two color models needs.
COLOR_BIN_WIDTH = 16  # Intensity levels per bin of the background color histogram.
EDGE_CONTRAST = 40  # Intensity levels within 3x3 pixels that make an edge.
MAX_BACKGROUND_EDGE_FRACTION = 0.15
GRABCUT_ITERATION_COUNT = 2
GRABCUT_MODEL_SHAPE = (1, 65)  # Required by OpenCV.
MAX_PIXEL_COORDINATE = 9999  # Projected corners are clipped to this, so that they fit int32.
UNIT_CUBE_CORNERS = np.indices((2, 2, 2)).reshape(3, -1).T


def project_box_mask(camera: Camera, pose: np.ndarray, box: Box) -> np.ndarray:
    """Compute which pixels' rays pass through the box.

    Args:
        camera: The image's calibration.
        pose: (4, 4) transform from the optical frame to the world frame, in meters.
        box: The bounding volume, in the world frame.

    Returns:
        (H, W) boolean mask of the box's projection.
    """
    corners = (box.origin + box.size * UNIT_CUBE_CORNERS - pose[:3, 3]) @ pose[:3, :3]
    pixels = camera.project(corners).clip(-MAX_PIXEL_COORDINATE, MAX_PIXEL_COORDINATE)
    hull = cv2.convexHull(np.rint(pixels).astype(np.int32))
    return cv2.fillConvexPoly(np.zeros((camera.height, camera.width), np.uint8), hull, (1,)) > 0


def segment_by_depth(
    depth: np.ndarray, camera: Camera, pose: np.ndarray, box: Box
) -> tuple[np.ndarray, np.ndarray]:
    """Segment the points that are inside the box and above the support plane.

    Args:
        depth: (H, W) depth in meters; 0 where there is no measurement.
        camera: The depth image's calibration.
        pose: (4, 4) transform from the optical frame to the z-up world frame, in meters.
        box: The bounding volume, in the world frame.

    Returns:
        The (H, W) float32 object mask, and an (H, W) boolean mask of the pixels where an
        occluder or missing depth may hide the object.
    """
    has_depth = depth > 0
    camera_offset = pose[:3, 3] - box.center
    points = camera.unproject(depth) @ pose[:3, :3].T + camera_offset
    # Chebyshev distance from the center, scaled so that it is below 1 inside the box.
    x, y, z = np.abs(np.moveaxis(points, 2, 0))
    box_distance = np.maximum(np.maximum(x, y), z) / (box.size / 2 + PLANE_TOLERANCE)
    is_beside_box = np.maximum(x, y) > box.size / 2
    surrounding_points = points[has_depth & is_beside_box & (box_distance < PLANE_SEARCH_EXTENT)]
    plane = _fit_support_plane(surrounding_points, box.size)
    is_above_plane = points[..., 2] - points[..., :2] @ plane[:2] - plane[2] > PLANE_TOLERANCE
    mask = _remove_small_components(has_depth & (box_distance < 1) & is_above_plane)

    box_near_depth = np.linalg.norm(camera_offset) - box.size / 2
    is_occluder = has_depth & (box_distance > 1) & (depth < box_near_depth) & is_above_plane
    return mask.astype(np.float32), find_adjacent_holes(mask, depth) | is_occluder


def find_adjacent_holes(mask: np.ndarray, depth: np.ndarray) -> np.ndarray:
    """Return the (H, W) pixels without depth that may belong to the object in a boolean mask."""
    holes = depth <= 0
    if mask.any():
        # Only holes that touch the object can hide it; the others are distant or dark surfaces.
        _, component_labels = cv2.connectedComponents((mask | holes).view(np.uint8))
        holes &= np.isin(component_labels, component_labels[mask])
    return holes


def _fit_support_plane(points: np.ndarray, box_size: float) -> np.ndarray:
    """Fit the dominant near-horizontal plane z = ax + by + c.

    Args:
        points: (N, 3) positions relative to the box's center, in meters, with z up.
        box_size: The box's side, in meters.

    Returns:
        (a, b, c). If no plane has enough inliers, a plane far below the box.
    """
    histogram, bin_edges = np.histogram(
        points[:, 2], np.arange(-box_size, box_size / 2, PLANE_TOLERANCE)
    )
    inlier_counts = np.convolve(histogram, np.ones(3), "same")
    if inlier_counts.max() < max(MIN_PLANE_INLIER_FRACTION * len(points), MIN_PLANE_INLIER_COUNT):
        return np.array([0, 0, -9 * box_size])
    plane = np.array([0, 0, bin_edges[inlier_counts.argmax()] + PLANE_TOLERANCE / 2])
    design_matrix = np.c_[points[:, :2], np.ones(len(points))]
    for tolerance in (2 * PLANE_TOLERANCE, PLANE_TOLERANCE):
        is_inlier = np.abs(design_matrix @ plane - points[:, 2]) < tolerance
        plane = np.linalg.lstsq(design_matrix[is_inlier], points[is_inlier, 2], rcond=None)[0]
    return plane


def _remove_small_components(mask: np.ndarray) -> np.ndarray:
    """Clear the connected components of a boolean mask that are below MIN_COMPONENT_FRACTION."""
    _, component_labels, statistics, _ = cv2.connectedComponentsWithStats(mask.view(np.uint8))
    is_large = statistics[:, cv2.CC_STAT_AREA] > MIN_COMPONENT_FRACTION * mask.size
    return mask & is_large[component_labels.astype(int)]


def validate_plain_background(rgb: np.ndarray, background_mask: np.ndarray) -> None:
    """Raise InputError if the (H, W) background of an image has too many edges for GrabCut."""
    contrast = cv2.morphologyEx(rgb, cv2.MORPH_GRADIENT, np.ones((3, 3), np.uint8)).max(2)
    edge_count = np.count_nonzero(contrast[background_mask] > EDGE_CONTRAST)
    if edge_count > MAX_BACKGROUND_EDGE_FRACTION * max(
        background_mask.sum(), MIN_REGION_PIXEL_COUNT
    ):
        raise InputError(
            "the background is too cluttered to separate the object by color; "
            "provide depth or a mask, or use a plain table"
        )


def segment_by_color(
    rgb: np.ndarray, search_mask: np.ndarray, valid_mask: np.ndarray
) -> np.ndarray:
    """Segment, with GrabCut, the pixels whose colors do not occur in the background.

    Args:
        rgb: (H, W, 3) uint8 image.
        search_mask: (H, W) boolean region that may contain the object.
        valid_mask: (H, W) boolean region that has image data. The part of it outside
            `search_mask` is the background.

    Returns:
        (H, W) float32 object mask of zeros and ones.
    """
    background_mask = valid_mask & ~search_mask
    if min(search_mask.sum(), background_mask.sum()) < MIN_REGION_PIXEL_COUNT:
        return np.zeros(search_mask.shape, np.float32)
    # GrabCut splits even an empty table in two, so only novel colors seed the foreground.
    seed_mask = _remove_small_components(search_mask & _find_novel_colors(rgb, background_mask))
    if not seed_mask.any():
        return np.zeros(search_mask.shape, np.float32)
    labels = np.select([seed_mask, search_mask], [cv2.GC_PR_FGD, cv2.GC_PR_BGD], cv2.GC_BGD)
    labels = labels.astype(np.uint8)
    cv2.setRNGSeed(0)
    color_models = np.zeros(GRABCUT_MODEL_SHAPE), np.zeros(GRABCUT_MODEL_SHAPE)
    cv2.grabCut(
        rgb, labels, (0, 0, 0, 0), *color_models, GRABCUT_ITERATION_COUNT, cv2.GC_INIT_WITH_MASK
    )
    return _remove_small_components(labels == cv2.GC_PR_FGD).astype(np.float32)


def _find_novel_colors(rgb: np.ndarray, background_mask: np.ndarray) -> np.ndarray:
    """Return the (H, W) mask of pixels whose color bin is not a background bin or its diagonal."""
    color_bins = (cv2.GaussianBlur(rgb, (3, 3), 0) // COLOR_BIN_WIDTH).astype(int)
    background_bins = color_bins[background_mask]
    # The table has one bin of padding on each side, so bin b is at index b + 1.
    is_background_color = np.zeros((256 // COLOR_BIN_WIDTH + 2,) * 3, bool)
    is_background_color[tuple((background_bins + 1).T)] = True
    for diagonal_offset in UNIT_CUBE_CORNERS * 2:
        is_background_color[tuple((background_bins + diagonal_offset).T)] = True
    return ~is_background_color[tuple(np.moveaxis(color_bins + 1, 2, 0))]
