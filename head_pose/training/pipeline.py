"""`vv train heads`: generate the samples, then train the detector and the two pose networks."""

import shutil
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np

from head_pose.crop import DETECTOR_SCALE
from head_pose.estimator import Estimator
from head_pose.models import MODELS
from head_pose.settings import HeadTrainOptions
from head_pose.training import biwi
from head_pose.training.pose_task import PoseTask, get_network_inputs
from head_pose.training.presets import PRESETS
from head_pose.training.samples import HEAD_TARGET, generate_samples, mine_hard_negatives
from vv_core.detector import Detector
from vv_core.errors import validate_choice
from vv_core.files import atomic_write
from vv_core.inference import Runtime
from vv_core.training.device_shards import DeviceDataset
from vv_core.training.pipeline import (
    SHARD_SIZE,
    StageTable,
    TrainingPipeline,
    sample_calibration_batch,
)
from vv_core.training.shards import check_dataset_tag
from vv_sim.training_scenes import Assets

# Stored names of the shard directories in a run's output directory.
PATCH_DIRECTORY = "patches"
FRAME_DIRECTORY = "frames"
HARD_NEGATIVE_DIRECTORY = "lookalikes"


class HeadTrainingPipeline(TrainingPipeline):
    """The training stages of the head models."""

    def __init__(self, options: HeadTrainOptions) -> None:
        """Validate `options`; raise InputError if one is invalid."""
        stages: StageTable = {
            "samples": self._generate_samples,
            "finder": self._train_head_detector,
            "lookalikes": self._mine_hard_negatives,
            "picture": partial(self._train_pose_network, "picture", calibrate_int8=True),
            "hpenet": partial(self._train_pose_network, "hpenet", calibrate_int8=False),
        }
        super().__init__("heads", options, MODELS, PRESETS, stages)
        self._options = options
        if options.dataset:
            validate_choice("dataset", options.dataset, ["biwi"])

    def _generate_samples(self) -> None:
        """Write the shards of Biwi patches, or of synthetic patches and detector frames."""
        options = self._options
        check_dataset_tag(self._output_directory, f"{options.dataset or 'synthetic'} heads")
        if options.dataset:
            sequences = biwi.read_sequences(Path(options.data), test_split=False)
            samples = [sample for sequence in sequences for sample in sequence]
            generate = partial(_generate_biwi_shard, samples)
            self._generate_shards([PATCH_DIRECTORY], generate, len(samples))
        else:
            generate = partial(_generate_synthetic_shards, self._load_assets())
            self._generate_shards([PATCH_DIRECTORY, FRAME_DIRECTORY], generate, options.scenes)

    def _train_head_detector(self) -> None:
        """Train the detector. Biwi has no backgrounds, so a Biwi run copies the initial model."""
        if not self._options.dataset:
            self._train_and_export_detector("head_finder", HEAD_TARGET)
            return
        source_directory = self._start_directory or MODELS.pretrained_directory
        output_path = self._weights_directory / "head_finder.onnx"
        with atomic_write(output_path) as temporary_path:
            shutil.copyfile(source_directory / "head_finder.onnx", temporary_path)

    def _mine_hard_negatives(self) -> None:
        """Write the shards of hands and of the detector's false positives."""
        weights_directory = self._find_trained_model("head_finder").parent
        generate = partial(_generate_hard_negative_shard, self._load_assets(), weights_directory)
        scene_count = max(self._options.scenes // 2, 100)
        self._generate_shards([HARD_NEGATIVE_DIRECTORY], generate, scene_count)

    def _load_assets(self) -> Assets:
        return Assets.from_options(self._options.meshes, self._options.backgrounds)

    def _train_pose_network(self, name: str, *, calibrate_int8: bool) -> None:
        """Train and export the pose network `name`, which is also the stage's name."""
        network = self._build_network(name)
        task = PoseTask(
            network,
            self._network_settings[name],
            DeviceDataset(self._output_directory / PATCH_DIRECTORY, gpu_memory_fraction=0.12),
            DeviceDataset(
                self._output_directory / HARD_NEGATIVE_DIRECTORY, gpu_memory_fraction=0.04
            ),
        )
        self._train_task(name, task)
        batch = sample_calibration_batch(task, 128 if calibrate_int8 else 2)
        self._export_model(name, network, *get_network_inputs(batch), calibrate_int8=calibrate_int8)


def _generate_synthetic_shards(assets: Assets, scene_indices: range) -> Sequence[np.ndarray]:
    seed = [0, scene_indices.start // SHARD_SIZE]
    return generate_samples(len(scene_indices), seed, assets)


def _generate_hard_negative_shard(
    assets: Assets, weights_directory: Path, scene_indices: range
) -> Sequence[np.ndarray]:
    network = MODELS.load_network("head_finder", str(weights_directory), Runtime("cpu"))
    detector = Detector(network, scale=DETECTOR_SCALE)
    estimator = Estimator(MODELS.load_network("picture", "", Runtime("cpu")))  # Pretrained.
    seed = [3, scene_indices.start // SHARD_SIZE]
    return [mine_hard_negatives(len(scene_indices), seed, assets, detector, estimator)]


def _generate_biwi_shard(
    samples: Sequence[biwi.BiwiSample], sample_indices: range
) -> Sequence[np.ndarray]:
    return [biwi.extract_patches(samples[sample_indices.start : sample_indices.stop])]
