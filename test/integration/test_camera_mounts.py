"""Cameras that differ from their profile, and robots other than the Waffle Pi."""

import numpy as np
import pytest
from scenes import START, make_divided_room, make_simulation

from memory_nav.core.camera import COLUMN_COUNT, compute_column_tangents, slope_to_bin
from memory_nav.core.geometry import Pose
from memory_nav.evaluation.episode_runner import EpisodeRunner
from memory_nav.navigation.config import NavigatorConfig
from memory_nav.navigation.factory import create_navigator
from memory_nav.perception.extrinsics_estimator import ExtrinsicsEstimator
from memory_nav.sim import raycast
from memory_nav.sim.camera_faults import CAMERA_FAULTS, NO_CAMERA_FAULT, CameraFault
from memory_nav.sim.scene.primitive import make_primitive_table

GOAL = Pose(4, 1)


def make_faulty_episode(camera_fault, robot="waffle_pi", **settings):
    navigator = create_navigator(NavigatorConfig(robot, device="cpu", **settings))
    return EpisodeRunner(*make_simulation(make_divided_room(), START, robot, camera_fault), navigator)


@pytest.mark.parametrize("camera_fault", [NO_CAMERA_FAULT, *CAMERA_FAULTS["mount"]], ids=str)
def test_exact_boundaries_give_the_true_extrinsics(robot, camera_fault):
    true_mount = camera_fault.get_true_mount(robot.camera)
    estimator = ExtrinsicsEstimator(robot.camera)
    walls = make_primitive_table(make_divided_room().primitives)
    for heading in np.linspace(-3, 3, 12):
        for distance in np.arange(-9, 7) * 0.1:
            camera_pose = Pose(1.25, 1.5, heading).compose(Pose(distance))
            depths = raycast.cast_rays(walls, *camera_pose, compute_column_tangents(COLUMN_COUNT))
            pitch_error = np.radians(true_mount.pitch_degrees - estimator.pitch_degrees)
            bins = slope_to_bin(np.tan(np.arctan(true_mount.height / depths) - pitch_error))
            estimator.update(camera_pose, bins, np.ones(COLUMN_COUNT))
    assert estimator.pitch_degrees == pytest.approx(true_mount.pitch_degrees, abs=0.25)
    assert estimator.height == pytest.approx(true_mount.height, rel=0.05)


def test_random_boundaries_leave_the_extrinsics_unchanged(robot, rng):
    estimator = ExtrinsicsEstimator(robot.camera)
    for step in range(200):
        bins = rng.uniform(20, 70) + rng.normal(0, 20) * compute_column_tangents(COLUMN_COUNT)
        estimator.update(Pose(0.1 * step), bins, np.ones(COLUMN_COUNT))
    assert (estimator.height, estimator.pitch_degrees) == (robot.camera.height, 0)


@pytest.mark.parametrize(("refine_mount", "pitch"), [(True, 2), (False, 0)])
def test_pitch_is_estimated_while_driving_only_with_refine_mount(refine_mount, pitch):
    episode = make_faulty_episode(CameraFault(pitch_degrees=2), refine_mount=refine_mount)
    assert not episode.go_to(GOAL, max_path_length=3).collided
    assert episode.navigator.camera_extrinsics[1] == pytest.approx(pitch, abs=0.5)


def test_late_frames_arrive_at_5_hz_with_their_capture_stamps():
    simulator = make_faulty_episode(*CAMERA_FAULTS["late"]).simulator
    ages = []
    for _ in range(22):
        if image := simulator.receive_image():
            ages.append(simulator.time - image[0])
        simulator.step(simulator.base.command)
    assert ages == pytest.approx([0.2] * 10)


@pytest.mark.parametrize(
    ("robot", "camera_fault"), [("burger", "late"), ("turtlebot4", "mount"), ("turtlebot4_lite", "none")]
)
def test_shipped_weights_reach_the_goal_on_every_robot(robot, camera_fault):
    assert make_faulty_episode(CAMERA_FAULTS[camera_fault][-1], robot).go_to(GOAL).outcome == "arrived"


def test_map_and_extrinsics_are_stable_for_a_minute_at_rest():
    episode = make_faulty_episode(NO_CAMERA_FAULT)
    navigator = episode.navigator
    for _ in range(100):
        episode.step()
    initial_mask = navigator.neural_map.grid.occupancy.get_occupied_mask()
    for _ in range(500):
        episode.step()
    assert initial_mask.sum() > 30
    assert (navigator.neural_map.grid.occupancy.get_occupied_mask() != initial_mask).sum() < 0.1 * initial_mask.sum()
    assert navigator.neural_map.get_return_path() == [Pose()]
    assert navigator.camera_extrinsics[1] == 0
