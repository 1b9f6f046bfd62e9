import json
import re

import cv2
import numpy as np
import pytest
import torch
from helpers import run_vv
from scipy.io import savemat
from torch.utils.flop_counter import FlopCounterMode

from vv_core.training.device_shards import DeviceDataset
from vv_core.training.shards import write_shard
from vv_hand_pose import HandTracker
from vv_hand_pose.models import MODELS
from vv_hand_pose.skeleton import AXIS_JOINTS, Hand
from vv_hand_pose.training.datasets import DATASETS, NYU_JOINT_INDICES, read_depth
from vv_hand_pose.training.metrics import HandMetrics
from vv_hand_pose.training.pose_task import PoseTask
from vv_hand_pose.training.presets import PRESETS
from vv_hand_pose.training.samples import generate_samples
from vv_hand_pose.training.views_task import ViewsTask
from vv_sim import rig
from vv_sim.training_scenes import Assets
from vv_sim.two_hand_sequence import TwoHandSequence


def write_image(path, image):
    path.parent.mkdir(parents=True, exist_ok=True)
    cv2.imwrite(str(path), image)


def format_joint_table(rows, separator):
    """Format rows as the published tables do, with a trailing separator and CRLF line endings."""
    return "".join(
        separator.join([f"{index}.png", *map(str, row.ravel())]) + f"{separator}\r\n"
        for index, row in enumerate(rows)
    )


def write_nyu(directory, depth_images, joints):
    joint_xyz = np.zeros((3, len(joints), 36, 3))
    joint_xyz[0][:, NYU_JOINT_INDICES] = joints * (1000, -1000, 1000)
    for split in ("train", "test"):
        for number, depth in enumerate(depth_images, 1):
            bgr = np.dstack([depth & 255, depth >> 8, np.zeros_like(depth)]).astype(np.uint8)
            write_image(directory / split / f"depth_1_{number:07}.png", bgr)
        savemat(directory / split / "joint_data.mat", {"joint_xyz": joint_xyz})


def write_icvl(directory, depth_images, joints):
    for split in ("Training", "Testing"):
        for index, depth in enumerate(depth_images):
            write_image(directory / split / "Depth" / f"{index}.png", depth)
    camera = DATASETS["icvl"].camera
    rows = [np.c_[camera.project(points), points[:, 2] * 1000] for points in joints]
    for name in ("Training/labels.txt", "Testing/test_seq_1.txt", "Testing/test_seq_2.txt"):
        (directory / name).write_text(format_joint_table(rows, " "))


def write_hands2019(directory, depth_images, joints):
    for index, depth in enumerate(depth_images):
        write_image(directory / "training_images" / f"{index}.png", depth)
    table = format_joint_table(joints * 1000, "\t")
    (directory / "training_joint_annotation.txt").write_text(table)


DATASET_WRITERS = {"nyu": write_nyu, "icvl": write_icvl, "hands2019": write_hands2019}


def write_dataset(name, directory, frame_count=10):
    """Write a simulated right hand in a published layout; return the last depth and joints."""
    dataset = DATASETS[name]
    sequence = TwoHandSequence(camera=dataset.camera, sides=(rig.RIGHT,))
    depth_images = [sequence.render_frame(index).depth for index in range(frame_count)]
    joint_indices = np.linspace(1, 20, dataset.joint_count).astype(int)
    joint_indices[dataset.axis_joints] = AXIS_JOINTS  # From the wrist to the fingers, as published.
    joints = np.array(
        [
            sequence.make_scene(index / 30).get_hand_joints()[rig.RIGHT, joint_indices]
            for index in range(frame_count)
        ]
    )
    DATASET_WRITERS[name](directory, depth_images, joints)
    return depth_images[-1], joints[-1]


@pytest.mark.parametrize("name", DATASETS)
def test_dataset_reader_round_trips_published_layout(name, tmp_path):
    expected_depth, expected_joints = write_dataset(name, tmp_path)
    dataset = DATASETS[name]
    path, joints = dataset.read_annotations(tmp_path, test=True)[-1]
    assert np.allclose(joints, expected_joints)
    assert np.array_equal(read_depth(path), expected_depth)
    (patch,) = dataset.extract_patches(dataset.read_annotations(tmp_path, test=False)[:1], 112)
    assert patch["depth"][56, 56] / 1000 == pytest.approx(patch["joints"][:, 2].mean(), abs=0.05)


