import subprocess
import sys

import numpy as np
import onnx
import pytest
from helpers import compute_error_mm

from vv_core.errors import InputError
from vv_core.inference import Runtime, get_cuda_error
from vv_hand_pose import HandTracker
from vv_hand_pose.models import MODELS


def assert_same_joints(first_tracker, second_tracker, frame):
    """Assert that both trackers find two hands in `frame`, within 3.5 mm of each other."""
    first, second = (
        {hand.side: hand.joints for hand in tracker.track(frame.depth, frame.camera)}
        for tracker in (first_tracker, second_tracker)
    )
    assert len(first) == 2
    for side in first:
        assert compute_error_mm(first[side], second[side]) < 3.5


def test_runtime_str_reports_backend_and_thread_count():
    description = str(Runtime("cpu", 2))
    assert description.startswith("cpu (OpenVINO")
    assert description.endswith("2 threads)")


@pytest.mark.skipif(get_cuda_error() is None, reason="this machine has a GPU")
def test_runtime_without_gpu_raises_only_if_cuda_is_requested():
    assert Runtime("auto").device == "cpu"
    with pytest.raises(InputError, match="device is cuda, but"):
        Runtime("cuda")


@pytest.mark.parametrize("selection", ["student", "teacher"])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_torch_backend_matches_openvino(frames, device, selection):
    if device == "cuda" and get_cuda_error():
        pytest.skip(get_cuda_error())
    openvino_tracker = HandTracker(runtime=Runtime("cpu"), selection=selection)
    torch_tracker = HandTracker(runtime=Runtime(device, eager=True), selection=selection)
    assert_same_joints(openvino_tracker, torch_tracker, frames[0])


def test_load_network_reports_why_model_file_is_invalid(tmp_path):
    def assert_load_fails(expected_error):
        with pytest.raises(InputError, match=f"student.onnx.*{expected_error}"):
            MODELS.load_network("student", str(tmp_path), Runtime("cpu"))

    pretrained_path = MODELS.pretrained_directory / "student.onnx"
    data = pretrained_path.read_bytes()
    path = tmp_path / "student.onnx"
    assert_load_fails("does not exist")
    path.write_bytes(data[:5000])
    assert_load_fails("corrupt")
    path.write_bytes(data[:20000] + bytes(512) + data[20512:])
    assert_load_fails("checksum")
    model = onnx.load(pretrained_path)
    onnx.helper.set_model_props(model, {"vv": '{"version": 2}'})
    onnx.save(model, path)
    assert_load_fails("newer release")


def test_int8_inference_matches_models_without_calibrated_ranges(tmp_path, frames):
    for name in MODELS.class_paths:
        model = onnx.load(MODELS.pretrained_directory / f"{name}.onnx")
        metadata = {entry.key: entry.value for entry in model.metadata_props}
        assert ("vv_ranges" in metadata) == (name != "teacher")
        onnx.helper.set_model_props(model, {"vv": metadata["vv"]})
        onnx.save(model, tmp_path / f"{name}.onnx")
    int8_tracker = HandTracker(device="cpu")
    float_tracker = HandTracker(device="cpu", weights=str(tmp_path))
    assert_same_joints(int8_tracker, float_tracker, frames[0])


def test_network_output_is_not_overwritten_by_next_call():
    network = MODELS.load_network("student", "", Runtime("cpu"))
    first_output = network(np.zeros((1, 1, 64, 64), "f4"))[0]
    second_output = network(np.ones((1, 1, 64, 64), "f4"))[0]
    assert not np.allclose(first_output, second_output)


def test_cpu_inference_imports_neither_telemetry_nor_torch():
    code = (
        "import sys, vv_hand_pose; vv_hand_pose.HandTracker(device='cpu');"
        "print([name for name in sys.modules if 'telemetry' in name or name == 'torch'])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
