"""From a camera's image to its floor boundary, with any of the encoders."""

from functools import lru_cache
from typing import NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor

from memory_nav.core.camera import COLUMN_COUNT, Intrinsics, Rectifier
from memory_nav.core.lens_view import LensView
from memory_nav.models.encoder_selection import RECTIFIED_ENCODER, SelectedEncoder
from memory_nav.perception.fans import FanProjector


class Fan(NamedTuple):
    yaw: float  # radians to the left of the camera's heading
    logits: Tensor  # (BOUNDARY_BIN_COUNT, COLUMN_COUNT)
    visible_columns: Tensor  # (COLUMN_COUNT,): those inside the real camera's field of view


class Boundary(NamedTuple):
    view: np.ndarray  # (VIEW_HEIGHT, VIEW_WIDTH, 3): the rectified RGB image
    fans: list[Fan]  # the central one first
    slope_scale: float  # a true slope over a fan's
    features: Tensor  # (features, COLUMN_COUNT), for the fusion network of a format 1 checkpoint


class BoundaryEstimator(Protocol):
    def __call__(self, rgb: np.ndarray, intrinsics: Intrinsics, pitch_degrees: float) -> Boundary: ...


_get_rectifier = lru_cache(4)(Rectifier)
get_lens_view = lru_cache(4)(LensView)
get_fan_projector = lru_cache(4)(FanProjector)


def encode_view(encoder: SelectedEncoder, view: np.ndarray) -> tuple[Tensor, Tensor]:
    """The logits (bins, columns) and the features of one RGB view."""
    logits, features = encoder.encode(torch.from_numpy(view)[None].to(encoder.device))
    return logits.view(logits.shape[-2:]), features[0]


def create_boundary_estimator(encoder: SelectedEncoder, nominal_pitch_degrees: float) -> BoundaryEstimator:
    """The lens view depends on the nominal pitch alone, so that refining the pitch does not change what is encoded."""
    no_features = torch.empty(0, COLUMN_COUNT, device=encoder.device)

    def estimate_from_lens_view(rgb: np.ndarray, intrinsics: Intrinsics, pitch_degrees: float) -> Boundary:
        lens_view = get_lens_view(intrinsics, nominal_pitch_degrees)
        projector = get_fan_projector(lens_view, pitch_degrees, encoder.device)
        logits = projector(encode_view(encoder, lens_view(rgb))[0])
        fans = list(map(Fan, projector.yaws, logits, projector.visible_columns))
        return Boundary(_get_rectifier(intrinsics, pitch_degrees)(rgb), fans, projector.slope_scale, no_features)

    def estimate_from_rectified_view(rgb: np.ndarray, intrinsics: Intrinsics, pitch_degrees: float) -> Boundary:
        rectify = _get_rectifier(intrinsics, pitch_degrees)
        logits, features = encode_view(encoder, view := rectify(rgb))
        return Boundary(
            view, [Fan(0.0, logits, torch.from_numpy(rectify.visible_columns).to(encoder.device))], 1.0, features
        )

    return estimate_from_rectified_view if encoder.name == RECTIFIED_ENCODER else estimate_from_lens_view
