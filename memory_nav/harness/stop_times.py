"""Measures the time from each fault to the zero command, at a fake base that holds its last command.

python -m memory_nav.harness.stop_times [--tries N] [--fault NAME] [--json FILE]
"""

import argparse
import signal
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from lifecycle_msgs.msg import Transition
from sensor_msgs.msg import Image
from tqdm import tqdm

from memory_nav.core.cli_support import run_with_error_handling
from memory_nav.core.file_io import write_json
from memory_nav.core.geometry import STOP, Pose
from memory_nav.core.output_paths import check_output_path, read_json_keys
from memory_nav.harness.fake_robot import FakeRobotRun, open_fake_robot_run
from memory_nav.ros import conversions
from memory_nav.sim import seeds
from memory_nav.sim.scene.floor_plan import FloorPlan
from memory_nav.sim.scene.primitive import WALL_HEIGHT_M, Material, make_box

START = Pose(1.0, 1.5)
# The real node, but SIGUSR1 raises in its main thread and SIGUSR2 blocks that thread.
FAULT_INJECTING_NODE_COMMAND = [
    sys.executable,
    "-c",
    "import signal, sys, time; from memory_nav.cli.main import main;"
    "signal.signal(signal.SIGUSR1, lambda *_: 1 / 0); signal.signal(signal.SIGUSR2, lambda *_: time.sleep(1));"
    "sys.exit(main())",
]
Restore = Callable[[], Any]  # ends an injected fault


def make_corridor() -> FloorPlan:
    walls = [(-0.1, -0.1, 60.1, 0), (-0.1, 3, 60.1, 3.1), (-0.1, 0, 0, 3), (60, 0, 60.1, 3)]
    return FloorPlan("corridor", (60, 3), [make_box(*wall, 0, WALL_HEIGHT_M, Material.WALL) for wall in walls])


def _terminate_node(signal_number: int, run: FakeRobotRun) -> Restore:
    process = run.processes.pop("node")
    process.send_signal(signal_number)

    def restart_node() -> None:
        run.wait_until(lambda: process.poll() is not None, "the node to exit")
        run.sleep_sim_time(0.2)
        # DDS still lists a killed node, so only a new status shows that there is a live one.
        run.client.status = None
        run.start_process("node", FAULT_INJECTING_NODE_COMMAND)
        run.wait_until_ready()

    return restart_node


def _suspend_process(name: str, run: FakeRobotRun) -> Restore:
    run.processes[name].send_signal(signal.SIGSTOP)
    return lambda: run.processes[name].send_signal(signal.SIGCONT)


def _delay_frame(run: FakeRobotRun) -> Restore:
    """The watchdog is suspended, so that the zero comes from the node."""
    resume_watchdog = _suspend_process("watchdog", run)
    run.processes["node"].send_signal(signal.SIGUSR2)
    return resume_watchdog


def _deactivate_node(run: FakeRobotRun) -> Restore:
    future = run.client.change_state(Transition.TRANSITION_DEACTIVATE)

    def activate_node() -> None:
        run.wait_until(future.done, "the deactivation")
        run.wait_until(run.client.change_state(Transition.TRANSITION_ACTIVATE).done, "the activation")

    return activate_node


def _call_service(service: str, run: FakeRobotRun) -> Restore:
    run.client.call_service(service)
    return lambda: run.call_service("release_emergency_stop")


def _drop_messages(topic: str, run: FakeRobotRun) -> Restore:
    run.backend.faults[topic] = lambda _: None
    return run.backend.faults.clear


def _replace_images(make_pixels: Callable[[np.ndarray, np.ndarray], np.ndarray], run: FakeRobotRun) -> Restore:
    """`make_pixels` takes the last valid image and sensor noise, both (height, width, 3) uint8."""
    last_image = run.backend.simulator.capture()
    rng = np.random.default_rng(0)

    def replace_image(image: Image) -> Image:
        pixels = make_pixels(last_image, rng.integers(0, 12, last_image.shape, np.uint8))
        return conversions.make_image_message(pixels.astype(np.uint8), image.header)

    run.backend.faults["image"] = replace_image
    return run.backend.faults.clear


