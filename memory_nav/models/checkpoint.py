"""Saves and loads the trained networks, each with its configuration in the file's metadata."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from torch import nn

from memory_nav.core.config_loader import parse_config
from memory_nav.models.fusion import FusionConfig, LearnedFusion
from memory_nav.models.lens_encoders import LargeHead, SmallEncoder
from memory_nav.models.place_controller import PlaceMemoryController
from memory_nav.models.place_recognition import KEY_WIDTH, PlaceRecognitionConfig, PlaceRecognitionNet
from memory_nav.models.rectified_encoder import COLUMN_FEATURE_COUNT, EncoderConfig, RectifiedEncoder
from memory_nav.models.serialization import FileFormat, Tensors, open_tensor_file, write_tensor_file

_CHECKPOINT_FORMAT = FileFormat("checkpoint", 2)
_PLACE_RECOGNITION_FORMAT = FileFormat("recogniser", 1)


@dataclass(frozen=True)
class NavigatorModelsConfig:
    fusion: FusionConfig = FusionConfig()


class NavigatorModels(nn.Module):
    def __init__(self, config: NavigatorModelsConfig = NavigatorModelsConfig()) -> None:
        super().__init__()
        self.config = config
        self.small = SmallEncoder()
        self.large_head = LargeHead()
        self.fusion = LearnedFusion(config.fusion)


@dataclass(frozen=True)
class RectifiedModelsConfig:
    encoder: EncoderConfig
    fusion: FusionConfig


class RectifiedModels(nn.Module):
    """A checkpoint of format 1."""

    def __init__(self, config: RectifiedModelsConfig) -> None:
        super().__init__()
        self.encoder = RectifiedEncoder(config.encoder)
        self.fusion = LearnedFusion(config.fusion, COLUMN_FEATURE_COUNT)


Checkpoint = NavigatorModels | RectifiedModels


class PlaceRecognitionModels(nn.Module):
    """The controller is trained on the keys of one recognition network, so they share a file."""

    def __init__(self, config: PlaceRecognitionConfig) -> None:
        super().__init__()
        self.recogniser = PlaceRecognitionNet(config)
        self.controller = PlaceMemoryController(KEY_WIDTH)


def _get_compact_tensors(models: nn.Module) -> Tensors:
    """The matrices are in half precision, which halves the file size."""
    return {name: value.half() if value.ndim > 1 else value for name, value in models.state_dict().items()}


def save_checkpoint(models: NavigatorModels, path: Path, provenance: dict[str, str] | None = None) -> None:
    """`provenance` is stored as metadata."""
    metadata = {"config": json.dumps(asdict(models.config)), **(provenance or {})}
    write_tensor_file(path, _CHECKPOINT_FORMAT, _get_compact_tensors(models), metadata)


def load_checkpoint(path: Path) -> Checkpoint:
    with open_tensor_file(path, _CHECKPOINT_FORMAT) as (tensors, metadata):
        fields = json.loads(metadata["config"])
        source = f"checkpoint {path}"
        models: Checkpoint
        if metadata["format_version"] == "1":
            models = RectifiedModels(parse_config(RectifiedModelsConfig, fields, source))
        else:
            models = NavigatorModels(parse_config(NavigatorModelsConfig, fields, source))
        models.load_state_dict(tensors, strict=True)
    return models.eval()


def save_place_recognition(models: PlaceRecognitionModels, path: Path) -> None:
    metadata = {"config": json.dumps(asdict(models.recogniser.config))}
    write_tensor_file(path, _PLACE_RECOGNITION_FORMAT, _get_compact_tensors(models), metadata)


def load_place_recognition(path: Path) -> PlaceRecognitionModels:
    with open_tensor_file(path, _PLACE_RECOGNITION_FORMAT) as (tensors, metadata):
        config = parse_config(PlaceRecognitionConfig, json.loads(metadata["config"]), f"recogniser {path}")
        models = PlaceRecognitionModels(config)
        models.load_state_dict(tensors, strict=True)
    return models.eval()
