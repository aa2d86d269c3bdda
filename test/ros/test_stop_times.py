"""Stops of a fake TurtleBot3, which holds its last command indefinitely. `harness.stop_times` times them."""

import signal
import time

import pytest
from scenes import START, make_room

pytest.importorskip("rclpy")

from geometry_msgs.msg import TwistStamped
from lifecycle_msgs.msg import Transition

from memory_nav.core.geometry import STOP, Pose
from memory_nav.core.status import State
from memory_nav.harness import stop_times
from memory_nav.harness.fake_robot import open_fake_robot_run
from memory_nav.sim import seeds
from memory_nav.sim.rendering.appearance import sample_appearance
from memory_nav.sim.rendering.renderer import Renderer

EXPECTED_REASONS = {
    "emergency stop": "emergency stop",
    "deactivation": "not active",
    "no images": "images are stale",
    "no odometry": "odometry",
    "no scans": "scans are stale",
    "covered lens": "covered",
    "dark room": "dark",
    "frozen stream": "frozen",
}


def start_moving(run):
    run.wait_until(run.client.is_connected, "the node")
    run.client.send_goal(Pose(4), "base_link")
    run.wait_until(lambda: run.backend.command.linear > 0.1, "the robot to move")


class TestInCorridor:
    @pytest.fixture(scope="class")
    @staticmethod
    def run(tmp_path_factory):
        log_directory = tmp_path_factory.mktemp("logs")
        plan = stop_times.make_corridor()
        rng = seeds.make_generator("validation", 11)
        with open_fake_robot_run({}, plan, stop_times.START, rng, log_directory, stamped=True) as run:
            run.start_node_and_watchdog(stop_times.FAULT_INJECTING_NODE_COMMAND)
            yield run

    def test_node_publishes_no_command_while_idle_or_teleoperated(self, run):
        teleop = run.client.node.create_publisher(TwistStamped, "cmd_vel", 1)
        message = TwistStamped()
        message.twist.linear.x = 0.05
        run.wait_until(teleop.get_subscription_count, "the base")
        teleop.publish(message)
        run.sleep_sim_time(1.5)
        assert [command.linear for _, command in run.backend.received_commands] == [0.05]
        teleop.publish(TwistStamped())

    @pytest.mark.parametrize("fault", [fault for fault in stop_times.FAULTS if fault != "SIGKILL"])
    def test_fault_stops_base_without_collision(self, run, fault):
        reasons = set()
        run.on_spin = lambda: reasons.add(run.client.status.reason if run.client.status else "")
        assert stop_times.measure_stop_time(run, fault) > 0
        assert fault not in EXPECTED_REASONS or any(EXPECTED_REASONS[fault] in reason for reason in reasons), reasons
        assert not run.backend.collided

    def test_emergency_stop_stays_latched_across_reactivation(self, run):
        start_moving(run)
        assert run.call_service("emergency_stop").success
        for transition in (Transition.TRANSITION_DEACTIVATE, Transition.TRANSITION_ACTIVATE):
            run.wait_until(run.client.change_state(transition).done, "the transition")
        run.sleep_sim_time(1.0)
        run.wait_until(run.client.is_connected, "the node")
        run.backend.received_commands.clear()
        run.client.send_goal(Pose(4), "base_link")
        run.wait_until(lambda: run.client.status.state is State.FAILED, "the goal to be rejected")
        assert "emergency stop" in run.client.status.reason
        assert not run.call_service("return_home").success
        assert run.call_service("release_emergency_stop").success
        run.sleep_sim_time(1.0)
        assert {command for _, command in run.backend.received_commands} == {STOP}
        start_moving(run)

    # This must be the last test of the class, because the node is not restarted.
    def test_watchdog_after_sigkill_sends_zeros_then_stops_publishing(self, run):
        start_moving(run)
        run.processes.pop("node").send_signal(signal.SIGKILL)
        run.wait_until(lambda: time.monotonic() - run.backend.received_commands[-1][0] > 2, "the commands to cease")
        assert [command for _, command in run.backend.received_commands[-3:]] == [STOP] * 3


@pytest.mark.parametrize(("robot", "lidar_check"), [("turtlebot4", ""), ("burger", "false")])
def test_robot_avoids_glass_only_with_lidar_check(tmp_path, robot, lidar_check):
    rng = seeds.make_generator("validation", 9)
    launch_arguments = {"robot": robot, "lidar_check": lidar_check}
    plan = make_room(6, 2, (1.9, 0, 1.91, 2))
    with open_fake_robot_run(launch_arguments, plan, START, rng, tmp_path, stamped=False) as run:
        run.backend.simulator._renderer = Renderer(make_room(6, 2), sample_appearance(make_room(6, 2), rng))
        run.start_node_and_watchdog()
        run.client.send_goal(Pose(3), "")
        run.wait_until(lambda: run.backend.collided or "lidar" in run.client.status.reason, "the glass")
        run.sleep_sim_time(1.5)
        assert run.backend.collided == (lidar_check == "false")
        assert "bumper" not in (tmp_path / "node.log").read_text(), "a stock TurtleBot3 has none"
        if robot == "burger" and run.backend.hazards.get_topics():
            run.backend.hazards.has_bumpers = True
            run.client.send_goal(Pose(2), "base_link")
            run.wait_until(lambda: "bumper" in run.client.status.reason and run.backend.command == STOP, "a stop")
