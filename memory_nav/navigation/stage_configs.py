"""The thresholds of every stage. They are not ROS parameters."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace

from memory_nav.control.config import ControlConfig
from memory_nav.core.errors import UserError
from memory_nav.localization.config import LocalizationConfig
from memory_nav.mapping.config import MappingConfig
from memory_nav.perception.config import PerceptionConfig
from memory_nav.planning.config import PlanningConfig


@dataclass(frozen=True)
class ExecutorConfig:
    # Both periods fall between two frames, so that rounding never decides which frame replans.
    replan_period_s: float = 0.95
    path_check_period_s: float = 0.25
    min_clearance_loss_m: float = 0.01  # that triggers a replan
    replan_clearance_margin_m: float = 0.1  # above the costmap's minimum clearance
    waypoint_tolerance_m: float = 1.2
    max_goal_shift_m: float = 0.25  # a goal beside a wall moves this far to where the robot fits
    goal_clearance_margin_m: float = 0.02
    occupied_goal_distance_m: float = 1.0  # within it, a second recovery fails an occupied goal
    barrier_merge_distance_m: float = 0.6
    penalty_path_index: int = 7  # the path point that a recovery penalizes if it finds no barrier
    max_recovery_count: int = 8  # since the robot last entered an unvisited cell


@dataclass(frozen=True)
class TaskManagerConfig:
    max_goal_distance_m: float = 100.0
    blank_image_timeout_s: float = 20.0
    image_goal_margin_m: float = 0.08  # beyond the footprint's sweep radius
    min_marked_slip_m: float = 0.03  # a shorter wheel slip leaves no hazard mark
    motion_window_s: float = 0.4  # a robot without a goal counts as moving if it moved within this time
    min_motion: tuple[float, float] = (0.005, 0.02)  # meters, radians


@dataclass(frozen=True)
class NavigationConfig:
    executor: ExecutorConfig = ExecutorConfig()
    task_manager: TaskManagerConfig = TaskManagerConfig()


@dataclass(frozen=True)
class StageConfigs:
    perception: PerceptionConfig = PerceptionConfig()
    mapping: MappingConfig = MappingConfig()
    localization: LocalizationConfig = LocalizationConfig()
    planning: PlanningConfig = PlanningConfig()
    control: ControlConfig = ControlConfig()
    navigation: NavigationConfig = NavigationConfig()

    def get_switches(self) -> dict[str, str]:
        """The stage of each component that has an `enabled` field, by the component's name."""
        return {
            name: stage_name
            for stage_name, stage in vars(self).items()
            for name, component in vars(stage).items()
            if hasattr(component, "enabled")
        }

    def disable_components(self, names: Collection[str]) -> StageConfigs:
        """A copy with the named components switched off. Raises UserError for an unknown name."""
        switches = self.get_switches()
        stages = dict(vars(self))
        for name in names:
            if name not in switches:
                raise UserError(f"cannot disable '{name}': the components are {', '.join(switches)}")
            stage = stages[switches[name]]
            stages[switches[name]] = replace(stage, **{name: replace(getattr(stage, name), enabled=False)})
        return StageConfigs(**stages)
