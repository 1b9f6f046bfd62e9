"""Camera poses for the consecutive frames of a recording, from their depth alone."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np
from scipy.spatial import KDTree

from recon3d.scene import support
from recon3d.scene.range_image import RangeImage, make_range_image, measure_camera_motion
from recon3d.scene.registration import register_view
from recon3d.scene.surfels import Surfels, merge_surfels
from recon3d.views import View

REFERENCE_DISTANCE = 0.04  # Meters of camera motion after which a frame becomes the reference.
MAX_HEIGHT = 0.6  # Meters above the surface up to which points are tracked.
PIXEL_STRIDE = 3
CHECK_STRIDE = 30
MATCH_DISTANCE = 0.008  # Meters.
MIN_MATCH_FRACTION = 0.6  # Of a frame's points above the surface; with fewer, tracking is lost.


@dataclass(frozen=True)
class _Reference:
    """The frame to which the following ones are registered, in the support frame."""

    pose: np.ndarray
    surfels: Surfels


def track_camera(frames: Iterable[View], max_view_count: int) -> list[View]:
    """Estimate the poses of consecutive frames, and select views along the camera's path.

    Tracking starts again wherever a frame does not match, as after a jump of several centimeters
    or a change of the scene. Only frames since the last start are returned.

    Args:
        frames: Views with depth and no pose.
        max_view_count: The maximum length of the result.

    Returns:
        Views with poses in a z-up frame, of which the last is the last frame. If that frame shows
        no supporting surface, it is returned alone, without a pose.
    """
    views: list[View] = []
    latest_views: list[View] = []
    reference = None
    for frame in frames:
        image, _ = make_range_image(frame)
        pose = _register_frame(image, latest_views[0].pose, reference) if reference else None
        if pose is None:
            views, latest_views, reference = [], [frame], None
            plane = support.find_support_plane(image, None)
            if plane is None:
                continue
            pose = plane.camera_pose
        latest_views = [replace(frame, pose=pose)]
        if not reference or measure_camera_motion(reference.pose, pose) > REFERENCE_DISTANCE:
            points, normals = _select_raised_points(*image.get_surface(pose)[1:], pose)
            pixels = Surfels.from_pixels(points, normals, np.zeros(points.shape, np.uint8))
            reference = _Reference(pose, merge_surfels([pixels])[0])
            views += latest_views
            if len(views) > 4 * max_view_count:
                del views[1::2]
    views = [view for view in views if view is not latest_views[0]] + latest_views
    indices = np.linspace(len(views) - 1, 0, min(len(views), max_view_count)).round().astype(int)
    return [views[index] for index in indices[::-1]]


def _select_raised_points(
    points: np.ndarray, normals: np.ndarray, pose: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (N, 3) points and normals that are above the surface and in the camera's range."""
    is_raised = (points[:, 2] > support.MAX_TOLERANCE) & (points[:, 2] < MAX_HEIGHT)
    is_raised &= (points - pose[:3, 3]) @ pose[:3, 2] < support.MAX_RANGE / 2
    return points[is_raised], normals[is_raised]


def _register_frame(
    image: RangeImage, previous_pose: np.ndarray | None, reference: _Reference
) -> np.ndarray | None:
    """Return the frame's (4, 4) pose in the support frame, or None if it does not match."""
    assert previous_pose is not None
    _, points, normals = image.get_surface(previous_pose, PIXEL_STRIDE)
    pose = register_view(points, normals, reference.surfels) @ previous_pose
    points, _ = _select_raised_points(*image.get_surface(pose, CHECK_STRIDE)[1:], pose)
    tree = KDTree(reference.surfels.points, balanced_tree=False)
    distances, _ = tree.query(points, distance_upper_bound=MATCH_DISTANCE)
    return pose if np.isfinite(distances).sum() > MIN_MATCH_FRACTION * len(points) else None
