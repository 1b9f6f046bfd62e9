"""Estimate the joints in a crop: select virtual views, estimate the pose in each, and fuse."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from vv_core.camera import Camera
from vv_core.crops import DepthPatch
from vv_core.errors import InputError
from vv_core.inference import Runtime
from vv_hand_pose.models import MODELS
from vv_hand_pose.settings import VIEW_COUNT, HandSettings
from vv_hand_pose.views import (
    DEPTH_UNIT,
    FIXED_VIEW_INDICES,
    FRONT_VIEW_INDEX,
    VIEW_ROTATIONS,
    Crop,
    render_views,
)

MIRROR_PROBABILITY = 0.11  # Probability that a training crop is made for the wrong side.
_HANDEDNESS_PRIOR_LOGIT = float(np.log(1 / MIRROR_PROBABILITY - 1))
MAX_SINGLE_VIEW_ERROR = 0.012  # Expected meters above which adaptive selection adds views.
MAX_CPU_RENDERED_VIEWS = 3  # For so few views, rendering on the CPU beats launching GPU kernels.
_FRONT_VIEW = np.array([FRONT_VIEW_INDEX])


class ViewPredictions(NamedTuple):
    """The pose network's outputs for V views. See `networks.a2j.A2JOutput` for the shapes."""

    view_indices: np.ndarray
    joints: np.ndarray
    log_errors: np.ndarray
    logits: np.ndarray


@dataclass(frozen=True)
class Estimate:
    """The result for one crop.

    Attributes:
        joints: (J, 3) positions in the optical frame, in meters.
        joint_errors: (J,) predicted error of each joint, in meters.
        objectness_logit: Logit that the crop contains a hand.
        handedness_log_ratio: Log-likelihood ratio that the hand is of the crop's side.
        crop: The crop.
        patch: Its depth.
        predictions: The views that were fused.
    """

    joints: np.ndarray
    joint_errors: np.ndarray
    objectness_logit: float
    handedness_log_ratio: float
    crop: Crop
    patch: DepthPatch
    predictions: ViewPredictions

    @cached_property
    def center(self) -> np.ndarray:
        """(3,) mean of the joints."""
        return self.joints.sum(0) / len(self.joints)

    @cached_property
    def expected_error(self) -> float:
        """Predicted mean joint error, in meters."""
        return float(self.joint_errors.sum()) / len(self.joint_errors)


