"""Heading from image motion and from wall directions, with biased wheels."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scenes import make_episode, make_room, make_textured_episode

from memory_nav.core.camera import COLUMN_COUNT, compute_column_tangents, make_camera_rotation
from memory_nav.core.geometry import Pose, Velocity, normalize_angle
from memory_nav.core.sensor_data import CameraFrame
from memory_nav.localization.config import LocalizationConfig, WallDirectionConfig
from memory_nav.localization.odometry_tracker import OdometryTracker
from memory_nav.localization.wall_directions import measure_wall_directions
from memory_nav.sim.odometry_noise import OdometryErrors

START = Pose(1.0, 1.0)
STEPS = [Pose(yaw=0.2)] * 10 + [Pose(yaw=-0.2)] * 10 + [Pose(0.08)] * 35 + [Pose(yaw=0.2)] * 16 + [Pose(0.08)] * 30


def track_route(episode, errors, has_walls=True, has_corners=True):
    """The heading errors in degrees at the end of STEPS: the tracker's, and raw odometry's."""
    config = LocalizationConfig(wall_directions=WallDirectionConfig(enabled=has_walls))
    if not has_corners:
        config = replace(config, odometry_tracker=replace(config.odometry_tracker, min_inlier_count=999))
    tracker = OdometryTracker(episode.navigator.robot.camera, config)
    perception = episode.navigator._perception
    simulator = episode.simulator
    odometry = Pose()
    for index, step in enumerate([Pose(), *STEPS]):
        simulator.base.pose = simulator.base.pose.compose(step)
        turn = step.yaw * (1 + errors.turn_scale) + step.x * errors.heading_bias_rad_per_m
        odometry = odometry.integrate_velocity(Velocity(step.x, turn), 1)
        frame = CameraFrame(0.3 * index, simulator.capture(), simulator.camera.intrinsics)
        observation = perception.encode_frame(frame, odometry)
        tracker.update(observation._replace(visual_frame=perception.make_visual_frame(frame, observation)))
    poses = tracker.filtered_to_odom.compose(odometry), odometry
    return [abs(math.degrees(normalize_angle(pose.yaw - simulator.base.pose.yaw))) for pose in poses]


@pytest.mark.parametrize(("make_episode", "has_corners"), [(make_textured_episode, True), (make_episode, False)])
@pytest.mark.parametrize("sign", [1, -1])
def test_either_cue_alone_removes_most_of_a_poor_bases_heading_error(make_episode, has_corners, sign):
    errors = OdometryErrors(0, 0.06 * sign, math.radians(0.8) * sign)
    tracked, raw = track_route(make_episode(make_room(5, 2), START), errors, not has_corners, has_corners)
    assert raw > 15
    assert tracked < raw / 4


def test_yawed_camera_adds_no_heading_error():
    episode = make_textured_episode(make_room(5, 2), START)
    cos, sin = np.cos(0.03), np.sin(0.03)
    episode.simulator.camera.rotation = make_camera_rotation(0) @ [[cos, 0, sin], [0, 1, 0], [-sin, 0, cos]]
    assert track_route(episode, OdometryErrors(0, 0, 0))[0] < 1.5


def test_wall_direction_is_exact_at_any_angle_and_distance(rng):
    tangents = compute_column_tangents(COLUMN_COUNT)
    for angle, distance in zip(rng.uniform(-1, 1, 20), rng.uniform(0.3, 0.6, 20), strict=True):
        depths = distance / (math.cos(angle) - math.sin(angle) * tangents)
        walls = measure_wall_directions(depths, 0.1, WallDirectionConfig())
        assert len(walls.angles)
        assert walls.angles == pytest.approx(angle)


def test_cluttered_or_missing_boundary_gives_no_wall_direction(rng):
    for depths in (rng.uniform(0.5, 3, COLUMN_COUNT), np.zeros(COLUMN_COUNT)):
        assert not len(measure_wall_directions(depths, 0.1, WallDirectionConfig()).angles)
