"""The encoder of a format 1 checkpoint. It reads the rectified view, and gives one boundary for all bodies."""

from __future__ import annotations

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from memory_nav.core.camera import BOUNDARY_BIN_COUNT, FIRST_BOUNDARY_ROW, VIEW_HEIGHT
from memory_nav.core.config_loader import check_ranges
from memory_nav.models.layers import ConvBlock, Encoding

COLUMN_FEATURE_COUNT = 64


@dataclass(frozen=True)
class EncoderConfig:
    width: int = 24

    def __post_init__(self) -> None:
        check_ranges(self, width=(4, 64))


class Trunk(nn.Module):
    """Feature maps at a half, a quarter and an eighth of the view's size."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.channels = (width, 2 * width, 4 * width)
        half, quarter, eighth = self.channels
        self.half_scale = nn.Sequential(ConvBlock(3, half, (5, 5), stride=2), ConvBlock(half, half))
        self.quarter_scale = nn.Sequential(ConvBlock(half, quarter, stride=2), ConvBlock(quarter, quarter))
        self.eighth_scale = nn.Sequential(ConvBlock(quarter, eighth, stride=2), ConvBlock(eighth, eighth))
        self.context = ConvBlock(eighth, eighth, dilation=2)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """`image`: (batch, 3, height, width), RGB from 0 to 1."""
        # Contrast normalization reveals pale walls on pale floors.
        centered = image - image.mean((2, 3), keepdim=True)
        scaled = centered / (centered.abs().mean((1, 2, 3), keepdim=True) + 0.03)
        half = self.half_scale(scaled.to(next(self.parameters()).dtype))
        quarter = self.quarter_scale(half)
        eighth = self.eighth_scale(quarter)
        return half, quarter, eighth + self.context(eighth)


class RectifiedEncoder(nn.Module):
    """A small U-Net locates edges precisely; a head over whole columns selects the floor boundary among them."""

    def __init__(self, config: EncoderConfig) -> None:
        super().__init__()
        self.trunk = Trunk(config.width)
        half, quarter, eighth = self.trunk.channels
        width = config.width
        self.summary = nn.Linear(2 * eighth, eighth)
        self.from_eighth = nn.Conv2d(eighth, quarter, 1)
        self.mix_quarter = ConvBlock(quarter, 2 * width)
        self.from_quarter = nn.Conv2d(2 * width, half, 1)
        self.mix_half = ConvBlock(half, width)
        self.pixel_logits = nn.Conv2d(width, 8, 1)
        self.columns = nn.Sequential(
            ConvBlock(4 * (VIEW_HEIGHT - FIRST_BOUNDARY_ROW) // 2, 96, (1, 3)),
            ConvBlock(96, COLUMN_FEATURE_COUNT, (1, 3), dilation=2),
        )
        self.column_logits = nn.Conv2d(COLUMN_FEATURE_COUNT, BOUNDARY_BIN_COUNT, 1)

    def forward(self, views: Tensor) -> Encoding:
        """`views`: (batch, VIEW_HEIGHT, VIEW_WIDTH, 3), RGB from 0 to 255."""
        half, quarter, eighth = self.trunk(views.permute(0, 3, 1, 2) / 255)
        # The lowest rows are most likely floor, so their mean features are added to every position.
        pooled = torch.cat([eighth.mean((2, 3)), eighth[:, :, -2:].mean((2, 3))], 1)
        conditioned = F.relu(eighth + self.summary(pooled)[..., None, None])
        quarter = self.mix_quarter(quarter + F.interpolate(self.from_eighth(conditioned), scale_factor=2.0))
        quarter = quarter[:, :, FIRST_BOUNDARY_ROW // 4 :]
        half = half[:, :, FIRST_BOUNDARY_ROW // 2 :]
        half = self.mix_half(half + F.interpolate(self.from_quarter(quarter), scale_factor=2.0))
        # Each half-scale row holds four boundary bins, and four features for the column head.
        pixels = self.pixel_logits(half).transpose(1, 2)
        features = self.columns(pixels[:, :, 4:].flatten(1, 2).unsqueeze(2))
        logits = self.column_logits(features).squeeze(2) + F.pad(pixels[:, :, :4].flatten(1, 2), (0, 0, 0, 1))
        return Encoding(logits.float(), features.squeeze(2).float())
