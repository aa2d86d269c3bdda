"""Loads the networks that a configuration names."""

from pathlib import Path
from typing import NamedTuple

import torch

from memory_nav.control.policy_features import ROBOT_TASKS
from memory_nav.core.assets import SHIPPED_CONTROLLER
from memory_nav.core.errors import UserError
from memory_nav.core.robot_profile import load_profile
from memory_nav.mapping.fusion import Fusion, LogOddsFusion
from memory_nav.memory.networks.base import Network
from memory_nav.models.checkpoint import Checkpoint, PlaceRecognitionModels, load_place_recognition
from memory_nav.models.encoder_selection import SelectedEncoder, load_models, prepare_encoder
from memory_nav.models.inference import choose_device
from memory_nav.models.serialization import has_format
from memory_nav.navigation.config import NavigatorConfig
from memory_nav.navigation.policy_file import POLICY_FORMAT, load_policy


class Networks(NamedTuple):
    """They keep no state between calls, so the Navigators of one thread can share them."""

    encoder: SelectedEncoder
    fusion: Fusion
    place_models: PlaceRecognitionModels
    driver: Network | None  # None if the planner drives


def is_policy_checkpoint(config: NavigatorConfig) -> bool:
    """Whether `config.checkpoint` names a network that is to drive, instead of an encoder."""
    return has_format(config.checkpoint_path, POLICY_FORMAT)


def _load_encoder_models(config: NavigatorConfig, device: torch.device) -> tuple[Checkpoint, str]:
    checkpoint = "" if is_policy_checkpoint(config) else config.checkpoint
    return load_models(checkpoint, config.encoder, config.backbone, device)


def select_encoder_name(config: NavigatorConfig) -> str:
    """The encoder that `load_networks` would use."""
    return _load_encoder_models(config, choose_device(config.device))[1]


@torch.inference_mode()
def load_networks(config: NavigatorConfig) -> Networks:
    robot = load_profile(config.robot)
    device = choose_device(config.device)
    driver: Network | None
    if is_policy_checkpoint(config):
        driver = _load_driver(config.checkpoint_path)
    else:
        driver = _load_driver(SHIPPED_CONTROLLER) if config.driver == "learned" else None
    models, encoder_name = _load_encoder_models(config, device)
    return Networks(
        prepare_encoder(models, encoder_name, config.backbone, robot, device),
        models.fusion.to(device) if config.fusion == "learned" else LogOddsFusion(),
        load_place_recognition(config.place_recognition_path).to(device),
        driver,
    )


def _load_driver(path: Path) -> Network:
    policy = load_policy(path)
    if policy.network.spec != ROBOT_TASKS.get(task := str(policy.task.get("name"))):
        raise UserError(f"{path} was trained on {task}; only a network trained on {' or '.join(ROBOT_TASKS)} can drive")
    return policy.network
