"""The thresholds of the perception stage.

Suffixes give the units: _m, _s, _rad, _deg, _px (pixels) and _gray (levels from 0 to 255). Ratios, fractions,
probabilities and correlations have none. A pair named `motion` or `tolerance` is (meters, radians) unless noted.
"""

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class SynchronizerConfig:
    rate_tolerance_s: float = 0.015  # so that jitter in a 10 Hz camera does not halve its rate
    max_look_back_s: float = 0.5
    restart_radius_m: float = 0.1  # around the origin
    restart_tolerance: tuple[float, float] = (0.1, 0.2)  # from the predicted pose
    max_prediction_s: float = 1.0
    velocity_baseline_s: float = 0.1


@dataclass(frozen=True)
class FrozenImageConfig:
    min_distance_m: float = 0.004
    min_yaw_rad: float = 0.01
    timeout_s: float = 0.15  # a driver may repeat one frame
    sequence_frame_count: int = 4  # a plain, noiseless view can repeat fewer by coincidence


@dataclass(frozen=True)
class BlankImageConfig:
    enabled: bool = True
    min_brightness_gray: int = 10
    max_blank_sharpness_gray: float = 6.0  # under 1% of views of free floor have less
    min_clear_sharpness_gray: float = 10.0
    min_below_view_probability: float = 0.4
    far_bin_count: int = 76  # a boundary in these bins is too far to leave the view within a few frames
    min_far_probability: float = 0.7
    onset_frame_count: int = 3
    min_onset_change_gray: float = 12.0  # the median over the image
    max_blank_yaw_rad: float = math.pi


@dataclass(frozen=True)
class OverhangConfig:
    enabled: bool = True
    # Of the camera's height. A lower edge is ranged well enough, and wrong extrinsics can resemble one.
    max_drop_fraction: float = 0.55
    view_spacing_m: float = 0.03
    reference_view_count: int = 3  # all must agree, which rejects a jolt
    window_column_count: int = 13
    slope_tolerance: tuple[float, float] = (0.004, 0.02)  # absolute, relative
    max_residual: float = 0.25  # 0 to 1
    min_residual_reduction: float = 0.45  # relative to a boundary on the floor
    max_depth_m: float = 0.32
    min_slope: float = 0.055  # nearer the horizon, vibration is as large as the parallax
    lifetime_frame_count: int = 200  # a stopped robot gets no more parallax
    dilation_column_count: int = 5


@dataclass(frozen=True)
class ExtrinsicsConfig:
    enabled: bool = True
    pitch_prior_std_deg: float = 2.0
    height_prior_std_fraction: float = 0.04
    view_spacing_m: float = 0.1
    reference_view_offsets: tuple[int, ...] = (3, 7, 14)  # views back
    min_confidence: float = 0.7
    max_step_bins: float = 3.0  # adjacent columns that differ more show two objects
    slope_tolerance: tuple[float, float] = (0.002, 0.01)  # absolute, relative
    unmatched_residual: float = 0.8  # 0 to 1
    columns_per_independent_sample: int = 8
    decay_per_view: float = 0.997
    min_cost_reduction: float = 3.0  # chi-squared
    max_outlier_fraction: float = 0.72  # if the best candidate leaves more, the boundaries are unreliable


@dataclass(frozen=True)
class SensorMonitorConfig:
    enabled: bool = True


@dataclass(frozen=True)
class HeadingDriftConfig:
    window_s: float = 2.0
    max_drift_rate_rad_s: float = 0.004  # below the slowest turn that a TurtleBot accepts
    rest_tolerance_m: float = 0.002


@dataclass(frozen=True)
class VisualOdometryConfig:
    min_corner_response: float = 4e-5  # of cv2.cornerMinEigenVal; above sensor noise
    max_corner_count: int = 80
    max_round_trip_error_px: float = 0.5
    min_track_count: int = 8
    track_std_px: float = 0.15
    depth_std_fraction: float = 0.3
    blur_yaw_rad: float = 0.04  # per frame; motion blur doubles the tracking variance at this turn
    motion_prior_std: tuple[float, ...] = (0.2, 0.5, 0.1, 0.1)  # meters forward; radians of yaw, pitch and roll
    lift_prior_std_m: float = 0.02
    max_inlier_error_sigmas: float = 3.0
    min_precision: float = 2.0  # in ideal corners: the inliers' sum, in the least constrained direction


