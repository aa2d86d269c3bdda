import json
import os
import subprocess
import sys
from dataclasses import replace
from math import log
from pathlib import Path

import cv2
import gymnasium as gym
import numpy as np
import pytest
import torch
import yaml
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from memory_nav.cli.main import main
from memory_nav.core.assets import CONFIG_DIRECTORY
from memory_nav.core.config_loader import load_config
from memory_nav.core.task_spec import NO_LABEL
from memory_nav.evaluation.policies.evaluate import EvaluationConfig, compute_cue_attention
from memory_nav.evaluation.policies.results_page import write_results_page
from memory_nav.memory.networks.base import Output
from memory_nav.memory.networks.config import NetworkConfig
from memory_nav.memory.visualization import render_attention
from memory_nav.navigation.policy_file import load_policy
from memory_nav.sim.tasks.base import TaskConfig
from memory_nav.training.policies.actor_critic import ActorCritic
from memory_nav.training.policies.algorithm import compute_glimpse_loss, compute_lambda_returns
from memory_nav.training.policies.config import AlgorithmConfig, ExperimentConfig, RunConfig
from memory_nav.training.policies.environment import TrainingEnvironment
from memory_nav.training.policies.imitation import compute_ranking_loss
from memory_nav.training.policies.replay_buffer import EpisodeBatch, ReplayBuffer
from memory_nav.training.policies.trainer import PolicyTrainer

CPU = torch.device("cpu")
ROOT = Path(__file__).parents[2]
MAZE = TaskConfig("IMaze", 12, (2,))
QUESTIONS = TaskConfig("OneFactQuestions", 5, (5,))
TINY_EXPERIMENT = {
    "task": {"name": "IMaze", "steps": 8, "sizes": [2]},
    "network": {"kind": "frmqn", "width": 8},
    "rules": [{"name": "dqn", "rounds": 3, "episodes": 4, "batch": 4}, {"name": "dagger", "rounds": 2}],
    "trials": [{"title": "short | easy", "episodes": 5}],
}


class RecallEnv(gym.Env):
    """Shows one of four cues, and two steps later rewards the matching action."""

    observation_space = gym.spaces.Discrete(6)
    action_space = gym.spaces.Discrete(4)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        self.cue = int(self.np_random.integers(4))
        self.steps = 0
        return self.cue, {}

    def step(self, action):
        self.steps += 1
        return min(3 + self.steps, 5), float(self.steps == 3 and action == self.cue), self.steps == 3, False, {}


gym.register("Recall-v0", RecallEnv)
RECALL = TaskConfig("Recall-v0", 3)


def make_batch(rewards, lengths, has_terminated):
    rewards = torch.tensor(rewards).T.float()
    steps = torch.arange(len(rewards))[:, None]
    is_active = steps < torch.tensor(lengths)
    is_terminal = (steps == torch.tensor(lengths) - 1) & torch.tensor(has_terminated)
    observations = [torch.zeros(len(steps) + 1, len(lengths), 1)] * 3
    actions = torch.zeros_like(is_active).long()
    return EpisodeBatch(*observations, actions, rewards, is_active, is_terminal, actions, actions[..., None], rewards)


def make_trainer(task, network_type, algorithm):
    run = RunConfig(task, NetworkConfig(network_type, width=32), algorithm, 0)
    environment = TrainingEnvironment(run)
    return PolicyTrainer(run, environment, CPU), environment


@pytest.fixture
def config_path(tmp_path):
    (path := tmp_path / "tiny.yaml").write_text(yaml.safe_dump(TINY_EXPERIMENT))
    return path


