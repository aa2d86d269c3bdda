"""Child processes that stay on loopback, and end when their `with` block exits."""

import json
import os
import secrets
import signal
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO, Any


def restrict_ros_to_localhost() -> None:
    is_humble = os.environ.get("ROS_DISTRO") == "humble"
    os.environ.update({"ROS_LOCALHOST_ONLY": "1"} if is_humble else {"ROS_AUTOMATIC_DISCOVERY_RANGE": "LOCALHOST"})


def isolate_network() -> None:
    """Gives this process and its children a ROS domain and a Gazebo partition of their own, on loopback."""
    restrict_ros_to_localhost()
    os.environ.update(
        ROS_DOMAIN_ID=str(31 + secrets.randbelow(70)),
        GZ_IP="127.0.0.1",
        GZ_PARTITION=f"memory_nav_{secrets.token_hex(4)}",
    )
    for variable in ("ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER", "GZ_RELAY"):
        os.environ.pop(variable, None)


def make_python_command(module: str, *arguments: str) -> list[str]:
    return [sys.executable, "-m", module, *arguments]


def make_ros_arguments(parameters: dict[str, Any], remappings: Sequence[tuple[str, str]] = ()) -> list[str]:
    options = [("-p", f"{name}:={json.dumps(value, ensure_ascii=False)}") for name, value in parameters.items()]
    options += [("-r", f"{source}:={target}") for source, target in remappings]
    return ["--ros-args", *(part for option in options for part in option)]


@contextmanager
def run_process(command: list[str], output: IO[str] | None = None) -> Iterator[subprocess.Popen[bytes]]:
    """On exit, the process group gets SIGINT, and SIGKILL after at most 8 s."""
    process = subprocess.Popen(command, stdout=output, stderr=output, start_new_session=True)
    try:
        yield process
    finally:
        # A second Ctrl-C interrupts the wait, but must not leave the process running.
        with suppress(ProcessLookupError, subprocess.TimeoutExpired, KeyboardInterrupt):
            os.killpg(process.pid, signal.SIGINT)
            process.wait(8)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
