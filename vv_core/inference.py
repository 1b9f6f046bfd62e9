"""Model inference for all nodes: torch on CUDA, OpenVINO on the CPU."""

import ctypes
import importlib.util
import json
import sys
import zlib
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from vv_core import int8
from vv_core.cuda_check import CudaVerdict, InferenceFunction, check_cuda
from vv_core.errors import InputError, validate_choice

DEVICES = ("auto", "cpu", "cuda")
FORMAT_VERSION = 1

# Keys of a model file's ONNX metadata.
SETTINGS_KEY = "vv"  # JSON: the format version and the network's constructor keywords.
RANGES_KEY = "vv_ranges"  # Optional JSON: the input range of each convolution, for int8.
CHECKSUM_KEY = "vv_crc32"  # The last entry, so its value is at the end of the file.
CHECKSUM_LENGTH = 8  # Hexadecimal digits.
CHECKSUM_ENTRY_LENGTH = 20  # Bytes at the end of the file that contain the key and the value.

NetworkFactory = Callable[..., Any]  # Builds the torch module from a model file's settings.
InputShapes = tuple[tuple[int, ...], ...]


def get_cuda_error() -> str | None:
    """Return why CUDA is unavailable, or None. Imports torch only if a driver is installed."""
    try:
        ctypes.CDLL("libcuda.so.1")
    except OSError:
        return "no NVIDIA driver is installed"
    if not all(importlib.util.find_spec(name) for name in ("torch", "onnx")):
        return "torch or onnx is not installed (pip install torch onnx)"
    import torch

    return None if torch.cuda.is_available() else "torch finds no GPU, or is a CPU-only build"


def resolve_device(device: str) -> str:
    """Resolve "auto", "cpu" or "cuda" to "cpu" or "cuda".

    Raises:
        InputError: `device` is unknown, or is "cuda" while CUDA is unavailable.
    """
    if validate_choice("device", device, DEVICES) == "cpu":
        return device
    cuda_error = get_cuda_error()
    if cuda_error and device == "cuda":
        raise InputError(f"device is cuda, but {cuda_error}; use device auto or cpu")
    return "cpu" if cuda_error else "cuda"


@cache
def _get_openvino_core() -> Any:
    """Import OpenVINO and return the process's `Core`."""
    # OpenVINO imports its model converter, which sends telemetry. The None entry makes that import
    # fail, which the runtime tolerates.
    sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
    import openvino

    return openvino.Core()


class Runtime:
    """The device and backend on which networks run.

    Attributes:
        device: "cpu" or "cuda".
        threads: Number of CPU threads per network.
        torch_device: The torch device, or None if the backend is OpenVINO.
        verdicts: With device "auto" and a GPU, each network's check at its first call, by model
            name. A network that fails it runs on the CPU. Otherwise None.
    """

    def __init__(self, device: str = "auto", threads: int = 1, *, eager: bool = False) -> None:
        """Select the device and the backend.

        Args:
            device: "auto", "cpu" or "cuda".
            threads: Number of CPU threads per network.
            eager: Use torch on the CPU too, to test or benchmark that backend.

        Raises:
            InputError: `threads` is below 1, or `device` is unknown or unavailable.
        """
        if threads < 1:
            raise InputError(f"threads is {threads}; it must be at least 1")
        self.device = resolve_device(device)
        self.threads = threads
        self.torch_device = self.device if eager or self.device == "cuda" else None
        self.verdicts: dict[str, CudaVerdict] | None = None
        if device == "auto" and self.device == "cuda":
            self.verdicts = {}

    def __str__(self) -> str:
        """Describe the device and the backend, for logs."""
        if self.device == "cuda":
            import torch

            findings = [
                f"; {name} on {'cuda' if verdict.use_cuda else 'cpu'}: {verdict.finding}"
                for name, verdict in list((self.verdicts or {}).items())
            ]
            return f"cuda (torch, {torch.cuda.get_device_name()}{''.join(findings)})"
        backend = "torch"
        if self.torch_device is None:
            precision = _get_openvino_core().get_property("CPU", "INFERENCE_PRECISION_HINT")
            int8_prefix = "int8/" if int8.INT8_ENABLED else ""
            backend = f"OpenVINO {int8_prefix}{precision.get_type_name()}"
        unit = "threads" if self.threads > 1 else "thread"
        return f"cpu ({backend}, {self.threads} {unit})"


def compute_checksum(data: bytes) -> bytes:
    """Return the expected last CHECKSUM_LENGTH bytes of a model file: the CRC-32 of the rest."""
    return b"%08x" % zlib.crc32(data[:-CHECKSUM_LENGTH])


def _verify_checksum(path: Path) -> None:
    """Raise InputError if the file has a checksum that does not match its contents."""
    data = path.read_bytes()
    has_checksum = CHECKSUM_KEY.encode() in data[-CHECKSUM_ENTRY_LENGTH:]
    if has_checksum and data[-CHECKSUM_LENGTH:] != compute_checksum(data):
        raise InputError(f"{path} is corrupt: its checksum does not match")


