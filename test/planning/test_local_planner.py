import numpy as np
import pytest

from memory_nav.core.geometry import Pose
from memory_nav.mapping.occupancy_grid import UNKNOWN_CELL, OccupancyGridMap
from memory_nav.navigation.stage_configs import StageConfigs
from memory_nav.planning.costmap import Costmap
from memory_nav.planning.global_planner import GlobalPlanner

UNCERTAIN_CELL = (40, 0)  # far below the occupied threshold


def plan_path(robot, cells, goal, disabled=()):
    occupancy = OccupancyGridMap()
    occupancy.write_patch(cells, Pose())
    config = StageConfigs().disable_components(disabled).planning
    planner = GlobalPlanner(Costmap(occupancy, robot, config=config), config)
    planner.plan(Pose(2.2, 3.0), np.array(goal))
    return planner.path


@pytest.mark.parametrize("cell", [UNCERTAIN_CELL, UNKNOWN_CELL], ids=["uncertain", "unknown"])
def test_footprint_stays_off_the_unconfirmed_end_of_an_obstacle(robot, cell):
    """A wall along x = 3 m is mapped up to y = 2.6 m, and may continue to 3.1 m."""
    cells = np.zeros((160, 160, 2), np.uint8)
    cells[:52, 60:63] = 255, 0
    cells[52:62, 60:63] = cell
    distances = [
        np.hypot(*(plan_path(robot, cells, (3.8, 2.8), disabled) - (3.05, 3.1)).T).min()
        for disabled in (["local_planner"], [])
    ]
    assert distances[0] < robot.half_width < robot.sweep_radius + 0.1 < distances[1]


def test_uncertain_floor_that_fills_a_corridor_is_crossed_in_a_straight_line(robot):
    cells = np.zeros((160, 160, 2), np.uint8)
    cells[48:72] = 255, 0
    cells[52:68] = UNCERTAIN_CELL
    assert plan_path(robot, cells, (7.0, 3.0))[:, 1] == pytest.approx(3.0, abs=0.06)


def test_path_is_continuous_and_ends_at_the_goal_on_random_maps(robot, rng):
    for _ in range(10):
        cells = (rng.random((20, 20, 2)) ** 8 * 255).astype(np.uint8).repeat(8, 0).repeat(8, 1)
        goal = rng.uniform(0, 8, 2)
        path = plan_path(robot, cells, goal)
        assert path[[0, -1]] == pytest.approx(np.array([(2.2, 3.0), goal]), abs=0.1)
        assert np.hypot(*np.diff(path, axis=0).T).max() <= 0.05
