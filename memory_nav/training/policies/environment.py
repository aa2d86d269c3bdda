"""Collects a run's episodes, and evaluates its network."""

from dataclasses import replace
from typing import Any

from numpy.random import Generator

from memory_nav.evaluation.policies.evaluate import EvaluationConfig, evaluate_policy
from memory_nav.evaluation.policies.rollout import get_action_selector, run_rollout
from memory_nav.memory.networks.base import Network
from memory_nav.memory.networks.registry import build_network
from memory_nav.sim.tasks.registry import make_task
from memory_nav.training.policies.algorithm import Algorithm
from memory_nav.training.policies.config import RunConfig
from memory_nav.training.policies.replay_buffer import EpisodeBatch, record_rollout


class TrainingEnvironment:
    def __init__(self, run: RunConfig) -> None:
        self._run = run
        self._task = make_task(run.task, "training", run.rule.episodes)
        self.spec = self._task.spec

    def check_evaluations(self, evaluations: tuple[EvaluationConfig, ...]) -> None:
        """Runs one step of each evaluation, so that an invalid one raises UserError before training starts."""
        network = build_network(self.spec, self._run.network)
        for evaluation in evaluations:
            self.evaluate(network, replace(evaluation, episodes=1, steps=1), "validation")

    def collect_episodes(self, algorithm: Algorithm, progress: float, rng: Generator) -> tuple[EpisodeBatch, float]:
        """Returns one round's episodes and their mean success."""
        select_actions = algorithm.get_action_selector(progress)
        steps = run_rollout(self._task, algorithm.network, select_actions, rng, algorithm.get_expert_fraction(progress))
        return record_rollout(self._task, steps, algorithm.needs_expert), float(self._task.success.mean())

    def validate(self, network: Network) -> dict[str, float]:
        return {"validation": self.evaluate(network, EvaluationConfig("", 100), "validation")["success"]}

    def evaluate(self, network: Network, evaluation: EvaluationConfig, split: str) -> dict[str, Any]:
        return evaluate_policy(network, get_action_selector(self._run.rule.name), self._run.task, evaluation, split)
