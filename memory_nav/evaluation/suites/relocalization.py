"""The `resume` suite: restart at a random pose under new lighting, relocalize, and drive to a named location."""

import math
from dataclasses import replace
from functools import partial

from numpy.random import Generator

from memory_nav.evaluation.ablations import load_ablated_map
from memory_nav.evaluation.episode_runner import EpisodeRunner
from memory_nav.evaluation.metrics import Row
from memory_nav.evaluation.scenario import EpisodeSpec, find_distant_locations
from memory_nav.evaluation.suites.exploration import Exploration, run_on_explored_map
from memory_nav.navigation.factory import create_navigator

_RELOCALIZATION_TIMEOUT_S = 120.0
_MAX_ERROR_M = 1.0
_MAX_ERROR_RAD = math.radians(20)


def _run_episode(spec: EpisodeSpec, exploration: Exploration, rng: Generator) -> Row:
    scenario = exploration.scenario
    navigator = create_navigator(spec.config)
    simulator = scenario.runner.simulator.restart_with_new_lighting(scenario.ground_truth.sample_pose(rng), rng)
    base = simulator.base
    runner = EpisodeRunner(simulator, scenario.ground_truth, navigator)
    navigator.start_relocalization(load_ablated_map(navigator, exploration.memory_file, spec.ablation))
    navigator.locate()
    _, duration = runner.run(_RELOCALIZATION_TIMEOUT_S)
    estimated_pose = scenario.start.compose(navigator.map_to_odom.compose(base.odometry))
    is_localized = bool(navigator.neural_map.named_locations) and not navigator.is_lost
    is_wrong = bool(is_localized and estimated_pose.is_apart_from(base.pose, _MAX_ERROR_M, _MAX_ERROR_RAD))
    row = {"sure": is_localized, "sure_and_wrong": is_wrong, "locating_seconds": duration}
    row["locating_metres"] = base.path_length
    has_collided = base.collided
    names = find_distant_locations(scenario.ground_truth, base.pose, exploration.named_locations)
    navigator.go_to_name(name := str(rng.choice(names or ["start"])))
    result = runner.run_and_score(exploration.named_locations[name])
    return replace(result, collided=result.collided or has_collided).to_json() | row


run_relocalization_episodes = partial(run_on_explored_map, _run_episode)
