"""Aligns the floor boundaries of two sets of views by ICP, and scores their overlap."""

from __future__ import annotations

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.ndimage import minimum_filter1d
from scipy.spatial import cKDTree

from memory_nav.core.camera import COLUMN_COUNT, HALF_FOV_TANGENT, compute_column_tangents, project_to_column
from memory_nav.core.geometry import Pose, compose_poses, compute_pose_distances
from memory_nav.localization.config import ScanMatchingConfig

_RAYS = np.column_stack([np.ones(COLUMN_COUNT), -compute_column_tangents(COLUMN_COUNT)])
_NORMAL_SPAN = 3  # the columns on each side from which a normal is estimated
_COLUMN_STRIDE = 2


class SurfacePoints(NamedTuple):
    points: np.ndarray  # (n, 2)
    normals: np.ndarray  # (n, 2)
    errors: np.ndarray  # (n,): standard deviations in meters


class DepthScans:
    """`camera_poses`: (views, 3). `depths`: (views, COLUMN_COUNT) meters, 0 where the boundary is not confident."""

    def __init__(self, camera_poses: np.ndarray, depths: np.ndarray, config: ScanMatchingConfig) -> None:
        self.camera_poses = camera_poses
        self.depths = depths
        self.config = config
        yaws = camera_poses[:, 2]
        self._axes = np.array([[np.cos(yaws), np.sin(yaws)], [-np.sin(yaws), np.cos(yaws)]]).transpose(2, 0, 1)

    @cached_property
    def _points(self) -> np.ndarray:
        return (self.depths[..., None] * _RAYS) @ self._axes + self.camera_poses[:, None, :2]

    @cached_property
    def _hit_mask(self) -> np.ndarray:
        return (self.depths > 0) & (self.depths < self.config.max_depth_m)

    @property
    def boundary_points(self) -> np.ndarray:
        """(n, 2), of all the views."""
        return self._points[self._hit_mask]

    @property
    def floor_outlines(self) -> np.ndarray:
        """(views, COLUMN_COUNT + 1, 2): polygons around the floor that each view saw."""
        depths = np.pad(self.depths.clip(max=self.config.max_depth_m), ((0, 0), (1, 0)))
        return (depths[..., None] * np.pad(_RAYS, ((1, 0), (0, 0)))) @ self._axes + self.camera_poses[:, None, :2]

    def transform(self, transform: Pose) -> DepthScans:
        return DepthScans(compose_poses(np.array([transform]), self.camera_poses), self.depths, self.config)

    def select(self, indices: np.ndarray) -> DepthScans:
        return DepthScans(self.camera_poses[indices], self.depths[indices], self.config)

    def select_near(self, camera_pose: Pose, max_count: int) -> DepthScans:
        """Up to `max_count` views that may overlap one taken at `camera_pose`, nearest first."""
        distances, angles = compute_pose_distances(self.camera_poses, camera_pose)
        nearest = np.argsort(distances + self.config.view_angle_weight_m_per_rad * angles)[:max_count]
        return self.select(nearest[distances[nearest] < 2 * self.config.max_depth_m])

    @cached_property
    def surface(self) -> SurfacePoints:
        """The points that lie on straight segments."""
        config = self.config
        starts = (0, _NORMAL_SPAN, 2 * _NORMAL_SPAN)
        slices = [slice(start, COLUMN_COUNT - 2 * _NORMAL_SPAN + start, _COLUMN_STRIDE) for start in starts]
        left, middle, right = (self._points[:, columns] for columns in slices)
        lengths = np.linalg.norm(right - left, axis=2)
        normals = (right - left)[..., ::-1] * (1, -1) / lengths[..., None].clip(1e-6)
        max_deviations = config.base_deviation_m + config.deviation_m_per_m * lengths
        is_straight = np.linalg.norm(middle - (left + right) / 2, axis=2) < max_deviations
        is_hit = np.all([self._hit_mask[:, columns] for columns in slices], 0)
        mask = is_hit & is_straight & (lengths < config.max_segment_length_m)
        return SurfacePoints(middle[mask], normals[mask], self._estimate_error(self.depths[:, slices[1]])[mask])

    @cached_property
    def tree(self) -> cKDTree:
        """Of the surface's points and weighted normals."""
        points, normals, _ = self.surface
        return cKDTree(np.hstack([points, self.config.normal_weight_m * normals]), balanced_tree=False)

    def measure_overlap(self, other: DepthScans) -> tuple[float, float]:
        """The meters of `other`'s boundary that these views confirm, and the meters that they observed as free."""
        config = self.config
        is_hit = other._hit_mask[:, ::_COLUMN_STRIDE]
        points = other._points[:, ::_COLUMN_STRIDE][is_hit]
        other_depths = other.depths[:, ::_COLUMN_STRIDE][is_hit]
        origins = np.einsum("vab,vb->av", self._axes, self.camera_poses[:, :2])
        forward, left = self._axes.transpose(1, 0, 2) @ points.T - origins[..., None]
        is_in_range = (forward > config.min_depth_m) & (forward < config.max_depth_m)
        view, point = np.nonzero((np.abs(left) < forward * HALF_FOV_TANGENT) & is_in_range)
        depths = forward[view, point]
        column = project_to_column(-left[view, point] / depths).astype(int).clip(0, COLUMN_COUNT - 1)
        errors = np.hypot(self._estimate_error(depths), self._estimate_error(other_depths[point]))
        tolerances = config.base_inlier_tolerance_m + config.inlier_tolerance_sigmas * errors
        is_conflict = depths < minimum_filter1d(self.depths, 7, axis=1)[view, column] - tolerances
        is_inlier = np.abs(depths - self.depths[view, column]) < tolerances
        conflicts, inliers = (np.bincount(point, votes, len(points)) for votes in (is_conflict, is_inlier))
        lengths = other_depths * 2 * HALF_FOV_TANGENT * _COLUMN_STRIDE / COLUMN_COUNT
        return float(lengths[(inliers > 0) & (inliers >= conflicts)].sum()), float(lengths[conflicts > inliers].sum())

    def _estimate_error(self, depths: np.ndarray) -> np.ndarray:
        return self.config.base_depth_error_m + self.config.depth_error_m_per_m2 * depths**2


