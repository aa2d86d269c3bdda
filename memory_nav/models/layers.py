"""What all encoders share."""

import copy
import itertools
from typing import NamedTuple, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

ModuleType = TypeVar("ModuleType", bound=nn.Module)


class Encoding(NamedTuple):
    boundary_logits: Tensor  # (batch, ..., bins, columns): a distribution for each column
    features: Tensor  # (batch, channels, ...)


class ConvBlock(nn.Sequential):
    def __init__(
        self, in_channels: int, out_channels: int, kernel: tuple[int, int] = (3, 3), stride: int = 1, dilation: int = 1
    ) -> None:
        padding = (kernel[0] // 2 * dilation, kernel[1] // 2 * dilation)
        conv = nn.Conv2d(in_channels, out_channels, kernel, stride, padding, dilation, bias=False)
        super().__init__(conv, nn.BatchNorm2d(out_channels), nn.ReLU(inplace=True))


def fuse_batch_norms(model: ModuleType, dtype: torch.dtype = torch.float32) -> ModuleType:
    """A copy for inference, in which each batch norm is folded into the convolution that precedes it."""
    model = copy.deepcopy(model).eval()
    for parent in list(model.modules()):
        for (conv_name, conv), (norm_name, norm) in itertools.pairwise(list(parent.named_children())):
            if isinstance(conv, nn.Conv2d) and isinstance(norm, nn.BatchNorm2d):
                setattr(parent, conv_name, fuse_conv_bn_eval(conv, norm))
                setattr(parent, norm_name, nn.Identity())
    return model.to(dtype=dtype, memory_format=torch.channels_last)  # type: ignore[call-overload]
