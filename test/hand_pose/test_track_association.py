"""The association and motion logic that the hand and head trackers share."""

from types import SimpleNamespace

import numpy as np
import pytest

from vv_core.evidence import EvidenceConfig, TrackEvidence
from vv_core.tracking import MotionTrack, Tracker, TrackingConfig

CONFIG = TrackingConfig(
    detection_interval=4,
    min_detection_score=0.5,
    max_detection_offset=0.1,
    track_init_logit=5.0,
    max_reassociation_distance=0.25,
    lost_track_timeout=0.35,
    min_range=0.1,
    max_range=2.0,
)
EVIDENCE_CONFIG = EvidenceConfig(
    max_objectness=9, detection_range=(-3, 3), bias=3, history_weight=0.5, report=3, drop=0
)


def make_estimate(x):
    return SimpleNamespace(center=np.array([x, 0.0, 1.0]))


class PointTrack(MotionTrack):
    PREDICTION_GAIN = 0.5


class PointTracker(Tracker):
    """Loses every track in each frame, so that all ids come from reassociation."""

    def __init__(self):
        super().__init__(None, CONFIG, tracking=True)

    def assign_ids(self, x_positions, stamp):
        now = self._begin_frame(stamp)
        self._update_tracks(None, None, now)
        for x in x_positions:
            track = PointTrack(make_estimate(x), TrackEvidence(EVIDENCE_CONFIG, 3.0), now)
            track.evidence.update(9.0)
            self._add_track(track, self._find_lost_track(track.center))
        return [track.id for track in self._retain_tracks(8)]

    def _update_track(self, track, depth, camera, now):
        return False


def test_motion_track_predicts_damped_displacement():
    track = PointTrack(make_estimate(0.0), TrackEvidence(EVIDENCE_CONFIG, 0.0), 0.0)
    assert track.update_motion(0.0) == 0
    track.estimate = make_estimate(0.1)
    assert track.update_motion(0.1) == pytest.approx(0.1)
    # The velocity estimate is 0.6 of the measured 1 m/s.
    assert track.predict_displacement(0.3) == pytest.approx([0.5 * 0.2 * 0.6, 0, 0])


def test_nearest_lost_track_is_reassociated_only_once():
    tracker = PointTracker()
    assert tracker.assign_ids([0.0, 0.2], 0.0) == [1, 2]
    assert tracker.assign_ids([0.15, 0.15, 0.15], 0.1) == [2, 1, 3]


@pytest.mark.parametrize(
    ("x", "stamp", "expected_id"), [(0.24, 0.34, 1), (0.26, 0.34, 2), (0.24, 0.36, 2)]
)
def test_reassociation_is_limited_by_distance_and_timeout(x, stamp, expected_id):
    tracker = PointTracker()
    tracker.assign_ids([0.0], 0.0)
    tracker.assign_ids([], 0.1)
    assert tracker.assign_ids([x], stamp) == [expected_id]


def test_evidence_confirms_a_track_and_ends_it_without_the_detector():
    evidence = PointTrack(make_estimate(0.0), TrackEvidence(EVIDENCE_CONFIG, 3.0), 0.0).evidence
    assert evidence.update(2.0) == 2.0
    assert evidence.is_supported and not evidence.is_confirmed
    assert evidence.update(100.0) == 5.5  # One frame contributes at most 9.
    assert evidence.is_confirmed
    evidence.detection_logit = -np.inf
    assert evidence.update(2.0) == 0.75
    assert evidence.is_supported and evidence.is_weak
    assert evidence.update(2.0) < 0
    assert not evidence.is_supported
