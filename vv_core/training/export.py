"""Export a trained network as an ONNX model file."""

import json
import logging
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from vv_core.files import atomic_write
from vv_core.inference import (
    CHECKSUM_KEY,
    CHECKSUM_LENGTH,
    FORMAT_VERSION,
    RANGES_KEY,
    SETTINGS_KEY,
    compute_checksum,
)
from vv_core.torch_runner import FLOAT16_SUFFIX, INT8_SCALE_SUFFIX, INT8_SUFFIX

OUTLIER_FRACTION = 1e-5  # Of the activations, excluded at each end of a calibrated range.
MAX_UNQUANTIZED_ROW_SIZE = 20  # Tensors with rows this short stay float16, even with `store_int8`.


@torch.inference_mode()
def calibrate_input_ranges(
    network: torch.nn.Module, calibration_batch: torch.Tensor
) -> dict[str, list[float]]:
    """Measure the input range of each 2D convolution, for int8 inference.

    Args:
        network: A module with one input, on the CPU.
        calibration_batch: A batch of representative inputs.

    Returns:
        Each [low, high] range, which includes zero, by the name of the convolution's weight.
    """
    ranges = {}

    def record_range(name: str, _: torch.nn.Module, inputs: tuple[torch.Tensor]) -> None:
        quantiles = [OUTLIER_FRACTION, 1 - OUTLIER_FRACTION]
        low, high = np.quantile(inputs[0].numpy(), quantiles).tolist()
        ranges[f"{name}.weight"] = [round(min(low, 0), 4), round(max(high, 1e-3), 4)]

    with ExitStack() as hooks:
        for name, layer in network.named_modules():
            if isinstance(layer, torch.nn.Conv2d):
                hooks.enter_context(layer.register_forward_pre_hook(partial(record_range, name)))
        network.eval()(calibration_batch)
    return ranges


def _compress_initializer(
    graph: onnx.GraphProto, tensor: onnx.TensorProto, *, store_int8: bool
) -> None:
    """Store a tensor as float16 or int8, and add a node that restores it under its own name."""
    values = numpy_helper.to_array(tensor)
    name = tensor.name
    min_ndim = 1 if store_int8 else 2
    if values.dtype != np.float32 or values.ndim < min_ndim:
        return
    if np.abs(values).max() > np.finfo(np.float16).max:  # For example, a variance of raw pixels.
        return
    if store_int8 and values[0].size > MAX_UNQUANTIZED_ROW_SIZE:
        rows = values.reshape(len(values), -1)
        scales = np.abs(rows).max(1) / 127 + 1e-12
        quantized = np.rint(rows / scales[:, None]).astype(np.int8).reshape(values.shape)
        scale_name = name + INT8_SCALE_SUFFIX
        tensor.CopyFrom(numpy_helper.from_array(quantized, name + INT8_SUFFIX))
        graph.initializer.append(numpy_helper.from_array(scales, scale_name))
        node = helper.make_node("DequantizeLinear", [tensor.name, scale_name], [name], axis=0)
    else:
        tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), name + FLOAT16_SUFFIX))
        node = helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT)
    graph.node.insert(0, node)


def export_model(
    network: torch.nn.Module,
    settings: dict[str, Any],
    example_inputs: tuple[torch.Tensor, ...],
    path: Path,
    calibration_batch: torch.Tensor | None = None,
    *,
    store_int8: bool,
    dynamic_axes: Sequence[int],
) -> None:
    """Write a model file.

    Tensors keep their torch names and no constants are folded, so the file can also be loaded back
    into the torch module.

    Args:
        network: The trained module, on the CPU.
        settings: The module's constructor keywords, which are stored as metadata.
        example_inputs: One tensor for each input, for tracing.
        path: The output file.
        calibration_batch: Representative inputs. If given, the file supports int8 inference.
        store_int8: Store large tensors as int8 instead of float16, which halves the file size.
        dynamic_axes: The axes of each input whose size may vary at inference.
    """
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    dynamic_shapes = [dict.fromkeys(dynamic_axes, torch.export.Dim.AUTO) for _ in example_inputs]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            network.eval(),
            example_inputs,
            dynamic_shapes=dynamic_shapes,
            optimize=False,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    graph = model.graph
    del graph.value_info[:]
    # The exporter's metadata contains stack traces with the training machine's paths.
    for proto in (graph, *graph.node, *graph.initializer, *graph.input, *graph.output):
        del proto.metadata_props[:]
    for tensor in list(graph.initializer):
        _compress_initializer(graph, tensor, store_int8=store_int8)
    for node in graph.node:
        node.ClearField("name")
    metadata = {SETTINGS_KEY: json.dumps({"version": FORMAT_VERSION, **settings})}
    if calibration_batch is not None:
        metadata[RANGES_KEY] = json.dumps(calibrate_input_ranges(network, calibration_batch))
    metadata[CHECKSUM_KEY] = "0" * CHECKSUM_LENGTH  # A placeholder, replaced below.
    helper.set_model_props(model, metadata)
    data = model.SerializeToString()
    with atomic_write(path) as temporary_path:
        temporary_path.write_bytes(data[:-CHECKSUM_LENGTH] + compute_checksum(data))