@dataclass(frozen=True)
class ImageComparisonConfig:
    profile_sigma_px: float = 1.2
    fine_sigma_px: float = 2.0
    coarse_sigma_px: float = 2.5
    shading_sigma_px: float = 4.0
    exposure_gain_range: tuple[float, float] = (0.95, 1.05)
    max_vibration_px: float = 0.8
    min_contrast_gray: float = 0.2  # RMS after band-pass filtering; above sensor noise
    min_prediction_depth_m: float = 4.0
    ambiguous_tangent: float = 0.4  # of an off-center vertical edge, whose parallax a small turn can imitate
    min_prediction_overlap_fraction: float = 0.2
    min_alignment_overlap_fraction: float = 0.3
    max_edge_difference_ratio: float = 0.25
    min_edge_pixel_count: int = 500
    min_rotation_depth_m: float = 1.0
    pixels_per_independent_sample: int = 80  # after coarse filtering
    rotation_prior_std_rad: tuple[float, ...] = (0.03, 0.005, 0.03)  # pitch, yaw, roll
    max_roll_std_rad: float = 0.004
    min_profile_energy_gray2: float = 0.15
    min_profile_correlation: float = 0.8
    min_peak_margin: float = 0.2  # of correlation, over any other shift


@dataclass(frozen=True)
class OdometryMonitorConfig:
    history_frame_count: int = 80
    max_frame_gap_s: float = 0.5
    hold_duration_s: float = 2.5  # long enough for delayed images to arrive
    occlusion_timeout_s: float = 4.0  # for someone to walk out of the view
    rest_tolerance: tuple[float, float] = (1e-3, 2e-3)  # per frame
    min_inlier_fraction: float = 0.5
    yaw_tolerance_rad: float = 0.03
    # Static view. The longer baselines, in meters and radians, are for distant scenes.
    static_baselines: tuple[tuple[float, float], ...] = ((0.08, 0.3), (0.2, 0.45), (0.35, 0.6))
    min_baseline_frame_count: int = 3
    min_slip_yaw_rad: float = 0.004  # a smaller true turn counts as vibration
    max_slip_yaw_rad: float = 0.035  # a larger true turn could resemble the change that driving makes
    min_missing_yaw_rad: float = 0.15
    max_static_ratio: float = 0.3  # of the change that odometry predicts
    max_noise_ratio: float = 2.0
    min_change_gray2: float = 0.002
    max_shading_change_gray2: float = 0.08
    max_onset_age_s: float = 2.5
    max_onset_change_ratio: float = 1.2
    min_live_yaw_rad: float = 0.02  # a view that turned this far is not frozen
    static_view_count: int = 9
    stall_similarity_bias: float = 0.01
    max_reference_distance_m: float = 0.6
    # Scene cut.
    min_similarity: float = 0.5
    min_searched_similarity: float = 0.7  # higher, since one of many hypotheses may fit by coincidence
    min_shared_edge_fraction: float = 0.16
    jolt_pitches_deg: tuple[int, ...] = (2, -2, 4, -4, 6, -6, 8, -8, 10, -10, 12, -12)
    max_cut_step_m: float = 0.07  # over a longer step, uneven floor can change the whole view
    max_cut_turn_rad: float = 0.35
    max_stamp_yaw_rad: float = 0.1  # what a stamp that is one frame off adds to a turn
    reference_window_s: float = 0.8
    min_mirrored_yaw_rad: float = 0.1
    # Drift.
    drift_window_s: float = 1.5
    max_yaw_error_rad: float = 0.38
    max_frame_distance_m: float = 0.08  # a larger estimate from flow is a bad fit
    max_extra_distance_m: float = 0.5
    max_distance_ratio: float = 3.0
    min_frame_lift_m: float = 0.02  # a smaller one can be the fit's bias
    max_lift_m: float = 0.15
    max_slope: float = 0.25


