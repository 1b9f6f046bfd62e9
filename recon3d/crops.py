"""Normalized crops: every view is resampled to the same size and orientation, and segmented."""

from dataclasses import dataclass

import cv2
import numpy as np

from recon3d import segmentation
from recon3d.shape import Box
from recon3d.views import View
from vv_core.camera import Camera
from vv_core.errors import InputError
from vv_core.frames import validate_depth
from vv_core.geometry import compute_norm, make_look_at_rotation, make_transform

WORLD_UP = np.array([0.0, 0.0, 1.0])
BOUNDING_SPHERE_RADIUS = 0.87  # Distance from a box's center to its corners, in box sides.
MIN_RELATIVE_DISTANCE = 1.05  # Box sides; a closer camera gets the field of view of this distance.
MAX_SUPERSAMPLING = 3
MASK_THRESHOLD = 0.5  # A crop's mask values above this belong to the object.
UNPOSED_CROP_SCALE = 1.15  # Side of an unposed crop, relative to the object's bounding rectangle.
UNPOSED_BORDER_WIDTH = 4  # Pixels at the edge of an unmasked, unposed image that are background.
MIN_OBJECT_ALPHA = 80  # Of 255; fainter pixels do not extend the object's bounding rectangle.


@dataclass(frozen=True)
class Crop:
    """A square image of the object. With a pose, its camera is upright and faces the box's center.

    Attributes:
        rgb: (S, S, 3) uint8 color image.
        mask: (S, S) float32 object mask, from 0 to 1.
        unknown_mask: (S, S) boolean mask of the pixels where the object may be present but
            unobserved: occluded, without depth, or outside the source image.
        camera: The crop's pinhole camera; None without a pose.
        pose: (4, 4) transform from the crop's optical frame to the world frame, in meters.
        depth: (S, S) float32 depth in meters; 0 where there is no measurement.
        is_segmented_by_depth: True if `mask` is all that is in the box, even several objects.
    """

    rgb: np.ndarray
    mask: np.ndarray
    unknown_mask: np.ndarray
    camera: Camera | None = None
    pose: np.ndarray | None = None
    depth: np.ndarray | None = None
    is_segmented_by_depth: bool = False

    @property
    def has_object(self) -> bool:
        """True if any pixel belongs to the object."""
        return bool(self.mask.max() > MASK_THRESHOLD)


def make_crop_camera(relative_distance: float, image_size: int) -> Camera:
    """Create the square camera whose field of view just contains a box's bounding sphere.

    Args:
        relative_distance: Distance from the camera to the box's center, in box sides.
        image_size: Width and height of the image, in pixels.

    Returns:
        A pinhole camera with its principal point at the image's center.
    """
    distance = max(relative_distance, MIN_RELATIVE_DISTANCE)
    focal_length = image_size / 2 * np.sqrt(distance**2 / BOUNDING_SPHERE_RADIUS**2 - 1)
    return Camera.from_focal_length(image_size, image_size, focal_length)


def crop_view(view: View, box: Box | None, image_size: int) -> Crop:
    """Crop a view to the object, and segment it by its mask, else its depth, else its colors.

    Args:
        view: The view.
        box: The bounding volume, in the world frame. If None, the view's pose and depth are
            ignored and the crop is fitted to the silhouette.
        image_size: Width and height of the crop, in pixels.

    Returns:
        The crop.

    Raises:
        InputError: If there is a box and the view has no camera or pose, invalid depth, or
            only color and a cluttered background.
    """
    if box is None:
        return _crop_to_silhouette(view, image_size)
    if view.camera is None or view.pose is None:
        raise InputError("a view's camera or pose is None; with a box, every view needs both")
    camera_position = view.pose[:3, 3]
    line_of_sight = box.center - camera_position
    camera = make_crop_camera(compute_norm(line_of_sight) / box.size, image_size)
    pose = make_transform(make_look_at_rotation(line_of_sight, WORLD_UP), camera_position)

    # Remap at about the source's resolution and then average, to avoid aliasing.
    supersampling = int(np.clip(round(view.camera.fx / camera.fx), 1, MAX_SUPERSAMPLING))
    remap_size = image_size * supersampling
    remap_camera = Camera.from_focal_length(
        remap_size, remap_size, camera.fx * remap_size / image_size
    )
    pixel_map = view.camera.compute_remap(remap_camera, view.pose[:3, :3].T @ pose[:3, :3])

    def warp_image(image: np.ndarray, border_mode: int) -> np.ndarray:
        remapped = cv2.remap(image, pixel_map, None, cv2.INTER_LINEAR, borderMode=border_mode)  # type: ignore[call-overload]
        return cv2.resize(remapped, (image_size, image_size), interpolation=cv2.INTER_AREA)

    rgb = warp_image(view.rgb, cv2.BORDER_REPLICATE)
    depth = _warp_depth(view, camera, pose)
    full_image = np.full(view.rgb.shape[:2], 255, np.uint8)
    is_outside_image = warp_image(full_image, cv2.BORDER_CONSTANT) < 128
    if view.mask is not None:
        mask = warp_image(_normalize_mask(view.mask), cv2.BORDER_CONSTANT) / np.float32(255)
        # The object can continue outside the image only if it touches the edge or is not visible.
        is_near_edge = cv2.dilate(is_outside_image.view(np.uint8), np.ones((5, 5), np.uint8)) > 0
        may_be_truncated = mask[is_near_edge].any() or not mask.any()
        unknown_mask = is_outside_image if may_be_truncated else np.zeros_like(is_outside_image)
    elif depth is not None:
        mask, unknown_mask = segmentation.segment_by_depth(depth, camera, pose, box)
    else:
        search_mask = segmentation.project_box_mask(camera, pose, box) & ~is_outside_image
        segmentation.validate_plain_background(rgb, ~search_mask & ~is_outside_image)
        mask = segmentation.segment_by_color(rgb, search_mask, ~is_outside_image)
        unknown_mask = is_outside_image
    return Crop(
        rgb, mask, unknown_mask, camera, pose, depth, view.mask is None and depth is not None
    )


