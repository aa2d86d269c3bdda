"""Tests a guess of where recent views lie in a stored map, by their appearance and by their floor boundaries."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.spatial import cKDTree

from memory_nav.core.geometry import Pose, compose_poses
from memory_nav.localization.config import PoseVerificationConfig
from memory_nav.localization.correlative_matching import search_alignment
from memory_nav.localization.scan_matching import DepthScans, align_scans, score_overlap

_NEIGHBOR_COUNT = 6
_BLOCK_VIEW_COUNT = 4
_MAX_SAMPLED_KEYFRAME_COUNT = 200


class QueryView(NamedTuple):
    camera_pose: Pose  # in the odom frame
    depths: np.ndarray  # (COLUMN_COUNT,)
    cosines: np.ndarray  # (keyframes,): of its key to each stored one


def _measure_self_conflict(scans: DepthScans) -> float:
    """The fraction of the overlapping boundary on which alternate blocks of views disagree."""
    is_odd = np.arange(len(scans.depths)) // _BLOCK_VIEW_COUNT % 2 == 1
    inlier_length, conflict_length = score_overlap(scans.select(is_odd), scans.select(~is_odd))
    return conflict_length / (inlier_length + conflict_length + 1)


class PoseVerifier:
    """Scores are log-odds that a `map_to_odom` is right."""

    def __init__(self, map_scans: DepthScans, config: PoseVerificationConfig) -> None:
        self._map_scans = map_scans
        self._config = config
        self._tree = cKDTree(self._embed_poses(map_scans.camera_poses), balanced_tree=False)
        sample = map_scans.select(np.arange(len(map_scans.depths))[:_MAX_SAMPLED_KEYFRAME_COUNT])
        self._map_conflict_fraction = _measure_self_conflict(sample)

    def score_appearance(self, views: Sequence[QueryView], transforms: np.ndarray) -> np.ndarray:
        """(n,), for `transforms` (n, 3). A view with no keyframe near it is no evidence either way."""
        config = self._config
        scores = np.zeros(len(transforms))
        for camera_pose, _, cosines in views:
            points = self._embed_poses(compose_poses(transforms, np.array([camera_pose])))
            distances, rows = self._tree.query(points, _NEIGHBOR_COUNT, distance_upper_bound=1)
            expected_cosines = config.neutral_cosine + config.best_cosine_weight * (
                cosines.max() - config.neutral_cosine
            )
            evidence = config.score_per_cosine * (np.append(cosines, -1)[rows].max(1) - expected_cosines)
            scores += evidence.clip(-config.max_view_penalty) * (1 - distances[:, 0].clip(max=1) ** 2)
        return scores

    def score_pose(self, views: Sequence[QueryView], map_to_odom: Pose) -> float:
        config = self._config
        source, target = self._select_scans(views, map_to_odom)
        inlier_length, conflict_length = score_overlap(source.transform(map_to_odom), target)
        # Even at the right pose, two sets of views conflict as much as each does with itself.
        self_conflict = max(self._map_conflict_fraction, _measure_self_conflict(source))
        right = min(self_conflict + config.moved_fraction, config.max_right_conflict_fraction)
        wrong = right + config.misplaced_fraction
        geometry_score = inlier_length * math.log((1 - right) / (1 - wrong)) + conflict_length * math.log(right / wrong)
        return float(self.score_appearance(views, np.array([map_to_odom]))[0]) + geometry_score

    def refine_guess(self, views: Sequence[QueryView], guess: Pose) -> tuple[Pose, float]:
        """The best `map_to_odom` within a meter or so of `guess`, and its score.

        Where furniture has moved, the best fit of the floor boundaries can be wrong, so the nearest fit is scored too.
        """
        scans = self._select_scans(views, guess)
        fits = [align(*scans, guess, self._config.search_std_m_rad)[0] for align in (search_alignment, align_scans)]
        return max(((fit, self.score_pose(views, fit)) for fit in fits), key=lambda pair: pair[1])

    def track_views(self, views: Sequence[QueryView], guess: Pose) -> Pose:
        """Aligns the floor boundaries, from a `guess` that was right at the last view."""
        return align_scans(*self._select_scans(views, guess), guess, self._config.tracking_std_m_rad)[0]

    def _select_scans(self, views: Sequence[QueryView], map_to_odom: Pose) -> tuple[DepthScans, DepthScans]:
        camera_poses, depths, _ = zip(*views, strict=True)
        middle_pose = map_to_odom.compose(camera_poses[len(views) // 2])
        target = self._map_scans.select_near(middle_pose, self._config.reference_keyframe_count)
        return DepthScans(np.array(camera_poses), np.array(depths), target.config), target

    def _embed_poses(self, poses: np.ndarray) -> np.ndarray:
        """Poses whose views can resemble each other lie within a distance of 1."""
        distance, angle = self._config.neighborhood_m_rad
        return np.column_stack([poses[:, :2] / distance, np.cos(poses[:, 2]) / angle, np.sin(poses[:, 2]) / angle])