class Estimator:
    """The virtual view selection method of Cheng et al. (2022).

    Attributes:
        joint_count: Number of joints that the pose network predicts.
        axis_joints: Indices of the two joints from and to which a crop's up direction points.
        blank_estimate: The estimate of an empty image, with which callers can warm up.
    """

    def __init__(self, settings: HandSettings, runtime: Runtime) -> None:
        """Load the pose network and the view selector, and warm them up.

        Args:
            settings: Provides `views`, `selection`, `adaptive` and `weights`.
            runtime: The inference backend and device.

        Raises:
            InputError: If no fixed set has `settings.views` views, or a model cannot be loaded.
        """
        self._selection = settings.selection
        self._is_adaptive = settings.adaptive and self._selection == "student"
        self.set_view_count(settings.views)
        self._pose_network = MODELS.load_network("pose", settings.weights, runtime)
        self.joint_count = self._pose_network.settings["joints"]
        self.axis_joints = self._pose_network.settings["axis"]
        self._image_size = self._pose_network.settings["size"]
        if self._selection != "fixed":
            self._selector = MODELS.load_network(self._selection, settings.weights, runtime)
        self._render_on_device: Callable[[np.ndarray, np.ndarray], Any] | None = None
        self.blank_estimate = self._warm_up()

    def set_view_count(self, view_count: int) -> None:
        """Set the number of views, or raise InputError if the selection has no such set."""
        if self._selection == "fixed" and view_count not in FIXED_VIEW_INDICES:
            raise InputError(
                f"views is {view_count}; with selection 'fixed' it must be one of "
                f"{list(FIXED_VIEW_INDICES)}"
            )
        self._view_count = view_count

    def make_crop(
        self, estimate: Estimate, *, left: bool, displacement: np.ndarray | float = 0.0
    ) -> Crop:
        """Make the crop that is centered on an estimate and aligned with it.

        Args:
            estimate: The estimate whose joints determine the crop.
            left: Whether to mirror the crop, for a left hand.
            displacement: (3,) offset of the crop's center in the optical frame, in meters.
        """
        base, tip = estimate.joints[self.axis_joints]
        return Crop.from_center(estimate.center + displacement, tip - base, left=left)

    def estimate_front_view(self, depth: np.ndarray, camera: Camera, crop: Crop) -> Estimate:
        """Estimate from the front view only, which suffices to verify a hand and center its crop.

        The arguments are those of `estimate_pose`.
        """
        patch = crop.extract_patch(depth, camera, self._image_size)
        return _fuse_views(crop, patch, np.zeros(1), self._predict_views(patch, _FRONT_VIEW)[0])

    def estimate_pose(self, depth: np.ndarray, camera: Camera, crop: Crop) -> Estimate:
        """Estimate from the selected views or, with adaptive selection, from the front view.

        Pass the final estimate of a frame to `add_views`.

        Args:
            depth: (H, W) uint16 millimeters or float32 meters.
            camera: The calibration of `depth`.
            crop: The region of the hand.

        Returns:
            The fused estimate in the optical frame.
        """
        if self._is_adaptive:
            return self.estimate_front_view(depth, camera, crop)
        patch = crop.extract_patch(depth, camera, self._image_size)
        if self._selection == "fixed":
            predictions, _ = self._predict_views(
                patch, np.array(FIXED_VIEW_INDICES[self._view_count])
            )
            return _fuse_views(crop, patch, np.zeros(self._view_count), predictions)
        if self._selection == "teacher":
            predictions, features = self._predict_views(patch, np.arange(VIEW_COUNT))
            scores = self._selector(features)[0][0]
            indices = np.argsort(-scores)[: self._view_count]
            predictions = ViewPredictions(*(field[indices] for field in predictions))
        else:
            scores = self._score_with_student(patch)
            indices = np.argsort(-scores)[: self._view_count]
            predictions, _ = self._predict_views(patch, indices)
        return _fuse_views(crop, patch, scores[indices], predictions)

    def add_views(self, estimate: Estimate) -> Estimate:
        """With adaptive selection, fuse an uncertain `estimate` with the student's best views."""
        is_clear = estimate.expected_error < MAX_SINGLE_VIEW_ERROR
        if is_clear or not self._is_adaptive or self._view_count == 1:
            return estimate
        scores = self._score_with_student(estimate.patch)
        ranking = np.argsort(-scores)
        indices = ranking[ranking != FRONT_VIEW_INDEX][: self._view_count - 1]
        others, _ = self._predict_views(estimate.patch, indices)
        predictions = ViewPredictions(
            *map(np.concatenate, zip(estimate.predictions, others, strict=True))
        )
        scores = scores[predictions.view_indices]
        return _fuse_views(estimate.crop, estimate.patch, scores, predictions)

    def _warm_up(self) -> Estimate:
        """Run every kind of estimate on an empty image, which compiles the networks."""
        depth = np.zeros((1, 1), np.uint16)
        camera = Camera.from_focal_length(1, 1, 1)
        crop = Crop.from_center(np.array([0.0, 0, 1]), np.array([0.0, -1, 0]), left=False)
        front_estimate = self.estimate_front_view(depth, camera, crop)
        if self._pose_network.torch_device:
            from vv_hand_pose.networks.render import make_view_renderer

            device = self._pose_network.torch_device
            self._render_on_device = make_view_renderer(self._image_size, device)
        self.estimate_pose(depth, camera, crop)
        self.add_views(replace(front_estimate, joint_errors=np.ones(1)))
        return front_estimate

    def _predict_views(
        self, patch: DepthPatch, view_indices: np.ndarray
    ) -> tuple[ViewPredictions, np.ndarray]:
        """Render views and run the pose network. Return its predictions and its features."""
        rotations = VIEW_ROTATIONS[view_indices]
        if self._render_on_device and len(view_indices) > MAX_CPU_RENDERED_VIEWS:
            images = self._render_on_device(patch.points, rotations)
        else:
            images = render_views(patch.points, rotations, self._image_size)
        joints, log_errors, logits, features = self._pose_network(images)
        return ViewPredictions(view_indices, joints, log_errors, logits), features

    def _score_with_student(self, patch: DepthPatch) -> np.ndarray:
        """Return the (VIEW_COUNT,) logits that the student gives from the front view."""
        front_view = render_views(patch.points, VIEW_ROTATIONS[_FRONT_VIEW], self._image_size)
        return self._selector(front_view)[0][0]


def _fuse_views(
    crop: Crop, patch: DepthPatch, scores: np.ndarray, predictions: ViewPredictions
) -> Estimate:
    """Average the views' predictions, weighted by the softmax of their (V,) `scores`.

    Each joint is also weighted by the inverse square of its expected error in each view.
    """
    view_weights = np.exp(scores - scores.max())
    view_weights /= view_weights.sum()
    errors = np.exp(predictions.log_errors)
    joint_weights = view_weights[:, None] / (errors * errors)
    crop_joints = predictions.joints @ VIEW_ROTATIONS[predictions.view_indices]
    fused_joints = (crop_joints * joint_weights[..., None]).sum(0) / joint_weights.sum(0)[:, None]
    objectness_logit, handedness_logit = (view_weights @ predictions.logits).tolist()
    return Estimate(
        joints=crop.to_camera(fused_joints * DEPTH_UNIT),
        joint_errors=(view_weights @ errors).astype(float) * DEPTH_UNIT,
        objectness_logit=objectness_logit,
        handedness_log_ratio=handedness_logit - _HANDEDNESS_PRIOR_LOGIT,
        crop=crop,
        patch=patch,
        predictions=predictions,
    )
