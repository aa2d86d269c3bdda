"""The `goals`, `revisit` and `home` suites: pose goals, starting with an empty map."""

from memory_nav.evaluation.map_metrics import MapAccuracyCallback
from memory_nav.evaluation.metrics import EpisodeResult, Row
from memory_nav.evaluation.scenario import MIN_GOAL_DISTANCE_M, EpisodeSpec, Scenario

REVISIT_TOUR_GOAL_COUNT = 5
HOME_TOUR_LENGTH_M = 30.0
_MAX_HOME_TOUR_GOAL_COUNT = 12


def run_point_goal_episode(spec: EpisodeSpec) -> list[Row]:
    scenario = Scenario(spec)
    callback = scenario.runner.on_step = MapAccuracyCallback(scenario.plan, scenario.runner)
    row = scenario.metadata | scenario.runner.go_to(scenario.goal, scenario.is_maze).to_json()
    return [row | {"map": callback.counts.tolist(), "input_faults": sorted(scenario.runner.input_faults)}]


def run_revisit_episode(spec: EpisodeSpec) -> list[Row]:
    """Tours random goals, and is scored on the return by name to the most distant one that it reached."""
    scenario = Scenario(spec, ("maze", "office"))
    goal = scenario.goal
    navigator = scenario.runner.navigator
    while navigator.observation is None:
        scenario.runner.step()
    navigator.name_current_location("start")
    visited = {"start": scenario.start}
    tour = []
    for _ in range(REVISIT_TOUR_GOAL_COUNT):
        tour.append(scenario.runner.go_to(goal, scenario.is_maze))
        if tour[-1].success:
            navigator.name_current_location(name := f"goal {len(tour)}")
            visited[name] = scenario.runner.simulator.base.pose
        goal = scenario.sample_next_goal(goal)
    name = max(visited, key=lambda name: scenario.compute_distance_to(visited[name]))
    if len(visited) > 1:
        goal = visited[name]
        navigator.go_to_name(name)
    else:  # a robot that reached no goal must not get its nearby start as the scored goal
        goal = scenario.goal
        navigator.go_to(scenario.runner.simulator.to_odom_frame(goal))
    baseline = scenario.run_with_empty_map(goal)
    row = scenario.metadata | scenario.runner.run_and_score(goal).to_json() | {"wiped": baseline}
    return [row | {"earlier": [leg.outcome for leg in tour], "tour_contact": any(leg.collided for leg in tour)}]


def run_return_home_episode(spec: EpisodeSpec) -> list[Row]:
    scenario = Scenario(spec)
    goal = scenario.goal
    tour: list[EpisodeResult] = []
    tour_length = 0.0
    for _ in range(_MAX_HOME_TOUR_GOAL_COUNT):
        # A tour that ends near the start would test nothing, so it continues.
        if tour_length >= HOME_TOUR_LENGTH_M and scenario.compute_distance_to(scenario.start) >= MIN_GOAL_DISTANCE_M:
            break
        max_path_length = max(HOME_TOUR_LENGTH_M - tour_length, MIN_GOAL_DISTANCE_M)
        tour.append(scenario.runner.go_to(goal, scenario.is_maze, max_path_length))
        tour_length += tour[-1].path_length
        goal = scenario.sample_next_goal(goal)
    baseline = scenario.run_with_empty_map(scenario.start)
    scenario.runner.navigator.return_home()
    row = scenario.metadata | scenario.runner.run_and_score(scenario.start).to_json()
    return [row | {"toured": tour_length, "tour_contact": any(leg.collided for leg in tour), "wiped": baseline}]
