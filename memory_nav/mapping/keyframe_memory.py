"""Keyframes as DNC rows. The key is the view's descriptor, the value its pose, and the links the order of travel."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from memory_nav.core.camera import COLUMN_COUNT, THUMBNAIL_SHAPE
from memory_nav.core.geometry import Pose
from memory_nav.mapping.config import MappingConfig
from memory_nav.memory.dnc import addressing
from memory_nav.memory.dnc.access import DncMemory, ReadInterface, WriteInterface
from memory_nav.models.place_controller import MemoryInterface, make_fixed_interface

_VALUE_WIDTH = 4
_HOME_ROW = 0


class SubmapPose(NamedTuple):
    submap_index: int
    pose: Pose  # relative to the submap's anchor, so that it moves with the anchor


class KeyframeData(NamedTuple):
    """Only `key` depends on the network weights."""

    key: Tensor  # (key_width,)
    thumbnail: np.ndarray  # THUMBNAIL_SHAPE
    depths: np.ndarray  # (COLUMN_COUNT,): forward meters to the floor boundary, or 0 where confidence is low


class KeyframeMemory:
    """Rows fill in order. Row 0 is home and is never reused; when the memory is full, the gates select another."""

    def __init__(
        self, row_count: int, key_width: int, device: torch.device, config: MappingConfig = MappingConfig()
    ) -> None:
        self.dnc = DncMemory(row_count, key_width + _VALUE_WIDTH, key_width=key_width, links_per_row=2)
        self.state = self.dnc.initial_state(1, device)
        self.thumbnails = np.zeros((row_count, *THUMBNAIL_SHAPE), np.uint8)
        self.depths = np.zeros((row_count, COLUMN_COUNT), np.float32)
        self._config = config
        self._count = 0

    def __len__(self) -> int:
        return self._count

    def __iter__(self) -> Iterator[tuple[SubmapPose, KeyframeData]]:
        """Yields copies, in row order."""
        for row, (submap_index, *pose) in enumerate(self.values.tolist()):
            yield SubmapPose(round(submap_index), Pose(*pose)), self.get_data(row)

    def get_data(self, row: int) -> KeyframeData:
        """A copy."""
        key = self.state.memory[0, row, : self.dnc.key_width].clone()
        return KeyframeData(key, self.thumbnails[row].copy(), self.depths[row].copy())

    @property
    def values(self) -> np.ndarray:
        """(keyframes, 4): the submap index, and the pose in that submap."""
        return self.state.memory[0, : self._count, -_VALUE_WIDTH:].cpu().numpy().astype(float)

    @property
    def newest_row(self) -> int:
        return int(self.state.precedence.argmax())

    def add(
        self, location: SubmapPose, data: KeyframeData, duplicates: np.ndarray, gates: MemoryInterface, previous: Tensor
    ) -> int:
        """Returns the row written. Thumbnails cannot be blended, so the write is one-hot; the write gate sets usage.

        `duplicates`: rows that show the same view, which are reused first. `previous`: the last read weights (rows,).
        """
        state = self.state
        # The DNC counts a write in its usage only at the next step.
        usage = addressing.update_usage(state.usage, state.write_weights, torch.ones_like(state.usage))
        usage[0, duplicates[duplicates != _HOME_ROW].tolist()] *= self._config.duplicate_usage_factor
        reusable = slice(_HOME_ROW + 1, self._count)
        retention = addressing.compute_retention(gates.free_gate[None], previous[None, None, reusable])
        usage[:, reusable].mul_(self._config.usage_decay_factor * retention).clamp_(min=1e-6)
        row = self._count if self._count < self.dnc.rows else self._select_row_to_reuse(usage, data.key, gates)
        usage[0, _HOME_ROW] = float(row != _HOME_ROW)
        # A read head on `row` and an open free gate make the DNC allocate that row.
        read_weights = F.one_hot(torch.tensor([[row]]), self.dnc.rows).to(state.memory)
        state = state._replace(usage=usage, write_weights=torch.zeros_like(usage), read_weights=read_weights)
        key = gates.written_key
        one = key.new_ones(1)
        vector = torch.cat([key, key.new_tensor([[location.submap_index, *location.pose]])], 1)
        state = self.dnc.write(state, WriteInterface(key, one, torch.ones_like(vector), vector, one[None], one, one))
        self.state = state._replace(write_weights=state.write_weights * gates.write_gate)
        self.thumbnails[row] = data.thumbnail
        self.depths[row] = data.depths
        self._count = max(self._count, row + 1)
        return row

    def read(self, key: Tensor, gates: MemoryInterface, previous: Tensor) -> tuple[Tensor, Tensor]:
        """Returns the key part of the read vector, and the read weights (rows,). `previous`: those of the last read."""
        heads = ReadInterface(key[None, None], gates.read_strength[None], gates.read_modes[None])
        vector, state = self.dnc.read(self.state._replace(read_weights=previous[None, None]), heads)
        return vector[0, 0, : self.dnc.key_width], state.read_weights[0, 0]

    def get_top_k_indices(self, weights: Tensor, count: int) -> np.ndarray:
        return weights[: self._count].topk(min(count, self._count)).indices.cpu().numpy()

    def find_nearest_keyframes(self, key: Tensor, count: int) -> np.ndarray:
        """Rows by content addressing alone, for a view that has no predecessor."""
        _, weights = self.read(key, make_fixed_interface(key[None]), torch.zeros_like(self.state.usage[0]))
        return self.get_top_k_indices(weights, count)

    def get_return_rows(self) -> list[int]:
        """The rows from the newest to home, along the temporal links. A row without a link is followed by home."""
        strengths, predecessors = (tensor[0].cpu().numpy() for tensor in self.state.links)
        rows = [self.newest_row] if self._count else []
        while rows and (row := rows[-1]) != _HOME_ROW:
            link = strengths[row].argmax()
            is_linked = strengths[row, link] > self._config.min_link_strength
            rows.append(int(predecessors[row, link]) if is_linked else _HOME_ROW)
        return rows

    def reset_precedence(self) -> None:
        """The next keyframe gets no link to the newest one, as after a restart."""
        self.state = self.state._replace(precedence=torch.zeros_like(self.state.precedence))

    def set_keys(self, keys: Tensor) -> None:
        """`keys`: (keyframes, key_width)."""
        self.state.memory[0, : self._count, : self.dnc.key_width] = keys

    def set_poses(self, poses: np.ndarray) -> None:
        """`poses`: (keyframes, 3), relative to their submaps' anchors."""
        self.state.memory[0, : self._count, -3:] = torch.from_numpy(poses).to(self.state.memory)

    def make_snapshot(self) -> dict[str, Tensor]:
        """Copies the rows in use."""
        tensors = {name: value[: self._count].cpu().clone() for name, value in self._get_row_tensors().items()}
        tensors["earlier"] *= tensors["strengths"] > 0  # a link of zero strength may point to any row
        return tensors

    def restore_snapshot(self, tensors: dict[str, Tensor]) -> None:
        """The memory must be empty, and have at least as many rows as the snapshot."""
        self._count = len(tensors["memory"])
        for name, value in self._get_row_tensors().items():
            value[: self._count] = tensors[name]

    def _get_row_tensors(self) -> dict[str, Tensor]:
        """Views (rows, ...) of the state, by their keys in the memory file."""
        strengths, predecessors = (tensor[0] for tensor in self.state.links)
        return {
            "memory": self.state.memory[0],
            "usage": self.state.usage[0],
            "precedence": self.state.precedence[0],
            "write_weights": self.state.write_weights[0],
            "strengths": strengths,
            "earlier": predecessors,
            "thumbnails": torch.from_numpy(self.thumbnails),
            "depths": torch.from_numpy(self.depths),
        }

    def _select_row_to_reuse(self, usage: Tensor, key: Tensor, gates: MemoryInterface) -> int:
        """The row with the largest write weight: the least used or the most similar, by the allocation gate."""
        first_row = _HOME_ROW + 1
        keys = self.state.memory[:, first_row:, : self.dnc.key_width]
        content = addressing.compute_content_weighting(keys, key[None, None], gates.write_strength[None])[:, 0]
        allocation = F.one_hot(usage[:, first_row:].argmin(1), keys.shape[1]).to(usage)
        weights = addressing.compute_write_weighting(allocation, content, gates.allocation_gate, gates.write_gate)
        return first_row + int(weights.argmax())