class OverlapScore(NamedTuple):
    inlier_length: float  # meters of boundary, summed over the views
    conflict_length: float  # the same, of boundary that the other views saw as floor


def score_overlap(source: DepthScans, target: DepthScans) -> OverlapScore:
    """For scans in one frame. Each is scored against the other, with equal weight regardless of their view counts."""
    source_inliers, source_conflicts = target.measure_overlap(source)
    target_inliers, target_conflicts = source.measure_overlap(target)
    weight = (source_inliers + source_conflicts + 0.1) / (target_inliers + target_conflicts + 0.1)
    inlier_length = (source_inliers + weight * target_inliers) / 2
    return OverlapScore(inlier_length, (source_conflicts + weight * target_conflicts) / 2)


def align_scans(
    source: DepthScans, target: DepthScans, guess: Pose, guess_std: tuple[float, float]
) -> tuple[Pose, np.ndarray]:
    """Point-to-line ICP. Returns `source`'s frame in `target`'s, and the information (3, 3) on the last camera pose.

    `guess_std`: the meters and radians by which `guess` may misplace that pose. Unconstrained axes stay as guessed.
    """
    if not (len(source.surface.points) and len(target.surface.points)):
        return guess, np.zeros((3, 3))
    config = target.config
    pivot = Pose(*source.camera_poses[-1])
    local_points = pivot.to_local(source.surface.points)
    local_normals = Pose(yaw=pivot.yaw).to_local(source.surface.normals)
    initial_pose = guess.compose(pivot)
    prior = np.array([guess_std[0], *guess_std]) ** -2.0
    delta = np.zeros(3)
    for gate in config.gate_distances_m:
        pose = Pose(*(initial_pose + delta).tolist())
        points = pose.to_parent(local_points)
        queries = np.hstack([points, config.normal_weight_m * Pose(yaw=pose.yaw).to_parent(local_normals)])
        distances, nearest = target.tree.query(queries, distance_upper_bound=gate + config.gate_margin_m)
        is_matched = np.isfinite(distances)
        target_points, normals, errors = (field[nearest[is_matched]] for field in target.surface)
        lever_arms = points[is_matched] - pose.xy
        residuals = ((points[is_matched] - target_points) * normals).sum(1)
        variances = errors**2 + source.surface.errors[is_matched] ** 2
        weights = 1 / variances / (1 + residuals**2 / (variances + (gate / 3) ** 2)) ** 2
        weights /= config.points_per_independent_sample
        jacobian = np.column_stack([normals, lever_arms[:, 0] * normals[:, 1] - lever_arms[:, 1] * normals[:, 0]])
        information = (jacobian.T * weights) @ jacobian
        delta -= np.linalg.solve(information + np.diag(prior), jacobian.T @ (weights * residuals) + prior * delta)
    return Pose(*(initial_pose + delta).tolist()).compose(pivot.inverse()), information
