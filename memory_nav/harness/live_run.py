"""Runs the real node in its own process, over DDS, and scores it against a simulator's ground truth."""

import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import IO, Any, NamedTuple, Protocol

import numpy as np
import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from memory_nav.core.errors import UserError
from memory_nav.core.geometry import Pose
from memory_nav.core.robot_profile import load_profile
from memory_nav.core.status import State, Status
from memory_nav.evaluation.metrics import EpisodeResult, GroundTruthState, score_episode
from memory_nav.harness.client import HarnessClient
from memory_nav.harness.processes import isolate_network, make_python_command, make_ros_arguments, run_process
from memory_nav.harness.simulator_node import SimulatorNode
from memory_nav.navigation.config import NavigatorConfig
from memory_nav.sim.ground_truth import GroundTruthMap
from memory_nav.sim.simulator import Simulator

_WAIT_TIMEOUT_S = 180.0


class SimulatorBackend(GroundTruthState, Protocol):
    """A simulator, with the ground truth that the node never receives. `time` is in simulated seconds."""

    @property
    def time(self) -> float: ...
    def reset_counters(self) -> None: ...
    def tick(self) -> None: ...
    def teleport(self, pose: Pose) -> None: ...


@contextmanager
def open_local_node(join: bool = False, namespace: str = "") -> Iterator[Node]:
    """A node in a private ROS domain on loopback, which processes started inside the block share.

    With `join`, it uses the domain of the enclosing block.
    """
    if not join:
        isolate_network()
    context = rclpy.Context()
    rclpy.init(args=[], context=context, signal_handler_options=SignalHandlerOptions.NO)
    node = Node("harness", namespace=namespace, context=context)
    try:
        yield node
    finally:
        node.destroy_node()
        context.try_shutdown()


class TaskResult(NamedTuple):
    """Of a task with no goal pose. `path_length` is in meters, and `duration` in simulated seconds."""

    status: Status
    duration: float
    collided: bool
    path_length: float

    @property
    def success(self) -> bool:
        return self.status.state is State.ARRIVED and not self.collided

    def __str__(self) -> str:
        outcome = "contact" if self.collided else "out of time" if self.status.state.has_goal else self.status.reason
        return f"{outcome}; drove {self.path_length:.1f} m in {self.duration:.0f} s"


