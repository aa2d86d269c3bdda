"""The `drift` suite: a long tour with biased odometry, then goals that were named early in it."""

from dataclasses import replace

from memory_nav.core.geometry import Pose
from memory_nav.evaluation.episode_runner import EpisodeRunner
from memory_nav.evaluation.metrics import EpisodeResult, Row
from memory_nav.evaluation.scenario import EPISODES_PER_PLAN, EpisodeSpec, Scenario, find_distant_locations
from memory_nav.sim.ground_truth import START_CLEARANCE_M

_MIN_TOUR_LENGTH_M = 150.0
_MIN_GOAL_DISTANCE_M = 8.0
_NAMING_LENGTH_M = 30.0
_LOCATION_SPACING_M = 4.0
_MIN_LOOP_LENGTH_M = 20.0
_LOOP_CLOSURE_RADIUS_M = 1.0
_LEG_LENGTH_M = 6.0  # then the goal is sent again, because drift can shift a distant goal into the next room
_MAX_LEG_COUNT = 100


class TourCallback:
    """Names locations with enough clearance early in the tour, and measures its true length (m) and loop count."""

    def __init__(self, start: Pose) -> None:
        self.named_locations: dict[str, Pose] = {}
        self.length = 0.0
        self.loop_count = 0
        self._trajectory = [(start, 0.0)]  # poses and tour lengths since the last loop closed

    def __call__(self, runner: EpisodeRunner) -> None:
        pose = runner.simulator.base.pose
        if (step := pose.distance_to(self._trajectory[-1][0])) > 0.2:
            self.length += step
            old_poses = (old for old, length in self._trajectory if self.length - length > _MIN_LOOP_LENGTH_M)
            if any(pose.distance_to(old) < _LOOP_CLOSURE_RADIUS_M for old in old_poses):
                self.loop_count += 1
                self._trajectory = []
            self._trajectory.append((pose, self.length))
        needs_name = _LOCATION_SPACING_M * len(self.named_locations) <= self.length < _NAMING_LENGTH_M
        has_clearance = runner.ground_truth.clearance.get_values(pose.xy) >= START_CLEARANCE_M
        if needs_name and has_clearance and runner.navigator.observation:
            runner.navigator.name_current_location(name := f"place {len(self.named_locations)}")
            self.named_locations[name] = pose

    def find_goal_names(self, runner: EpisodeRunner) -> list[str]:
        """The names that are distant from the robot; empty while the tour is too short or has too few loops."""
        if self.length < _MIN_TOUR_LENGTH_M or self.loop_count < 2:
            return []
        pose = runner.simulator.base.pose
        return find_distant_locations(runner.ground_truth, pose, self.named_locations, _MIN_GOAL_DISTANCE_M)


def run_odometry_drift_episodes(spec: EpisodeSpec) -> list[Row]:
    scenario = Scenario(replace(spec, config=replace(spec.config, close_loops=spec.ablation != "no_correction")))
    runner = scenario.runner
    tour = runner.on_step = TourCallback(scenario.start)
    tour_goal = scenario.goal
    legs: list[EpisodeResult] = []
    rows = []
    for rng in map(spec.make_generator, range(EPISODES_PER_PLAN)):
        while not (names := tour.find_goal_names(runner)) and len(legs) < _MAX_LEG_COUNT:
            legs.append(runner.go_to(tour_goal, max_path_length=_LEG_LENGTH_M))
            if legs[-1].path_length < _LEG_LENGTH_M:
                tour_goal = scenario.sample_next_goal(tour_goal)
        has_collided = any(leg.collided for leg in legs)
        tour_metrics = {"toured": tour.length, "loops": tour.loop_count, "tour_contact": has_collided}
        if names:
            runner.navigator.go_to_name(name := str(rng.choice(names)))
            row = runner.run_and_score(tour.named_locations[name]).to_json()
        else:
            row = {"success": False, "contact": has_collided, "spl": 0.0, "outcome": "the tour was not finished"}
        rows.append(scenario.metadata | row | tour_metrics)
    return rows
