"""`vv train gestures`: generate samples, then train the emission models."""

import shutil
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from gesture_hmm.hmm import STATES_PER_GESTURE
from gesture_hmm.kinds import BUILT_IN_KINDS, get_default_kind
from gesture_hmm.models import MODELS
from gesture_hmm.settings import GestureTrainOptions
from gesture_hmm.training import samples, shrec
from gesture_hmm.training.presets import PRESETS, SKELETON_SECOND_ROUND
from gesture_hmm.training.tasks import RbmTask, RegularizedStateTask, StateTask
from vv_core.files import atomic_write
from vv_core.torch_runner import load_weights
from vv_core.training.loop import get_rank
from vv_core.training.pipeline import TrainingPipeline, sample_calibration_batch
from vv_core.training.shards import ShardDataset, check_dataset_tag

# Shard directories of a run.
RENDERED_DIRECTORY = "filmed"  # Time steps with crops.
ERRORS_DIRECTORY = "errors"  # The hand tracker's errors.
TIME_STEPS_DIRECTORY = "ticks"  # Time steps without crops.

SEQUENCES_PER_SHARD = 500
RENDERED_SEQUENCES_PER_SHARD = 10
SEQUENCES_PER_RENDERED_SEQUENCE = 200
ERROR_SAMPLE_COUNT = 1000  # error records from which the synthetic sequences' errors are drawn
STATISTICS_SAMPLE_COUNT = 100000  # time steps for the priors, the standardizer and the Gaussians
PRIOR_PSEUDOCOUNT = 20
# A real dataset has only a few hundred gestures, which a longer schedule would overfit.
DATASET_STEP_COUNT = 1000
DATASET_BATCH_SIZE = 512
FUSED_CROP_WEIGHT = 0.05  # The initial scale of the crop network's logits in the fused model.


