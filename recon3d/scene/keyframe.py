"""A registered view, and the test of what it sees through."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

from recon3d.scene.range_image import RangeImage
from recon3d.scene.surfels import Surfels, merge_surfels
from vv_core.jit import njit

FREE_SPACE_MARGIN = 0.015  # Meters in front of the measured depth from which space is free.
EDGE_WINDOW = np.ones((5, 5), np.uint8)  # Pixels over which the nearest depth counts.
MIN_TESTED_FRACTION = 0.15  # Of an object's points; fewer do not decide whether it is there.
MAX_FREE_FRACTION = 0.25  # Of the tested points of an object that is still in place.


@dataclass
class Keyframe:
    """One kept view.

    Attributes:
        image: The view's images.
        pose: (4, 4) registered transform from the optical frame to the support frame.
        world_pose: (4, 4) given transform from the optical frame to the world frame.
        surfels: The surfels above the supporting plane, in the support frame.
        pixel_indices: (P,) flat indices of the pixels that the surfels average.
        pixel_surfels: (P,) the index in `surfels` of each of those pixels.
        object_ids: (N,) each surfel's object id, or 0.
        id_image: (H, W) int32 object id of each pixel, or 0.
    """

    image: RangeImage
    pose: np.ndarray
    world_pose: np.ndarray
    surfels: Surfels
    pixel_indices: np.ndarray
    pixel_surfels: np.ndarray
    object_ids: np.ndarray
    id_image: np.ndarray

    @classmethod
    def from_pixels(
        cls,
        image: RangeImage,
        pose: np.ndarray,
        world_pose: np.ndarray,
        pixel_indices: np.ndarray,
        pixels: Surfels,
    ) -> "Keyframe":
        """Create a keyframe from the `pixels` above the plane, at flat `pixel_indices`."""
        surfels, (pixel_surfels,) = merge_surfels([pixels])
        object_ids = np.zeros(len(surfels), int)
        id_image = np.zeros(image.depth.shape, np.int32)
        return cls(
            image, pose, world_pose, surfels, pixel_indices, pixel_surfels, object_ids, id_image
        )

    @cached_property
    def inverse_pose(self) -> np.ndarray:
        """The (4, 4) transform from the support frame to the optical frame."""
        return np.linalg.inv(self.pose)

    def set_object_ids(self, object_ids: np.ndarray) -> None:
        """Store the (N,) object id of each surfel, and draw them into `id_image`."""
        self.object_ids = object_ids
        self.id_image[:] = 0
        self.id_image.ravel()[self.pixel_indices] = object_ids[self.pixel_surfels]

    def get_pixel_indices(self, object_id: int) -> np.ndarray:
        """Return the flat indices of an object's pixels."""
        return self.pixel_indices[self.id_image.take(self.pixel_indices) == object_id]

    def remove_surfels(self, is_removed: np.ndarray) -> None:
        """Forget the surfels of an (N,) boolean mask; their pixels become unobserved."""
        is_pixel_removed = is_removed[self.pixel_surfels]
        self.image.depth.flat[self.pixel_indices[is_pixel_removed]] = 0
        self.pixel_indices = self.pixel_indices[~is_pixel_removed]
        self.pixel_surfels = (np.cumsum(~is_removed) - 1)[self.pixel_surfels[~is_pixel_removed]]
        self.surfels = self.surfels.select(~is_removed)
        self.object_ids = self.object_ids[~is_removed]

    @cached_property
    def _nearest_depth(self) -> np.ndarray:
        """The smallest depth around each measured pixel, so that edges never count as free."""
        depth = self.image.depth
        nearest = cv2.erode(np.where(depth > 0, depth, np.float32(np.inf)), EDGE_WINDOW)
        return np.where(depth > 0, nearest, np.float32(0))

    def classify_points(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Compare (N, 3) points in the support frame with this view's depth.

        Returns:
            Two (N,) boolean masks: the points that lie in measured free space, and those that lie
            on a measured surface. The others are hidden, outside the image or without depth.
        """
        is_free, is_surface = _classify_points(
            np.ascontiguousarray(points, np.float32),
            self.image.camera.matrix @ self.inverse_pose[:3],
            self.image.depth,
            self._nearest_depth,
        )
        return is_free, is_surface

    def contradicts_object(self, points: np.ndarray) -> bool:
        """Return True if this view sees through an object with the given (N, 3) points."""
        free_count, surface_count = (int(mask.sum()) for mask in self.classify_points(points))
        tested_count = max(free_count + surface_count, MIN_TESTED_FRACTION * len(points))
        return free_count > MAX_FREE_FRACTION * tested_count


@njit("b1[:, ::1](f4[:, ::1], f8[:, ::1], f4[:, ::1], f4[:, ::1])", cache=True, nogil=True)
def _classify_points(
    points: np.ndarray, projection: np.ndarray, depth: np.ndarray, nearest_depth: np.ndarray
) -> np.ndarray:
    """Return the (2, N) masks of `Keyframe.classify_points`, given a (3, 4) `projection`."""
    masks = np.zeros((2, len(points)), np.bool_)
    for index in range(len(points)):
        x, y, z = points[index]
        u = projection[0, 0] * x + projection[0, 1] * y + projection[0, 2] * z + projection[0, 3]
        v = projection[1, 0] * x + projection[1, 1] * y + projection[1, 2] * z + projection[1, 3]
        w = projection[2, 0] * x + projection[2, 1] * y + projection[2, 2] * z + projection[2, 3]
        if w > 0 and 0 <= u / w + 0.5 < depth.shape[1] and 0 <= v / w + 0.5 < depth.shape[0]:
            row, column = int(v / w + 0.5), int(u / w + 0.5)
            masks[0, index] = nearest_depth[row, column] > w + FREE_SPACE_MARGIN
            masks[1, index] = abs(depth[row, column] - w) < FREE_SPACE_MARGIN
    return masks
