"""The thresholds of the localization stage.

A field that ends in `_m_rad` is a distance and an angle. One that ends in `_m_m_rad` is (x, y, yaw).
"""

import math
from dataclasses import dataclass

from memory_nav.mapping.config import KeyframeBeliefConfig


@dataclass(frozen=True)
class SlamConfig:
    replayed_observation_count: int = 24  # written to the map after relocalizing; more than a full turn
    bump_half_length_m: float = 0.15  # of a hazard mark
    barrier_half_length_m: float = 0.45  # for a cliff or a threshold, which is wider than the contact
    scratch_map_margin_m: float = 1.0  # allocated on each side of a kidnapped robot


@dataclass(frozen=True)
class WallDirectionConfig:
    """A slope is the drop below the camera over the forward distance."""

    enabled: bool = True
    max_residual: tuple[float, float] = (0.001, 0.015)  # RMS, of a straight segment: as a slope, and as a fraction
    residual_factor: float = 1.5  # a segment's residual, times this, adds to each column's error
    column_std_slope: float = 0.002
    pitch_std_rad: float = 0.003
    pitch_drift_rad_per_view: float = 0.0005
    max_std_rad: float = math.radians(4)
    view_std_rad: float = math.radians(1.5)  # common to all of a view's segments
    decay_per_view: float = 0.97
    min_support: float = 2.0  # views


@dataclass(frozen=True)
class OdometryTrackerConfig:
    enabled: bool = True
    view_spacing_m_rad: tuple[float, float] = (0.15, 0.2)
    # What is known before the first view.
    turn_scale_std: float = 0.04
    bias_std_rad_per_m: float = math.radians(0.4)
    latency_std_s: float = 0.05
    lever_arm_std_m: float = 0.02
    mount_std_rad: float = math.radians(1.5)
    focal_std_fraction: float = 0.015
    distortion_std: float = 0.03
    drift_fraction_per_view: float = 0.003  # of each of those, as a random walk
    # What differs from one view to the next.
    stamp_std_s: float = 0.01
    slip_std: tuple[float, float] = (math.radians(0.1), 0.004)  # radians per root meter, and per radian
    lateral_std_m: float = 0.001
    vibration_std_rad: float = 0.01
    common_inverse_depth_std: tuple[float, float] = (0.15, 0.15)  # in 1/m, and as a fraction
    # Corners.
    track_std_px: float = 0.3
    inverse_depth_std: tuple[float, float] = (0.1, 0.4)  # in 1/m, and as a fraction
    max_round_trip_error_px: float = 0.5
    max_independent_corner_count: int = 20
    min_inlier_count: int = 6
    max_chi_squared: float = 16.0


@dataclass(frozen=True)
class ScanMatchingConfig:
    max_depth_m: float = 5.0  # a more distant boundary shows only that the floor is free up to this depth
    max_depth_per_camera_height: float = 31.0  # a lower camera has a shorter range
    min_depth_m: float = 0.25  # of a point that is scored against another view
    base_depth_error_m: float = 0.02
    depth_error_m_per_m2: float = 0.018  # times the squared depth
    max_segment_length_m: float = 0.9  # of the segment from which a normal is estimated
    base_deviation_m: float = 0.01  # allowed from a straight segment
    deviation_m_per_m: float = 0.12  # of the segment's length
    normal_weight_m: float = 0.4  # in the nearest neighbor search; it separates the two faces of one wall
    view_angle_weight_m_per_rad: float = 0.3  # in ranking nearby views
    gate_distances_m: tuple[float, ...] = (0.4, 0.3, 0.2, 0.15, 0.15)  # one for each ICP iteration
    gate_margin_m: float = 0.1
    points_per_independent_sample: int = 8  # adjacent columns have correlated errors
    base_inlier_tolerance_m: float = 0.06
    inlier_tolerance_sigmas: float = 1.5
    score_per_cell: float = 0.25  # log-odds, for 10 cm of boundary that the exhaustive search matches
    refinement_std_m_rad: tuple[float, float] = (0.2, 0.05)  # of that search's result


@dataclass(frozen=True)
class RaycastMatchingConfig:
    """Residuals are in standard deviations of the inverse range."""

    max_range_m: float = 6.0
    translation_step_m: float = 0.08
    inverse_range_error_coefficients: tuple[float, float, float] = (0.03, 0.05, 0.04)  # of 1, 1 / m and 1 / m^2
    range_offset_m: float = 0.03
    max_residual_sigmas: float = 3.0
    unknown_residual_sigmas: float = 0.7  # for a ray into unknown space, or a column without a depth
    independent_sample_count: float = 8.0  # in one view; adjacent columns have correlated errors


@dataclass(frozen=True)
class PoseVerificationConfig:
    neighborhood_m_rad: tuple[float, float] = (1.3, 0.6)
    # A view supports a pose if a keyframe near it beats a blend of this cosine and the best of any keyframe.
    neutral_cosine: float = 0.55
    best_cosine_weight: float = 0.4
    score_per_cosine: float = 8.0
    max_view_penalty: float = 2.0
    # Fractions of the overlapping floor boundary that conflict.
    moved_fraction: float = 0.015  # at the right pose, beyond the views' own noise
    max_right_conflict_fraction: float = 0.25
    misplaced_fraction: float = 0.15  # at a wrong pose that fits well, beyond that
    reference_keyframe_count: int = 80
    search_std_m_rad: tuple[float, float] = (0.5, 0.2)
    tracking_std_m_rad: tuple[float, float] = (0.05, 0.01)


