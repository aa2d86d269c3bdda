"""Repeated goals, a lost robot, corrupt frames and save errors, against one node over real DDS. The order matters."""

import array
import signal
import struct
import time

import cv2
import numpy as np
import pytest
from scenes import CUPBOARD_VIEW_POSE, FAR_SIDE, START, make_furnished_rooms, make_simulation

pytest.importorskip("rclpy")

from diagnostic_msgs.msg import DiagnosticStatus
from ros_helpers import run_ask, wait_for_diagnostic
from sensor_msgs.msg import CompressedImage

from memory_nav.core.geometry import STOP, Pose
from memory_nav.core.status import State
from memory_nav.evaluation.suites.image_goal import capture_goal_image
from memory_nav.harness.live_run import open_simulated_run
from memory_nav.navigation.config import NavigatorConfig
from memory_nav.ros import conversions
from memory_nav.ros.interfaces import read_key_values

FULL_SPEED_M_PER_S = 0.25


@pytest.fixture(scope="module")
def memory_path(tmp_path_factory):
    return tmp_path_factory.mktemp("data") / "maps" / "memory.safetensors"


@pytest.fixture(scope="module")
def run(tmp_path_factory, memory_path):
    simulator, ground_truth = make_simulation(make_furnished_rooms())
    log_directory = tmp_path_factory.mktemp("logs")
    with open_simulated_run(NavigatorConfig(), simulator, ground_truth, log_directory, memory_path) as run:
        yield run


def repeat_goal(run, send_goal, is_done, timeout=150.0):
    """Sends the goal once per frame until `is_done()`. Returns the maximum speed that the base reached."""
    run.sleep_sim_time(0.5)  # for an earlier stream's last messages
    goal_count = run.client.goal_count
    deadline = run.backend.time + timeout
    max_speed = 0.0
    while run.client.goal_count == goal_count or not is_done():
        assert run.backend.time < deadline, run.client.status
        send_goal()
        run.sleep_sim_time(0.05)
        max_speed = max(max_speed, run.backend.simulator.base.velocity.linear)
    return max_speed


def repeat_until_result(run, send_goal):
    """Returns the maximum speed, after checking that further repeats do not restart the task."""
    max_speed = repeat_goal(run, send_goal, lambda: not run.client.status.state.has_goal)
    result = run.client.status
    goal_count = run.client.goal_count
    for _ in range(8):
        send_goal()
        run.sleep_sim_time(0.05)
        assert run.client.status == result
    assert run.client.goal_count > goal_count
    return max_speed


def test_repeated_pose_reaches_full_speed_and_arrives(run):
    goal = run.to_odom_frame(FAR_SIDE)
    assert repeat_until_result(run, lambda: run.client.send_goal(goal)) > FULL_SPEED_M_PER_S
    assert run.client.status.state is State.ARRIVED
    assert run.backend.pose.distance_to(FAR_SIDE) < 0.2
    run.client.send_name("name_place", "far side")
    run.wait_until(lambda: run.client.save_status.edit_count, "the name to be saved")


def test_repeated_service_reaches_full_speed_and_arrives(run):
    assert repeat_until_result(run, lambda: run.client.call_service("return_home")) > FULL_SPEED_M_PER_S
    assert run.backend.pose.distance_to(START) < 0.35


def test_repeated_image_goal_reaches_full_speed_and_arrives(run, rng):
    rgb = capture_goal_image(run.backend.simulator, CUPBOARD_VIEW_POSE, rng).rgb
    assert repeat_until_result(run, lambda: run.client.send_goal_image(rgb)) > FULL_SPEED_M_PER_S
    assert run.backend.pose.distance_to(CUPBOARD_VIEW_POSE) < 1


def test_repeated_name_reaches_full_speed_and_arrives(run):
    assert repeat_until_result(run, lambda: run.client.send_name("goal_name", "far side")) > FULL_SPEED_M_PER_S
    assert run.backend.pose.distance_to(FAR_SIDE) < 0.35


