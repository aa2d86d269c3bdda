"""Embeds an observation as one vector, or as one vector for each region of the view."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from memory_nav.core.task_spec import TaskSpec
from memory_nav.memory.networks.config import NetworkConfig

_CHANNELS = 32
_VECTOR_REGIONS = (1, 4)


def _deduplicate_images(images: Tensor) -> tuple[Tensor, Tensor]:
    """Returns the unique images, and each image's index among them."""
    index_by_content: dict[bytes, int] = {}
    indices = [index_by_content.setdefault(image.tobytes(), len(index_by_content)) for image in images.cpu().numpy()]
    return images[np.unique(indices, return_index=True)[1]], torch.tensor(indices, device=images.device)


class Regions(nn.Module):
    """(steps, batch, *view) -> (steps, batch, regions, channels). A vector's regions are learned."""

    def __init__(self, spec: TaskSpec, config: NetworkConfig) -> None:
        super().__init__()
        self._has_images = spec.has_images
        if spec.has_images:
            self.grid = (spec.view[0] // 4, spec.view[1] // 4)
            self.channels = _CHANNELS
            stem = nn.Conv2d(3, _CHANNELS // 2, 4, 2, 1)
            self.layers = nn.Sequential(stem, nn.ReLU(), nn.Conv2d(_CHANNELS // 2, _CHANNELS, 4, 2, 1), nn.ReLU())
        else:
            self.grid = _VECTOR_REGIONS
            self.channels = config.width // 2
            activation = nn.Identity() if config.linear_embedding else nn.ReLU()
            self.layers = nn.Sequential(nn.Linear(spec.view[0], math.prod(self.grid) * self.channels), activation)
        self.count = math.prod(self.grid)

    def forward(self, views: Tensor, projection: nn.Module | None = None) -> Tensor:
        """`projection`, if any, is applied to each view's flattened regions."""
        dtype = next(self.parameters()).dtype
        inputs = views.flatten(0, 1)
        indices = None
        if self._has_images:
            inputs, indices = _deduplicate_images(inputs)  # a grid world repeats a few images many times
            regions = self.layers(inputs.permute(0, 3, 1, 2).to(dtype) / 64 - 2).flatten(2).transpose(1, 2)
        else:
            regions = self.layers(inputs.to(dtype)).unflatten(1, (self.count, -1))
        result = projection(regions.flatten(1)) if projection else regions
        return (result if indices is None else result.index_select(0, indices)).unflatten(0, views.shape[:2])


class Embedding(nn.Module):
    def __init__(self, spec: TaskSpec, config: NetworkConfig) -> None:
        super().__init__()
        self.regions = Regions(spec, config)
        self.from_view = nn.Linear(self.regions.count * self.regions.channels, config.width)
        self.from_facts = nn.Linear(spec.facts, config.width, bias=False) if spec.facts else None
        self._linear = config.linear_embedding

    def forward(self, views: Tensor, aux_features: Tensor) -> Tensor:
        """(steps, batch, *view), (steps, batch, spec.facts) -> (steps, batch, width)."""
        embedded = self.regions(views, self.from_view)
        if self.from_facts:
            embedded = embedded + self.from_facts(aux_features)
        return embedded if self._linear else embedded.relu()
