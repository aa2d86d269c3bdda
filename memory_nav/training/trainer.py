"""Supervised training of one model, with a plot of its learning curve."""

from collections.abc import Callable
from pathlib import Path

import torch
from matplotlib.figure import Figure
from numpy.random import Generator
from torch import Tensor, nn

from memory_nav.core.file_io import atomic_write
from memory_nav.sim import seeds
from memory_nav.training.optimizers import create_optimizers, step_optimizers
from memory_nav.training.training_loop import Curve, Metrics, TrainingLoop

_WEIGHT_DECAY = 0.03


def fit_model(
    model: nn.Module,
    compute_loss: Callable[[Generator, int], Tensor],
    validate: Callable[[], Metrics],
    stem: Path,
    step_count: int,
    learning_rate: float,
    save_interval: int = 500,
) -> Curve:
    """Trains `model`, keeping its state in `stem`.safetensors and its curves in `stem`.png.

    `compute_loss` takes a generator that is seeded by the step, and the step, so a resumed run gets the same batches.
    """
    parameters = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizers = create_optimizers(parameters, _WEIGHT_DECAY)

    def run_step(step: int) -> Metrics:
        model.train().zero_grad()
        loss = compute_loss(seeds.make_generator("training", 1, step), step)
        loss.backward()
        nn.utils.clip_grad_norm_(parameters, 2.0)
        step_optimizers(optimizers, learning_rate * min(1, (step + 1) / 50, (step_count - step) / (0.7 * step_count)))
        return {"training_loss": loss.item()}

    loop = TrainingLoop(model, optimizers, stem.with_suffix(".safetensors"), "step")
    for metrics in loop.run(run_step, step_count, save_interval, stem.name):
        model.eval()
        with torch.no_grad():
            loop.save(metrics | validate())
        _plot_curve(stem.with_suffix(".png"), loop.curve)
    model.eval()
    return loop.curve


def _plot_curve(path: Path, curve: Curve) -> None:
    names = [name for name in curve[0] if name != "step"]
    figure = Figure((3.2 * len(names), 3), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(names), squeeze=False)[0], names, strict=True):
        axes.plot([point["step"] for point in curve], [point[name] for point in curve])
        axes.set(title=name.replace("_", " "), xlabel="step")
    with atomic_write(path) as temp_path:
        figure.savefig(temp_path)
