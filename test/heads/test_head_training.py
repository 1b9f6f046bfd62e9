import json

import numpy as np
import pytest
import torch
from helpers import run_vv
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from head_pose import HeadTracker
from head_pose.head import FRONTAL_ROTATION
from head_pose.inputs import make_network_inputs
from head_pose.models import MODELS
from head_pose.training import biwi
from head_pose.training.presets import PRESETS
from vv_core.errors import InputError

SHORT_FINE_TUNING_OPTIONS = ["--steps", 2, "--batch", 8, "--start-from", "shipped"]
MAX_RUN_LENGTH = 999  # pixels


def encode_biwi_depth(depth):
    values = depth.ravel()
    data = np.array(depth.shape[::-1], "<i4").tobytes()
    index = 0
    while index < len(values):
        start = index + int(np.argmax(np.r_[values[index : index + MAX_RUN_LENGTH] > 0, True]))
        end = start + int(np.argmax(np.r_[values[start : start + MAX_RUN_LENGTH] == 0, True]))
        data += np.array([start - index, end - start], "<i4").tobytes()
        data += values[start:end].astype("<i2").tobytes()
        index = end
    return data


@pytest.fixture(scope="module")
def biwi_directory(two_hand_sequence, tmp_path_factory):
    """Three synthetic sequences of six frames, in Biwi's published layout."""
    root = tmp_path_factory.mktemp("biwi")
    for name, start_index in (("01", 0), ("11", 20), ("12", 130)):
        directory = root / "hpdb" / name
        directory.mkdir(parents=True)
        calibration = [*two_hand_sequence.camera.matrix, np.zeros(3)]
        np.savetxt(directory / "depth.cal", calibration, newline=" \r\n")
        for index in range(start_index, start_index + 6):
            (origin,), (rotation,) = two_hand_sequence.make_scene(index / 30).get_face_poses()
            center_mm = 1000 * (origin + rotation @ biwi.LABELED_CENTER_OFFSET)
            pose = [*rotation @ FRONTAL_ROTATION.T, center_mm]
            np.savetxt(directory / f"frame_{index:05}_pose.txt", pose)
            data = encode_biwi_depth(two_hand_sequence.render_frame(index).depth)
            (directory / f"frame_{index:05}_depth.bin").write_bytes(data)
    return root


@given(
    depth=arrays("u2", (5, 7), elements=st.sampled_from([0, 0, 1, 900, 32000])),
    truncated_bytes=st.integers(1, 9),
)
def test_read_depth_round_trips_and_rejects_truncated_file(
    tmp_path_factory, depth, truncated_bytes
):
    path = tmp_path_factory.getbasetemp() / "frame_depth.bin"
    path.write_bytes(encode_biwi_depth(depth))
    assert np.array_equal(biwi.read_depth(path), depth)
    path.write_bytes(encode_biwi_depth(depth)[:-truncated_bytes])
    with pytest.raises(InputError, match="frame_depth.bin is corrupt"):
        biwi.read_depth(path)


def test_biwi_test_split_is_evaluated_but_not_trained_on(biwi_directory, tmp_path):
    dataset_options = ["--dataset", "biwi", "--data", biwi_directory, "--scenes", 10]
    result = run_vv(
        "train", "heads", "--out", tmp_path, *dataset_options, *SHORT_FINE_TUNING_OPTIONS
    )
    assert result.returncode == 0, result.stderr
    assert len(np.load(tmp_path / "patches" / "00000.npy")) == 6
    result = run_vv(
        "eval", "heads", biwi_directory, "--dataset", "biwi", "--weights", tmp_path / "weights"
    )
    metrics = json.loads(result.stdout)
    assert metrics["frames"] == 12
    assert metrics["found"] == 1
    assert metrics["error_deg"] < 5
    with pytest.raises(InputError, match="no Biwi sequence"):
        biwi.read_sequences(tmp_path, test_split=True)


def test_fine_tuning_exports_changed_and_working_models(tmp_path, frames):
    result = run_vv("train", "heads", "--out", tmp_path, "--scenes", 60, *SHORT_FINE_TUNING_OPTIONS)
    assert result.returncode == 0, result.stderr
    for name in MODELS.class_paths:
        pretrained = (MODELS.pretrained_directory / f"{name}.onnx").read_bytes()
        assert (tmp_path / "weights" / f"{name}.onnx").read_bytes() != pretrained
    for method in ("picture", "hpenet"):
        tracker = HeadTracker(weights=str(tmp_path / "weights"), method=method)
        assert len(tracker.track(frames[0].depth, frames[0].camera)) == 1


def test_paper_preset_matches_published_network_size():
    settings = PRESETS["paper"].networks["hpenet"]
    points = np.random.default_rng(0).normal(0, 0.05, (6000, 3)).astype("f4")
    inputs = make_network_inputs(points, settings)
    assert [array.shape for array in inputs] == [(4096, 3), (512, 32), (128, 64)]
    network = MODELS.build_network("hpenet", **settings).eval()
    parameter_count = sum(parameter.numel() for parameter in network.parameters())
    assert parameter_count == pytest.approx(1.47e6, rel=0.01)
    assert network(*(torch.from_numpy(array[None]) for array in inputs))[0].shape == (1, 11)
