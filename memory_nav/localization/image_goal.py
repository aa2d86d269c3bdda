"""Localizes a goal image in the map. A weak or ambiguous match is an error."""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from memory_nav.core.errors import UserError
from memory_nav.core.geometry import Pose, compute_pose_distances
from memory_nav.localization.config import ImageGoalConfig, LocalizationConfig
from memory_nav.localization.place_matcher import PlaceMatcher, PlaceMatches, PlaceQuery
from memory_nav.localization.raycast_matching import refine_pose_by_raycast
from memory_nav.mapping.neural_map import NeuralMap
from memory_nav.mapping.occupancy_grid import OccupancyGridMap

NO_MATCH_REASON = "the photo shows no place that the robot has seen"
AMBIGUOUS_MATCH_REASON = "the photo looks like more than one place"
CANDIDATE_COUNT = 32


class NoMatchError(UserError):
    """No keyframe resembles the image."""


class ImageGoalCandidate(NamedTuple):
    camera_pose: Pose  # in the map frame
    row: int  # of the best matching keyframe
    score: float  # the match logit, less a penalty for the raycast residual


def _find_candidates(
    matches: PlaceMatches, depths: np.ndarray, grid: OccupancyGridMap, config: LocalizationConfig
) -> list[ImageGoalCandidate]:
    """Clusters `matches` by pose. Returns a candidate for each cluster, by descending score."""
    candidates: list[ImageGoalCandidate] = []
    max_distance, max_angle = config.image_goal.cluster_tolerance_m_rad
    is_remaining = np.ones(len(matches.rows), bool)
    while len(candidates) < config.image_goal.max_cluster_count and is_remaining.any():
        best = int(np.flatnonzero(is_remaining)[matches.logits[is_remaining].argmax()])
        guess = Pose(*matches.camera_poses[best].tolist())
        distances, angles = compute_pose_distances(matches.camera_poses, guess)
        is_in_cluster = is_remaining & (distances < max_distance) & (angles < max_angle)
        pose, residual = refine_pose_by_raycast(grid, depths, guess, matches.errors[best], config.raycast_matching)
        logit = float(np.logaddexp.reduce(matches.logits[is_in_cluster]))
        score = logit - config.image_goal.score_per_residual * residual
        candidates.append(ImageGoalCandidate(pose, int(matches.rows[best]), score))
        is_remaining &= ~is_in_cluster
    return sorted(candidates, key=lambda candidate: -candidate.score)


def select_candidate(candidates: list[ImageGoalCandidate], config: ImageGoalConfig) -> ImageGoalCandidate:
    """The first candidate, averaged in position with those near it. Raises UserError if another is too probable."""
    best = candidates[0]
    points = np.array([candidate.camera_pose.xy for candidate in candidates])
    probabilities = softmax([candidate.score / config.softmax_temperature for candidate in candidates])
    is_near = np.hypot(*(points - best.camera_pose.xy).T) < config.merge_distance_m
    second_best = probabilities[~is_near].max(initial=0)
    if probabilities[is_near].sum() < max(config.min_probability, config.min_probability_ratio * second_best):
        raise UserError(AMBIGUOUS_MATCH_REASON)
    x, y = np.average(points, 0, probabilities * is_near).tolist()
    return best._replace(camera_pose=Pose(x, y, best.camera_pose.yaw))


def localize_image(
    query: PlaceQuery, neural_map: NeuralMap, matcher: PlaceMatcher, is_early_stop: bool = False
) -> ImageGoalCandidate:
    """`is_early_stop`: a match would end a search, so it needs a higher score. Raises UserError without a match."""
    config = matcher.config.image_goal
    is_blank = query.keyframe_data.thumbnail.std((0, 1)).max() < config.min_image_std_gray_levels
    if not len(neural_map.keyframes) or is_blank:
        raise NoMatchError(NO_MATCH_REASON)
    matches = matcher.find_matches(neural_map, query, CANDIDATE_COUNT)
    candidates = _find_candidates(matches, query.keyframe_data.depths, neural_map.grid.occupancy, matcher.config)
    if candidates[0].score < (config.min_early_stop_score if is_early_stop else config.min_match_score):
        raise NoMatchError(NO_MATCH_REASON)
    return select_candidate(candidates, config)
