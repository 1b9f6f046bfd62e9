"""Post-training int8 quantization of an OpenVINO model's convolutions."""

import platform
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

INT8_ENABLED = platform.machine() == "x86_64"  # Where int8 is much faster than floating point.
ACTIVATION_LEVEL_COUNT = 256
WEIGHT_LEVEL_COUNT = 255  # Symmetric about zero.


def quantize_convolutions(model: Any, input_ranges: Mapping[str, Sequence[float]]) -> None:
    """Insert FakeQuantize nodes before the inputs and weights of convolutions, in place.

    Args:
        model: An `openvino.Model`.
        input_ranges: The (low, high) range of each convolution's input, by the name of its weight
            tensor. Convolutions that are not listed stay in floating point.
    """
    from openvino.opset13 import fake_quantize

    for node in model.get_ordered_ops():
        if node.get_type_name() != "Convolution":
            continue
        activations, weights = node.input_values()
        for name in weights.get_names() & input_ranges.keys():
            low, high = np.array(input_ranges[name], np.float32)
            if low < 0:  # Use a signed range in which zero is exactly representable.
                high = max(high, -low)
                low = -high * np.float32(128 / 127)
            # The weights are a float16 constant followed by a cast.
            weight_values = weights.get_node().input_value(0).get_node().get_data()
            # Use only half of the int8 range: CPUs without VNNI sum pairs of products in 16 bits.
            channel_maxima = np.abs(weight_values).max((1, 2, 3), keepdims=True)
            limit = 2 * channel_maxima.astype(np.float32) + 1e-12
            quantizers = (
                fake_quantize(activations, low, high, low, high, ACTIVATION_LEVEL_COUNT),
                fake_quantize(weights, -limit, limit, -limit, limit, WEIGHT_LEVEL_COUNT),
            )
            for port, quantizer in zip(node.inputs(), quantizers, strict=True):
                port.replace_source_output(quantizer.output(0))
