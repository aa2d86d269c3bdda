"""End-to-end Memory Networks (Sukhbaatar et al. 2015): soft attention hops, supervised by the answer alone."""

import torch
from torch import nn

from memory_nav.core.task_spec import TaskSpec
from memory_nav.memory.networks.base import Observation, RecallResult, State
from memory_nav.memory.networks.config import NetworkConfig
from memory_nav.memory.networks.sliding_window import Window, WindowNetwork


class MemN2N(WindowNetwork):
    """Adjacent hops share weights: one hop's values are the next one's keys. The query uses the first table."""

    def __init__(self, spec: TaskSpec, config: NetworkConfig) -> None:
        super().__init__(spec, config, width := config.width)
        self.tables = nn.ModuleList(nn.Linear(width, width, bias=False) for _ in range(config.hops + 1))
        self.age_codes = nn.ParameterList(0.1 * torch.randn(config.ages, width) for _ in self.tables)

    def recall(self, observation: Observation, state: State) -> RecallResult:
        window = Window(state, self.embed(observation.view, observation.facts))
        ages = torch.arange(self.config.window, device=window.frames.device).clamp(max=self.config.ages - 1)
        memories = [table(window.frames) for table in self.tables]
        codes = [table[ages] for table in self.age_codes]
        query = memories[0][:, self.config.window :]
        hop_weights = []
        for hop in range(self.config.hops):
            weights = window.compute_weights(window.compute_scores(query, memories[hop]) + query @ codes[hop].T)
            query = query + window.read_values(weights, memories[hop + 1]) + weights @ codes[hop + 1]
            hop_weights.append(weights.transpose(0, 1))
        return query.transpose(0, 1), {"frames": torch.stack(hop_weights, 2)}, window.state
