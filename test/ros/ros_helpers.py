"""Helpers that the ROS tests share. Import this module after `pytest.importorskip("rclpy")`."""

import array
import subprocess
import time
from contextlib import contextmanager

import cv2
from diagnostic_msgs.msg import DiagnosticArray
from rclpy.executors import SingleThreadedExecutor
from scenes import START, make_room
from sensor_msgs.msg import CompressedImage

from memory_nav.core.message_conversion import read_image
from memory_nav.harness.fake_robot import open_fake_robot_run
from memory_nav.harness.processes import make_python_command
from memory_nav.sim import seeds

SPIN_TIMEOUT_S = 30


def open_corridor_run(log_directory, width=2, stamped=False, join=False, **launch_arguments):
    """A fake robot in an empty corridor, 25 m long and `width` meters wide."""
    rng = seeds.make_generator("validation", 9)
    corridor = make_room(25, width)
    return open_fake_robot_run(launch_arguments, corridor, START, rng, log_directory, stamped=stamped, join=join)


def switch_to_compressed_images(run, topic, image_format):
    """Removes the fake robot's raw image publisher, and publishes each frame as a JPEG on `topic`."""
    publisher = run.client.node.create_publisher(CompressedImage, topic, 2)

    def publish_jpeg(image):
        data = array.array("B", cv2.imencode(".jpg", read_image(image)[..., ::-1])[1].tobytes())
        publisher.publish(CompressedImage(header=image.header, format=image_format, data=data))

    run.backend.remove_publisher("image")
    run.backend.faults["image"] = publish_jpeg


def spin_until(node, condition):
    executor = SingleThreadedExecutor(context=node.context)
    executor.add_node(node)
    deadline = time.monotonic() + SPIN_TIMEOUT_S
    while not condition():
        assert time.monotonic() < deadline
        executor.spin_once(timeout_sec=0.02)


def wait_for_result(run, future, description):
    run.wait_until(future.done, description)
    return future.result()


def wait_for_diagnostic(run, name, text):
    """Returns the status on /diagnostics whose name ends with `name`, once its message contains `text`."""
    get_diagnostics = run.client.subscribe_latest(DiagnosticArray, "/diagnostics")

    def find_status():
        statuses = get_diagnostics().status if get_diagnostics() else []
        return next((status for status in statuses if status.name.endswith(name) and text in status.message), None)

    run.wait_until(find_status, f"'{text}' on /diagnostics")
    return find_status()


@contextmanager
def start_ask(*arguments):
    """Yields the process of `memory_nav ask ARGUMENTS`."""
    command = make_python_command("memory_nav", "ask", *map(str, arguments))
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as process:
        try:
            yield process
        finally:
            process.kill()


def wait_for_exit(run, process):
    """Returns the exit status and the lines of output."""
    run.wait_until(lambda: process.poll() is not None, "the client to exit")
    return process.returncode, process.stdout.read().splitlines()


def run_ask(run, *arguments):
    """Runs `memory_nav ask ARGUMENTS`, and returns the exit status and the lines of output."""
    with start_ask(*arguments) as process:
        return wait_for_exit(run, process)