FAULTS: dict[str, Callable[[FakeRobotRun], Restore]] = {
    "cancel": partial(_call_service, "cancel"),
    "emergency stop": partial(_call_service, "emergency_stop"),
    "deactivation": _deactivate_node,
    "no images": partial(_drop_messages, "image"),
    "no odometry": partial(_drop_messages, "odom"),
    "no scans": partial(_drop_messages, "scan"),
    "covered lens": partial(_replace_images, lambda _, noise: noise + np.array([140, 50, 40])),
    "dark room": partial(_replace_images, lambda image, noise: noise + image // 100),
    "frozen stream": partial(_replace_images, lambda image, _: image),
    "a frame that takes 1 s": _delay_frame,
    "hang": partial(_suspend_process, "node"),
    "exception": partial(_terminate_node, signal.SIGUSR1),
    "SIGINT": partial(_terminate_node, signal.SIGINT),
    "SIGTERM": partial(_terminate_node, signal.SIGTERM),
    "SIGKILL": partial(_terminate_node, signal.SIGKILL),
}


def measure_stop_time(run: FakeRobotRun, fault: str, delay: float = 0.0, should_restore: bool = True) -> float:
    """Seconds from `fault` to the zero that no motion command follows. `delay` (s) shifts it against the frames."""
    robot = run.backend
    run.wait_until_ready()
    run.client.send_goal(run.to_odom_frame(Pose(robot.pose.x + 5, START.y)), "")
    run.wait_until(lambda: robot.command.linear > 0.2, "the robot to reach speed")
    earliest_time = time.monotonic() + delay
    run.wait_until(lambda: time.monotonic() > earliest_time and robot.command.linear > 0.2, "the injection time")
    fault_time = time.monotonic()
    restore = FAULTS[fault](run)
    run.wait_until(lambda: robot.command == STOP and time.monotonic() > fault_time + 0.8, f"a zero after '{fault}'")
    last_motion_index = max(index for index, (_, command) in enumerate(robot.received_commands) if command != STOP)
    stop_time = robot.received_commands[last_motion_index + 1][0] - fault_time
    if should_restore:
        restore()
        run.wait_until(run.client.is_connected, "the node")
        run.call_service("cancel")
    return stop_time


def _iterate_stop_times(fault: str, delays: list[float]) -> Iterator[float]:
    # A killed process can leave Fast DDS unable to reach the next one, so each SIGKILL gets a new domain.
    for batch in [[delay] for delay in delays] if fault == "SIGKILL" else [delays]:
        rng = seeds.make_generator("validation", 11)
        with open_fake_robot_run({}, make_corridor(), START, rng, Path("runs/stop_times"), stamped=True) as run:
            run.start_node_and_watchdog(FAULT_INJECTING_NODE_COMMAND)
            for count, delay in enumerate(batch, 1):
                yield measure_stop_time(run, fault, delay, should_restore=count < len(batch))


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tries", type=int, default=20)
    parser.add_argument("--fault", choices=FAULTS, action="append", help="default: all")
    parser.add_argument("--json", type=Path)
    options = parser.parse_args()
    if options.json:
        check_output_path(options.json, lambda path: bool(keys := read_json_keys(path)) and keys <= set(FAULTS))
    rng = np.random.default_rng(0)
    stop_times = {}
    for fault in options.fault or FAULTS:
        trials = _iterate_stop_times(fault, rng.uniform(0, 0.2, options.tries).tolist())
        times = stop_times[fault] = list(tqdm(trials, fault, options.tries, leave=False, mininterval=2))
        print(f"{fault}: median {np.median(times):.2f} s, longest {max(times):.2f} s", flush=True)
    write_json(stop_times, options.json)
    return 0


if __name__ == "__main__":
    raise SystemExit(run_with_error_handling(main))
