"""`watch`: a video of one episode, with the network's attention."""

from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np

from memory_nav.control.policy_features import ROBOT_TASKS
from memory_nav.core.config_loader import parse_config
from memory_nav.core.errors import UserError
from memory_nav.core.output_paths import check_output_path
from memory_nav.core.video import is_video_of_size, open_video
from memory_nav.evaluation.policies.rollout import get_action_selector, run_rollout
from memory_nav.evaluation.scenario import SUITE_BUILDING_TYPES, EpisodeSpec, Scenario
from memory_nav.memory.visualization import HEIGHT, WIDTH, View, render_attention
from memory_nav.navigation.config import NavigatorConfig
from memory_nav.navigation.policy_file import Policy, load_policy
from memory_nav.sim import seeds
from memory_nav.sim.tasks.base import TaskConfig
from memory_nav.sim.tasks.registry import TASKS, make_task

_RANDOM_STREAM = 32
_ROBOT_TIMEOUT_S = 60.0


def _render_task_episode(policy: Policy, config: TaskConfig, seed: int) -> Iterator[np.ndarray]:
    task = make_task(config, "validation", 1)
    if task.spec != policy.network.spec:
        raise UserError(f"task {config.name} has {task.spec}, but the network expects {policy.network.spec}")
    rng = seeds.make_generator("validation", _RANDOM_STREAM, seed)
    views: list[View] = []
    for step in run_rollout(task, policy.network, get_action_selector(policy.rule), rng):
        if step.output:
            views.append(task.render_view(0))
            yield render_attention(views, step.output.traces)
    print(f"{len(views)} steps; success {task.success[0]:.0%}")


def _render_robot_episode(policy_path: Path, seed: int) -> Iterator[np.ndarray]:
    config = NavigatorConfig(checkpoint=str(policy_path), device="cpu")
    scenario = Scenario(EpisodeSpec("goals", "validation", seed, 0, config), SUITE_BUILDING_TYPES)
    episode = scenario.runner
    episode.navigator.go_to(episode.simulator.to_odom_frame(scenario.goal))
    while episode.navigator.status.state.has_goal and episode.simulator.time < _ROBOT_TIMEOUT_S:
        episode.step()
        if (image := episode.navigator.render_attention()) is not None:
            yield image
    print(f"{episode.simulator.time:.0f} s; {episode.navigator.status}")


def write_attention_video(policy_path: Path, config: TaskConfig | None, seed: int, output_path: Path) -> None:
    """If `config` is None, the task is the one that the policy was trained on."""
    check_output_path(output_path, lambda existing: is_video_of_size(existing, (WIDTH, HEIGHT)))
    policy = load_policy(policy_path)
    if config is None:
        config = parse_config(TaskConfig, policy.task, f"policy {policy_path}")
        # Creating an external environment imports modules, and a policy file is untrusted input.
        if config.name not in TASKS | ROBOT_TASKS:
            raise UserError(f"{policy_path} uses the external environment {config.name}; give its YAML as --study")
    is_robot_task = config.name in ROBOT_TASKS
    images = _render_robot_episode(policy_path, seed) if is_robot_task else _render_task_episode(policy, config, seed)
    with open_video(output_path, 10 if is_robot_task else 2, (WIDTH, HEIGHT)) as video:
        for image in images:
            video.write(cv2.cvtColor(image, cv2.COLOR_RGB2BGR))
