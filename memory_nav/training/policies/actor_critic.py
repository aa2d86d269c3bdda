"""Advantage actor-critic, with generalized advantage estimation."""

from torch.distributions import Categorical

from memory_nav.memory.networks.base import Output
from memory_nav.training.policies.algorithm import Algorithm, LossOutput, compute_lambda_returns
from memory_nav.training.policies.replay_buffer import EpisodeBatch


class ActorCritic(Algorithm):
    def compute_loss(self, output: Output, batch: EpisodeBatch, update_index: int) -> LossOutput:
        policy = Categorical(logits=output.scores[:-1])
        returns = compute_lambda_returns(batch, batch.rewards, output.value, self.config.discount, self.config.trace)
        advantages = returns - output.value[:-1]
        actor_loss = -policy.log_prob(batch.actions) * advantages.detach() - self.config.entropy * policy.entropy()
        return LossOutput(batch.compute_masked_mean(actor_loss + 0.5 * advantages.square()), returns)
