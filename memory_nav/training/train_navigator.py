"""The pipeline that trains a navigator checkpoint. Each stage resumes after an interruption."""

import hashlib
import json
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

import torch

from memory_nav.core.config_loader import check_ranges
from memory_nav.core.file_io import write_json
from memory_nav.core.parallel import run_jobs
from memory_nav.models.checkpoint import NavigatorModels, NavigatorModelsConfig, load_checkpoint, save_checkpoint
from memory_nav.training.datasets.fusion_dataset import PatchSample, load_patch_samples, write_patch_samples
from memory_nav.training.run_directory import start_or_resume_run
from memory_nav.training.stages.fusion import train_fusion
from memory_nav.training.train_encoders import EncoderRecipe, train_encoders
from memory_nav.training.training_loop import read_curve

_LOG_NAME = "log.json"
_STAGES = ["head", "encoder", "hard_head", "hard_encoder", "fusion"]


@dataclass(frozen=True)
class NavigatorRecipe(EncoderRecipe):
    """The keys of config/train.yaml."""

    drives: int
    fusion_steps: int
    networks: NavigatorModelsConfig = NavigatorModelsConfig()

    def __post_init__(self) -> None:
        super().__post_init__()
        check_ranges(self, drives=(1, 1000), fusion_steps=(1, 10**6))


def train_navigator(
    recipe: NavigatorRecipe, directory: Path, device: torch.device, worker_count: int, backbone_directory: str = ""
) -> Path:
    """Trains both encoders and the fusion network in `directory`. Returns the checkpoint's path."""
    weights_path = directory / "navigator.safetensors"
    encoder_path = directory / "encoder_only.safetensors"
    if not start_or_resume_run(weights_path, recipe, _STAGES, recipe.fusion_steps, encoder_path.name, _LOG_NAME):
        return weights_path
    torch.manual_seed(0)
    torch.set_num_threads(worker_count)
    models = NavigatorModels(recipe.networks)
    if not encoder_path.exists():
        train_encoders(
            models.large_head.to(device), models.small.to(device), recipe, directory, worker_count, backbone_directory
        )
        save_checkpoint(models.cpu(), encoder_path)
    models.load_state_dict(load_checkpoint(encoder_path).state_dict())

    def load_patches(split: str, drive_count: int) -> list[PatchSample]:
        write = partial(write_patch_samples, directory / "drives", encoder_path, split)
        return load_patch_samples(run_jobs(write, range(drive_count), worker_count, f"recording {split} drives"))

    training_patches = load_patches("training", recipe.drives)
    validation_patches = load_patches("validation", max(1, recipe.drives // 12))
    train_fusion(models.fusion, training_patches, validation_patches, directory / "fusion", recipe.fusion_steps)
    write_json({stage: read_curve(directory / f"{stage}.safetensors") for stage in _STAGES}, directory / _LOG_NAME)
    log_checksum = hashlib.sha256((directory / _LOG_NAME).read_bytes()).hexdigest()
    save_checkpoint(models, weights_path, {"recipe": json.dumps(asdict(recipe)), "log_sha256": log_checksum})
    return weights_path
