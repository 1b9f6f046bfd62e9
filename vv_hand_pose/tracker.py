"""Detect hands, estimate their joints, and track them from frame to frame."""

from collections.abc import Callable
from dataclasses import replace
from operator import attrgetter
from typing import Any

import numpy as np

from vv_core.camera import Camera
from vv_core.detector import Candidate, Detector
from vv_core.errors import InputError
from vv_core.frames import validate_depth
from vv_core.geometry import compute_norm
from vv_core.inference import Runtime
from vv_core.tracking import Tracker, TrackingConfig
from vv_hand_pose.confidence import compute_confidence
from vv_hand_pose.estimator import Estimate, Estimator
from vv_hand_pose.models import MODELS
from vv_hand_pose.settings import HandSettings
from vv_hand_pose.skeleton import AXIS_JOINTS, JOINT_COUNT, Hand
from vv_hand_pose.track import HandTrack
from vv_hand_pose.views import Crop

TRACKING_CONFIG = TrackingConfig(
    detection_interval=0.16,
    min_detection_score=0.2,
    max_detection_offset=0.08,
    track_init_logit=2.0,
    max_reassociation_distance=0.25,
    lost_track_timeout=0.35,
    min_range=0.15,
    max_range=1.7,
)
FULL_DETECTION_INTERVAL = 0.39  # Seconds between detector runs while all tracks are in use.
TRACK_KEEP_LOGIT = -2.0  # Objectness logit at or below which a track ends, whatever its history.
EARLY_REJECTION_MARGIN = 3  # A front view this far below the required logit rejects a candidate.
REDETECT_CONFIDENCE = 0.45  # Tracks below this confidence are detected again.
HIGH_DETECTION_SCORE = 0.95  # Only candidates above this score are tested in both directions.
FLIP_TEST_CONFIDENCE = 0.65  # Below this confidence, the opposite direction is tested too.
MIN_HAND_SEPARATION = 0.04  # Meters between centers. Closer estimates are the same hand.
MIN_SAME_SIDE_SEPARATION = 0.12  # Meters. The same limit for two estimates of the same side.
REPLACEMENT_RANGE_RATIO = 0.8  # A hand replaces the farthest if its range is below this fraction.
SPARE_CANDIDATE_COUNT = 3  # Candidates per detector run beyond `max_hands`.
HANDEDNESS_LOGIT_THRESHOLD = 3.0  # Below this magnitude, both sides get an aligned estimate.
MIN_HANDEDNESS_LOG_RATIO = 0.0  # Below this, a track is also estimated as the opposite side.

# Weights of the terms that are added to the detector's handedness logit.
LOST_TRACK_HANDEDNESS_WEIGHT = 0.3
FRONT_VIEW_HANDEDNESS_WEIGHT = 0.3
ALIGNED_HANDEDNESS_WEIGHT = 0.6


