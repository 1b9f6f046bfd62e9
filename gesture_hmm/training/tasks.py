"""Training tasks: layer-wise RBM pretraining, and HMM state classification."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, dropout, softplus

from gesture_hmm.features import WINDOW_OFFSET
from gesture_hmm.hmm import IDLE_STATE, STATES_PER_GESTURE
from gesture_hmm.networks.belief import DeepBeliefNet, split_features
from vv_core.training.loop import Task
from vv_core.training.shards import ShardDataset

FINAL_STATE_LOSS_WEIGHT = 3


class RbmTask(Task):
    """Trains one layer as a restricted Boltzmann machine, by contrastive divergence.

    The first layer has Gaussian visible units of unit variance; the others have binary ones.
    `network`, `_layer` and `visible_bias` are tensor names in checkpoints.
    """

    def __init__(self, network: DeepBeliefNet, layer_index: int, dataset: ShardDataset) -> None:
        """Freeze all of `network` except the layer at `layer_index`."""
        super().__init__()
        self.network = network.requires_grad_(False)
        self._layer_index = layer_index
        self._dataset = dataset
        layer = network.layers[layer_index]
        assert isinstance(layer, nn.Linear)
        self._layer = layer.requires_grad_(True)
        self.visible_bias = nn.Parameter(torch.zeros(layer.in_features))

    def sample_batch(self, batch_size: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Sample (batch_size, FEATURE_COUNT) unlabeled `features`."""
        records = self._dataset.sample_records(batch_size, rng)
        return {"features": records["features"].astype(np.float32)}

    def forward(self, features: Tensor) -> dict[str, Tensor]:
        """Return the free energy of the data minus that of its one-step Gibbs reconstruction."""
        visible = self.network.compute_activations(features, self._layer_index).float()
        with torch.no_grad():
            hidden = torch.bernoulli(torch.sigmoid(self._layer(visible)).float())
            reconstruction = (hidden @ self._layer.weight).float() + self.visible_bias
            if self._layer_index > 0:
                reconstruction = torch.sigmoid(reconstruction)
        loss = self._compute_free_energy(visible) - self._compute_free_energy(reconstruction)
        return {"loss": loss, "reconstruction": (reconstruction - visible).square().mean()}

    def _compute_free_energy(self, visible: Tensor) -> Tensor:
        visible_energy = -visible * self.visible_bias
        if self._layer_index == 0:
            visible_energy = visible_energy + visible**2 / 2
        return (visible_energy.sum(1) - softplus(self._layer(visible).float()).sum(1)).mean()


class StateTask(Task):
    """Classifies the HMM state of each time step, with extra weight on the final states."""

    def __init__(
        self, network: nn.Module, dataset: ShardDataset, input_fields: Sequence[str]
    ) -> None:
        """Create the task. `input_fields` lists the record fields that `network` takes."""
        super().__init__()
        self.network = network
        self.input_fields = input_fields
        self._dataset = dataset

    def sample_batch(self, batch_size: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
        """Sample (batch_size,) `states`, and each input field as float32."""
        records = self._dataset.sample_records(batch_size, rng)
        inputs = {
            field: torch.from_numpy(records[field].copy()).float().numpy()
            for field in self.input_fields
        }
        return {"states": records["state"].astype(np.int64), **inputs}

    def forward(self, states: Tensor, **inputs: Tensor) -> dict[str, Tensor]:
        """Return the losses of a batch from `sample_batch`."""
        logits = self._compute_logits(*inputs.values()).float()
        # Final states trigger detections, so a second loss merges all other states into class 0.
        is_final = torch.arange(logits.shape[1], device=logits.device) % STATES_PER_GESTURE == 0
        is_final[IDLE_STATE] = False
        merged_logits = torch.cat([logits[:, ~is_final].logsumexp(1, True), logits[:, is_final]], 1)
        merged_targets = torch.where(is_final[states], states // STATES_PER_GESTURE, 0)
        final_state_loss = cross_entropy(merged_logits, merged_targets)
        state_loss = cross_entropy(logits, states)
        return {
            "loss": state_loss + FINAL_STATE_LOSS_WEIGHT * final_state_loss,
            "state": state_loss,
            "ending": final_state_loss,
        }

    def _compute_logits(self, *inputs: Tensor) -> Tensor:
        return self.network(*inputs)[0]


class RegularizedStateTask(StateTask):
    """A `StateTask` with input noise and dropout, for datasets of a few hundred gestures."""

    network: DeepBeliefNet

    def _compute_logits(self, *inputs: Tensor) -> Tensor:
        (features,) = inputs
        standardizer = self.network.standardise
        _, _, window = split_features(standardizer(features))
        # Swap noise: replace some features with those of another sample.
        leading = features[:, :WINDOW_OFFSET]
        leading = torch.where(torch.rand_like(leading) < 0.15, leading.roll(1, 0), leading)
        # Each window channel gets one dropout mask, gain and offset for all its samples.
        channels = window[:, :1]
        is_kept = torch.rand_like(channels) > 0.1
        gain = torch.where(is_kept, 1 + 0.1 * torch.randn_like(channels), 0)
        window = (window * gain + 0.2 * torch.randn_like(channels)).flatten(1)
        window = window * standardizer.spread[WINDOW_OFFSET:] + standardizer.mean[WINDOW_OFFSET:]
        stroke_embedding, temporal_embedding = self.network.compute_embeddings(
            torch.cat([leading, window], 1)
        )
        branch_mask = dropout(torch.ones_like(stroke_embedding[:, :1]), 0.5)
        return self.network.top(dropout(stroke_embedding * branch_mask + temporal_embedding, 0.2))