@dataclass(frozen=True)
class CameraDiagnosisConfig:
    principal_point_ratio_range: tuple[float, float] = (0.8, 1.2)  # relative to the image center
    latency_window_s: float = 2.5
    max_frame_gap_s: float = 0.5
    min_latency_s: float = 0.3
    distance_weight_rad_per_m: float = 2.0
    max_residual_ratio: float = 0.6
    min_residual_reduction_rad: float = 0.15  # summed over the frames
    min_turn_step_rad: float = 0.02  # per frame
    min_turn_frame_count: int = 4
    min_frame_counts_without_conflict: tuple[int, int] = (7, 15)  # for a reversed turn, and for a wrong scale
    scale_tolerance_fraction: float = 0.25
    min_inlier_fraction: float = 0.7
    min_yaw_scale: float = 0.15
    valid_yaw_scale_range: tuple[float, float] = (0.7, 1.35)


@dataclass(frozen=True)
class OcclusionConfig:
    min_strip_count: int = 5
    max_blank_gradient_gray: float = 1.5  # per pixel
    min_edge_gradient_gray: float = 2.5
    max_edge_spread_px: float = 4.0  # the base of a wall alongside is stationary too, but it slants
    min_band_fraction: float = 0.2  # of the image's height
    max_edge_shift_px: float = 0.45
    max_common_shift_px: float = 0.22
    min_expected_shift_px: float = 0.6
    min_shift_to_noise_ratio: float = 4.0
    min_change_gray: float = 8.0
    unchanged_percentile: float = 85.0
    horizon_slope: float = 0.012
    min_motion: tuple[float, float] = (0.25, 0.6)


@dataclass(frozen=True)
class TiltConfig:
    max_tolerated_deg: float = 3.0
    min_fault_deg: float = 5.0
    max_edge_only_deg: float = 12.0
    min_segment_length_px: float = 15.0
    min_segment_aspect_ratio: float = 2.5
    max_segment_top_slope: float = -0.02  # an edge that stays below the horizon may lie on the floor
    segment_std_rad: float = 0.005
    endpoint_std_px: float = 0.3
    gradient_quantum_gray: float = 0.6  # low, for the corner between two plain walls
    min_view_motion: tuple[float, float] = (0.04, 0.15)
    view_period_s: float = 0.29
    decay_per_view: float = 0.75
    min_support_px: float = 150.0  # of edge length
    min_support_ratio: float = 1.6  # over the best tolerated angle
    min_view_count: int = 3
    turn_range_rad: tuple[float, float] = (0.06, 0.3)  # per frame
    max_turn_radius_m: float = 0.15
    turn_weight_px: float = 100.0
    turn_std_deg: float = 1.3
    check_turn_rad: float = 2.0  # in total, after the view has jumped
    rest_tolerance: tuple[float, float] = (0.005, 0.005)
    min_similarity: float = 0.6


@dataclass(frozen=True)
class PerceptionConfig:
    synchronizer: SynchronizerConfig = SynchronizerConfig()
    frozen_image_detector: FrozenImageConfig = FrozenImageConfig()
    blank_image_filter: BlankImageConfig = BlankImageConfig()
    overhang_filter: OverhangConfig = OverhangConfig()
    sensor_monitor: SensorMonitorConfig = SensorMonitorConfig()
    extrinsics_estimator: ExtrinsicsConfig = ExtrinsicsConfig()
    # The components of the sensor monitor.
    heading_drift_detector: HeadingDriftConfig = HeadingDriftConfig()
    visual_odometry: VisualOdometryConfig = VisualOdometryConfig()
    image_comparison: ImageComparisonConfig = ImageComparisonConfig()
    odometry_monitor: OdometryMonitorConfig = OdometryMonitorConfig()
    camera_diagnosis: CameraDiagnosisConfig = CameraDiagnosisConfig()
    occlusion_detector: OcclusionConfig = OcclusionConfig()
    tilt_detector: TiltConfig = TiltConfig()