class HandTracker(Tracker[HandTrack]):
    """Estimate 3D hand joints in a stream of depth images.

    Attributes:
        settings: The validated settings.
        runtime: The inference backend and device.
    """

    def __init__(self, *, runtime: Runtime | None = None, **settings: Any) -> None:
        """Load the models and warm them up.

        Args:
            runtime: An existing runtime to share. By default, one is created from the `device`
                and `threads` settings.
            **settings: Fields of `HandSettings`.

        Raises:
            InputError: If a setting is invalid, a model cannot be loaded, or the pose network
                predicts a different skeleton.
        """
        self.settings = HandSettings(**settings)
        self.runtime = runtime or Runtime(self.settings.device, self.settings.threads)
        detector = Detector(
            MODELS.load_network("finder", self.settings.weights, self.runtime),
            max_candidates=self.settings.max_hands + SPARE_CANDIDATE_COUNT,
        )
        super().__init__(detector, TRACKING_CONFIG, tracking=self.settings.tracking)
        self._estimator = Estimator(self.settings, self.runtime)
        joint_count = self._estimator.joint_count
        axis_joints = self._estimator.axis_joints
        if joint_count != JOINT_COUNT or axis_joints != AXIS_JOINTS:
            raise InputError(
                f"weights '{self.settings.weights}' predict {joint_count} joints with axis "
                f"{axis_joints}; tracking requires {JOINT_COUNT} with axis {AXIS_JOINTS}. "
                "Evaluate weights trained on a published dataset with `vv eval`"
            )
        # The first fit loads its compiled kernels.
        HandTrack(self._estimator.blank_estimate, 0.0, 0.0, 0.0).update_state(0.0, self.settings)

    def update_settings(self, **changes: Any) -> None:
        """Change `views`, `max_hands` or `smoothing`, keeping the tracks; or raise InputError."""
        settings = replace(self.settings, **changes)
        self._estimator.set_view_count(settings.views)
        self._detector.max_candidates = settings.max_hands + SPARE_CANDIDATE_COUNT
        self.settings = settings

    def track(
        self,
        depth: np.ndarray,
        camera: Camera,
        stamp: float | None = None,
        *,
        on_result: Callable[[list[Hand]], None] | None = None,
    ) -> list[Hand]:
        """Process one frame.

        Args:
            depth: (H, W) uint16 millimeters or float meters.
            camera: The calibration of `depth`.
            stamp: Timestamp in seconds. If None, frames are assumed to be 1/30 s apart.
            on_result: Called with the result as soon as it is known. While all tracks are strong,
                that is before the periodic search for further hands, which start in the next frame.

        Returns:
            The hands in the optical frame, in ascending order of id.

        Raises:
            InputError: If `depth` has an unsupported type or does not match `camera`.
        """
        depth = validate_depth(depth, camera)
        now = self._begin_frame(stamp)
        self._update_tracks(depth, camera, now)
        self._drop_duplicate_tracks()
        is_search_urgent = self._is_search_urgent()
        if is_search_urgent:
            self._search_frame(depth, camera, now)
        hands = self._finish_frame(now)
        if on_result:
            on_result(hands)
        if not is_search_urgent and self._is_detection_due():
            self._search_frame(depth, camera, now)
        return hands

    def _search_frame(self, depth: np.ndarray, camera: Camera, now: float) -> None:
        """Run the detector, check the tracks against it, and start tracks for new hands."""
        candidates = self._detect_candidates(depth, camera)
        for track in self._tracks:
            self._match_detection(track, candidates, depth, camera)
        for candidate in candidates:
            self._initialize_track(candidate, depth, camera, now)

    def _is_search_urgent(self) -> bool:
        """Return True if this frame's result needs the detector: a track is weak or missing."""
        has_vacancy = len(self._tracks) < self.settings.max_hands
        is_missing = not self._tracks or (has_vacancy and bool(self._lost_tracks))
        return is_missing or any(_is_weak(track) for track in self._tracks)

    def _is_detection_due(self) -> bool:
        """Return True if the interval has elapsed for this number of tracks."""
        if len(self._tracks) < self.settings.max_hands:
            return super()._is_detection_due()
        return self._clock.now - self._last_detection_time >= FULL_DETECTION_INTERVAL

    def _update_track(
        self, track: HandTrack, depth: np.ndarray, camera: Camera, now: float
    ) -> bool:
        """Estimate the hand at its predicted position, and return False if it is lost."""
        crop = self._estimator.make_crop(
            track.estimate, left=track.is_left, displacement=track.predict_displacement(now)
        )
        estimate = self._estimator.estimate_pose(depth, camera, crop)
        log_ratio = estimate.handedness_log_ratio
        if log_ratio < MIN_HANDEDNESS_LOG_RATIO:
            # An unfamiliar pose gets a low ratio for both sides, so only their difference counts.
            mirrored_crop = self._estimator.make_crop(estimate, left=not track.is_left)
            mirrored = self._estimator.estimate_front_view(depth, camera, mirrored_crop)
            log_ratio = ALIGNED_HANDEDNESS_WEIGHT * (log_ratio - mirrored.handedness_log_ratio)
        has_switched_side = track.update_handedness(log_ratio)
        refined_crop = self._estimator.make_crop(estimate, left=track.is_left)
        if has_switched_side or not crop.is_close(refined_crop):
            estimate = self._estimator.estimate_pose(depth, camera, refined_crop)
        if not self._is_hand(estimate):
            return False
        track.estimate = estimate
        track.prediction_error = compute_norm(estimate.center - crop.center)
        return True

    def _drop_duplicate_tracks(self) -> None:
        """Of tracks that have converged on one hand, keep the one that predicted it best."""
        tracks = sorted(self._tracks, key=lambda track: track.prediction_error)
        self._tracks = []
        for track in tracks:
            is_unique = self._is_unoccupied(track.center)
            (self._tracks if is_unique else self._lost_tracks).append(track)

    def _match_detection(
        self, track: HandTrack, candidates: list[Candidate], depth: np.ndarray, camera: Camera
    ) -> None:
        """Record the detector's result at `track`. If that is weak, try the detector's crop too."""
        candidate = self._match_candidate(track, candidates)
        track.detected_handedness_logit = 0.0 if candidate is None else candidate.handedness_logit
        if candidate is None or _get_confidence(track.estimate) >= REDETECT_CONFIDENCE:
            return
        front_estimate = self._estimate_candidate(candidate, depth, camera, left=track.is_left)
        estimate = self._refine_estimate(front_estimate, depth, camera, left=track.is_left)
        is_distinct = all(
            compute_norm(estimate.center - other_track.center) > MIN_HAND_SEPARATION
            for other_track in self._tracks
            if other_track is not track
        )
        is_more_confident = _get_confidence(estimate) > _get_confidence(track.estimate)
        if is_distinct and is_more_confident and self._is_hand(estimate):
            track.estimate = estimate

    def _initialize_track(
        self, candidate: Candidate, depth: np.ndarray, camera: Camera, now: float
    ) -> None:
        """Start a track at `candidate` if the pose network confirms it."""
        is_left = bool(candidate.handedness_logit < 0)
        if not (self._has_capacity(candidate) and self._is_unoccupied(candidate.center, is_left)):
            return
        lost_track = self._find_lost_track(candidate.center)
        track = self._verify_detection(candidate, lost_track, depth, camera, now)
        confidence = 0.0 if track is None else _get_confidence(track.estimate)
        if candidate.score > HIGH_DETECTION_SCORE and confidence < FLIP_TEST_CONFIDENCE:
            # If no arm is visible, the detector can confuse the fingers with the wrist.
            flipped = replace(candidate, direction=-candidate.direction, handedness_logit=0.0)
            flipped_track = self._verify_detection(flipped, lost_track, depth, camera, now)
            if flipped_track is not None and _get_confidence(flipped_track.estimate) > confidence:
                track = flipped_track
        if track is None:
            return
        if lost_track is not None and lost_track.is_left != track.is_left:
            lost_track = None  # Another hand must not inherit the id.
        if lost_track is not None:
            track.calibration = lost_track.calibration
        self._add_track(track, lost_track)

    def _finish_frame(self, now: float) -> list[Hand]:
        """Complete each track's estimate, end the unsupported tracks, and return the hands."""
        hands = {}
        for track in self._tracks:
            track.estimate = self._estimator.add_views(track.estimate)
            hands[track] = track.update_state(now, self.settings)
        tracks = self._retain_tracks(self.settings.max_hands)
        return [
            replace(hands[track], id=track.id) for track in sorted(tracks, key=attrgetter("id"))
        ]

    def _verify_detection(
        self,
        candidate: Candidate,
        lost_track: HandTrack | None,
        depth: np.ndarray,
        camera: Camera,
        now: float,
    ) -> HandTrack | None:
        """Estimate `candidate` as a right and as a left hand, and choose the more likely side.

        Returns:
            A track without an id, or None if the candidate is not a hand or is already tracked.
        """
        required_logit = self._compute_required_logit(candidate, lost_track)
        is_left = bool(candidate.handedness_logit < 0)
        first = self._estimate_candidate(candidate, depth, camera, left=is_left)
        if first.objectness_logit < required_logit - EARLY_REJECTION_MARGIN:
            return None
        if not self._is_unoccupied(first.center):
            return None
        second = self._estimate_candidate(candidate, depth, camera, left=not is_left)
        left, right = (first, second) if is_left else (second, first)

        handedness_logit = self._compute_handedness_prior(candidate, lost_track)
        handedness_logit += FRONT_VIEW_HANDEDNESS_WEIGHT * _compare_sides(right, left)
        if abs(handedness_logit) < HANDEDNESS_LOGIT_THRESHOLD:
            right = self._refine_estimate(right, depth, camera, left=False)
            left = self._refine_estimate(left, depth, camera, left=True)
            handedness_logit += ALIGNED_HANDEDNESS_WEIGHT * _compare_sides(right, left)
            estimate = left if handedness_logit < 0 else right
        elif handedness_logit < 0:
            estimate = self._refine_estimate(left, depth, camera, left=True)
        else:
            estimate = self._refine_estimate(right, depth, camera, left=False)

        track = HandTrack(estimate, float(handedness_logit), candidate.score_logit, now)
        is_confirmed = self._is_hand(estimate) and estimate.objectness_logit > required_logit
        return track if is_confirmed and self._is_unoccupied(track.center, track.is_left) else None

    def _compute_handedness_prior(
        self, candidate: Candidate, lost_track: HandTrack | None
    ) -> float:
        """Return the logit of a right hand, from the detector and the other tracks."""
        logit = candidate.handedness_logit
        if lost_track is not None:
            logit += LOST_TRACK_HANDEDNESS_WEIGHT * lost_track.handedness_logit
        # A second hand is more likely to be of the opposite side.
        return logit + sum(1 if track.is_left else -1 for track in self._tracks)

    def _estimate_candidate(
        self, candidate: Candidate, depth: np.ndarray, camera: Camera, *, left: bool
    ) -> Estimate:
        """Return the front view estimate of `candidate` as a hand of the given side."""
        crop = Crop.from_center(candidate.center, candidate.direction, left=left)
        return self._estimator.estimate_front_view(depth, camera, crop)

    def _refine_estimate(
        self, estimate: Estimate, depth: np.ndarray, camera: Camera, *, left: bool
    ) -> Estimate:
        """Return the estimate of a crop that is aligned with `estimate`."""
        crop = self._estimator.make_crop(estimate, left=left)
        return self._estimator.estimate_pose(depth, camera, crop)

    def _has_capacity(self, candidate: Candidate) -> bool:
        """Return True if fewer than `max_hands` hands are about as near as `candidate`."""
        max_range = compute_norm(candidate.center) / REPLACEMENT_RANGE_RATIO
        return self._count_nearer_tracks(max_range) < self.settings.max_hands

    def _is_hand(self, estimate: Estimate) -> bool:
        """Return True if `estimate` exceeds TRACK_KEEP_LOGIT and is within range."""
        return estimate.objectness_logit > TRACK_KEEP_LOGIT and self._is_in_range(estimate.center)

    def _is_unoccupied(self, center: np.ndarray, is_left: bool | None = None) -> bool:
        """Return True if no active track is near `center`. `is_left` is None if unknown."""
        return all(
            compute_norm(center - track.center)
            > (MIN_SAME_SIDE_SEPARATION if is_left == track.is_left else MIN_HAND_SEPARATION)
            for track in self._tracks
        )


def _get_confidence(estimate: Estimate) -> float:
    """Return the confidence that the pose network alone gives to `estimate`."""
    return compute_confidence(estimate.objectness_logit, estimate.expected_error)


def _is_weak(track: HandTrack) -> bool:
    """Return True if `track` needs the detector's opinion in this frame."""
    return track.evidence.is_weak or _get_confidence(track.estimate) < REDETECT_CONFIDENCE


def _compare_sides(right: Estimate, left: Estimate) -> float:
    """Return the log-likelihood ratio of a right hand, from the estimates for both sides."""
    return right.handedness_log_ratio - left.handedness_log_ratio
