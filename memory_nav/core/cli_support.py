"""Error reporting and the bag topic options, shared by all entry points."""

import argparse
import platform
import signal
import sys
from collections.abc import Callable

from memory_nav.core.errors import UserError

_EXTRA_FOR_MODULE = {"rclpy": "ros", "trimesh": "gazebo", "collada": "gazebo", "onnx": "export"}
_EXTRA_FOR_MODULE |= dict.fromkeys(("matplotlib", "gymnasium", "tensorboard", "fast_simplification"), "train")
BAG_ROLES = ("image", "camera_info", "odom", "scan", "cmd_vel", "goal")


def get_selected_topics(options: argparse.Namespace) -> dict[str, str]:
    """The topic options that were given, by role."""
    return {role: getattr(options, role) for role in BAG_ROLES if getattr(options, role)}


def add_topic_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("bag topics, required only if several match; 'none' excludes an input")
    for role in BAG_ROLES:
        group.add_argument(f"--{role.replace('_', '-')}", metavar="TOPIC")


def run_with_error_handling(run_command: Callable[[], int], interrupt_status: int = 130) -> int:
    """Returns the exit status. A user error is printed as one message, and gives status 2."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that child processes are terminated too
    try:
        return run_command()
    except KeyboardInterrupt:
        return interrupt_status
    except ModuleNotFoundError as error:
        if error.name not in _EXTRA_FOR_MODULE:
            raise
        hint = "source your ROS 2 install, or " if error.name == "rclpy" else ""
        message = f"{error.name} is missing: {hint}install this package's '{_EXTRA_FOR_MODULE[error.name]}' extra"
        if error.name == "rclpy":
            message += f", which needs x86-64 and Python 3.10 to 3.14 (this is {platform.python_version()})"
    except (UserError, OSError) as error:
        message = str(error)
    print(f"memory_nav: {message}", file=sys.stderr)
    return 2
