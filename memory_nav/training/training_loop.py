"""The loop that all trainers share: resuming, progress, the learning curve and saving."""

import json
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from torch import nn
from torch.optim import Optimizer
from tqdm import tqdm

from memory_nav.core.errors import UserError
from memory_nav.models.serialization import save_tensors

Metrics = dict[str, float]
Curve = list[Metrics]


def read_curve(path: Path) -> Curve:
    """Raises UserError if `path` is not a state file."""
    try:
        with safe_open(path, "pt") as file:
            return json.loads(file.metadata()["curve"])
    except (SafetensorError, LookupError, TypeError, ValueError) as error:
        raise UserError(f"{path} is not a saved training state; move it away, or give another output path") from error


class TrainingLoop:
    """Restores `model`, `optimizers` and the curve from `state_path`, if it exists.

    Each point of the curve holds the number of completed iterations under `counter_key`.
    """

    def __init__(self, model: nn.Module, optimizers: list[Optimizer], state_path: Path, counter_key: str) -> None:
        self._model = model
        self._optimizers = optimizers
        self._state_path = state_path
        self._counter_key = counter_key
        self.curve = self._restore() if state_path.exists() else []
        self.completed_count = int(self.curve[-1][counter_key]) if self.curve else 0

    def run(
        self, run_iteration: Callable[[int], Metrics], count: int, interval: int, title: str, is_quiet: bool = False
    ) -> Iterator[Metrics]:
        """Runs the iterations that remain of `count`.

        After every `interval` iterations and after the last, yields their mean metrics, for the caller to `save`.
        """
        start = self.completed_count
        self._progress_bar = tqdm(range(start, count), title, count, initial=start, mininterval=2, disable=is_quiet)
        history = []
        for index in self._progress_bar:
            history.append(run_iteration(index))
            self.completed_count = index + 1
            if self.completed_count % interval == 0 or self.completed_count == count:
                yield {name: float(np.mean([metrics[name] for metrics in history])) for name in history[0]}
                history.clear()

    def save(self, metrics: Metrics, **totals: float) -> None:
        """Appends a point to the curve and writes the state file. The progress bar shows `metrics`, not `totals`."""
        self.curve.append({self._counter_key: self.completed_count, **totals, **metrics})
        self._progress_bar.set_postfix(metrics)
        tensors = {f"model/{name}": value for name, value in self._model.state_dict().items()}
        for optimizer_index, optimizer in enumerate(self._optimizers):
            for parameter_index, state in optimizer.state_dict()["state"].items():
                tensors |= {f"{optimizer_index}/{parameter_index}/{name}": value for name, value in state.items()}
        save_tensors(self._state_path, tensors, {"curve": json.dumps(self.curve)})

    def _restore(self) -> Curve:
        curve = read_curve(self._state_path)
        weights = {}
        states: list[dict[int, dict]] = [{} for _ in self._optimizers]
        for key, value in load_file(self._state_path).items():
            owner, *parts = key.split("/")
            if owner == "model":
                weights[parts[0]] = value
            else:
                states[int(owner)].setdefault(int(parts[0]), {})[parts[1]] = value
        self._model.load_state_dict(weights)
        for optimizer, state in zip(self._optimizers, states, strict=True):
            optimizer.load_state_dict({**optimizer.state_dict(), "state": state})
        return curve
