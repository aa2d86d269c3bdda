"""An experiment's YAML: a task, a network, the algorithms that may train it, and its evaluations."""

from dataclasses import dataclass

from memory_nav.core.config_loader import check_ranges
from memory_nav.core.errors import UserError
from memory_nav.evaluation.policies.evaluate import EvaluationConfig
from memory_nav.memory.networks.config import NetworkConfig
from memory_nav.sim.tasks.base import TaskConfig


@dataclass(frozen=True)
class AlgorithmConfig:
    name: str
    rounds: int
    episodes: int = 32  # collected per round and process
    updates: int = 1  # per round
    batch: int = 32  # episodes per update
    kept: int = 32  # the replay buffer's capacity, in episodes
    learning_rate: float = 3e-3
    weight_decay: float = 0.01
    discount: float = 0.95
    trace: float = 0.8  # the lambda of the returns; 0 gives one-step targets
    entropy: float = 0.01  # the weight of actor-critic's entropy bonus
    target_every: int = 50  # updates between copies to DQN's target network
    fade: float = 0.5  # the fraction of the run over which DQN's epsilon or DAgger's beta decays; 0 disables decay

    def __post_init__(self) -> None:
        check_ranges(self, rounds=(1, 10**8), episodes=(1, 4096), updates=(1, 10_000), kept=(self.episodes, 10**5))
        check_ranges(self, batch=(1, self.kept), learning_rate=(1e-7, 1), weight_decay=(0, 10), target_every=(1, 10**6))
        check_ranges(self, discount=(0, 1), trace=(0, 1), entropy=(0, 10), fade=(0, 1))
        if self.name == "actor_critic" and (self.kept, self.updates) != (self.episodes, 1):
            expected = f"kept={self.episodes} (episodes) and updates=1"
            raise ValueError(f"actor_critic is on-policy and needs {expected}, got {self.kept} and {self.updates}")


@dataclass(frozen=True)
class ExperimentConfig:
    task: TaskConfig
    network: NetworkConfig
    rules: tuple[AlgorithmConfig, ...]  # the first is the default
    trials: tuple[EvaluationConfig, ...] = ()

    def get_algorithm(self, name: str | None) -> AlgorithmConfig:
        for algorithm in self.rules:
            if name in (None, algorithm.name):
                return algorithm
        names = ", ".join(algorithm.name for algorithm in self.rules) or "none"
        raise UserError(f"--rule must be one of the file's rules ({names}), got {name!r}")


@dataclass(frozen=True)
class RunConfig:
    task: TaskConfig
    network: NetworkConfig
    rule: AlgorithmConfig
    seed: int
