import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vv_core.camera import INVALID_REMAP_COORDINATE, Camera
from vv_core.errors import InputError
from vv_core.geometry import make_axis_rotation

DISTORTION = (0.6, 0.05, 1e-4, -2e-4, 0.002, 0.94, 0.2, 0.01)
WIDE_CAMERA = Camera(640, 576, 505, 504, 330, 325, DISTORTION)


def test_project_matches_opencv():
    points = np.random.default_rng(0).uniform((-0.5, -0.5, 0.6), (0.5, 0.5, 2), (50, 3))
    zero = np.zeros(3)
    expected = cv2.projectPoints(points, zero, zero, WIDE_CAMERA.matrix, np.array(DISTORTION))[0]
    assert np.allclose(WIDE_CAMERA.project(points), expected[:, 0], atol=1e-6)


@given(st.floats(-0.3, 0.3), st.floats(-3, 3), st.sampled_from([-1, 1]))
def test_resample_preserves_plane_under_distortion_rotation_and_mirroring(pan, roll, x_sign):
    # The plane is 0.4 x + 0.2 y + z = 1.
    shape = WIDE_CAMERA.height, WIDE_CAMERA.width
    pixels = np.indices(shape)[::-1].reshape(2, -1).T[:, None].astype("f4")
    rays = cv2.undistortPoints(pixels, WIDE_CAMERA.matrix, np.array(DISTORTION))[:, 0]
    depth = (1 / (1 + rays @ (0.4, 0.2))).reshape(shape).astype("f4")
    axes = make_axis_rotation(1, pan) @ make_axis_rotation(2, roll) * (x_sign, 1, 1)
    target = Camera.from_focal_length(32, 32, 120)
    points = target.unproject(WIDE_CAMERA.resample(depth, target, axes)) @ axes.T
    assert np.abs(points @ (0.4, 0.2, 1) - 1).max() < 0.003


def test_resample_replaces_invalid_floats_with_zero():
    camera = Camera.from_focal_length(5, 1, 10)
    depth = np.array([[np.nan, np.inf, -np.inf, -1, 0.5]], "f4")
    assert camera.resample(depth, camera).tolist() == [[0, 0, 0, 0, 0.5]]


@pytest.mark.parametrize(
    ("width", "fx", "fy", "expected_error"),
    [(0, 500, 500, "0x480"), (640, 1, 1, "focal length"), (640, np.nan, 500, "NaN")],
)
def test_camera_rejects_invalid_calibration(width, fx, fy, expected_error):
    with pytest.raises(InputError, match=expected_error):
        Camera(width, 480, fx, fy, 320, 240)


@given(st.floats(-3, 3))
def test_compute_remap_matches_project_and_invalidates_rays_behind_camera(angle):
    camera = Camera(64, 48, 60, 58, 30, 25, (0.1, -0.05))
    target = Camera.from_focal_length(8, 6, 20)
    rotation = make_axis_rotation(1, angle)
    rays = target.unproject(np.ones((6, 8))).reshape(-1, 3) @ rotation.T
    pixel_map = camera.compute_remap(target, rotation).reshape(-1, 2)
    is_in_front = rays[:, 2] > 0.6
    expected = camera.project(rays[is_in_front]).clip(INVALID_REMAP_COORDINATE)
    assert np.allclose(pixel_map[is_in_front], expected, atol=0.01)
    assert (pixel_map[rays[:, 2] < 0] < 0).all()
