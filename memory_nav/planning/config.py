"""The thresholds of the planning stage.

A cost is per unit of path length, and open floor costs 1. Path points are one map cell (5 cm) apart.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class CostmapConfig:
    max_clearance_m: float = 0.6  # more makes no difference
    min_clearance_margin_m: float = 0.05  # beyond the footprint's half width
    max_passable_cost: float = 18.0  # a cell that costs more is a barrier
    max_unconfirmed_cost: float = 9.0  # of an uninspected cell, for the obstacles below WALL_THRESHOLD


@dataclass(frozen=True)
class InflationLayerConfig:
    enabled: bool = True
    obstacle_cost: float = 250.0
    # Both terms have these costs at the minimum clearance.
    proximity_cost: float = 1.2  # falls quadratically, to 0 at the maximum clearance
    contact_cost: float = 14.0  # falls exponentially
    contact_decay_m: float = 0.025
    distant_clearance_gain_m: float = 0.055  # for the contact term, until a cell is inspected


@dataclass(frozen=True)
class GlobalPlannerConfig:
    map_margin_m: float = 2.0  # around the start and the goal
    unknown_cost: float = 0.8
    known_goal_unknown_cost: float = 3.5  # a path to an observed goal is known, and most shortcuts turn out closed
    prune_point_count: int = 12
    hysteresis_length_m: float = 4.0
    hysteresis_width_cells: int = 7
    hysteresis_factor: float = 0.8
    blocked_cost: float = 15.0
    min_blocked_excess_cost: float = 45.0  # summed over a path's cells, above blocked_cost
    blocked_path_width_cells: int = 5
    blocked_path_factor: float = 0.1
    penalty_radius_m: float = 0.3
    penalty_factor: float = 2.0
    penalty_cost: float = 4.0
    clearance_tolerance_m: float = 0.005  # within it, two map cells are equally clear


@dataclass(frozen=True)
class LocalPlannerConfig:
    enabled: bool = True
    horizon_m: float = 2.0
    probability_levels: tuple[float, ...] = (0.045, 0.14)  # of being occupied; an unknown cell reaches the first
    risk_cost: float = 6.0  # for each level, at such a cell
    risk_radius_m: float = 0.5


@dataclass(frozen=True)
class FrontierSearchConfig:
    max_open_cost: float = 3.5
    max_free_cost: float = 8.0
    max_narrow_cost: float = 26.0
    # Sizes in cells are the widths of morphological kernels, on the cost grid.
    wall_margin_cells: int = 5
    min_frontier_size_cells: int = 7
    search_margin_cells: int = 11
    min_room_size_cells: int = 15
    open_cost_factor: float = 0.25  # while searching through barriers
    turn_cost_m_per_rad: float = 0.5
    outside_hull_cost_m: float = 5.0
    robot_radius_m: float = 0.2  # cells within it are always passable
    min_target_distance_m: float = 0.5  # the camera cannot see nearer floor
    blacklist_radius_m: float = 0.7
    max_wall_distance_m: float = 4.0
    min_wall_cell_count: int = 12


@dataclass(frozen=True)
class ExplorationConfig:
    # Short ranges come first, so that the usual search takes the same time in any size of building.
    search_ranges_m: tuple[float, ...] = (6.0, 18.0)
    waypoint_stride: int = 20  # points of the frontier path, 10 to 22 cm apart
    base_timeout_s: float = 30.0
    timeout_factor: float = 4.0  # times the path's duration at full speed
    max_recovery_count: int = 2
    blacklist_penalty_s: float = 40.0  # for the targets in one 1 m cell; also the penalty for failing near one
    distant_failure_penalty_s: float = 20.0
    blocked_path_penalty_s: float = 5.0  # plus the time spent on the target
    near_target_distance_m: float = 2.0
    failure_radius_m: float = 0.5  # failures within it count as one location's
    enclosed_failure_count: int = 2
    stuck_failure_count: int = 4
    max_uncertain_barrier_attempts: int = 6  # in a row, without gaining area
    min_area_gain_m2: float = 5.0
    full_attempt_duration_s: float = 20.0
    min_attempt_fraction: float = 0.4  # that a shorter attempt counts as


@dataclass(frozen=True)
class ReturnPathConfig:
    loop_distance_m: float = 0.8


@dataclass(frozen=True)
class PlanningConfig:
    costmap: CostmapConfig = CostmapConfig()
    inflation_layer: InflationLayerConfig = InflationLayerConfig()
    global_planner: GlobalPlannerConfig = GlobalPlannerConfig()
    local_planner: LocalPlannerConfig = LocalPlannerConfig()
    frontier_search: FrontierSearchConfig = FrontierSearchConfig()
    exploration: ExplorationConfig = ExplorationConfig()
    return_path: ReturnPathConfig = ReturnPathConfig()
