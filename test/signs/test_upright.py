import math

import cv2
import numpy as np
import pytest

from hand_signs.boxes import get_centers
from hand_signs.settings import SignSettings
from hand_signs.upright import UprightView
from vv_core.errors import InputError


@pytest.mark.parametrize("quarter_turns", [-1, 0, 1, 2, 3])
def test_quarter_turns_restore_the_upright_pixels(quarter_turns):
    upright = np.random.default_rng(0).integers(256, size=(30, 41, 3), dtype=np.uint8)
    view = UprightView(np.rot90(upright, quarter_turns), quarter_turns * math.pi / 2)
    assert view.size == (41, 30)
    patch = view.resample_roi(np.array([5, 7, 25, 19]), (20, 12))
    assert np.array_equal(patch, upright[7:19, 5:25])


@pytest.mark.parametrize("seed", range(8))
def test_boxes_map_to_the_pixels_that_the_view_shows(seed):
    rng = np.random.default_rng(seed)
    center = rng.integers(30, (290, 210))
    rgb = cv2.circle(np.zeros((240, 320, 3), np.uint8), center.tolist(), 12, (255, 255, 255), -1)
    view = UprightView(rgb, rng.uniform(-math.pi, math.pi))
    image = view.resample_roi(np.array([0, 0, *view.size]), view.size)
    rows, columns = np.nonzero(image[..., 0] > 127)
    box = np.array([[columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]])
    assert get_centers(view.map_boxes_to_image(box))[0] == pytest.approx(center + 0.5, abs=1)


@pytest.mark.parametrize("camera_roll", [90.0, math.nan, -math.inf])
def test_camera_roll_outside_one_turn_is_rejected(camera_roll):
    with pytest.raises(InputError, match=r"camera_roll .* radians"):
        SignSettings(camera_roll=camera_roll)
