"""The pose graph, and loop closure with biased odometry."""

import math

import numpy as np
import pytest
from scenes import FAR_SIDE, START, make_episode, make_furnished_rooms
from scipy.optimize import approx_fprime

from memory_nav.core.geometry import Pose, Velocity, compute_pose_distances
from memory_nav.localization.config import PoseGraphConfig
from memory_nav.localization.pose_graph import MAP_NODE, Edge, PoseGraph, _Problem

BIAS_RAD_PER_M = math.radians(0.3)
FREE_NODE_COUNT = PoseGraphConfig().free_node_count


def make_ring_graph(node_count, bias):
    """Returns the graph of one lap with biased odometry, and the true poses."""
    graph = PoseGraph(PoseGraphConfig())
    true_poses = [Pose(), Pose()]
    step_angle = math.tau / node_count
    graph.edges.append(Edge(MAP_NODE, graph.add_node(Pose()), Pose(), 100 * np.eye(3)))
    for node in range(1, node_count + 1):
        step = Pose().integrate_velocity(Velocity(2, step_angle + 2 * bias), 1)
        graph.edges.append(Edge(node, node + 1, step, np.diag([30, 30, 200])))
        graph.add_node(graph.get_pose(node).compose(step))
        true_poses.append(true_poses[-1].integrate_velocity(Velocity(2, step_angle), 1))
    return graph, np.array(true_poses)


@pytest.mark.parametrize("bias", [BIAS_RAD_PER_M, -BIAS_RAD_PER_M, 0])
def test_one_loop_edge_recovers_the_trajectory(bias):
    graph, true_poses = make_ring_graph(30, bias)
    solution = graph.solve([Edge(1, 31, Pose(), 100 * np.eye(3))])
    before, after = (np.hypot(*(poses - true_poses)[:, :2].T).max() for poses in (graph.poses, solution.poses))
    assert after < before / 5 + 1e-6


def test_false_loop_edge_gives_a_high_chi_squared():
    graph, _ = make_ring_graph(12, 0)
    assert graph.solve([Edge(1, 13, Pose(0, 3), 30 * np.eye(3))]).chi_squared > 100


def test_old_nodes_stay_fixed_in_a_long_graph():
    graph, _ = make_ring_graph(2 * FREE_NODE_COUNT, BIAS_RAD_PER_M / 20)
    solution = graph.solve([Edge(1, 2 * FREE_NODE_COUNT + 1, Pose(), 100 * np.eye(3))])
    assert (solution.poses[:-FREE_NODE_COUNT] == graph.poses[:-FREE_NODE_COUNT]).all()
    assert compute_pose_distances(solution.poses, Pose())[0][-1] < 0.05
    assert compute_pose_distances(graph.poses, Pose())[0][-1] > 0.05


def test_jacobian_matches_finite_differences(rng):
    graph, _ = make_ring_graph(5, BIAS_RAD_PER_M)
    problem = _Problem(graph, [*graph.edges, Edge(2, 6, Pose(1, 2, 0.5), rng.normal(size=(3, 3)))])
    unknowns = graph.poses[1:].ravel() + rng.normal(0, 0.05, 18)
    numeric = [approx_fprime(unknowns, lambda x, n=n: problem.compute_residuals(x)[n], 1e-7) for n in range(21)]
    assert problem.compute_jacobian(unknowns) == pytest.approx(np.array(numeric), abs=1e-3)


def test_loop_closure_takes_back_a_position_error_so_that_a_named_location_is_reached():
    episode = make_episode(make_furnished_rooms(), FAR_SIDE._replace(yaw=2.0))
    navigator = episode.navigator
    episode.step()
    navigator.name_current_location("start")
    assert episode.go_to(START).success
    navigator._slam.reject_odometry(Pose(), Pose(0.2, 0.25))
    assert episode.go_to(FAR_SIDE).success  # a correction needs two fits, each 8 m after the first visit
    assert episode.go_to(Pose(2.0, 3.3)).success
    navigator.go_to_name("start")
    result = episode.run_and_score(FAR_SIDE)
    assert result.success
    assert result.goal_distance < 0.2