def test_lambda_returns_stop_at_termination_and_bootstrap_at_truncation():
    episodes = make_batch([[1, 2, 0], [1, 2, 0], [1, 2, 3]], [2, 2, 3], [True, False, False])
    values = torch.tensor([[9.0], [4], [8], [16]]).expand(4, 3)
    returns = compute_lambda_returns(episodes, episodes.rewards, values, gamma=0.5, trace=0.25).T.tolist()
    assert returns[0][:2] == [1 + 0.5 * (0.75 * 4 + 0.25 * 2), 2]
    assert returns[1][:2] == [1 + 0.5 * (0.75 * 4 + 0.25 * 6), 2 + 0.5 * 8]
    assert returns[2][1:] == [2 + 0.5 * (0.75 * 8 + 0.25 * 11), 3 + 0.5 * 16]


def test_actor_critic_loss_sums_policy_entropy_and_value_terms():
    episodes = make_batch([[3]], [1], [True])
    algorithm = ActorCritic(AlgorithmConfig("actor_critic", 1, entropy=0.1), None)
    loss, _ = algorithm.compute_loss(Output(torch.zeros(2, 1, 4), torch.ones(2, 1), {}), episodes, 0)
    assert loss.item() == pytest.approx(2 * log(4) - 0.1 * log(4) + 0.5 * 2**2)


def test_glimpse_loss_reinforces_returns_above_the_baseline():
    log_probabilities = torch.zeros(2, 2, requires_grad=True)
    baseline = torch.ones(2, 2, requires_grad=True)
    episodes = make_batch([[3], [0]], [1, 1], [True, True])
    compute_glimpse_loss(
        {"glimpse_log_chance": log_probabilities, "baseline": baseline}, episodes.rewards, episodes
    ).backward()
    assert log_probabilities.grad[0].tolist() == baseline.grad[0].tolist() == [-1, 0.5]


def test_ranking_loss_sums_margin_violations():
    scores = torch.tensor([[2.0, 1.5, 0.0, 3.0]]).expand(2, 4)
    assert compute_ranking_loss(scores, torch.tensor([0, NO_LABEL])).tolist() == [0.5 + 2, 0]


def test_full_replay_buffer_keeps_the_newest_episodes_intact(rng):
    buffer = ReplayBuffer(3, 4)
    buffer.add(make_batch([[1, 1, 1, 1], [2, 2, 2, 0]], [4, 3], [True, True]))
    buffer.add(make_batch([[3, 3], [4, 0]], [2, 1], [True, True]))
    batch = buffer.sample(rng, 3, CPU)
    assert sorted(batch.rewards.T.tolist()) == [[2, 2, 2], [3, 3, 0], [4, 0, 0]]
    assert (len(batch.views), batch.is_active.sum()) == (4, 6)


def test_cue_attention_is_weighted_by_region_coverage():
    cue = np.zeros((2, 4, 4), bool)
    cue[0, :2, 0] = True
    assert compute_cue_attention(np.array([[[0.8, 0.2], [0, 0]]] * 2), cue).tolist() == [[0.4, 0.125]]


@pytest.mark.parametrize(
    ("task", "network_type", "algorithm", "min_success"),
    [
        (MAZE, "lstm", AlgorithmConfig("dagger", 40, updates=3, learning_rate=0.01), 0.95),
        (QUESTIONS, "memnn", AlgorithmConfig("retrieval", 120, learning_rate=0.02), 0.9),
        (RECALL, "frmqn", AlgorithmConfig("dqn", 60, kept=256, target_every=5, learning_rate=0.02), 1),
        (RECALL, "lstm", AlgorithmConfig("actor_critic", 200, learning_rate=0.01, entropy=0.05), 0.9),
    ],
    ids=lambda value: getattr(value, "name", value),
)
def test_algorithm_learns_a_task_that_needs_memory(task, network_type, algorithm, min_success, tmp_path):
    trainer, environment = make_trainer(task, network_type, algorithm)
    environment.validate = lambda network: {}
    assert environment.evaluate(trainer.network, EvaluationConfig("", 200), "validation")["success"] < 0.4
    trainer.train(tmp_path)
    assert environment.evaluate(trainer.network, EvaluationConfig("", 200), "validation")["success"] >= min_success
    assert environment.evaluate(trainer.network, EvaluationConfig("", 200, wiped=True), "validation")["success"] < 0.6