class LiveRun:
    """Poses are in the world frame, durations in simulated seconds, and `max_speed` in m/s."""

    def __init__(self, node: Node, backend: SimulatorBackend, ground_truth: GroundTruthMap, max_speed: float) -> None:
        self.client = HarnessClient(node)
        self.backend = backend
        self.ground_truth = ground_truth
        self.max_speed = max_speed
        self.processes: dict[str, subprocess.Popen[bytes]] = {}  # the run fails if one of these exits
        self.on_spin: Callable[[], None] = lambda: None
        self._node_stack = ExitStack()
        self._executor = SingleThreadedExecutor(context=node.context)
        self._executor.add_node(node)
        node.context.on_shutdown(self._shut_down_executor)

    @contextmanager
    def run_node(self, config: NavigatorConfig, memory_file: Path | None, log_directory: Path) -> Iterator[None]:
        """Yields once the node is ready, and terminates it on exit."""
        parameters = config.get_parameters() | {"use_sim_time": True, "memory_file": str(memory_file or "")}
        self._node_command = make_python_command("memory_nav", "node", *make_ros_arguments(parameters))
        with open_log(log_directory, "node") as self._node_log, self._node_stack:
            self._start_node()
            yield

    def teleport(self, pose: Pose) -> None:
        """Returns once the robot has settled at `pose`."""
        self.backend.teleport(pose)
        self.wait_until(lambda: self.backend.pose.distance_to(pose) < 0.05, "the teleport")
        self.sleep_sim_time(1.0)

    def restart_at(self, pose: Pose) -> None:
        """Inside `run_node`: stops the node, teleports the robot, and starts a new node."""
        self._node_stack.close()
        del self.processes["the node"]
        self.teleport(pose)
        self._start_node()

    @contextmanager
    def record_bag(self, bag: Path, log_directory: Path) -> Iterator[None]:
        command = make_python_command("memory_nav.harness.bag_recorder", str(bag))
        subscriber_count = self.client.node.count_subscribers("/goal_pose")
        with open_log(log_directory, "recorder") as log, run_process(command, log) as self.processes["the recorder"]:
            self.wait_until(lambda: self.client.node.count_subscribers("/goal_pose") > subscriber_count, "the recorder")
            self.sleep_sim_time(1.0)
            yield
        del self.processes["the recorder"]

    def wait_until_ready(self) -> None:
        self.wait_until(lambda: self.client.is_connected() and self.client.status == Status(), "the node to be ready")

    def wait_until(self, condition: Callable[[], Any], description: str) -> None:
        """Spins until `condition` holds. Raises TimeoutError, or UserError if a process exits."""
        deadline = time.monotonic() + _WAIT_TIMEOUT_S
        while not condition():
            if time.monotonic() > deadline:
                raise TimeoutError(f"waited {_WAIT_TIMEOUT_S:g} s for {description}; node status: {self.client.status}")
            for name, process in self.processes.items():
                if process.poll() is not None:
                    raise UserError(f"{name} exited with status {process.returncode}; see its log")
            self.backend.tick()
            self._executor.spin_once(timeout_sec=0.02)
            self.on_spin()

    def sleep_sim_time(self, duration: float) -> None:
        end_time = self.backend.time + duration
        self.wait_until(lambda: self.backend.time >= end_time, "the simulator's clock")

    def call_service(self, service: str) -> Any:
        future = self.client.call_service(service)
        self.wait_until(future.done, service)
        return future.result()

    def to_odom_frame(self, true_pose: Pose) -> Pose:
        return self.client.odometry.compose(self.backend.pose.between(true_pose))

    def go_to(self, goal: Pose, is_unknown_maze: bool = False) -> EpisodeResult:
        return self._run_and_score(lambda: self.client.send_goal(self.to_odom_frame(goal)), goal, is_unknown_maze)

    def return_home(self, home: Pose) -> EpisodeResult:
        return self._run_and_score(lambda: self.call_service("return_home"), home)

    def go_to_name(self, name: str, goal: Pose) -> EpisodeResult:
        return self._run_and_score(lambda: self.client.send_name("goal_name", name), goal)

    def go_to_image(self, rgb: np.ndarray, goal: Pose, radius: float) -> EpisodeResult:
        return replace(self._run_and_score(lambda: self.client.send_goal_image(rgb), goal), success_radius=radius)

    def run_service_task(self, service: str, timeout: float) -> TaskResult:
        status, duration = self._run_task(lambda: self.call_service(service), timeout)
        return TaskResult(status, duration, self.backend.collided, self.backend.path_length)

    def _start_node(self) -> None:
        self.client.status = None
        self.processes["the node"] = self._node_stack.enter_context(run_process(self._node_command, self._node_log))
        self.wait_until_ready()

    def _run_and_score(self, start_task: Callable[[], Any], goal: Pose, is_unknown_maze: bool = False) -> EpisodeResult:
        run_task = partial(self._run_task, start_task)
        return score_episode(run_task, self.backend, self.ground_truth, goal, self.max_speed, is_unknown_maze)

    def _run_task(self, start_task: Callable[[], Any], timeout: float) -> tuple[Status, float]:
        goal_count = self.client.goal_count
        start_time = self.backend.time
        self.backend.reset_counters()
        start_task()
        self.wait_until(lambda: self.client.goal_count > goal_count, "the node to receive the goal")
        while (status := self.client.status or Status()).state.has_goal:
            if self.backend.time >= start_time + timeout or self.backend.collided:
                break
            self.sleep_sim_time(0.05)
        duration = self.backend.time - start_time
        self.call_service("cancel")
        self.sleep_sim_time(0.3)
        self.wait_until(lambda: self.client.is_at_rest, "the robot to stop")
        return status, duration

    def _shut_down_executor(self) -> None:
        self._executor.shutdown()


def open_log(directory: Path, name: str) -> IO[str]:
    directory.mkdir(parents=True, exist_ok=True)
    return (directory / f"{name}.log").open("w")


@contextmanager
def open_simulated_run(
    config: NavigatorConfig,
    simulator: Simulator,
    ground_truth: GroundTruthMap,
    log_directory: Path,
    memory_file: Path | None = None,
) -> Iterator[LiveRun]:
    """Yields once the node is ready, with the built-in simulator on its topics."""
    robot = load_profile(config.robot)
    with open_local_node() as node:
        run = LiveRun(node, SimulatorNode(node, simulator, robot.lidar), ground_truth, robot.limits.speed)
        with run.run_node(config, memory_file, log_directory):
            yield run
