"""The robot's task: goal sequences in generated buildings, with the path follower as the expert."""

import copy
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch.nn.utils.rnn import pad_sequence

from memory_nav.control.policy_features import ROBOT_TASKS, WITH_MAP
from memory_nav.core.errors import UserError
from memory_nav.core.geometry import Pose, Velocity
from memory_nav.core.robot_profile import load_profile
from memory_nav.core.task_spec import NO_LABEL
from memory_nav.evaluation.episode_runner import EpisodeRunner
from memory_nav.evaluation.policies.evaluate import EvaluationConfig
from memory_nav.memory.networks.base import Network
from memory_nav.navigation.config import NavigatorConfig
from memory_nav.navigation.factory import create_stages
from memory_nav.navigation.navigator import Navigator
from memory_nav.sim.ground_truth import GroundTruthMap
from memory_nav.sim.scene import buildings
from memory_nav.sim.simulator import Simulator
from memory_nav.training.policies.algorithm import Algorithm
from memory_nav.training.policies.config import RunConfig
from memory_nav.training.policies.dagger_controller import DaggerController
from memory_nav.training.policies.environment import TrainingEnvironment
from memory_nav.training.policies.raycast_environment import RaycastEnvironment
from memory_nav.training.policies.replay_buffer import EpisodeBatch

_ROBOTS = ("waffle_pi", "waffle_pi", "waffle_pi", "burger", "turtlebot4")
_GOAL_DISTANCE_RANGE_M = (3.0, 12.0)
_MAX_GOAL_COUNT = 30
_REVISIT_PROBABILITY = 0.3


class _RenderedEnvironment:
    """The production Navigator in the rendered simulator, with RaycastEnvironment's interface."""

    def __init__(self, episode: EpisodeRunner) -> None:
        self._episode = episode
        self.base = episode.simulator.base

    def run_to_goal(self, goal: Pose) -> Iterator[Velocity]:
        navigator = self._episode.navigator
        navigator.go_to(self._episode.simulator.to_odom_frame(goal))
        while navigator.status.state.has_goal:
            yield self._episode.step()


class RobotEnvironment(TrainingEnvironment):
    """An episode is a sequence of goals in a new building, some of them revisits. `eval` evaluates the policy."""

    def __init__(self, run: RunConfig) -> None:
        self._run = run
        self.spec = ROBOT_TASKS[run.task.name]

    def check_evaluations(self, evaluations: tuple[EvaluationConfig, ...]) -> None:
        if (rule := self._run.rule.name) not in ("dagger", "supervised") or evaluations:
            expected = f"{self._run.task.name} needs rule dagger or supervised, and no trials (use eval)"
            raise UserError(f"{expected}, got rule '{rule}' and {len(evaluations)} trials")

    def collect_episodes(self, algorithm: Algorithm, progress: float, rng: Generator) -> tuple[EpisodeBatch, float]:
        """Success is the fraction of episodes without a collision."""
        episodes = [self._run_episode(algorithm, progress, rng) for _ in range(self._run.rule.episodes)]
        fields = zip(*(zip(*samples, strict=True) for samples, _ in episodes), strict=True)
        *inputs, actions = ([torch.from_numpy(np.stack(sequence)) for sequence in field] for field in fields)
        labels = pad_sequence([sequence[:-1] for sequence in actions], padding_value=NO_LABEL)
        zeros = torch.zeros(labels.shape)
        transitions = labels.clamp(min=0), zeros, labels != NO_LABEL, zeros.bool()
        no_ages = torch.full((*labels.shape, 2), NO_LABEL)
        batch = EpisodeBatch._make((*map(pad_sequence, inputs), *transitions, labels, no_ages, zeros))
        return batch, float(np.mean([not has_collided for _, has_collided in episodes]))

    def validate(self, network: Network) -> dict[str, float]:
        return {}

    def _run_episode(self, algorithm: Algorithm, progress: float, rng: Generator) -> tuple[list[tuple[Any, ...]], bool]:
        """Returns at least two samples, and whether the robot collided."""
        config = NavigatorConfig(str(rng.choice(_ROBOTS)), device="cpu")
        robot = load_profile(config.robot)
        plan = buildings.generate_building(str(rng.choice(buildings.BUILDING_TYPES)), rng, rng.random() < 0.7)
        truth = GroundTruthMap(plan.rasterize_occupancy(robot.height), robot)
        goals = [truth.sample_pose(rng)]
        network = copy.deepcopy(algorithm.network).cpu().eval()
        controller = DaggerController(network, robot, algorithm.get_expert_fraction(progress), rng)
        environment: _RenderedEnvironment | RaycastEnvironment
        if self.spec == WITH_MAP:
            simulator = Simulator(plan, robot, goals[0], rng)
            navigator = Navigator(create_stages(config)._replace(controller=controller))
            environment = _RenderedEnvironment(EpisodeRunner(simulator, truth, navigator))
        else:
            environment = RaycastEnvironment(plan, robot, goals[0], controller, rng)
        base = environment.base
        samples = controller.samples
        for _ in range(_MAX_GOAL_COUNT):
            if len(goals) > 1 and rng.random() < _REVISIT_PROBABILITY:
                goals.append(goals[rng.integers(len(goals) - 1)])
            else:
                goals.append(truth.sample_goal(rng, base.pose, *_GOAL_DISTANCE_RANGE_M) or truth.sample_pose(rng))
            if any(len(samples) > self._run.task.steps or base.collided for _ in environment.run_to_goal(goals[-1])):
                break
        return (samples, base.collided) if len(samples) > 1 else self._run_episode(algorithm, progress, rng)
