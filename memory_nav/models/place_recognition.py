"""The network that computes a view's descriptor, and the relative pose of two views of one location.

Its only input is the thumbnail, which the map stores. So a map's keys can be recomputed when these weights change.
"""

from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from memory_nav.core.camera import THUMBNAIL_SHAPE
from memory_nav.core.config_loader import check_ranges
from memory_nav.models.layers import ConvBlock

KEY_WIDTH = 64
STRIP_COUNT = THUMBNAIL_SHAPE[1] // 4
_HEAD_COUNT = 4
_OFFSET_SCALE = (0.5, 0.5, 0.3)  # meters, meters, radians


@dataclass(frozen=True)
class PlaceRecognitionConfig:
    width: int = 32
    layers: int = 3

    def __post_init__(self) -> None:
        check_ranges(self, width=(2, 64), layers=(1, 8))


class PlaceDescriptor(NamedTuple):
    key: Tensor  # (batch, KEY_WIDTH), unit length
    strips: Tensor  # (batch, STRIP_COUNT, features): the view's vertical strips, from the left


class Comparison(NamedTuple):
    logit: Tensor  # (batch,): that the two show one location, and are not just similar
    offset: Tensor  # (batch, 3): the second camera's pose in the frame of the first, in meters and radians
    offset_error: Tensor  # (batch, 3): the expected absolute error of `offset`


def make_thumbnail(view: np.ndarray) -> np.ndarray:
    return cv2.resize(view, THUMBNAIL_SHAPE[1::-1], interpolation=cv2.INTER_AREA)


def _make_attention_layer(features: int) -> nn.Module:
    return nn.TransformerEncoderLayer(features, _HEAD_COUNT, 2 * features, 0.0, batch_first=True, norm_first=True)


class PlaceRecognitionNet(nn.Module):
    def __init__(self, config: PlaceRecognitionConfig) -> None:
        super().__init__()
        self.config = config
        width = config.width
        features = 4 * width
        self.half_scale = nn.Sequential(ConvBlock(6, width, (5, 5), stride=2), ConvBlock(width, 3 * width // 2))
        self.quarter_scale = ConvBlock(3 * width // 2, 3 * width, stride=2)
        self.context = nn.ModuleList(ConvBlock(3 * width, 3 * width) for _ in range(2))
        self.to_strips = nn.Linear(3 * width * THUMBNAIL_SHAPE[0] // 4, features)
        self.position = nn.Parameter(0.2 * torch.randn(STRIP_COUNT, features))
        self.across = nn.Sequential(_make_attention_layer(features), nn.LayerNorm(features))
        self.to_key = nn.Sequential(
            nn.Linear(2 * features, 2 * features), nn.ReLU(), nn.Linear(2 * features, KEY_WIDTH)
        )
        self.to_log_range = nn.Linear(features, 1)  # an auxiliary training task, so that strips encode geometry
        self.to_signature = nn.Linear(features, features // 2)
        self.from_likeness = nn.Linear(STRIP_COUNT + 1, features)
        self.side_and_position = nn.Parameter(0.2 * torch.randn(2 * STRIP_COUNT, features))
        self.between = nn.Sequential(
            *(_make_attention_layer(features) for _ in range(config.layers)), nn.LayerNorm(features)
        )
        self.to_verdict = nn.Sequential(nn.Linear(2 * features, features), nn.ReLU(), nn.Linear(features, 7))

    def compute_descriptor(self, thumbnails: Tensor) -> PlaceDescriptor:
        """`thumbnails`: (batch, *THUMBNAIL_SHAPE), RGB from 0 to 255."""
        image = thumbnails.permute(0, 3, 1, 2) / 255
        centered = image - image.mean((2, 3), keepdim=True)
        contrast = centered / (centered.abs().mean((1, 2, 3), keepdim=True) + 0.02)
        maps = self.quarter_scale(self.half_scale(torch.cat([4 * image - 2, contrast], 1)))
        for block in self.context:
            maps = maps + block(maps)
        strips = self.across(self.to_strips(maps.permute(0, 3, 1, 2).flatten(2)) + self.position)
        key = self.to_key(torch.cat([strips.mean(1), strips.amax(1)], 1))
        return PlaceDescriptor(F.normalize(key.float(), dim=1), strips)

    def compare(self, first: Tensor, second: Tensor, camera_height: Tensor) -> Comparison:
        """Compares two batches of strips. `camera_height`, (batch,) in meters, gives the offset its scale."""
        signatures = [F.normalize(self.to_signature(strips), dim=2) for strips in (first, second)]
        similarity = 4 * signatures[0] @ signatures[1].transpose(1, 2)
        scale = (camera_height / 0.15).log()[:, None, None].expand(-1, 2 * STRIP_COUNT, 1)
        match_features = torch.cat([torch.cat([similarity, similarity.transpose(1, 2)], 1), scale], 2)
        tokens = self.between(
            torch.cat([first, second], 1) + self.from_likeness(match_features) + self.side_and_position
        )
        output = self.to_verdict(tokens.unflatten(1, (2, STRIP_COUNT)).mean(2).flatten(1)).float()
        offset_scale = output.new_tensor(_OFFSET_SCALE)
        return Comparison(
            output[:, 0], output[:, 1:4] * offset_scale, (F.softplus(output[:, 4:]) + 0.01) * offset_scale
        )