class Network:
    """A loaded model file. Call it with the input arrays to get the output arrays.

    Attributes:
        settings: The constructor keywords of the torch module, from the file's metadata.
        torch_device: The device on which torch runs this network, or None for OpenVINO. With
            device "auto" it is final only after the first call.
    """

    def __init__(self, path: Path, runtime: Runtime, build_network: NetworkFactory) -> None:
        """Load a model file.

        Args:
            path: An ONNX file written by `vv train`.
            runtime: The device and backend.
            build_network: Builds the torch module from `settings`. Not called for OpenVINO.

        Raises:
            InputError: The file is missing or corrupt, or has an unsupported format version.
        """
        if not path.is_file():
            raise InputError(f"the model file {path} does not exist")
        _verify_checksum(path)
        try:
            self._model = _get_openvino_core().read_model(path)
            self.settings = self._read_metadata(SETTINGS_KEY)
        except (RuntimeError, ValueError) as error:
            raise InputError(f"{path} is corrupt, or was not written by `vv train`") from error
        version = self.settings.pop("version")
        if version != FORMAT_VERSION:
            raise InputError(
                f"{path} has format version {version}, which needs a newer release; "
                f"expected {FORMAT_VERSION}"
            )
        self._compile_options: dict[str, Any] = {
            "INFERENCE_NUM_THREADS": runtime.threads,
            "ENABLE_CPU_PINNING": False,
        }
        if int8.INT8_ENABLED and self._model.has_rt_info(["framework", RANGES_KEY]):
            int8.quantize_convolutions(self._model, self._read_metadata(RANGES_KEY))
            self._compile_options["INFERENCE_PRECISION_HINT"] = "f32"  # For unquantized layers.
        self._runner_by_shapes: dict[InputShapes, InferenceFunction] = {}
        self._path = path
        self._runtime = runtime
        self._build_network = build_network
        self._is_check_pending = runtime.verdicts is not None
        self.torch_device = runtime.torch_device
        self._get_torch_runner = cache(self._make_torch_runner)
        if self.torch_device and not self._is_check_pending:
            self._get_torch_runner(self.torch_device)  # Report an unusable file now.

    def __call__(self, *inputs: Any) -> list[np.ndarray]:
        """Run inference. The first call with each set of input shapes compiles the model.

        Args:
            *inputs: The inputs in order, as arrays or, on the torch backend, device tensors.

        Returns:
            The outputs in order. Later calls do not overwrite them.
        """
        if self._is_check_pending:
            self._choose_device(inputs)
        if self.torch_device:
            return self._get_torch_runner(self.torch_device)(*inputs)
        return self._run_openvino(*inputs)

    def _choose_device(self, inputs: tuple[np.ndarray, ...]) -> None:
        """Keep CUDA only if it passes `check_cuda`, and record the verdict in the runtime."""
        assert self._runtime.verdicts is not None
        make_cuda_runner = partial(self._get_torch_runner, "cuda")
        verdict = check_cuda(
            make_cuda_runner, self._make_torch_runner("cpu"), self._run_openvino, inputs
        )
        self._runtime.verdicts[self._path.stem] = verdict
        self._is_check_pending = False
        if not verdict.use_cuda:
            self.torch_device = None
            self._get_torch_runner.cache_clear()

    def _make_torch_runner(self, device: str) -> InferenceFunction:
        """Load the torch module onto `device`."""
        from vv_core import torch_runner

        network = torch_runner.load_weights(self._path, self._build_network(**self.settings))
        return torch_runner.make_runner(network, device, self._runtime.threads)

    def _run_openvino(self, *inputs: np.ndarray) -> list[np.ndarray]:
        """Run on the CPU."""
        shapes = tuple(array.shape for array in inputs)
        if shapes not in self._runner_by_shapes:
            self._runner_by_shapes[shapes] = self._compile_model(shapes)
        return self._runner_by_shapes[shapes](*inputs)

    def _read_metadata(self, key: str) -> Any:
        """Parse a JSON entry of the ONNX metadata."""
        return json.loads(self._model.get_rt_info(["framework", key]).astype(str))

    def _compile_model(self, shapes: InputShapes) -> InferenceFunction:
        """Compile the model with OpenVINO for static input shapes."""
        model = self._model.clone()
        model.reshape({index: list(shape) for index, shape in enumerate(shapes)})
        compiled_model = _get_openvino_core().compile_model(model, "CPU", self._compile_options)
        request = compiled_model.create_infer_request()
        input_buffers = [tensor.data for tensor in request.input_tensors]
        output_buffers = [tensor.data for tensor in request.output_tensors]

        def run_inference(*inputs: np.ndarray) -> list[np.ndarray]:
            for buffer, array in zip(input_buffers, inputs, strict=True):
                buffer[...] = array
            request.infer(share_outputs=True)
            return [buffer.copy() for buffer in output_buffers]

        return run_inference
