"""The DNC's memory: rows addressed by content, by usage and by the order of writing.

Shapes: B batch, N rows, W row width, K key width, H read heads.
"""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from memory_nav.memory.dnc import addressing, kernels
from memory_nav.memory.dnc.linkage import DenseLinks, SparseLinks


class DncState(NamedTuple):
    memory: Tensor  # (B, N, W)
    usage: Tensor  # (B, N)
    precedence: Tensor  # (B, N)
    write_weights: Tensor  # (B, N)
    read_weights: Tensor  # (B, H, N)
    links: DenseLinks | SparseLinks


class WriteInterface(NamedTuple):
    """Already activated: gates and `erase` lie in 0 to 1, and `strength` is at least 1."""

    key: Tensor  # (B, K)
    strength: Tensor  # (B,)
    erase: Tensor  # (B, W)
    vector: Tensor  # (B, W)
    free_gates: Tensor  # (B, H)
    allocation_gate: Tensor  # (B,)
    write_gate: Tensor  # (B,)


class ReadInterface(NamedTuple):
    keys: Tensor  # (B, H, K)
    strengths: Tensor  # (B, H)
    modes: Tensor  # (B, H, 3): backward, content, forward


def _can_use_kernels(state: DncState) -> bool:
    is_single_cpu_memory = len(state.memory) == 1 and state.memory.is_cpu and state.memory.dtype == torch.float32
    return is_single_cpu_memory and isinstance(state.links, SparseLinks) and not torch.is_grad_enabled()


def _to_arrays(tensors: Iterable[Tensor]) -> tuple[np.ndarray, ...]:
    """Removes the batch axis."""
    return tuple(tensor.contiguous().numpy()[0, ...] for tensor in tensors)


class DncMemory(nn.Module):
    """With the defaults this is the paper's memory.

    `key_width` separates keys from values: only a row's first `key_width` elements are matched.
    `links_per_row` keeps that many temporal links for each row, instead of all N.
    """

    def __init__(
        self, rows: int, width: int, read_heads: int = 1, key_width: int | None = None, links_per_row: int | None = None
    ) -> None:
        super().__init__()
        self.rows = rows
        self.width = width
        self.read_heads = read_heads
        self.key_width = key_width or width
        self.links_per_row = links_per_row

    def initial_state(
        self, batch: int, device: torch.device | None = None, dtype: torch.dtype = torch.float32
    ) -> DncState:
        zeros = partial(torch.zeros, batch, device=device, dtype=dtype)
        rows = self.rows
        strengths = zeros(rows, self.links_per_row or rows)
        links = SparseLinks(strengths, strengths.long()) if self.links_per_row else DenseLinks(strengths)
        memory = zeros(rows, self.width)
        return DncState(memory, zeros(rows), zeros(rows), zeros(rows), zeros(self.read_heads, rows), links)

    def write(self, state: DncState, head: WriteInterface) -> DncState:
        if _can_use_kernels(state):
            arrays = kernels.write_memory(_to_arrays((*state[:-1], *state.links)), _to_arrays(head))
            memory, usage, precedence, weights, *links = (torch.from_numpy(array[None]) for array in arrays)
            return DncState(memory, usage, precedence, weights, state.read_weights, SparseLinks(*links))
        retention = addressing.compute_retention(head.free_gates, state.read_weights)
        usage = addressing.update_usage(state.usage, state.write_weights, retention)
        content = self._match_content(state, head.key[:, None], head.strength[:, None])[:, 0]
        allocation = addressing.compute_allocation_weighting(usage)
        weights = addressing.compute_write_weighting(allocation, content, head.allocation_gate, head.write_gate)
        return state._replace(
            memory=addressing.erase_and_add(state.memory, weights, head.erase[:, None], head.vector[:, None]),
            usage=usage,
            precedence=addressing.update_precedence(state.precedence, weights),
            write_weights=weights,
            links=state.links.update(weights, state.precedence),
        )

    def read(self, state: DncState, heads: ReadInterface) -> tuple[Tensor, DncState]:
        """The read vectors (B, H, W), and the state with the new read weights."""
        if _can_use_kernels(state):
            array = kernels.compute_read_weights(_to_arrays((*state[:-1], *state.links)), _to_arrays(heads))
            weights = torch.from_numpy(array[None])
        else:
            backward = state.links.backward(state.read_weights)
            forward = state.links.forward(state.read_weights)
            content = self._match_content(state, heads.keys, heads.strengths)
            weights = addressing.compute_read_weighting(backward, content, forward, heads.modes)
        return weights @ state.memory, state._replace(read_weights=weights)

    def forward(self, state: DncState, write: WriteInterface, read: ReadInterface) -> tuple[Tensor, DncState]:
        return self.read(self.write(state, write), read)

    def _match_content(self, state: DncState, keys: Tensor, strengths: Tensor) -> Tensor:
        return addressing.compute_content_weighting(state.memory[..., : self.key_width], keys, strengths)
