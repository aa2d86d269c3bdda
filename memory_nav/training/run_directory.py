"""Checks whether a run may start or resume in its output directory."""

from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import yaml

from memory_nav.core.config_loader import read_yaml
from memory_nav.core.errors import UserError
from memory_nav.core.file_io import atomic_write
from memory_nav.core.output_paths import check_output_path
from memory_nav.training.training_loop import read_curve


def validate_run_directory(directory: Path, recipe: Any, output_names: Iterable[str], is_writer: bool = True) -> None:
    """Raises UserError if `directory` holds a run of another recipe, or holds no run but one of `output_names`.

    For a new run, the writing process records `recipe` in recipe.yaml.
    """
    recipe_path = directory / "recipe.yaml"
    text = yaml.safe_dump(asdict(recipe), sort_keys=False)
    if not recipe_path.exists():
        for name in output_names:
            check_output_path(directory / name)
        if is_writer:
            with atomic_write(recipe_path) as temp_path:
                temp_path.write_text(text)
    elif read_yaml(recipe_path) != yaml.safe_load(text):
        raise UserError(f"{directory} holds a run of another recipe; resume with {recipe_path}, or give a new --out")


def has_final_weights(weights_path: Path, state_path: Path, **final_progress: int) -> bool:
    """Returns whether a run has finished. Raises UserError for weights that further training would overwrite.

    `state_path` is the last stage's state, and `final_progress` its curve's last point, such as step=700.
    """
    if weights_path.is_file() and state_path.is_file() and final_progress.items() <= read_curve(state_path)[-1].items():
        return True
    check_output_path(weights_path)
    return False


def start_or_resume_run(weights_path: Path, recipe: Any, stages: list[str], step_count: int, *other_names: str) -> bool:
    """Validates the directory of `weights_path`. Returns False if the last stage has run its `step_count` steps.

    The run writes a state file and a plot for each of `stages`, and the files `other_names`.
    """
    directory = weights_path.parent
    is_finished = has_final_weights(weights_path, directory / f"{stages[-1]}.safetensors", step=step_count)
    stage_names = [stage + suffix for stage in stages for suffix in (".safetensors", ".png")]
    validate_run_directory(directory, recipe, [*stage_names, weights_path.name, *other_names])
    if is_finished:
        print(f"{directory} holds a finished run; give a new --out to train again")
    return not is_finished
