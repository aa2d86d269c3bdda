import numpy as np
import pytest

from memory_nav.core.geometry import Pose
from memory_nav.mapping.history_layer import INSPECTED
from memory_nav.mapping.occupancy_grid import OccupancyGridMap
from memory_nav.navigation.stage_configs import StageConfigs
from memory_nav.planning.config import CostmapConfig
from memory_nav.planning.costmap import Costmap

POINT = np.array([2.05, 2.05])
OCCUPIED = (255, 0)


def compute_cost(robot, wall_offset_m, flags=0, disabled=(), wall=OCCUPIED):
    """The cost at POINT, which has the history `flags`, on open floor with one wall."""
    cells = np.zeros((80, 80, 2), np.uint8)
    cells[:, round((POINT[0] + wall_offset_m) / 0.05) :] = wall
    occupancy = OccupancyGridMap()
    occupancy.write_patch(cells, Pose())
    costmap = Costmap(occupancy, robot, config=StageConfigs().disable_components(disabled).planning)
    costmap.history.flags.cells[:] = flags
    costmap.refresh()
    return costmap.cost.get_values(POINT)


@pytest.mark.parametrize("flags", [0, INSPECTED])
def test_cost_falls_with_clearance_to_that_of_open_floor(robot, flags):
    costs = [compute_cost(robot, offset, flags) for offset in (-0.1, 0.1, 0.2, 0.3, 0.8)]
    assert (np.diff(costs) < 0).all()
    assert costs[-1] == pytest.approx(1, abs=1e-4)


def test_tight_spot_costs_more_once_it_is_inspected(robot):
    assert compute_cost(robot, 0.1, INSPECTED) > 2 * compute_cost(robot, 0.1)


def test_improbable_wall_is_passable_until_it_is_inspected(robot):
    improbable = (150, 0)
    assert compute_cost(robot, -0.1, wall=improbable) < CostmapConfig().max_passable_cost < compute_cost(robot, -0.1)
    assert compute_cost(robot, -0.1, INSPECTED, wall=improbable) == compute_cost(robot, -0.1, INSPECTED)


def test_wall_that_was_once_confident_keeps_its_cost_when_a_later_view_blurs_it(robot):
    occupancy = OccupancyGridMap()
    costmap = Costmap(occupancy, robot)
    for probability in (255, 150):
        occupancy.write_patch(np.full((10, 10, 2), (probability, 0), np.uint8), Pose(1.8, 1.8))
        costmap.history.mark_inspected(Pose(0.1, 0.1))
    costmap.refresh()
    assert costmap.cost.get_values(POINT) > CostmapConfig().max_passable_cost


def test_unused_flags_of_a_stored_map_change_no_cost(robot):
    assert compute_cost(robot, 0.1, 2 | 4 | 8) == compute_cost(robot, 0.1)


def test_only_obstacles_cost_more_without_inflation(robot):
    assert [compute_cost(robot, offset, disabled=["inflation_layer"]) for offset in (-0.1, 0.2)] == [250, 1]