def test_interrupted_run_resumes_to_identical_weights(tmp_path):
    algorithm = AlgorithmConfig("dqn", 4, 8, 1, 8, 8, target_every=3)
    (uninterrupted, _), (interrupted, environment), (resumed, _) = (
        make_trainer(MAZE, "darqn_hard", algorithm) for _ in range(3)
    )
    uninterrupted.train(tmp_path / "uninterrupted")
    validation_results = iter([{}, {}])
    environment.validate = lambda network: next(validation_results)
    with pytest.raises(StopIteration):
        interrupted.train(tmp_path / "interrupted")
    assert [point["round"] for point in resumed.train(tmp_path / "interrupted")] == [1, 2, 3, 4]
    torch.testing.assert_close(resumed.network.state_dict(), uninterrupted.network.state_dict(), rtol=0, atol=0)
    assert [event.step for event in EventAccumulator(str(tmp_path / "uninterrupted")).Reload().Scalars("loss")] == [
        1,
        2,
        3,
        4,
    ]


def test_distributed_run_trains_on_the_episodes_of_both_processes(config_path, tmp_path):
    learn = ["learn", str(config_path), "--network", "darqn_hard", "--device", "cpu", "--out"]
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node", "2", "--master-addr", "127.0.0.1"]
    command = [*torchrun, "--master-port", str(20000 + os.getpid() % 9999), "-m", "memory_nav", *learn, tmp_path / "2"]
    subprocess.run(command, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}, check=True, timeout=180)
    assert main([*learn, str(tmp_path / "1")]) == 0
    single, parallel = (json.loads((tmp_path / name / "result.json").read_text()) for name in "12")
    assert (single["processes"], parallel["processes"]) == (1, 2)
    assert parallel["steps"] > 1.7 * single["steps"]
    single_weights, parallel_weights = (
        load_policy(tmp_path / name / "policy.safetensors").network.to_scores.weight for name in "12"
    )
    assert not torch.equal(single_weights, parallel_weights)


def test_attention_image_shows_the_retrieved_frame():
    red, green, blue = (np.full((4, 4, 3), color, np.uint8) for color in 255 * np.eye(3))
    panel = render_attention([red, green, blue], {"frames": torch.tensor([0.0, 1.0]).view(1, 1, 1, 2)})[:, 320:]
    assert [(panel == view[0, 0]).all(2).any() for view in (red, green, blue)] == [True, False, False]


@pytest.mark.parametrize("network_type", ["frmqn", "darqn_soft", "memn2n", "dnc", "neural_map_ego"])
def test_watch_and_compare_accept_a_finished_run(network_type, config_path, tmp_path):
    run = tmp_path / "runs" / "one"
    video = tmp_path / "attention.mp4"
    page = tmp_path / "page.md"
    assert main(["learn", str(config_path), "--network", network_type, "--rule", "dagger", "--out", str(run)]) == 0
    assert main(["watch", str(run), "--out", str(video)]) == 0
    if network_type == "frmqn":  # each replaces its own earlier output
        assert main(["watch", str(run), "--out", str(video)]) == 0
        assert main(["compare", str(run.parent), "--out", str(page)]) == 0
    reader = cv2.VideoCapture(str(video))
    frames = [reader.read()[1] for _ in range(3)]
    assert (frames[2][34:, 320:].max(2) > 50).mean() > 0.02  # the memory panel
    assert main(["compare", str(run.parent), "--out", str(page)]) == 0
    success = json.loads((run / "result.json").read_text())["trials"][0]["success"]
    assert f"| DAgger (imitation) | {success:.1%} (" in page.read_text()
    assert "short \\| easy" in page.read_text()


