"""The location-addressed part of the neural map.

A frame updates only the active submap, so its cost does not depend on the map's size. Submaps overlap widely:
one that becomes active first merges the cells that its neighbors have written since it was last active.
"""

import cv2
import numpy as np
import torch
from torch import Tensor

from memory_nav.core.geometry import Pose
from memory_nav.mapping.config import MappingConfig
from memory_nav.mapping.fusion import Fusion, make_cells_from_occupancy
from memory_nav.mapping.inverse_sensor_model import (
    CELL_SIZE_M,
    FrustumEvidence,
    compute_frustum_outline,
    project_to_grid,
)
from memory_nav.mapping.occupancy_grid import UNKNOWN_CELL, OccupancyGridMap, get_free_mask
from memory_nav.mapping.submap import SIDE_CELLS, Submap
from memory_nav.mapping.trajectory_correction import TrajectoryCorrection
from memory_nav.models.fusion import BEYOND, OCCUPIED, READ_MARGIN


class NeuralGrid:
    def __init__(self, fusion: Fusion, device: torch.device, config: MappingConfig) -> None:
        self.fusion = fusion
        self.device = device
        self.submaps: list[Submap] = []
        self.active_index = -1
        self.occupancy = OccupancyGridMap()
        self.frame_count = 0
        self._config = config

    def write(
        self, frustum: FrustumEvidence, column_features: Tensor, camera_pose: Pose, is_new_frame: bool = True
    ) -> None:
        """`column_features`: (COLUMN_COUNT, features). `camera_pose` is in the map frame."""
        submap = self._activate_submap(camera_pose)
        self.frame_count += is_new_frame
        submap.last_active_frame = self.frame_count
        local_pose = submap.corner.between(camera_pose)
        rows, columns = _compute_window(compute_frustum_outline(frustum, local_pose))
        evidence = project_to_grid(frustum, local_pose, rows, columns)
        indices = evidence.rows * SIDE_CELLS + evidence.columns
        cells = submap.cells.flatten(0, 1)
        cells.index_copy_(0, indices, self.fusion.write(cells.index_select(0, indices), evidence, column_features))
        submap.write_frames.view(-1).index_fill_(0, indices, self.frame_count)
        floor_mask = torch.zeros(len(rows), len(columns), dtype=torch.bool, device=self.device)
        is_floor = evidence.values[:, BEYOND] >= self._config.min_floor_probability
        floor_mask[evidence.rows - rows.start, evidence.columns - columns.start] = is_floor
        self._update_occupancy(submap, rows, columns, floor_mask)

    def apply_correction(self, correction: TrajectoryCorrection) -> None:
        for submap in self.submaps:
            if submap.last_active_frame >= correction.frame_indices[0]:
                submap.apply_correction(correction)
        self.rebuild_occupancy()

    def make_snapshot(self) -> dict[str, Tensor]:
        anchors = [[*submap.anchor, submap.last_active_frame] for submap in self.submaps]
        tensors = {"anchors": torch.tensor(anchors, dtype=torch.float64)}
        for index, submap in enumerate(self.submaps):
            tensors |= {f"{index}/{name}": value for name, value in submap.make_snapshot().items()}
        return tensors

    def restore_snapshot(self, tensors: dict[str, Tensor], is_same_fusion: bool) -> None:
        """Only the fusion that wrote a cell can read it. For another, the cells are rebuilt from the occupancy."""
        self.submaps = []
        for index, (*anchor, last_active_frame) in enumerate(tensors["anchors"].tolist()):
            snapshot = {key.split("/")[1]: value for key, value in tensors.items() if key.startswith(f"{index}/")}
            if not is_same_fusion:
                snapshot["cells"] = make_cells_from_occupancy(self.fusion, snapshot["occupancy"].to(self.device))
            self.submaps.append(Submap(Pose(*anchor), self.fusion.channels, self.device, int(last_active_frame)))
            self.submaps[index].restore_snapshot(snapshot)
        activations = [(submap.last_active_frame, index) for index, submap in enumerate(self.submaps)]
        self.frame_count, self.active_index = max(activations, default=(0, -1))
        self.rebuild_occupancy()

    def rebuild_occupancy(self) -> None:
        """Where submaps overlap, the most recently active one takes priority."""
        self.occupancy.clear()
        for submap in sorted(self.submaps, key=lambda submap: submap.last_active_frame):
            mask = submap.observed_mask.cpu().numpy()
            column, row, width, height = cv2.boundingRect(mask.view(np.uint8))
            if width:
                window = np.s_[row : row + height, column : column + width]
                corner = submap.get_cell_corner(row, column)
                self.occupancy.write_patch(submap.occupancy[window].cpu().numpy(), corner, mask[window])

    def _activate_submap(self, camera_pose: Pose) -> Submap:
        config = self._config
        submaps = self.submaps
        if self.active_index < 0 or submaps[self.active_index].get_offset(camera_pose) > config.max_anchor_offset_m:
            offsets = [(submap.get_offset(camera_pose), index) for index, submap in enumerate(submaps)]
            offset, self.active_index = min(offsets, default=(np.inf, 0))
            if offset > config.max_anchor_offset_m:
                x, y = (np.round(camera_pose.xy / config.submap_spacing_m) * config.submap_spacing_m).tolist()
                self.active_index = len(submaps)
                submaps.append(Submap(Pose(x, y), self.fusion.channels, self.device))
            for other in submaps:
                submaps[self.active_index].merge_newer_cells(other)
        return submaps[self.active_index]

    def _update_occupancy(self, submap: Submap, rows: range, columns: range, floor_mask: Tensor) -> None:
        """A cell that is not yet free becomes so only in `floor_mask`. Elsewhere it is unknown instead."""
        padded_window = tuple(slice(axis.start - READ_MARGIN, axis.stop + READ_MARGIN) for axis in (rows, columns))
        probabilities = self.fusion.read(submap.cells[padded_window].contiguous())
        patch = (probabilities[OCCUPIED:] * 255).byte().permute(1, 2, 0).contiguous()
        stored_patch = submap.occupancy[rows.start : rows.stop, columns.start : columns.stop]
        patch[..., 1].masked_fill_(get_free_mask(patch) & ~(get_free_mask(stored_patch) | floor_mask), UNKNOWN_CELL[1])
        stored_patch.copy_(patch)
        self.occupancy.write_patch(patch.cpu().numpy(), submap.get_cell_corner(rows.start, columns.start))


def _compute_window(points: np.ndarray) -> tuple[range, range]:
    """The rows and columns whose read-out `points` affect. Sizes are rounded up so that tensor shapes recur."""
    start = np.floor(points.min(0) / CELL_SIZE_M).astype(int) - READ_MARGIN
    size = -(-(np.ceil(points.max(0) / CELL_SIZE_M).astype(int) + READ_MARGIN - start) // 8) * 8
    start = np.clip(start, READ_MARGIN, SIDE_CELLS - READ_MARGIN - size)
    return range(start[1], start[1] + size[1]), range(start[0], start[0] + size[0])
