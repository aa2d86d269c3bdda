"""The command-line client against the real node, over real DDS."""

import signal

import cv2
import numpy as np
import pytest
import yaml
from scenes import CUPBOARD_VIEW_POSE, FAR_SIDE, START, make_divided_room, make_furnished_rooms, make_simulation

pytest.importorskip("rclpy")

from geometry_msgs.msg import PoseWithCovarianceStamped
from ros_helpers import run_ask, start_ask, wait_for_exit

from memory_nav.core.geometry import STOP, Pose
from memory_nav.evaluation.suites.image_goal import capture_goal_image
from memory_nav.harness.live_run import open_simulated_run
from memory_nav.navigation.config import NavigatorConfig
from memory_nav.ros.conversions import make_header, make_pose_message
from memory_nav.sim.scene.map_import import load_ros_map


def read_occupancy_probability(path, x, y):
    """The maximum over five cells at (x, y), by the formula of Nav2's map server."""
    metadata = yaml.safe_load(path.read_text())
    column, row = ((np.array([x, y]) - metadata["origin"][:2]) / metadata["resolution"]).astype(int)
    probabilities = 1 - cv2.imread(str(path.with_name(metadata["image"])), cv2.IMREAD_GRAYSCALE)[::-1] / 255
    assert metadata["free_thresh"] < probabilities[0, 0] < metadata["occupied_thresh"], "a corner is unknown"
    return probabilities[row, column - 2 : column + 3].max()


def get_distance_to_name(run, name):
    return run.client.named_locations[name].distance_to(run.client.odometry)


def test_requests_name_explore_save_the_map_and_return_to_the_name(tmp_path):
    with open_simulated_run(NavigatorConfig(), *make_simulation(make_divided_room()), tmp_path) as run:
        assert run_ask(run, "name", "Front", "door") == (0, ["this place is now 'front door'"])
        assert run_ask(run, "places") == (0, ["front door\t0.00\t0.00\t0"])

        with start_ask("explore") as process:
            run.wait_until(lambda: run.backend.command != STOP, "the robot to move")
            process.send_signal(signal.SIGINT)
            assert wait_for_exit(run, process)[0] == 130
        run.wait_until(
            lambda: run.backend.command == STOP and not run.client.status.state.has_goal, "Ctrl-C to stop it"
        )

        exit_status, lines = run_ask(run, "explore")
        assert (exit_status, lines[-1]) == (0, "arrived: nothing reachable is left to see")
        assert run.backend.path_length > 1
        assert not run.backend.collided
        assert run.go_to(FAR_SIDE).success  # exploration may end near the start

        path = tmp_path / "flat: ground floor.yaml"
        assert run_ask(run, "map", path)[0] == 0
        assert read_occupancy_probability(path, 1.5, 0.5) == 1
        assert read_occupancy_probability(path, 2.8, 0.5) < 0.01
        assert load_ros_map(path).primitives
        exit_status, (line,) = run_ask(run, "map", path)
        assert (exit_status, "exists already" in line) == (2, True)

        exit_status, (line,) = run_ask(run, "go", "front dor")
        assert (exit_status, "did you mean 'front door'" in line) == (2, True)
        run.call_service("emergency_stop")
        exit_status, (line,) = run_ask(run, "go", "front door")
        assert (exit_status, "emergency stop" in line) == (1, True)
        run.call_service("release_emergency_stop")
        assert run_ask(run, "go", "front door")[0] == 0
        assert run.backend.pose.distance_to(START) < 0.35
        assert not run.backend.collided

        assert run_ask(run, "forget", "front door")[0] == 0
        run.wait_until(lambda: not run.client.named_locations, "the marker to be removed")
        exit_status, (line,) = run_ask(run, "places", "--namespace", "other")
        assert (exit_status, "no active memory_nav node" in line) == (2, True)


def test_restarted_node_relocalizes_and_reaches_named_and_image_goals(tmp_path, rng):
    simulator, ground_truth = make_simulation(make_furnished_rooms())
    image_path = tmp_path / "cupboards.jpg"
    invalid_image_path = tmp_path / "notes.jpg"
    rgb = capture_goal_image(simulator, CUPBOARD_VIEW_POSE, rng).rgb
    cv2.imwrite(str(image_path), cv2.resize(rgb[..., ::-1], (4000, 3000)))
    invalid_image_path.write_text("milk")
    with open_simulated_run(NavigatorConfig(), simulator, ground_truth, tmp_path, tmp_path / "memory") as run:
        assert run.go_to(FAR_SIDE).success
        assert run_ask(run, "name", "far side")[0] == 0
        assert run.return_home(START).success
        run.restart_at(Pose(1.3, 2.4, -2.0))
        assert run_ask(run, "places") == (0, ["far side"])
        exit_status, (line,) = run_ask(run, "name", "here")
        assert (exit_status, "not yet sure" in line) == (2, True)

        exit_status, lines = run_ask(run, "go", "far side")
        assert (exit_status, lines[0]) == (0, "looking around first, to find where it is")
        assert run.backend.pose.distance_to(FAR_SIDE) < 0.35
        assert get_distance_to_name(run, "far side") < 0.15
        assert run_ask(run, "map", tmp_path / "flat.yaml")[0] == 0
        assert read_occupancy_probability(tmp_path / "flat.yaml", 1.5, 0.5) == 1, "the map keeps its original frame"
        assert read_occupancy_probability(tmp_path / "flat.yaml", 2.5, 1.0) < 0.01

        publisher = run.client.node.create_publisher(PoseWithCovarianceStamped, "initialpose", 1)
        run.wait_until(publisher.get_subscription_count, "a subscriber to initialpose")
        for offset in (1.0, 0.0):
            estimate = PoseWithCovarianceStamped(header=make_header(0, "map"))
            estimate.pose.pose = make_pose_message(START.between(run.backend.pose).compose(Pose(offset)))
            publisher.publish(estimate)
            run.wait_until(lambda offset=offset: abs(get_distance_to_name(run, "far side") - offset) < 0.35, "the pose")

        exit_status, (line,) = run_ask(run, "photo", invalid_image_path)
        assert (exit_status, "not a whole JPEG or PNG" in line) == (2, True)
        assert run_ask(run, "photo", image_path)[0] == 0
        assert run.backend.pose.distance_to(CUPBOARD_VIEW_POSE) < 1
        assert not run.backend.collided
