import json
import shutil
import subprocess
import sys

import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file
from scenes import make_room

from memory_nav.cli.main import main
from memory_nav.core.assets import CONFIG_DIRECTORY, SHIPPED_CHECKPOINT, SHIPPED_PLACE_RECOGNITION
from memory_nav.evaluation import scenario
from memory_nav.models.serialization import compute_checksum
from memory_nav.navigation.stage_configs import StageConfigs
from memory_nav.sim.scene import buildings


@pytest.fixture
def run_rejected(capsys):
    """Runs a command that must exit with status 2, and returns its one line of error output."""

    def run_command(*arguments):
        assert main(list(map(str, arguments))) == 2
        (line,) = capsys.readouterr().err.splitlines()
        return line

    return run_command


def rewrite_checkpoint(path, dropped_key=None, **changes):
    with safe_open(SHIPPED_CHECKPOINT, "pt") as file:
        metadata = file.metadata()
    tensors = {name: value for name, value in load_file(SHIPPED_CHECKPOINT).items() if name != dropped_key}
    metadata = {name: value for name, value in (metadata | changes).items() if name != "sha256"}
    save_file(tensors, path, metadata | {"sha256": compute_checksum(tensors, metadata)})


def flip_bit(path):
    content = bytearray(path.read_bytes())
    content[-5000] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize(
    ("corrupt_file", "cause"),
    [
        (lambda path: path.unlink(), "does not exist"),
        (lambda path: path.write_bytes(path.read_bytes()[:90000]), "damaged"),
        (flip_bit, "checksum"),
        (lambda path: torch.save({}, path), "damaged"),
        (lambda path: save_file({"a": torch.zeros(1)}, path), "not a memory_nav checkpoint"),
        (lambda path: shutil.copy(SHIPPED_PLACE_RECOGNITION, path), "not a memory_nav checkpoint"),
        (lambda path: rewrite_checkpoint(path, format_version="99"), "version 99"),
        (lambda path: rewrite_checkpoint(path, dropped_key="fusion.to_gates.bias"), "damaged"),
        (lambda path: rewrite_checkpoint(path, config='{"fusion": {"hidden": 8}}'), "size mismatch"),
        (lambda path: rewrite_checkpoint(path, config='{"fusion": {"depth": 8}}'), "unknown key 'depth'"),
    ],
)
def test_invalid_checkpoint_is_rejected_with_its_cause(tmp_path, run_rejected, corrupt_file, cause):
    path = tmp_path / "weights.safetensors"
    shutil.copy(SHIPPED_CHECKPOINT, path)
    corrupt_file(path)
    assert cause in run_rejected("eval", "--suite", "goals", "--checkpoint", path)


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("speed:", "sped:", "unknown key 'sped'"),
        ("0.26", "26", "speed is 26"),
        ("0.103", "0,103", "expected a number"),
        ("limits:", "limits", "YAML"),
    ],
)
def test_invalid_profile_is_rejected_with_its_cause(tmp_path, run_rejected, old, new, cause):
    path = tmp_path / "robot.yaml"
    path.write_text((CONFIG_DIRECTORY / "robots/waffle_pi.yaml").read_text().replace(old, new))
    assert cause in run_rejected("bench", "--robot", path)


def test_map_with_missing_image_is_rejected(tmp_path, run_rejected):
    (tmp_path / "map.yaml").write_text("image: gone.pgm\nresolution: 0.05\n")
    assert "gone.pgm" in run_rejected("eval", "--suite", "goals", "--map", tmp_path / "map.yaml")


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_unavailable_cuda_device_is_rejected(run_rejected):
    assert "CUDA" in run_rejected("bench", "--device", "cuda")


def test_option_below_its_minimum_is_rejected(run_rejected):
    assert "at least 1" in run_rejected("eval", "--suite", "goals", "--episodes", "0")


def test_unknown_component_to_disable_is_rejected_with_the_valid_names(run_rejected):
    valid_names = list(StageConfigs().get_switches())
    message = run_rejected("eval", "--suite", "goals", "--device", "cpu", "--disable", valid_names[0], "misspelled")
    assert "'misspelled'" in message
    assert [name for name in valid_names if name not in message] == []


def test_help_needs_neither_torch_nor_ros():
    code = "import sys, memory_nav.cli.main; sys.exit(bool({'torch', 'rclpy'} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def run_eval(path, *arguments):
    command = "eval --suite goals --episodes 1 --split validation --furniture boxes --device cpu --json"
    assert main([*command.split(), str(path), *map(str, arguments)]) == 0
    return json.loads(path.read_text())


def test_eval_writes_rates_is_deterministic_and_resumes_from_cache(tmp_path, monkeypatch):
    monkeypatch.setattr(buildings, "generate_building", lambda *_: make_room(4, 2))
    monkeypatch.setattr(scenario, "MIN_GOAL_DISTANCE_M", 1.5)
    path = tmp_path / "report.json"
    cache_directory = tmp_path / "cache"
    report = run_eval(path)
    (row,) = report["episodes"]
    assert (report["success"], report["spl"], report["contact_rate"]) == (row["success"], row["spl"], row["contact"])
    assert run_eval(path, "--keep", cache_directory) == report
    (entry,) = cache_directory.rglob("*.json")
    entry.write_text(json.dumps([row | {"spl": 0.125}]))
    assert run_eval(path, "--keep", cache_directory)["spl"] == 0.125
    assert run_eval(path, "--keep", cache_directory, "--handicap", "late")["spl"] != 0.125


def test_bench_writes_its_metrics(tmp_path):
    command = ["bench", "--frames", "5", "--json", str(tmp_path / "bench.json")]
    assert [main(command), main(command)] == [0, 0]
    metrics = json.loads((tmp_path / "bench.json").read_text())
    assert 0 < metrics["frame_ms_median"] <= metrics["frame_ms_p99"]
    assert metrics["dnc_speedup_1024"] > 0
