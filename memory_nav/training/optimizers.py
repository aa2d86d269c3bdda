"""Muon (Jordan et al. 2024) for convolution kernels, which torch's own implementation rejects."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.optim import Adam, Optimizer

_MOMENTUM = 0.9


def _orthogonalize(matrix: Tensor) -> Tensor:
    """Moves every singular value close to 1, by Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return _orthogonalize(matrix.T).T
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(5):
        gram = matrix @ matrix.T
        matrix = 3.4445 * matrix + (2.0315 * gram @ gram - 4.775 * gram) @ matrix
    return matrix


class Muon(Optimizer):
    """Updates are scaled to AdamW's magnitude, so the two share one learning rate."""

    def __init__(self, parameters: Iterable[Tensor], weight_decay: float) -> None:
        super().__init__(parameters, {"lr": 0.0, "weight_decay": weight_decay})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        for group in self.param_groups:
            for weight in (weight for weight in group["params"] if weight.grad is not None):
                velocity = self.state[weight].setdefault("velocity", torch.zeros_like(weight))
                velocity.lerp_(weight.grad, 1 - _MOMENTUM)
                direction = _orthogonalize(weight.grad.lerp(velocity, _MOMENTUM).flatten(1))
                weight.mul_(1 - group["lr"] * group["weight_decay"])
                weight.sub_(direction.reshape(weight.shape), alpha=group["lr"] * 0.2 * max(direction.shape) ** 0.5)


def create_optimizers(parameters: Sequence[Tensor], weight_decay: float) -> list[Optimizer]:
    """Returns Muon for the matrices and kernels, and Adam for the other parameters."""
    matrices = [parameter for parameter in parameters if parameter.ndim > 1]
    return [Muon(matrices, weight_decay), Adam([parameter for parameter in parameters if parameter.ndim <= 1])]


def step_optimizers(optimizers: list[Optimizer], learning_rate: float) -> None:
    for optimizer in optimizers:
        optimizer.param_groups[0]["lr"] = learning_rate
        optimizer.step()
