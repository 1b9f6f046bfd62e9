"""Training samples on disk: directories of memory-mapped record arrays, called shards."""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
from tqdm import tqdm

from vv_core.errors import InputError
from vv_core.files import atomic_write
from vv_core.training.loop import get_local_rank, get_local_world_size, make_data_loader

RESCAN_INTERVAL = 100  # Calls of `sample_records` between scans for new shards.

# Maps a range of item indices to one record array for each output directory.
ShardGenerator = Callable[[range], Sequence[np.ndarray]]


def write_shard(path: Path, records: np.ndarray) -> None:
    """Write an (N,) record array to `path` atomically, in `.npy` format."""
    with atomic_write(path) as temporary_path, temporary_path.open("wb") as file:
        np.save(file, records)


def check_dataset_tag(output_directory: Path, tag: str) -> None:
    """Record which dataset a run's samples come from, so that datasets are never mixed.

    Args:
        output_directory: The run's output directory.
        tag: Identifies the dataset and the sample format. It is stored in `samples.txt`.

    Raises:
        InputError: The directory already has a different tag.
    """
    tag_path = output_directory / "samples.txt"
    if tag_path.exists() and tag_path.read_text() != tag:
        raise InputError(
            f"{output_directory} contains other samples ({tag_path.read_text()!r}; "
            f"expected {tag!r}): choose a new --out directory"
        )
    with atomic_write(tag_path) as temporary_path:
        temporary_path.write_text(tag)


def generate_shards(
    directories: list[Path],
    generate: ShardGenerator,
    index_ranges: Sequence[range],
    worker_count: int,
) -> None:
    """Write the missing shards, dividing them among this machine's torchrun processes.

    Args:
        directories: One output directory for each array that `generate` returns.
        generate: Produces the record arrays of one element of `index_ranges`.
        index_ranges: The item indices of each shard.
        worker_count: The number of worker processes; 0 generates in this process.
    """
    local_rank = get_local_rank()
    paths_by_shard = [
        [directory / f"{shard_index:05}.npy" for directory in directories]
        for shard_index in range(len(index_ranges))
    ]
    missing_indices = [
        shard_index
        for shard_index in range(local_rank, len(index_ranges), get_local_world_size())
        if not all(path.exists() for path in paths_by_shard[shard_index])
    ]
    missing_ranges = [index_ranges[shard_index] for shard_index in missing_indices]
    loader = make_data_loader(missing_ranges, worker_count, collate_fn=generate)
    progress_bar = tqdm(loader, directories[0].name, disable=local_rank > 0)
    for shard_index, arrays in zip(missing_indices, progress_bar, strict=True):
        for path, records in zip(paths_by_shard[shard_index], arrays, strict=True):
            write_shard(path, records)


class ShardDataset:
    """The records in a directory of shards, including shards that are added during training."""

    def __init__(self, directory: Path) -> None:
        """Memory-map the shards in `directory`.

        Raises:
            InputError: `directory` contains no shards.
        """
        self._directory = directory
        self._shards: dict[Path, np.ndarray] = {}
        self._call_count = 0
        self._scan_directory()
        if not self._shards:
            raise InputError(f"{directory} contains no training samples")

    def __len__(self) -> int:
        """Return the number of records."""
        return sum(map(len, self._shards.values()))

    def _scan_directory(self) -> None:
        """Update the shards to those now in the directory, reusing existing memory maps."""
        self._shards = {
            path: self._shards[path] if path in self._shards else np.load(path, mmap_mode="r")
            for path in sorted(self._directory.glob("*.npy"))
        }

    def sample_records(self, count: int, rng: np.random.Generator) -> np.ndarray:
        """Return a (count,) array of records, sampled uniformly with replacement."""
        self._call_count += 1
        if self._call_count % RESCAN_INTERVAL == 0:
            self._scan_directory()
        shards = list(self._shards.values())
        sizes = np.array([len(shard) for shard in shards])
        records = np.empty(count, shards[0].dtype)
        shard_indices = rng.choice(len(shards), count, p=sizes / sizes.sum())
        for index, shard_index in enumerate(shard_indices):
            records[index] = shards[shard_index][rng.integers(sizes[shard_index])]
        return records
