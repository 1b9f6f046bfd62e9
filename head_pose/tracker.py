"""Detect heads, estimate their poses, and track them from frame to frame."""

from dataclasses import replace
from math import radians
from typing import Any

import numpy as np

from head_pose.crop import DETECTOR_SCALE, Crop
from head_pose.estimator import Estimate, Estimator
from head_pose.head import Head
from head_pose.models import MODELS
from head_pose.settings import HeadSettings
from head_pose.track import HeadTrack
from vv_core.camera import Camera
from vv_core.detector import Candidate, Detector
from vv_core.frames import validate_depth
from vv_core.geometry import compute_norm
from vv_core.inference import Runtime
from vv_core.tracking import Tracker, TrackingConfig

TRACKING_CONFIG = TrackingConfig(
    detection_interval=0.32,
    min_detection_score=0.3,
    max_detection_offset=0.14,
    track_init_logit=2.0,
    max_reassociation_distance=0.35,
    lost_track_timeout=2.0,
    min_range=0.25,
    max_range=2.9,
)
TRACK_KEEP_LOGIT = -3.0  # Objectness logit at or below which a track ends, whatever its history.
EARLY_REJECTION_MARGIN = 4  # A candidate this far below the required logit is not refined.
MAX_EXPECTED_ERROR = radians(25)  # Estimates with a larger expected rotation error are rejected.
MIN_HEAD_SEPARATION = 0.14  # Meters between centers. Closer estimates are the same head.
MAX_CANDIDATE_COUNT = 8  # Per detector run.
MAX_REFINEMENT_ITERATIONS = 2


class HeadTracker(Tracker[HeadTrack]):
    """Estimate head poses in a stream of depth images.

    Attributes:
        settings: The validated settings.
        runtime: The inference backend and device.
    """

    def __init__(self, *, runtime: Runtime | None = None, **settings: Any) -> None:
        """Load the models and warm them up.

        Args:
            runtime: An existing runtime to share. By default, one is created from the `device`
                and `threads` settings.
            **settings: Fields of `HeadSettings`.

        Raises:
            InputError: If a setting is invalid or a model cannot be loaded.
        """
        self.settings = HeadSettings(**settings)
        self.runtime = runtime or Runtime(self.settings.device, self.settings.threads)
        detector = Detector(
            MODELS.load_network("head_finder", self.settings.weights, self.runtime),
            scale=DETECTOR_SCALE,
            max_candidates=MAX_CANDIDATE_COUNT,
        )
        super().__init__(detector, TRACKING_CONFIG, tracking=self.settings.tracking)
        self._estimator = Estimator(
            MODELS.load_network(self.settings.method, self.settings.weights, self.runtime)
        )

    def update_settings(self, **changes: Any) -> None:
        """Change `max_heads`, or `smoothing`, which resets the tracks; or raise InputError."""
        self.settings = replace(self.settings, **changes)
        if "smoothing" in changes:
            self.reset()

    def track(self, depth: np.ndarray, camera: Camera, stamp: float | None = None) -> list[Head]:
        """Process one frame.

        Args:
            depth: (H, W) uint16 millimeters or float meters.
            camera: The calibration of `depth`.
            stamp: Timestamp in seconds. If None, frames are assumed to be 1/30 s apart.

        Returns:
            The heads in the optical frame, nearest first.

        Raises:
            InputError: If `depth` has an unsupported type or does not match `camera`.
        """
        depth = validate_depth(depth, camera)
        now = self._begin_frame(stamp)
        self._update_tracks(depth, camera, now)
        if self._is_detection_due():
            candidates = self._detect_candidates(depth, camera)
            for track in self._tracks:
                self._match_candidate(track, candidates)
            for candidate in candidates:
                self._initialize_track(candidate, depth, camera, now)
        heads = {track: track.update_state(now) for track in self._tracks}
        tracks = self._retain_tracks(self.settings.max_heads)
        return [replace(heads[track], id=track.id) for track in tracks]

    def _update_track(
        self, track: HeadTrack, depth: np.ndarray, camera: Camera, now: float
    ) -> bool:
        """Estimate the head at its predicted position, and return False if it is lost."""
        crop = track.estimate.make_next_crop(track.predict_displacement(now))
        estimate = self._estimator.refine_estimate(depth, camera, crop, MAX_REFINEMENT_ITERATIONS)
        if not self._is_distinct_head(estimate, TRACK_KEEP_LOGIT):
            return False
        track.estimate = estimate
        return True

    def _initialize_track(
        self, candidate: Candidate, depth: np.ndarray, camera: Camera, now: float
    ) -> None:
        """Start a track at `candidate` if the pose network confirms it."""
        if not self._is_unoccupied(candidate.center):
            return
        if self._count_nearer_tracks(compute_norm(candidate.center)) >= self.settings.max_heads:
            return  # Only a nearer head can replace a tracked one.

        lost_track = self._find_lost_track(candidate.center)
        required_logit = self._compute_required_logit(candidate, lost_track)
        crop = Crop.from_center(candidate.center, candidate.direction)
        estimate = self._estimator.estimate_pose(depth, camera, crop)
        if estimate.objectness_logit > required_logit - EARLY_REJECTION_MARGIN:
            estimate = self._estimator.refine_estimate(
                depth, camera, estimate.make_next_crop(), MAX_REFINEMENT_ITERATIONS
            )
        if self._is_distinct_head(estimate, max(required_logit, TRACK_KEEP_LOGIT)):
            track = HeadTrack(estimate, candidate.score_logit, now, self.settings)
            self._add_track(track, lost_track)

    def _is_distinct_head(self, estimate: Estimate, min_logit: float) -> bool:
        """Return True if `estimate` is a reliable head that no active track covers."""
        return (
            estimate.objectness_logit > min_logit
            and estimate.expected_error < MAX_EXPECTED_ERROR
            and self._is_in_range(estimate.center)
            and self._is_unoccupied(estimate.center)
        )

    def _is_unoccupied(self, center: np.ndarray) -> bool:
        """Return True if no active track is within MIN_HEAD_SEPARATION of `center`."""
        return all(
            compute_norm(center - track.center) > MIN_HEAD_SEPARATION for track in self._tracks
        )
