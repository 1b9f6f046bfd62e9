"""Track hands across frames and debounce their signs."""

import math
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from hand_signs.boxes import get_centers, get_sizes
from hand_signs.detector import HandDetection
from vv_core.clock import StreamClock

HOLD_DURATION = 0.3  # seconds for which a sign must be shown before it is emitted
HOLD_TOLERANCE = 1e-3  # seconds; absorbs rounding in timestamps
MAX_DROPOUT_DURATION = 0.1  # seconds without a sign that do not interrupt a hold
TRACK_TIMEOUT = 0.5  # seconds without a detection after which a track is dropped
REPEAT_TIMEOUT = 0.5  # seconds without the emitted sign after which it can be emitted again
MAX_CENTER_SHIFT = 1.0  # association gate, in box sizes
MAX_SIZE_RATIO = 2.0  # association gate


@dataclass
class SigningHand:
    """A tracked hand in the latest frame.

    Attributes:
        id: Track id.
        box: (4,) x0, y0, x1, y1 in pixels.
        label: The sign in this frame, or "" if there is none.
        held: True only in the frame that completes a hold.
    """

    id: int
    box: np.ndarray
    label: str = ""
    held: bool = False


@dataclass
class _SignDebouncer:
    """Emit one hand's sign once per hold. Times are in seconds."""

    candidate_label: str = ""
    hold_start_time: float = 0.0
    dropout_start_time: float = math.inf
    emitted_label: str = ""
    emitted_last_seen_time: float = 0.0

    def update_label(self, label: str, now: float) -> bool:
        """Process a frame's sign ("" for none), and return True if it completes a hold."""
        has_dropped_out = now - self.dropout_start_time > MAX_DROPOUT_DURATION
        if has_dropped_out or (label and label != self.candidate_label):
            self.candidate_label = ""
        self.dropout_start_time = math.inf if label else min(self.dropout_start_time, now)
        if label != self.emitted_label and now - self.emitted_last_seen_time > REPEAT_TIMEOUT:
            self.emitted_label = ""
        if label and not self.candidate_label:
            self.candidate_label = label
            self.hold_start_time = now
        is_complete = (
            bool(label)
            and label != self.emitted_label
            and now - self.hold_start_time > HOLD_DURATION - HOLD_TOLERANCE
        )
        if is_complete or label == self.emitted_label:
            self.emitted_label = label
            self.emitted_last_seen_time = now
        return is_complete


@dataclass
class _BoxTrack:
    """The state of one tracked hand."""

    id: int
    box: np.ndarray
    last_seen_time: float
    debouncer: _SignDebouncer = field(default_factory=_SignDebouncer)

    def compute_distance(self, box: np.ndarray) -> float:
        """Return the center shift to `box` in box sizes, or infinity outside the gates."""
        track_size = get_sizes(self.box).max() + 1
        size_ratio = (get_sizes(box).max() + 1) / track_size
        shift = np.linalg.norm(get_centers(box) - get_centers(self.box)) / track_size
        if shift < MAX_CENTER_SHIFT and 1 / MAX_SIZE_RATIO < size_ratio < MAX_SIZE_RATIO:
            return shift
        return math.inf


class HoldTracker:
    """Assign ids to hands, and report once when a sign has been held for HOLD_DURATION."""

    def __init__(self) -> None:
        """Start with no tracks."""
        self._tracks: list[_BoxTrack] = []
        self._track_ids = count(1)
        self._clock = StreamClock()

    def update(
        self, detections: list[HandDetection], stamp: float | None = None
    ) -> list[SigningHand]:
        """Process one frame.

        Args:
            detections: The frame's result of `SignTracker.track_hands` or `SignDetector.sight`.
            stamp: The frame's time in seconds; None assumes 30 Hz. A discontinuity drops all
                tracks.

        Returns:
            The hands in this frame, in the order of `detections`.
        """
        is_continuous = self._clock.advance(stamp)
        now = self._clock.now
        self._tracks = [
            track
            for track in self._tracks
            if is_continuous and now - track.last_seen_time < TRACK_TIMEOUT
        ]
        detections = [detection for detection in detections if detection.is_confident]
        track_by_detection = self._associate_detections(detections, now)

        hands = []
        for index, detection in enumerate(detections):
            track = track_by_detection.get(index)
            if track is None:
                track = _BoxTrack(next(self._track_ids), detection.box, now)
                self._tracks.append(track)
            track.box = detection.box
            label = detection.signs[0].label if detection.signs else ""
            is_held = track.debouncer.update_label(label, now)
            hands.append(SigningHand(track.id, track.box, label, is_held))
        for track in self._tracks:
            if track.last_seen_time < now:
                track.debouncer.update_label("", now)
        return hands

    def _associate_detections(
        self, detections: list[HandDetection], now: float
    ) -> dict[int, _BoxTrack]:
        """Match detection indices to tracks, nearest first, and mark those tracks as seen."""
        pairs = [
            (track.compute_distance(detection.box), track.id, index, track)
            for track in self._tracks
            for index, detection in enumerate(detections)
        ]
        track_by_detection: dict[int, _BoxTrack] = {}
        for distance, _, index, track in sorted(pairs):
            is_unmatched = index not in track_by_detection and track.last_seen_time < now
            if distance < math.inf and is_unmatched:
                track_by_detection[index] = track
                track.last_seen_time = now
        return track_by_detection
