"""Starts Gazebo with a world, and spawns a model in it. It needs only the `gz` command.

python -m memory_nav.harness.gazebo.server WORLD ROBOT X Y YAW FLOOR [--headless] [--lidar]
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import time
import xml.etree.ElementTree as ET
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from memory_nav.core.assets import WORLDS_DIRECTORY
from memory_nav.core.cli_support import run_with_error_handling
from memory_nav.core.errors import UserError
from memory_nav.core.geometry import Pose
from memory_nav.core.robot_profile import load_profile
from memory_nav.harness.processes import run_process
from memory_nav.sim import seeds
from memory_nav.sim.odometry_noise import ODOMETRY_MODELS
from memory_nav.sim.sdf.robot_model import make_robot_model
from memory_nav.sim.sdf.world_export import add_system_plugin

# Wheels that start above the floor fall into it for a step, and roll with the wrong radius for seconds.
SPAWN_DEPTH_M = 1e-4
_LOAD_TIMEOUT_S = 120


def find_world(name_or_path: str) -> Path:
    shipped_worlds = {path.stem: path for path in sorted(WORLDS_DIRECTORY.glob("*.sdf"))}
    path = shipped_worlds.get(name_or_path, Path(name_or_path).expanduser())
    if not path.is_file():
        raise UserError(f"unknown world '{name_or_path}': give {', '.join(shipped_worlds)} or the path of an SDF file")
    return path.resolve()


def read_world_name(path: Path) -> str:
    try:
        world = ET.parse(path).find("world")
    except ET.ParseError as error:
        raise UserError(f"{path} is not valid XML: {error}") from error
    if world is None:
        raise UserError(f"{path} has no <world>")
    if not any(plugin.get("name", "").endswith("::Sensors") for plugin in world.findall("plugin")):
        raise UserError(f"{path} does not load gz::sim::systems::Sensors, so the camera would send nothing")
    return world.get("name", "default")


def read_physics_step_size(path: Path) -> float:
    return float(ET.parse(path).findtext("world/physics/max_step_size", "0.001"))


def add_contact_system(path: Path, output_directory: Path) -> Path:
    """Returns `path`, or a copy in `output_directory` in which a robot's contact sensor works.

    The Contact system finds a spawned robot only if it runs after the system that spawns it.
    """
    tree = ET.parse(path)
    (world,) = tree.findall("world")
    plugins = {plugin.get("name", "").rpartition("::")[2]: plugin for plugin in world.findall("plugin")}
    if [name for name in plugins if name in ("UserCommands", "Contact")] == ["UserCommands", "Contact"]:
        return path
    if "Contact" in plugins:
        world.remove(plugins["Contact"])
    add_system_plugin(world, "contact", "Contact")
    _add_resource_paths(path)
    tree.write(output_directory / path.name)
    return output_directory / path.name


def _add_resource_paths(world: Path) -> None:
    existing = os.environ.get("GZ_SIM_RESOURCE_PATH", "").split(os.pathsep)
    directories = filter(None, [*existing, str(world.parent / "models"), str(world.parent)])
    os.environ["GZ_SIM_RESOURCE_PATH"] = os.pathsep.join(dict.fromkeys(directories))


@contextmanager
def run_gazebo(
    world: Path, model: str, pose: Pose, floor_height: float = 0.0, is_headless: bool = True, log: IO[str] | None = None
) -> Iterator[subprocess.Popen[bytes]]:
    """`model` is SDF text. `pose` and `floor_height` (m, under the robot) are in the world frame."""
    if shutil.which("gz") is None:
        raise UserError("Gazebo's `gz` command is not on PATH; install Gazebo Harmonic or newer, or use `make gazebo`")
    service = f"/world/{read_world_name(world)}/create"
    _add_resource_paths(world)
    command = ["gz", "sim", "-r", *(["-s", "--headless-rendering"] if is_headless else []), str(world)]
    with run_process(command, log) as server:
        _spawn_model(server, service, model, pose, floor_height)
        yield server


def _spawn_model(server: subprocess.Popen[bytes], service: str, model: str, pose: Pose, floor_height: float) -> None:
    deadline = time.monotonic() + _LOAD_TIMEOUT_S

    def retry_until_output(command: list[str], expected: str, error_message: str) -> None:
        while expected not in subprocess.run(command, capture_output=True, text=True, check=False).stdout:
            if server.poll() is not None or time.monotonic() > deadline:
                raise UserError(error_message)

    load_error = "Gazebo did not load the world, or the world lacks gz::sim::systems::UserCommands"
    retry_until_output(["gz", "service", "-l"], service, load_error)
    w, _, _, z = pose.quaternion
    fields = f"position {{x: {pose.x} y: {pose.y} z: {floor_height - SPAWN_DEPTH_M}}} orientation {{w: {w} z: {z}}}"
    command = ["gz", "service", "-s", service, "--reqtype", "gz.msgs.EntityFactory", "--reptype", "gz.msgs.Boolean"]
    command += ["--timeout", "10000", "--req", f"sdf: {json.dumps(model)} pose {{{fields}}}"]
    # A reply can be lost. A retry is safe, because Gazebo rejects a second model of the same name.
    retry_until_output(command, "true", f"Gazebo did not accept the robot on {service}")


def main() -> int:
    parser = argparse.ArgumentParser(description="Run Gazebo with a robot in it.")
    parser.add_argument("world")
    parser.add_argument("robot")
    parser.add_argument("pose", type=float, nargs=3)
    parser.add_argument("floor", type=float)
    parser.add_argument("--headless", action="store_true")
    parser.add_argument("--lidar", action="store_true")
    options = parser.parse_args()
    world = find_world(options.world)
    errors = ODOMETRY_MODELS["typical"].sample_errors(seeds.make_generator("validation", 13))
    model = make_robot_model(load_profile(options.robot), errors, options.lidar)
    with run_gazebo(world, model, Pose(*options.pose), options.floor, options.headless) as server:
        return server.wait()


if __name__ == "__main__":
    sys.exit(run_with_error_handling(main, interrupt_status=0))
