"""`memory_nav ask`: the command-line client of a running node."""

import math
import threading
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from geometry_msgs.msg import PoseStamped
from nav_msgs.msg import OccupancyGrid
from rclpy.exceptions import InvalidNamespaceException
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node

from memory_nav.core.errors import UserError
from memory_nav.core.geometry import Pose
from memory_nav.core.grid import Grid2D
from memory_nav.core.image_decoding import read_photo_file
from memory_nav.core.location_names import normalize_name, resolve_name
from memory_nav.core.map_io import save_ros_map
from memory_nav.core.message_conversion import read_pose
from memory_nav.core.status import State, Status
from memory_nav.ros.client import NavigatorClient
from memory_nav.ros.context import open_ros_context
from memory_nav.ros.conversions import stamp_to_seconds

_WAIT_TIMEOUT_S = 10.0
_SAVE_TIMEOUT_S = 60.0


class CommandClient:
    """Each public method handles one request, and returns the exit status."""

    def __init__(self, node: Node, executor: SingleThreadedExecutor, shutdown_event: threading.Event) -> None:
        self._client = NavigatorClient(node)
        self._executor = executor
        self._shutdown_event = shutdown_event
        error = f"no active memory_nav node responds in namespace {node.get_namespace()}"
        self._wait_until(self._client.is_connected, f"{error}; start it, or check --namespace and ROS_DOMAIN_ID")

    def run_service_task(self, service: str, needs_localization: bool = False) -> int:
        return self._run_task(lambda: self._client.call_service(service), needs_localization)

    def go_to_image(self, path: str, search: bool = False) -> int:
        rgb = read_photo_file(Path(path).expanduser())
        return self._run_task(lambda: self._client.send_goal_image(rgb, search), needs_localization=not search)

    def go_to_name(self, name: str) -> int:
        name = resolve_name(name, self._client.named_locations)
        return self._run_task(lambda: self._client.send_name("goal_name", name), needs_localization=True)

    def add_named_location(self, name: str) -> int:
        self._require_localization()
        self._send_edit("name_place", name := normalize_name(name))
        print(f"this place is now '{name}'")
        return 0

    def remove_named_location(self, name: str) -> int:
        self._send_edit("forget_place", name := resolve_name(name, self._client.named_locations))
        print(f"forgot '{name}'")
        return 0

    def list_named_locations(self) -> int:
        for name, pose in self._client.named_locations.items():
            print(f"{name}\t{pose.x:.2f}\t{pose.y:.2f}\t{math.degrees(pose.yaw):.0f}" if pose else name)
        return 0

    def save_map(self, path: str) -> int:
        grids: list[OccupancyGrid] = []
        origin_by_stamp: dict[float, Pose] = {}

        def record_origin(message: PoseStamped) -> None:
            origin_by_stamp[stamp_to_seconds(message.header.stamp)] = read_pose(message.pose)

        self._require_localization()
        self._client.node.create_subscription(PoseStamped, "memory_nav/map_origin", record_origin, 10)
        # Volatile QoS: the node renders its map only for a subscriber, so the latched message may be stale.
        self._client.node.create_subscription(OccupancyGrid, "memory_nav/map", grids.append, 1)
        map_origin = self._wait_until(
            lambda: grids and origin_by_stamp.get(stamp_to_seconds(grids[-1].header.stamp)),
            f"no message on memory_nav/map within {_WAIT_TIMEOUT_S:g} s; it is published only while images arrive",
        )
        info = grids[-1].info
        cells = np.array(grids[-1].data).reshape(info.height, info.width)
        grid_origin = map_origin.between(read_pose(info.origin))
        save_ros_map(Grid2D(cells, grid_origin.xy, info.resolution), Path(path).expanduser())
        print("saved", path)
        return 0

    def _require_localization(self) -> None:
        if self._client.is_lost:
            raise UserError("the robot is not yet sure where it is in its memory; run `memory_nav ask locate` first")

    def _send_edit(self, topic: str, name: str) -> None:
        edit_count = self._client.save_status.edit_count
        self._client.send_name(topic, name)
        error = f"the node did not confirm {topic} '{name}' within {_SAVE_TIMEOUT_S:g} s; check its log and disk"
        self._wait_until(lambda: self._client.save_status.edit_count > edit_count, error, _SAVE_TIMEOUT_S)
        if error := self._client.save_status.edit_error:
            raise UserError(error)

    def _run_task(self, send_goal: Callable[[], Any], needs_localization: bool) -> int:
        """Prints each new reason until the task ends. A signal cancels the task."""
        client = self._client
        if needs_localization and client.is_lost:
            print("looking around first, to find where it is", flush=True)
            if exit_status := self.run_service_task("locate"):
                return exit_status
        goal_index = client.goal_count + 1
        last_reason = ""
        send_goal()
        try:
            error = f"the node did not accept the goal within {_WAIT_TIMEOUT_S:g} s; check that it is still running"
            self._wait_until(lambda: client.goal_count >= goal_index, error)
            while client.goal_count == goal_index and (status := client.status or Status()).state.has_goal:
                if status.reason not in ("", last_reason):
                    print(status, flush=True)
                last_reason = status.reason
                self._wait_until(client.is_connected, "the node has exited or been deactivated; see its log")
                self._spin_once()
        except KeyboardInterrupt:
            self._shutdown_event.clear()
            error = "the cancel service did not respond, so the robot may still be moving; stop it manually"
            self._wait_until(client.call_service("cancel").done, error)
            raise
        print(status if client.goal_count == goal_index else "another goal took over")
        return 0 if client.goal_count == goal_index and status.state is State.ARRIVED else 1

    def _wait_until(self, condition: Callable[[], Any], error: str, timeout: float = _WAIT_TIMEOUT_S) -> Any:
        """Returns the first truthy result of `condition`. Raises UserError(`error`) after `timeout` seconds."""
        deadline = time.monotonic() + timeout
        while not (result := condition()):
            if time.monotonic() > deadline:
                raise UserError(error)
            self._spin_once()
        return result

    def _spin_once(self) -> None:
        if self._shutdown_event.is_set():
            raise KeyboardInterrupt
        self._executor.spin_once(timeout_sec=0.05)


REQUEST_HANDLERS: dict[str, Callable[..., int]] = {
    "explore": partial(CommandClient.run_service_task, service="explore"),
    "home": partial(CommandClient.run_service_task, service="return_home", needs_localization=True),
    "locate": partial(CommandClient.run_service_task, service="locate"),
    "photo": CommandClient.go_to_image,
    "search": partial(CommandClient.go_to_image, search=True),
    "go": CommandClient.go_to_name,
    "name": CommandClient.add_named_location,
    "forget": CommandClient.remove_named_location,
    "places": CommandClient.list_named_locations,
    "map": CommandClient.save_map,
}


def send_request(request: str, arguments: list[str], namespace: str) -> int:
    """`request` is a key of REQUEST_HANDLERS. Returns the exit status."""
    with open_ros_context([]) as shutdown_event:
        try:
            node = Node("memory_nav_ask", namespace=namespace)
        except InvalidNamespaceException as error:
            raise UserError(f"--namespace must be a valid ROS namespace, got '{namespace}'") from error
        executor = SingleThreadedExecutor()
        executor.add_node(node)
        try:
            return REQUEST_HANDLERS[request](CommandClient(node, executor, shutdown_event), *arguments)
        finally:
            executor.shutdown(timeout_sec=1)
            node.destroy_node()
