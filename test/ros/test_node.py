"""The real node in its own process, over real DDS."""

import signal
import subprocess
from importlib.util import find_spec

import numpy as np
import pytest
import torch
from scenes import START, make_divided_room, make_room, make_simulation

pytest.importorskip("rclpy")

from geometry_msgs.msg import Twist, TwistStamped
from lifecycle_msgs.msg import Transition
from nav_msgs.msg import OccupancyGrid, Path
from rcl_interfaces.srv import ListParameters
from ros_helpers import spin_until, wait_for_result
from sensor_msgs.msg import CameraInfo, Image

from memory_nav.core.camera import Intrinsics
from memory_nav.core.geometry import STOP, Pose, Velocity
from memory_nav.core.message_conversion import read_image, read_pose
from memory_nav.core.robot_profile import CameraMount
from memory_nav.core.status import State
from memory_nav.harness.live_run import open_local_node, open_simulated_run
from memory_nav.harness.processes import make_python_command
from memory_nav.navigation.config import NavigatorConfig
from memory_nav.ros import conversions
from memory_nav.ros.velocity_publisher import VelocityPublisher

# The public names, which are not imported so that renaming one fails a test. `scan` requires lidar_check, and the
# compressed camera topic is a fallback; test_input_faults.py covers both.
SUBSCRIBED_TOPICS = """camera/image_raw camera/camera_info odom initialpose goal_pose goal_name name_place forget_place
    goal_photo goal_photo/compressed search_photo search_photo/compressed"""
PUBLISHED_TOPICS = """cmd_vel diagnostics memory_nav/status memory_nav/map memory_nav/map_origin memory_nav/path
    memory_nav/places memory_nav/debug_image memory_nav/attention_image memory_nav/heartbeat"""
SERVICES = "explore locate return_home cancel clear_memory emergency_stop release_emergency_stop"
PARAMETERS = """robot checkpoint recogniser driver memory_file publish_tf device cmd_vel_type image_transport
    lidar_check goal_tolerance stale_after place_rows close_loops refine_mount fusion"""
if find_spec("tf2_msgs"):
    SUBSCRIBED_TOPICS += " tf tf_static"
    PUBLISHED_TOPICS += " tf"
if find_spec("nav2_msgs"):
    SERVICES += " navigate_to_pose/_action/send_goal"


def start_moving(run):
    run.client.send_goal(Pose(20), "base_link")
    run.wait_until(lambda: run.backend.command.linear > 0.05, "the robot to move")


def change_state(run, transition):
    return wait_for_result(run, run.client.change_state(transition), "the transition").success


def assert_public_names_exist(run):
    node = run.client.node
    client = node.create_client(ListParameters, "memory_nav/list_parameters")
    run.wait_until(client.service_is_ready, "the parameter service")
    response = wait_for_result(run, client.call_async(ListParameters.Request()), "the parameter list")
    assert set(PARAMETERS.split()) <= set(response.result.names)
    for get_endpoints, names in (
        (node.get_subscriber_names_and_types_by_node, SUBSCRIBED_TOPICS),
        (node.get_publisher_names_and_types_by_node, PUBLISHED_TOPICS),
        (node.get_service_names_and_types_by_node, SERVICES),
    ):
        assert {f"/{name}" for name in names.split()} <= set(dict(get_endpoints("memory_nav", "/")))


def test_goal_and_return_home_arrive_and_public_interface_is_complete(tmp_path):
    with open_simulated_run(NavigatorConfig(), *make_simulation(make_divided_room()), tmp_path) as run:
        get_grid = run.client.subscribe_latest(OccupancyGrid, "memory_nav/map")
        get_path = run.client.subscribe_latest(Path, "memory_nav/path")
        get_view = run.client.subscribe_latest(Image, "memory_nav/debug_image")
        get_attention = run.client.subscribe_latest(Image, "memory_nav/attention_image")
        pose_counts = []
        run.on_spin = lambda: pose_counts.append(len(get_path().poses) if get_path() else 0)
        assert run.go_to(Pose(4, 1)).outcome == "arrived"
        assert run.return_home(START).outcome == "arrived"
        assert (read_image(get_attention())[34:, 320:].max(2) > 50).mean() > 0.1  # the keyframe rows
        info = get_grid().info
        cells = np.array(get_grid().data).reshape(info.height, info.width)
        column, row = ((np.array([1.5, 0.5]) - read_pose(info.origin).xy) / info.resolution).astype(int)
        assert get_grid().header.frame_id == "odom"
        assert cells[row, column - 1 : column + 2].max() == 100
        assert (cells[row, column - 10], cells[0, 0]) == (0, -1)
        assert max(pose_counts) > 10
        assert read_image(get_view()).std() > 0
        assert_public_names_exist(run)


