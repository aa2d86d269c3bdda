"""An episode's building, start and goal. They depend only on its suite, split, seed and index."""

import copy
import hashlib
import math
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

import numpy as np

from memory_nav.core.errors import UserError
from memory_nav.core.geometry import Pose
from memory_nav.core.robot_profile import RobotProfile, load_profile
from memory_nav.evaluation.episode_runner import EpisodeRunner
from memory_nav.evaluation.metrics import Row
from memory_nav.evaluation.stairwell_placement import add_stairwell_beside_path
from memory_nav.navigation.config import NavigatorConfig
from memory_nav.navigation.factory import create_navigator
from memory_nav.sim import seeds
from memory_nav.sim.camera_faults import CAMERA_FAULTS
from memory_nav.sim.ground_truth import GroundTruthMap
from memory_nav.sim.library.library import AssetLibrary, load_library
from memory_nav.sim.scene import buildings
from memory_nav.sim.scene.floor_plan import FloorPlan
from memory_nav.sim.scene.map_import import load_ros_map
from memory_nav.sim.scene.realistic_buildings import generate_realistic_building
from memory_nav.sim.simulator import Simulator

MIN_GOAL_DISTANCE_M = 5.0  # geodesic
MAX_GOAL_DISTANCE_M = 25.0
EPISODES_PER_PLAN = 5  # in the suites that reuse one map
_MAX_STAIRWELL_ROUTE_COUNT = 20
_MAX_STAIRWELL_PLAN_COUNT = 5
SUITE_BUILDING_TYPES = ("home", "office", "maze")
# Part of every episode's seed: changing an index changes that suite's episodes.
_STREAM_INDICES = {"goals": 0, "revisit": 1, "home": 2, "explore": 3, "photo": 4, "resume": 5, "change": 6, "drift": 7}


@dataclass(frozen=True)
class EpisodeSpec:
    suite: str
    split: str
    seed: int
    index: int
    config: NavigatorConfig
    map_file: Path | None = None
    camera_fault: str = "none"
    ablation: str = "none"
    furniture: str = "boxes"  # or "meshes"
    has_stairwell: bool = False
    odometry: str = "typical"
    cache_directory: Path | None = field(default=None, repr=False)  # specific to this code and these weights

    def make_generator(self, *substream: int) -> np.random.Generator:
        return seeds.make_generator(self.split, 3, _STREAM_INDICES[self.suite], self.seed, self.index, *substream)

    def get_cache_path(self, suffix: str) -> Path:
        assert self.cache_directory is not None
        return self.cache_directory / f"{hashlib.sha256(repr(self).encode()).hexdigest()[:24]}{suffix}"


@lru_cache(maxsize=1)
def load_map_scene(path: Path, robot: RobotProfile) -> tuple[FloorPlan, GroundTruthMap]:
    """`path` is a ROS map's YAML file."""
    plan = load_ros_map(path)
    return plan, GroundTruthMap(plan.rasterize_occupancy(robot.height), robot)


def find_distant_locations(
    ground_truth: GroundTruthMap,
    origin: Pose,
    locations: dict[str, Pose],
    min_distance: float = MIN_GOAL_DISTANCE_M,
    max_distance: float = math.inf,
) -> list[str]:
    """The names of the reachable `locations` whose geodesic distance (m) from `origin` is within the bounds."""
    grid = ground_truth.compute_distances(origin)
    distances = {name: grid.get_values(pose.xy) for name, pose in locations.items()}
    return [name for name, value in distances.items() if min_distance <= value <= max_distance and value < math.inf]


class Scenario:
    """An episode's building, robot, start and first goal. Poses are in the world frame."""

    def __init__(self, spec: EpisodeSpec, building_types: tuple[str, ...] = SUITE_BUILDING_TYPES) -> None:
        self._rng = rng = spec.make_generator()
        if spec.has_stairwell:  # a maze has no room for one
            building_types = ("home", "office")
        robot = load_profile(spec.config.robot)
        library = load_library(spec.split) if spec.furniture == "meshes" and not spec.map_file else None
        is_furnished = bool(library) or (spec.index % 2 == 1 and spec.map_file is None)
        cycle_index, type_index = divmod(spec.index // 2, len(building_types))
        for _ in range(_MAX_STAIRWELL_PLAN_COUNT):
            self._create_scene(spec, building_types[type_index], robot, library, is_furnished)
            if not spec.has_stairwell or self._try_add_stairwell(robot):
                break
        else:
            raise UserError("no stairwell fits beside any path in this floor plan")
        self.is_maze = self.plan.building_type == "maze"
        # The simulator has its own stream, so the robot's motion cannot change the later goals.
        simulator_rng = np.random.default_rng(rng.integers(2**63))
        faults = CAMERA_FAULTS[spec.camera_fault]
        simulator = Simulator(
            self.plan,
            robot,
            self.start,
            simulator_rng,
            handicap=faults[cycle_index % len(faults)],
            library=library,
            odometry_model=spec.odometry,
        )
        self.runner = EpisodeRunner(simulator, self.ground_truth, create_navigator(spec.config))
        self.metadata = {"episode": spec.index, "plan": self.plan.building_type, "furnished": is_furnished}

    def _create_scene(
        self,
        spec: EpisodeSpec,
        building_type: str,
        robot: RobotProfile,
        library: AssetLibrary | None,
        is_furnished: bool,
    ) -> None:
        rng = self._rng
        if spec.map_file:
            self.plan, self.ground_truth = load_map_scene(spec.map_file, robot)
        else:
            self.plan = (
                generate_realistic_building(building_type, rng, library.meshes)
                if library
                else buildings.generate_building(building_type, rng, is_furnished)
            )
            self.ground_truth = GroundTruthMap(self.plan.rasterize_occupancy(robot.height), robot)
        self.start, self.goal = self.ground_truth.sample_start_and_goal(rng, MIN_GOAL_DISTANCE_M, MAX_GOAL_DISTANCE_M)

    def _try_add_stairwell(self, robot: RobotProfile) -> bool:
        """Draws other start and goal poses until one fits beside the path. False if the plan is too crowded."""
        for _ in range(_MAX_STAIRWELL_ROUTE_COUNT):
            if result := add_stairwell_beside_path(
                self.plan, self.ground_truth, robot, self.start, self.goal, self._rng
            ):
                self.plan, self.ground_truth = result
                return True
            self.start, self.goal = self.ground_truth.sample_start_and_goal(
                self._rng, MIN_GOAL_DISTANCE_M, MAX_GOAL_DISTANCE_M
            )
        return False

    def sample_next_goal(self, previous_goal: Pose) -> Pose:
        goal = self.ground_truth.sample_goal(self._rng, previous_goal, MIN_GOAL_DISTANCE_M, MAX_GOAL_DISTANCE_M)
        return goal or self.ground_truth.sample_pose(self._rng)

    def compute_distance_to(self, goal: Pose) -> float:
        """The geodesic distance from the robot, in meters."""
        return self.ground_truth.compute_geodesic_distance(self.runner.simulator.base.pose, goal)

    def run_with_empty_map(self, goal: Pose) -> Row:
        """The baseline for the next task: a new Navigator drives to `goal` in a copy of the simulator."""
        simulator = copy.deepcopy(self.runner.simulator)
        runner = EpisodeRunner(simulator, self.ground_truth, create_navigator(self.runner.navigator.config))
        return runner.go_to(goal, self.is_maze).to_json()
