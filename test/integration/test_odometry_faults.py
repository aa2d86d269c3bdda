"""Odometry that is wrong: a restart, wheel slip, heading drift, and being carried."""

import math

import pytest
from fault_injection import (
    SlipBarrier,
    add_heading_drift,
    carry_robot,
    filter_images,
    get_position_error,
    start_navigation,
    step_until,
)
from scenes import FAR_SIDE, START, make_episode, make_furnished_rooms, make_room, make_textured_episode

from memory_nav.core.geometry import STOP, Pose
from memory_nav.core.sensor_data import CameraFrame
from memory_nav.core.status import State
from memory_nav.navigation.map_autosaver import MapAutosaver
from memory_nav.sim.scene.primitive import Material, make_box

FOR_EACH_APPEARANCE = pytest.mark.parametrize(
    "make_episode", [make_episode, make_textured_episode], ids=["bare", "textured"]
)


def test_odometry_restart_after_a_timeout_ends_lost_with_the_map_file_unchanged(tmp_path):
    episode = make_episode(make_room(7, 2))
    path = tmp_path / "memory.safetensors"
    navigator = episode.navigator
    simulator = episode.simulator
    autosaver = MapAutosaver(navigator, path, pytest.fail)
    start_navigation(episode, Pose(5), 1.5)
    for _ in range(50):
        navigator.add_frame(CameraFrame(simulator.time, simulator.capture(), simulator.camera.intrinsics))
        simulator.step(navigator.step(simulator.time).command)
    autosaver.save_now()
    saved = path.read_bytes()
    simulator.base.odometry = Pose()
    assert {episode.step() for _ in range(20)} == {STOP}
    assert navigator.status.state is State.FAILED
    assert navigator.is_lost
    autosaver.close()
    assert path.read_bytes() == saved


@pytest.mark.parametrize(
    ("make_episode", "barrier_x"), [(make_textured_episode, 2.5), (make_episode, 3.5), (make_episode, 2.5)]
)
def test_wheel_slip_stops_marks_a_hazard_and_keeps_the_true_pose(make_episode, barrier_x):
    episode = start_navigation(make_episode(make_room(7, 2)), Pose(5), 1.0)
    navigator = episode.navigator
    barrier = SlipBarrier(episode, barrier_x)
    step_until(episode, lambda: navigator.neural_map.hazards.marks, 15)
    assert "slip" in navigator.status.reason
    assert 0 < barrier.slip_distances[0] < 0.5
    assert get_position_error(episode, START) < 0.15
    assert navigator.neural_map.hazards.marks[0].pose.x == pytest.approx(barrier_x - START.x + 0.12, abs=0.15)
    assert not navigator.is_lost


def test_robot_avoids_a_barrier_after_one_slip():
    episode = start_navigation(make_textured_episode(make_room(6, 3)), Pose(3.5), 1.0)
    barrier = SlipBarrier(episode, 2.5, (0.7, 1.3))
    assert episode.run_and_score(Pose(4.5, 1)).success
    assert 0 < sum(barrier.slip_distances) < 0.5


def test_wheel_slip_under_teleoperation_leaves_the_pose_unchanged():
    episode = start_navigation(make_textured_episode(make_room(7, 2)), Pose(5), 1.0)
    episode.navigator.cancel()
    SlipBarrier(episode, 2.2)
    original_step = episode.simulator.step
    episode.simulator.step = lambda _: original_step(STOP._replace(linear=0.2))
    for _ in range(120):
        episode.step()
    episode.simulator.step = original_step
    for _ in range(35):
        episode.step()
    assert episode.simulator.base.odometry.x > 3.2
    assert get_position_error(episode, START) < 0.2
    assert not episode.navigator.neural_map.hazards.marks


@pytest.mark.parametrize("has_images", [True, False], ids=["camera on", "docked"])
def test_heading_drift_over_40_minutes_parked_does_not_move_a_named_location(has_images):
    episode = start_navigation(make_episode(make_room(7, 2)), Pose(2), 1.9)
    navigator = episode.navigator
    simulator = episode.simulator
    episode.run(10)
    for second in range(40 * 60):
        simulator.time += 1.0
        add_heading_drift(episode, math.radians(1 / 60))
        navigator.add_odometry(simulator.time, simulator.time, simulator.base.odometry)
        if has_images and second % 20 == 0:
            episode.step()
    episode.step()
    navigator.go_to_name("start")
    result = episode.run_and_score(START)
    assert result.success
    assert result.goal_distance < 0.15


@FOR_EACH_APPEARANCE
@pytest.mark.parametrize(
    ("target", "duration", "lift"),
    [(Pose(4, 1.3, 2.0), 0, 0.0), (Pose(4, 1.3, 2.0), 4, 0.35), (Pose(4, 1.3), 4, 0.35)],
    ids=["instantly", "lifted and turned", "lifted"],
)
def test_robot_carried_with_a_goal_ends_lost(make_episode, target, duration, lift):
    episode = start_navigation(make_episode(make_room(7, 2)), Pose(5), 1.0)
    carry_robot(episode, target, duration, lift)
    assert episode.run(6)[0].state is State.FAILED
    assert episode.navigator.is_lost


def test_robot_carried_with_the_lens_covered_ends_lost():
    episode = start_navigation(make_textured_episode(make_room(7, 2)), Pose(5), 1.0)
    remove_occlusion = filter_images(episode, lambda image: image * 0)
    carry_robot(episode, Pose(4, 1.3, 2.0), 3)
    remove_occlusion()
    assert episode.run(6)[0].state is State.FAILED
    assert episode.navigator.is_lost


def test_brief_full_occlusion_does_not_end_lost():
    episode = start_navigation(make_textured_episode(make_room(7, 2)), Pose(3), 1.0)
    front = episode.simulator.base.pose.x + 0.45
    episode.simulator.set_dynamic_obstacles([make_box(front, 0.6, front + 0.2, 1.4, 0, 1.7, Material.FURNITURE)])
    for _ in range(20):
        episode.step()
    episode.simulator.set_dynamic_obstacles([])
    assert episode.run_and_score(Pose(4, 1)).success
    assert not episode.navigator.is_lost


def test_images_that_arrive_before_their_odometry_cause_no_stop():
    episode = make_episode(make_furnished_rooms())
    navigator = episode.navigator
    simulator = episode.simulator
    episode.step()
    navigator.go_to(simulator.to_odom_frame(FAR_SIDE))
    while navigator.status.state.has_goal and simulator.time < 60:
        navigator.add_frame(CameraFrame(simulator.time, simulator.capture(), simulator.camera.intrinsics))
        command = navigator.step(simulator.time).command
        assert not navigator.get_input_fault(simulator.time)
        navigator.add_odometry(simulator.time, simulator.time, simulator.base.odometry)
        simulator.step(command)
    assert navigator.status.state is State.ARRIVED