class GestureTrainingPipeline(TrainingPipeline):
    """The training stages of the gesture models."""

    def __init__(self, options: GestureTrainOptions) -> None:
        """Validate `options` and read the dataset that they name, if any."""
        stages = {
            "film": self._render_samples,
            "samples": self._generate_samples,
            "skeleton": self._train_skeleton_model,
            "gaussian": self._fit_gaussian_model,
            "crops": self._train_crop_model,
            "fused": self._train_fused_model,
        }
        if options.dataset:  # The datasets have no depth images.
            stages = {name: stages[name] for name in ("samples", "skeleton", "gaussian")}
        super().__init__("gestures", options, MODELS, PRESETS, stages)
        self._sequence_count = options.performances
        self._crop_size = self._network_settings["crops"]["size"]
        self._dataset_sequences: list[shrec.LabeledSequence] = []
        if options.dataset:
            self._dataset_sequences = shrec.read_sequences(
                options.dataset, Path(options.data), "train"
            )
            self._schedules["skeleton"] = replace(
                self._schedules["skeleton"],
                step_count=options.steps or DATASET_STEP_COUNT,
                batch_size=options.batch or DATASET_BATCH_SIZE,
            )
            self._schedules.pop(SKELETON_SECOND_ROUND, None)
        self._names = shrec.list_gesture_names(self._dataset_sequences) or list(BUILT_IN_KINDS)
        tag = f"{options.dataset or 'synthetic'} gestures {self._crop_size}"
        check_dataset_tag(self._output_directory, tag)

    def _render_samples(self) -> None:
        self._generate_shards(
            [RENDERED_DIRECTORY, ERRORS_DIRECTORY],
            partial(_render_shard, self._crop_size),
            max(self._sequence_count // SEQUENCES_PER_RENDERED_SEQUENCE, 1),
            RENDERED_SEQUENCES_PER_SHARD,
        )

    def _generate_samples(self) -> None:
        if self._dataset_sequences:
            generate = partial(_augment_shard, self._dataset_sequences)
        else:
            errors = self._open_shards(ERRORS_DIRECTORY).sample_records(
                ERROR_SAMPLE_COUNT, np.random.default_rng(0)
            )
            generate = partial(_synthesize_shard, errors)
        self._generate_shards(
            [TIME_STEPS_DIRECTORY], generate, self._sequence_count, SEQUENCES_PER_SHARD
        )

    def _train_skeleton_model(self) -> None:
        network = self._build_network("skeleton")
        dataset = self._open_shards(TIME_STEPS_DIRECTORY)
        if not self._start_directory:
            features, _ = self._statistics_sample
            network.standardise.fit(features)
            for layer_index in range(len(network.layers)):
                self._train_task(f"rbm{layer_index}", RbmTask(network, layer_index, dataset))
        task_class = RegularizedStateTask if self._dataset_sequences else StateTask
        task = task_class(network.requires_grad_(True), dataset, ["features"])
        self._train_task("skeleton", task)
        # `--steps` gives both rounds the same step count, which leaves none for the second.
        second_round = self._schedules.get(SKELETON_SECOND_ROUND)
        if second_round and second_round.step_count > self._schedules["skeleton"].step_count:
            self._train_and_average_second_round(task)
        self._export_task_network("skeleton", task)

    def _train_and_average_second_round(self, task: StateTask) -> None:
        """Continue the first round, then set each parameter to the mean of the two rounds' results.

        The second round trains on a copy of the first round's checkpoint, so that a resumed run
        still has the weights of both.
        """
        first_weights = [parameter.detach().clone() for parameter in task.parameters()]
        second_checkpoint = self._output_directory / f"{SKELETON_SECOND_ROUND}.pt"
        if get_rank() == 0 and not second_checkpoint.exists():  # Only rank 0 has checkpoints.
            with atomic_write(second_checkpoint) as temporary_path:
                shutil.copyfile(self._output_directory / "skeleton.pt", temporary_path)
        self._train_task(SKELETON_SECOND_ROUND, task)
        with torch.no_grad():
            for parameter, first_weight in zip(task.parameters(), first_weights, strict=True):
                parameter.copy_((first_weight + parameter) / 2)

    def _fit_gaussian_model(self) -> None:
        network = self._build_network("gaussian")
        features, states = self._statistics_sample
        network.fit(features, states)
        self._export_model("gaussian", network, features[:2].numpy())

    def _train_crop_model(self) -> None:
        network = self._build_network("crops")
        task = StateTask(network, self._open_shards(RENDERED_DIRECTORY), ["crops"])
        self._train_task("crops", task)
        self._export_task_network("crops", task)

    def _train_fused_model(self) -> None:
        """Combine the two trained networks and train only their output layers: crops are scarce."""
        network = self._build_network("fused").requires_grad_(False)
        for name, scale in (("skeleton", 1.0), ("crops", FUSED_CROP_WEIGHT)):
            branch = network.get_submodule(name)
            load_weights(self._find_trained_model(name), branch)
            for parameter in branch.top.requires_grad_(True).parameters():
                parameter.data *= scale
        task = StateTask(network, self._open_shards(RENDERED_DIRECTORY), ["features", "crops"])
        self._train_task("fused", task)
        self._export_task_network("fused", task)

    def _open_shards(self, directory_name: str) -> ShardDataset:
        return ShardDataset(self._output_directory / directory_name)

    @cached_property
    def _statistics_sample(self) -> tuple[torch.Tensor, torch.Tensor]:
        """A fixed sample of (N, FEATURE_COUNT) features and their (N,) states."""
        records = self._open_shards(TIME_STEPS_DIRECTORY).sample_records(
            STATISTICS_SAMPLE_COUNT, np.random.default_rng(0)
        )
        features = torch.tensor(records["features"].astype(np.float32))
        return features, torch.tensor(records["state"].astype(int))

    def _build_network(self, name: str) -> Any:
        """Add the gestures and the state priors to the model's metadata, and build its network."""
        _, states = self._statistics_sample
        state_count = 1 + STATES_PER_GESTURE * len(self._names)
        counts = np.bincount(states, minlength=state_count) + PRIOR_PSEUDOCOUNT
        self._network_settings[name] = self._network_settings[name] | {
            "names": self._names,
            "kinds": [get_default_kind(gesture).value for gesture in self._names],
            "priors": (counts / counts.sum()).round(6).tolist(),
        }
        return super()._build_network(name)

    def _export_task_network(self, name: str, task: StateTask) -> None:
        batch = sample_calibration_batch(task, 2)
        self._export_model(name, task.network, *(batch[field] for field in task.input_fields))


def _render_shard(crop_size: int, indices: range) -> Sequence[np.ndarray]:
    return samples.render_sequences(len(indices), [4, indices.start], crop_size)


def _synthesize_shard(errors: np.ndarray, indices: range) -> Sequence[np.ndarray]:
    return [samples.synthesize_sequences(len(indices), [5, indices.start], errors)]


def _augment_shard(
    sequences: Sequence[shrec.LabeledSequence], indices: range
) -> Sequence[np.ndarray]:
    """Return one shard with a new augmentation of the whole dataset."""
    return [shrec.sample_augmented_time_steps(sequences, [6, indices.start])]
