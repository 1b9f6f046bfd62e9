import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from vv_core.camera import Camera
from vv_hand_pose.networks import render
from vv_hand_pose.settings import VIEW_COUNT
from vv_hand_pose.views import EMPTY_DEPTH, FRONT_VIEW_INDEX, VIEW_ROTATIONS, Crop, render_views

RANDOM_GENERATORS = st.integers(0, 10**6).map(np.random.default_rng)


def test_view_rotations_span_sixty_degrees_in_each_direction():
    assert VIEW_ROTATIONS.shape == (VIEW_COUNT, 3, 3) == (25, 3, 3)
    assert np.allclose(VIEW_ROTATIONS[FRONT_VIEW_INDEX], np.eye(3))
    angles = np.degrees(np.arccos(VIEW_ROTATIONS[[2, 10, 11, 14, 22], 2, 2]))
    assert np.allclose(angles, [60, 60, 30, 60, 60])


def test_render_views_keeps_nearest_point_at_projected_pixel():
    points = np.array([[0.042, -0.018, 0.05], [0.042, -0.018, -0.02], [0.2, 0, 0]], np.float32)
    image = render_views(points, VIEW_ROTATIONS[[FRONT_VIEW_INDEX]], 64)[0, 0]
    assert np.argwhere(image < EMPTY_DEPTH - 0.01).tolist() == [[27, 42]]
    assert np.isclose(image[27, 42], -0.2)


@given(RANDOM_GENERATORS)
def test_torch_renderer_matches_numba_renderer(rng):
    points = rng.uniform(-0.09, 0.09, (rng.integers(2000), 3)).astype(np.float32)
    numba_images = render_views(points, VIEW_ROTATIONS, 64)
    torch_images = render.make_view_renderer(64, "cpu")(points, VIEW_ROTATIONS).numpy()
    # A point on a pixel boundary can be rounded to either pixel.
    assert (np.abs(numba_images - torch_images) > 1e-4).mean() < 1e-4


@given(RANDOM_GENERATORS, st.booleans())
def test_crop_is_upright_and_its_points_lie_on_the_surface(rng, left):
    camera = Camera.from_focal_length(640, 480, 500)
    center = rng.uniform((-0.2, -0.1, 0.75), (0.2, 0.1, 0.85))
    direction = rng.normal(size=3)
    crop = Crop.from_center(center, direction, left=left)
    points = crop.extract_patch(np.full((480, 640), 800, np.uint16), camera, 64).points
    assert len(points) > 10000
    assert np.allclose(crop.to_camera(points)[:, 2], 0.8, atol=1e-5)
    x, y, _ = crop.from_camera(center + direction)
    assert abs(x) < 1e-9
    assert y < 0
    assert np.isclose(np.linalg.det(crop.axes), -1 if left else 1)
