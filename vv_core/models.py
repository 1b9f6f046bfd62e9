"""The registry that maps a method's model names to ONNX files and torch classes."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from vv_core.inference import Network, Runtime


@dataclass(frozen=True)
class ModelRegistry:
    """The models of one method.

    Attributes:
        pretrained_directory: The directory of the pretrained `NAME.onnx` files.
        class_paths: The `module:Class` of each model's torch module, by model name. These are
            strings so that CPU inference does not import torch.
    """

    pretrained_directory: Path
    class_paths: Mapping[str, str]

    def build_network(self, name: str, **settings: Any) -> Any:
        """Build the untrained torch module of model `name`, with constructor `settings`."""
        return resolve_name(self.class_paths[name])(**settings)

    def load_network(self, name: str, weights_directory: str, runtime: Runtime) -> Network:
        """Load a model for inference.

        Args:
            name: The model's name, which is its file name without `.onnx`.
            weights_directory: The directory of the file. Empty selects the pretrained model.
            runtime: The device and backend.

        Raises:
            InputError: The file is missing or invalid.
        """
        if weights_directory:
            directory = Path(weights_directory).expanduser()
        else:
            directory = self.pretrained_directory
        return Network(directory / f"{name}.onnx", runtime, partial(self.build_network, name))
