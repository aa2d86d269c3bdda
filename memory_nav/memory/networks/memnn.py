"""Memory Networks (Weston et al. 2014): two hard lookups, supervised by labels of the supporting memories."""

import torch
from torch import nn
from torch.nn import functional as F

from memory_nav.core.task_spec import TaskSpec
from memory_nav.memory.networks.base import Observation, RecallResult, State
from memory_nav.memory.networks.config import NetworkConfig
from memory_nav.memory.networks.sliding_window import Window, WindowNetwork

_HOP_COUNT = 2


class MemNN(WindowNetwork):
    """In the paper's terms, I is the embedding, G the window, O the lookups, and R the output head."""

    def __init__(self, spec: TaskSpec, config: NetworkConfig) -> None:
        super().__init__(spec, config, (1 + _HOP_COUNT) * (width := config.width))
        self.to_keys = nn.Linear(width, width, bias=False)
        self.to_queries = nn.ModuleList(nn.Linear((1 + hop) * width, width, bias=False) for hop in range(_HOP_COUNT))
        # Scores a memory's age relative to the one retrieved before, instead of the paper's pairwise comparisons.
        self.to_age_scores = nn.ModuleList(nn.Linear(width, 2 * config.ages + 1, bias=False) for _ in self.to_queries)

    def recall(self, observation: Observation, state: State) -> RecallResult:
        embedded = self.embed(observation.view, observation.facts)
        window = Window(state, embedded)
        features = embedded.transpose(0, 1)
        keys = self.to_keys(window.frames)
        ages = torch.arange(self.config.window, device=features.device)
        retrieved_ages = ages.new_zeros(features.shape[:2])
        hop_scores = []
        hop_weights = []
        for to_query, to_age_scores in zip(self.to_queries, self.to_age_scores, strict=True):
            query = to_query(features)
            age_bins = (ages - retrieved_ages[..., None]).clamp(-self.config.ages, self.config.ages) + self.config.ages
            scores = window.compute_scores(query, keys) + to_age_scores(query).gather(2, age_bins)
            retrieved_ages = scores.argmax(2)
            weights = F.one_hot(retrieved_ages, len(ages)) * window.filled
            features = torch.cat([features, window.read_values(weights, window.frames)], 2)
            hop_scores.append(scores.transpose(0, 1))
            hop_weights.append(weights.transpose(0, 1))
        traces = {"frames": torch.stack(hop_weights, 2), "retrieval_scores": torch.stack(hop_scores, 2)}
        return features.transpose(0, 1), traces, window.state
