"""Doors that close and open, and pedestrians."""

import numpy as np
import pytest
from scenes import START, make_episode, make_room

from memory_nav.core.geometry import Pose
from memory_nav.core.robot_profile import load_profile
from memory_nav.evaluation.suites.dynamic_scene import crosses_door, find_layouts_with_detour
from memory_nav.sim.pedestrian import Pedestrian
from memory_nav.sim.scene.primitive import Material, make_box

NEAR_DOOR, FAR_DOOR = (make_box(2.48, min_y, 2.52, min_y + 0.9, 0, 2, Material.PICTURE) for min_y in (0.55, 2.7))
GOAL = Pose(4.0, 1.0)


def make_two_door_plan():
    plan = make_room(5, 4, (2.45, 0, 2.55, 0.55), (2.45, 1.45, 2.55, 2.7), (2.45, 3.6, 2.55, 4))
    plan.doors = [NEAR_DOOR, FAR_DOOR]
    return plan


def test_only_doors_with_detour_are_closed():
    plan = make_two_door_plan()
    robot = load_profile("waffle_pi")
    assert [layout.closed_doors for layout in find_layouts_with_detour(plan, robot)] == [[NEAR_DOOR], [FAR_DOOR]]
    plan.primitives.append(plan.doors.pop())
    assert find_layouts_with_detour(plan, robot) == []


def test_closed_door_is_avoided_and_used_again_when_open():
    episode = make_episode(make_two_door_plan())
    track = []
    episode.on_step = lambda _: track.append(episode.simulator.base.pose.xy)
    for closed_doors, goal, expected_door in (
        ([], GOAL, NEAR_DOOR),
        ([NEAR_DOOR], START, FAR_DOOR),
        ([FAR_DOOR], GOAL, NEAR_DOOR),
    ):
        track.clear()
        episode.simulator.set_dynamic_obstacles(closed_doors)
        assert episode.go_to(goal).success
        assert crosses_door(np.array(track), [expected_door])


@pytest.mark.parametrize("is_leftward", [True, False])
def test_pedestrian_is_mapped_and_then_cleared(is_leftward):
    episode = make_episode(make_room(5, 2))
    simulator = episode.simulator
    occupancy = episode.navigator.neural_map.grid.occupancy
    pedestrian = Pedestrian.spawn_ahead(START, episode.ground_truth.clearance, simulator.time, is_leftward)
    crossed_points = np.stack(np.meshgrid(np.arange(1.0, 1.7, 0.05), np.arange(-0.4, 0.4, 0.05)), -1).reshape(-1, 2)
    max_occupied_count = 0
    while primitives := pedestrian.get_primitives(simulator.time):
        simulator.set_dynamic_obstacles(primitives)
        episode.step()
        max_occupied_count = max(
            max_occupied_count, occupancy.with_cells(occupancy.get_occupied_mask()).get_values(crossed_points).sum()
        )
    assert max_occupied_count
    simulator.set_dynamic_obstacles([])
    result = episode.go_to(GOAL)
    assert result.spl > 0.9
    assert not occupancy.with_cells(occupancy.get_occupied_mask()).get_values(crossed_points).any()
