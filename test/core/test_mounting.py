import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from vv_core.camera import Camera
from vv_core.errors import InputError
from vv_core.mounting import (
    compute_camera_roll,
    compute_optical_up,
    remove_camera_roll,
    rotate_camera,
)
from vv_core.settings import MountSettings


@given(st.floats(-3.1, 3.1), st.floats(-1.2, 1.2))
def test_roll_is_recovered_from_up_vector_at_any_pitch(roll, pitch):
    up = math.cos(pitch) * compute_optical_up(roll) + (0, 0, math.sin(pitch))
    assert compute_camera_roll(up) == pytest.approx(roll)
    assert remove_camera_roll(compute_optical_up(roll), roll) == pytest.approx((0, -1, 0))


def test_camera_that_looks_straight_down_has_no_roll():
    assert compute_camera_roll(np.array([0.1, 0, -0.995])) is None


@pytest.mark.parametrize("quarter_turns", range(4))
def test_rotated_camera_projects_onto_rotated_image(quarter_turns):
    camera = Camera(64, 48, 50, 55, 30, 26, (0.1, -0.05, 0.02, -0.03))
    points = np.array([[0.3, -0.2, 1.0]])
    expected_column, expected_row = camera.project(points)[0]
    height = camera.height
    for turn in range(quarter_turns):
        expected_column, expected_row = height - 1 - expected_row, expected_column
        height = camera.height if turn % 2 else camera.width
    upright_points = remove_camera_roll(points, quarter_turns * math.pi / 2)
    pixel = rotate_camera(camera, quarter_turns).project(upright_points)[0]
    assert pixel == pytest.approx((expected_column, expected_row), abs=1e-3)


def test_roll_in_degrees_is_rejected():
    with pytest.raises(InputError, match="camera_roll is 90; it must be in radians"):
        MountSettings(camera_roll=90)
