"""A learned controller that alternates with an expert, and records the expert's actions."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator

from memory_nav.control.controller import ControlOutput, ControlRequest
from memory_nav.control.learned_controller import LearnedController
from memory_nav.control.path_follower import PathFollower
from memory_nav.control.policy_features import find_nearest_action
from memory_nav.core.robot_profile import RobotProfile
from memory_nav.memory.networks.base import Network

_ACTIONS_PER_TURN = 10  # long enough for the expert or the learner to change the trajectory


class DaggerController(LearnedController):
    def __init__(self, network: Network, robot: RobotProfile, expert_fraction: float, rng: Generator) -> None:
        super().__init__(network, robot)
        self.expert: Callable[[ControlRequest], ControlOutput] = PathFollower(robot).compute_velocity_command
        self.samples: list[tuple[Any, ...]] = []  # the fields of an Observation, then the expert's action
        self._expert_fraction = expert_fraction
        self._rng = rng

    def compute_velocity_command(self, request: ControlRequest) -> ControlOutput:
        if len(self.samples) % _ACTIONS_PER_TURN == 0:
            self._is_expert_turn = self._rng.random() < self._expert_fraction
        learner_command = super().compute_velocity_command(request).command
        expert_output = self.expert(request)
        action = find_nearest_action(expert_output.command, self._robot.limits)
        self.samples.append((*(part.astype(np.float32) for part in self.last_inputs), action))
        return expert_output if self._is_expert_turn else expert_output._replace(command=learner_command)
