import numpy as np
import pytest
import torch
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter
from shape_fixtures import BOX, GROUND_TRUTH

from recon3d import Box, Shape, features
from vv_core.errors import InputError
from vv_sim import props
from vv_sim.voxels import voxelize

MESH_EXTENSIONS = ("ply", "STL", "obj")
# Each voxel is 1 cm wide.
SHAPE = Shape(GROUND_TRUTH * 0.8, Box(np.array([1.0, 2, 3]), 0.32), 0.4)


@settings(deadline=None)
@given(st.integers(0, 999), st.sampled_from([0, 0.7, 2]))
def test_mesh_is_watertight_for_random_probabilities(seed, blur_sigma):
    probabilities = np.zeros((32, 32, 32))
    noise = np.random.default_rng(seed).random((7, 7, 7))
    probabilities[:7, 9:16, 25:] = gaussian_filter(noise, blur_sigma)
    mesh = Shape(probabilities.round(1), BOX, 0.4).mesh()
    merged_mesh = trimesh.Trimesh(mesh.vertices.astype(np.float32), mesh.faces)
    assert merged_mesh.is_watertight
    assert merged_mesh.is_winding_consistent
    assert merged_mesh.volume > 0


@pytest.mark.parametrize("extension", ["npz", "binvox", *MESH_EXTENSIONS])
def test_save_never_overwrites(tmp_path, extension):
    path = tmp_path / f"é.{extension}"
    SHAPE.save(path)
    original_content = path.read_bytes()
    with pytest.raises(FileExistsError):
        Shape(1.0 - GROUND_TRUTH, BOX, 0.4).save(path)
    assert path.read_bytes() == original_content
    assert list(tmp_path.iterdir()) == [path]


def test_save_round_trips_voxel_formats(tmp_path):
    SHAPE.save(tmp_path / "é.npz")
    SHAPE.save(tmp_path / "é.binvox")
    assert np.array_equal(np.load(tmp_path / "é.npz")["occupancy"], GROUND_TRUTH)
    assert np.array_equal(trimesh.load(tmp_path / "é.binvox").matrix, GROUND_TRUTH)


@pytest.mark.parametrize("extension", MESH_EXTENSIONS)
def test_save_writes_mesh_in_world_coordinates(tmp_path, extension):
    path = tmp_path / f"é.{extension}"
    SHAPE.save(path)
    mesh = trimesh.load(path)
    voxel_indices = np.argwhere(GROUND_TRUTH)
    expected_centroid = (1, 2, 3) + (voxel_indices.mean(0) + 0.5) / 100
    assert mesh.is_watertight
    assert mesh.volume == pytest.approx(len(voxel_indices) / 1e6, rel=0.05)
    assert mesh.center_mass == pytest.approx(expected_centroid, abs=0.002)


def test_save_rejects_unknown_extension(tmp_path):
    with pytest.raises(InputError, match="choose from npz"):
        SHAPE.save(tmp_path / "a.txt")


def test_pack_cells_stores_eight_voxels_as_channels_and_round_trips():
    voxels = np.random.default_rng(0).random((2, 32, 32, 32))
    cells = features.pack_cells(voxels)
    assert np.array_equal(cells[8:, 1, 2, 3], voxels[1, 2:4, 4:6, 6:8].ravel())
    assert np.array_equal(features.unpack_cells(torch.from_numpy(cells)), voxels)


@settings(deadline=None)
@given(st.lists(st.integers(0, 15), min_size=6, max_size=6))
def test_voxelize_fills_exactly_the_voxels_that_a_box_touches(corner_and_extent):
    min_index = np.array(corner_and_extent[:3])
    max_index = min_index + corner_and_extent[3:]
    occupancy = voxelize(props.make_box(min_index + 0.3, max_index + 0.6), np.zeros(3), 32, 32)
    expected_region = tuple(map(slice, min_index, max_index + 1))
    assert occupancy[expected_region].all()
    assert occupancy.sum() == (max_index - min_index + 1).prod()
