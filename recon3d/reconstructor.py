"""The reconstruction pipeline, from views to a voxel shape."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import expit, softmax

from recon3d import features
from recon3d.crops import Crop, crop_view
from recon3d.features import LOGIT_CHANNELS, SCORE_CHANNELS, VoxelProjection
from recon3d.isolation import remove_neighbors
from recon3d.models import MODELS
from recon3d.scene.clustering import SurfelClusterer
from recon3d.settings import MAX_VIEW_COUNT, ShapeSettings
from recon3d.shape import GRID_SHAPE, UNIT_BOX, Box, Shape
from recon3d.views import View
from vv_core.errors import InputError
from vv_core.inference import Runtime


@dataclass(frozen=True)
class ViewPrediction:
    """The result of one view, which can be fused again without running the view network.

    Attributes:
        crop: The view's crop.
        projection: The crop's back-projection into the voxel grid; None without a pose.
        logits_and_scores: (16, 16, 16, 16) cells, with LOGIT_CHANNELS and SCORE_CHANNELS.
    """

    crop: Crop
    projection: VoxelProjection | None
    logits_and_scores: np.ndarray


class Reconstructor:
    """Reconstructs an object's 32x32x32 voxel shape from its views.

    Attributes:
        settings: The validated settings.
        runtime: The inference runtime.
    """

    def __init__(self, *, runtime: Runtime | None = None, **settings: Any) -> None:
        """Load the models and run them once, so that the first real call is fast.

        Args:
            runtime: An inference runtime to share. It takes the place of the `device` and
                `threads` settings, from which one is created by default.
            **settings: The fields of `ShapeSettings`.

        Raises:
            InputError: If a setting is out of range, or a model file is missing or corrupt.
        """
        self.settings = ShapeSettings(**settings)
        self.runtime = runtime or Runtime(self.settings.device, self.settings.threads)
        self._view_network = MODELS.load_network("view", self.settings.weights, self.runtime)
        self._refiner = MODELS.load_network("refiner", self.settings.weights, self.runtime)
        self._clusterer = SurfelClusterer("", self.runtime)
        self.reconstruct([View(np.zeros((8, 8, 3), np.uint8), mask=np.ones((8, 8), bool))])

    def reconstruct(self, views: Iterable[View], box: Box | None = None) -> Shape:
        """Reconstruct the object that the views show.

        Args:
            views: 1 to MAX_VIEW_COUNT views, in any order. Only their crops are kept, so an
                iterator needs the memory of one view at a time.
            box: The bounding volume, in the world frame of the views' poses. If None, poses and
                depth are ignored, and the shape fills a unit cube around the origin.

        Returns:
            The shape. No voxel is occupied if no view shows an object.

        Raises:
            InputError: If the number of views is out of range, a depth image is invalid, or
                there is a box and a view has no camera or pose, or only color and a cluttered
                background.
        """
        crops = [self.crop_view(view, box) for view in views]
        if not 1 <= len(crops) <= MAX_VIEW_COUNT:
            raise InputError(f"views contains {len(crops)} views; expected 1 to {MAX_VIEW_COUNT}")
        return self.reconstruct_crops(crops, box)

    def reconstruct_crops(self, crops: Sequence[Crop], box: Box | None) -> Shape:
        """Reconstruct the object from results of `crop_view` that were made with the same `box`."""
        if box:
            crops = remove_neighbors(crops, box, self._clusterer)
        return self._fuse_and_refine([self.predict_view(crop, box) for crop in crops], box)

    def crop_view(self, view: View, box: Box | None) -> Crop:
        """Crop and segment a view at the view network's input size; `box` is as in reconstruct."""
        if not self.settings.use_depth:
            view = replace(view, depth=None)
        return crop_view(view, box, self._view_network.settings["size"])

    def predict_view(self, crop: Crop, box: Box | None) -> ViewPrediction:
        """Predict the whole voxel grid from one crop that was made with the same `box`."""
        image = features.encode_image(crop)
        view_direction = features.encode_view_direction(crop, box)
        (logits_and_scores,) = self._view_network(image[None], view_direction[None])
        projection = features.back_project_crop(crop, box) if box else None
        return ViewPrediction(crop, projection, logits_and_scores[0])

    def fuse_predictions(self, predictions: Sequence[ViewPrediction], box: Box | None) -> Shape:
        """Average the predictions by their per-voxel scores, and refine the result.

        Args:
            predictions: Any number of results of `predict_view`.
            box: The bounding volume with which they were made.

        Returns:
            The shape. No voxel is occupied if no prediction's crop contains an object.
        """
        if box:
            crops = [prediction.crop for prediction in predictions]
            crops = remove_neighbors(crops, box, self._clusterer)
            predictions = [
                prediction if crop is prediction.crop else self.predict_view(crop, box)
                for prediction, crop in zip(predictions, crops, strict=True)
            ]
        return self._fuse_and_refine(predictions, box)

    def _fuse_and_refine(self, predictions: Sequence[ViewPrediction], box: Box | None) -> Shape:
        """Do the same as `fuse_predictions` for crops whose neighbors are already removed."""
        # A view without an object would carve the whole volume away.
        predictions = [prediction for prediction in predictions if prediction.crop.has_object]
        if not predictions:
            return Shape(np.zeros(GRID_SHAPE, np.float32), box or UNIT_BOX, self.settings.threshold)
        outputs = np.stack([prediction.logits_and_scores for prediction in predictions])
        fused_logits = (outputs[:, LOGIT_CHANNELS] * softmax(outputs[:, SCORE_CHANNELS], 0)).sum(0)
        feature_volume = features.build_feature_volume(
            [prediction.crop for prediction in predictions],
            [prediction.projection for prediction in predictions if prediction.projection],
            box,
        )
        (refined_logits,) = self._refiner(fused_logits[None], feature_volume[None])
        probabilities = expit(features.unpack_cells(refined_logits)[0])
        return Shape(probabilities, box or UNIT_BOX, self.settings.threshold)
