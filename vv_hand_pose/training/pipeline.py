"""`vv train hands`: generate samples, then train the detector, pose network and view selectors."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors.torch import load_file

from vv_core import torch_runner
from vv_core.detector import Detector
from vv_core.errors import InputError, validate_choice
from vv_core.inference import Runtime
from vv_core.training import loop
from vv_core.training.device_shards import DeviceDataset
from vv_core.training.pipeline import SHARD_SIZE, TrainingPipeline, sample_calibration_batch
from vv_core.training.shards import check_dataset_tag
from vv_hand_pose.estimator import Estimator
from vv_hand_pose.models import MODELS
from vv_hand_pose.settings import VIEW_COUNT, HandSettings, HandTrainOptions
from vv_hand_pose.training import samples
from vv_hand_pose.training.datasets import DATASETS, Annotation, HandDataset
from vv_hand_pose.training.hard_negatives import mine_hard_negatives
from vv_hand_pose.training.pose_task import PoseTask
from vv_hand_pose.training.presets import PRESETS
from vv_hand_pose.training.views_task import ViewsTask
from vv_sim.training_scenes import Assets

# Shard directories in the output directory. Existing runs depend on these names.
PATCH_DIRECTORY = "patches"
FRAME_DIRECTORY = "frames"
HARD_NEGATIVE_DIRECTORY = "lookalikes"
GPU_MEMORY_FRACTIONS = {PATCH_DIRECTORY: 0.45, HARD_NEGATIVE_DIRECTORY: 0.08}

SAMPLE_SEED = 0
HARD_NEGATIVE_SEED = 3
SAMPLE_SCENES_PER_MINING_SCENE = 8
MIN_MINING_SCENE_COUNT = 40
CALIBRATION_PIXEL_COUNT = 2**19  # Total size of the views that calibrate int8 quantization.


class HandTrainingPipeline(TrainingPipeline):
    """The training stages of the hand models."""

    def __init__(self, options: HandTrainOptions) -> None:
        """Select the stages. Raise InputError if `options` are invalid."""
        stages = {
            "samples": self._generate_samples,
            "finder": self._train_hand_detector,
            "lookalikes": self._mine_hard_negatives,
            "pose": self._train_pose_network,
            "views": self._train_view_selectors,
        }
        if options.dataset:  # A published dataset provides hand patches only.
            del stages["finder"], stages["lookalikes"]
        super().__init__("hands", options, MODELS, PRESETS, stages)
        self._options = options
        self._preset = PRESETS[options.preset]
        if options.backbone and options.preset != "paper":
            raise InputError(f"--backbone needs --preset paper, but --preset is {options.preset}")
        self._dataset: HandDataset | None = None
        if options.dataset:
            self._dataset = DATASETS[validate_choice("dataset", options.dataset, DATASETS)]
            self._network_settings["pose"] = self._network_settings["pose"] | {
                "joints": self._dataset.joint_count,
                "axis": self._dataset.axis_joints,
            }

    def _generate_samples(self) -> None:
        """Write the patches and, for synthetic data, the detector's frames."""
        options = self._options
        patch_size = self._preset.patch_size
        check_dataset_tag(self._output_directory, f"{options.dataset or 'synthetic'} {patch_size}")
        if self._dataset:
            annotations = self._dataset.read_annotations(Path(options.data), test=False)
            extract = partial(_extract_dataset_shard, options.dataset, annotations, patch_size)
            self._generate_shards([PATCH_DIRECTORY], extract, len(annotations))
        else:
            generate = partial(_generate_synthetic_shards, self._load_assets(), patch_size)
            self._generate_shards([PATCH_DIRECTORY, FRAME_DIRECTORY], generate, options.scenes)

    def _train_hand_detector(self) -> None:
        """Train and export `finder.onnx`."""
        self._train_and_export_detector("finder", samples.HAND_DETECTION_TARGET)

    def _mine_hard_negatives(self) -> None:
        """Write patches of the trained detector's false positives."""
        mine = partial(
            _mine_hard_negative_shard,
            self._load_assets(),
            self._preset.patch_size,
            self._find_trained_model("finder").parent,
        )
        scene_count = max(
            self._options.scenes // SAMPLE_SCENES_PER_MINING_SCENE, MIN_MINING_SCENE_COUNT
        )
        self._generate_shards([HARD_NEGATIVE_DIRECTORY], mine, scene_count)

    def _train_pose_network(self) -> None:
        """Train and export `pose.onnx`."""
        pose_network = self._build_network("pose")
        if self._options.backbone:
            tensors = load_file(self._options.backbone)
            pose_network.body.resnet.load_state_dict(
                {name: tensor for name, tensor in tensors.items() if not name.startswith("fc.")}
            )
        trained_step_count = self._train_task("pose", self._make_pose_task(pose_network))
        # The checkpoint of the `views` stage contains the previous pose network.
        views_checkpoint = self._output_directory / "views.pt"
        if trained_step_count and loop.get_rank() == 0 and views_checkpoint.exists():
            views_checkpoint.replace(views_checkpoint.with_suffix(".outdated.pt"))
        views = self._sample_calibration_views(pose_network)
        self._export_model("pose", pose_network, views, calibrate_int8=True)

    def _train_view_selectors(self) -> None:
        """Train and export `teacher.onnx` and `student.onnx`, and export `pose.onnx` again."""
        pose_network = self._build_network("pose")
        teacher = self._build_network("teacher")
        student = self._build_network("student")
        torch_runner.load_weights(self._find_trained_model("pose"), pose_network)
        pose_task = self._make_pose_task(pose_network) if self._preset.train_jointly else None
        task = ViewsTask(
            pose_network,
            teacher,
            student,
            self._open_shards(PATCH_DIRECTORY),
            views_per_sample=self._preset.views_per_sample,
            pose_task=pose_task,
        )
        self._train_task("views", task)
        views = self._sample_calibration_views(pose_network)
        self._export_model("pose", pose_network, views, calibrate_int8=True)
        self._export_model("student", student, views, calibrate_int8=True)
        features = pose_network.predict_outputs(torch.from_numpy(views[:1])).features
        example_features = np.zeros((VIEW_COUNT, *features.shape[1:]), np.float32)
        self._export_model("teacher", teacher, example_features)

    def _load_assets(self) -> Assets:
        options = self._options
        return Assets.from_options(options.meshes, options.backgrounds, options.poses)

    def _open_shards(self, directory_name: str) -> DeviceDataset:
        path = self._output_directory / directory_name
        return DeviceDataset(path, GPU_MEMORY_FRACTIONS[directory_name])

    def _make_pose_task(self, pose_network: Any) -> PoseTask:
        hard_negatives = None if self._dataset else self._open_shards(HARD_NEGATIVE_DIRECTORY)
        return PoseTask(pose_network, self._open_shards(PATCH_DIRECTORY), hard_negatives)

    def _sample_calibration_views(self, pose_network: Any) -> np.ndarray:
        """Return a fixed batch of (B, 1, S, S) views for int8 calibration."""
        task = PoseTask(pose_network, self._open_shards(PATCH_DIRECTORY), None)
        batch_size = CALIBRATION_PIXEL_COUNT // pose_network.image_size**2
        return sample_calibration_batch(task, batch_size)["views"]