def test_external_environment_trains_but_watch_requires_its_yaml(tmp_path, capsys):
    config_path = tmp_path / "pole.yaml"
    run = str(tmp_path / "run")
    config_path.write_text(yaml.safe_dump(TINY_EXPERIMENT | {"task": {"name": "CartPole-v1", "steps": 20}}))
    assert main(["learn", str(config_path), "--out", run]) == 0
    assert main(["watch", run, "--out", str(tmp_path / "attention.mp4")]) == 2
    assert "--study" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("overrides", "options", "expected_message"),
    [
        ({}, ["--network", "gru"], "unknown network 'gru'"),
        ({}, ["--rule", "actor_critic"], "dqn, dagger"),
        ({"rules": [{"name": "ppo", "rounds": 1}]}, [], "unknown rule 'ppo'"),
        ({"rules": [{"name": "retrieval", "rounds": 1}]}, [], "needs the memnn network"),
        (
            {"rules": [{"name": "actor_critic", "rounds": 1, "kept": 99}]},
            [],
            "needs kept=32 (episodes) and updates=1, got 99 and 1",
        ),
        ({"trials": [{"title": "wide", "window": 0}]}, [], "the trial 'wide': window is 0"),
        ({"trials": [{"title": "other", "name": "Copy"}]}, [], "but the network expects"),
        ({"task": {"name": "RobotWithMap", "steps": 9}}, [], "needs rule dagger or supervised"),
    ],
)
def test_invalid_config_is_reported_before_training(
    overrides, options, expected_message, config_path, tmp_path, capsys
):
    config_path.write_text(yaml.safe_dump(TINY_EXPERIMENT | overrides))
    assert main(["learn", str(config_path), *options, "--out", str(tmp_path / "run")]) == 2
    assert expected_message in capsys.readouterr().err
    assert not (tmp_path / "run" / "state.safetensors").exists()


def test_run_directory_rejects_another_config_and_keeps_existing_weights(config_path, tmp_path, capsys):
    learn = ["learn", str(config_path), "--out", str(tmp_path / "run")]
    assert [main(learn), main(learn), main([*learn, "--seed", "1"])] == [0, 0, 2]
    assert "another recipe" in capsys.readouterr().err
    (policy_path := tmp_path / "run" / "policy.safetensors").write_bytes(b"tuned by the user")
    assert main(learn) == 0
    (tmp_path / "run" / "state.safetensors").unlink()
    assert (main(learn), policy_path.read_bytes()) == (2, b"tuned by the user")


@pytest.mark.parametrize("path", sorted((CONFIG_DIRECTORY / "tasks").glob("[!r]*.yaml")), ids=lambda path: path.stem)
def test_shipped_experiment_runs_one_round(path):
    config = load_config(ExperimentConfig, path)
    algorithm = replace(config.rules[0], episodes=2, updates=1, batch=2, kept=2)
    environment = TrainingEnvironment(run := RunConfig(config.task, config.network, algorithm, 0))
    environment.check_evaluations(config.trials)
    trainer = PolicyTrainer(run, environment, CPU)
    trainer._run_round(0)
    assert trainer._unsaved_step_count > 0


def test_results_page_for_one_run_holds_no_other_measurements(tmp_path):
    write_results_page(ROOT / "docs" / "network_runs" / "attention-darqn_soft-dagger-0", tmp_path / "page.md")
    heading, reference, table, attention = (tmp_path / "page.md").read_text().split("## ")[1].split("\n\n")
    assert (heading, reference) == ("DARQN's attention", "Paper: Sorokin et al. 2015, on Atari.")
    assert [row.split("|")[1].strip() for row in table.splitlines()] == ["Network", "---", "darqn_soft"]
    assert [line.split(",")[0] for line in attention.splitlines()] == ["- darqn_soft"]


def test_committed_results_page_matches_the_stored_runs(tmp_path):
    write_results_page(ROOT / "docs" / "network_runs", tmp_path / "page.md")
    assert (tmp_path / "page.md").read_text() == (ROOT / "docs" / "network_results.md").read_text()
