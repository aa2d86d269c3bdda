"""The faults that TurtleBot users report, over real DDS. The node tolerates each, or stops and reports it."""

import cv2
import numpy as np
import pytest
from scenes import START

pytest.importorskip("rclpy")

from diagnostic_msgs.msg import DiagnosticStatus
from geometry_msgs.msg import PoseStamped, Twist
from ros_helpers import open_corridor_run, switch_to_compressed_images, wait_for_diagnostic
from rosgraph_msgs.msg import Clock
from sensor_msgs.msg import CameraInfo, Image

from memory_nav.core.camera import VIEW_WIDTH, compute_column_tangents
from memory_nav.core.geometry import STOP, Pose
from memory_nav.core.message_conversion import read_image
from memory_nav.core.status import State
from memory_nav.ros import conversions

DAY_S = 86400


def drive_forward(run):
    return run.go_to(Pose(run.backend.pose.x + 0.6, START.y)).outcome


def make_stamp_shifter(offset):
    """Returns a fault that adds `offset` seconds to a message's stamp."""

    def shift_stamp(message):
        stamp = conversions.stamp_to_seconds(message.header.stamp) + offset
        message.header = conversions.make_header(stamp, message.header.frame_id)
        return message

    return shift_stamp


def add_large_offset(odometry):
    odometry.pose.pose.position.x += 1e6
    return odometry


