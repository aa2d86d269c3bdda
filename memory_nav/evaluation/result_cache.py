"""Caches finished episodes on disk, so that an interrupted suite can resume."""

import hashlib
import json
from pathlib import Path

import memory_nav
from memory_nav.core.assets import ASSETS_DIRECTORY
from memory_nav.core.file_io import atomic_write
from memory_nav.core.robot_profile import load_profile
from memory_nav.evaluation.metrics import Row
from memory_nav.evaluation.scenario import EpisodeSpec, load_map_scene
from memory_nav.evaluation.suites.registry import run_episodes


def compute_fingerprint(spec: EpisodeSpec) -> str:
    """A hash of what `spec` refers to but does not contain: the code, the weights, the robot and the map."""
    robot = load_profile(spec.config.robot)
    digest = hashlib.sha256(repr(robot).encode())
    paths = [
        spec.config.checkpoint_path,
        spec.config.place_recognition_path,
        *sorted(ASSETS_DIRECTORY.glob("*.safetensors")),
    ]
    for path in paths + sorted(Path(memory_nav.__file__).parent.rglob("*.py")):
        digest.update(path.read_bytes())
    if spec.map_file:
        digest.update(repr(load_map_scene(spec.map_file, robot)[0].primitives).encode())
    return digest.hexdigest()[:24]


def run_cached(spec: EpisodeSpec) -> list[Row]:
    path = spec.get_cache_path(".json")
    if not path.exists():
        with atomic_write(path) as target:
            target.write_text(json.dumps(run_episodes(spec)))
    return json.loads(path.read_text())
