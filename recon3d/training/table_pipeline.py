"""`vv train objects`: the training stages of the object scanner's two networks."""

from functools import partial

import numpy as np
from tqdm import tqdm

from recon3d.networks.merger import Merger
from recon3d.scene.models import MODELS
from recon3d.settings import ObjectTrainOptions
from recon3d.training import objects
from recon3d.training.completer_task import CompleterTask
from recon3d.training.merger_task import MergerTask, collect_pairs
from recon3d.training.presets import OBJECT_PRESETS
from recon3d.training.table_samples import generate_samples
from vv_core import torch_runner
from vv_core.errors import InputError
from vv_core.training.pipeline import EXAMPLE_BATCH_SIZE, TrainingPipeline, sample_calibration_batch
from vv_core.training.shards import ShardDataset

SHARD_SIZE = 25  # Tables.


class ObjectTrainingPipeline(TrainingPipeline):
    """Trains and exports `merger.onnx` and `completer.onnx`."""

    def __init__(self, options: ObjectTrainOptions) -> None:
        """Validate `options` and declare the stages."""
        if options.dataset:
            raise InputError(f"--dataset is {options.dataset!r}; objects are only simulated")
        stages = {
            "samples": self._generate_samples,
            "merger": self._train_merger,
            "completer": self._train_completer,
        }
        super().__init__("objects", options, MODELS, OBJECT_PRESETS, stages)
        self._options = options

    def _generate_samples(self) -> None:
        """Render and scan the tables."""
        scanned_meshes = objects.read_meshes(self._options.meshes, held_out=False)
        generate = partial(generate_samples, scanned_meshes)
        self._generate_shards(["surfels", "objects"], generate, self._options.scenes, SHARD_SIZE)

    def _train_merger(self) -> None:
        """Train on pairs in a geometric order of merges, then also in the network's own order."""
        network = self._build_network("merger")
        pairs = self._collect_pairs(None)
        self._train_task("merger_geometric", MergerTask(network, pairs))
        task = MergerTask(network, np.concatenate([pairs, self._collect_pairs(network)]))
        self._train_task("merger", task)
        batch = sample_calibration_batch(task, EXAMPLE_BATCH_SIZE)
        self._export_model("merger", network, batch["features"])

    def _collect_pairs(self, network: Merger | None) -> np.ndarray:
        """Return the pairs of regions of all stored maps; see `collect_pairs`."""
        files = sorted((self._output_directory / "surfels").glob("*.npy"))
        if not files:
            raise InputError(f"{self._output_directory} contains no samples; run that stage first")
        rng = np.random.default_rng(0)
        return np.concatenate([collect_pairs(file, network, rng) for file in tqdm(files, "pairs")])

    def _train_completer(self) -> None:
        """Fine-tune the completer of --start-from, or else the pretrained shape refiner."""
        network = self._build_network("completer")
        if not self._start_directory:
            torch_runner.load_weights(MODELS.pretrained_directory / "refiner.onnx", network)
        task = CompleterTask(network, ShardDataset(self._output_directory / "objects"))
        self._train_task("completer", task)
        batch = sample_calibration_batch(task, EXAMPLE_BATCH_SIZE)
        self._export_model("completer", network, batch["guesses"], batch["feature_volumes"])
