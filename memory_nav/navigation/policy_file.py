"""A trained memory network as a file, with its configuration and that of the run that made it."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from memory_nav.core.config_loader import parse_config
from memory_nav.core.task_spec import TaskSpec
from memory_nav.memory.networks.base import Network
from memory_nav.memory.networks.config import NetworkConfig
from memory_nav.memory.networks.registry import build_network
from memory_nav.models import serialization

POLICY_FORMAT = serialization.FileFormat("policy", 1)


class Policy(NamedTuple):
    network: Network
    task: dict[str, Any]  # what it was trained on, as in the run's YAML
    rule: str  # the training algorithm's name


def save_policy(policy: Policy, path: Path) -> None:
    network = policy.network
    values = {"spec": asdict(network.spec), "config": asdict(network.config), "task": policy.task, "rule": policy.rule}
    metadata = {name: json.dumps(value) for name, value in values.items()}
    serialization.write_tensor_file(path, POLICY_FORMAT, network.state_dict(), metadata)


def load_policy(path: Path) -> Policy:
    with serialization.open_tensor_file(path, POLICY_FORMAT) as (tensors, metadata):
        spec, config, task, rule = (json.loads(metadata[name]) for name in ("spec", "config", "task", "rule"))
        source = f"policy {path}"
        network = build_network(parse_config(TaskSpec, spec, source), parse_config(NetworkConfig, config, source))
        network.load_state_dict(tensors, strict=True)
    return Policy(network.eval(), task, rule)
