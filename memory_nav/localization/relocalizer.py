"""Localizes the robot in a map that was built in another odom frame, and then tracks and checks that fix."""

from collections import deque
from enum import Enum, auto

import numpy as np

from memory_nav.core.geometry import Pose, compose_poses, compute_pose_distances
from memory_nav.localization.place_matcher import PlaceMatcher, PlaceQuery
from memory_nav.localization.pose_verification import PoseVerifier, QueryView
from memory_nav.mapping.keyframe_belief import KeyframeBelief
from memory_nav.mapping.neural_map import NeuralMap


class FixStatus(Enum):
    PROVISIONAL = auto()
    CONFIRMED = auto()
    REFUTED = auto()


class Relocalizer:
    """The belief over keyframes proposes poses, and the verifier scores them. Every `camera_pose` is in the odom frame.

    It compares views with the keyframes that `neural_map` has now, and never with later ones.
    """

    def __init__(self, neural_map: NeuralMap, matcher: PlaceMatcher) -> None:
        configs = matcher.config
        scans = matcher.get_depth_scans(neural_map)
        self.status = FixStatus.REFUTED  # there is no fix yet
        self._map = neural_map
        self._matcher = matcher
        self._config = config = configs.relocalizer
        self._belief = KeyframeBelief(neural_map.keyframes, scans.camera_poses, configs.keyframe_belief)
        self._verifier = PoseVerifier(scans, configs.pose_verification)
        self._views: deque[QueryView] = deque(maxlen=config.max_view_count)
        # Guesses of map_to_odom.
        self._candidates: deque[np.ndarray] = deque(maxlen=config.max_view_count * config.proposed_row_count)
        self._views_since_fix: deque[QueryView] = deque(maxlen=config.max_view_count // 2)
        self._distance_since_fix = 0.0

    def should_add_view(self, camera_pose: Pose) -> bool:
        spacing = self._config.view_spacing_m_rad
        return not self._views or self._views[-1].camera_pose.is_apart_from(camera_pose, *spacing)

    def relocalize(self, camera_pose: Pose, query: PlaceQuery) -> Pose | None:
        """Adds a view. Returns `map_to_odom` once one hypothesis scores well, and far better than any other."""
        config = self._config
        self._add_view(camera_pose, query)
        rows = self._map.keyframes.get_top_k_indices(self._belief.weights, config.proposed_row_count)
        proposals = self._matcher.compare(self._map, query, rows).camera_poses
        self._candidates.extend(compose_poses(proposals, np.array([camera_pose.inverse()])))
        candidates = np.array(self._candidates)
        scores = self._verifier.score_appearance(self._views, candidates)
        if scores.max() < config.min_candidate_score:
            return None
        map_to_odom, score = self._verify_best_candidate(candidates, scores)
        if score < config.min_fix_score:
            return None
        for _ in range(config.rival_count):
            if scores.max() == -np.inf:
                break
            rival, rival_score = self._verify_best_candidate(candidates, scores)
            is_distinct = rival.compose(camera_pose).is_apart_from(
                map_to_odom.compose(camera_pose), *config.min_rival_offset_m_rad
            )
            if is_distinct and rival_score > score - config.min_fix_score:
                return None
        return map_to_odom

    def begin_check(self) -> None:
        """Call it when a fix is applied. Only later views can confirm or refute it."""
        self.status = FixStatus.PROVISIONAL
        self._views_since_fix.clear()
        self._distance_since_fix = 0.0

    def track(self, camera_pose: Pose, query: PlaceQuery, map_to_odom: Pose) -> Pose:
        """Adds a view, updates `status`, and returns a refined `map_to_odom`."""
        config = self._config
        step = self._add_view(camera_pose, query)
        map_to_odom = self._verifier.track_views(list(self._views)[-config.tracking_view_count :], map_to_odom)
        if self.status is FixStatus.PROVISIONAL:
            self._views_since_fix.append(self._views[-1])
            self._distance_since_fix += step.distance_to(Pose())
            score = self._verifier.score_pose(self._views_since_fix, map_to_odom)
            min_distance, max_distance = config.confirmation_distance_range_m
            if score < -config.min_fix_score:
                self.status = FixStatus.REFUTED
            elif self._distance_since_fix > (min_distance if score > config.min_fix_score else max_distance):
                self.status = FixStatus.CONFIRMED
        return map_to_odom

    def _add_view(self, camera_pose: Pose, query: PlaceQuery) -> Pose:
        """Returns the motion since the last."""
        key, _, depths = query.keyframe_data
        step = self._views[-1].camera_pose.between(camera_pose) if self._views else Pose()
        self._belief.update(key, step)
        self._views.append(QueryView(camera_pose, depths, (self._belief.keys[0] @ key).cpu().numpy()))
        return step

    def _verify_best_candidate(self, candidates: np.ndarray, scores: np.ndarray) -> tuple[Pose, float]:
        """Refines and scores the cluster around the best of `candidates`, and sets its `scores` to minus infinity."""
        camera_pose = self._views[-1].camera_pose
        poses = compose_poses(candidates, np.array([camera_pose]))
        distances, angles = compute_pose_distances(poses, Pose(*poses[scores.argmax()]))
        max_distance, max_angle = self._config.cluster_tolerance_m_rad
        is_near = (distances < max_distance) & (angles < max_angle)
        weights = is_near * np.exp((scores - scores.max()) / self._config.cluster_temperature)
        scores[is_near] = -np.inf
        x, y, cos, sin = np.average(np.c_[poses[:, :2], np.cos(poses[:, 2]), np.sin(poses[:, 2])], 0, weights).tolist()
        guess = Pose(x, y, float(np.arctan2(sin, cos))).compose(camera_pose.inverse())
        return self._verifier.refine_guess(self._views, guess)
