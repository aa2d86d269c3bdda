"""A* and Dijkstra on a cost grid. It is 16-connected, so that paths are nearly straight."""

import heapq
import math

import numpy as np
from numba import njit

_MOVES = np.array([(dr, dc) for dr in range(-2, 3) for dc in range(-2, 3) if math.gcd(dr, dc) == 1])


@njit(cache=True, nogil=True)
def compute_cost_to_go(
    cost: np.ndarray, goal: tuple[int, int], start: tuple[int, int], min_cost: float
) -> tuple[np.ndarray, np.ndarray]:
    """The cost from each cell to `goal`, and the flat index of each cell's successor (-1 for none).

    Cells are (row, column). `cost` is per cell length, and infinite for obstacles. A* terminates at `start`;
    its heuristic needs `min_cost`, a lower bound on `cost`. start=(-1, -1) with min_cost=0 expands every cell.
    """
    row_count, column_count = cost.shape
    cost_to_go = np.full(cost.shape, np.inf, np.float32)
    successors = np.full(cost.shape, -1, np.int32)
    is_closed = np.zeros(cost.shape, np.bool_)
    move_lengths = np.sqrt((_MOVES * _MOVES).sum(1))
    cost_to_go[goal] = 0.0
    heap = [(0.0, goal[0] * column_count + goal[1])]
    while heap:
        flat_index = heapq.heappop(heap)[1]
        row, column = divmod(flat_index, column_count)
        if is_closed[row, column]:
            continue
        is_closed[row, column] = True
        if row == start[0] and column == start[1]:
            break
        for move in range(len(_MOVES)):
            dr = _MOVES[move, 0]
            dc = _MOVES[move, 1]
            r = row + dr
            c = column + dc
            if r < 0 or c < 0 or r >= row_count or c >= column_count or is_closed[r, c]:
                continue
            cost_sum = cost[row, column] + cost[r, c]
            if move_lengths[move] > 2:  # a (1, 2) move crosses two more cells
                cost_sum += cost[row + dr // 2, column + dc // 2] + cost[r - dr // 2, c - dc // 2]
                cost_sum /= 2
            candidate = np.float32(cost_to_go[row, column] + move_lengths[move] * cost_sum / 2)
            if candidate < cost_to_go[r, c]:
                cost_to_go[r, c] = candidate
                successors[r, c] = flat_index
                heuristic = min_cost * math.sqrt((r - start[0]) ** 2 + (c - start[1]) ** 2)
                heapq.heappush(heap, (float(candidate + heuristic), r * column_count + c))
    return cost_to_go, successors


@njit(cache=True)
def trace_path(successors: np.ndarray, start: tuple[int, int]) -> np.ndarray:
    """(n, 2): the row and column of each cell from `start` to the goal."""
    column_count = successors.shape[1]
    flat_indices = [start[0] * column_count + start[1]]
    while successors.flat[flat_indices[-1]] >= 0:
        flat_indices.append(successors.flat[flat_indices[-1]])
    path = np.array(flat_indices)
    return np.stack((path // column_count, path % column_count), 1)
