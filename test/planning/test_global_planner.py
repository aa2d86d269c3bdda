import numpy as np
import pytest

from memory_nav.core.geometry import Pose, compute_arc_lengths
from memory_nav.mapping.occupancy_grid import OccupancyGridMap
from memory_nav.planning.costmap import Costmap
from memory_nav.planning.global_planner import GlobalPlanner

OCCUPIED_CELL = (255, 0)


def make_costmap(cells, robot):
    occupancy = OccupancyGridMap()
    occupancy.write_patch(cells, Pose())
    return Costmap(occupancy, robot)


def make_two_room_cells():
    """6 m by 4 m, divided at x = 3 m."""
    cells = np.full((80, 120, 2), OCCUPIED_CELL, np.uint8)
    cells[3:-3, 3:-3] = 0
    cells[:, 59:62] = OCCUPIED_CELL
    return cells


def plan_crossing(costmap):
    """The y at which the path crosses x = 3 m, and the path's length."""
    planner = GlobalPlanner(costmap)
    planner.plan(Pose(1, 1), np.array([5.0, 1.0]))
    assert planner.path[-1] == pytest.approx([5, 1])
    return planner.path[np.abs(planner.path[:, 0] - 3).argmin(), 1], compute_arc_lengths(planner.path)[-1]


def test_path_uses_door_when_gap_is_too_narrow(robot):
    cells = make_two_room_cells()
    cells[18:22, 59:62] = cells[56:70, 59:62] = 0
    y, length = plan_crossing(make_costmap(cells, robot))
    assert y == pytest.approx(3.15, abs=0.1)
    assert length < 6.5


def test_path_crosses_the_thinnest_wall_when_all_paths_are_blocked(robot):
    cells = make_two_room_cells()
    cells[:44, 54:68] = OCCUPIED_CELL
    assert plan_crossing(make_costmap(cells, robot))[0] > 2.2


def test_incremental_refresh_equals_full_refresh(robot, rng):
    incremental = make_costmap(make_two_room_cells(), robot)
    for _ in range(20):
        incremental.refresh()
        patch = (rng.random((9, 13, 1)) < 0.05) * np.array(OCCUPIED_CELL, np.uint8)
        incremental.occupancy.write_patch(patch, Pose(*rng.integers(5, 60, 2) * 0.05))
    incremental.refresh()
    expected = Costmap(incremental.occupancy, robot)
    expected.refresh()
    np.testing.assert_allclose(incremental.cost.cells, expected.cost.cells, rtol=1e-3)
