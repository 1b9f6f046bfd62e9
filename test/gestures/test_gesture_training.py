import json
from dataclasses import replace
from itertools import islice
from unittest.mock import patch

import numpy as np
import pytest
import torch
from gesture_fixtures import append_gesture, make_trajectory
from helpers import require_real_recording, run_vv

from gesture_hmm import GestureRecogniser
from gesture_hmm.features import FEATURE_COUNT
from gesture_hmm.kinds import BUILT_IN_KINDS
from gesture_hmm.models import MODELS
from gesture_hmm.settings import GestureSettings, GestureTrainOptions
from gesture_hmm.sources import read_hand_frames
from gesture_hmm.training import evaluation, pipeline, shrec
from gesture_hmm.training.metrics import GestureMetrics
from gesture_hmm.training.presets import PRESETS, SKELETON_SECOND_ROUND
from gesture_hmm.training.samples import TIME_STEP_DTYPE
from gesture_hmm.training.tasks import StateTask
from vv_core.inference import Runtime
from vv_core.torch_runner import load_weights
from vv_core.training.loop import Schedule, read_checkpoint
from vv_core.training.shards import write_shard
from vv_sim.gesturing import HELD_GESTURES


def test_fine_tuning_pretrained_weights_exports_every_model(tmp_path):
    options = ["--performances", 4, "--steps", 2, "--batch", 16, "--start-from", "shipped"]
    result = run_vv("train", "gestures", "--out", tmp_path, *options)
    assert result.returncode == 0, result.stderr
    assert not (tmp_path / f"{SKELETON_SECOND_ROUND}.pt").exists()
    weights_directory = str(tmp_path / "weights")
    for model in MODELS.class_paths:
        recogniser = GestureRecogniser(weights=weights_directory, model=model)
        assert recogniser.names == list(BUILT_IN_KINDS)
        metadata = MODELS.load_network(model, weights_directory, recogniser.runtime).settings
        assert metadata["kinds"] == [kind.value for kind in BUILT_IN_KINDS.values()]


def test_compact_preset_matches_model_card():
    schedules = PRESETS["compact"].schedules
    model_card = (MODELS.pretrained_directory / "README.md").read_text()
    for model, schedule_names in [
        ("skeleton", ["rbm0", "skeleton", SKELETON_SECOND_ROUND]),
        ("crops", ["crops"]),
        ("fused", ["fused"]),
    ]:
        (row,) = (line for line in model_card.splitlines() if line.startswith(f"| `{model}.onnx`"))
        for name in schedule_names:
            assert f" {schedules[name].step_count:,} steps" in row
        metadata = MODELS.load_network(model, "", Runtime("cpu", 1)).settings
        assert PRESETS["compact"].networks[model].items() <= metadata.items()


def test_skeleton_stage_exports_mean_of_two_rounds_also_when_resumed(tmp_path, monkeypatch):
    schedules = {"skeleton": Schedule(3, 16, 0.5), SKELETON_SECOND_ROUND: Schedule(6, 16, 0.5)}
    monkeypatch.setitem(PRESETS, "compact", replace(PRESETS["compact"], schedules=schedules))
    monkeypatch.setattr(pipeline, "STATISTICS_SAMPLE_COUNT", 64)
    rng = np.random.default_rng(0)
    records = np.empty(64, TIME_STEP_DTYPE)
    records["features"] = rng.normal(size=(64, FEATURE_COUNT))
    records["state"] = rng.integers(55, size=64)
    write_shard(tmp_path / pipeline.TIME_STEPS_DIRECTORY / "00000.npy", records)
    options = GestureTrainOptions(
        out=str(tmp_path), stages="skeleton", start_from="shipped", device="cpu"
    )
    network = MODELS.build_network(
        "skeleton", priors=[1 / 55] * 55, **PRESETS["compact"].networks["skeleton"]
    )

    with patch.object(
        StateTask, "forward", autospec=True, side_effect=StateTask.forward
    ) as forward:
        model_path = pipeline.GestureTrainingPipeline(options).run() / "skeleton.onnx"
    assert forward.call_count == 6  # The second round continues from the first round's last step.
    first, second = (read_checkpoint(tmp_path / f"{name}.pt") for name in schedules)
    assert (first["step"], second["step"]) == (3, 6)
    for name, exported in load_weights(model_path, network).named_parameters():
        first_weight = first["model"][f"network.{name}"]
        second_weight = second["model"][f"network.{name}"]
        # Matrices are stored as float16, so the error is compared with the rounds' difference.
        error = (exported - (first_weight + second_weight) / 2).norm()
        assert error < 0.05 * (first_weight - second_weight).norm(), name

    expected_content = model_path.read_bytes()
    model_path.unlink()
    pipeline.GestureTrainingPipeline(options).run()
    assert model_path.read_bytes() == expected_content


def test_crop_network_gradients_match_in_mixed_precision():
    torch.manual_seed(0)
    settings = PRESETS["compact"].networks["crops"]
    network = MODELS.build_network("crops", priors=[0.1] * 10, **settings)
    crops = torch.rand(32, 4, 32, 32) * 255
    gradients = []
    for use_bfloat16 in (False, True):
        with torch.autocast("cpu", torch.bfloat16, enabled=use_bfloat16):
            loss = network(crops)[0].float().square().sum()
        gradients.append(torch.autograd.grad(loss, list(network.body.parameters())))
    for full_precision, mixed_precision in zip(*gradients, strict=True):
        assert (full_precision - mixed_precision).norm() < 0.05 * full_precision.norm()


