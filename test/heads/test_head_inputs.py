import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from head_pose.crop import DEPTH_UNIT, EMPTY_DEPTH, render_depth_image
from head_pose.points import query_ball_groups, sample_farthest_points

RANDOM_GENERATORS = st.integers(0, 10**6).map(np.random.default_rng)


@given(RANDOM_GENERATORS)
def test_sample_farthest_points_maximizes_distance_to_previous_samples(rng):
    points = rng.normal(size=(200, 3)).astype("f4")
    samples = sample_farthest_points(np.ascontiguousarray(points.T), 30)
    for index in range(1, 30):
        expected = cdist(points, samples[:index]).min(1).max()
        distance = cdist(samples[index][None], samples[:index]).min()
        assert distance == pytest.approx(expected, rel=1e-4)


def test_sample_farthest_points_returns_zeros_for_empty_cloud():
    assert np.array_equal(sample_farthest_points(np.zeros((3, 0), "f4"), 5), np.zeros((5, 3)))


@given(RANDOM_GENERATORS)
def test_query_ball_groups_returns_first_neighbors_padded_with_centroid(rng):
    points = rng.random((100, 3)).astype("f4")
    groups = query_ball_groups(points, 10, 0.3, 8)
    assert groups.shape == (10, 8)
    for centroid_index, group in enumerate(groups):
        distances = np.linalg.norm(points - points[centroid_index], axis=1)
        neighbors = np.flatnonzero(distances < 0.3)[:8].tolist()
        assert group.tolist() == neighbors + [centroid_index] * (8 - len(neighbors))


def test_render_depth_image_averages_points_and_fills_empty_pixels():
    points = np.array([[0.01, -0.06, 0.02], [0.02, -0.07, 0.04], [5, 0, 0]], "f4")
    image = render_depth_image(points, 4, 0.2)
    assert image[0, 2] == pytest.approx(0.03 / DEPTH_UNIT)
    assert (image == np.float32(EMPTY_DEPTH)).sum() == 15