def _normalize_mask(mask: np.ndarray) -> np.ndarray:
    """Scale a boolean, single-label or soft-edged mask to uint8 with a maximum of 255."""
    return cv2.convertScaleAbs(
        mask.astype(np.uint8, copy=False), alpha=255 / max(int(mask.max()), 1)
    )


def _warp_depth(view: View, crop_camera: Camera, crop_pose: np.ndarray) -> np.ndarray | None:
    """Return the view's depth as the crop's camera would measure it, or None if it has none."""
    depth_camera = view.depth_camera or view.camera
    if view.depth is None or depth_camera is None or view.pose is None:
        return None
    depth = validate_depth(view.depth, depth_camera)
    crop_rotation = crop_pose[:3, :3]
    if view.depth_pose is None:
        return depth_camera.resample(depth, crop_camera, view.pose[:3, :3].T @ crop_rotation)

    # The depth camera is at another position. Rotate its image into a wider, denser camera, then
    # translate the points and project them with a z-buffer.
    wide_camera = Camera.from_focal_length(
        3 * crop_camera.width, 3 * crop_camera.height, 2 * crop_camera.fx
    )
    wide_depth = depth_camera.resample(
        depth, wide_camera, view.depth_pose[:3, :3].T @ crop_rotation
    )
    points = wide_camera.unproject(wide_depth)
    baseline = (view.depth_pose[:3, 3] - crop_pose[:3, 3]) @ crop_rotation
    points = points[points[..., 2] > 0] + baseline
    pixels = np.rint(crop_camera.project(points))
    is_visible = ((pixels >= 0) & (pixels < crop_camera.width)).all(1) & (points[:, 2] > 0)
    columns, rows = pixels[is_visible].astype(int).T
    z_buffer = np.full((crop_camera.height, crop_camera.width), np.inf, np.float32)
    np.minimum.at(z_buffer, (rows, columns), points[is_visible, 2])
    return np.nan_to_num(z_buffer, posinf=0)


def _crop_to_silhouette(view: View, image_size: int) -> Crop:
    """Crop an unposed view to a square around the object's bounding rectangle."""
    if view.mask is None:
        rgb, alpha = _segment_unposed_image(view.rgb, 2 * image_size)
    else:
        rgb, alpha = view.rgb, _normalize_mask(view.mask)
    left, top, width, height = cv2.boundingRect((alpha > MIN_OBJECT_ALPHA).view(np.uint8))
    side = max(round(UNPOSED_CROP_SCALE * max(width, height)), 1)
    translation = np.array(
        [[1.0, 0, (side - width) // 2 - left], [0, 1, (side - height) // 2 - top]]
    )
    interpolation = cv2.INTER_AREA if side > image_size else cv2.INTER_LINEAR

    def crop_image(image: np.ndarray) -> np.ndarray:
        square = cv2.warpAffine(image, translation, (side, side))
        return cv2.resize(square, (image_size, image_size), interpolation=interpolation)

    unknown_mask = np.zeros((image_size, image_size), bool)
    return Crop(crop_image(rgb), crop_image(alpha) / np.float32(255), unknown_mask)


def _segment_unposed_image(rgb: np.ndarray, long_side: int) -> tuple[np.ndarray, np.ndarray]:
    """Resize an image to `long_side` pixels, and return it with its uint8 mask by color."""
    scale = long_side / max(rgb.shape)
    width, height = np.maximum(np.multiply(rgb.shape[1::-1], scale), 16).astype(int).tolist()
    rgb = cv2.resize(rgb, (width, height), interpolation=cv2.INTER_AREA)
    inner_shape = (height - 2 * UNPOSED_BORDER_WIDTH, width - 2 * UNPOSED_BORDER_WIDTH)
    search_mask = np.pad(np.ones(inner_shape, bool), UNPOSED_BORDER_WIDTH)
    mask = segmentation.segment_by_color(rgb, search_mask, np.ones_like(search_mask))
    return rgb, _normalize_mask(mask)
