"""Any Gymnasium environment with discrete actions, as a task."""

from pkgutil import resolve_name
from typing import Any

import gymnasium as gym
import numpy as np
from numpy.random import Generator

from memory_nav.core.errors import UserError
from memory_nav.core.task_spec import NO_LABEL, TaskSpec
from memory_nav.sim.tasks.base import Task, TaskConfig

_MIN_IMAGE_SIZE = 16  # a smaller uint8 array holds symbolic codes, not colors


def _make_env(config: TaskConfig) -> gym.Env:
    try:
        env = gym.make(config.name, disable_env_checker=True)
        for wrapper in config.wrappers:
            env = resolve_name(wrapper)(env)
        return env
    except (gym.error.Error, ImportError, AttributeError, ValueError) as error:
        raise UserError(f"'{config.name}' is not a built-in task, and gymnasium.make failed: {error}") from error


def _is_image(space: gym.Space) -> bool:
    shape = space.shape or ()
    return space.dtype == np.uint8 and len(shape) == 3 and shape[2] == 3 and min(shape[:2]) >= _MIN_IMAGE_SIZE


class GymTaskAdapter(Task):
    """An episode succeeds if it terminates with a positive reward.

    Users' `teacher` classes rely on this protocol: one instance is constructed per episode from the unwrapped
    environment, calling it returns the action, and its optional `hint` attribute is the auxiliary target.
    """

    def __init__(self, config: TaskConfig, split: str, batch_size: int) -> None:
        super().__init__(config, split, batch_size)
        self._envs = [_make_env(config) for _ in range(batch_size)]
        self._space = self._envs[0].observation_space
        actions = self._envs[0].action_space
        if not isinstance(actions, gym.spaces.Discrete):
            raise UserError(f"{config.name} has the action space {actions}; only discrete spaces are supported")
        try:
            shape = self._space.shape if _is_image(self._space) else (gym.spaces.flatdim(self._space),)
            self._expert_class = resolve_name(config.teacher) if config.teacher else None
        except (ValueError, NotImplementedError, ImportError, AttributeError) as error:
            raise UserError(f"cannot use {config.name}; check its wrappers and teacher: {error}") from error
        self.spec = TaskSpec(tuple(shape or ()), 0, int(actions.n))
        self._first_action = int(actions.start)
        self._observations = np.zeros((batch_size, *self.spec.view), np.uint8 if self.spec.has_images else np.float32)
        self._experts: dict[int, Any] = {}

    def _reset_row(self, row: int, rng: Generator) -> None:
        self._store_observation(row, self._envs[row].reset(seed=int(rng.integers(2**63)))[0])
        if self._expert_class:
            self._experts[row] = self._expert_class(self._envs[row].unwrapped)

    def _store_observation(self, row: int, observation: Any) -> None:
        self._observations[row] = observation if self.spec.has_images else gym.spaces.flatten(self._space, observation)

    def _get_views(self) -> np.ndarray:
        return self._observations.copy()

    def step(self, actions: np.ndarray) -> np.ndarray:
        rewards = np.zeros(self.batch_size)
        for row in np.flatnonzero(~self.is_done).tolist():
            observation, reward, terminated, truncated, _ = self._envs[row].step(self._first_action + int(actions[row]))
            self._store_observation(row, observation)
            rewards[row] = reward
            self.success[row] = terminated and float(reward) > 0
            self.is_done[row] = terminated or truncated
            self.is_truncated[row] = not terminated
        return rewards

    def get_expert_actions(self) -> np.ndarray:
        if not self._expert_class:
            raise UserError(f"{self.config.name} has no teacher; set task.teacher, or use dqn or actor_critic")
        return np.array([NO_LABEL if self.is_done[row] else self._experts[row]() for row in range(self.batch_size)])

    def get_auxiliary_targets(self) -> np.ndarray:
        return np.array([getattr(self._experts.get(row), "hint", 0.0) for row in range(self.batch_size)])

    def render_view(self, row: int) -> np.ndarray | str:
        if self.spec.has_images:
            return self._observations[row].copy()
        env: Any = self._envs[row].unwrapped
        env.render_mode = "rgb_array"
        return env.render()
