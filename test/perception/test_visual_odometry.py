"""Image motion between two frames, against the simulator's true motion."""

import math

import numpy as np
import pytest
import torch
from scenes import make_furnished_rooms, make_textured_episode

from memory_nav.core.geometry import Pose, Velocity
from memory_nav.core.sensor_data import CameraFrame
from memory_nav.perception.config import PerceptionConfig
from memory_nav.perception.image_comparison import ImageComparator
from memory_nav.perception.odometry_faults import HeadingDriftDetector, is_restart
from memory_nav.perception.visual_odometry import estimate_motion

CONFIG = PerceptionConfig()


@pytest.fixture(scope="module")
def episode():
    return make_textured_episode(make_furnished_rooms())


@pytest.fixture
def comparator(robot):
    return ImageComparator(robot.camera.forward, CONFIG.image_comparison)


@torch.inference_mode()
def make_frame(episode, true_pose, odometry, image=None):
    simulator = episode.simulator
    pipeline = episode.navigator._perception
    simulator.base.pose = true_pose
    frame = CameraFrame(0.0, simulator.capture() if image is None else image, simulator.camera.intrinsics)
    return pipeline.make_visual_frame(frame, pipeline.encode_frame(frame, odometry))


@pytest.mark.parametrize("odometry_scale", [1.0, 0.0])
def test_flow_measures_the_true_motion_regardless_of_odometry(episode, robot, rng, odometry_scale):
    errors = []
    for _ in range(30):
        start = Pose(rng.uniform(0.8, 1.6), rng.uniform(1, 3), rng.uniform(-math.pi, math.pi))
        velocity = Velocity(rng.uniform(0, 0.26), rng.uniform(-0.5, 0.5))
        first = make_frame(episode, start, Pose())
        second = make_frame(
            episode, start.integrate_velocity(velocity, 0.1), Pose().integrate_velocity(velocity, 0.1 * odometry_scale)
        )
        if motion := estimate_motion(first, second, robot.camera.forward, CONFIG.visual_odometry):
            errors.append((motion.distance - velocity.linear / 10, motion.yaw - velocity.angular / 10))
    assert len(errors) >= 20
    assert (np.percentile(np.abs(errors), 80, axis=0) < (0.005, 0.002)).all()


def test_vertical_edges_give_the_yaw(episode, comparator):
    first, second = (make_frame(episode, Pose(1, 1, yaw), Pose()) for yaw in (0.0, 0.05))
    assert comparator.estimate_yaw(first, second) == pytest.approx(0.05, abs=0.01)


@pytest.mark.parametrize("noise", [0, 5])
def test_motion_is_unknown_without_texture(episode, robot, comparator, rng, noise):
    images = (120 + rng.normal(0, noise, (2, 240, 320, 3))).astype(np.uint8)
    first, second = (make_frame(episode, Pose(1, 1), Pose(0.026 * index), images[index]) for index in range(2))
    assert estimate_motion(first, second, robot.camera.forward, CONFIG.visual_odometry) is None
    assert comparator.estimate_yaw(first, second) is None
    assert comparator.measure_similarity(first, second) is None
    assert comparator.estimate_extra_rotation(first, second) is None


def test_driving_through_the_origin_is_no_restart(rng):
    for _ in range(200):
        velocity = Velocity(rng.uniform(-0.5, 0.5), rng.uniform(-2, 2))
        crossing = Pose(yaw=rng.uniform(-3, 3))
        gap = rng.uniform(0.02, 0.9)
        history = [(stamp, crossing.integrate_velocity(velocity, stamp - gap)) for stamp in np.linspace(-0.5, 0, 11)]
        assert not is_restart(history, gap, crossing, CONFIG.synchronizer)


@pytest.mark.parametrize("last_pose", [Pose(1.5), Pose(0.15), Pose(0.02, 0, 1.0)])
@pytest.mark.parametrize("gap", [0.05, 5.0])
def test_returning_to_zero_from_rest_is_a_restart(last_pose, gap):
    assert is_restart([(-0.2, last_pose), (0.0, last_pose)], gap, Pose(), CONFIG.synchronizer)


def test_heading_drift_detector_removes_drift_but_not_turns(rng):
    for turn_start in rng.uniform(20, 40, 10):
        detector = HeadingDriftDetector(CONFIG.heading_drift_detector)
        removed_yaw = 0.0
        for stamp in np.arange(0, 100, 0.05):
            yaw = 3e-4 * stamp + 0.5 * np.clip(stamp - turn_start, 0, 2)
            if drift := detector.update(stamp, Pose(yaw=yaw)):
                removed_yaw += drift[1].yaw - drift[0].yaw
        assert 3e-4 * 80 < removed_yaw < 3e-4 * 100
