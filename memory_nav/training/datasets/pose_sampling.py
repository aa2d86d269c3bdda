"""Camera poses for training views. Each sampler returns (count, 3) rows of x, y and yaw in the floor plan's frame."""

import math
from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator
from scipy.ndimage import distance_transform_edt

from memory_nav.core.grid import Grid2D
from memory_nav.core.lens_view import BODY_HEIGHT_RATIOS
from memory_nav.sim.scene.floor_plan import FloorPlan
from memory_nav.sim.scene.primitive import MAX_FLAT_HEIGHT_M, Material, Primitive

_RESOLUTION_M = 0.05
_BORDER_CELLS = 7  # cells of a floor plan's grid that lie beyond its outer walls
_MIN_CAMERA_CLEARANCE_M = 0.11


def compute_clearance(plan: FloorPlan, height: float = 0.3) -> Grid2D:
    """Returns each cell's distance to the nearest hazard below `height` in meters, and 0 outside the building."""
    occupancy = plan.rasterize_occupancy(height, _RESOLUTION_M)
    interior = slice(_BORDER_CELLS, -_BORDER_CELLS)
    distances = cv2.distanceTransform(1 - occupancy.cells, cv2.DIST_L2, 3)[interior, interior]
    return occupancy.with_cells(np.pad(distances * _RESOLUTION_M, _BORDER_CELLS))


def _sample_cells(rng: Generator, weights: np.ndarray, count: int) -> tuple[np.ndarray, ...]:
    return np.unravel_index(rng.choice(weights.size, count, p=weights.ravel() / weights.sum()), weights.shape)


def sample_near_obstacles(clearance: Grid2D, rng: Generator, count: int, scale: float = 1.0) -> np.ndarray:
    """Headings are uniform. Positions are biased toward obstacles, where errors cost most, within `scale` meters."""
    weights = np.exp(-clearance.cells.astype(float) / scale) * (clearance.cells > _MIN_CAMERA_CLEARANCE_M)
    return np.column_stack([clearance.to_points(*_sample_cells(rng, weights, count)), rng.uniform(0, math.tau, count)])


def sample_training_poses(
    plan: FloorPlan, rng: Generator, count: int, camera_height: float, min_depth: float
) -> np.ndarray:
    """Up to two thirds of the poses face what is easily misread. The nearest visible floor is `min_depth` m away."""
    clearance = compute_clearance(plan, BODY_HEIGHT_RATIOS[0] * camera_height)
    furniture = [
        box for box in plan.get_obstacles(BODY_HEIGHT_RATIOS[0] * camera_height) if box.material >= Material.FURNITURE
    ]
    meshes = [mesh.bounds.transform(pose) for mesh, pose in plan.meshes]
    low_obstacles = [box for box in furniture if box.top < 0.2]
    masks = [_rasterize(plan, targets) for targets in (plan.drops, furniture, meshes, meshes, low_obstacles)]
    masks.append(_find_rug_edges(plan, clearance))
    distance_range = (0.8 * min_depth, 1.5 + 2 * min_depth)
    poses = [_sample_facing(clearance, mask > 0, distance_range, rng, count // 9) for mask in masks]
    poses.append(sample_near_obstacles(clearance, rng, count - sum(map(len, poses)), 1 + 2 * min_depth))
    return rng.permutation(np.concatenate(poses))


def sample_drop_poses(
    plan: FloorPlan, rng: Generator, count: int, camera_height: float, min_depth: float
) -> np.ndarray:
    """Poses that pass or approach a drop-off, and fewer at a rug's edge, which looks much the same."""
    clearance = compute_clearance(plan, BODY_HEIGHT_RATIOS[0] * camera_height)
    distance_range = (_MIN_CAMERA_CLEARANCE_M, 0.7 + 2 * min_depth)
    targets = (_rasterize(plan, plan.drops), count * 3 // 4), (_find_rug_edges(plan, clearance), count // 4)
    poses = [_sample_facing(clearance, mask > 0, distance_range, rng, size, 0.9) for mask, size in targets]
    poses.append(sample_near_obstacles(clearance, rng, count - sum(map(len, poses)), min_depth))
    return rng.permutation(np.concatenate(poses))


def _find_rug_edges(plan: FloorPlan, clearance: Grid2D) -> np.ndarray:
    rugs = [layer for layer in plan.primitives if layer.top <= MAX_FLAT_HEIGHT_M and layer.half_y > 0.2]
    edges = cv2.morphologyEx(_rasterize(plan, rugs), cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8))
    return edges * (clearance.cells > 0.25)


def _rasterize(plan: FloorPlan, primitives: list[Primitive]) -> np.ndarray:
    return replace(plan, wall_mask=None).rasterize(primitives, _RESOLUTION_M).cells


def _sample_facing(
    clearance: Grid2D,
    target_mask: np.ndarray,
    distance_range: tuple[float, float],
    rng: Generator,
    count: int,
    yaw_std_rad: float = 0.4,
) -> np.ndarray:
    """Headings scatter around that of the nearest target. Returns no pose if there is no target."""
    distances, nearest = distance_transform_edt(~target_mask, _RESOLUTION_M, return_indices=True)
    is_in_range = (distances > distance_range[0]) & (distances < distance_range[1])
    weights = ((clearance.cells > _MIN_CAMERA_CLEARANCE_M) & is_in_range) / (distances + 0.1)
    if not (target_mask.any() and weights.any()):
        return np.empty((0, 3))
    rows, columns = _sample_cells(rng, weights, count)
    headings = np.arctan2(nearest[0, rows, columns] - rows, nearest[1, rows, columns] - columns)
    return np.column_stack([clearance.to_points(rows, columns), headings + rng.normal(0, yaw_std_rad, count)])
