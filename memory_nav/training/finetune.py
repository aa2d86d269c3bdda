"""`train --from-bag`: adapts `small` to one building, with `large` as its teacher."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from memory_nav.bags.recording import open_recording
from memory_nav.core.errors import UserError
from memory_nav.core.file_io import open_temp_directory, write_json
from memory_nav.core.lens_view import select_body_index
from memory_nav.core.output_paths import check_json_output_path, check_output_path
from memory_nav.core.robot_profile import load_profile
from memory_nav.models.backbones import DinoBackbone
from memory_nav.models.checkpoint import NavigatorModels, save_checkpoint
from memory_nav.models.encoder_selection import load_models
from memory_nav.models.inference import choose_device
from memory_nav.models.lens_encoders import LargeEncoder, SmallEncoder
from memory_nav.models.pretrained import DINO, load_pretrained
from memory_nav.navigation.config import NavigatorConfig
from memory_nav.replay.reference_labels import RangeErrorAccumulator, compute_fraction
from memory_nav.training.boundary_loss import (
    MISS_TOLERANCE_BINS,
    augment_views,
    compute_boundary_loss,
    mirror_alternate_views,
    to_tensors,
)
from memory_nav.training.datasets.bag_dataset import extract_bag_samples, label_samples, predict_bins
from memory_nav.training.datasets.shards import ViewDataset
from memory_nav.training.trainer import fit_model

ErrorRates = dict[str, float | None]
_MIN_VIEW_COUNT = 200
_HELD_OUT_FRACTION = 0.2  # the end of the recording
_GAP_VIEW_COUNT = 25  # unused views between the training views and the held-out views
_BATCH_SIZE = 8  # recorded views; each batch has as many simulated views too
_LEARNING_RATE = 8e-4
_STEPS_PER_PLAN = 10
_MAX_DEPTH_ERROR_FRACTION = 0.25
_MIN_RELATIVE_GAIN = 0.1
_MIN_ABSOLUTE_GAIN = 0.005
_MAX_MISS_RATE_INCREASE = 0.01  # the largest allowed increase of a miss rate


def finetune_encoder(
    bag: Path, topics: dict[str, str], config: NavigatorConfig, directory: Path, step_count: int, worker_count: int
) -> dict[str, Any]:
    """Writes and returns `directory`/result.json. Writes navigator.safetensors only if the new weights are better."""
    weights_path = directory / "navigator.safetensors"
    check_output_path(weights_path)
    check_json_output_path(directory / "result.json", "before", "after", "not_kept_because")
    torch.manual_seed(0)
    models, _ = load_models(config.checkpoint, "small")
    assert isinstance(models, NavigatorModels)
    robot = load_profile(config.robot)
    with open_recording(bag, topics, robot) as recording:
        views, geometry = extract_bag_samples(recording)
        read_errors = [f"{topic}: {cause}" for topic, cause in recording.unreadable_counts]
        warnings = recording.bag.data_loss_warnings + read_errors
    if len(views) < _MIN_VIEW_COUNT:
        raise UserError(f"the bag has too little motion: {len(views)} distinct views, needs {_MIN_VIEW_COUNT} (8 m)")
    torch.set_num_threads(worker_count)
    directory.mkdir(parents=True, exist_ok=True)
    device = choose_device(config.device)
    teacher = LargeEncoder(DinoBackbone(load_pretrained(DINO, config.backbone)), models.large_head).to(device)
    teacher_bins = predict_bins(teacher, views["view"], "labeling with the large encoder")
    encoder = models.small.to(device)
    split_index = round(len(views) * (1 - _HELD_OUT_FRACTION))
    held_out = views[split_index:]
    body_index = select_body_index(robot.height, robot.camera.height)
    teacher_depths = geometry.to_depths(teacher_bins[split_index:, body_index])

    def compute_error_rates(validation: np.ndarray) -> ErrorRates:
        depths = geometry.to_depths(predict_bins(encoder, held_out["view"])[:, body_index])
        is_missed = predict_bins(encoder, validation["view"]) < validation["bins"] - MISS_TOLERANCE_BINS
        return _compare_depths(depths, teacher_depths, held_out) | {
            "missed_in_simulation": round(float(is_missed.mean()), 4)
        }

    with open_temp_directory() as temp_directory:
        plan_count = min(step_count // _STEPS_PER_PLAN + 1, 1000)
        simulated = ViewDataset(temp_directory, "training", plan_count, worker_count)
        validation = np.concatenate(ViewDataset(temp_directory, "validation", plan_count // 8 + 1, worker_count).shards)
        before = compute_error_rates(validation)
        samples = label_samples(views, teacher_bins, geometry)[: split_index - _GAP_VIEW_COUNT]
        _fit_encoder(encoder, samples, simulated, temp_directory / "tuning", step_count)
    after = compute_error_rates(validation)
    if not (rejection_reason := get_rejection_reason(before, after)):
        check_output_path(weights_path)  # another run may have finished meanwhile
        save_checkpoint(models.cpu(), weights_path)
    result = {"views": len(views), "held_out": len(held_out), "troubles": warnings}
    result |= {"before": before, "after": after, "not_kept_because": rejection_reason}
    write_json(result, directory / "result.json")
    return result


def get_rejection_reason(before: ErrorRates, after: ErrorRates) -> str:
    """Returns why the new weights are rejected, or an empty string if they are accepted."""
    old, new = ({name: value or 0.0 for name, value in rates.items()} for rates in (before, after))
    names = ("driven_floor_blocked", "unlike_large") if before["missed"] is None else ("missed", "false")
    gain = sum(old[name] - new[name] for name in names)
    if not gain > max(_MIN_RELATIVE_GAIN * sum(old[name] for name in names), _MIN_ABSOLUTE_GAIN):
        return "the new ones are not clearly better on the held-out stretch"
    if new["missed"] > old["missed"] + _MAX_MISS_RATE_INCREASE:
        return "the new ones miss more obstacles on the held-out stretch"
    if new["missed_in_simulation"] > old["missed_in_simulation"] + _MAX_MISS_RATE_INCREASE:
        return "the new ones miss more obstacles in simulated buildings"
    return ""


def _fit_encoder(
    encoder: SmallEncoder, recorded: np.ndarray, simulated: ViewDataset, stem: Path, step_count: int
) -> None:
    encoder.to(memory_format=torch.channels_last)  # type: ignore[call-overload]
    device = encoder.decoder.inverse_temperature.device
    encoder.decoder.inverse_temperature.fill_(1)

    def compute_loss(rng: Generator, _step: int) -> Tensor:
        parts = [recorded[rng.integers(len(recorded), size=_BATCH_SIZE)], simulated.sample(rng, _BATCH_SIZE)]
        views, labels = to_tensors(np.concatenate(parts), device)
        mirror_alternate_views(views, labels)
        return compute_boundary_loss(encoder(augment_views(views, rng)).boundary_logits, labels)

    fit_model(encoder, compute_loss, dict, stem, step_count, _LEARNING_RATE, save_interval=step_count)


def _compare_depths(depths: np.ndarray, teacher_depths: np.ndarray, views: np.ndarray) -> ErrorRates:
    """Depths are (views, columns), and `views` are BAG_SAMPLE_DTYPE records."""
    scan_errors = RangeErrorAccumulator()
    scan_errors.add(depths, views["scanned"], views["solid"])
    metrics = scan_errors.compute_metrics()
    return {
        "missed": metrics["missed"],
        "false": metrics["false"],
        "driven_floor_blocked": compute_fraction(
            (depths < 0.9 * views["driven"]).sum(), int((views["driven"] > 0).sum())
        ),
        "unlike_large": compute_fraction(
            (np.abs(depths / teacher_depths - 1) > _MAX_DEPTH_ERROR_FRACTION).sum(), depths.size
        ),
    }
