import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch

from vv_core.layers import make_conv_block
from vv_core.training import loop
from vv_core.training.shards import generate_shards

DISTRIBUTED_SCHEDULE = loop.Schedule(step_count=20, batch_size=8, learning_rate=0.05)


class BlurTask(loop.Task):
    """Learns a 3x3 box filter. Raises KeyboardInterrupt at call number `interrupt_at_call`."""

    def __init__(self, interrupt_at_call=None):
        super().__init__()
        torch.manual_seed(0)
        self.network = torch.nn.Sequential(make_conv_block(1, 8), torch.nn.Conv2d(8, 1, 1))
        self.interrupt_at_call = interrupt_at_call
        self.call_count = 0

    @property
    def first_layer_weight(self):
        return self.network[0][0].weight.detach()

    def sample_batch(self, batch_size, rng):
        return {"images": rng.normal(size=(batch_size, 1, 8, 8)).astype("f4")}

    def forward(self, images):
        self.call_count += 1
        if self.call_count == self.interrupt_at_call:
            raise KeyboardInterrupt
        targets = torch.nn.functional.avg_pool2d(images, 3, 1, 1)
        return {"loss": (self.network(images) - targets).abs().mean()}


def find_free_port():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return listener.getsockname()[1]


def test_resumed_training_matches_uninterrupted_training(tmp_path, monkeypatch):
    monkeypatch.setattr(loop, "CHECKPOINT_INTERVAL", 0)
    schedule = loop.Schedule(step_count=120, batch_size=8, learning_rate=0.05)
    uninterrupted_task = BlurTask()
    resumed_task = BlurTask()
    test_images = torch.randn(16, 1, 8, 8)
    initial_loss = BlurTask()(test_images)["loss"]
    loop.train_task(uninterrupted_task, schedule, tmp_path / "uninterrupted.pt")
    with pytest.raises(KeyboardInterrupt):
        loop.train_task(BlurTask(interrupt_at_call=51), schedule, tmp_path / "interrupted.pt")
    loop.train_task(resumed_task, schedule, tmp_path / "interrupted.pt")
    assert resumed_task.call_count == 70
    torch.testing.assert_close(resumed_task.state_dict(), uninterrupted_task.state_dict())
    assert uninterrupted_task(test_images)["loss"] < initial_loss / 4


def test_train_task_with_workers_does_not_pickle_task(tmp_path):
    schedule = loop.Schedule(step_count=5, batch_size=8, learning_rate=0.05)
    task = BlurTask()
    task.unpicklable_generator = (number for number in range(3))
    reference_task = BlurTask()
    loop.train_task(task, schedule, tmp_path / "workers.pt", worker_count=1)
    loop.train_task(reference_task, schedule, tmp_path / "reference.pt")
    torch.testing.assert_close(task.state_dict(), reference_task.state_dict())


def test_generate_shards_with_workers_does_not_pickle_generator(tmp_path):
    generate_shards([tmp_path], lambda indices: [np.array(indices)], [range(3)], worker_count=1)
    assert np.load(tmp_path / "00000.npy").tolist() == [0, 1, 2]


def test_torchrun_ranks_train_one_model_on_different_batches(tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2"]
    address_options = ["--master-addr=127.0.0.1", f"--master-port={find_free_port()}"]
    subprocess.run([*torchrun, *address_options, __file__, tmp_path], check=True, timeout=600)
    rank0_weight, rank1_weight = (torch.load(tmp_path / f"rank{rank}.pt") for rank in range(2))
    single_process_task = BlurTask()
    loop.train_task(single_process_task, DISTRIBUTED_SCHEDULE, tmp_path / "single_process.pt")
    torch.testing.assert_close(rank0_weight, rank1_weight)
    assert not torch.allclose(rank0_weight, single_process_task.first_layer_weight)


def run_torchrun_worker(output_directory):
    """Train as one rank of the torchrun test, and save this rank's first-layer weight."""
    task = BlurTask()
    with loop.join_process_group("cpu"):
        loop.train_task(task, DISTRIBUTED_SCHEDULE, output_directory / "shared.pt")
    torch.save(task.first_layer_weight, output_directory / f"rank{loop.get_rank()}.pt")


if __name__ == "__main__":
    run_torchrun_worker(Path(sys.argv[1]))
