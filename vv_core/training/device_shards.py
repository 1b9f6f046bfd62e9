"""Training records as tensors on the training device."""

from itertools import cycle
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from vv_core.training.shards import ShardDataset

UPLOAD_INTERVAL = 100  # Calls of `sample_tensors` between uploads.


class DeviceDataset(ShardDataset):
    """A `ShardDataset` that keeps a ring buffer of its records in GPU memory.

    New shards are uploaded as they appear. If the shards do not all fit, they take turns.
    """

    def __init__(self, directory: Path, gpu_memory_fraction: float = 0.08) -> None:
        """Open the shards in `directory`, and limit the buffer to a fraction of GPU memory."""
        super().__init__(directory)
        self._gpu_memory_fraction = gpu_memory_fraction
        self._buffers: dict[str, Tensor] = {}
        self._capacity = 0
        self._uploaded_paths: set[Path] = set()
        self._uploaded_count = 0
        self._rotation = cycle(self._shards)

    def sample_tensors(
        self, count: int, rng: np.random.Generator, device: torch.device
    ) -> dict[str, Tensor]:
        """Return each field of `count` random records, by name. uint16 becomes int16."""
        if device.type == "cpu":
            return _convert_to_tensors(self.sample_records(count, rng))
        if self._call_count % UPLOAD_INTERVAL == 0 or not self._buffers:
            self._upload_shards(device)
        self._call_count += 1
        indices = torch.randint(min(self._uploaded_count, self._capacity), (count,), device=device)
        return {name: buffer[indices] for name, buffer in self._buffers.items()}

    def _upload_shards(self, device: torch.device) -> None:
        """Upload the new shards, or else one that the ring buffer may have overwritten."""
        self._scan_directory()
        paths = [path for path in self._shards if path not in self._uploaded_paths]
        if paths:
            self._uploaded_paths.update(paths)
            self._rotation = cycle(self._shards)
        elif self._uploaded_count > self._capacity:
            paths = [next(self._rotation)]
        for path in paths:
            records = self._shards[path]
            tensors = _convert_to_tensors(records)
            if not self._buffers:
                total_bytes = torch.cuda.get_device_properties(device).total_memory
                self._capacity = int(self._gpu_memory_fraction * total_bytes / records.itemsize)
                self._buffers = {
                    name: tensor.new_empty((self._capacity, *tensor.shape[1:]), device=device)
                    for name, tensor in tensors.items()
                }
            indices = torch.arange(len(records), device=device) + self._uploaded_count
            for name, tensor in tensors.items():
                self._buffers[name][indices % self._capacity] = tensor.to(device)
            self._uploaded_count += len(records)


def _convert_to_tensors(records: np.ndarray) -> dict[str, Tensor]:
    """Split records into one tensor per field. Few torch operations support uint16."""
    fields = {name: records[name].copy() for name in records.dtype.names or ()}
    return {
        name: torch.from_numpy(values.view(np.int16) if values.dtype == np.uint16 else values)
        for name, values in fields.items()
    }


def sample_mixture(
    main: DeviceDataset,
    extra: DeviceDataset | None,
    extra_fraction: float,
    count: int,
    rng: np.random.Generator,
    device: torch.device,
) -> dict[str, Tensor]:
    """Sample `count` records, of which `extra_fraction` come from `extra` if that is given."""
    if extra is None:
        return main.sample_tensors(count, rng, device)
    extra_count = round(extra_fraction * count)
    first = main.sample_tensors(count - extra_count, rng, device)
    second = extra.sample_tensors(extra_count, rng, device)
    return {name: torch.cat([first[name], second[name]]) for name in first}