# The shard generators are module-level functions so that worker processes can unpickle them.


def _generate_synthetic_shards(
    assets: Assets, patch_size: int, scene_indices: range
) -> Sequence[np.ndarray]:
    """Return one shard of patches and one of frames."""
    seed = [SAMPLE_SEED, scene_indices.start // SHARD_SIZE]
    return samples.generate_samples(len(scene_indices), seed, assets, patch_size)


def _mine_hard_negative_shard(
    assets: Assets, patch_size: int, weights_directory: Path, scene_indices: range
) -> Sequence[np.ndarray]:
    """Return one shard of false positives of the detector in `weights_directory`."""
    runtime = Runtime("cpu")
    detector = Detector(MODELS.load_network("finder", str(weights_directory), runtime))
    estimator = Estimator(HandSettings(views=1, selection="fixed"), runtime)  # Pretrained.
    seed = [HARD_NEGATIVE_SEED, scene_indices.start // SHARD_SIZE]
    return [mine_hard_negatives(len(scene_indices), seed, assets, patch_size, detector, estimator)]


def _extract_dataset_shard(
    dataset_name: str, annotations: Sequence[Annotation], patch_size: int, image_indices: range
) -> Sequence[np.ndarray]:
    """Return one shard of patches from a published dataset."""
    shard_annotations = annotations[image_indices.start : image_indices.stop]
    return [DATASETS[dataset_name].extract_patches(shard_annotations, patch_size)]
