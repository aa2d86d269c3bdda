"""The `large` and `small` encoders. Both map a lens view to a floor boundary for each body height."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from memory_nav.core.lens_view import BODY_HEIGHT_RATIOS
from memory_nav.models.backbones import TAPPED_BLOCKS, TOKEN_WIDTH, DinoBackbone, ImageNormalization, MobileBackbone
from memory_nav.models.layers import ConvBlock, Encoding

_BODY_COUNT = len(BODY_HEIGHT_RATIOS)
_BINS_PER_CELL = 8
_COLUMNS_PER_CELL = 2
_INITIAL_HAZARD_LOGIT = -5.0
_NOISE_FLOOR_GRAY = 8.0


def _compute_softplus(values: Tensor) -> Tensor:
    """ONNX Runtime vectorizes these operators, but not its Softplus."""
    return (values + (magnitudes := values.abs())) / 2 + (1 + (-magnitudes).exp()).log()


class BoundaryDecoder(nn.Module):
    """A feature pyramid that predicts, for each bin, the odds that the floor ends there if it has not ended nearer.

    With these discrete hazard rates, the nearest obstacle wins by construction.
    """

    inverse_temperature: Tensor

    def __init__(self, in_channels: tuple[int, int, int], widths: tuple[int, int, int]) -> None:
        """Both tuples are for the fine, the middle and the coarse level."""
        super().__init__()
        fine, middle, coarse = widths
        self.from_coarse = ConvBlock(in_channels[2], coarse, (1, 1))
        self.summary = nn.Linear(2 * coarse, coarse)
        self.context = nn.Sequential(ConvBlock(coarse, coarse), ConvBlock(coarse, coarse, dilation=2))
        self.to_middle = nn.Conv2d(coarse, in_channels[1], 1)
        self.mix_middle = ConvBlock(in_channels[1], middle)
        self.to_fine = nn.Conv2d(middle, in_channels[0], 1)
        self.mix_fine = ConvBlock(in_channels[0], fine)
        self.hazards = nn.Conv2d(fine, _BINS_PER_CELL * _COLUMNS_PER_CELL * _BODY_COUNT, 1)
        self.below_view = nn.Linear(fine, _COLUMNS_PER_CELL * _BODY_COUNT)
        nn.init.constant_(self.hazards.get_parameter("bias"), _INITIAL_HAZARD_LOGIT)
        self.register_buffer("inverse_temperature", torch.ones(()))  # fitted on validation views

    def keep_body(self, index: int) -> None:
        """Discards the outputs for every other entry of BODY_HEIGHT_RATIOS."""
        for layer in (self.hazards, self.below_view):
            for name, values in list(layer.named_parameters()):
                setattr(layer, name, nn.Parameter(values.chunk(_BODY_COUNT)[index].clone()))

    def forward(self, fine: Tensor, middle: Tensor, coarse: Tensor) -> Encoding:
        coarse = self.from_coarse(coarse)
        # The lowest rows are most likely floor, so their mean features are added to every position.
        summary = self.summary(torch.cat([coarse.mean((2, 3)), coarse[:, :, -2:].mean((2, 3))], 1))
        coarse = coarse + self.context(coarse + summary[..., None, None])
        middle = self.mix_middle(middle + F.interpolate(self.to_middle(coarse), middle.shape[2:], mode="bilinear"))
        fine = self.mix_fine(fine + F.interpolate(self.to_fine(middle), fine.shape[2:], mode="bilinear"))
        cells = self.hazards(fine).reshape(len(fine), -1, _BINS_PER_CELL, _COLUMNS_PER_CELL, *fine.shape[2:])
        odds = cells.permute(0, 1, 4, 2, 5, 3).flatten(4).flatten(2, 3)
        below = self.below_view(fine[:, :, -1].transpose(1, 2)).view(len(fine), fine.shape[3], -1, _COLUMNS_PER_CELL)
        odds = torch.cat([odds, below.transpose(1, 2).flatten(2)[:, :, None]], 2).float()
        # From the bottom up: the log probability that a bin and all nearer ones are floor.
        log_survival = -_compute_softplus(odds[:, :, 1:]).flip(2).cumsum(2).flip(2)
        logits = torch.cat([log_survival[:, :, :1], log_survival + odds[:, :, 1:]], 2)
        return Encoding(logits * self.inverse_temperature, coarse.float())


class LargeHead(nn.Module):
    """The trained part of `large`. A convolutional stem supplies the edges that 14-pixel patches blur."""

    def __init__(self) -> None:
        super().__init__()
        self.normalize = ImageNormalization()
        self.fine = nn.Sequential(ConvBlock(3, 12, stride=2), ConvBlock(12, 32, stride=2))
        self.middle = ConvBlock(32, 64, stride=2)
        self.decoder = BoundaryDecoder((32, 64, len(TAPPED_BLOCKS) * TOKEN_WIDTH), (32, 64, 96))

    def forward(self, views: Tensor, tokens: Tensor) -> Encoding:
        fine = self.fine(self.normalize(views))
        return self.decoder(fine, self.middle(fine), tokens.permute(0, 3, 1, 2))


class LargeEncoder(nn.Module):
    def __init__(self, backbone: DinoBackbone, head: LargeHead) -> None:
        super().__init__()
        self.backbone = backbone
        self.head = head

    def forward(self, views: Tensor) -> Encoding:
        """`views`: (batch, LENS_HEIGHT, LENS_WIDTH, 3), RGB from 0 to 255."""
        return self.head(views, self.backbone(views))


class ContrastNormalization(nn.Module):
    """Like ImageNormalization, but by each view's own statistics, so that a dim or pale room shows its edges too."""

    def forward(self, views: Tensor) -> Tensor:
        # Without the flatten, ONNX Runtime moves the permutation to the end, and broadcasts over only 3 values.
        image = views.permute(0, 3, 1, 2).flatten(2).float()
        centered = image - image.mean(2, keepdim=True)
        normalized = centered / (centered.abs().mean((1, 2), keepdim=True) + _NOISE_FLOOR_GRAY)
        return normalized.view(-1, 3, *views.shape[1:3])


class SmallEncoder(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.normalize = ContrastNormalization()
        self.backbone = MobileBackbone()
        self.decoder = BoundaryDecoder(MobileBackbone.channels, (32, 48, 64))

    def forward(self, views: Tensor) -> Encoding:
        """`views`: (batch, LENS_HEIGHT, LENS_WIDTH, 3), RGB from 0 to 255."""
        return self.decoder(*self.backbone(self.normalize(views).to(self.decoder.inverse_temperature.dtype)))
