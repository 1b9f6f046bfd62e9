from dataclasses import replace

import cv2
import numpy as np
import pytest
from table_fixtures import BOTTLE_INDEX, CAN_INDEX, OBJECTS, TRUE_CENTERS, render_table

from recon3d import Box, Reconstructor
from recon3d.shape import GRID_SIZE
from recon3d.training.evaluation import compute_iou
from vv_core.errors import InputError
from vv_sim.voxels import voxelize


@pytest.fixture(scope="module")
def reconstructor():
    return Reconstructor(device="cpu")


@pytest.mark.parametrize("object_index", [CAN_INDEX, BOTTLE_INDEX])
def test_box_takes_its_object_and_not_the_neighbors(reconstructor, object_index):
    box = Box.from_center(TRUE_CENTERS[object_index], 0.25)
    shape = reconstructor.reconstruct([render_table(azimuth) for azimuth in (0, 0.4, 0.8)], box)
    expected = voxelize(OBJECTS[object_index].mesh, box.origin, box.size, GRID_SIZE)
    assert compute_iou(shape.occupancy, expected) > 0.6


def test_color_only_view_of_clutter_is_rejected(reconstructor):
    view = render_table()
    patches = np.random.default_rng(0).integers(256, size=(24, 32, 3), dtype=np.uint8)
    rgb = cv2.resize(patches, view.rgb.shape[1::-1], interpolation=cv2.INTER_NEAREST)
    box = Box.from_center(TRUE_CENTERS[CAN_INDEX], 0.15)
    with pytest.raises(InputError, match="cluttered"):
        reconstructor.reconstruct([replace(view, rgb=rgb, depth=None)], box)
