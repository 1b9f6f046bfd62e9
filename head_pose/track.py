"""One head over time: its motion, surface model and smoothing."""

from dataclasses import replace

import numpy as np

from head_pose.estimator import Estimate
from head_pose.head import Head
from head_pose.registration import HeadSurfaceModel
from head_pose.settings import HeadSettings
from vv_core.evidence import EvidenceConfig, TrackEvidence
from vv_core.filters import OneEuroFilter
from vv_core.geometry import make_orthonormal_basis
from vv_core.tracking import MotionTrack

SMOOTHING_PARAMETERS = {"cutoff": 2.0, "gain": 250.0}  # Hz at rest, and Hz per m/s.
AXIS_LENGTH = 0.1  # Meters. The rotation is smoothed as the end points of axes of this length.
EVIDENCE_CONFIG = EvidenceConfig(
    max_objectness=9.0,
    detection_range=(-3.0, 3.0),
    bias=3.0,
    history_weight=0.6,
    report=5.0,
    drop=-3.0,
)
# Without tracking, no later frame can confirm a head, and a false head lasts only one frame.
SINGLE_FRAME_EVIDENCE_CONFIG = replace(EVIDENCE_CONFIG, report=4.0)


class HeadTrack(MotionTrack[Estimate]):
    """The latest estimate of a head, and the state accumulated from earlier frames."""

    PREDICTION_GAIN = 0.7

    def __init__(
        self, estimate: Estimate, detection_logit: float, now: float, settings: HeadSettings
    ) -> None:
        """Start a track.

        Args:
            estimate: The first estimate.
            detection_logit: The detector's logit for this head.
            now: Stream time of the estimate, in seconds.
            settings: Determines whether registration and smoothing are applied.
        """
        config = EVIDENCE_CONFIG if settings.tracking else SINGLE_FRAME_EVIDENCE_CONFIG
        super().__init__(estimate, TrackEvidence(config, detection_logit), now)
        use_registration = settings.tracking and settings.registration
        self._surface_model = HeadSurfaceModel() if use_registration else None
        self._is_smoothing_enabled = settings.smoothing
        self._filter: OneEuroFilter | None = None

    def update_state(self, now: float) -> Head:
        """Update the velocity, the surface model and the filter from the frame's final estimate.

        Args:
            now: Stream time of the frame, in seconds.

        Returns:
            The head to report for this frame, in the optical frame.
        """
        elapsed = self.update_motion(now)
        self.evidence.update(self.estimate.objectness_logit)
        if self._surface_model is None:
            position = self.estimate.position
            rotation = self.estimate.rotation
        else:
            position, rotation = self._surface_model.refine_pose(self.estimate)

        points = np.array([position, AXIS_LENGTH * rotation[:, 0], AXIS_LENGTH * rotation[:, 2]])
        if self._filter is not None:
            position, forward, up = self._filter.update(points, elapsed)
            rotation = make_orthonormal_basis(forward, up)
        elif self._is_smoothing_enabled:
            self._filter = OneEuroFilter(points, **SMOOTHING_PARAMETERS)
        return Head(self.id, self.estimate.confidence, position.copy(), rotation)
