"""The network types. To add one, put its module in this package and list its class here."""

from importlib import import_module

from memory_nav.core.errors import UserError
from memory_nav.core.task_spec import TaskSpec
from memory_nav.memory.networks.base import Network
from memory_nav.memory.networks.config import NetworkConfig

NETWORK_TYPES = {
    "no_memory": "baselines.NoMemory",
    "lstm": "baselines.Lstm",
    "mqn": "mqn.Mqn",
    "rmqn": "mqn.Rmqn",
    "frmqn": "mqn.Frmqn",
    "darqn_soft": "darqn.SoftDarqn",
    "darqn_hard": "darqn.HardDarqn",
    "memnn": "memnn.MemNN",
    "memn2n": "memn2n.MemN2N",
    "dnc": "dnc.Dnc",
    "neural_map_plain": "neural_map.PlainNeuralMap",
    "neural_map_gru": "neural_map.NeuralMap",
    "neural_map_ego": "neural_map.EgocentricNeuralMap",
}


def build_network(spec: TaskSpec, config: NetworkConfig) -> Network:
    if config.kind not in NETWORK_TYPES:
        raise UserError(f"unknown network '{config.kind}': give one of {', '.join(NETWORK_TYPES)}")
    module, name = NETWORK_TYPES[config.kind].split(".")
    return getattr(import_module(f"{__package__}.{module}"), name)(spec, config)
