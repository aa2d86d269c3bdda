"""Temporal links: L[i, j] is the degree to which row i was written directly after row j."""

from __future__ import annotations

from typing import NamedTuple

import torch
from torch import Tensor


class DenseLinks(NamedTuple):
    """The paper's N x N matrix, and the reference for the sparse form."""

    matrix: Tensor  # (B, N, N)

    def update(self, weights: Tensor, precedence: Tensor) -> DenseLinks:
        matrix = (1 - weights[:, :, None] - weights[:, None]) * self.matrix + weights[:, :, None] * precedence[:, None]
        matrix.diagonal(dim1=1, dim2=2).zero_()
        return DenseLinks(matrix)

    def forward(self, weights: Tensor) -> Tensor:
        """(B, H, N) -> (B, H, N): shifts `weights` to the rows that were written next."""
        return weights @ self.matrix.transpose(1, 2)

    def backward(self, weights: Tensor) -> Tensor:
        return weights @ self.matrix


class SparseLinks(NamedTuple):
    """The K strongest links of each row. Exact while no row has more than K."""

    strengths: Tensor  # (B, N, K)
    predecessors: Tensor  # (B, N, K): the j of each link

    def update(self, weights: Tensor, precedence: Tensor) -> SparseLinks:
        batch_size, row_count, k = self.strengths.shape
        predecessor_weights = weights.gather(1, self.predecessors.flatten(1)).view_as(self.strengths)
        decayed = (1 - weights[..., None] - predecessor_weights) * self.strengths
        # Only the K rows with the largest write weights gain links, and only to the K with the largest precedence.
        top_weights, top_rows = weights.topk(k, 1)
        top_precedence, recent_rows = precedence.topk(k, 1)
        index = top_rows[..., None].expand(-1, -1, k)
        targets = torch.cat([self.predecessors.gather(1, index), recent_rows[:, None].expand(-1, k, -1)], 2)
        candidates = torch.cat([decayed.gather(1, index), top_weights[..., None] * top_precedence[:, None]], 2)
        merged = candidates.new_zeros(batch_size, k, row_count).scatter_add(2, targets, candidates)
        strengths, predecessors = merged.scatter(2, top_rows[..., None], 0.0).topk(k, 2)
        return SparseLinks(decayed.scatter(1, index, strengths), self.predecessors.scatter(1, index, predecessors))

    def forward(self, weights: Tensor) -> Tensor:
        gathered = weights.gather(2, self._expand_predecessors(weights)).unflatten(2, self.strengths.shape[1:])
        return (gathered * self.strengths[:, None]).sum(3)

    def backward(self, weights: Tensor) -> Tensor:
        contributions = (weights[..., None] * self.strengths[:, None]).flatten(2)
        return torch.zeros_like(weights).scatter_add(2, self._expand_predecessors(weights), contributions)

    def _expand_predecessors(self, weights: Tensor) -> Tensor:
        return self.predecessors.flatten(1)[:, None].expand(-1, weights.shape[1], -1)
