"""Metrics that compare detected gestures with the ground truth."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from gesture_hmm.resampling import SAMPLE_PERIOD
from gesture_hmm.spotter import Gesture
from gesture_hmm.training.labels import HOLD_DURATION, MIN_AMBIGUOUS_DURATION, find_held_poses
from vv_sim.trajectory import GestureInterval

MAX_DETECTION_DELAY = 0.8  # seconds after a gesture's end
MIN_REQUIRED_HOLD = HOLD_DURATION + 0.2  # seconds; a longer definite hold must be detected


def covers_interval(detection: Gesture, interval: GestureInterval) -> bool:
    """Return True if `detection` overlaps more than half of `interval`: SHREC 2021's criterion."""
    overlap = min(detection.end, interval.end) - max(detection.start, interval.start)
    return 0 < (interval.end - interval.start) / 2 < overlap


def _matches_interval(detection: Gesture, interval: GestureInterval) -> bool:
    return (
        detection.name == interval.name
        and interval.start < detection.stamp < interval.end + MAX_DETECTION_DELAY
    )


@dataclass
class GestureMetrics:
    """Accumulates metrics over sequences. A negative sequence has no stroke or swipe gesture.

    Attributes:
        correct: For each ground-truth gesture, True if it was detected exactly once.
        delays: For each detected stroke or swipe, the seconds from its end to its detection.
        false_positives_among_gestures: The false detections in sequences with gestures.
        false_positive_count: The false detections in negative sequences.
        negative_duration: The total duration of the negative sequences, in seconds.
    """

    correct: list[bool] = field(default_factory=list)
    delays: list[float] = field(default_factory=list)
    false_positives_among_gestures: int = 0
    false_positive_count: int = 0
    negative_duration: float = 0.0

    def add_sequence(
        self,
        detections: Sequence[Gesture],
        intervals: Sequence[GestureInterval],
        joints: np.ndarray,
    ) -> None:
        """Evaluate one sequence. A definite held pose must be detected, and a possible one may be.

        Args:
            detections: The gestures detected in the sequence.
            intervals: Its ground-truth strokes and swipes.
            joints: (T, 21, 3) ground-truth positions at each time step, from `to_performer_frame`.
        """
        held_poses = find_held_poses(np.arange(len(joints)) * SAMPLE_PERIOD, joints)
        allowed = [*intervals, *_filter_by_duration(held_poses.possible, MIN_AMBIGUOUS_DURATION)]
        false_positive_count = sum(
            not any(_matches_interval(detection, interval) for interval in allowed)
            for detection in detections
        )
        if not intervals:
            self.false_positive_count += false_positive_count
            self.negative_duration += len(joints) * SAMPLE_PERIOD
            return
        self.false_positives_among_gestures += false_positive_count
        for interval in [*intervals, *_filter_by_duration(held_poses.definite, MIN_REQUIRED_HOLD)]:
            matches = [item for item in detections if _matches_interval(item, interval)]
            self.correct.append(len(matches) == 1)
            if matches and interval in intervals:
                self.delays.append(matches[0].stamp - interval.end)

    def summarize(self) -> dict[str, float]:
        """Return the metrics by name. `accuracy` is from 0 to 1, and `delay_s` is the median."""
        return {
            "gestures": len(self.correct),
            "accuracy": round(float(np.mean(self.correct)), 3),
            "false_positives_among_gestures": self.false_positives_among_gestures,
            "delay_s": round(float(np.median(self.delays or [np.nan])), 3),
            "other_minutes": round(self.negative_duration / 60, 1),
            "false_positive_count": self.false_positive_count,
        }


def _filter_by_duration(
    intervals: Sequence[GestureInterval], min_duration: float
) -> list[GestureInterval]:
    return [interval for interval in intervals if interval.end - interval.start > min_duration]
