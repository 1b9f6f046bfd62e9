"""The shared training loop: resumable, on CPU or CUDA, in one process or under torchrun."""

import json
import os
import time
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor, distributed, nn
from torch.utils.data import DataLoader, Dataset
from tqdm import tqdm

from vv_core.errors import InputError
from vv_core.files import atomic_write
from vv_core.training.cuda_graph import GraphedStep, Scalars, TrainingStep
from vv_core.training.optimizer import MuonAdamW, supports_bfloat16

CHECKPOINT_VERSION = 1
CHECKPOINT_INTERVAL = 60.0  # Seconds.
OPTIMIZER_KEY = "optimiser"  # Stored in checkpoints with this spelling.
CPU_RENDER_CHUNK_SIZE = 8  # Records whose intermediate arrays fit in the cache.
WARMUP_STEP_COUNT = 100
DECAY_FRACTION = 0.6  # The final fraction of the steps, over which the learning rate decays.
# Machines wait for each other's sample generation, whose duration can differ by hours.
PROCESS_GROUP_TIMEOUT = timedelta(hours=3)


class Task(nn.Module, ABC):
    """A model with its data and its loss.

    `forward` returns a dict of scalar tensors: `loss` is minimized, and all of them are logged.
    Checkpoints store the task's `state_dict`, and therefore the names of its submodules.
    """

    @abstractmethod
    def sample_batch(self, batch_size: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Sample a training batch.

        Args:
            batch_size: The number of samples.
            rng: The only source of randomness, so that the batch is reproducible.

        Returns:
            The arguments of `forward`, by parameter name.
        """


class DeviceTask(Task):
    """A task that augments and renders whole batches in torch, and so on the GPU if there is one.

    Neither `render_batch` nor `forward` may have data-dependent shapes or read values back.
    """

    renders_on_gpu = True  # False leaves the rendering to worker processes.

    @abstractmethod
    def sample_records(
        self, batch_size: int, rng: np.random.Generator, device: torch.device
    ) -> dict[str, Tensor]:
        """Sample stored records as tensors on `device`, by field name."""

    @abstractmethod
    def render_batch(self, records: dict[str, Tensor]) -> dict[str, Tensor]:
        """Turn records into the arguments of `forward`, using torch's random number generator."""

    def sample_batch(self, batch_size: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Sample and render a batch on the CPU."""
        records = self.sample_records(batch_size, rng, torch.device("cpu"))
        chunk_count = max(batch_size // CPU_RENDER_CHUNK_SIZE, 1)
        chunks = zip(*(value.tensor_split(chunk_count) for value in records.values()), strict=True)
        with torch.random.fork_rng(devices=[]):
            torch.default_generator.manual_seed(int(rng.integers(2**62)))
            batches = [
                self.render_batch(dict(zip(records, chunk, strict=True))) for chunk in chunks
            ]
        return {name: torch.cat([batch[name] for batch in batches]).numpy() for name in batches[0]}


@dataclass(frozen=True)
class Schedule:
    """The optimization hyperparameters of one training stage.

    Attributes:
        step_count: The number of optimizer steps.
        batch_size: Samples per step in each process.
        learning_rate: The peak learning rate.
        weight_decay: Decoupled weight decay of parameters with two or more dimensions.
        use_muon: Optimize hidden layers with Muon. If False, AdamW optimizes all parameters.
    """

    step_count: int
    batch_size: int
    learning_rate: float
    weight_decay: float = 0.05
    use_muon: bool = True

    def get_learning_rate(self, step: int) -> float:
        """Return the learning rate at `step`: linear warm-up, constant, then linear decay to 0."""
        warmup_factor = (step + 1) / WARMUP_STEP_COUNT
        decay_factor = (1 - step / self.step_count) / DECAY_FRACTION
        return self.learning_rate * min(1, warmup_factor, decay_factor)


def get_rank() -> int:
    """Return this process's index among all torchrun processes, or 0 without torchrun."""
    return int(os.environ.get("RANK", 0))


def get_world_size() -> int:
    """Return the total number of torchrun processes, or 1 without torchrun."""
    return int(os.environ.get("WORLD_SIZE", 1))


def get_local_rank() -> int:
    """Return this process's index on its machine, or 0 without torchrun."""
    return int(os.environ.get("LOCAL_RANK", 0))


def get_local_world_size() -> int:
    """Return the number of torchrun processes on this machine, or 1 without torchrun."""
    return int(os.environ.get("LOCAL_WORLD_SIZE", 1))


@contextmanager
def join_process_group(device: str) -> Iterator[None]:
    """Join the process group for `device` ("cpu" or "cuda"), if torchrun started several."""
    if device == "cuda":
        torch.cuda.set_device(get_local_rank())
    if get_world_size() == 1:
        yield
        return
    backend = "nccl" if device == "cuda" else "gloo"
    distributed.init_process_group(backend, timeout=PROCESS_GROUP_TIMEOUT)
    try:
        yield
    finally:
        distributed.destroy_process_group()


def synchronize_ranks() -> None:
    """Block until every process in the group has called this function."""
    if distributed.is_initialized():
        distributed.barrier()


def read_checkpoint(path: Path) -> dict[str, Any]:
    """Read a checkpoint onto the CPU with `weights_only`, so that it cannot execute code.

    Raises:
        InputError: The checkpoint's version is not CHECKPOINT_VERSION.
    """
    checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    version = checkpoint.get("version")
    if version != CHECKPOINT_VERSION:
        raise InputError(f"{path} has checkpoint version {version}; expected {CHECKPOINT_VERSION}")
    return checkpoint


def make_data_loader(dataset: Any, worker_count: int, **options: Any) -> DataLoader:
    """Create a loader that yields items without batching them.

    Workers are forked, because any other start method would pickle a copy of `dataset` for each.

    Args:
        dataset: An indexable collection.
        worker_count: The number of worker processes; 0 loads in this process.
        **options: Additional `DataLoader` keywords.
    """
    start_method = "fork" if worker_count else None
    return DataLoader(
        dataset,
        batch_size=None,
        num_workers=worker_count,
        multiprocessing_context=start_method,
        **options,
    )


class _BatchDataset(Dataset):
    """Batches seeded by step and rank, so that resuming does not change the data."""

    def __init__(self, task: Task, batch_size: int) -> None:
        self._task = task
        self._batch_size = batch_size

    def __getitem__(self, step: int) -> dict[str, np.ndarray]:
        return self._task.sample_batch(self._batch_size, np.random.default_rng([step, get_rank()]))


def train_task(
    task: Task,
    schedule: Schedule,
    checkpoint_path: Path,
    *,
    device: str = "cpu",
    worker_count: int = 0,
) -> int:
    """Train a task up to `schedule.step_count` steps, and leave it on the CPU in evaluation mode.

    Args:
        task: The task, which is trained in place.
        schedule: The optimization hyperparameters.
        checkpoint_path: Training resumes from this file if it exists, and saves to it every
            CHECKPOINT_INTERVAL. Each save appends the means of the task's scalars to a `.jsonl`
            file with the same stem.
        device: "cpu" or "cuda".
        worker_count: The number of worker processes that sample batches.

    Returns:
        The number of steps that this call ran.

    Raises:
        InputError: The checkpoint has an unknown version or belongs to a different network, or
            training diverged.
    """
    task.to(device).train()
    _convert_to_channels_last(task)
    optimizer = MuonAdamW(task, use_muon=schedule.use_muon, weight_decay=schedule.weight_decay)
    first_step = _restore_checkpoint(task, optimizer, checkpoint_path)
    is_main_process = get_rank() == 0
    model = nn.parallel.DistributedDataParallel(task) if distributed.is_initialized() else task
    steps = range(first_step, schedule.step_count)
    if isinstance(task, DeviceTask) and task.renders_on_gpu and device == "cuda":
        batches: Any = _sample_gpu_records(task, schedule.batch_size, steps)
        run_step = _make_gpu_step(task, model, optimizer)
    else:
        dataset = _BatchDataset(task, schedule.batch_size)
        batches = make_data_loader(dataset, worker_count, sampler=steps)
        run_step = _make_step(model, optimizer, device)
    progress_bar = tqdm(
        desc=checkpoint_path.stem,
        initial=first_step,
        total=schedule.step_count,
        disable=not is_main_process,
    )
    history: dict[str, list[Tensor]] = defaultdict(list)
    last_save_time = time.monotonic()
    for step, batch in zip(steps, batches, strict=True):
        scalars = run_step(batch, schedule.get_learning_rate(step))
        progress_bar.update()
        for name, value in scalars.items():
            history[name].append(value)
        if time.monotonic() - last_save_time > CHECKPOINT_INTERVAL or step == steps[-1]:
            means = {
                name: round(torch.stack(values).mean().item(), 4)
                for name, values in history.items()
            }
            if not all(parameter.isfinite().all() for parameter in task.parameters()):
                raise InputError(
                    f"training diverged before step {step + 1}: lower --rate from "
                    f"{schedule.learning_rate}. {checkpoint_path} was not overwritten"
                )
            progress_bar.set_postfix(means)
            history.clear()
            if is_main_process:
                _save_checkpoint(task, optimizer, step + 1, means, checkpoint_path)
            last_save_time = time.monotonic()
    progress_bar.close()
    task.cpu().eval()
    return len(steps)


def _make_step(model: Callable[..., Scalars], optimizer: MuonAdamW, device: str) -> TrainingStep:
    """Return the function that optimizes `model` on one batch."""
    use_bfloat16 = supports_bfloat16(device)

    def run_step(batch: dict[str, Tensor], learning_rate: float | Tensor) -> Scalars:
        with torch.autocast(device, torch.bfloat16, enabled=use_bfloat16, cache_enabled=False):
            scalars = model(**{name: value.to(device) for name, value in batch.items()})
        scalars["loss"].backward()
        optimizer.step(learning_rate)
        return {name: value.detach() for name, value in scalars.items()}

    return run_step


def _make_gpu_step(task: DeviceTask, model: nn.Module, optimizer: MuonAdamW) -> TrainingStep:
    """Return a compiled step that takes raw records and renders them on the GPU."""
    torch.backends.cudnn.benchmark = True
    render_batch = torch.compile(task.render_batch, dynamic=False)
    optimize = _make_step(torch.compile(model, dynamic=False), optimizer, "cuda")

    def run_step(records: dict[str, Tensor], learning_rate: float | Tensor) -> Scalars:
        return optimize(render_batch(records), learning_rate)

    return run_step if distributed.is_initialized() else GraphedStep(run_step)


def _sample_gpu_records(
    task: DeviceTask, batch_size: int, steps: range
) -> Iterator[dict[str, Tensor]]:
    """Yield each step's records on the GPU, and seed the GPU's generator for that step."""
    rng = np.random.default_rng([steps.start, get_rank()])
    for step in steps:
        torch.cuda.manual_seed(step * get_world_size() + get_rank())
        yield task.sample_records(batch_size, rng, torch.device("cuda"))


def _convert_to_channels_last(model: nn.Module) -> None:
    """Convert the weights of all convolutions to the channels-last memory format."""
    for layer in model.modules():
        if isinstance(layer, (nn.Conv2d, nn.Conv3d, nn.ConvTranspose3d)):
            is_2d = layer.weight.ndim == 4
            memory_format = torch.channels_last if is_2d else torch.channels_last_3d
            layer.to(memory_format=memory_format)  # type: ignore[call-overload]


def _restore_checkpoint(task: Task, optimizer: MuonAdamW, path: Path) -> int:
    """Load rank 0's checkpoint in every process. Return its step, or 0 if there is none."""
    broadcast_buffer = [read_checkpoint(path) if get_rank() == 0 and path.exists() else None]
    if distributed.is_initialized():
        distributed.broadcast_object_list(broadcast_buffer)
    checkpoint = broadcast_buffer[0]
    if checkpoint is None:
        return 0
    try:
        task.load_state_dict(checkpoint["model"])
    except RuntimeError as error:
        raise InputError(
            f"{path} is a checkpoint of a different network: choose a new --out directory"
        ) from error
    optimizer.load_state_dict(checkpoint[OPTIMIZER_KEY])
    return checkpoint["step"]


def _save_checkpoint(
    task: Task, optimizer: MuonAdamW, step: int, means: dict[str, float], path: Path
) -> None:
    """Write the checkpoint, and append `means` to the training log."""
    checkpoint = {
        "version": CHECKPOINT_VERSION,
        "model": task.state_dict(),
        OPTIMIZER_KEY: optimizer.state_dict(),
        "step": step,
    }
    with atomic_write(path) as temporary_path:
        torch.save(checkpoint, temporary_path)
    with path.with_suffix(".jsonl").open("a") as log_file:
        print(json.dumps({"step": step, **means}), file=log_file)
