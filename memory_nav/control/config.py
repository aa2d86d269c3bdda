"""The thresholds of the control stage. Path points are one map cell (5 cm) apart."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ProgressCheckerConfig:
    min_progress_m: float = 0.2
    progress_timeout_s: float = 8.0
    halt_timeout_s: float = 2.0
    max_halted_speed_m_s: float = 0.01
    max_halted_turn_rate_rad_s: float = 0.1
    new_cell_timeout_s: float = 240.0  # without entering an unvisited 1 m cell
    mapless_new_cell_timeout_s: float = 60.0


@dataclass(frozen=True)
class GoalCheckerConfig:
    yaw_tolerance_rad: float = 0.1
    rotation_timeout_s: float = 16.0
    min_mapless_tolerance_m: float = 0.2


@dataclass(frozen=True)
class CollisionMonitorConfig:
    margin_m: float = 0.035  # from a cell's center to its corner
    reaction_time_s: float = 0.2


@dataclass(frozen=True)
class LaserScanConfig:
    timeout_s: float = 0.45  # a TurtleBot3 scans at 5 Hz
    max_range_m: float = 1.0
    margin_m: float = 0.03


@dataclass(frozen=True)
class FootprintCheckerConfig:
    map_range_m: float = 0.85
    max_penetration_m: float = 0.02  # an obstacle deeper inside the footprint cannot be real
    circle_tolerance_m: float = 0.005  # a footprint within it of a circle turns in place freely
    approach_tolerance_m: float = 1e-3  # for a point that is already within the margin


@dataclass(frozen=True)
class HazardMonitorConfig:
    stop_duration_s: float = 0.5
    min_front_cosine: float = -0.5  # of a contact's bearing; below it, the contact is behind the robot


@dataclass(frozen=True)
class BlindZoneConfig:
    enabled: bool = True
    min_detection_probability: float = 0.7
    max_clear_probability: float = 0.3
    # Long enough to stop and start backing up, or for the map to add what has come into view.
    retained_frame_count: int = 25
    min_bumper_distance_m: float = 0.112  # nearer points would forbid even turning away
    min_viewpoint_distance_m: float = 0.03
    min_viewpoint_angle_rad: float = 0.15
    max_visible_bearing_rad: float = 0.35
    bearing_tolerance_rad: float = 0.02
    release_distance_m: float = 1.0


@dataclass(frozen=True)
class LookAroundConfig:
    path_point_count: int = 9
    start_clearance_m: float = 0.35  # assumed free around the start
    footprint_margin_m: float = 0.03  # assumed free beyond the sweep radius
    fov_margin_degrees: float = 4.0
    max_view_count: int = 4  # frames with a cell in view, after which the robot no longer turns to it
    max_ignored_cell_count: int = 3  # more cells that stay unknown slow the robot


@dataclass(frozen=True)
class PathFollowerConfig:
    collision_margin_m: float = 0.055
    collision_horizon_s: float = 0.6
    min_lookahead_index: int = 4
    max_lookahead_index: int = 10
    max_required_clearance_m: float = 0.4  # on the line to the lookahead point
    clearance_tolerance_m: float = 0.025
    turn_gain_per_s: float = 2.4
    max_turn_rate_rad_s: float = 1.3
    turn_in_place_bearing_rad: float = 0.75
    unknown_speed_factor: float = 0.5
    approach_point_count: int = 12
    min_approach_speed_m_s: float = 0.05  # plus 1 m/s for each meter left
    clearance_point_count: int = 8
    narrow_clearance_m: float = 0.22
    narrow_speed_m_s: float = 0.1
    clearance_gain_per_s: float = 1.6  # speed for each meter above narrow_clearance_m
    barrier_point_count: int = 10
    min_barrier_clearance_loss_m: float = 0.01
    min_barrier_turn_rate_rad_s: float = 0.4  # below it, the robot faces the barrier
    detour_speeds_m_s: tuple[float, ...] = (0.12, 0.06, 0.0)
    detour_turn_rates_rad_s: tuple[float, ...] = (-0.8, -0.4, -0.15, 0.0, 0.15, 0.4, 0.8)
    min_detour_spin_rate_rad_s: float = 0.2
    detour_heading_cost_m_per_rad: float = 0.2


@dataclass(frozen=True)
class PoseHistoryConfig:
    pose_count: int = 40
    spacing_m: float = 0.05
    rear_margin_m: float = 0.1  # beyond the sweep radius, where the floor must be known


@dataclass(frozen=True)
class RecoveryConfig:
    speed_m_s: float = 0.1
    turn_rate_rad_s: float = 0.3
    durations_s: tuple[float, ...] = (2.5, 1.25, 0.625)
    max_track_distance_m: float = 0.1  # from the end of a backward motion to a recent pose
    extra_margin_m: float = 0.005  # beyond the collision monitor's
    # A motion's score is its final clearance, with these weights on its duration and velocity.
    max_clearance_m: float = 0.4
    duration_weight: float = 0.02  # meters per second
    turn_rate_weight: float = 0.03  # meters per rad/s
    speed_weight: float = 0.2  # meters per m/s


@dataclass(frozen=True)
class ControlConfig:
    progress_checker: ProgressCheckerConfig = ProgressCheckerConfig()
    goal_checker: GoalCheckerConfig = GoalCheckerConfig()
    collision_monitor: CollisionMonitorConfig = CollisionMonitorConfig()
    laser_scan: LaserScanConfig = LaserScanConfig()
    footprint_checker: FootprintCheckerConfig = FootprintCheckerConfig()
    hazard_monitor: HazardMonitorConfig = HazardMonitorConfig()
    blind_zone_tracker: BlindZoneConfig = BlindZoneConfig()
    look_around: LookAroundConfig = LookAroundConfig()
    path_follower: PathFollowerConfig = PathFollowerConfig()
    pose_history: PoseHistoryConfig = PoseHistoryConfig()
    recovery: RecoveryConfig = RecoveryConfig()
