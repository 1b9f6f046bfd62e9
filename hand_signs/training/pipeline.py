"""`vv train signs`: simulate signs, train the detector, mine negatives, train the classifier."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.torch import load_file

from hand_signs.anchors import AnchorSizes, cluster_anchors
from hand_signs.boxes import get_sizes
from hand_signs.models import MODELS
from hand_signs.settings import SignTrainOptions
from hand_signs.training.classifier_task import BinaryEncoderTask, ClassifierTask
from hand_signs.training.dataset import read_dataset
from hand_signs.training.detector_task import DetectorTask, compute_detector_scale
from hand_signs.training.presets import PRESETS
from hand_signs.training.roi_sampler import RoiSampler
from hand_signs.training.samples import generate_simulated_signs, mine_hard_negatives
from vv_core.errors import InputError
from vv_core.inference import Runtime
from vv_core.torch_runner import load_weights
from vv_core.training.pipeline import TrainingPipeline, sample_calibration_batch
from vv_core.training.shards import ShardDataset, check_dataset_tag
from vv_sim.signing import DISTRACTOR_SIGNS, IDLE, SIGNS

FINE_TUNING_STEP_COUNT = 1500  # per stage, by default, for a dataset in YOLO format
SIMULATED_SHARD_SIZE = 500  # images
MAX_ANCHOR_IMAGE_COUNT = 2000  # images whose boxes are clustered into anchors
ANCHOR_JITTER_COUNT = 6  # randomly scaled copies of each of those boxes
EXPORT_BATCH_SIZE = 2

# Shard directories of a run.
SIMULATED_DIRECTORY = "signers"
HARD_NEGATIVE_DIRECTORY = "mistakes"
# Prefixes of tensor names in model files.
BINARY_ENCODER_PREFIX = "texture"
CLASS_HEAD_PREFIX = "top"


class SignTrainingPipeline(TrainingPipeline):
    """The training stages of the sign models."""

    def __init__(self, options: SignTrainOptions) -> None:
        """Validate `options` and read the annotations.

        Raises:
            InputError: An option or the dataset is invalid, or the output directory belongs to
                a run with other classes.
        """
        if not options.data:
            raise InputError("--data is required; it must be a directory of labeled images")
        if options.dataset == "yolo" and not (options.start_from or options.backbone):
            steps = options.steps or FINE_TUNING_STEP_COUNT
            options = replace(options, start_from="shipped", steps=steps)
        stages = {
            "samples": self._generate_simulated_signs,
            "texture": self._train_binary_encoder,
            "detector": self._train_detector,
            "mistakes": self._mine_hard_negatives,
            "look": self._train_classifier,
        }
        super().__init__("signs", options, MODELS, PRESETS, stages)
        self._options = options
        self._uses_binary_encoder = self._network_settings["look"]["one_bit"]
        self._dataset = read_dataset(options.dataset, Path(options.data), held_out=False)

        # For a user's dataset only idle hands are simulated, because a simulated sign could be
        # one of the user's signs under another name. Repeated labels are sampled more often.
        self._simulated_labels = [IDLE]
        if options.dataset == "hagrid":
            self._simulated_labels += [*SIGNS, *DISTRACTOR_SIGNS, *DISTRACTOR_SIGNS, IDLE]
        files = self._dataset.files + self._dataset.crops
        labels = {label for file in files for label in file.labels} | set(self._simulated_labels)
        self._other_class_names = sorted(labels - {"", *self._dataset.sign_names})
        check_dataset_tag(self._output_directory, f"signs {self._dataset.sign_names}")

    def _generate_simulated_signs(self) -> None:
        """Run the stage `samples`."""
        generate = partial(generate_simulated_signs, self._dataset.files, self._simulated_labels)
        self._generate_shards(
            [SIMULATED_DIRECTORY], generate, self._options.scenes, SIMULATED_SHARD_SIZE
        )

    def _train_binary_encoder(self) -> None:
        """Run the stage `texture`, if the preset uses the binary encoder."""
        if not self._uses_binary_encoder:
            return
        network = MODELS.build_network("texture")
        sampler = RoiSampler(self._dataset, self._open_shards(SIMULATED_DIRECTORY), None)
        task = BinaryEncoderTask(network, sampler)
        self._train_task("texture", task)
        example = sample_calibration_batch(task, EXPORT_BATCH_SIZE)["image"]
        self._export_model("texture", network, example)

    def _train_detector(self) -> None:
        """Run the stage `detector`."""
        anchor_sizes = self._compute_anchor_sizes()
        network = self._build_sign_network(
            "detector", anchors=[list(size) for size in anchor_sizes]
        )
        simulated_signs = self._open_shards(SIMULATED_DIRECTORY)
        task = DetectorTask(network, anchor_sizes, self._dataset, simulated_signs)
        self._train_task("detector", task)
        example = sample_calibration_batch(task, EXPORT_BATCH_SIZE)["rgb"]
        self._export_model("detector", network, example, store_int8=True, dynamic_axes=(0, 1, 2))

    def _mine_hard_negatives(self) -> None:
        """Run the stage `mistakes`."""
        weights_directory = str(self._find_trained_model("detector").parent)
        generate = partial(mine_hard_negatives, self._dataset.files, weights_directory)
        self._generate_shards([HARD_NEGATIVE_DIRECTORY], generate, 2 * self._options.scenes)

    def _train_classifier(self) -> None:
        """Run the stage `look`."""
        hard_negatives = self._open_shards(HARD_NEGATIVE_DIRECTORY)
        sampler = RoiSampler(
            self._dataset,
            self._open_shards(SIMULATED_DIRECTORY),
            hard_negatives if len(hard_negatives) else None,
        )
        network = self._build_sign_network("look", others=self._other_class_names)
        task = ClassifierTask(network, sampler, self._dataset.sign_names + self._other_class_names)
        self._train_task("look", task)
        example = sample_calibration_batch(task, EXPORT_BATCH_SIZE)["rgb"]
        self._export_model("look", network, example, store_int8=True)

    def _open_shards(self, directory_name: str) -> ShardDataset:
        """Open one of this run's shard directories."""
        return ShardDataset(self._output_directory / directory_name)

    def _compute_anchor_sizes(self) -> AnchorSizes:
        """Cluster the box sizes of the dataset at the detector's scale, with scale jitter."""
        files = self._dataset.files
        step = len(files) // MAX_ANCHOR_IMAGE_COUNT + 1
        images = [file.load_image() for file in files[::step]]
        image_box_sizes = [
            get_sizes(image.boxes) * compute_detector_scale(image) for image in images
        ]
        box_sizes = np.concatenate(image_box_sizes * ANCHOR_JITTER_COUNT)
        log_scales = np.random.default_rng(0).normal(0.1, 0.27, (len(box_sizes), 1))
        return cluster_anchors(box_sizes * np.exp(log_scales))

    def _build_sign_network(self, name: str, **extra_settings: Any) -> Any:
        """Build and initialize a network. Its class head stays random if the classes changed."""
        settings = {
            **self._network_settings[name],
            "names": self._dataset.sign_names,
            **extra_settings,
        }
        self._network_settings[name] = settings
        network = MODELS.build_network(name, **settings)
        if self._start_directory:
            pretrained = MODELS.load_network(name, str(self._start_directory), Runtime("cpu"))
            skip_prefixes: tuple[str, ...] = (BINARY_ENCODER_PREFIX,)
            if any(
                pretrained.settings.get(key) != settings.get(key) for key in ("names", "others")
            ):
                skip_prefixes += (CLASS_HEAD_PREFIX,)
            load_weights(self._start_directory / f"{name}.onnx", network, skip_prefixes)
        elif self._options.backbone:
            network.load_pruned_weights(load_file(self._options.backbone))
        if self._uses_binary_encoder:
            load_weights(self._find_trained_model("texture"), network.texture)
        return network
