"""The two pretrained backbones: a frozen vision transformer, and a CNN whose module names are those of timm."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from memory_nav.core.lens_view import LENS_HEIGHT, LENS_WIDTH

TOKEN_WIDTH = 384
TOKEN_GRID = (12, 18)  # rows and columns of patches
TAPPED_BLOCKS = (4, 8, 11)
_PATCH_SIZE = 14
_PRETRAINED_GRID_SIDE = 37
_HEAD_COUNT = 6
_IMAGENET_MEAN = (123.7, 116.3, 103.5)
_IMAGENET_STD = 57.6
# For each stage of MobileNetV3-Large down to stride 16, each block's
# (kernel size, expanded channels, output channels, squeeze-and-excitation channels).
_MOBILE_STAGES = (
    ((3, 16, 16, 0),),
    ((3, 64, 24, 0), (3, 72, 24, 0)),
    ((5, 72, 40, 24), (5, 120, 40, 32), (5, 120, 40, 32)),
    ((3, 240, 80, 0), (3, 200, 80, 0), (3, 184, 80, 0), (3, 184, 80, 0)),
    ((3, 480, 112, 120), (3, 672, 112, 168)),
)


class ImageNormalization(nn.Module):
    """From RGB (batch, height, width, 3), 0 to 255, to the (batch, 3, height, width) that the backbones expect."""

    mean: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.tensor(_IMAGENET_MEAN), persistent=False)

    def forward(self, views: Tensor) -> Tensor:
        return ((views.to(self.mean.dtype) - self.mean) / _IMAGENET_STD).permute(0, 3, 1, 2)


class _TransformerBlock(nn.Module):
    """Layer scale is folded into the two output projections."""

    def __init__(self) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(TOKEN_WIDTH, 1e-6)
        self.qkv = nn.Linear(TOKEN_WIDTH, 3 * TOKEN_WIDTH)
        self.projection = nn.Linear(TOKEN_WIDTH, TOKEN_WIDTH)
        self.norm2 = nn.LayerNorm(TOKEN_WIDTH, 1e-6)
        self.fc1 = nn.Linear(TOKEN_WIDTH, 4 * TOKEN_WIDTH)
        self.fc2 = nn.Linear(4 * TOKEN_WIDTH, TOKEN_WIDTH)

    def forward(self, tokens: Tensor) -> Tensor:
        query, key, value = self.qkv(self.norm1(tokens)).unflatten(2, (3, _HEAD_COUNT, -1)).permute(2, 0, 3, 1, 4)
        tokens = tokens + self.projection(F.scaled_dot_product_attention(query, key, value).transpose(1, 2).flatten(2))
        return tokens + self.fc2(F.gelu(self.fc1(self.norm2(tokens))))


class DinoBackbone(nn.Module):
    """DINOv2-small (Oquab et al. 2023), frozen, for one input size."""

    def __init__(self, weights: dict[str, Tensor]) -> None:
        """`weights`: the tensors of facebook/dinov2-small."""
        super().__init__()
        self.normalize = ImageNormalization()
        with torch.device("meta"):
            self.embedding = nn.Conv2d(3, TOKEN_WIDTH, _PATCH_SIZE, _PATCH_SIZE)
            self.blocks = nn.ModuleList(_TransformerBlock() for _ in range(TAPPED_BLOCKS[-1] + 1))
        self.load_state_dict(_convert_dino_weights(weights, len(self.blocks)), assign=True)
        class_position, positions = weights["embeddings.position_embeddings"].tensor_split([1], 1)
        grid = positions.unflatten(1, (_PRETRAINED_GRID_SIDE, _PRETRAINED_GRID_SIDE)).permute(0, 3, 1, 2)
        self.positions = nn.Parameter(F.interpolate(grid, TOKEN_GRID, mode="bicubic"))
        self.class_token = nn.Parameter(weights["embeddings.cls_token"] + class_position)
        self.requires_grad_(False)

    def forward(self, views: Tensor) -> Tensor:
        """RGB (batch, LENS_HEIGHT, LENS_WIDTH, 3) -> (batch, *TOKEN_GRID, 3 * TOKEN_WIDTH), standardized by block."""
        assert views.shape[1:3] == (LENS_HEIGHT, LENS_WIDTH)
        image = F.interpolate(self.normalize(views), [side * _PATCH_SIZE for side in TOKEN_GRID], mode="bilinear")
        patches = (self.embedding(image) + self.positions).flatten(2).transpose(1, 2)
        tokens = torch.cat([self.class_token.expand(len(views), -1, -1), patches], 1)
        taps = []
        for index, block in enumerate(self.blocks):
            tokens = block(tokens)
            if index in TAPPED_BLOCKS:
                taps.append(F.layer_norm(tokens[:, 1:], (TOKEN_WIDTH,)))
        return torch.cat(taps, 2).unflatten(1, TOKEN_GRID)


def _convert_dino_weights(weights: dict[str, Tensor], block_count: int) -> dict[str, Tensor]:
    converted = {}
    for field in ("weight", "bias"):
        converted[f"embedding.{field}"] = weights[f"embeddings.patch_embeddings.projection.{field}"]
        for index in range(block_count):
            prefix = f"encoder.layer.{index}."
            block = {name: weights[f"{prefix}{name}.{field}"] for name in ("norm1", "norm2")}
            block["fc1"] = weights[f"{prefix}mlp.fc1.{field}"]
            parts = (weights[f"{prefix}attention.attention.{name}.{field}"] for name in ("query", "key", "value"))
            block["qkv"] = torch.cat(list(parts))
            for name, source, number in (("projection", "attention.output.dense", 1), ("fc2", "mlp.fc2", 2)):
                scale = weights[f"{prefix}layer_scale{number}.lambda1"]
                block[name] = weights[f"{prefix}{source}.{field}"] * (scale[:, None] if field == "weight" else scale)
            converted |= {f"blocks.{index}.{name}.{field}": value for name, value in block.items()}
    return converted


class _SqueezeExcitation(nn.Module):
    def __init__(self, channels: int, squeezed_channels: int) -> None:
        super().__init__()
        self.conv_reduce = nn.Conv2d(channels, squeezed_channels, 1)
        self.conv_expand = nn.Conv2d(squeezed_channels, channels, 1)

    def forward(self, features: Tensor) -> Tensor:
        return features * F.hardsigmoid(self.conv_expand(self.conv_reduce(features.mean((2, 3), True)).relu()))


class _InvertedResidual(nn.Module):
    def __init__(self, in_channels: int, shape: tuple[int, ...], stride: int, activation: nn.Module) -> None:
        super().__init__()
        kernel, expanded, out_channels, squeezed = shape
        depthwise = nn.Conv2d(expanded, expanded, kernel, stride, kernel // 2, groups=expanded, bias=False)
        projection = nn.Conv2d(expanded, out_channels, 1, bias=False)
        convolutions = {"conv_dw": depthwise, "conv_pw": projection}
        if expanded != in_channels:
            expansion = nn.Conv2d(in_channels, expanded, 1, bias=False)
            convolutions = {"conv_pw": expansion, "conv_dw": depthwise, "conv_pwl": projection}
        for number, (name, convolution) in enumerate(convolutions.items(), 1):
            self.add_module(name, convolution)
            self.add_module(f"bn{number}", nn.BatchNorm2d(convolution.out_channels))
            if convolution is not projection:
                self.add_module(f"act{number}", activation)
            if convolution is depthwise and squeezed:
                self.se = _SqueezeExcitation(expanded, squeezed)
        self._has_skip = stride == 1 and in_channels == out_channels

    def forward(self, features: Tensor) -> Tensor:
        output = features
        for layer in self._modules.values():
            output = layer(output)  # type: ignore[misc]
        return output + features if self._has_skip else output


class MobileBackbone(nn.Module):
    """MobileNetV3-Large (Howard et al. 2019), without its stride-32 stage."""

    channels = (24, 40, 112)

    def __init__(self) -> None:
        super().__init__()
        self.conv_stem = nn.Conv2d(3, 16, 3, 2, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(16)
        self.blocks = nn.ModuleList()
        channels = 16
        for stage_index, shapes in enumerate(_MOBILE_STAGES):
            self.blocks.append(stage := nn.Sequential())
            for index, shape in enumerate(shapes):
                stride = 2 if index == 0 and 1 <= stage_index <= 3 else 1
                activation = nn.ReLU(inplace=True) if stage_index < 3 else nn.Hardswish(inplace=True)
                stage.append(_InvertedResidual(channels, shape, stride, activation))
                channels = shape[2]

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Feature maps at strides 4, 8 and 16."""
        fine = self.blocks[1](self.blocks[0](F.hardswish(self.bn1(self.conv_stem(image)))))
        middle = self.blocks[2](fine)
        return fine, middle, self.blocks[4](self.blocks[3](middle))
