"""The suites by their public names."""

from collections.abc import Callable
from typing import NamedTuple

import torch

from memory_nav.evaluation.metrics import Row
from memory_nav.evaluation.scenario import EPISODES_PER_PLAN, EpisodeSpec
from memory_nav.evaluation.suites import (
    dynamic_scene,
    exploration,
    image_goal,
    odometry_drift,
    point_goal,
    relocalization,
)


class Suite(NamedTuple):
    run_episodes: Callable[[EpisodeSpec], list[Row]]
    default_episode_count: int
    episodes_per_plan: int = 1


SUITES = {
    "goals": Suite(point_goal.run_point_goal_episode, 200),
    "revisit": Suite(point_goal.run_revisit_episode, 50),
    "home": Suite(point_goal.run_return_home_episode, 50),
    "explore": Suite(exploration.run_exploration_episode, 40),
    "photo": Suite(image_goal.run_image_goal_episodes, 100, EPISODES_PER_PLAN),
    "resume": Suite(relocalization.run_relocalization_episodes, 100, EPISODES_PER_PLAN),
    "change": Suite(dynamic_scene.run_dynamic_scene_episodes, 100, EPISODES_PER_PLAN),
    "drift": Suite(odometry_drift.run_odometry_drift_episodes, 100, EPISODES_PER_PLAN),
}


def run_episodes(spec: EpisodeSpec) -> list[Row]:
    """Runs the episodes of one floor plan, on one thread."""
    torch.set_num_threads(1)
    return SUITES[spec.suite].run_episodes(spec)
