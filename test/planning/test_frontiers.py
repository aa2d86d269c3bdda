import math

import numpy as np
import pytest

from memory_nav.core.geometry import Pose
from memory_nav.mapping.history_layer import INSPECTED
from memory_nav.mapping.occupancy_grid import UNKNOWN_CELL, OccupancyGridMap
from memory_nav.planning.config import PlanningConfig
from memory_nav.planning.costmap import Costmap
from memory_nav.planning.frontiers import FrontierSearch, FrontierSearchMode

START = Pose(5.0, 5.5)


@pytest.mark.parametrize(
    ("door_cell", "expected_modes"),
    [
        ((0, 0), {FrontierSearchMode.OPEN_FLOOR, FrontierSearchMode.UNCERTAIN_BARRIERS}),
        ((160, 0), {FrontierSearchMode.UNCERTAIN_BARRIERS}),
        ((255, 0), set()),
    ],
    ids=["open", "uncertain", "closed"],
)
def test_search_mode_decides_which_doorway_leads_to_a_frontier(robot, door_cell, expected_modes):
    """An inspected 3 m room in unknown space, with a doorway at x = 7 m."""
    cells = np.full((220, 220, 2), UNKNOWN_CELL, np.uint8)
    cells[77:143, 77:143] = 255, 0
    cells[80:140, 80:140] = 0
    cells[100:120, 140:143] = door_cell
    occupancy = OccupancyGridMap()
    occupancy.write_patch(cells, Pose())
    costmap = Costmap(occupancy, robot)
    costmap.history.flags.cells[:] = INSPECTED
    costmap.refresh()
    search = FrontierSearch(costmap, START, PlanningConfig())
    paths = {mode: search.plan_to_frontier(START, math.inf, mode) for mode in FrontierSearchMode}
    assert {mode for mode, path in paths.items() if path is not None} == expected_modes
    assert all(paths[mode][-1, 0] > 7 for mode in expected_modes)
    for mode in FrontierSearchMode.OPEN_FLOOR, FrontierSearchMode.UNCERTAIN_BARRIERS:
        assert search.is_path_closed(np.linspace(START.xy, (8, 5.5), 15), mode) == (mode not in expected_modes)
