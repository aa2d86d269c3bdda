"""Imitation learning: DAgger, behavior cloning, and MemNN's supervised retrieval."""

import torch
from torch import Tensor
from torch.nn import functional as F

from memory_nav.core.errors import UserError
from memory_nav.core.task_spec import NO_LABEL
from memory_nav.memory.networks.base import Output
from memory_nav.training.policies.algorithm import Algorithm, LossOutput, compute_lambda_returns
from memory_nav.training.policies.replay_buffer import EpisodeBatch

_MARGIN = 1.0
_AUXILIARY_WEIGHT = 0.2


def compute_ranking_loss(scores: Tensor, labels: Tensor) -> Tensor:
    """The multi-class hinge loss of `scores` (..., classes) for `labels` (...). It is 0 at NO_LABEL."""
    one_hot = F.one_hot(labels.clamp(min=0), scores.shape[-1])
    violations = (_MARGIN + scores - (scores * one_hot).sum(-1, keepdim=True)).relu()
    return (violations * (1 - one_hot)).sum(-1) * (labels != NO_LABEL)


class Dagger(Algorithm):
    """The expert labels every step, while control shifts to the learner (Ross et al. 2011)."""

    needs_expert = True

    def get_expert_fraction(self, progress: float) -> float:
        return self._compute_decay(progress)

    def compute_loss(self, output: Output, batch: EpisodeBatch, update_index: int) -> LossOutput:
        losses = self._compute_step_losses(output, batch) * batch.is_active
        label_count = (batch.is_active & (batch.expert_actions != NO_LABEL)).sum().clamp(min=1)
        returns = compute_lambda_returns(batch, -losses, torch.zeros_like(output.value), self.config.discount, 1.0)
        # A cue may decide only one action in a hundred, so the otherwise unused value head predicts it at every step.
        targets = batch.auxiliary_targets
        auxiliary_loss = batch.compute_masked_mean((output.value[:-1] - targets).square() * targets.abs())
        return LossOutput(losses.sum() / label_count + _AUXILIARY_WEIGHT * auxiliary_loss, returns)

    def _compute_step_losses(self, output: Output, batch: EpisodeBatch) -> Tensor:
        scores = output.scores[:-1].transpose(1, 2)
        return F.cross_entropy(scores, batch.expert_actions, ignore_index=NO_LABEL, reduction="none")


class Supervised(Dagger):
    """For tasks whose observations do not depend on the actions, so that the learner never needs to act."""

    def get_expert_fraction(self, progress: float) -> float:
        return 1.0


class Retrieval(Supervised):
    """A margin ranking loss on each memory lookup and on the answer (Weston et al. 2014)."""

    def _compute_step_losses(self, output: Output, batch: EpisodeBatch) -> Tensor:
        scores = output.traces.get("retrieval_scores")
        if scores is None or (batch.supporting_ages == NO_LABEL).all():
            raise UserError("rule 'retrieval' needs the memnn network, and a task that labels the supporting facts")
        ages_in_window = batch.supporting_ages.masked_fill(batch.supporting_ages >= scores.shape[-1], NO_LABEL)
        lookup_losses = compute_ranking_loss(scores[:-1], ages_in_window).sum(2)
        return lookup_losses + compute_ranking_loss(output.scores[:-1], batch.expert_actions)
