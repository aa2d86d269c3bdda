"""Finds loop closure candidates by aligning the latest keyframes with those of an earlier visit."""

from typing import NamedTuple

import numpy as np

from memory_nav.core.geometry import Pose, compose_poses
from memory_nav.localization.config import LoopDetectionConfig
from memory_nav.localization.correlative_matching import search_alignment
from memory_nav.localization.place_matcher import PlaceMatcher, PlaceQuery
from memory_nav.localization.scan_matching import DepthScans, score_overlap
from memory_nav.mapping.neural_map import NeuralMap


class LoopClosureCandidate(NamedTuple):
    row: int  # of a keyframe of the earlier visit
    camera_pose: Pose  # of the newest keyframe, in the map frame, according to that visit
    information: np.ndarray  # (3, 3), on the map's axes
    inlier_length: float  # meters


def detect_loop(
    neural_map: NeuralMap, matcher: PlaceMatcher, query: PlaceQuery, ages: np.ndarray
) -> LoopClosureCandidate | None:
    """`query` is the newest keyframe's. `ages` (keyframes,): the meters traveled since each keyframe."""
    config = matcher.config.loop_detection
    if not (is_old := ages >= config.min_loop_length_m).any():
        return None
    scans = matcher.get_depth_scans(neural_map)
    source = scans.select(np.argsort(neural_map.keyframe_frame_indices, kind="stable")[-config.query_view_count :])
    camera_pose = Pose(*source.camera_poses[-1].tolist())
    guesses = [Pose()]
    rows = neural_map.keyframes.find_nearest_keyframes(query.keyframe_data.key, config.retrieved_keyframe_count)
    if len(rows := rows[is_old[rows]][: config.compared_keyframe_count]):
        matches = matcher.compare(neural_map, query, rows)
        matched_pose = Pose(*matches.camera_poses[matches.logits.argmax()].tolist())
        if matches.logits.max() > 0 and matched_pose.is_apart_from(camera_pose, *config.min_guess_separation_m_rad):
            guesses.append(matched_pose.compose(camera_pose.inverse()))
    candidates = []
    for guess in guesses:
        if len(rows := _select_visit(scans, source.transform(guess), ages, config)):
            target = scans.select(rows)
            transform, information = search_alignment(source, target, guess, config.initial_std_m_rad)
            inlier_length, conflict_length = score_overlap(source.transform(transform), target)
            if (
                inlier_length > config.min_inlier_length_m
                and conflict_length < config.max_conflict_ratio * inlier_length
            ):
                row = int(rows[len(rows) // 2])
                candidates.append(LoopClosureCandidate(row, transform.compose(camera_pose), information, inlier_length))
    return max(candidates, key=lambda candidate: candidate.inlier_length, default=None)


def _select_visit(scans: DepthScans, source: DepthScans, ages: np.ndarray, config: LoopDetectionConfig) -> np.ndarray:
    """The rows that view the same area as `source`, by age. They are from one visit, since drift separates visits."""
    center = np.array([Pose(config.view_center_depth_m)])
    centers, source_centers = (compose_poses(views.camera_poses, center)[:, :2] for views in (scans, source))
    distances = np.linalg.norm(centers - source_centers.mean(0), axis=1)
    rows = np.flatnonzero((ages >= config.min_loop_length_m) & (distances < config.max_view_center_distance_m))
    if not len(rows):
        return rows
    rows = rows[np.argsort(distances[rows])[: 4 * config.reference_keyframe_count]]
    is_same_visit = np.abs(ages[rows, None] - ages[rows]) <= config.visit_length_m
    sizes = is_same_visit.sum(1).clip(max=config.reference_keyframe_count // 2)
    # The oldest of the large visits closes the longest loop.
    oldest = np.argmax((sizes >= config.min_visit_size_ratio * sizes.max()) * ages[rows])
    rows = rows[is_same_visit[oldest]][: config.reference_keyframe_count]
    return rows[np.argsort(ages[rows])]
