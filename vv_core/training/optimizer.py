"""The optimizer: Muon for the weights of hidden layers, and AdamW for all other parameters."""

from typing import Any

import torch
from torch import Tensor, nn

from vv_core.layers import MuonLinear, PointwiseConv

ADAMW_BETAS = (0.9, 0.98)
ADAMW_UPDATE_RMS = 0.2  # Muon's updates are scaled to this, so both can share a learning rate.
MAX_GRADIENT_NORM = 2.0


def _view_as_matrix(weight: Tensor) -> Tensor:
    """Return a channels-last weight as an (out_channels, -1) matrix that shares its memory."""
    return weight.movedim(1, -1).reshape(len(weight), -1)


def supports_bfloat16(device: str) -> bool:
    """Return True if `device` has native bfloat16. Emulation is 50 times slower than float32."""
    if device == "cuda":
        return torch.cuda.is_bf16_supported()
    return torch.cpu._is_avx512_bf16_supported()


class _Muon(torch.optim.Muon):
    """Muon that orthogonalizes in bfloat16 only where it is native; torch's always does."""

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        (group,) = self.param_groups
        a, b, c = group["ns_coefficients"]
        for weight in group["params"]:
            if weight.grad is None:
                continue
            momentum = self.state[weight].setdefault("momentum_buffer", torch.zeros_like(weight))
            momentum.lerp_(weight.grad, 1 - group["momentum"])
            update = weight.grad.lerp(momentum, group["momentum"])  # Nesterov momentum.
            if supports_bfloat16(update.device.type):
                update = update.bfloat16()
            # Newton-Schulz iteration, in place on a view with no more rows than columns.
            matrix = update.T if len(update) > update.shape[1] else update
            matrix /= matrix.norm() + group["eps"]
            for _ in range(group["ns_steps"]):
                gram = matrix @ matrix.T
                polynomial = gram.addmm(gram, gram, beta=b, alpha=c)
                matrix.copy_(matrix.addmm(polynomial, matrix, beta=a))
            weight *= 1 - group["lr"] * group["weight_decay"]
            weight -= update.float() * (group["lr"] * ADAMW_UPDATE_RMS * max(update.shape) ** 0.5)


def _select_muon_weights(model: nn.Module) -> list[Tensor]:
    """List the trainable weights for Muon. Checkpoints depend on their order."""
    # Spatial convolutions with several input channels per group.
    weights: list[Tensor] = [
        parameter
        for parameter in model.parameters()
        if parameter.requires_grad and parameter.ndim > 3 and min(parameter.shape[1:]) > 1
    ]
    weights += [
        layer.weight
        for layer in model.modules()
        if isinstance(layer, (MuonLinear, PointwiseConv)) and layer.weight.requires_grad
    ]
    return weights


class MuonAdamW:
    """Muon and AdamW with a shared learning rate and gradient clipping."""

    def __init__(self, model: nn.Module, *, use_muon: bool, weight_decay: float) -> None:
        """Assign each trainable parameter to an optimizer.

        Args:
            model: A module that is already on its device, with channels-last convolutions.
            use_muon: Optimize hidden layers with Muon. If False, AdamW optimizes all parameters.
            weight_decay: Decoupled weight decay of parameters with two or more dimensions.
        """
        self._parameters = [
            parameter for parameter in model.parameters() if parameter.requires_grad
        ]
        muon_weights = _select_muon_weights(model) if use_muon else []
        adamw_parameters = [
            parameter
            for parameter in self._parameters
            if all(parameter is not weight for weight in muon_weights)
        ]
        decayed = [parameter for parameter in adamw_parameters if parameter.ndim > 1]
        undecayed = [parameter for parameter in adamw_parameters if parameter.ndim <= 1]
        adamw_groups = [
            {"params": decayed, "weight_decay": weight_decay},
            {"params": undecayed, "weight_decay": 0.0},
        ]
        self._matrix_views = [(weight, _view_as_matrix(weight.detach())) for weight in muon_weights]
        self._optimizers: list[torch.optim.Optimizer] = [
            torch.optim.AdamW(adamw_groups, betas=ADAMW_BETAS, fused=True)
        ]
        if muon_weights:
            matrices = [matrix for _, matrix in self._matrix_views]
            self._optimizers.append(_Muon(matrices, weight_decay=weight_decay))

    def step(self, learning_rate: float | Tensor) -> None:
        """Clip and apply the gradients, then clear them.

        With a `learning_rate` that is a CUDA tensor, the step can be captured in a CUDA graph.
        """
        nn.utils.clip_grad_norm_(self._parameters, MAX_GRADIENT_NORM)
        for weight, matrix in self._matrix_views:
            matrix.grad = None if weight.grad is None else _view_as_matrix(weight.grad)
        for optimizer in self._optimizers:
            for group in optimizer.param_groups:
                group["lr"] = learning_rate
                group["capturable"] = isinstance(learning_rate, Tensor)
            optimizer.step()
        for parameter in self._parameters:
            parameter.grad = None

    def state_dict(self) -> list[dict[str, Any]]:
        """Return the state of each optimizer, for a checkpoint."""
        return [optimizer.state_dict() for optimizer in self._optimizers]

    def load_state_dict(self, states: list[dict[str, Any]]) -> None:
        """Restore the `states` that `state_dict` returned."""
        for optimizer, state in zip(self._optimizers, states, strict=True):
            optimizer.load_state_dict(state)
