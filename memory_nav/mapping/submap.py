"""A square of feature cells, anchored to a pose that a loop closure can correct."""

from __future__ import annotations

import cv2
import numpy as np
import torch
from torch import Tensor

from memory_nav.core.geometry import Pose
from memory_nav.mapping.inverse_sensor_model import CELL_SIZE_M
from memory_nav.mapping.occupancy_grid import UNKNOWN_CELL, UNKNOWN_THRESHOLD
from memory_nav.mapping.trajectory_correction import TrajectoryCorrection

SIDE_CELLS = 320
_SHAPE = (SIDE_CELLS, SIDE_CELLS)
_HALF_SIDE_M = SIDE_CELLS * CELL_SIZE_M / 2
_KERNEL = np.ones((3, 3), np.uint8)


class Submap:
    """`anchor` is the pose of its center in the map frame."""

    _snapshot_cache: tuple[int, dict[str, Tensor]]  # with the last_active_frame at which it was made

    def __init__(self, anchor: Pose, channel_count: int, device: torch.device, last_active_frame: int = 0) -> None:
        self.anchor = anchor
        self.last_active_frame = last_active_frame
        self._device = device
        self._allocate_layers(channel_count)

    @property
    def corner(self) -> Pose:
        return self.anchor.compose(Pose(-_HALF_SIDE_M, -_HALF_SIDE_M))

    @property
    def observed_mask(self) -> Tensor:
        """The read-out extends slightly beyond the cells that were written."""
        return (self.write_frames > 0) | (self.occupancy[..., 1] < UNKNOWN_THRESHOLD)

    def get_cell_corner(self, row: int, column: int) -> Pose:
        return self.corner.compose(Pose(column * CELL_SIZE_M, row * CELL_SIZE_M))

    def get_offset(self, pose: Pose) -> float:
        """The Chebyshev distance in meters from the anchor to `pose`, on the submap's axes."""
        local_pose = self.anchor.between(pose)
        return max(abs(local_pose.x), abs(local_pose.y))

    def make_snapshot(self) -> dict[str, Tensor]:
        """The observed cells. Only an active submap changes, so the result is cached."""
        if self._snapshot_cache[0] != self.last_active_frame:
            indices = self.observed_mask.view(-1).nonzero()[:, 0]
            layers = {name: layer[indices].cpu() for name, layer in self._get_flat_layers().items()}
            self._snapshot_cache = self.last_active_frame, layers | {"index": indices.int().cpu()}
        return self._snapshot_cache[1]

    def restore_snapshot(self, tensors: dict[str, Tensor]) -> None:
        indices = tensors["index"].long().to(self._device)
        for name, layer in self._get_flat_layers().items():
            layer[indices] = tensors[name].to(self._device)

    def apply_correction(self, correction: TrajectoryCorrection) -> None:
        """Moves each cell with the frame that wrote it, and the anchor by their mean displacement in whole cells."""
        frames = self.write_frames.cpu().numpy().astype(np.float32)
        # The border of the read-out was never written, and moves with the adjacent cells.
        frames = np.where(frames > 0, frames, cv2.dilate(frames, _KERNEL, iterations=2))
        indices = np.flatnonzero(self.observed_mask.cpu().numpy())
        if not len(indices):
            return
        indices = indices[np.argsort(frames.take(indices), kind="stable")]  # newer cells overwrite older ones
        rows, columns = np.divmod(indices, SIDE_CELLS)
        old_points = self.corner.to_parent((np.column_stack([columns, rows]) + 0.5) * CELL_SIZE_M)
        new_points = correction.transform_points(old_points, frames.take(indices))
        x, y = (self.anchor.xy + np.rint((new_points - old_points).mean(0) / CELL_SIZE_M) * CELL_SIZE_M).tolist()
        self.anchor = Pose(x, y, self.anchor.yaw)
        targets = np.floor(self.corner.to_local(new_points) / CELL_SIZE_M).astype(int)
        is_inside = ((targets >= 0) & (targets < SIDE_CELLS)).all(1)
        sources = np.full(_SHAPE, -1, np.float32)
        sources[targets[is_inside, 1], targets[is_inside, 0]] = indices[is_inside]
        # Rounding leaves one-cell holes, which are filled from a neighbor.
        closed_mask = cv2.morphologyEx((sources >= 0).view(np.uint8), cv2.MORPH_CLOSE, _KERNEL)
        np.copyto(sources, cv2.dilate(sources, _KERNEL), where=(sources < 0) & (closed_mask > 0))
        target_indices = torch.from_numpy(np.flatnonzero(sources >= 0)).to(self._device)
        source_indices = torch.from_numpy(sources[sources >= 0]).long().to(self._device)
        old_layers = self._get_flat_layers()
        self._allocate_layers(self.cells.shape[2])
        for name, layer in self._get_flat_layers().items():
            layer[target_indices] = old_layers[name][source_indices]

    def merge_newer_cells(self, other: Submap) -> None:
        """Copies each overlapping cell that `other` has written more recently."""
        is_distant = self.anchor.distance_to(other.anchor) > 3 * _HALF_SIDE_M
        if other.last_active_frame <= self.last_active_frame or is_distant:
            return
        sources = (other.write_frames > self.last_active_frame).nonzero()
        x, y, yaw = self.corner.between(other.corner)
        rotation = self.cells.new_tensor([[np.cos(yaw), -np.sin(yaw)], [np.sin(yaw), np.cos(yaw)]])  # of (row, column)
        targets = ((sources + 0.5) @ rotation + self.cells.new_tensor([y, x]) / CELL_SIZE_M).floor().long()
        is_inside = ((targets >= 0) & (targets < SIDE_CELLS)).all(1)
        sources, targets = (cells[is_inside, 0] * SIDE_CELLS + cells[is_inside, 1] for cells in (sources, targets))
        is_newer = other.write_frames.take(sources) > self.write_frames.take(targets)
        for layer, other_layer in zip(self._get_flat_layers().values(), other._get_flat_layers().values(), strict=True):
            layer[targets[is_newer]] = other_layer[sources[is_newer]]

    def _allocate_layers(self, channel_count: int) -> None:
        self.cells = torch.zeros(*_SHAPE, channel_count, device=self._device)
        # The frame that last wrote each cell, or 0.
        self.write_frames = torch.zeros(_SHAPE, dtype=torch.int32, device=self._device)
        # The read-out, which stays valid when the weights change.
        self.occupancy = torch.tensor(UNKNOWN_CELL, dtype=torch.uint8, device=self._device).repeat(*_SHAPE, 1)
        self._snapshot_cache = (-1, {})

    def _get_flat_layers(self) -> dict[str, Tensor]:
        """Views (SIDE_CELLS ** 2, ...) of the layers, by their keys in the memory file."""
        layers = {"cells": self.cells, "written_at": self.write_frames, "occupancy": self.occupancy}
        return {name: layer.flatten(0, 1) for name, layer in layers.items()}
