import re
from random import Random

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env

from memory_nav.core.errors import UserError
from memory_nav.sim.tasks import grid_task
from memory_nav.sim.tasks.base import TaskConfig
from memory_nav.sim.tasks.corridors import PATTERNS
from memory_nav.sim.tasks.question_answering import generate_logs
from memory_nav.sim.tasks.registry import TASKS, make_task

MINIGRID = TaskConfig(
    "minigrid:MiniGrid-MemoryS13-v0",
    40,
    wrappers=("minigrid.wrappers:ImgObsWrapper",),
    teacher="memory_nav.sim.tasks.minigrid_teacher:MemoryTeacher",
)


def make_reset_task(name, sizes, rng, batch_size=200, split="training"):
    task = make_task(TaskConfig(name, 500, sizes), split, batch_size)
    task.reset_rows(task.rows, rng)
    return task


def run_expert(task, steps=500):
    views = []
    while not task.is_done.all() and len(views) < steps:
        views.append(task.observe().view)
        task.step(task.get_expert_actions().clip(0))
    return np.stack(views, 1)


@pytest.mark.filterwarnings("ignore:.*(unbounded|normaliz|render)")
@pytest.mark.parametrize("name", TASKS)
def test_task_is_valid_as_single_and_vector_gymnasium_env(name):
    check_env(gym.make(f"memory_nav/{name}-v0").unwrapped, skip_render_check=True)
    batch = gym.make_vec(f"memory_nav/{name}-v0", 8, steps=500)
    observation, info = batch.reset(seed=0)
    successes = []
    while len(successes) < 40:
        assert observation in batch.observation_space
        observation, _, terminated, truncated, info = batch.step(info["teacher"].clip(0))
        assert not truncated.any()
        successes += info["success"][terminated].tolist()
    assert successes == pytest.approx([1] * len(successes))


def test_step_limit_truncates_episode():
    env = gym.make("memory_nav/IMaze-v0", steps=2)
    env.reset(seed=0)
    assert [env.step(grid_task.LEFT)[1:4] for _ in range(2)] == [(-0.04, False, False), (-0.04, False, True)]


@pytest.mark.parametrize(("name", "sizes"), [("IMaze", (5, 40)), ("PatternMatching", (3,)), ("GoalSearch", (5, 15))])
def test_expert_succeeds_after_random_actions(name, sizes, rng):
    task = make_reset_task(name, sizes, rng)
    for _ in range(12):
        task.step(rng.integers(3, size=task.batch_size))
    is_active = ~task.is_done
    run_expert(task)
    assert is_active.sum() > 100
    assert task.success[is_active].all()


def test_wrong_goal_gives_reward_of_minus_one(rng):
    task = make_reset_task("IMaze", (2,), rng, 1)
    task.correct_goal[:] = grid_task.RED_GOAL
    task.heading[:] = grid_task.SOUTH
    actions = [*[grid_task.FORWARD] * 3, grid_task.RIGHT, grid_task.FORWARD, grid_task.LEFT]
    rewards = [task.step(np.array([action]))[0] for action in actions]
    assert rewards == pytest.approx([-0.04] * 4 + [-1.04, 0])
    assert (task.is_done[0], task.success[0]) == (True, 0)


@pytest.mark.parametrize("name", ["IMaze", "PatternMatching"])
def test_junction_view_is_independent_of_cue(name, rng):
    task = make_reset_task(name, (3,), rng)
    task.position[:, 0] += 4
    for heading in range(4):
        task.heading[:] = heading
        if heading != grid_task.NORTH or name == "IMaze":
            assert len(np.unique(task.observe().view, axis=0)) == 1


def test_patterns_render_uniquely_and_splits_are_disjoint(rng):
    assert sorted(np.concatenate(list(PATTERNS.values()))) == list(range(512))
    task = make_reset_task("PatternMatching", (3,), rng, 1500, "evaluation")
    task.heading[:] = grid_task.EAST
    east = task.observe().view
    task.heading[:] = grid_task.WEST
    yellow = [(view == grid_task.COLORS[grid_task.YELLOW]).all(3) for view in (east, task.observe().view)]
    assert len(np.unique(east, axis=0)) == len(PATTERNS["evaluation"])
    assert np.array_equal((yellow[0] == yellow[1]).all((1, 2)), task.correct_goal == grid_task.BLUE_GOAL)
    assert np.mean(task.correct_goal == grid_task.BLUE_GOAL) == pytest.approx(0.5, abs=0.05)


def test_goal_search_indicator_is_visible_at_start(rng):
    task = make_reset_task("GoalSearch", (15,), rng)
    yellow = task.observe().view.reshape(task.batch_size, -1, 5)[..., 1].any(1)
    assert np.array_equal(yellow, task.correct_goal == grid_task.RED_GOAL)


def test_answers_are_consistent_with_log_and_supporting_lines():
    logs = generate_logs(Random(0), 24, 2)
    for _ in range(100):
        log = next(logs)
        rooms = {}
        holders = {}
        for text, answer, supports in log:
            words = text.split()
            if words[0] == "where":
                assert answer == rooms[holders.get(words[-2], words[-2])]
                assert log[supports[1]].text.endswith(answer)
                assert words[-2] in log[supports[0]].text
            elif words[1] == "went":
                rooms[words[0]] = words[-1]
            elif words[1] == "took":
                holders[words[-1]] = words[0]
            else:
                rooms[words[-1]] = rooms[holders.pop(words[-1])]
        assert len(set(log[-1].supports)) == 2


def test_copy_success_is_fraction_of_correct_bits(rng):
    task = make_reset_task("Copy", (4,), rng, 3)
    while not task.is_done.all():
        task.step(task.get_expert_actions().clip(0) ^ np.array([0, 1, 63]))
    assert task.success.tolist() == pytest.approx([1, 5 / 6, 0])


def test_minigrid_expert_succeeds(rng):
    pytest.importorskip("minigrid")
    task = make_task(MINIGRID, "training", 20)
    task.reset_rows(task.rows, rng)
    run_expert(task, 40)
    assert task.success.all()


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (TaskConfig("GoalSearch", 9, (6,)), "odd sizes from 5 to 31"),
        (TaskConfig("IMaze", 9), "sizes from 2"),
        (TaskConfig("Imaze", 9), "not a built-in task"),
        (TaskConfig("Pendulum-v1", 9), "only discrete"),
        (TaskConfig("CartPole-v1", 9, teacher="no.such:Teacher"), "teacher"),
    ],
)
def test_invalid_task_config_raises_error_with_cause(config, cause):
    with pytest.raises(UserError, match=re.escape(cause)):
        make_task(config, "training", 1)


def test_task_names_and_observation_keys_match_public_names():
    assert list(TASKS) == ["IMaze", "PatternMatching", "GoalSearch", "Copy", "Questions", "OneFactQuestions"]
    observation, info = gym.make("memory_nav/GoalSearch-v0").reset(seed=0)
    assert set(observation) == {"view", "facts", "place"}
    assert set(info) == {"teacher", "success"}
