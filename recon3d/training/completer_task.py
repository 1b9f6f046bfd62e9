"""The training task of the network that completes an object on a table."""

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from recon3d.features import pack_cells
from recon3d.networks.refiner import Refiner
from recon3d.scene.completer_input import CompleterInput
from recon3d.training.table_samples import FEATURE_SCALE
from recon3d.training.task import compute_soft_iou
from vv_core.training.loop import Task
from vv_core.training.shards import ShardDataset

IOU_LOSS_WEIGHT = 0.5


class CompleterTask(Task):
    """Supervises the occupancy of stored objects, in the eight symmetries of their grid."""

    def __init__(self, network: Refiner, dataset: ShardDataset) -> None:
        """Train `network` on the OBJECT_DTYPE records of `dataset`."""
        super().__init__()
        self.network = network
        self._dataset = dataset

    def sample_batch(self, batch_size: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Sample `batch_size` objects, and return the keyword arguments of `forward`."""
        rows = []
        for record in self._dataset.sample_records(batch_size, rng):
            x_sign, y_sign = rng.choice([-1, 1], 2)
            axes = [*rng.permutation(2), 2]
            voxel_features, occupancy = (
                voxels[:, ::x_sign, ::y_sign].transpose(0, *np.add(axes, 1))
                for voxels in (record["voxel_features"], record["occupancy"][None])
            )
            inputs = CompleterInput(
                voxel_features / np.float32(FEATURE_SCALE),
                record["voxel_sides"][axes],
                (record["view_direction"] * (x_sign, y_sign, 1))[axes],
                int(record["view_count"]),
            )
            rows.append((*inputs.pack(), pack_cells(occupancy) / np.float32(255)))
        guesses, feature_volumes, targets = map(np.stack, zip(*rows, strict=True))
        return {"guesses": guesses, "feature_volumes": feature_volumes, "targets": targets}

    def forward(
        self, guesses: Tensor, feature_volumes: Tensor, targets: Tensor
    ) -> dict[str, Tensor]:
        """Return the `loss`, and the `iou` of the prediction and of the initial guess.

        Args:
            guesses: (B, 8, 16, 16, 16) logits of the initial guess.
            feature_volumes: (B, FEATURE_CHANNEL_COUNT, 16, 16, 16).
            targets: (B, 8, 16, 16, 16) true occupancy, from 0 to 1.
        """
        feature_volumes = feature_volumes.contiguous(memory_format=torch.channels_last_3d)
        logits = self.network(guesses, feature_volumes)[0].float()
        iou_loss = 1 - compute_soft_iou(logits.sigmoid(), targets).mean()
        return {
            "loss": binary_cross_entropy_with_logits(logits, targets) + IOU_LOSS_WEIGHT * iou_loss,
            "iou": compute_soft_iou((logits > 0).float(), targets).mean(),
            "guess_iou": compute_soft_iou((guesses > 0).float(), targets).mean(),
        }
