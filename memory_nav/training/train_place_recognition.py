"""The pipeline that trains the place recognition network and its memory controller. It needs no other network."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch

from memory_nav.core.config_loader import check_ranges
from memory_nav.models.checkpoint import PlaceRecognitionModels, save_place_recognition
from memory_nav.models.place_recognition import PlaceRecognitionConfig
from memory_nav.training.datasets.place_dataset import render_locations
from memory_nav.training.datasets.sequence_dataset import render_sequence
from memory_nav.training.datasets.shards import PLANS_PER_SHARD, Shards, load_or_render_shards
from memory_nav.training.run_directory import start_or_resume_run
from memory_nav.training.stages.place_controller import encode_sequences, train_controller
from memory_nav.training.stages.place_recognition import train_recognizer


@dataclass(frozen=True)
class PlaceRecognitionRecipe:
    """The keys of config/train_recogniser.yaml."""

    network: PlaceRecognitionConfig
    plans: int
    plans_a_step: int
    steps: int
    tours: int
    controller_steps: int

    def __post_init__(self) -> None:
        check_ranges(self, plans=(1, 50_000), plans_a_step=(2, PLANS_PER_SHARD), steps=(1, 10**7))
        check_ranges(self, tours=(1, 50_000), controller_steps=(1, 10**7))


def train_place_recognition(
    recipe: PlaceRecognitionRecipe, directory: Path, device: torch.device, worker_count: int
) -> Path:
    """Trains both networks in `directory`. Returns the path of their weights."""
    weights_path = directory / "recogniser.safetensors"
    if not start_or_resume_run(weights_path, recipe, ["progress", "controller"], recipe.controller_steps):
        return weights_path

    def load_splits(name: str, render: Callable, plan_count: int, validation_divisor: int) -> list[Shards]:
        return [
            load_or_render_shards(directory / name / split, partial(render, split), count, worker_count)
            for split, count in (("training", plan_count), ("validation", max(1, plan_count // validation_divisor)))
        ]

    torch.manual_seed(0)
    torch.set_num_threads(worker_count)
    training, validation = load_splits("views", render_locations, recipe.plans, 100)
    models = PlaceRecognitionModels(recipe.network)
    recognizer = models.recogniser.to(device)
    train_recognizer(recognizer, training, validation, directory / "progress", recipe.steps, recipe.plans_a_step)
    splits = load_splits("tours", render_sequence, recipe.tours, 10)
    sequences, validation_sequences = (encode_sequences(recognizer, shards) for shards in splits)
    stem = directory / "controller"
    train_controller(models.controller, sequences, validation_sequences, stem, recipe.controller_steps)
    save_place_recognition(models, weights_path)
    return weights_path
