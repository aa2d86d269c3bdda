"""The node, its watchdog and the robot as ordinary clients of a Fast DDS Discovery Server on loopback."""

import os
import shutil
import signal
import socket
import sys
from pathlib import Path

import pytest

pytest.importorskip("rclpy")

from ros_helpers import open_corridor_run, switch_to_compressed_images

from memory_nav.core.geometry import STOP, Pose
from memory_nav.harness.processes import isolate_network, run_process


def test_auto_finds_twist_stamped_and_compressed_images_without_a_super_client(tmp_path):
    search_path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    if not (executable := shutil.which("fast-discovery-server", path=search_path)):
        pytest.skip("fast-discovery-server is not installed")
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    isolate_network()
    # Fast DDS keeps the server's address for the life of a process, so the robot cannot run in pytest's.
    environment = ["env", "-u", "ROS_SUPER_CLIENT", f"ROS_DISCOVERY_SERVER=127.0.0.1:{port}"]
    with (
        run_process([executable, "-i", "0", "-l", "127.0.0.1", "-p", str(port)]),
        run_process([*environment, sys.executable, __file__, str(tmp_path)]) as robot_process,
    ):
        assert robot_process.wait(400) == 0


def drive_then_kill_node(log_directory):
    with open_corridor_run(log_directory, stamped=True, join=True) as run:
        node = run.client.node
        switch_to_compressed_images(run, "camera/image_raw/compressed", "jpeg")
        run.start_node_and_watchdog()
        assert not node.count_publishers("/memory_nav/path"), "an ordinary client sees only its own topics"
        run.wait_until(lambda: node.count_publishers("/cmd_vel") == 2, "the node's and the watchdog's publishers")
        run.client.send_goal(Pose(4), "base_link")
        run.wait_until(lambda: run.backend.simulator.base.velocity.linear > 0.2, "the robot to move")
        run.processes.pop("node").send_signal(signal.SIGKILL)
        run.wait_until(lambda: run.backend.command == STOP, "the watchdog's zero command")


if __name__ == "__main__":
    drive_then_kill_node(Path(sys.argv[1]))
