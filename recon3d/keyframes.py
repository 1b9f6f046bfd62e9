"""Keyframe selection for a moving camera, and detection of a moved or removed object."""

import numpy as np

from recon3d import features
from recon3d.crops import MASK_THRESHOLD, Crop
from recon3d.features import OPTICAL_AXIS_ELEMENTS, OUT_OF_VIEW_INDEX
from recon3d.reconstructor import Reconstructor, ViewPrediction
from recon3d.shape import Box
from recon3d.views import View

MIN_VISIBLE_FRACTION = 0.5  # Of the crop's central square; below this the box is out of view.
MIN_SILHOUETTE_COVERAGE = 0.6  # Fraction of each silhouette that the visual hull must cover.
MAX_INCONSISTENT_VIEWS = 3  # This many consecutive inconsistent views drop all keyframes.
HULL_TOLERANCE = 1.5  # Voxels by which the visual hull may extend outside a silhouette.
COVERAGE_BLOCK_SIZE = 4  # Coverage is counted in square blocks of this many crop pixels per side.


class KeyframeBuffer:
    """The views that are kept for one bounding volume, and the shape reconstructed from them.

    Attributes:
        keyframes: The kept views' predictions, oldest first.
        shape: The current shape. It is replaced by a new object whenever `keyframes` changes.
    """

    def __init__(
        self, reconstructor: Reconstructor, box: Box, max_keyframe_count: int, min_angle: float
    ) -> None:
        """Create an empty buffer.

        Args:
            reconstructor: Runs the networks.
            box: The bounding volume, in the z-up world frame.
            max_keyframe_count: The buffer's capacity; the oldest keyframe is dropped first.
            min_angle: Radians between a new keyframe's direction and that of every other.
                0 keeps only forced views.
        """
        self._reconstructor = reconstructor
        self._box = box
        self._max_keyframe_count = max_keyframe_count
        self.min_angle = min_angle
        self.reset()

    def reset(self) -> None:
        """Drop all keyframes."""
        self.keyframes: list[ViewPrediction] = []
        self._inconsistent_view_count = 0
        self.shape = self._reconstructor.fuse_predictions([], self._box)

    def add_view(self, view: View, *, force: bool = False) -> str:
        """Keep a view as a keyframe if it qualifies, and update `shape`.

        A view that is not kept can still change `shape`, by invalidating the keyframes.

        Args:
            view: A view with a camera and a pose.
            force: Keep the view even if it is close to a keyframe or the box is mostly hidden.

        Returns:
            The reason why the view was not kept, or "" if it was.
        """
        crop = self._reconstructor.crop_view(view, self._box)
        if self.keyframes and self._is_inconsistent(crop):
            self._inconsistent_view_count += 1
            if self._inconsistent_view_count < MAX_INCONSISTENT_VIEWS:
                return "the view is inconsistent with the kept views"
            self.reset()
        self._inconsistent_view_count = 0

        is_box_hidden = _is_center_hidden(crop)
        if is_box_hidden and not (force and crop.has_object):
            return "the box is occluded or outside the image"
        if not crop.has_object:
            return "there is no object in the box"
        if not (force or 0 < self.min_angle <= self._compute_nearest_keyframe_angle(crop)):
            return "min_angle is 0 or the view is too close to a kept view"

        prediction = self._reconstructor.predict_view(crop, self._box)
        self.keyframes = [*self.keyframes, prediction][-self._max_keyframe_count :]
        self.shape = self._reconstructor.fuse_predictions(self.keyframes, self._box)
        return ""

    def _compute_nearest_keyframe_angle(self, crop: Crop) -> float:
        """Return the smallest angle to a keyframe's optical axis in radians; pi without any."""
        optical_axis = self._get_optical_axis(crop)
        cosines = [
            optical_axis @ self._get_optical_axis(keyframe.crop) for keyframe in self.keyframes
        ]
        return np.arccos(np.clip(cosines, -1, 1)).min(initial=np.pi)

    def _get_optical_axis(self, crop: Crop) -> np.ndarray:
        return features.encode_view_direction(crop, self._box)[OPTICAL_AXIS_ELEMENTS]

    def _is_inconsistent(self, new_crop: Crop) -> bool:
        """Return True if the visual hull of `new_crop` and the keyframes misses a silhouette."""
        projected_crops = [(new_crop, features.back_project_crop(new_crop, self._box))]
        projected_crops += [
            (keyframe.crop, keyframe.projection)
            for keyframe in self.keyframes
            if keyframe.projection
        ]
        visual_hull = np.all(
            [
                projection.silhouette_distances > -HULL_TOLERANCE
                for _, projection in projected_crops
            ],
            0,
        )
        for crop, projection in projected_crops:
            crop_size = len(crop.mask)
            pixel_indices = projection.pixel_indices
            is_in_silhouette = (pixel_indices != OUT_OF_VIEW_INDEX) & (
                crop.mask.ravel()[pixel_indices] > MASK_THRESHOLD
            )
            rows, columns = np.divmod(pixel_indices[is_in_silhouette], crop_size)
            block_ids = rows // COVERAGE_BLOCK_SIZE * crop_size + columns // COVERAGE_BLOCK_SIZE
            covered_block_count = len(np.unique(block_ids[visual_hull[is_in_silhouette]]))
            if covered_block_count < MIN_SILHOUETTE_COVERAGE * len(np.unique(block_ids)):
                return True
        return False


def _is_center_hidden(crop: Crop) -> bool:
    """Return True if less than MIN_VISIBLE_FRACTION of the crop's central square is observed."""
    margin = len(crop.mask) // 4
    unknown_fraction = crop.unknown_mask[margin:-margin, margin:-margin].mean()
    return bool(unknown_fraction > 1 - MIN_VISIBLE_FRACTION)