@dataclass(frozen=True)
class RelocalizerConfig:
    view_spacing_m_rad: tuple[float, float] = (0.3, 0.3)
    max_view_count: int = 40
    tracking_view_count: int = 10
    proposed_row_count: int = 4  # for each view
    cluster_tolerance_m_rad: tuple[float, float] = (1.5, 0.6)
    cluster_temperature: float = 3.0
    min_candidate_score: float = 0.0  # by appearance; below it, the floor boundaries are not compared
    min_fix_score: float = 7.0  # also the least margin over a rival, and what confirms or refutes a fix
    rival_count: int = 2
    min_rival_offset_m_rad: tuple[float, float] = (0.7, 0.3)
    confirmation_distance_range_m: tuple[float, float] = (3.0, 15.0)  # with that score, and without


@dataclass(frozen=True)
class LoopDetectionConfig:
    query_view_count: int = 10
    reference_keyframe_count: int = 40
    min_loop_length_m: float = 8.0
    visit_length_m: float = 4.0  # keyframes within this travel distance belong to one visit
    min_visit_size_ratio: float = 0.6  # to the visit with the most keyframes
    view_center_depth_m: float = 1.5
    max_view_center_distance_m: float = 2.5
    retrieved_keyframe_count: int = 24
    compared_keyframe_count: int = 4
    min_guess_separation_m_rad: tuple[float, float] = (0.5, 0.15)
    initial_std_m_rad: tuple[float, float] = (0.5, 0.15)
    min_inlier_length_m: float = 2.0
    max_conflict_ratio: float = 0.2  # to the inlier length


@dataclass(frozen=True)
class PoseGraphConfig:
    free_node_count: int = 64  # older nodes are fixed, which bounds the solve time


@dataclass(frozen=True)
class LoopClosureConfig:
    enabled: bool = True
    node_spacing_m: float = 2.0
    max_confirmation_node_count: int = 5  # between two candidates; only about half of the nodes have one
    first_pose_std_m_m_rad: tuple[float, float, float] = (0.1, 0.1, math.radians(2))
    odometry_std_m_m_rad: tuple[float, float, float] = (0.02, 0.02, math.radians(0.25))  # after 1 m; a random walk
    min_candidate_std_m_m_rad: tuple[float, float, float] = (0.03, 0.03, math.radians(0.4))
    information_factor: float = 3.0  # calibrates ICP's information to its errors on validation floor plans
    max_consistent_chi_squared: float = 6.0  # of a candidate that needs no correction
    max_solution_chi_squared: float = 20.0  # above it, drift does not explain the candidates


@dataclass(frozen=True)
class KidnapDetectorConfig:
    max_motion_m_rad: tuple[float, float] = (0.02, 0.02)
    settling_frame_count: int = 10
    min_changed_frame_count: int = 5
    min_valid_column_fraction: float = 0.25  # of the reference view
    depth_tolerance_fraction: float = 0.1
    changed_view_fraction: float = 0.2  # the view has changed if fewer of its columns match
    # The least fraction of matching columns and key cosine of a restored view, and of one under other light.
    min_restored_similarity: tuple[float, float] = (0.8, 0.8)
    min_relit_similarity: tuple[float, float] = (0.6, 0.7)


@dataclass(frozen=True)
class ImageGoalConfig:
    """Scores are logits."""

    min_image_std_gray_levels: float = 2.0
    cluster_tolerance_m_rad: tuple[float, float] = (1.0, 0.6)
    max_cluster_count: int = 8
    score_per_residual: float = 4.0
    min_match_score: float = -2.0
    min_early_stop_score: float = 2.5  # until a search has covered the building, the best match may be a false one
    softmax_temperature: float = 2.0
    merge_distance_m: float = 1.6  # a goal between two candidates this close is near to both
    min_probability: float = 0.5
    min_probability_ratio: float = 1.35  # to the best of the other candidates


@dataclass(frozen=True)
class LocalizationConfig:
    slam: SlamConfig = SlamConfig()
    odometry_tracker: OdometryTrackerConfig = OdometryTrackerConfig()
    wall_directions: WallDirectionConfig = WallDirectionConfig()
    scan_matching: ScanMatchingConfig = ScanMatchingConfig()
    raycast_matching: RaycastMatchingConfig = RaycastMatchingConfig()
    keyframe_belief: KeyframeBeliefConfig = KeyframeBeliefConfig()
    pose_verification: PoseVerificationConfig = PoseVerificationConfig()
    relocalizer: RelocalizerConfig = RelocalizerConfig()
    loop_detection: LoopDetectionConfig = LoopDetectionConfig()
    pose_graph: PoseGraphConfig = PoseGraphConfig()
    loop_closure: LoopClosureConfig = LoopClosureConfig()
    kidnap_detector: KidnapDetectorConfig = KidnapDetectorConfig()
    image_goal: ImageGoalConfig = ImageGoalConfig()
