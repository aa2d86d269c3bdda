"""The sparse DNC's write and read as compiled loops, for one memory on the CPU with no gradients.

In that case, dispatching a hundred small torch operations takes longer than their arithmetic.
The torch implementation is the reference.
"""

import numpy as np
from numba import njit
from numpy import ndarray

_FASTMATH_FLAGS = {"reassoc", "contract"}
_MIN_WEIGHT = 1e-20  # smaller weights would soon be denormals, which are slow


@njit(cache=True, fastmath=_FASTMATH_FLAGS)
def _match_content(memory: ndarray, key: ndarray, strength: float) -> ndarray:
    scores = np.empty(len(memory), np.float32)
    for row in range(len(memory)):
        dot = squared_norm = np.float32(0)
        for i in range(len(key)):
            dot += memory[row, i] * key[i]
            squared_norm += memory[row, i] * memory[row, i]
        scores[row] = dot / max(np.sqrt(squared_norm), 1e-6)
    scores *= strength / max(np.sqrt((key * key).sum()), 1e-6)
    scores = np.exp(scores - scores.max())
    return scores / scores.sum()


@njit(cache=True)
def _get_top_k_indices(values: ndarray, count: int) -> ndarray:
    """The indices of the `count` largest `values`, in descending order. Ties go to the lower index."""
    best = np.empty(count, np.int64)
    for index in range(len(values)):
        slot = min(index, count)
        while slot and values[index] > values[best[slot - 1]]:
            if slot < count:
                best[slot] = best[slot - 1]
            slot -= 1
        if slot < count:
            best[slot] = index
    return best


@njit(cache=True)
def _compute_allocation(usage: ndarray) -> ndarray:
    weights = np.zeros_like(usage)
    usage_product = 1.0
    for row in np.argsort(usage, kind="mergesort"):
        weights[row] = (1 - usage[row]) * usage_product
        usage_product *= usage[row]
        if usage_product < _MIN_WEIGHT:
            break
    return weights


@njit(cache=True)
def _update_links(
    strengths: ndarray, predecessors: ndarray, weights: ndarray, precedence: ndarray
) -> tuple[ndarray, ndarray]:
    row_count, link_count = strengths.shape
    strengths = strengths.copy()
    predecessors = predecessors.copy()
    for row in range(row_count):
        for i in range(link_count):
            if strengths[row, i] > 0:
                decayed = strengths[row, i] * (1 - weights[row] - weights[predecessors[row, i]])
                strengths[row, i] = decayed if decayed > _MIN_WEIGHT else 0
    recent_rows = _get_top_k_indices(precedence, link_count)
    for row in _get_top_k_indices(weights, link_count):
        merged = np.zeros_like(weights)
        for i in range(link_count):
            merged[predecessors[row, i]] += strengths[row, i]
            merged[recent_rows[i]] += weights[row] * precedence[recent_rows[i]]
        merged[row] = 0
        for i, target in enumerate(_get_top_k_indices(merged, link_count)):
            strengths[row, i] = merged[target]
            predecessors[row, i] = target
    return strengths, predecessors


@njit(cache=True, fastmath=_FASTMATH_FLAGS)
def write_memory(state: tuple, head: tuple) -> tuple[ndarray, ...]:
    """The new memory, usage, precedence, write weights, link strengths and predecessors."""
    memory, usage, precedence, last_weights, read_weights, strengths, predecessors = state
    key, strength, erase, vector, free_gates, allocation_gate, write_gate = head
    usage = usage + last_weights - usage * last_weights
    for h in range(len(free_gates)):
        usage *= 1 - free_gates[h] * read_weights[h]
    weights = _match_content(memory, key, strength[()])
    weights *= write_gate[()] * (1 - allocation_gate[()])
    weights += write_gate[()] * allocation_gate[()] * _compute_allocation(usage)
    new_memory = np.empty_like(memory)
    for row in range(len(memory)):
        weight = weights[row]
        for i in range(len(vector)):
            new_memory[row, i] = memory[row, i] * (np.float32(1) - weight * erase[i]) + weight * vector[i]
    strengths, predecessors = _update_links(strengths, predecessors, weights, precedence)
    return new_memory, usage, np.float32(1 - weights.sum()) * precedence + weights, weights, strengths, predecessors


@njit(cache=True, fastmath=_FASTMATH_FLAGS)
def compute_read_weights(state: tuple, heads: tuple) -> ndarray:
    """The new read weights."""
    memory, _, _, _, last_weights, strengths, predecessors = state
    keys, key_strengths, modes = heads
    weights = np.empty_like(last_weights)
    for h in range(len(keys)):
        backward, content, forward = modes[h]
        weights[h] = content * _match_content(memory, keys[h], key_strengths[h])
        for row in range(len(memory)):
            for i in range(strengths.shape[1]):
                link = strengths[row, i]
                if link > 0:
                    weights[h, predecessors[row, i]] += backward * link * last_weights[h, row]
                    weights[h, row] += forward * link * last_weights[h, predecessors[row, i]]
    return weights
