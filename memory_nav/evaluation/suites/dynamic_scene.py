"""The `change` suite: consecutive named goals on one map, while doors close and open and a pedestrian crosses."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.random import Generator

from memory_nav.core.errors import UserError
from memory_nav.core.geometry import Pose
from memory_nav.core.robot_profile import RobotProfile
from memory_nav.evaluation.episode_runner import EpisodeRunner
from memory_nav.evaluation.metrics import Row
from memory_nav.evaluation.scenario import (
    EPISODES_PER_PLAN,
    MAX_GOAL_DISTANCE_M,
    EpisodeSpec,
    Scenario,
    find_distant_locations,
)
from memory_nav.evaluation.suites.exploration import open_exploration
from memory_nav.sim.ground_truth import GroundTruthMap
from memory_nav.sim.pedestrian import Pedestrian
from memory_nav.sim.scene.floor_plan import FloorPlan
from memory_nav.sim.scene.primitive import Primitive

_DOOR_PROBE_OFFSET_M = 0.45
_MIN_DOOR_DISTANCE_M = 1.0  # from the start and the goal
_MIN_DOOR_COUNT = 3
_OTHER_BUILDING_STRIDE = 6000  # added to an episode index, it gives another building of the same type


class DoorLayout(NamedTuple):
    closed_doors: list[Primitive]  # one door, or none
    ground_truth: GroundTruthMap


def find_layouts_with_detour(plan: FloorPlan, robot: RobotProfile) -> list[DoorLayout]:
    """A layout for each door whose two sides stay connected when it is closed."""
    layouts = []
    for door in plan.doors:
        occupancy = replace(plan, primitives=[*plan.primitives, door]).rasterize_occupancy(robot.height)
        ground_truth = GroundTruthMap(occupancy, robot)
        offset = _DOOR_PROBE_OFFSET_M * np.eye(2)[int(door.half_x > door.half_y)]
        if ground_truth.connected_mask[ground_truth.clearance.to_indices(np.array([offset, -offset]) + door[:2])].all():
            layouts.append(DoorLayout([door], ground_truth))
    return layouts


def crosses_door(path: np.ndarray, doors: list[Primitive]) -> bool:
    """`path` is (n, 2), in the world frame."""
    return any((np.abs(path - door[:2]) < np.maximum((door.half_x, door.half_y), 0.05)).all(1).any() for door in doors)


def _uses_reopened_door(start: Pose, goal: Pose, previous: DoorLayout, layout: DoorLayout) -> bool:
    """Whether the shortest path in `layout` crosses the door that was closed in `previous`."""
    doors = previous.closed_doors
    return bool(doors) and crosses_door(layout.ground_truth.plan_path(start, goal), doors)


def _sample_goal_and_layout(
    start: Pose, locations: dict[str, Pose], previous: DoorLayout, layouts: list[DoorLayout], rng: Generator
) -> tuple[str, DoorLayout] | None:
    """Closes a door on the shortest path to a location. If possible, the detour crosses the door that reopens."""
    candidates = []
    for name in find_distant_locations(previous.ground_truth, start, locations, max_distance=MAX_GOAL_DISTANCE_M):
        path = previous.ground_truth.plan_path(start, locations[name])
        for layout in layouts:
            door_pose = Pose(*layout.closed_doors[0][:2])
            door_distance = min(start.distance_to(door_pose), locations[name].distance_to(door_pose))
            if door_distance > _MIN_DOOR_DISTANCE_M and crosses_door(path, layout.closed_doors):
                candidates.append((name, layout))
    candidates = [candidates[index] for index in rng.permutation(len(candidates))]
    for name, layout in candidates:
        if _uses_reopened_door(start, locations[name], previous, layout):
            return name, layout
    return candidates[0] if candidates else None


class DynamicSceneCallback:
    """Keeps the door closed, spawns one pedestrian, and records the robot's true positions."""

    def __init__(self, closed_doors: list[Primitive], rng: Generator) -> None:
        self.positions: list[np.ndarray] = []
        self.pedestrian: Pedestrian | None = None
        self._closed_doors = closed_doors
        self._spawn_path_length = rng.uniform(0.5, 3)
        self._is_leftward = rng.random() < 0.5

    def __call__(self, runner: EpisodeRunner) -> None:
        base = runner.simulator.base
        now = runner.simulator.time
        self.positions.append(base.pose.xy)
        if not self.pedestrian and base.path_length > self._spawn_path_length and base.velocity.linear > 0.1:
            self.pedestrian = Pedestrian.spawn_ahead(base.pose, runner.ground_truth.clearance, now, self._is_leftward)
        pedestrian_primitives = self.pedestrian.get_primitives(now) if self.pedestrian else []
        runner.simulator.set_dynamic_obstacles(self._closed_doors + pedestrian_primitives)


def _find_plan_with_detours(spec: EpisodeSpec) -> tuple[EpisodeSpec, list[DoorLayout]]:
    """The `explore` episode with `spec.index`, or another of its building type if it has too few detours."""
    spec = replace(spec, suite="explore")
    while True:
        scenario = Scenario(spec)
        if len(layouts := find_layouts_with_detour(scenario.plan, scenario.runner.navigator.robot)) >= _MIN_DOOR_COUNT:
            return spec, layouts
        if spec.map_file:
            raise UserError(f"--suite change needs the doors of a generated plan, got --map {spec.map_file}")
        spec = replace(spec, index=spec.index + _OTHER_BUILDING_STRIDE)


def run_dynamic_scene_episodes(spec: EpisodeSpec) -> list[Row]:
    exploration_spec, layouts = _find_plan_with_detours(spec)
    with open_exploration(exploration_spec) as exploration:
        runner = exploration.restore_final_state(spec)
    locations = exploration.named_locations
    previous = all_open = DoorLayout([], runner.ground_truth)
    rows = []
    for rng in map(spec.make_generator, range(EPISODES_PER_PLAN)):
        start = runner.simulator.base.pose
        if not (choice := _sample_goal_and_layout(start, locations, previous, layouts, rng)):
            names = find_distant_locations(all_open.ground_truth, start, locations, max_distance=MAX_GOAL_DISTANCE_M)
            choice = str(rng.choice(names or ["start"])), all_open
        name, layout = choice
        runner.ground_truth = layout.ground_truth
        callback = runner.on_step = DynamicSceneCallback(layout.closed_doors, rng)
        runner.simulator.set_dynamic_obstacles(layout.closed_doors)
        runner.navigator.go_to_name(name)
        row = exploration.scenario.metadata | runner.run_and_score(locations[name]).to_json()
        row |= {"door_shut": bool(layout.closed_doors), "crossed": callback.pedestrian is not None}
        if _uses_reopened_door(start, locations[name], previous, layout):
            row["opened_door_used"] = crosses_door(np.array([start.xy, *callback.positions]), previous.closed_doors)
        rows.append(row)
        previous = layout
    return rows
