"""The built-in tasks as single and vectorized Gymnasium environments."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.spaces import Box
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from memory_nav.sim.tasks.base import TaskConfig
from memory_nav.sim.tasks.registry import make_task

Arrays = dict[str, np.ndarray]
_BOUND = 1000  # on the magnitude of non-image observations


class TaskVectorEnv(VectorEnv):
    """A finished episode resets at the next step. `info` holds the expert action ("teacher") and "success"."""

    metadata = {"autoreset_mode": AutoresetMode.NEXT_STEP}  # noqa: RUF012

    def __init__(self, num_envs: int, name: str, steps: int, sizes: tuple[int, ...], split: str = "training") -> None:
        self.task = make_task(TaskConfig(name, steps, tuple(sizes)), split, num_envs)
        self.num_envs = num_envs
        spec = self.task.spec
        shapes = {"view": spec.view, "facts": (spec.facts,), "place": (2,)}
        spaces: dict[str, Any] = {key: Box(-_BOUND, _BOUND, shape) for key, shape in shapes.items() if shape[0]}
        if spec.has_images:
            spaces["view"] = Box(0, 255, spec.view, np.uint8)
        self.single_observation_space = gym.spaces.Dict(spaces)
        self.single_action_space = gym.spaces.Discrete(spec.actions)
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self._keys = list(spaces)
        self._step_counts = np.zeros(num_envs, np.int64)

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Arrays, Arrays]:
        super().reset(seed=seed)
        self._reset_rows(self.task.rows)
        return self._observe(), self._get_info()

    def step(self, actions: np.ndarray) -> tuple[Arrays, np.ndarray, np.ndarray, np.ndarray, Arrays]:
        task = self.task
        needs_reset = task.is_done | (self._step_counts >= task.config.steps)
        rewards = task.step(np.asarray(actions)) * ~needs_reset
        self._step_counts += 1
        self._reset_rows(np.flatnonzero(needs_reset))
        truncated = ~task.is_done & (self._step_counts >= task.config.steps)
        return self._observe(), rewards, task.is_done.copy(), truncated, self._get_info()

    def _reset_rows(self, rows: np.ndarray) -> None:
        self.task.reset_rows(rows, self.np_random)
        self._step_counts[rows] = 0

    def _observe(self) -> Arrays:
        view, features, position = self.task.observe()
        arrays = {"view": view, "facts": features, "place": position}
        return {key: arrays[key] for key in self._keys}

    def _get_info(self) -> Arrays:
        return {"teacher": self.task.get_expert_actions(), "success": self.task.success.copy()}


def _get_first_row(arrays: Arrays) -> dict[str, Any]:
    return {key: value[0] for key, value in arrays.items()}


class TaskEnv(gym.Env):
    def __init__(self, **task_kwargs: Any) -> None:
        self._vector_env = TaskVectorEnv(1, **task_kwargs)
        self.observation_space = self._vector_env.single_observation_space
        self.action_space = self._vector_env.single_action_space

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Arrays, dict[str, Any]]:
        super().reset(seed=seed)
        self._vector_env.np_random = self.np_random
        observation, info = self._vector_env.reset()
        return _get_first_row(observation), _get_first_row(info)

    def step(self, action: int) -> tuple[Arrays, float, bool, bool, dict[str, Any]]:
        observation, reward, terminated, truncated, info = self._vector_env.step(np.array([action]))
        return _get_first_row(observation), reward.item(), terminated.item(), truncated.item(), _get_first_row(info)
