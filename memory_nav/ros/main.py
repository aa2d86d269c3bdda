"""Runs the node until a signal or an error, and stops the base before it exits."""

import threading
import time

import cv2
import torch
from rclpy.executors import SingleThreadedExecutor

from memory_nav.ros.context import open_ros_context
from memory_nav.ros.node import NavigationNode


def run_node(ros_args: list[str]) -> int:
    # One frame is too little work to parallelize, and idle threads busy-wait on cores that the robot needs.
    torch.set_num_threads(1)
    cv2.setNumThreads(1)
    with open_ros_context(ros_args) as shutdown_event:
        _spin_node(NavigationNode(), shutdown_event)
    return 0


def _spin_node(node: NavigationNode, shutdown_event: threading.Event) -> None:
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    try:
        node.trigger_configure()
        if not node.error:
            node.trigger_activate()
        while not (shutdown_event.is_set() or node.error):
            executor.spin_once(timeout_sec=0.1)
        if node.error:
            raise node.error
        node.stop_server()
        deadline = time.monotonic() + 1
        while node.has_pending_result and time.monotonic() < deadline:
            executor.spin_once(timeout_sec=0.1)
    finally:
        node.stop_server()
        node.close_map_file()
        executor.shutdown(timeout_sec=1)  # if left to the garbage collector, it can print a traceback
        node.destroy_node()
    if node.error:  # from the final save
        raise node.error
