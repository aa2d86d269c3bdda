"""`learn`: trains one network with one algorithm, saves it, and evaluates it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict
from pathlib import Path

import torch
from torch import distributed

from memory_nav.control.policy_features import ROBOT_TASKS
from memory_nav.core.file_io import write_json
from memory_nav.core.output_paths import check_json_output_path
from memory_nav.evaluation.policies.evaluate import EvaluationConfig
from memory_nav.navigation.policy_file import Policy, save_policy
from memory_nav.training.policies.config import RunConfig
from memory_nav.training.policies.environment import TrainingEnvironment
from memory_nav.training.policies.robot_environment import RobotEnvironment
from memory_nav.training.policies.trainer import STATE_NAME, PolicyTrainer
from memory_nav.training.run_directory import has_final_weights, validate_run_directory


@contextmanager
def _join_process_group(device: torch.device) -> Iterator[torch.device]:
    """Joins torchrun's process group, if there is one, and yields this process's device."""
    if not distributed.is_torchelastic_launched():
        yield device
        return
    if device.type == "cuda":
        torch.cuda.set_device(device := torch.device("cuda", int(os.environ["LOCAL_RANK"])))
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield device
    finally:
        distributed.destroy_process_group()


def train_policy(
    run: RunConfig, trials: tuple[EvaluationConfig, ...], split: str, directory: Path, device: torch.device, tags: dict
) -> None:
    """Writes policy.safetensors and result.json, which includes `tags`. A finished run is only evaluated again."""
    torch.set_num_threads(1)  # these networks are too small for intra-op parallelism; torchrun uses more cores
    torch.set_flush_denormal(True)
    policy_path = directory / "policy.safetensors"
    result_path = directory / "result.json"
    is_finished = has_final_weights(policy_path, directory / STATE_NAME, round=run.rule.rounds)
    check_json_output_path(result_path, "run", "trials")
    environment = RobotEnvironment(run) if run.task.name in ROBOT_TASKS else TrainingEnvironment(run)
    environment.check_evaluations(trials)
    with _join_process_group(device) as local_device:
        trainer = PolicyTrainer(run, environment, local_device)
        validate_run_directory(directory, run, (policy_path.name, STATE_NAME, result_path.name), trainer.rank == 0)
        curve = trainer.train(directory)
    if trainer.rank:
        return
    if not is_finished:
        save_policy(Policy(trainer.network, asdict(run.task), run.rule.name), policy_path)
    results = [environment.evaluate(trainer.network, evaluation, split) for evaluation in trials]
    for result in results:
        print(f"{result['title']}: {result['success']:.1%} of {result['episodes']} episodes")
    totals = {"steps": curve[-1]["steps"], "seconds": round(curve[-1]["seconds"]), "processes": trainer.world_size}
    write_json(tags | {"run": asdict(run), "split": split, **totals, "trials": results}, result_path)
    print("kept" if is_finished else "saved", policy_path)
