import math

import numpy as np
import pytest
from scenes import sample_pose

from memory_nav.core.astar import compute_cost_to_go, trace_path
from memory_nav.core.geometry import Pose, Velocity, normalize_angle
from memory_nav.core.grid import Grid2D


def assert_poses_equal(a, b):
    assert a.distance_to(b) < 1e-9
    assert abs(normalize_angle(a.yaw - b.yaw)) < 1e-9


def test_poses_form_a_group(rng):
    for _ in range(200):
        a, b, c = (sample_pose(rng) for _ in range(3))
        assert_poses_equal(a.compose(a.between(b)), b)
        assert_poses_equal(a.compose(b).compose(c), a.compose(b.compose(c)))
        assert_poses_equal(Pose.from_quaternion(a.x, a.y, a.quaternion), a)
        assert a.to_parent(b.xy) == pytest.approx(a.compose(b).xy)
        assert a.to_local(a.to_parent(b.xy)) == pytest.approx(b.xy)


def test_velocity_integration_in_two_steps_equals_one_step(rng):
    for _ in range(200):
        pose = sample_pose(rng)
        velocity = Velocity(*rng.uniform(-2, 2, 2))
        assert_poses_equal(
            pose.integrate_velocity(velocity, 0.3).integrate_velocity(velocity, 0.9),
            pose.integrate_velocity(velocity, 1.2),
        )


def test_constant_left_turn_integrates_to_a_quarter_circle():
    assert_poses_equal(Pose().integrate_velocity(Velocity(1, 1), math.pi / 2), Pose(1, 1, math.pi / 2))


def test_yaw_interpolation_across_pi_takes_the_shorter_arc():
    assert abs(Pose(yaw=3).interpolate(Pose(yaw=-3), 0.5).yaw) == pytest.approx(math.pi)


def test_point_is_within_half_a_cell_of_its_cell_center(rng):
    grid = Grid2D(np.zeros((40, 60)), np.array([-1.0, 2.0]), 0.05)
    points = grid.origin + rng.uniform(0, 1, (500, 2)) * (3, 2)
    assert np.abs(grid.to_points(*grid.to_indices(points)) - points).max() <= 0.025


def test_astar_cost_equals_dijkstra_cost(rng):
    for _ in range(20):
        cost = rng.uniform(1, 5, (25, 30)).astype(np.float32)
        dijkstra_costs = compute_cost_to_go(cost, (3, 4), (-1, -1), 0.0)[0]
        astar_costs = compute_cost_to_go(cost, (3, 4), (20, 27), 1.0)[0]
        assert astar_costs[20, 27] == pytest.approx(dijkstra_costs[20, 27], rel=1e-5)


def test_path_does_not_cross_a_one_cell_wall():
    cost = np.ones((20, 20), np.float32)
    cost[:18, 10] = np.inf
    path = trace_path(compute_cost_to_go(cost, (0, 19), (0, 0), 1.0)[1], (0, 0))
    assert tuple(path[-1]) == (0, 19)
    assert path[:, 0].max() >= 18
