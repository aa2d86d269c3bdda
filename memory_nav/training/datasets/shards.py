"""Rendered views in memory-mapped shards, so that rendering resumes and training needs little memory."""

import math
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
from numpy.random import Generator

from memory_nav.core.file_io import atomic_write
from memory_nav.core.parallel import run_jobs
from memory_nav.sim.library.library import prepare_library
from memory_nav.training.datasets.encoder_dataset import render_views

PLANS_PER_SHARD = 10
Shards = list[np.ndarray]
PlanRenderer = Callable[[int], np.ndarray]  # a floor plan's seed -> its records
ShardFunction = Callable[[int], np.ndarray]  # a shard's index -> its records


def count_shards(plan_count: int) -> int:
    return math.ceil(plan_count / PLANS_PER_SHARD)


def _write_missing_shard(stem: Path, compute_shard: ShardFunction, index: int) -> Path:
    path = stem.with_name(f"{stem.name}-{index:04}.npy")
    if not path.exists():
        records = compute_shard(index)
        with atomic_write(path) as temp_path:
            np.save(temp_path, records)
    return path


def load_or_compute_shards(
    stem: Path, compute_shard: ShardFunction, shard_count: int, title: str, worker_count: int = 1
) -> Shards:
    """Returns the arrays in `stem`-NNNN.npy, after computing those that are missing."""
    paths = run_jobs(partial(_write_missing_shard, stem, compute_shard), range(shard_count), worker_count, title)
    return [np.load(path, mmap_mode="r") for path in paths]


def _render_shard(render: PlanRenderer, shard_index: int) -> np.ndarray:
    return np.stack([render(shard_index * PLANS_PER_SHARD + index) for index in range(PLANS_PER_SHARD)])


def load_or_render_shards(stem: Path, render: PlanRenderer, plan_count: int, worker_count: int) -> Shards:
    """Each shard is (PLANS_PER_SHARD, ...)."""
    title = f"rendering {stem.name} views"
    return load_or_compute_shards(stem, partial(_render_shard, render), count_shards(plan_count), title, worker_count)


class ViewDataset:
    """The encoders' SAMPLE_DTYPE records, cached in `directory`."""

    def __init__(
        self,
        directory: Path,
        split: str,
        plan_count: int,
        worker_count: int,
        render: Callable[[str, int], np.ndarray] = render_views,
    ) -> None:
        prepare_library(split, worker_count)
        shards = load_or_render_shards(directory / split, partial(render, split), plan_count, worker_count)
        self.shards = [shard.reshape(-1) for shard in shards]

    def sample(self, rng: Generator, count: int) -> np.ndarray:
        return sample_records(rng, count, self.shards)[0]


def sample_records(rng: Generator, count: int, *datasets: Shards) -> list[np.ndarray]:
    """The same `count` random records of each of `datasets`, from the shards that they all have."""
    indices = rng.integers((min(map(len, datasets)), len(datasets[0][0])), size=(count, 2))
    return [np.concatenate([shards[shard][row : row + 1] for shard, row in indices]) for shards in datasets]
