"""Replay a whole training step as one CUDA graph.

The networks are so small that launching their kernels from Python takes several times longer than
running them.
"""

from collections.abc import Callable

import torch
from torch import Tensor

EAGER_STEP_COUNT = 3  # Steps before the capture, which compile kernels and allocate state.

Scalars = dict[str, Tensor]
TrainingStep = Callable[[dict[str, Tensor], float | Tensor], Scalars]


class GraphedStep:
    """Wraps a function of a batch and a learning rate. Shapes must not change between calls."""

    def __init__(self, run_step: TrainingStep) -> None:
        """Wrap `run_step`, which must not synchronize with the GPU."""
        self._run_step = run_step
        self._learning_rate = torch.zeros((), device="cuda")
        self._stream = torch.cuda.Stream()
        self._graph = torch.cuda.CUDAGraph()
        self._batch: dict[str, Tensor] = {}
        self._scalars: Scalars = {}
        self._call_count = 0

    def __call__(self, batch: dict[str, Tensor], learning_rate: float | Tensor) -> Scalars:
        """Run one step on CUDA tensors, and return its scalars."""
        self._call_count += 1
        self._learning_rate.fill_(learning_rate)
        if self._call_count <= EAGER_STEP_COUNT:
            # Autograd must not have used the default stream when the graph is captured.
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                scalars = self._run_step(batch, self._learning_rate)
            torch.cuda.synchronize()
            return scalars
        if not self._batch:
            self._batch = batch
            with torch.cuda.graph(self._graph, stream=self._stream):
                self._scalars = self._run_step(batch, self._learning_rate)
        for name, value in batch.items():
            self._batch[name].copy_(value)
        self._graph.replay()
        return {name: value.clone() for name, value in self._scalars.items()}
