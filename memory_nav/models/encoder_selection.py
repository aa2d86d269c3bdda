"""Chooses between the encoders of a checkpoint, and prepares the chosen one for one robot and one device."""

import copy
import logging
from functools import cache
from pathlib import Path
from typing import NamedTuple

import torch
from torch import nn

from memory_nav.core.assets import SHIPPED_CHECKPOINT
from memory_nav.core.camera import VIEW_HEIGHT, VIEW_WIDTH
from memory_nav.core.errors import UserError
from memory_nav.core.lens_view import LENS_HEIGHT, LENS_WIDTH, select_body_index
from memory_nav.core.robot_profile import RobotProfile
from memory_nav.core.sensor_data import FRAME_PERIOD_S
from memory_nav.models.backbones import DinoBackbone
from memory_nav.models.checkpoint import Checkpoint, NavigatorModels, load_checkpoint
from memory_nav.models.inference import Encode, measure_latency, select_backend
from memory_nav.models.lens_encoders import LargeEncoder, LargeHead
from memory_nav.models.pretrained import DINO, fetch_weights, find_cached_weights, load_pretrained

RECTIFIED_ENCODER = "rectified"  # the one in a checkpoint of format 1
_MAX_LARGE_LATENCY_S = 0.6 * FRAME_PERIOD_S  # the rest of a frame takes the remainder


class SelectedEncoder(NamedTuple):
    name: str  # large, small or rectified
    backend: str
    encode: Encode
    device: torch.device


@cache
def load_backbone(directory: str) -> DinoBackbone:
    """From `directory`, or from the model hub if that is empty. Callers share it, so they must not modify it."""
    with torch.inference_mode(False):
        return DinoBackbone(load_pretrained(DINO, directory))


def load_models(
    checkpoint: str, name: str, backbone_directory: str = "", device: torch.device | None = None
) -> tuple[Checkpoint, str]:
    """Returns `checkpoint`, or the shipped one if that is empty, and the name of the encoder to use.

    auto is large if that keeps up on `device`, and otherwise the checkpoint's other encoder.
    """
    models = load_checkpoint(Path(checkpoint).expanduser() if checkpoint else SHIPPED_CHECKPOINT)
    if not isinstance(models, NavigatorModels):
        if name != "auto":
            raise UserError(f"checkpoint {checkpoint} has format 1, and no {name} encoder; leave encoder at auto")
        return models, RECTIFIED_ENCODER
    if name == "auto":
        name = "large" if device and _can_run_large(backbone_directory, device) else "small"
    return models, name


def assemble_encoder(
    models: Checkpoint, name: str, backbone_directory: str, robot: RobotProfile
) -> tuple[nn.Module, tuple[int, int]]:
    """Returns the encoder `name` for the body of `robot`, and the (height, width) of its view."""
    if not isinstance(models, NavigatorModels):
        return models.encoder, (VIEW_HEIGHT, VIEW_WIDTH)
    model = copy.deepcopy(models.large_head if name == "large" else models.small)
    model.decoder.keep_body(select_body_index(robot.height, robot.camera.height))
    encoder = LargeEncoder(load_backbone(backbone_directory), model) if isinstance(model, LargeHead) else model
    return encoder, (LENS_HEIGHT, LENS_WIDTH)


def prepare_encoder(
    models: Checkpoint, name: str, backbone_directory: str, robot: RobotProfile, device: torch.device
) -> SelectedEncoder:
    """`models` and `name` are from `load_models`."""
    backend, encode = select_backend(*assemble_encoder(models, name, backbone_directory, robot), device)
    return SelectedEncoder(name, backend, encode, device)


@cache
def _can_run_large(backbone_directory: str, device: torch.device) -> bool:
    """A GPU nearly always keeps up, so only then is a missing backbone downloaded."""
    if not backbone_directory and not find_cached_weights(DINO):
        if device.type == "cpu":
            return False
        try:
            fetch_weights(DINO)
        except UserError as error:
            logging.getLogger(__name__).warning("not using the large encoder: %s", error)
            return False
    size = LENS_HEIGHT, LENS_WIDTH
    _, encode = select_backend(LargeEncoder(load_backbone(backbone_directory), LargeHead()), size, device)
    is_fast_enough = measure_latency(encode, size, device) < _MAX_LARGE_LATENCY_S
    if not is_fast_enough:
        load_backbone.cache_clear()  # frees its memory
    return is_fast_enough
