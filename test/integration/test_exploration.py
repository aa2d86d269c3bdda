import numpy as np
import pytest
from fault_injection import step_until
from scenes import START, make_divided_room, make_episode, make_room

from memory_nav.core.errors import UserError
from memory_nav.core.geometry import STOP, Pose, Velocity
from memory_nav.core.status import State
from memory_nav.evaluation.map_metrics import compute_mapped_fraction
from memory_nav.mapping.occupancy_grid import OccupancyGridMap
from memory_nav.navigation.tasks import EXPLORED_REASON
from memory_nav.planning.costmap import Costmap
from memory_nav.planning.exploration import FrontierExplorer


def get_mapped_fraction(episode):
    return compute_mapped_fraction(episode.navigator.neural_map.grid.occupancy, episode.ground_truth, START)


def test_exploration_maps_both_rooms_ends_and_returns_to_named_location():
    episode = make_episode(make_divided_room())
    navigator = episode.navigator
    with pytest.raises(UserError, match="seen nothing yet"):
        navigator.name_current_location("start")
    episode.step()
    navigator.name_current_location("start")
    assert get_mapped_fraction(episode) < 0.2
    navigator.explore()
    assert episode.run(300)[0] == (State.ARRIVED, EXPLORED_REASON)
    assert not episode.simulator.base.collided
    assert not episode.input_faults
    assert get_mapped_fraction(episode) > 0.95
    navigator.go_to_name("Start")
    assert episode.run_and_score(START).spl > 0.75
    assert episode.simulator.base.pose.yaw == pytest.approx(START.yaw, abs=0.2)


def test_exploration_ends_despite_floor_behind_narrow_gap():
    episode = make_episode(make_room(6, 2, (2.5, 0, 2.6, 0.9), (2.5, 1.1, 2.6, 2)))
    episode.navigator.explore()
    assert episode.run(200)[0] == (State.ARRIVED, EXPLORED_REASON)
    assert not episode.simulator.base.collided


def test_goal_preempts_exploration_and_unknown_name_stops_robot():
    episode = make_episode(make_divided_room())
    navigator = episode.navigator
    navigator.explore()
    for _ in range(10):
        episode.step()
    assert episode.go_to(Pose(1, 2)).success
    assert get_mapped_fraction(episode) < 0.7
    navigator.explore()
    assert any(episode.step() != STOP for _ in range(10))
    navigator.go_to_name("attic")
    assert (episode.step(), navigator.status) == (STOP, (State.FAILED, "no place is named 'attic'"))


def test_exploration_stays_near_building_with_open_front_door():
    walls = [(19, 19, 22, 19.1), (19, 21, 22, 21.1), (19, 19, 19.1, 21), (21.9, 19, 22, 19.6), (21.9, 20.5, 22, 21)]
    start = Pose(20, 20)
    episode = make_episode(make_room(40, 40, *walls), start)
    distances = []
    episode.on_step = lambda runner: distances.append(runner.simulator.base.pose.distance_to(start))
    episode.navigator.explore()
    assert episode.run(500)[0] == (State.ARRIVED, EXPLORED_REASON)
    assert max(distances) < 9


def make_enclosed_explorer(robot, has_floor_behind_wall):
    """A mapped room 3 m square, with or without a patch of floor observed beyond its east wall."""
    occupancy = OccupancyGridMap()
    occupancy.expand_to_include(np.zeros((1, 2)), 6)
    x, y = np.moveaxis(occupancy.to_points(*np.indices(occupancy.cells.shape[:2])), -1, 0)
    center_distance = np.maximum(abs(x), abs(y))
    occupancy.cells[center_distance < 1.6] = (255, 0)
    occupancy.cells[center_distance < 1.5] = (0, 0)
    occupancy.cells[has_floor_behind_wall & (x > 1.6) & (x < 3) & (abs(y) < 0.5)] = (0, 0)
    costmap = Costmap(occupancy, robot)
    costmap.refresh()
    return FrontierExplorer(costmap, robot.limits.speed, Pose())


@pytest.mark.parametrize("has_floor_behind_wall", [False, True])
def test_confident_wall_is_never_tried(robot, has_floor_behind_wall):
    """From a distance, the inside of a stairwell is often mapped as floor."""
    assert make_enclosed_explorer(robot, has_floor_behind_wall).select_next_waypoints(Pose()) == []


def test_exploration_that_ends_facing_a_bare_wall_is_not_a_covered_lens():
    episode = make_episode(make_room(2.4, 2))
    episode.navigator.explore()
    assert episode.run(120)[0] == (State.ARRIVED, EXPLORED_REASON)
    episode.navigator.go_to(episode.simulator.to_odom_frame(Pose(1.8, 1.0)), face_goal=True)
    episode.run(30)
    step = episode.simulator.step
    episode.simulator.step = lambda _: step(Velocity(0.05))  # teleoperation
    step_until(episode, lambda: episode.navigator.observation.is_blank, 15)
    episode.simulator.step = step
    episode.navigator.explore()
    assert episode.run(60)[0] == (State.ARRIVED, EXPLORED_REASON)
    assert not episode.simulator.base.collided
