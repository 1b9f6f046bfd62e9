"""`vv train shape`: the training stages. Views are rendered on demand, so there are no shards."""

from functools import cached_property, partial
from pathlib import Path

from recon3d.models import MODELS
from recon3d.networks.refiner import Discriminator
from recon3d.settings import ShapeTrainOptions
from recon3d.training import datasets, objects
from recon3d.training.presets import PRESETS
from recon3d.training.samples import ExampleSampler, InputMode, generate_example
from recon3d.training.task import ShapeTask
from vv_core import torch_runner
from vv_core.training.loop import get_local_rank
from vv_core.training.pipeline import TrainingPipeline, sample_calibration_batch

EXPORT_BATCH_SIZE = 2


class ShapeTrainingPipeline(TrainingPipeline):
    """Trains and exports `view.onnx` and `refiner.onnx`."""

    def __init__(self, options: ShapeTrainOptions) -> None:
        """Validate `options` and declare the stages."""
        stages = {
            "furniture": self._pack_furniture,
            "shape": self._train_supervised,
            "adversarial": self._train_adversarial,
        }
        super().__init__("shape", options, MODELS, PRESETS, stages)
        self._options = options
        self._preset = PRESETS[options.preset]
        view_settings = self._network_settings["view"] | {"attention": options.attention}
        self._network_settings["view"] = view_settings
        self._furniture_file = self._output_directory / "furniture.npz"

    def _pack_furniture(self) -> None:
        """Convert the --furniture libraries, once per machine."""
        if self._options.furniture and not self._furniture_file.exists() and get_local_rank() == 0:
            objects.pack_furniture(Path(self._options.furniture), self._furniture_file)

    def _train_supervised(self) -> None:
        """Train both networks on the ground-truth voxels."""
        task = ShapeTask(
            self._build_network("view"),
            self._build_network("refiner"),
            self._example_sampler,
            use_focal_loss=self._options.focal,
        )
        self._train_and_export("shape", task)

    def _train_adversarial(self) -> None:
        """Fine-tune both networks against a discriminator."""
        view_network = self._build_network("view")
        refiner = self._build_network("refiner")
        torch_runner.load_weights(self._find_trained_model("view"), view_network)
        torch_runner.load_weights(self._find_trained_model("refiner"), refiner)
        task = ShapeTask(
            view_network,
            refiner,
            self._example_sampler,
            use_focal_loss=self._options.focal,
            discriminator=Discriminator(self._preset.discriminator_width),
            adversarial_weight=self._preset.adversarial_weight,
        )
        self._train_and_export("adversarial", task)

    @cached_property
    def _example_sampler(self) -> ExampleSampler:
        """The source of examples: the --dataset if there is one, otherwise the simulator."""
        options = self._options
        if options.dataset:
            items = datasets.list_items(options.dataset, Path(options.data), test_split=False)
            return partial(datasets.sample_example, items)
        furniture_file = self._furniture_file if self._furniture_file.exists() else ""
        scanned_meshes = objects.read_meshes(options.meshes, held_out=False)
        furniture_meshes = objects.read_meshes(furniture_file, held_out=False)
        image_size = self._network_settings["view"]["size"] * 4 // 3  # Larger than the crop.
        input_mode = None if options.poses else InputMode.UNPOSED
        return partial(
            generate_example, scanned_meshes, furniture_meshes, image_size, input_mode=input_mode
        )

    def _train_and_export(self, stage: str, task: ShapeTask) -> None:
        """Run the schedule of `stage`, then export both of the task's networks."""
        self._train_task(stage, task)
        batch = sample_calibration_batch(task, EXPORT_BATCH_SIZE)
        images = batch["images"][:EXPORT_BATCH_SIZE]
        view_directions = batch["view_directions"][:EXPORT_BATCH_SIZE]
        self._export_model("view", task.view, images, view_directions)
        # The targets have the shape of the refiner's input logits.
        self._export_model("refiner", task.refiner, batch["targets"], batch["feature_volumes"])