def test_cli_trains_and_evaluates_on_published_dataset(tmp_path):
    data_directory = tmp_path / "nyu"
    write_dataset("nyu", data_directory)
    train_command = ["train", "hands", "--out", tmp_path]
    eval_command = ["eval", "hands", data_directory, "--dataset", "nyu"]

    schedule = ["--steps", 70, "--batch", 8, "--rate", 0.01]
    result = run_vv(*train_command, "--dataset", "nyu", "--data", data_directory, *schedule)
    assert result.returncode == 0, result.stderr
    result = run_vv(*eval_command, "--weights", tmp_path / "weights")
    assert json.loads(result.stdout)["joint_error_mm"] < 25

    assert "--weights" in run_vv(*eval_command).stderr
    assert "other samples" in run_vv(*train_command).stderr


def test_fine_tuning_pretrained_weights_exports_working_models(tmp_path, frames):
    command = ["train", "hands", "--out", tmp_path, "--start-from", "shipped"]
    command += ["--scenes", 40, "--batch", 8, "--workers", 1]
    result = run_vv(*command, "--steps", 2)
    assert result.returncode == 0, result.stderr
    for name in MODELS.class_paths:
        exported_model = (tmp_path / "weights" / f"{name}.onnx").read_bytes()
        assert exported_model != (MODELS.pretrained_directory / f"{name}.onnx").read_bytes()
        assert b"site-packages" not in exported_model
    assert (tmp_path / "views.pt").exists()

    result = run_vv(*command, "--stages", "pose", "--steps", 3)
    assert result.returncode == 0, result.stderr
    assert not (tmp_path / "views.pt").exists()  # Resuming it would restore the old pose network.
    tracker = HandTracker(weights=str(tmp_path / "weights"))
    assert len(tracker.track(frames[0].depth, frames[0].camera)) == 2


@pytest.mark.parametrize(
    ("model_name", "stage"), [("finder", "finder"), ("pose", "pose"), ("teacher", "views")]
)
def test_compact_preset_schedule_matches_model_card(model_name, stage):
    model_card = (MODELS.pretrained_directory / "README.md").read_text("utf-8")
    match = re.search(rf"^\| `{model_name}\.onnx`.*\| ([\d,]+) steps of (\d+)", model_card, re.M)
    schedule = PRESETS["compact"].schedules[stage]
    assert match.groups() == (f"{schedule.step_count:,}", str(schedule.batch_size))


def test_paper_preset_matches_published_size_and_trains_jointly(tmp_path):
    settings = PRESETS["paper"].networks
    pose_network, teacher, student = (
        MODELS.build_network(name, **settings[name]) for name in ("pose", "teacher", "student")
    )
    with FlopCounterMode(display=False) as counter:
        pose_network.eval()(torch.zeros(1, 1, 176, 176))
    multiply_add_count = counter.get_total_flops() / 2
    assert multiply_add_count == pytest.approx(6.3e9, abs=0.3e9)

    patches, _ = generate_samples(3, [0], Assets(), 224)
    write_shard(tmp_path / "0.npy", patches)
    pose_task = PoseTask(pose_network, DeviceDataset(tmp_path), None)
    task = ViewsTask(
        pose_network,
        teacher,
        student,
        DeviceDataset(tmp_path),
        views_per_sample=2,
        pose_task=pose_task,
    )
    batch = task.sample_batch(1, np.random.default_rng(0))
    task(**{name: torch.from_numpy(value) for name, value in batch.items()})["loss"].backward()
    assert all(parameter.grad is not None for parameter in task.parameters())


def test_hand_metrics_match_known_values():
    target = np.zeros((21, 3))
    metrics = HandMetrics()
    for offsets in ([0.01, 0.5], [0.2], []):
        hands = [
            Hand(track_id, "left", 1, target + (offset, 0, 0))
            for track_id, offset in enumerate(offsets)
        ]
        metrics.add_frame(hands)
        metrics.add_joints([hand.joints for hand in hands], target)
        metrics.add_finger_states(hands, np.zeros(4, bool))
    assert metrics.summarize() == {
        "frames": 3,
        "with_a_hand": 0.667,
        "with_several_hands": 0.333,
        "with_left": 0.667,
        "with_right": 0,
        "ids": 2,
        "longest_id": 0.667,
        "found": 0.333,
        "joint_error_mm": 105,
        "joint_error_when_found_mm": 10,
        "fingers_right": 0.667,
    }
