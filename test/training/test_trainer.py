import functools
import hashlib

import pytest
import torch
from safetensors import safe_open

from memory_nav.cli.main import main
from memory_nav.core.assets import SHIPPED_CHECKPOINT
from memory_nav.evaluation.episode_runner import EpisodeRunner
from memory_nav.models.checkpoint import load_checkpoint, load_place_recognition
from memory_nav.models.pretrained import DINO, MOBILENET, load_pretrained

pytest.importorskip("matplotlib")

from memory_nav.training import train_encoders
from memory_nav.training.datasets import encoder_dataset, fusion_dataset, shards
from memory_nav.training.trainer import fit_model

TINY_RECIPE = """
networks: {fusion: {channels: 2, hidden: 4}}
plans: 1
teacher_plans: 1
drop_plans: 1
bare_plans: 1
hard_plans: 1
hard_steps: 2
batch: 3
head_steps: 2
encoder_steps: 2
drives: 1
fusion_steps: 3
"""


def run_briefly(runner, run, timeout, **options):
    return run(runner, 4.0, **options)


def fit_linear_model(stem, interrupt_at=None):
    torch.manual_seed(0)
    model = torch.nn.Linear(3, 2)
    calls = []

    def compute_loss(rng, _step):
        calls.append(None)
        if len(calls) == interrupt_at:
            raise KeyboardInterrupt
        inputs = torch.from_numpy(rng.normal(size=(16, 3))).float()
        return (model(inputs) - inputs[:, :2] - 1).square().mean()

    return model, fit_model(model, compute_loss, dict, stem, 150, 0.1, save_interval=50), len(calls)


def test_interrupted_training_resumes_to_identical_weights(tmp_path):
    uninterrupted, curve, _ = fit_linear_model(tmp_path / "uninterrupted")
    with pytest.raises(KeyboardInterrupt):
        fit_linear_model(tmp_path / "interrupted", interrupt_at=70)
    resumed, _, step_count = fit_linear_model(tmp_path / "interrupted")
    assert step_count == 100
    assert curve[-1]["training_loss"] < curve[0]["training_loss"] / 20
    torch.testing.assert_close(resumed.state_dict(), uninterrupted.state_dict(), rtol=0, atol=0)


def test_train_recognizer_from_scratch_writes_weights_and_never_overwrites_them(tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "PLANS_PER_SHARD", 2)
    recipe = tmp_path / "recipe.yaml"
    recipe.write_text(
        "{network: {width: 2, layers: 1}, plans: 1, plans_a_step: 2, steps: 2, tours: 1, controller_steps: 2}"
    )
    options = ["--recipe", str(recipe), "--out", str(tmp_path), "--workers", "1", "--device", "cpu"]
    assert main(["train", "recogniser", *options]) == 0
    assert load_place_recognition(tmp_path / "recogniser.safetensors").recogniser.config.width == 2
    assert recipe.read_text().startswith("{network")  # the run's recipe.yaml is the user's own file here
    (weights_path := tmp_path / "recogniser.safetensors").write_bytes(b"tuned by the user")
    assert (main(["train", "recogniser", *options]), weights_path.read_bytes()) == (0, b"tuned by the user")
    weights_path.unlink()  # as if interrupted just before the last save
    assert main(["train", "recogniser", *options]) == 0
    assert load_place_recognition(weights_path).recogniser.config.width == 2


def test_train_navigator_from_scratch_writes_checkpoint_and_rejects_another_recipe(
    tmp_path, capsys, backbone, monkeypatch
):
    # The pretrained CNN is not fetched for tests, so training starts from the shipped one.
    weights = {
        DINO: load_pretrained(DINO, backbone),
        MOBILENET: load_checkpoint(SHIPPED_CHECKPOINT).small.backbone.state_dict(),
    }
    monkeypatch.setattr(train_encoders, "load_pretrained", lambda model, *_: weights[model])
    monkeypatch.setattr(shards, "PLANS_PER_SHARD", 1)
    monkeypatch.setattr(encoder_dataset, "_VIEWS_PER_APPEARANCE", 1)
    monkeypatch.setattr(fusion_dataset, "_MAX_FRAMES_PER_DRIVE", 40)
    monkeypatch.setattr(EpisodeRunner, "run", functools.partialmethod(run_briefly, EpisodeRunner.run))
    recipe = tmp_path / "recipe.yaml"
    run = tmp_path / "run"
    command = ["train", "--recipe", str(recipe), "--out", str(run), "--workers", "1", "--device", "cpu"]
    recipe.write_text(TINY_RECIPE)
    assert main(command) == 0
    assert load_checkpoint(run / "navigator.safetensors").config.fusion.hidden == 4
    with safe_open(run / "navigator.safetensors", "pt") as file:
        assert file.metadata()["log_sha256"] == hashlib.sha256((run / "log.json").read_bytes()).hexdigest()
    stages = "head", "encoder", "hard_head", "hard_encoder", "fusion"
    assert {path.name for path in run.glob("*.png")} == {f"{stage}.png" for stage in stages}
    modified_at = (run / "navigator.safetensors").stat().st_mtime_ns
    assert (main(command), (run / "navigator.safetensors").stat().st_mtime_ns) == (0, modified_at)
    recipe.write_text(TINY_RECIPE.replace("drives: 1", "drives: 2"))
    assert main(command) == 2
    assert "another recipe" in capsys.readouterr().err
