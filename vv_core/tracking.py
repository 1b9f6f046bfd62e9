"""Track association, velocity estimation and lost-track memory, for hands and heads."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import count
from typing import Any, ClassVar, Generic, Protocol, TypeVar

import numpy as np

from vv_core.camera import Camera
from vv_core.clock import StreamClock
from vv_core.detector import Candidate, Detector
from vv_core.evidence import TrackEvidence
from vv_core.geometry import compute_norm

UNASSIGNED_ID = 0  # Assigned track ids start at 1.
VELOCITY_UPDATE_WEIGHT = 0.6  # Weight of the newest measurement in the velocity's moving average.


class PositionEstimate(Protocol):
    """A single-frame estimate that has a position."""

    @property
    def center(self) -> np.ndarray:
        """(3,) position in the optical frame, in meters."""


EstimateT = TypeVar("EstimateT", bound=PositionEstimate)


class MotionTrack(Generic[EstimateT]):
    """One object over time, with a damped constant-velocity motion model.

    Attributes:
        id: The id that the tracker assigned, or UNASSIGNED_ID before that.
        estimate: The latest accepted estimate.
        evidence: The accumulated evidence that the object is real.
        last_seen_time: Stream time of the latest frame that contained the object, in seconds.
    """

    # Fraction of the constant-velocity displacement that is predicted. Subclasses define it.
    PREDICTION_GAIN: ClassVar[float]

    def __init__(self, estimate: EstimateT, evidence: TrackEvidence, now: float) -> None:
        """Start at rest.

        Args:
            estimate: The first estimate.
            evidence: The initial evidence.
            now: Stream time of the estimate, in seconds.
        """
        self.id = UNASSIGNED_ID
        self.estimate = estimate
        self.evidence = evidence
        self.last_seen_time = now
        self._last_center = estimate.center
        self._velocity = np.zeros(3)

    @property
    def center(self) -> np.ndarray:
        """(3,) center of the latest estimate in the optical frame, in meters."""
        return self.estimate.center

    def predict_displacement(self, now: float) -> np.ndarray:
        """Return the (3,) displacement in meters from `last_seen_time` to stream time `now`."""
        return self.PREDICTION_GAIN * (now - self.last_seen_time) * self._velocity

    def update_motion(self, now: float) -> float:
        """Update the velocity from `estimate`. Call once per frame, when the estimate is final.

        Args:
            now: Stream time of the frame, in seconds.

        Returns:
            Seconds since the previous update; 0 in the track's first frame.
        """
        elapsed = now - self.last_seen_time
        if elapsed:
            measured_velocity = (self.center - self._last_center) / elapsed
            self._velocity += VELOCITY_UPDATE_WEIGHT * (measured_velocity - self._velocity)
        self._last_center = self.center
        self.last_seen_time = now
        return elapsed


TrackT = TypeVar("TrackT", bound=MotionTrack[Any])


@dataclass(frozen=True, kw_only=True)
class TrackingConfig:
    """The thresholds that govern detection and the lifetime of tracks.

    Attributes:
        detection_interval: Seconds between detector runs while no track is lost.
        min_detection_score: Detector score, 0 to 1, below which a candidate is ignored.
        max_detection_offset: Meters within which a candidate counts as a track's detection.
        track_init_logit: Sum of the detector's and the pose network's logits that a new track
            must exceed. Half of it suffices near a lost track.
        max_reassociation_distance: Distance from a lost track within which a new track inherits
            its id, in meters.
        lost_track_timeout: Duration for which a lost track's id is reserved, in seconds.
        min_range: Lower bound of a track's z coordinate, in meters.
        max_range: Upper bound of a track's z coordinate, in meters.
    """

    detection_interval: float
    min_detection_score: float
    max_detection_offset: float
    track_init_logit: float
    max_reassociation_distance: float
    lost_track_timeout: float
    min_range: float
    max_range: float


class Tracker(ABC, Generic[TrackT]):
    """The stream clock, the detection schedule, track ids, and the active and lost tracks.

    In each frame a subclass calls `_begin_frame` and `_update_tracks`. If `_is_detection_due`, it
    then verifies the candidates from `_detect_candidates` and passes new tracks to `_add_track`.
    It updates each track's evidence, and ends the frame with `_retain_tracks`.
    """

    def __init__(self, detector: Detector, config: TrackingConfig, *, tracking: bool) -> None:
        """Start with no tracks.

        Args:
            detector: Proposes candidates in the whole frame.
            config: Thresholds for this type of object.
            tracking: If False, every frame is processed independently and its ids start at 1.
        """
        self._detector = detector
        self._config = config
        self._is_tracking_enabled = tracking
        self._id_counter = count(1)
        self._clock = StreamClock()
        self.reset()

    def reset(self) -> None:
        """Discard all active and lost tracks. Their ids are not reused."""
        self._tracks: list[TrackT] = []
        self._lost_tracks: list[TrackT] = []
        self._last_detection_time = -math.inf

    def warm_up(self, camera: Camera) -> None:
        """Compile the detector for `camera`, so that the first frame is not delayed."""
        self._detector.warm_up(camera)

    @abstractmethod
    def _update_track(self, track: TrackT, depth: np.ndarray, camera: Camera, now: float) -> bool:
        """Update `track.estimate` from this frame, and return False if the object is lost.

        During the call, `_tracks` holds only the tracks already updated in this frame.
        """

    def _begin_frame(self, stamp: float | None) -> float:
        """Advance the clock to `stamp`, expire lost tracks, and return the stream time."""
        is_continuous = self._clock.advance(stamp)
        if not (is_continuous and self._is_tracking_enabled):
            self.reset()
        if not self._is_tracking_enabled:
            self._id_counter = count(1)
        now = self._clock.now
        self._lost_tracks = [
            track
            for track in self._lost_tracks
            if now - track.last_seen_time < self._config.lost_track_timeout
        ]
        return now

    def _update_tracks(self, depth: np.ndarray, camera: Camera, now: float) -> None:
        """Update each active track, and move those that fail to the lost tracks."""
        previous_tracks = self._tracks
        self._tracks = []
        for track in previous_tracks:
            if self._update_track(track, depth, camera, now):
                self._tracks.append(track)
            elif track.evidence.is_confirmed:
                self._lost_tracks.append(track)

    def _is_detection_due(self) -> bool:
        """Return True if the interval has elapsed, a track is weak or lost, or none is active."""
        return (
            self._clock.now - self._last_detection_time >= self._config.detection_interval
            or bool(self._lost_tracks)
            or not self._tracks
            or any(track.evidence.is_weak for track in self._tracks)
        )

    def _detect_candidates(self, depth: np.ndarray, camera: Camera) -> list[Candidate]:
        """Run the detector and restart the detection interval."""
        self._last_detection_time = self._clock.now
        return self._detector.detect(depth, camera, self._config.min_detection_score)

    def _match_candidate(self, track: TrackT, candidates: list[Candidate]) -> Candidate | None:
        """Return the best candidate at `track`, if any, and record its logit as evidence."""
        nearby_candidates = (
            candidate
            for candidate in candidates
            if compute_norm(candidate.center - track.center) < self._config.max_detection_offset
        )
        candidate = next(nearby_candidates, None)
        track.evidence.detection_logit = -math.inf if candidate is None else candidate.score_logit
        return candidate

    def _retain_tracks(self, max_count: int) -> list[TrackT]:
        """Keep the nearest `max_count` supported tracks; return those confirmed, nearest first."""
        supported = [track for track in self._tracks if track.evidence.is_supported]
        self._lost_tracks += [
            track
            for track in self._tracks
            if track.evidence.is_confirmed and track not in supported
        ]
        supported.sort(
            key=lambda track: (not track.evidence.is_confirmed, compute_norm(track.center))
        )
        self._tracks = supported[:max_count]
        confirmed = [track for track in self._tracks if track.evidence.is_confirmed]
        for track in confirmed:
            if track.id == UNASSIGNED_ID:
                track.id = next(self._id_counter)
        return confirmed

    def _find_lost_track(self, center: np.ndarray) -> TrackT | None:
        """Return the lost track nearest to `center` within the reassociation distance, if any."""
        nearest_track = None
        nearest_distance = self._config.max_reassociation_distance
        for track in self._lost_tracks:
            distance = compute_norm(track.center - center)
            if distance < nearest_distance:
                nearest_track = track
                nearest_distance = distance
        return nearest_track

    def _compute_required_logit(self, candidate: Candidate, lost_track: TrackT | None) -> float:
        """Return the objectness logit that the pose network must exceed to confirm `candidate`."""
        threshold = self._config.track_init_logit
        if lost_track is not None:
            threshold /= 2
        return threshold - candidate.score_logit

    def _add_track(self, track: TrackT, lost_track: TrackT | None) -> None:
        """Activate `track`. It continues `lost_track`, or gets a new id once it is confirmed."""
        if lost_track is not None:
            track.id = lost_track.id
            track.evidence.is_confirmed = True
            self._lost_tracks.remove(lost_track)
        self._tracks.append(track)

    def _count_nearer_tracks(self, max_range: float) -> int:
        """Return the number of confirmed tracks within `max_range` meters of the camera."""
        return sum(
            track.evidence.is_confirmed and compute_norm(track.center) < max_range
            for track in self._tracks
        )

    def _is_in_range(self, center: np.ndarray) -> bool:
        """Return True if the z coordinate of `center` is within the configured range."""
        return self._config.min_range < center[2] < self._config.max_range