def test_repeated_unreachable_goal_fails_once(run):
    goal = run.to_odom_frame(Pose(5.05, 0.8))  # inside a wall
    repeat_until_result(run, lambda: run.client.send_goal(goal))
    assert run.client.status.state is State.FAILED
    run.call_service("cancel")
    run.client.send_goal(goal)
    run.wait_until(lambda: run.client.status.state.has_goal, "a new attempt after cancel")


def test_changing_goal_keeps_the_velocity(run):
    goals = (run.to_odom_frame(Pose(1.0, 1.0 + 0.05 * (index % 2))) for index in range(10**6))
    repeat_goal(
        run, lambda: run.client.send_goal(next(goals)), lambda: run.backend.command.linear > FULL_SPEED_M_PER_S, 30
    )
    run.call_service("cancel")


def test_oversized_jpeg_is_skipped_and_counted_at_a_bounded_rate(run):
    data = bytearray(cv2.imencode(".jpg", np.zeros((64, 64, 3), np.uint8))[1].tobytes())
    struct.pack_into(">HH", data, data.index(b"\xff\xc0") + 5, 40000, 40000)
    node = run.client.node
    statuses = []
    publisher = node.create_publisher(CompressedImage, "camera/image_raw/compressed", 2)

    def publish_jpeg():
        header = conversions.make_header(run.backend.time, "camera")
        publisher.publish(CompressedImage(header=header, format="jpeg", data=array.array("B", data)))

    def get_skipped_count(status):
        return int(read_key_values(status)["skipped_frames"])

    timer = node.create_timer(0.02, publish_jpeg)
    with run.backend.suspend_image_publisher():
        run.wait_until(lambda: "header" in run.client.status.reason, "the cause in the status")
        node.create_subscription(DiagnosticStatus, "memory_nav/status", statuses.append, 100)
        start_time = time.monotonic()
        run.wait_until(lambda: len(statuses) >= 3, "the status to be republished")
        assert time.monotonic() - start_time > 1.5
        assert get_skipped_count(statuses[2]) > get_skipped_count(statuses[0]) + 2
        node.destroy_timer(timer)
    run.wait_until_ready()


def test_lost_robot_rejects_a_map_goal_and_suggests_locate(run):
    pytest.importorskip("tf2_msgs")
    with run.backend.suspend_image_publisher():  # so that it cannot relocalize
        run.call_service("locate")
        run.client.send_goal(Pose(1.0), "map")
        run.wait_until(lambda: run.client.status.state is State.FAILED, "a rejection")
    assert "the robot is lost" in run.client.status.reason
    assert "call locate" in run.client.status.reason


def test_clear_memory_stops_the_robot_and_reports_the_backup_path(run, memory_path):
    run.call_service("explore")
    run.wait_until(lambda: run.backend.command != STOP, "the robot to move")
    response = run.call_service("clear_memory")
    (backup_path,) = memory_path.parent.glob("*.backup-*")
    assert (response.success, response.message) == (True, f"cleared; the old memory is kept in {backup_path}")
    run.wait_until(lambda: run.backend.command == STOP and not run.client.named_locations, "a stop, and no names")


def test_save_error_reaches_ask_status_diagnostics_and_exit_status(run, memory_path):
    run.sleep_sim_time(0.5)
    assert run_ask(run, "name", "hall")[0] == 0
    assert b"names/hall" in memory_path.read_bytes()
    memory_path.parent.rename(memory_path.parent.with_name("moved"))
    memory_path.parent.write_text("a file where the directory was")
    get_status = run.client.subscribe_latest(DiagnosticStatus, "memory_nav/status")
    for request in (("name", "kitchen"), ("forget", "kitchen")):
        exit_status, (line,) = run_ask(run, *request)
        assert (exit_status, f"could not be saved to {memory_path}" in line) == (2, True)
    assert (get_status().level, "could not be saved" in get_status().message) == (DiagnosticStatus.ERROR, True)
    assert wait_for_diagnostic(run, "memory file", "could not be saved").level == DiagnosticStatus.ERROR
    response = run.call_service("clear_memory")
    assert (response.success, "was not cleared" in response.message) == (False, True)
    process = run.processes.pop("the node")
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 2
