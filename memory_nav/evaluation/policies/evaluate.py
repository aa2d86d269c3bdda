"""Evaluates a network on held-out episodes."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from memory_nav.core.config_loader import check_ranges
from memory_nav.core.errors import UserError
from memory_nav.evaluation import metrics
from memory_nav.evaluation.policies.rollout import ActionSelector, run_rollout
from memory_nav.memory.networks.base import Network
from memory_nav.memory.networks.registry import build_network
from memory_nav.sim import seeds
from memory_nav.sim.tasks.base import TaskConfig
from memory_nav.sim.tasks.registry import make_task

_BATCH_SIZE = 250
_RANDOM_STREAM = 30


@dataclass(frozen=True)
class EvaluationConfig:
    """An entry of `trials`. A field that is None keeps its value from training."""

    title: str
    episodes: int = 1000
    name: str | None = None
    steps: int | None = None
    sizes: tuple[int, ...] | None = None
    window: int | None = None
    rows: int | None = None
    wiped: bool = False  # resets the network's state after every step

    def __post_init__(self) -> None:
        check_ranges(self, episodes=(1, 100_000))

    def get_overrides(self, *names: str) -> dict[str, Any]:
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}


def _resize_memory(network: Network, **sizes: Any) -> Network:
    """Returns a copy with another window or row count. No weight depends on either."""
    resized = build_network(network.spec, replace(network.config, **sizes)).to(network.to_scores.weight.device)
    resized.load_state_dict(network.state_dict())
    return resized.eval()


def compute_cue_attention(attention: np.ndarray, cue_masks: np.ndarray) -> np.ndarray:
    """Returns a row for each image that shows a cue: the cue's fraction of the attention, and of the pixels.

    `attention` is (batch, rows, columns) over image regions, and `cue_masks` is (batch, height, width).
    """
    batch_size, row_count, column_count = attention.shape
    region_width = cue_masks.shape[2] // column_count
    coverage = cue_masks.reshape(batch_size, row_count, -1, column_count, region_width).mean((2, 4))
    return np.column_stack([(attention * coverage).sum((1, 2)), coverage.mean((1, 2))])[cue_masks.any((1, 2))]


def evaluate_policy(
    network: Network, select_actions: ActionSelector, task_config: TaskConfig, config: EvaluationConfig, split: str
) -> dict[str, Any]:
    """Returns an entry of result.json's `trials`. Every network gets the same episodes."""
    try:
        network = _resize_memory(network, **config.get_overrides("window", "rows"))
        task_config = replace(task_config, **config.get_overrides("name", "steps", "sizes"))
    except ValueError as error:
        raise UserError(f"the trial '{config.title}': {error}") from error
    successes: list[float] = []
    cue_attention: list[np.ndarray] = []
    for start in range(0, config.episodes, _BATCH_SIZE):
        task = make_task(task_config, split, min(_BATCH_SIZE, config.episodes - start))
        if task.spec != network.spec:
            raise UserError(f"task {task_config.name} has {task.spec}, but the network expects {network.spec}")
        rng = seeds.make_generator(split, _RANDOM_STREAM, start)
        for step in run_rollout(task, network, select_actions, rng, is_stateless=config.wiped):
            if step.output and "image" in step.output.traces and (cue_masks := task.get_cue_masks()) is not None:
                cue_attention.extend(compute_cue_attention(step.output.traces["image"][0].cpu().numpy(), cue_masks))
        successes += task.success.tolist()
    wilson_interval = metrics.compute_wilson_interval(round(sum(successes)), len(successes))
    result = {"title": config.title, "episodes": config.episodes, "success": float(np.mean(successes))}
    result["interval"] = wilson_interval if set(successes) <= {0, 1} else metrics.compute_mean_interval(successes)
    if cue_attention:
        result["attention_on_cue"], result["cue_share"] = np.mean(cue_attention, 0).tolist()
    return result
