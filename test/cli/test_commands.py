import json
import shutil
import subprocess
import sys

import cv2
import numpy as np
import pytest
from helpers import make_camera_info_message, make_image_message, run_vv, write_bag
from scipy.spatial.transform import Rotation

from head_pose.head import FRONTAL_ROTATION
from vv_cli.main import main


def parse_json_lines(text):
    return [json.loads(line) for line in text.splitlines()]


def test_run_hands_prints_one_line_per_frame_and_writes_video(recording_directory, tmp_path):
    video_path = tmp_path / "out.mp4"
    result = run_vv("run", "hands", recording_directory, "--video", video_path)
    records = parse_json_lines(result.stdout)
    assert [record["frame"] for record in records] == list(range(12))
    assert list(records[3]) == ["frame", "stamp", "ms", "hands"]
    assert records[3]["stamp"] == 0.1
    hand = records[3]["hands"][0]
    assert list(hand)[:4] == ["id", "side", "confidence", "joints"]
    assert np.shape(hand["joint_confidence"]) == (21,)
    assert len(hand["angles"]) == 20
    joints = np.array(hand["joints"])
    assert hand["pinch"] == pytest.approx(np.linalg.norm(joints[4] - joints[8]), abs=1e-3)
    bone = Rotation.from_quat(hand["orientations"][5]).apply([1, 0, 0])
    assert bone @ (joints[6] - joints[5]) > 0.99 * np.linalg.norm(joints[6] - joints[5])
    assert np.shape([hand["joints"] for hand in records[3]["hands"]]) == (2, 21, 3)
    assert "running on" in result.stderr
    assert "12/12" in result.stderr
    assert cv2.VideoCapture(str(video_path)).get(cv2.CAP_PROP_FRAME_COUNT) == 12
    with pytest.raises(SystemExit, match="already exists"):
        main(["run", "hands", str(recording_directory), "--video", str(video_path)])


def test_run_heads_prints_angles_consistent_with_quaternion(recording_directory, tmp_path, capsys):
    main(["run", "heads", str(recording_directory), "--video", str(tmp_path / "out.mp4")])
    records = parse_json_lines(capsys.readouterr().out)
    assert len(records) == 12
    assert list(records[0]) == ["frame", "stamp", "ms", "heads"]
    (head,) = records[-1]["heads"]
    assert list(head) == ["id", "confidence", "position", "orientation", "roll", "pitch", "yaw"]
    relative_rotation = Rotation.from_euler("ZYX", [head["yaw"], head["pitch"], head["roll"]])
    expected = FRONTAL_ROTATION @ relative_rotation.as_matrix()
    assert np.allclose(Rotation.from_quat(head["orientation"]).as_matrix(), expected, atol=1e-4)


def test_run_hands_gives_same_results_for_bag_and_directory(
    recording_directory, frames, tmp_path, capsys
):
    messages = [("/depth/camera_info", make_camera_info_message(frames[0].camera))]
    for frame in frames[:12]:
        messages.append(("/depth/image", make_image_message(frame.depth, stamp=frame.stamp)))
    bag_path = write_bag(tmp_path / "bag", messages)

    def run_hands(source):
        main(["run", "hands", str(source), "--no-tracking"])
        return [record["hands"] for record in parse_json_lines(capsys.readouterr().out)]

    expected = run_hands(recording_directory)
    assert len(expected) == 12
    assert all(expected)
    assert run_hands(bag_path) == expected


def test_eval_hands_compares_with_labels(recording_directory, two_hand_sequence, tmp_path, capsys):
    directory = shutil.copytree(recording_directory, tmp_path / "labeled")
    scenes = [two_hand_sequence.make_scene(index / 30) for index in range(12)]
    ground_truth = np.array([scene.get_hand_joints()[0] for scene in scenes])
    np.savez(directory / "labels.npz", hand_joints=ground_truth)
    main(["eval", "hands", str(directory)])
    (metrics,) = parse_json_lines(capsys.readouterr().out)
    assert metrics["found"] == 1
    assert metrics["joint_error_mm"] < 10
    np.savez(directory / "labels.npz", hand_joints=ground_truth[:5])
    with pytest.raises(SystemExit, match="shape"):
        main(["eval", "hands", str(directory)])


@pytest.mark.parametrize(
    ("command_line", "expected_message"),
    [
        ("run hands nowhere", "nowhere does not exist"),
        ("up hands view:=3", "choose from .*views"),
        ("up hands views:=many", "views is 'many'"),
        ("up hands views=3", "name:=value"),
        ("up hands tracking:=maybe", "tracking"),
        ("up hands depth:=a-b", "topic name"),
        ("up heads method:=colour", "picture, hpenet"),
        ("eval heads . --dataset nyu", "choose from biwi"),
        ("train hands --preset huge", "compact, paper"),
    ],
)
def test_invalid_arguments_exit_with_error_message(command_line, expected_message):
    with pytest.raises(SystemExit, match=expected_message):
        main(command_line.split())


def test_build_parser_imports_no_heavy_dependency():
    code = "import sys, vv_cli.main; vv_cli.main.build_parser(); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "vv_cli.shape" in modules
    assert not {"cv2", "numba", "openvino", "rclpy", "torch"}.intersection(modules)
