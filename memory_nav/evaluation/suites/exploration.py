"""The `explore` suite. Its maps are cached, because `photo`, `resume` and `change` start from them."""

import copy
import json
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from numpy.random import Generator

from memory_nav.core.file_io import atomic_write, open_temp_directory
from memory_nav.core.geometry import Pose
from memory_nav.core.status import State
from memory_nav.evaluation.ablations import load_ablated_map
from memory_nav.evaluation.episode_runner import EpisodeRunner
from memory_nav.evaluation.map_metrics import compute_exploration_timeout, compute_mapped_fraction
from memory_nav.evaluation.metrics import Row
from memory_nav.evaluation.scenario import EPISODES_PER_PLAN, EpisodeSpec, Scenario
from memory_nav.navigation.factory import create_navigator
from memory_nav.sim.ground_truth import START_CLEARANCE_M

_MIN_MAPPED_FRACTION = 0.9
_LOCATION_SPACING_M = 5.0


class Exploration(NamedTuple):
    """A finished exploration. Only `memory_file` reaches a Navigator; the rest is ground truth, in the world frame."""

    scenario: Scenario  # in its state before the robot moved
    memory_file: Path
    row: Row
    keyframe_poses: list[Pose]
    named_locations: dict[str, Pose]
    final_pose: Pose
    final_map_pose: Pose  # the robot's own estimate

    def restore_final_state(self, spec: EpisodeSpec) -> EpisodeRunner:
        """A new runner at `final_pose`, localized in the saved map."""
        simulator = copy.deepcopy(self.scenario.runner.simulator)
        simulator.base.pose = self.final_pose
        simulator.base.odometry = self.final_map_pose
        navigator = create_navigator(spec.config)
        navigator.set_map(load_ablated_map(navigator, self.memory_file, spec.ablation))
        return EpisodeRunner(simulator, self.scenario.ground_truth, navigator)


class ExplorationCallback:
    """Names a location with enough clearance at intervals, and records true poses of names and keyframes."""

    def __init__(self) -> None:
        self.keyframe_poses: dict[int, Pose] = {}
        self.named_locations: dict[str, Pose] = {}
        self._newest_row = -1

    def __call__(self, runner: EpisodeRunner) -> None:
        base = runner.simulator.base
        if not len(keyframes := runner.navigator.neural_map.keyframes):
            return
        if keyframes.newest_row != self._newest_row:
            self._newest_row = keyframes.newest_row
            self.keyframe_poses[self._newest_row] = base.pose
        count = len(self.named_locations)
        has_clearance = runner.ground_truth.clearance.get_values(base.pose.xy) >= START_CLEARANCE_M
        if not count or (has_clearance and base.path_length >= _LOCATION_SPACING_M * count):
            runner.navigator.name_current_location(name := f"place {count}" if count else "start")
            self.named_locations[name] = base.pose


def _explore_and_return(scenario: Scenario, memory_file: Path) -> dict[str, Any]:
    """Success and contact are those of the exploration. SPL is that of the return to the location named "start"."""
    runner = scenario.runner
    navigator = runner.navigator
    base = runner.simulator.base
    callback = runner.on_step = ExplorationCallback()
    while navigator.observation is None:
        runner.step()
    navigator.explore()
    timeout = compute_exploration_timeout(math.prod(scenario.plan.size), navigator.robot.limits.speed)
    (state, reason), duration = runner.run(timeout)
    mapped_fraction = compute_mapped_fraction(navigator.neural_map.grid.occupancy, runner.ground_truth, scenario.start)
    if base.collided:
        outcome = "fall" if base.has_fallen else "contact"
    elif state is State.ARRIVED:
        outcome = "explored" if mapped_fraction >= _MIN_MAPPED_FRACTION else "ended with too little mapped"
    else:
        outcome = reason if state is State.FAILED else "out of time"
    row = scenario.metadata | {"success": outcome == "explored", "outcome": outcome, "contact": base.collided}
    row |= {"mapped": mapped_fraction, "driven": base.path_length, "seconds": duration}
    navigator.save_map(memory_file)
    record = {
        "keyframes": list(callback.keyframe_poses.values()),
        "final": [base.pose, navigator.map_to_odom.compose(base.odometry)],
    }
    runner.on_step = None
    navigator.go_to_name("start")
    result = runner.run_and_score(scenario.start)
    return record | {"names": callback.named_locations, "row": row | {"spl": result.spl, "back": result.to_json()}}


@contextmanager
def open_exploration(spec: EpisodeSpec) -> Iterator[Exploration]:
    """Runs the `explore` episode with `spec.index`, or loads it from the cache."""
    spec = replace(spec, suite="explore", ablation="none")
    with open_temp_directory() as temp_directory:
        path = spec.get_cache_path(".explored.json") if spec.cache_directory else temp_directory / "explored.json"
        memory_file = path.resolve().with_suffix(".safetensors")
        if not path.exists():
            with atomic_write(path) as target:
                target.write_text(json.dumps(_explore_and_return(Scenario(spec), memory_file)))
        record = json.loads(path.read_text())
        poses = [Pose(*pose) for pose in record["keyframes"]]
        locations = {name: Pose(*pose) for name, pose in record["names"].items()}
        pose, map_pose = map(Pose._make, record["final"])
        yield Exploration(Scenario(spec), memory_file, record["row"], poses, locations, pose, map_pose)


def run_exploration_episode(spec: EpisodeSpec) -> list[Row]:
    with open_exploration(spec) as exploration:
        return [exploration.row]


def run_on_explored_map(
    run_episode: Callable[[EpisodeSpec, Exploration, Generator], Row], spec: EpisodeSpec
) -> list[Row]:
    """Runs EPISODES_PER_PLAN independent episodes from one exploration."""
    with open_exploration(spec) as exploration:
        generators = map(spec.make_generator, range(EPISODES_PER_PLAN))
        return [exploration.scenario.metadata | run_episode(spec, exploration, rng) for rng in generators]
