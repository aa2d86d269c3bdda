"""Trains a policy with any algorithm. Each round collects episodes, stores them and updates the network."""

import time
from contextlib import nullcontext
from pathlib import Path

import numpy as np
import torch
from torch import distributed, nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.tensorboard import SummaryWriter

from memory_nav.core.errors import UserError
from memory_nav.memory.networks.registry import build_network
from memory_nav.sim import seeds
from memory_nav.training.optimizers import create_optimizers, step_optimizers
from memory_nav.training.policies.actor_critic import ActorCritic
from memory_nav.training.policies.algorithm import Algorithm, compute_glimpse_loss
from memory_nav.training.policies.config import RunConfig
from memory_nav.training.policies.dqn import Dqn
from memory_nav.training.policies.environment import TrainingEnvironment
from memory_nav.training.policies.imitation import Dagger, Retrieval, Supervised
from memory_nav.training.policies.replay_buffer import EpisodeBatch, ReplayBuffer
from memory_nav.training.training_loop import Curve, Metrics, TrainingLoop

STATE_NAME = "state.safetensors"
_ALGORITHMS: dict[str, type[Algorithm]] = {
    "dqn": Dqn,
    "actor_critic": ActorCritic,
    "dagger": Dagger,
    "supervised": Supervised,
    "retrieval": Retrieval,
}
_RANDOM_STREAM = 31
_SAVE_COUNT = 20
_WARMUP_UPDATES = 20
_DECAY_FRACTION = 0.5  # the learning rate falls linearly to zero over this last part of the run


class PolicyTrainer:
    """Under torchrun each process collects its own episodes, gradients are averaged, and rank 0 writes the files."""

    def __init__(self, run: RunConfig, environment: TrainingEnvironment, device: torch.device) -> None:
        if run.rule.name not in _ALGORITHMS:
            raise UserError(f"unknown rule '{run.rule.name}': give one of {', '.join(_ALGORITHMS)}")
        self._run = run
        self._environment = environment
        self._device = device
        self.rank = distributed.get_rank() if distributed.is_initialized() else 0
        self.world_size = distributed.get_world_size() if distributed.is_initialized() else 1
        torch.manual_seed(run.seed)
        self.network = build_network(environment.spec, run.network).to(device)
        self._algorithm = _ALGORITHMS[run.rule.name](run.rule, self.network)
        self._model: nn.Module = self.network
        if distributed.is_initialized():
            self._model = DistributedDataParallel(self.network, find_unused_parameters=True)
        self._optimizers = create_optimizers(list(self.network.parameters()), run.rule.weight_decay)
        self._buffer = ReplayBuffer(run.rule.kept, run.task.steps)
        self._unsaved_step_count = 0  # this process's environment steps since the last save

    def train(self, directory: Path) -> Curve:
        """Resumes from the state in `directory`, if there is one. The replay buffer is not saved, and refills."""
        loop = TrainingLoop(self._algorithm, self._optimizers, directory / STATE_NAME, "round")
        step_count, elapsed_s = (loop.curve[-1][name] if loop.curve else 0 for name in ("steps", "seconds"))
        start_time = time.monotonic() - elapsed_s
        round_count = self._run.rule.rounds
        interval = max(round_count // _SAVE_COUNT, 1)
        with nullcontext() if self.rank else SummaryWriter(directory, purge_step=loop.completed_count + 1) as writer:
            for metrics in loop.run(self._run_round, round_count, interval, directory.name, is_quiet=self.rank > 0):
                step_count += self._sum_over_processes(self._unsaved_step_count)
                self._unsaved_step_count = 0
                if writer:
                    metrics |= self._environment.validate(self.network)
                    loop.save(metrics, steps=step_count, seconds=time.monotonic() - start_time)
                    for name, value in metrics.items():
                        writer.add_scalar(name, value, loop.completed_count)
                    writer.flush()
        self.network.eval()
        return loop.curve

    def _run_round(self, round_index: int) -> Metrics:
        config = self._run.rule
        rng = seeds.make_generator("training", _RANDOM_STREAM, self._run.seed, self.rank, round_index)
        torch.manual_seed(int(rng.integers(2**63)))
        episodes, success = self._environment.collect_episodes(self._algorithm, round_index / config.rounds, rng)
        self._buffer.add(episodes)
        self._unsaved_step_count += int(episodes.is_active.sum())
        indices = range(round_index * config.updates, (round_index + 1) * config.updates)
        losses = [self._update(self._buffer.sample(rng, config.batch, self._device), index) for index in indices]
        return {"success": success, "loss": float(np.mean(losses))}

    def _update(self, batch: EpisodeBatch, update_index: int) -> float:
        config = self._run.rule
        self.network.train().zero_grad()
        output, _ = self._model(batch.observations, self.network.initial_state(batch.size))
        loss, returns = self._algorithm.compute_loss(output, batch, update_index)
        if "glimpse_log_chance" in output.traces:
            loss = loss + compute_glimpse_loss(output.traces, returns, batch)
        # DistributedDataParallel waits for every output's gradient, so those that an algorithm ignores get a zero.
        (loss + 0 * (output.value.sum() + output.scores.sum())).backward()
        if not nn.utils.clip_grad_norm_(self.network.parameters(), 1.0).isfinite():
            raise UserError(f"training diverged at learning_rate={config.learning_rate}; lower it and give a new --out")
        remaining_fraction = 1 - update_index / (config.rounds * config.updates)
        scale = min(1, (update_index + 1) / _WARMUP_UPDATES, remaining_fraction / _DECAY_FRACTION)
        step_optimizers(self._optimizers, config.learning_rate * scale)
        return loss.item()

    def _sum_over_processes(self, count: int) -> int:
        total = torch.tensor(count, device=self._device)
        if self.world_size > 1:
            distributed.all_reduce(total)
        return int(total)