class TestNamespacedTurtleBot4:
    @pytest.fixture(scope="class")
    @staticmethod
    def shared_run(tmp_path_factory):
        with open_corridor_run(tmp_path_factory.mktemp("logs"), robot="turtlebot4", namespace="left") as run:
            run.start_node_and_watchdog()
            yield run

    @pytest.fixture
    def run(self, shared_run):
        yield shared_run
        shared_run.backend.faults.clear()
        shared_run.sleep_sim_time(0.3)
        shared_run.call_service("cancel")
        shared_run.wait_until_ready()

    @pytest.mark.parametrize(
        ("topic", "offset", "cause"),
        [("odom", -96 * DAY_S, "after the newest odometry"), ("image", -10, "10.0 s before")],
    )
    def test_clock_offset_between_sensors_stops_the_robot(self, run, topic, offset, cause):
        run.backend.faults[topic] = make_stamp_shifter(offset)
        run.client.send_goal(Pose(2), "base_link")
        run.wait_until(lambda: run.client.status.state is State.STOPPED and cause in run.client.status.reason, "a stop")
        status = wait_for_diagnostic(run, "left/memory_nav: clocks", "clock offset: images")
        assert (status.level, run.backend.command) == (DiagnosticStatus.ERROR, STOP)

    def test_shared_sensor_clock_offset_is_tolerated_even_after_a_backward_jump(self, run):
        for days in (-96, -97):
            run.backend.faults = dict.fromkeys(("odom", "image", "scan"), make_stamp_shifter(days * DAY_S))
            assert drive_forward(run) == "arrived"
        assert wait_for_diagnostic(run, "clocks", "this computer's time").level == DiagnosticStatus.WARN

    def test_wrong_camera_info_is_corrected_so_the_view_has_the_true_scale(self, run):
        get_info = run.client.subscribe_latest(CameraInfo, "oakd/rgb/preview/camera_info")
        get_view = run.client.subscribe_latest(Image, "memory_nav/debug_image")
        stripe = np.full((250, 250, 3), 90, np.uint8)
        stripe[:, 220:230, 2] = 255  # 100 pixels right of the center

        def replace_pixels(image):
            return conversions.make_image_message(cv2.add(stripe, read_image(image) // 8), image.header)

        def find_stripe_columns():
            top_rows = read_image(get_view())[:8].astype(int).mean(0) if get_view() else np.zeros((1, 3))
            return np.flatnonzero(top_rows[:, 2] - top_rows[:, 0] > 120)

        run.backend.faults["image"] = replace_pixels
        run.wait_until(lambda: get_info() and find_stripe_columns().size, "the stripe in the view")
        assert get_info().k[0] == pytest.approx(196.8, abs=0.5)
        columns = find_stripe_columns() * VIEW_WIDTH // get_view().width
        assert compute_column_tangents(VIEW_WIDTH)[columns].mean() == pytest.approx(100 / 350, abs=0.02)

    def test_low_image_rate_stops_the_robot_and_is_diagnosed(self, run):
        frame_indices = iter(range(10**6))
        run.backend.faults["image"] = lambda image: None if next(frame_indices) % 5 else image
        run.client.send_goal(Pose(2), "base_link")
        run.wait_until(lambda: str(run.client.status).startswith("stopped: images are stale; check"), "a stop")
        assert wait_for_diagnostic(run, "camera", "only").level == DiagnosticStatus.WARN
        run.backend.faults["image"] = lambda _: None
        wait_for_diagnostic(run, "camera", "no images on /left/oakd/rgb/preview/image_raw")

    def test_large_odometry_offset_is_tolerated_and_a_reset_fails_the_task(self, run):
        run.backend.faults["odom"] = add_large_offset
        run.wait_until(lambda: run.client.odometry.x > 1e5 and "jumped" in run.client.status.reason, "the jump")
        assert drive_forward(run) == "arrived"
        run.client.send_goal(Pose(2), "base_link")
        run.wait_until(lambda: run.backend.command != STOP, "the robot to move")
        run.backend.faults.clear()
        run.wait_until(lambda: run.backend.command == STOP and run.client.status.state is State.FAILED, "a stop")
        assert "jumped" in run.client.status.reason

    def test_second_robot_behind_a_mux_does_not_command_the_first(self, run, tmp_path):
        with open_corridor_run(
            tmp_path, join=True, robot="burger", namespace="right", cmd_vel="cmd_vel_nav"
        ) as second_run:
            node = second_run.client.node
            second_run.on_spin = run.backend.tick
            node.create_subscription(Twist, "cmd_vel_nav", node.create_publisher(Twist, "cmd_vel", 10).publish, 10)
            second_run.start_node_and_watchdog()
            run.sleep_sim_time(1.0)
            run.backend.received_commands.clear()
            second_run.client.send_goal(Pose(0.6), "right/base_link")
            second_run.wait_until(lambda: second_run.client.status.state is State.ARRIVED, "the arrival")
            run.sleep_sim_time(0.5)
            assert second_run.backend.pose.distance_to(Pose(START.x + 0.6, START.y)) < 0.15
            assert not run.backend.received_commands

    def test_compressed_images_are_used_without_a_raw_publisher(self, shared_run):
        run = shared_run  # last in its class, as the raw topic is not restored
        switch_to_compressed_images(run, "oakd/rgb/preview/image_raw/compressed", "bgra8; jpeg compressed bgr8")
        assert drive_forward(run) == "arrived"
        wait_for_diagnostic(run, "camera", "Hz on /left/oakd/rgb/preview/image_raw/compressed")


def test_goal_sent_before_sensors_and_clock_waits_for_them(tmp_path):
    with open_corridor_run(tmp_path, use_sim_time="true") as run:
        node = run.client.node
        run.backend.faults = dict.fromkeys(("odom", "image", "camera_info", "scan"), lambda _: None)
        run.start_process("node")
        run.wait_until(lambda: run.client.status and "/clock" in run.client.status.reason, "the missing clock")
        assert wait_for_diagnostic(run, "watchdog", "not running").level == DiagnosticStatus.WARN
        goal_publisher = node.create_publisher(PoseStamped, "goal_pose", 1)
        run.wait_until(goal_publisher.get_subscription_count, "the node")
        goal_publisher.publish(conversions.make_pose_stamped(Pose(0.6), conversions.make_header(5 * DAY_S, "odom")))
        clock_publisher = node.create_publisher(Clock, "/clock", 1)
        node.create_timer(0.001, lambda: clock_publisher.publish(Clock(clock=node.get_clock().now().to_msg())))
        for topic in ("image", "camera_info", "odom"):
            run.sleep_sim_time(0.4)
            assert not run.backend.received_commands
            del run.backend.faults[topic]
        run.wait_until(lambda: "no scan yet" in run.client.status.reason, "the missing lidar")
        assert "publishes /scan, or start with lidar_check:=false" in run.client.status.reason
        assert "lidar_check:=false" in wait_for_diagnostic(run, "lidar", "no scans on /scan").message
        del run.backend.faults["scan"]
        run.wait_until(lambda: run.client.status.state is State.ARRIVED, "the arrival under a 1 kHz clock")
        assert run.backend.pose.distance_to(Pose(START.x + 0.6, START.y)) < 0.15


def test_cmd_vel_without_a_subscriber_is_diagnosed(tmp_path):
    with open_corridor_run(tmp_path, cmd_vel="/elsewhere/cmd_vel") as run:
        run.start_process("watchdog")
        run.start_process("node")
        status = wait_for_diagnostic(run, "cmd_vel", "nothing subscribes to /elsewhere/cmd_vel")
        assert status.level == DiagnosticStatus.ERROR
