"""The check by which `device:=auto` decides whether a network runs on CUDA."""

import time
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

MAX_RELATIVE_ERROR = 0.02  # Of each output's norm. TF32 convolutions give about 0.001.
TIMING_RUN_COUNT = 5

InferenceFunction = Callable[..., list[np.ndarray]]


class CudaVerdict(NamedTuple):
    """Whether to use CUDA, and the finding in words."""

    use_cuda: bool
    finding: str


def check_cuda(
    make_cuda_runner: Callable[[], InferenceFunction],
    run_reference: InferenceFunction,
    run_cpu: InferenceFunction,
    inputs: Sequence[np.ndarray],
) -> CudaVerdict:
    """Test that CUDA works, agrees with the CPU and is faster.

    Args:
        make_cuda_runner: Moves the network to the GPU, which can fail.
        run_reference: The network on the CPU in float32.
        run_cpu: The network as it would run without CUDA, which may be quantized.
        inputs: The network's inputs.
    """
    try:
        run_cuda = make_cuda_runner()
        outputs = run_cuda(*inputs)
    except RuntimeError as error:
        return CudaVerdict(False, f"CUDA failed: {str(error).splitlines()[0]}")
    for output, expected in zip(outputs, run_reference(*inputs), strict=True):
        relative_error = np.linalg.norm(output - expected) / max(np.linalg.norm(expected), 1.0)
        if not relative_error < MAX_RELATIVE_ERROR:
            return CudaVerdict(False, f"CUDA differs from the CPU by {relative_error:.0%}")
    cuda_ms, cpu_ms = (_measure_milliseconds(run, inputs) for run in (run_cuda, run_cpu))
    return CudaVerdict(cuda_ms < cpu_ms, f"CUDA agrees, {cuda_ms:.2f} ms against {cpu_ms:.2f} ms")


def _measure_milliseconds(run: InferenceFunction, inputs: Sequence[np.ndarray]) -> float:
    """Return the shortest of several runs, which leaves out the warm-up."""
    durations = []
    for _ in range(TIMING_RUN_COUNT):
        start_time = time.perf_counter()
        run(*inputs)
        durations.append(time.perf_counter() - start_time)
    return 1000 * min(durations)
