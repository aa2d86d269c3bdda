"""The loss, the metrics and the augmentation that the encoders' training stages share.

Logits are (batch, bodies, bins, columns). Labels are (batch, bodies, columns), in bins, and NaN is ignored.
"""

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from memory_nav.perception.floor_boundary import decode_boundary
from memory_nav.training.training_loop import Metrics

_CDF_WEIGHT = 0.12
_THIN_WINDOW = 13  # columns
_NEAR_BINS = 4  # two rows of the view
MISS_TOLERANCE_BINS = 16
_CALIBRATION_BIN_COUNT = 10


def make_target(labels: Tensor, bin_count: int) -> Tensor:
    """Each label as a distribution over its two nearest bins."""
    bins = torch.arange(bin_count, device=labels.device)[:, None]
    return (1 - (bins - labels.nan_to_num(-2).unsqueeze(-2)).abs()).clamp(min=0)


def compute_boundary_loss(log_probabilities: Tensor, labels: Tensor, target: Tensor | None = None) -> Tensor:
    """Cross-entropy plus the squared distance between the CDFs, which alone penalizes a large error more.

    A `target` distribution replaces that of `labels`.
    """
    target = make_target(labels, log_probabilities.shape[2]) if target is None else target
    cross_entropy = -(target * log_probabilities).sum(2)
    cdf_distance = (log_probabilities.clamp(min=-20).exp() - target).cumsum(2).square().sum(2)
    # A column much nearer than its neighbors is a furniture leg: rare in the data, and a common cause of collisions.
    bins = labels.nan_to_num()
    opened = F.max_pool1d(-F.max_pool1d(-bins, _THIN_WINDOW, 1, _THIN_WINDOW // 2), _THIN_WINDOW, 1, _THIN_WINDOW // 2)
    weights = labels.isfinite() * (1 + (bins - opened > _NEAR_BINS).float())
    return (weights * (cross_entropy + _CDF_WEIGHT * cdf_distance)).mean()


def compute_boundary_metrics(logits: Tensor, labels: Tensor) -> Metrics:
    """Fractions of the labeled columns, and the expected calibration error of the confidence."""
    is_labeled = labels.isfinite()
    bins, confidence = (values[is_labeled] for values in decode_boundary(logits))
    errors = bins - labels[is_labeled]
    is_peak_correct = (logits.argmax(2) - labels)[is_labeled].abs() <= 2.5
    groups = (confidence * _CALIBRATION_BIN_COUNT).long()
    gaps = confidence.new_zeros(_CALIBRATION_BIN_COUNT + 1).index_add(0, groups, confidence - is_peak_correct.float())
    return {
        "within_2_rows": (errors.abs() < _NEAR_BINS).float().mean().item(),
        "missed": (errors < -MISS_TOLERANCE_BINS).float().mean().item(),
        "false": (errors > MISS_TOLERANCE_BINS).float().mean().item(),
        "calibration_error": gaps.abs().sum().item() / len(errors),
    }


def fit_inverse_temperature(logits: Tensor, labels: Tensor) -> float:
    """The factor on `logits` with the lowest cross-entropy."""
    target = make_target(labels, logits.shape[2])
    return min(
        np.linspace(0.7, 1.3, 13).tolist(), key=lambda factor: -(target * (factor * logits).log_softmax(2)).sum().item()
    )


def to_tensors(samples: np.ndarray, device: torch.device) -> tuple[Tensor, Tensor]:
    """The views and the labels of SAMPLE_DTYPE records."""
    return torch.from_numpy(samples["view"].copy()).to(device), torch.from_numpy(samples["bins"].copy()).to(device)


def mirror_alternate_views(views: Tensor, labels: Tensor) -> None:
    """In place."""
    views[::2] = views[::2].flip(2)
    labels[::2] = labels[::2].flip(2)


def augment_views(views: Tensor, rng: Generator) -> Tensor:
    """Randomizes the color, gamma, sharpness and noise of each view (batch, height, width, 3), but moves no edge."""
    count = len(views)
    permutations = np.eye(3)[rng.permuted(np.tile(np.arange(3), (count, 1)), axis=1)]
    permutations[rng.random(count) < 0.6] = np.eye(3)
    saturation = rng.uniform(0.2, 1.6, (count, 1, 1))
    mixing = (saturation * permutations + (1 - saturation) / 3) * np.exp(rng.normal(0, 0.1, (count, 1, 3)))
    image = views.flatten(1, 2) / 255

    def draw(low: float, high: float) -> Tensor:
        return image.new_tensor(rng.uniform(low, high, (count, 1, 1, 1)))

    image = (image @ image.new_tensor(mixing)).view(views.shape).clamp(1e-3, 1) ** draw(-0.35, 0.35).exp()
    blurred = image.clone()
    blurred[:, 1:-1, 1:-1] = (image[:, :-2, 1:-1] + image[:, 2:, 1:-1] + image[:, 1:-1, :-2] + image[:, 1:-1, 2:]) / 4
    noise = image.new_tensor(rng.standard_normal(views.shape[1:], np.float32))
    return (255 * torch.lerp(image, blurred, draw(-0.6, 0.6)).addcmul(noise, draw(-0.02, 0.03).relu())).clamp(0, 255)
