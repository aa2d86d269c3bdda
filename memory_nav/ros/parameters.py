"""The node's parameters. An unknown parameter is an error."""

from dataclasses import dataclass

from rcl_interfaces.msg import FloatingPointRange, IntegerRange, ParameterDescriptor
from rclpy.node import Node

from memory_nav.core import config_loader
from memory_nav.navigation.config import DESCRIPTIONS, RANGES, NavigatorConfig

_CHOICES = {"cmd_vel_type": ("auto", "twist", "twist_stamped"), "image_transport": ("auto", "raw", "compressed")}
_DESCRIPTIONS = DESCRIPTIONS | {
    "cmd_vel_type": "auto matches the subscribers; twist or twist_stamped forces that type.",
    "image_transport": "raw or compressed; auto uses raw images where they are published.",
    "memory_file": "The path where the memory is saved, and loaded from at startup; empty to disable saving.",
    "publish_tf": "Publish map -> odom on TF. Turn it off to leave that to another localizer.",
}
_BUILTIN_PARAMETER_PREFIXES = ("use_sim_time", "start_type_description_service", "qos_overrides.")


@dataclass(frozen=True)
class NodeConfig(NavigatorConfig):
    cmd_vel_type: str = "auto"
    image_transport: str = "auto"
    memory_file: str = ""
    publish_tf: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        config_loader.check_choices(self, **_CHOICES)


def _make_descriptor(name: str, value: object) -> ParameterDescriptor:
    descriptor = ParameterDescriptor(description=_DESCRIPTIONS[name], read_only=True)
    if name in RANGES:
        low, high = RANGES[name]
        if isinstance(value, float):
            descriptor.floating_point_range = [FloatingPointRange(from_value=low, to_value=high)]
        else:
            descriptor.integer_range = [IntegerRange(from_value=low, to_value=high)]
    return descriptor


def declare_parameters(node: Node) -> NodeConfig:
    """`node` must have declared its overrides automatically, so that a misspelled name is detected."""
    names = [name for name in node.get_parameters_by_prefix("") if not name.startswith(_BUILTIN_PARAMETER_PREFIXES)]
    overrides = {name: node.get_parameter(name).value for name in names}
    config = config_loader.parse_config(NodeConfig, overrides, "parameters")
    for name, value in config.get_parameters().items():
        if name in overrides:
            node.undeclare_parameter(name)
        node.declare_parameter(name, value, _make_descriptor(name, value), ignore_override=True)
    return config
