"""Converts the encoder's boundary distribution for each image column to evidence for grid cells."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional as F

from memory_nav.core.camera import BOUNDARY_BIN_COUNT, COLUMN_COUNT, HALF_FOV_TANGENT, project_to_column, slope_to_bin
from memory_nav.core.geometry import Pose
from memory_nav.mapping.config import MappingConfig
from memory_nav.models.fusion import BEYOND, CONFIDENCE, Evidence

CELL_SIZE_M = 0.05
MAX_RANGE_M = 4.0

_DEPTH_STEP_M = CELL_SIZE_M / 2
DEPTHS_M = (np.arange(round(MAX_RANGE_M / _DEPTH_STEP_M)) + 0.5) * _DEPTH_STEP_M
_LEFTWARD_TANGENTS = np.linspace(HALF_FOV_TANGENT, -HALF_FOV_TANGENT, COLUMN_COUNT)
# (start depth index, stop depth index, column count): near the camera, one cell spans several columns.
_POOLING_BANDS = ((0, 16, 9), (16, 30, 5), (30, 64, 3))


class FrustumEvidence(NamedTuple):
    """Evidence by depth and image column, before projection to a grid."""

    values: Tensor  # (EVIDENCE_WIDTH, depths, COLUMN_COUNT)
    visible_mask: Tensor  # (depths, COLUMN_COUNT)


class InverseSensorModel:
    """`camera_height` is in meters. The channels' depth offsets are fixed, since LearnedFusion is trained on them."""

    def __init__(self, camera_height: float, device: torch.device, config: MappingConfig = MappingConfig()) -> None:
        def compute_tail(offset: float) -> np.ndarray:
            """(depths, bins): the fraction of each bin that lies beyond each depth plus `offset` meters."""
            limit = slope_to_bin(camera_height / np.maximum(DEPTHS_M + offset, 1e-3))
            fractions = np.clip(limit[:, None] + 0.5 - np.arange(BOUNDARY_BIN_COUNT), 0, 1)
            fractions[:, -1] = 0
            return fractions

        blind_zone = np.zeros((len(DEPTHS_M), BOUNDARY_BIN_COUNT))
        near_bins = slope_to_bin(camera_height / (DEPTHS_M - _DEPTH_STEP_M).clip(1e-3))
        blind_zone[near_bins >= BOUNDARY_BIN_COUNT - 1, -1] = 1
        near = compute_tail(-0.03)
        far = compute_tail(0.03)
        visible = compute_tail(-config.visible_depth_behind_boundary_m) + blind_zone
        matrices = [-far, near - far, compute_tail(-0.12) - near, far - compute_tail(0.12), blind_zone, visible]
        self._bins_to_depths = torch.tensor(np.concatenate(matrices), dtype=torch.float32, device=device)
        proximity = np.minimum(4 * camera_height / DEPTHS_M, 2)[:, None]
        off_axis = np.abs(np.linspace(-1, 1, COLUMN_COUNT))
        geometry = np.stack(np.broadcast_arrays(proximity, DEPTHS_M[:, None] / MAX_RANGE_M, off_axis))
        self._geometry_channels = torch.tensor(geometry, dtype=torch.float32, device=device)
        self._config = config

    def compute_evidence(self, boundary_logits: Tensor) -> FrustumEvidence:
        """`boundary_logits`: (BOUNDARY_BIN_COUNT, COLUMN_COUNT)."""
        # Smaller probabilities would be denormals, which are slow.
        probabilities = boundary_logits.clamp(min=boundary_logits.amax(0) - 20).softmax(0)
        channels = (self._bins_to_depths @ probabilities).view(6, len(DEPTHS_M), COLUMN_COUNT)
        # A cell takes the maximum occupancy of the columns that cross it.
        for start, stop, width in _POOLING_BANDS:
            padded = F.pad(channels[:2, start:stop], (width // 2,) * 2, value=-1.0)
            channels[:2, start:stop] = padded.unfold(2, width, 1).amax(3)
        channels[BEYOND].neg_()
        visible_mask = channels[5] > self._config.min_visible_probability
        channels[CONFIDENCE] = (probabilities[:-2] + probabilities[1:-1] + probabilities[2:]).amax(0)
        return FrustumEvidence(torch.cat([channels, self._geometry_channels]), visible_mask)


def project_to_grid(frustum: FrustumEvidence, camera_pose: Pose, rows: range, columns: range) -> Evidence:
    """The evidence for the visible cells in `rows` and `columns`. `camera_pose` is relative to the grid's corner."""
    device = frustum.values.device
    y = torch.arange(rows.start, rows.stop, device=device)[:, None] * CELL_SIZE_M + (CELL_SIZE_M / 2 - camera_pose.y)
    x = torch.arange(columns.start, columns.stop, device=device) * CELL_SIZE_M + (CELL_SIZE_M / 2 - camera_pose.x)
    cos = float(np.cos(camera_pose.yaw))
    sin = float(np.sin(camera_pose.yaw))
    depth = cos * x + sin * y
    right = sin * x - cos * y
    is_inside = (right.abs() < depth * (HALF_FOV_TANGENT - 1e-4)) & (depth < MAX_RANGE_M - 1e-4)
    image_column = project_to_column(right / depth.clamp(min=1e-6)).long()
    flat_indices = ((depth / _DEPTH_STEP_M).long() * COLUMN_COUNT + image_column) * is_inside
    row, column = (is_inside & frustum.visible_mask.take(flat_indices)).nonzero(as_tuple=True)
    flat_indices = flat_indices[row, column]
    values = frustum.values.flatten(1).index_select(1, flat_indices).T
    return Evidence(row + rows.start, column + columns.start, values, flat_indices % COLUMN_COUNT)


def compute_frustum_outline(frustum: FrustumEvidence, camera_pose: Pose) -> np.ndarray:
    """Points (n, 2), in the parent frame of `camera_pose`, whose bounding box contains the visible region."""
    mask = frustum.visible_mask.cpu().numpy()
    depths = (len(mask) - mask[::-1].argmax(0)) * mask.any(0) * _DEPTH_STEP_M
    return camera_pose.to_parent(np.stack([np.append(depths, 0), np.append(depths * _LEFTWARD_TANGENTS, 0)], 1))
