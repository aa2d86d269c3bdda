"""The rclpy context of a process. It stays valid after a signal, so that a final zero command can be published."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import rclpy
from rclpy.impl.implementation_singleton import rclpy_implementation as rcl
from rclpy.signals import SignalHandlerOptions

from memory_nav.core.errors import UserError


@contextmanager
def open_ros_context(ros_args: list[str]) -> Iterator[threading.Event]:
    """Yields an event that is set on SIGINT, SIGTERM or SIGHUP."""
    shutdown_event = threading.Event()
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, lambda *_: shutdown_event.set())
    try:
        rclpy.init(args=["memory_nav", "--ros-args", *ros_args], signal_handler_options=SignalHandlerOptions.NO)
    except (rcl.RCLError, rcl.RCLInvalidROSArgsError, rcl.UnknownROSArgsError) as error:
        raise UserError(f"invalid --ros-args: {str(error).split(', at ')[0]}") from error
    try:
        yield shutdown_event
    finally:
        rclpy.try_shutdown()
