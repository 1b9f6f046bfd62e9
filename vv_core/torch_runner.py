"""Load a model file into a torch module, and run inference with it."""

import threading
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from vv_core.errors import InputError

# Suffixes of the names under which a model file stores compressed tensors.
FLOAT16_SUFFIX = ":half"
INT8_SUFFIX = ":int8"
INT8_SCALE_SUFFIX = ":step"  # The scale of each slice along an int8 tensor's first axis.

_CAPTURE_LOCK = threading.Lock()  # Nodes that share a process run in threads of their own.


def load_weights(
    path: Path, network: torch.nn.Module, skip_prefixes: tuple[str, ...] = ()
) -> torch.nn.Module:
    """Load a model file's tensors into a module, matching them to its `state_dict` keys.

    Args:
        path: An ONNX file written by `vv train`.
        network: The module, which is modified in place.
        skip_prefixes: Tensors whose names start with one of these keep their current values.

    Returns:
        `network`, in evaluation mode.

    Raises:
        InputError: A tensor is missing from the file or has a different shape.
    """
    tensors = _read_tensors(path)
    current_state = network.state_dict()
    tensors |= {
        name: tensor
        for name, tensor in current_state.items()
        if name.endswith("num_batches_tracked") or name.startswith(skip_prefixes)
    }
    try:
        network.load_state_dict({name: tensors[name] for name in current_state})
    except (KeyError, RuntimeError) as error:
        raise InputError(
            f"{path} contains a network of a different architecture or size"
        ) from error
    return network.eval()


def _read_tensors(path: Path) -> dict[str, torch.Tensor]:
    """Read a model file's tensors by their torch names, dequantizing those stored as int8."""
    tensors = {
        tensor.name.removesuffix(FLOAT16_SUFFIX): torch.tensor(numpy_helper.to_array(tensor))
        for tensor in onnx.load(path).graph.initializer
    }
    int8_names = [name.removesuffix(INT8_SUFFIX) for name in tensors if name.endswith(INT8_SUFFIX)]
    for name in int8_names:
        quantized = tensors[name + INT8_SUFFIX]
        scales = tensors[name + INT8_SCALE_SUFFIX]
        tensors[name] = (quantized.movedim(0, -1) * scales).movedim(-1, 0)
    return tensors


def make_device_function(function: Callable[..., Tensor], device: str) -> Callable[..., Tensor]:
    """Wrap a function of tensors so that it takes arrays too, and runs on `device`.

    On CUDA, each set of input shapes is captured once as a CUDA graph and then replayed, because
    launching the kernels one by one takes longer than running them. The result is then valid only
    until the next call with those shapes.
    """
    graphs: dict[tuple[torch.Size, ...], tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]] = {}

    def capture_graph(inputs: list[Tensor]) -> tuple[torch.cuda.CUDAGraph, list[Tensor], Tensor]:
        buffers = [tensor.to(device, copy=True) for tensor in inputs]
        graph = torch.cuda.CUDAGraph()
        with _CAPTURE_LOCK:
            # Libraries initialize on their first call, which cannot be captured.
            function(*buffers)
            with torch.cuda.graph(graph, capture_error_mode="thread_local"):
                output = function(*buffers)
        return graph, buffers, output

    @torch.inference_mode()
    def run_function(*arrays: np.ndarray | Tensor) -> Tensor:
        inputs = [torch.as_tensor(array) for array in arrays]
        if device == "cpu":
            return function(*inputs)
        shapes = tuple(tensor.shape for tensor in inputs)
        if shapes not in graphs:
            graphs[shapes] = capture_graph(inputs)
        graph, buffers, output = graphs[shapes]
        for buffer, tensor in zip(buffers, inputs, strict=True):
            buffer.copy_(tensor, non_blocking=True)
        graph.replay()
        return output

    return run_function


def make_runner(
    network: torch.nn.Module, device: str, thread_count: int
) -> Callable[..., list[np.ndarray]]:
    """Prepare a module for inference on a device, and return its inference function.

    Args:
        network: A module in evaluation mode that returns a tuple of float tensors. It is modified.
        device: The torch device.
        thread_count: Number of torch CPU threads. This applies to the whole process.

    Returns:
        A function from input arrays or tensors to a list of output arrays.
    """
    torch.set_num_threads(thread_count)
    _fold_batch_norms(network)
    network.to(device)
    output_shapes: dict[tuple[tuple[int, ...], ...], list[torch.Size]] = {}

    def concatenate_outputs(*inputs: Tensor) -> Tensor:
        outputs = network(*inputs)
        input_shapes = tuple(tuple(tensor.shape) for tensor in inputs)
        output_shapes[input_shapes] = [output.shape for output in outputs]
        return torch.cat([output.flatten() for output in outputs])  # One copy to the host.

    run_network = make_device_function(concatenate_outputs, device)

    def run_inference(*inputs: np.ndarray | Tensor) -> list[np.ndarray]:
        values = run_network(*inputs).cpu().numpy()
        outputs = []
        for shape in output_shapes[tuple(tuple(array.shape) for array in inputs)]:
            outputs.append(values[: shape.numel()].reshape(shape))
            values = values[shape.numel() :]
        return outputs

    return run_inference


def _fold_batch_norms(network: nn.Module) -> None:
    """Merge each batch norm that follows a convolution in a sequence into that convolution."""
    for sequence in [layer for layer in network.modules() if isinstance(layer, nn.Sequential)]:
        for index in range(len(sequence) - 1):
            convolution, norm = sequence[index], sequence[index + 1]
            if isinstance(convolution, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                sequence[index] = fuse_conv_bn_eval(convolution, norm)
                sequence[index + 1] = nn.Identity()
