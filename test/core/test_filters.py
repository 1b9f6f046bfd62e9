import numpy as np

from vv_core.filters import OneEuroFilter
from vv_hand_pose.track import SMOOTHING_PARAMETERS


def filter_trajectory(trajectory):
    """Filter (T, N, 3) points sampled at 30 Hz, with the hand tracker's parameters."""
    one_euro_filter = OneEuroFilter(trajectory[0], **SMOOTHING_PARAMETERS)
    return np.array([one_euro_filter.update(points, 1 / 30) for points in trajectory])


def test_one_euro_filter_reduces_jitter_at_rest_by_a_third():
    noise = np.random.default_rng(0).normal(0, 0.0015, (300, 21, 3))
    assert filter_trajectory(noise).std() < 0.66 * noise.std()


def test_one_euro_filter_lags_under_3_mm_at_constant_velocity():
    trajectory = np.arange(30)[:, None, None] * np.array([[0.5 / 30, 0, 0]])
    assert np.abs(filter_trajectory(trajectory) - trajectory)[5:].max() < 0.003
