"""The base's hazard signals, and the marks that they leave on the map."""

import math

import numpy as np
import pytest
import torch
from fault_injection import start_navigation, step_until
from scenes import START, make_episode, make_room, make_textured_episode

from memory_nav.core.geometry import STOP, Pose
from memory_nav.core.sensor_data import Hazard, HazardType
from memory_nav.core.status import State
from memory_nav.mapping.trajectory_correction import TrajectoryCorrection


def step_with_hazards(episode, frame_count, *hazards):
    commands = []
    for _ in range(frame_count):
        episode.navigator.set_hazards(episode.simulator.time, hazards)
        commands.append(episode.step())
    return commands


def is_occupied(neural_map, point):
    occupancy = neural_map.grid.occupancy
    return occupancy.with_cells(occupancy.get_occupied_mask()).get_values(point)


@pytest.fixture
def episode():
    return start_navigation(make_textured_episode(make_room(6, 3)), Pose(3.5), 1.0)


@pytest.mark.parametrize("hazard_type", [HazardType.BUMP, HazardType.CLIFF])
def test_contact_stops_robot_immediately_and_is_avoided(episode, hazard_type):
    base = episode.simulator.base
    neural_map = episode.navigator.neural_map
    contact = base.pose.compose(Pose(0.084))
    track = []
    assert step_with_hazards(episode, 3, Hazard(hazard_type)) == [STOP] * 3
    assert "now on the map" in episode.navigator.status.reason
    step_with_hazards(episode, 1)
    episode.on_step = lambda _: track.append(base.pose)
    assert episode.run_and_score(Pose(4.5, 1)).success
    assert min(pose.distance_to(contact) for pose in track if pose.x > contact.x) > 0.25
    assert is_occupied(neural_map, neural_map.hazards.marks[0].pose.xy)


def test_contact_while_parked_leaves_no_mark(episode):
    episode.navigator.cancel()
    step_with_hazards(episode, 15)
    step_with_hazards(episode, 2, Hazard(HazardType.BUMP))
    assert not episode.navigator.neural_map.hazards.marks


def test_pressed_bumper_forbids_forward_motion(episode):
    assert max(command.linear for command in step_with_hazards(episode, 100, Hazard(HazardType.BUMP))) == 0


@pytest.mark.parametrize("has_limit", [False, True])
def test_backup_limit_forbids_reversing(episode, has_limit):
    limit = [Hazard(HazardType.BACKUP_LIMIT)] * has_limit
    commands = step_with_hazards(episode, 2, Hazard(HazardType.BUMP), *limit) + step_with_hazards(episode, 40, *limit)
    assert (min(command.linear for command in commands) < 0) != has_limit


def test_kidnap_starts_relocalization_and_revokes_preceding_cliff_mark(episode):
    navigator = episode.navigator
    step_with_hazards(episode, 1, Hazard(HazardType.CLIFF))
    assert set(step_with_hazards(episode, 5, Hazard(HazardType.KIDNAP))) == {STOP}
    assert navigator.status.state is State.FAILED
    assert navigator.is_lost
    assert not navigator.persistent_map.hazards.marks


def test_slip_signal_stops_robot_only_without_visual_motion(episode):
    assert STOP not in step_with_hazards(episode, 15, Hazard(HazardType.SLIP))
    untextured_episode = start_navigation(make_episode(make_room(7, 2)), Pose(5), 1.0)
    base = untextured_episode.simulator.base
    tick = untextured_episode.simulator.base.tick
    pose = untextured_episode.simulator.base.pose
    base.tick = lambda: (tick(), setattr(base, "pose", pose))
    # The camera alone needs twice as long here.
    assert STOP in step_with_hazards(untextured_episode, 7, Hazard(HazardType.SLIP))


def test_marks_are_saved_and_move_with_loop_closure(episode, tmp_path):
    step_with_hazards(episode, 1, Hazard(HazardType.BUMP, math.pi / 4))
    serializer = episode.navigator._map_serializer
    neural_map = episode.navigator.neural_map
    (mark,) = neural_map.hazards.marks
    serializer.save(serializer.make_snapshot(neural_map), tmp_path / "memory")
    loaded = serializer.load(tmp_path / "memory")
    assert loaded.hazards.marks[0].pose == mark.pose
    assert is_occupied(loaded, mark.pose.xy)
    with torch.inference_mode():
        neural_map.apply_correction(TrajectoryCorrection(np.array([0, 1]), np.array([[0, 0.5, 0]] * 2)))
    assert is_occupied(neural_map, mark.pose.xy + np.array([0, 0.5]))
    assert not is_occupied(neural_map, mark.pose.xy)


def test_teleoperating_over_mark_removes_it(episode):
    step_with_hazards(episode, 1, Hazard(HazardType.BUMP))
    neural_map = episode.navigator.neural_map
    step_simulator = episode.simulator.step
    (mark,) = neural_map.hazards.marks
    episode.navigator.cancel()
    episode.simulator.step = lambda _: step_simulator(STOP._replace(linear=0.1))
    step_until(episode, lambda: not neural_map.hazards.marks, 5)
    assert not is_occupied(neural_map, mark.pose.xy)
    assert START.compose(mark.pose).distance_to(episode.simulator.base.pose) < 0.1
