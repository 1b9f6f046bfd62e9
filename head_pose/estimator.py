"""Estimate a head's pose from one crop of a depth image."""

from dataclasses import dataclass
from functools import cached_property
from math import exp, radians, tanh

import numpy as np

from head_pose import outputs
from head_pose.crop import DEPTH_UNIT, Crop
from head_pose.head import CROP_CENTER_OFFSET, FRONTAL_ROTATION
from head_pose.inputs import make_network_inputs
from vv_core.camera import Camera
from vv_core.geometry import make_orthonormal_basis
from vv_core.inference import Network

HALF_CONFIDENCE_ERROR = radians(15)  # The expected error that halves the confidence.
MAX_LOG_ERROR = 2  # Upper bound on the network's log error, which prevents overflow.
MIN_REFINEMENT_LOGIT = -4  # An estimate with a lower objectness logit is not refined.


@dataclass(frozen=True)
class Estimate:
    """The pose network's result for one crop.

    Attributes:
        position: (3,) point between the eyes in the optical frame, in meters.
        rotation: (3, 3) rotation from the face frame to the optical frame.
        objectness_logit: Logit of the probability that the crop contains a face.
        expected_error: Predicted rotation error, in radians.
        crop: The crop that the network processed.
        points: (N, 3) points of that crop in the crop frame, in meters.
    """

    position: np.ndarray
    rotation: np.ndarray
    objectness_logit: float
    expected_error: float
    crop: Crop
    points: np.ndarray

    @cached_property
    def center(self) -> np.ndarray:
        """The (3,) ideal crop center for this pose in the optical frame, in meters."""
        return self.position + self.rotation @ CROP_CENTER_OFFSET

    @property
    def confidence(self) -> float:
        """The probability of a face, reduced as the expected error grows; 0 to 1."""
        probability = (1 + tanh(self.objectness_logit / 2)) / 2
        return probability / (1 + (self.expected_error / HALF_CONFIDENCE_ERROR) ** 3)

    def make_next_crop(self, displacement: np.ndarray | float = 0.0) -> Crop:
        """Return the crop aligned with this pose.

        Args:
            displacement: (3,) offset of the crop center in the optical frame, in meters.
        """
        return Crop.from_center(self.center + displacement, self.rotation[:, 2].copy())


class Estimator:
    """Runs either pose network on crops."""

    def __init__(self, network: Network) -> None:
        """Warm up `network`, which is the `picture` or the `hpenet` model."""
        self._network = network
        crop = Crop.from_center(np.array([0.0, 0, 1]), FRONTAL_ROTATION[:, 2].copy())
        self.estimate_pose(np.zeros((1, 1), np.uint16), Camera.from_focal_length(1, 1, 1), crop)

    def estimate_pose(self, depth: np.ndarray, camera: Camera, crop: Crop) -> Estimate:
        """Run the network once.

        Args:
            depth: (H, W) uint16 millimeters or float32 meters.
            camera: The calibration of `depth`.
            crop: The region that may contain a head.

        Returns:
            The pose in the optical frame.
        """
        settings = self._network.settings
        points = crop.extract_patch(depth, camera, settings["sampling"]).points
        inputs = make_network_inputs(points, settings)
        prediction = self._network(*(array[None] for array in inputs))[0][0].astype(float)
        crop_rotation = make_orthonormal_basis(prediction[outputs.FORWARD], prediction[outputs.UP])
        return Estimate(
            position=crop.to_camera(prediction[outputs.ORIGIN] * DEPTH_UNIT),
            rotation=crop.axes @ crop_rotation,
            objectness_logit=float(prediction[outputs.OBJECTNESS_LOGIT]),
            expected_error=exp(min(prediction[outputs.LOG_ERROR], MAX_LOG_ERROR)),
            crop=crop,
            points=points,
        )

    def refine_estimate(
        self, depth: np.ndarray, camera: Camera, crop: Crop, max_iterations: int
    ) -> Estimate:
        """Estimate the pose and realign the crop with it, until the crop converges.

        Args:
            depth: (H, W) uint16 millimeters or float32 meters.
            camera: The calibration of `depth`.
            crop: The initial crop.
            max_iterations: Maximum number of network runs; at least 1.

        Returns:
            The last estimate, in the optical frame.
        """
        for _ in range(max_iterations):
            estimate = self.estimate_pose(depth, camera, crop)
            if estimate.objectness_logit < MIN_REFINEMENT_LOGIT:
                break
            next_crop = estimate.make_next_crop()
            if crop.is_close(next_crop):
                break
            crop = next_crop
        return estimate
