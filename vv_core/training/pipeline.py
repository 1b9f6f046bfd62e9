"""The base class of training pipelines: resumable stages that share an output directory."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from vv_core import detector_network, torch_runner
from vv_core.errors import InputError, validate_choice
from vv_core.inference import resolve_device
from vv_core.models import ModelRegistry
from vv_core.training import loop
from vv_core.training.detector_frames import DetectionTarget
from vv_core.training.detector_task import DetectorTask
from vv_core.training.device_shards import DeviceDataset
from vv_core.training.export import export_model
from vv_core.training.options import TrainOptions
from vv_core.training.shards import ShardGenerator, generate_shards

SHARD_SIZE = 2000  # Scenes or images per shard.
EXAMPLE_BATCH_SIZE = 2  # For tracing. The exporter would treat a batch size of 1 as constant.

# The function of each stage by its public name, in execution order.
StageTable = Mapping[str, Callable[[], None]]


@dataclass(frozen=True, kw_only=True)
class Preset:
    """A named training configuration.

    Attributes:
        networks: The constructor keywords of each model, by model name.
        schedules: The schedule of each training stage, by checkpoint name.
    """

    networks: dict[str, dict[str, Any]]
    schedules: dict[str, loop.Schedule]


class TrainingPipeline:
    """Runs a method's training stages. A subclass passes its stage table to the constructor."""

    def __init__(
        self,
        method_name: str,
        options: TrainOptions,
        models: ModelRegistry,
        presets: Mapping[str, Preset],
        stages: StageTable,
    ) -> None:
        """Validate the options and select the stages.

        Args:
            method_name: The method's name in `vv train`, which names the default output directory.
            options: The command-line options.
            models: The method's models.
            presets: The available presets, by name.
            stages: The stages that apply to these options. `options.stages` selects among them.

        Raises:
            InputError: The preset, the device or a stage is invalid, or only one of `dataset` and
                `data` is set.
        """
        self._output_directory = Path(options.out or f"runs/{method_name}")
        self._weights_directory = self._output_directory / "weights"
        self._models = models
        preset = presets[validate_choice("preset", options.preset, presets)]
        self._network_settings = dict(preset.networks)
        self._schedules = {
            stage: replace(
                schedule,
                step_count=options.steps or schedule.step_count,
                batch_size=options.batch or schedule.batch_size,
                learning_rate=options.rate or schedule.learning_rate,
            )
            for stage, schedule in preset.schedules.items()
        }
        self._device = resolve_device(options.device)
        self._worker_count = options.workers
        self._start_directory: Path | None = None
        if options.start_from == "shipped":
            self._start_directory = models.pretrained_directory
        elif options.start_from:
            self._start_directory = Path(options.start_from).expanduser()
        if bool(options.dataset) != bool(options.data):
            raise InputError(
                f"--dataset is {options.dataset!r} and --data is {options.data!r}; "
                "set both or neither"
            )
        requested_stages = [
            validate_choice("stage", name, stages) for name in options.stages.split(",") if name
        ]
        self._stages = {
            name: run_stage
            for name, run_stage in stages.items()
            if not requested_stages or name in requested_stages
        }

    def run(self) -> Path:
        """Run the selected stages in the table's order, and return the weights directory."""
        torch.manual_seed(0)
        with loop.join_process_group(self._device):
            for run_stage in self._stages.values():
                run_stage()
                loop.synchronize_ranks()
        return self._weights_directory

    def _generate_shards(
        self,
        directory_names: list[str],
        generate: ShardGenerator,
        item_count: int,
        shard_size: int = SHARD_SIZE,
    ) -> None:
        """Generate the shards that are missing from the output directory.

        Args:
            directory_names: One subdirectory for each array that `generate` returns.
            generate: Produces the record arrays of one range of item indices.
            item_count: The total number of items, such as scenes or images.
            shard_size: The number of items per shard.
        """
        index_ranges = [
            range(start, min(start + shard_size, item_count))
            for start in range(0, item_count, shard_size)
        ]
        directories = [self._output_directory / name for name in directory_names]
        generate_shards(directories, generate, index_ranges, self._worker_count)

    def _build_network(self, name: str) -> Any:
        """Build the torch module of model `name`, with the weights of `--start-from` if set."""
        network = self._models.build_network(name, **self._network_settings[name])
        if self._start_directory:
            torch_runner.load_weights(self._start_directory / f"{name}.onnx", network)
        return network

    def _find_trained_model(self, name: str) -> Path:
        """Return the file of model `name` from an earlier stage, or else from `--start-from`."""
        for directory in (self._weights_directory, self._start_directory):
            if directory and (directory / f"{name}.onnx").exists():
                return directory / f"{name}.onnx"
        raise InputError(f"this stage needs {name}.onnx from an earlier stage or from --start-from")

    def _train_task(self, stage: str, task: loop.Task) -> int:
        """Train with the schedule and the checkpoint named `stage`; return the steps run."""
        return loop.train_task(
            task,
            self._schedules[stage],
            self._output_directory / f"{stage}.pt",
            device=self._device,
            worker_count=self._worker_count,
        )

    def _export_model(
        self,
        name: str,
        network: torch.nn.Module,
        *inputs: np.ndarray,
        calibrate_int8: bool = False,
        store_int8: bool = False,
        dynamic_axes: Sequence[int] = (0,),
    ) -> None:
        """Write a model to the weights directory, from one process per machine.

        Args:
            name: The model's name.
            network: The trained module.
            *inputs: An example batch for each input of the module.
            calibrate_int8: Enable int8 inference. `inputs` must be one representative batch.
            store_int8: Store large tensors as int8 instead of float16.
            dynamic_axes: The axes of each input whose size may vary at inference.
        """
        if loop.get_local_rank() != 0:
            return
        example_inputs = tuple(map(torch.from_numpy, inputs))
        calibration_batch = None
        if calibrate_int8:
            calibration_batch = example_inputs[0]
            example_inputs = (calibration_batch[:EXAMPLE_BATCH_SIZE],)
        export_model(
            network,
            self._network_settings[name],
            example_inputs,
            self._weights_directory / f"{name}.onnx",
            calibration_batch,
            store_int8=store_int8,
            dynamic_axes=dynamic_axes,
        )

    def _train_and_export_detector(self, model_name: str, target: DetectionTarget) -> None:
        """Run the `finder` stage: train a `DetectorNet` on the `frames` shards and export it."""
        network = self._build_network(model_name)
        task = DetectorTask(network, DeviceDataset(self._output_directory / "frames"), target)
        self._train_task("finder", task)
        self._export_model(
            model_name,
            network,
            sample_calibration_batch(task)["depth"],
            calibrate_int8=True,
            dynamic_axes=detector_network.DYNAMIC_AXES,
        )


def sample_calibration_batch(task: loop.Task, batch_size: int = 128) -> dict[str, np.ndarray]:
    """Sample a batch of `task` with a fixed seed, for int8 calibration or for tracing."""
    return task.sample_batch(batch_size, np.random.default_rng(0))
