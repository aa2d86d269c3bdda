"""Episode scoring and summary statistics, for the built-in simulator and for Gazebo."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from memory_nav.core.geometry import Pose
from memory_nav.core.status import State, Status
from memory_nav.sim.ground_truth import GroundTruthMap

SUCCESS_RADIUS_M = 0.35
_Z95 = 1.96
Row = dict[str, Any]  # one episode in `eval --json`
Report = dict[str, Any]


class GroundTruthState(Protocol):
    """The robot in the world frame. `path_length` (m) and `collided` count from the start of the task."""

    @property
    def pose(self) -> Pose: ...
    @property
    def path_length(self) -> float: ...
    @property
    def collided(self) -> bool: ...


@dataclass(frozen=True)
class EpisodeResult:
    """Distances are in meters, and `duration` is in simulated seconds."""

    reported_arrival: bool  # within the timeout
    collided: bool
    goal_distance: float
    geodesic_distance: float
    path_length: float
    duration: float
    reason: str
    success_radius: float = SUCCESS_RADIUS_M
    has_fallen: bool = False  # `collided` is then true too

    @property
    def success(self) -> bool:
        return self.reported_arrival and not self.collided and self.goal_distance <= self.success_radius

    @property
    def spl(self) -> float:
        """Success weighted by path length."""
        return self.success * self.geodesic_distance / max(self.geodesic_distance, self.path_length, 1e-9)

    @property
    def outcome(self) -> str:
        if self.collided:
            return "fall" if self.has_fallen else "contact"
        if self.reported_arrival:
            return "arrived" if self.success else "stopped in the wrong place"
        return self.reason or "out of time"

    def to_json(self) -> Row:
        return {
            "success": self.success,
            "spl": self.spl,
            "outcome": self.outcome,
            "stopped": self.reported_arrival,
            "contact": self.collided,
            "miss": self.goal_distance,
            "shortest": self.geodesic_distance,
            "driven": self.path_length,
            "seconds": self.duration,
            "reason": self.reason,
            "radius": self.success_radius,
        }

    def __str__(self) -> str:
        return (
            f"{self.outcome}, {self.goal_distance:.2f} m from the goal; drove {self.path_length:.1f} m "
            f"in {self.duration:.0f} s (shortest {self.geodesic_distance:.1f} m, SPL {self.spl:.2f})"
        )


def compute_timeout(geodesic_distance: float, max_speed: float, is_unknown_maze: bool) -> float:
    """Seconds, for a distance in m and a speed in m/s."""
    return 60 + (12 if is_unknown_maze else 6) * geodesic_distance / max_speed


def score_episode(
    run_task: Callable[[float], tuple[Status, float]],
    robot: GroundTruthState,
    ground_truth: GroundTruthMap,
    goal: Pose,
    max_speed: float,
    is_unknown_maze: bool,
) -> EpisodeResult:
    """Runs a task and scores it against `goal`, which is in the world frame.

    `run_task` takes a timeout (s). It returns the final status and the duration (s), once the robot is at rest.
    """
    geodesic_distance = ground_truth.compute_geodesic_distance(robot.pose, goal)
    status, duration = run_task(compute_timeout(geodesic_distance, max_speed, is_unknown_maze))
    has_arrived = status.state is State.ARRIVED
    distance = robot.pose.distance_to(goal)
    reason = status.reason if status.state is State.FAILED else ""
    return EpisodeResult(has_arrived, robot.collided, distance, geodesic_distance, robot.path_length, duration, reason)


def compute_wilson_interval(success_count: int, count: int) -> tuple[float, float]:
    """The 95% interval of a proportion."""
    center = (success_count + _Z95**2 / 2) / (count + _Z95**2)
    half_width = _Z95 * math.sqrt(success_count * (count - success_count) / count + _Z95**2 / 4) / (count + _Z95**2)
    return max(0.0, center - half_width), min(1.0, center + half_width)


def compute_mean_interval(values: Sequence[float]) -> tuple[float, float]:
    """A 95% bootstrap interval of the mean."""
    low, high = np.percentile(np.random.default_rng(0).choice(values, (2000, len(values))).mean(1), (2.5, 97.5))
    return float(low), float(high)


def summarize_rate(key: str, flags: Sequence[bool]) -> Report:
    return {key: sum(flags) / len(flags), f"{key}_interval": compute_wilson_interval(sum(flags), len(flags))}


def summarize_episodes(rows: Sequence[Row]) -> Report:
    success, contact, spl = ([row[key] for row in rows] for key in ("success", "contact", "spl"))
    rates = summarize_rate("success", success) | summarize_rate("contact_rate", contact)
    return {"count": len(rows), **rates, "spl": float(np.mean(spl)), "spl_interval": compute_mean_interval(spl)}


def has_episode_contact(row: Row) -> bool:
    """In the scored task, in the tour before it, or in the return from an exploration."""
    return any((row["contact"], row.get("tour_contact"), row.get("back", {}).get("contact")))
