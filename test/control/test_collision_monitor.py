import math

import cv2
import numpy as np
import pytest

from memory_nav.control.collision_monitor import CollisionMonitor
from memory_nav.control.footprint_checker import FootprintCollisionChecker
from memory_nav.control.laser_scan_source import LaserScanSource
from memory_nav.control.velocity_smoother import VelocitySmoother
from memory_nav.core.geometry import STOP, Pose, Velocity


def check_command(robot, desired, last_command=STOP, obstacle_points=(), dt=0.1):
    smoother = VelocitySmoother(robot.limits)
    smoother.record_command(last_command)
    checker = FootprintCollisionChecker(robot.outline, np.array(obstacle_points, float).reshape(-1, 2))
    return CollisionMonitor(robot.limits).check(smoother.limit(desired, dt), checker, Pose())


def test_random_commands_respect_velocity_and_acceleration_limits(robot, rng):
    last_command = STOP
    limits = robot.limits
    for _ in range(1000):
        command, cause = check_command(robot, Velocity(*rng.normal(1, 5, 2)), last_command)
        assert not cause
        assert (np.abs(command) <= (limits.speed, limits.turn_rate)).all()
        assert (
            np.abs(np.subtract(command, last_command))
            <= np.array([limits.acceleration, limits.turn_acceleration]) * 0.1001
        ).all()
        last_command = command


def test_extreme_inputs_respect_velocity_limits(robot, rng):
    extreme_values = [math.nan, math.inf, -math.inf, 1e308, -1e308, 5e-324, 0.0, 0.1, -0.1, 7.0, -7.0]
    motion_count = 0
    for *speeds, dt in rng.choice(extreme_values, (5000, 5)).tolist():
        command, _ = check_command(robot, Velocity(*speeds[:2]), Velocity(*speeds[2:]), dt=dt)
        assert (np.abs(command) <= (robot.limits.speed, robot.limits.turn_rate)).all()
        motion_count += command != STOP
    assert motion_count > 500


@pytest.mark.parametrize("desired", [Velocity(math.nan, 0), Velocity(0, math.inf)])
def test_non_finite_command_becomes_stop(robot, desired):
    assert check_command(robot, desired, Velocity(0.2, 0)) == (STOP, "the driver's command is not finite")


def test_random_commands_never_cause_collision(robot, rng):
    outline = robot.outline.astype(np.float32)
    stop_count = 0
    path_length = 0.0
    for _ in range(25):
        points = rng.uniform(-1.2, 1.2, (60, 2))
        points = points[np.hypot(*points.T) > 0.3]
        pose = Pose()
        last_command = STOP
        for step in range(80):
            if step % 16 == 0:
                desired = Velocity(*rng.uniform(-1, 1, 2) * (0.5, 2))
            pose = pose.integrate_velocity(last_command, 0.1)
            path_length = path_length + abs(last_command.linear) * 0.1
            local_points = pose.to_local(points)
            assert all(cv2.pointPolygonTest(outline, point, False) < 0 for point in local_points.tolist())
            last_command, cause = check_command(robot, desired, last_command, local_points)
            stop_count += bool(cause)
    assert stop_count > 50
    assert path_length > 5


def test_turn_is_stopped_by_obstacle_at_rear_corner(robot):
    rear_points = [(-0.17, -0.18)]
    assert check_command(robot, Velocity(0, 1), Velocity(0, 1), rear_points)[0] == STOP
    assert check_command(robot, Velocity(0.2, 0), Velocity(0.2, 0), rear_points)[0] == Velocity(0.2, 0)


def test_robot_may_move_away_from_obstacle_within_margin(robot):
    front_points = [(0.1, 0.0)]
    assert check_command(robot, Velocity(0.1, 0), STOP, front_points)[0] == STOP
    assert check_command(robot, Velocity(-0.1, 0), STOP, front_points)[0].linear < 0


def test_scanned_obstacle_stops_the_robot_although_the_map_is_empty(robot):
    laser_source = LaserScanSource(robot)
    monitor = CollisionMonitor(robot.limits, laser_source=laser_source)
    empty_map = FootprintCollisionChecker(robot.outline, np.empty((0, 2)))
    assert monitor.check(Velocity(0.2), empty_map, Pose()) == (Velocity(0.2), "")
    laser_source.add_scan(0.0, Pose(), np.array([0.0]), np.array([0.2]), 0.12)
    assert monitor.check(Velocity(0.2), empty_map, Pose()) == (
        STOP,
        "the lidar sees an obstacle in the footprint's way",
    )
