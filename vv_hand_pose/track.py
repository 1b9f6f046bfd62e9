"""One hand over time: its motion, evidence, handedness, smoothing and fitted model."""

import numpy as np

from vv_core.evidence import EvidenceConfig, TrackEvidence
from vv_core.filters import OneEuroFilter
from vv_core.tracking import MotionTrack
from vv_hand_pose.confidence import compute_confidence, compute_joint_confidence
from vv_hand_pose.estimator import Estimate
from vv_hand_pose.fitting import fit_hand_model, measure_support
from vv_hand_pose.hand_model import HandCalibration
from vv_hand_pose.settings import HandSettings
from vv_hand_pose.skeleton import Hand

SMOOTHING_PARAMETERS = {"cutoff": 1.5, "gain": 90.0}  # Hz at rest, and Hz per m/s.
EVIDENCE_CONFIG = EvidenceConfig(
    max_objectness=9.0,
    detection_range=(-5.0, 4.0),
    bias=1.0,
    history_weight=0.6,
    report=3.0,
    drop=0.5,
)
FLOATING_JOINT_PENALTY = 0.7  # Logit subtracted from the evidence for each joint in free space.
# The network expects larger errors on false hands than on real ones that it rates equally.
ERROR_PENALTY = 300.0  # Logit subtracted per meter of expected error above NEUTRAL_ERROR.
NEUTRAL_ERROR = 0.017  # meters

# A track accumulates a logit that its current side is correct.
MAX_INITIAL_SIDE_LOGIT = 6.0
SIDE_LOGIT_DECAY = 0.93  # Factor per frame.
MAX_SIDE_LOGIT_STEP = 3  # Limit on the magnitude of one frame's contribution.
DETECTED_SIDE_WEIGHT = 0.5  # Weight of the detector, which also sees the arm and the body.
SIDE_SWITCH_LOGIT = -6  # At or below this value, the track switches sides.
SIDE_LOGIT_AFTER_SWITCH = 2.0


class HandTrack(MotionTrack[Estimate]):
    """The latest estimate of a hand, and the state accumulated from earlier frames.

    Attributes:
        is_left: Whether the hand is currently classified as a left hand.
        detected_handedness_logit: The detector's latest logit that it is a right hand.
        prediction_error: Meters from the predicted center to the latest estimate.
        calibration: The hand's dimensions.
    """

    PREDICTION_GAIN = 0.8

    def __init__(
        self, estimate: Estimate, handedness_logit: float, detection_logit: float, now: float
    ) -> None:
        """Start a track.

        Args:
            estimate: The first estimate.
            handedness_logit: Logit that the hand is a right hand.
            detection_logit: The detector's logit for this hand.
            now: Stream time of the estimate, in seconds.
        """
        super().__init__(estimate, TrackEvidence(EVIDENCE_CONFIG, detection_logit), now)
        self.is_left = handedness_logit < 0
        self.detected_handedness_logit = 0.0
        self.prediction_error = 0.0
        self.calibration = HandCalibration()
        self._side_logit = min(abs(handedness_logit), MAX_INITIAL_SIDE_LOGIT)
        self._filter: OneEuroFilter | None = None

    @property
    def handedness_logit(self) -> float:
        """Accumulated logit that the hand is a right hand."""
        return -self._side_logit if self.is_left else self._side_logit

    def update_handedness(self, log_ratio: float) -> bool:
        """Accumulate one frame's evidence, and switch sides if several frames contradict the side.

        Args:
            log_ratio: The pose network's log-likelihood ratio that the current side is correct.

        Returns:
            True if the track switched sides.
        """
        detected_logit = self.detected_handedness_logit
        log_ratio += DETECTED_SIDE_WEIGHT * (-detected_logit if self.is_left else detected_logit)
        step = min(max(log_ratio, -MAX_SIDE_LOGIT_STEP), MAX_SIDE_LOGIT_STEP)
        self._side_logit = SIDE_LOGIT_DECAY * self._side_logit + step
        if self._side_logit > SIDE_SWITCH_LOGIT:
            return False
        self.is_left = not self.is_left
        self._side_logit = SIDE_LOGIT_AFTER_SWITCH
        self._filter = None
        return True

    def update_state(self, now: float, settings: HandSettings) -> Hand:
        """Smooth and fit the frame's final estimate, and update the velocity and the evidence.

        Args:
            now: Stream time of the frame, in seconds.
            settings: Provides `smoothing` and `fitting`.

        Returns:
            The hand of this frame, in the optical frame.
        """
        elapsed = self.update_motion(now)
        estimate, crop = self.estimate, self.estimate.crop
        joints = estimate.joints
        if self._filter is not None:
            joints = self._filter.update(joints, elapsed)
        elif settings.smoothing:
            self._filter = OneEuroFilter(joints, **SMOOTHING_PARAMETERS)

        crop_joints = crop.from_camera(joints)
        articulation = None
        if settings.fitting:
            model = self.calibration.update(crop_joints, estimate.expected_error, elapsed)
            fit = fit_hand_model(model, crop_joints, estimate.joint_errors, estimate.patch)
            crop_joints = fit.joints
            orientations = crop.axes @ fit.orientations
            if self.is_left:  # The crop's axes are a reflection.
                orientations[:, :, 1] *= -1
            articulation = orientations, fit.angles
        is_visible, is_floating = measure_support(crop_joints, estimate.patch)
        penalty = FLOATING_JOINT_PENALTY * int(np.count_nonzero(is_floating))
        penalty += ERROR_PENALTY * max(estimate.expected_error - NEUTRAL_ERROR, 0)
        evidence = self.evidence.update(estimate.objectness_logit, penalty)
        return Hand(
            self.id,
            "left" if self.is_left else "right",
            compute_confidence(evidence, estimate.expected_error),
            crop.to_camera(crop_joints),
            compute_joint_confidence(estimate.joint_errors, is_visible),
            articulation,
        )