def test_training_from_scratch_on_dataset_classifies_its_test_split(tmp_path):
    labels = ["circle", "zigzag", "hook"] * 4
    clips = []
    for index, label in enumerate(labels):
        trajectory = append_gesture(make_trajectory(), label, 0.15 + index / 100, 1.5)
        joints = trajectory.compute_joints(np.arange(1.5, 3.2, 1 / 30))
        clips.append(joints[:, [0, *range(21)]])  # SHREC 2017 has an additional palm joint.
    np.savez(
        tmp_path / "shrec17.npz",
        points=np.concatenate(clips)[..., [0, 2, 1]],
        label=labels,
        offsets=np.cumsum([0, *map(len, clips)]),
        split=["train"] * 9 + ["test"] * 3,
    )
    output_directory = tmp_path / "run"
    paths = ["--data", tmp_path, "--out", output_directory]
    schedule = ["--steps", 60, "--batch", 64, "--performances", 5000]
    result = run_vv("train", "gestures", "--dataset", "shrec17", *paths, *schedule)
    assert result.returncode == 0, result.stderr
    assert all((output_directory / f"rbm{index}.pt").exists() for index in range(3))
    weights = output_directory / "weights"
    result = run_vv("eval", "gestures", tmp_path, "--dataset", "shrec17", "--weights", weights)
    assert json.loads(result.stdout) == {"clips": 3, "accuracy": 1}


def test_shrec21_frame_numbers_start_at_one(tmp_path):
    np.savez(
        tmp_path / "shrec21_test.npz", points=np.ones((9, 20, 3)), offsets=[0, 4, 9], seq_id=[7, 3]
    )
    (tmp_path / "shrec21_test.txt").write_text("3;V;1;2;TAP;3;5; \r\n7;OK;2;4;\r\n")
    first, second = shrec.read_sequences("shrec21", tmp_path, "test")
    assert first.joints.shape == (4, 21, 3)
    assert (first.intervals[0].start, first.intervals[0].end) == (0.02, 0.08)
    assert [interval.name for interval in second.intervals] == ["V", "TAP"]


def test_paper_preset_has_published_hidden_layer_sizes():
    network = MODELS.build_network("fused", priors=[0.1] * 10, **PRESETS["paper"].networks["fused"])
    assert network.skeleton.top.in_features + network.crops.top.in_features == 2024
    (logits,) = network(torch.zeros(1, FEATURE_COUNT), torch.zeros(1, 4, 64, 64))
    assert logits.shape == (1, 10)


def test_skeleton_and_fused_models_are_accurate_on_rendered_depth():
    variants = [GestureSettings(), GestureSettings(model="fused")]
    skeleton_metrics, fused_metrics = evaluation.evaluate_simulation(1, variants)
    for metrics in (skeleton_metrics, fused_metrics):
        assert metrics["gestures"] >= 8
        assert metrics["accuracy"] >= 0.85
        assert metrics["false_positives_among_gestures"] == 0


def test_skeleton_model_is_accurate_on_ground_truth_joints():
    recogniser = GestureRecogniser()
    metrics = GestureMetrics()
    for sequence in islice(evaluation.generate_test_sequences(30), 0, None, 2):
        times = np.arange(len(sequence)) / 30
        joints = sequence.trajectory.compute_joints(times)
        spotter = recogniser.create_spotter()
        detections = [
            gesture
            for time, frame_joints in zip(times.tolist(), joints, strict=True)
            for gesture in spotter.add_frame(frame_joints, "right", time)
        ]
        metrics.add_sequence(detections, sequence.trajectory.intervals, joints)
    summary = metrics.summarize()
    assert summary["gestures"] >= 15 * 7  # Each sequence has seven strokes and swipes.
    assert summary["accuracy"] >= 0.93


def test_real_raised_hand_triggers_no_stroke_or_swipe():
    recogniser = GestureRecogniser()
    recording = str(require_real_recording("kinect2_person"))
    hand_count = 0
    for hands_frame in read_hand_frames(recording, recogniser.runtime):
        hand_count += len(hands_frame.hands)
        for gesture in recogniser.update(*hands_frame):
            assert gesture.name in HELD_GESTURES
    assert hand_count > 0


@pytest.mark.parametrize(
    ("dataset", "gesture_names"),
    [("strokes_air", ["letter_b"]), ("shrec19_clips", ["circle", "rectangle"])],
)
def test_real_strokes_in_air_are_recognized(dataset, gesture_names, tmp_path):
    (tmp_path / f"{dataset}.npz").symlink_to(require_real_recording(f"{dataset}.npz", "gestures"))
    metrics = evaluation.evaluate_dataset("strokes", tmp_path, GestureSettings())[dataset]
    assert metrics["false_positive_rate"] <= 0.1
    for name in gesture_names:
        assert metrics[name] >= 0.9, name