def test_cancel_rejection_bad_image_deactivation_and_sigterm_stop_the_base(tmp_path):
    with open_simulated_run(NavigatorConfig(), *make_simulation(make_room(25, 2)), tmp_path) as run:
        get_command = run.client.subscribe_latest(TwistStamped, "cmd_vel")
        run.sleep_sim_time(1.0)
        assert get_command() is None, "an idle node must not publish on cmd_vel"

        start_moving(run)
        assert run.call_service("cancel").success
        run.wait_until(lambda: run.backend.command == STOP, "a zero command after cancel")

        start_moving(run)
        run.client.send_goal(Pose(3), "attic")
        run.wait_until(lambda: run.backend.command == STOP and run.client.status.state is State.FAILED, "a rejection")
        assert "'attic'" in run.client.status.reason

        start_moving(run)
        capture = run.backend.simulator.capture
        run.backend.simulator.capture = lambda: np.zeros((8, 8, 3), np.uint8)
        run.wait_until(
            lambda: run.backend.command == STOP and "8x8" in run.client.status.reason, "a stop for the image size"
        )
        run.backend.simulator.capture = capture
        run.wait_until(lambda: run.backend.command != STOP, "the task to resume")

        assert not change_state(run, Transition.TRANSITION_ACTIVATE)
        assert change_state(run, Transition.TRANSITION_DEACTIVATE)
        run.wait_until(lambda: run.backend.command == STOP, "a zero command on deactivation")
        assert change_state(run, Transition.TRANSITION_ACTIVATE)
        run.wait_until(
            lambda: run.client.is_connected() and run.client.status == (State.IDLE, ""), "the node to reactivate"
        )

        start_moving(run)
        process = run.processes.pop("the node")
        process.send_signal(signal.SIGTERM)
        run.wait_until(lambda: run.backend.command == STOP, "a zero command on SIGTERM")
        assert process.wait(30) == 0


@pytest.fixture
def two_nodes():
    """In separate contexts, as one DDS participant cannot hold two types for a topic."""
    with open_local_node() as base, open_local_node(join=True) as navigator:
        yield base, navigator


@pytest.mark.parametrize(("cmd_vel_type", "message_type"), [("auto", Twist), ("auto", TwistStamped), ("twist", Twist)])
def test_command_type_matches_the_subscriber_and_timeout_stops_the_base(two_nodes, cmd_vel_type, message_type):
    base, navigator = two_nodes
    publisher = VelocityPublisher(navigator, cmd_vel_type, timeout=0.2)
    received = []
    assert "nothing subscribes" in publisher.match_subscribers()
    base.create_subscription(
        message_type, "cmd_vel", lambda message: received.append(getattr(message, "twist", message).linear.x), 10
    )
    spin_until(base, lambda: not publisher.match_subscribers())
    spin_until(base, lambda: publisher.submit_command(Velocity(0.2), force_publish=True) or 0.2 in received)
    spin_until(base, lambda: received[-1] == 0)
    publisher.close()


def test_forced_type_without_a_subscriber_is_reported(two_nodes):
    base, navigator = two_nodes
    publisher = VelocityPublisher(navigator, "twist_stamped", timeout=0.2)
    base.create_subscription(Twist, "cmd_vel", print, 10)
    spin_until(base, lambda: publisher.match_subscribers().endswith("as TwistStamped; set cmd_vel_type to twist"))
    publisher.close()


@pytest.mark.parametrize(
    ("parameter", "cause"),
    [
        ("goal_tolerence:=0.1", "unknown key 'goal_tolerence'"),
        ("checkpoint:=missing.safetensors", "does not exist"),
        pytest.param("device:=cuda", "CUDA", marks=pytest.mark.skipif(torch.cuda.is_available(), reason="has CUDA")),
    ],
)
def test_invalid_parameter_exits_with_one_message_and_no_command(parameter, cause):
    with open_local_node() as base:
        received = []
        base.create_subscription(Twist, "cmd_vel", received.append, 10)
        with subprocess.Popen(
            make_python_command("memory_nav", "node", "--ros-args", "-p", parameter), stderr=subprocess.PIPE, text=True
        ) as process:
            spin_until(base, lambda: process.poll() is not None)
            lines = process.stderr.read().splitlines()
    assert (process.returncode, received) == (2, [])
    assert [cause in line for line in lines] == [True], lines


def test_camera_info_is_scaled_to_the_image_and_zeros_fall_back_to_the_profile():
    mount = CameraMount(0.0, 0.1, 62)
    header = conversions.make_header(1.5, "camera")
    image = conversions.make_image_message(np.zeros((240, 320, 3), np.uint8), header)
    larger_info = conversions.make_camera_info_message(Intrinsics.from_fov(640, 480, 80), header)
    expected_matrix = Intrinsics.from_fov(320, 240, 80).matrix
    assert conversions.read_frame(image, larger_info, mount).intrinsics.matrix == pytest.approx(expected_matrix)
    assert conversions.read_frame(image, CameraInfo(), mount).intrinsics == Intrinsics.from_fov(320, 240, 62)
    widescreen_info = conversions.make_camera_info_message(Intrinsics.from_fov(1280, 720, 80), header)
    with pytest.raises(ValueError, match="another shape"):
        conversions.read_frame(image, widescreen_info, mount)
