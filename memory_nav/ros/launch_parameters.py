"""Launch arguments to node parameters and remappings, separate from robot.launch.py so that it can be tested.

With ROS from apt, this runs in the system Python, which lacks pydantic 2. It therefore reads only the profile keys
that launching needs, and leaves validation to the node.
"""

import os
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NamedTuple

from memory_nav.core.config_loader import read_yaml
from memory_nav.core.errors import UserError
from memory_nav.core.robot_profile import RobotProfile, Topics, find_profile, load_profile

_DEFAULT_ROBOT = "waffle_pi"
_STRING_ARGUMENTS = ("robot", "device", "checkpoint", "encoder", "backbone", "driver", "memory_file")
_BOOLEAN_ARGUMENTS = ("lidar_check", "use_sim_time")


class LaunchParameters(NamedTuple):
    raw_profile: SimpleNamespace  # only camera.height and camera.pitch_degrees, unvalidated, for the launch log
    parameters: dict[str, Any]
    remappings: list[tuple[str, str]]

    @property
    def robot(self) -> RobotProfile:
        """The validated profile. It needs pydantic 2, so a launch file must not read it."""
        return load_profile(str(self.parameters.get("robot", _DEFAULT_ROBOT)))


def _find_node_sections(tree: Any, node_name: str = "") -> dict[str, Any]:
    """Each `ros__parameters` value, by fully qualified node name."""
    if not isinstance(tree, dict):
        return {}
    sections = {node_name: tree["ros__parameters"] or {}} if "ros__parameters" in tree else {}
    for key, subtree in tree.items():
        if key != "ros__parameters":
            sections |= _find_node_sections(subtree, f"{node_name}/{str(key).strip('/')}")
    return sections


def read_parameters(path: Path, namespace: str) -> dict[str, Any]:
    """A plain `memory_nav:` section applies in any namespace. ROS itself would silently ignore it there."""
    sections = _find_node_sections(read_yaml(path))
    node_name = "/".join(filter(None, [namespace.strip("/"), "memory_nav"]))
    names = [name for name in ("/**", "/**/memory_nav", "/memory_nav", f"/{node_name}") if name in sections]
    if not names or not all(isinstance(sections[name], dict) for name in names):
        raise UserError(f"{path} needs 'memory_nav:', then 'ros__parameters:', then 'name: value' lines")
    parameters = {key: value for name in names for key, value in sections[name].items()}
    if empty_keys := [str(key) for key, value in parameters.items() if value is None]:
        raise UserError(f"{path}: no value after {', '.join(empty_keys)}")
    return parameters


def _get_mapping(value: Any) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def resolve_launch_parameters(arguments: dict[str, str]) -> LaunchParameters:
    """An empty launch argument defers to the params file, then to the profile."""
    arguments = {name: value for name, value in arguments.items() if value}
    namespace = arguments.get("namespace", "").strip("/")
    parameters = {}
    if "params_file" in arguments:
        parameters = read_parameters(Path(arguments["params_file"]).expanduser(), namespace)
    parameters |= {name: arguments[name] for name in _STRING_ARGUMENTS if name in arguments}
    parameters |= {name: arguments[name].lower() == "true" for name in _BOOLEAN_ARGUMENTS if name in arguments}
    profile = _get_mapping(read_yaml(find_profile(str(parameters.get("robot", _DEFAULT_ROBOT)))))
    parameters.setdefault("lidar_check", profile.get("lidar") is not None)
    default_memory_file = Path(os.environ.get("ROS_HOME") or "~/.ros", "memory_nav", namespace, "memory.safetensors")
    if parameters.setdefault("memory_file", str(default_memory_file)) in ("none", ""):
        del parameters["memory_file"]
    node_topics = vars(Topics())
    topic_names = node_topics | _get_mapping(profile.get("topics"))
    topic_names["cmd_vel"] = arguments.get("cmd_vel", topic_names["cmd_vel"])
    try:
        topics = Topics(**{key: str(topic_names[key]) for key in node_topics})
    except ValueError as error:
        raise UserError(str(error)) from error
    remappings = [*zip(node_topics.values(), vars(topics).values(), strict=True), ("/tf_static", f"{topics.tf}_static")]
    camera = _get_mapping(profile.get("camera"))
    mount = SimpleNamespace(height=camera.get("height"), pitch_degrees=camera.get("pitch_degrees", 0.0))
    return LaunchParameters(SimpleNamespace(camera=mount), parameters, remappings)
