"""The DNC's addressing steps (Graves et al. 2016), one function each.

Shapes: B batch, N rows, W key width, H heads.
"""

import torch
from torch import Tensor
from torch.nn import functional as F


def compute_content_weighting(memory: Tensor, keys: Tensor, strengths: Tensor) -> Tensor:
    """(B, N, W), (B, H, W), (B, H) -> (B, H, N): a softmax over sharpened cosines."""
    cosines = F.normalize(keys, dim=2, eps=1e-6) @ F.normalize(memory, dim=2, eps=1e-6).transpose(1, 2)
    return (strengths[..., None] * cosines).softmax(2)


def compute_retention(free_gates: Tensor, read_weights: Tensor) -> Tensor:
    """(B, H), (B, H, N) -> (B, N): the fraction of each row's usage that the free gates retain."""
    return (1 - free_gates[..., None] * read_weights).prod(1)


def update_usage(usage: Tensor, write_weights: Tensor, retention: Tensor) -> Tensor:
    """All (B, N). `write_weights` are those of the previous step."""
    return (usage + write_weights - usage * write_weights) * retention


def compute_allocation_weighting(usage: Tensor) -> Tensor:
    """(B, N) -> (B, N): largest for the least used row."""
    sorted_usage, order = usage.sort(dim=1, stable=True)
    usage_product = F.pad(sorted_usage[:, :-1], (1, 0), value=1.0).cumprod(1)
    return torch.zeros_like(usage).scatter(1, order, (1 - sorted_usage) * usage_product)


def compute_write_weighting(allocation: Tensor, content: Tensor, allocation_gate: Tensor, write_gate: Tensor) -> Tensor:
    """(B, N), (B, N), (B,), (B,) -> (B, N)."""
    return write_gate[:, None] * torch.lerp(content, allocation, allocation_gate[:, None])


def erase_and_add(memory: Tensor, weights: Tensor, erase: Tensor, add: Tensor) -> Tensor:
    """The write operation of both the DNC and the grid. `weights` lacks the last axis; the other tensors broadcast."""
    weights = weights[..., None]
    return memory * (1 - weights * erase) + weights * add


def update_precedence(precedence: Tensor, write_weights: Tensor) -> Tensor:
    """All (B, N): the degree to which each row was the last one written."""
    return (1 - write_weights.sum(1, keepdim=True)) * precedence + write_weights


def compute_read_weighting(backward: Tensor, content: Tensor, forward: Tensor, modes: Tensor) -> Tensor:
    """Three of (B, H, N), mixed by `modes` (B, H, 3) in that order."""
    return (torch.stack([backward, content, forward], 3) * modes[:, :, None]).sum(3)
