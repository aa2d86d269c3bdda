"""Files that a release wrote must load completely in every later one."""

import json
from fnmatch import fnmatch
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from memory_nav.memory.networks.base import Observation
from memory_nav.models.checkpoint import load_checkpoint, load_place_recognition
from memory_nav.navigation.config import NavigatorConfig
from memory_nav.navigation.factory import create_navigator
from memory_nav.navigation.policy_file import load_policy

RELEASED_DIRECTORY = Path(__file__).parents[1] / "data" / "released"
POLICY_SCORES = json.loads((RELEASED_DIRECTORY / "policy_scores.json").read_text())


@pytest.mark.parametrize(("name", "load"), [("checkpoint", load_checkpoint), ("recogniser", load_place_recognition)])
def test_released_weights_load_unchanged(name, load):
    path = RELEASED_DIRECTORY / f"{name}.safetensors"
    torch.testing.assert_close(dict(load(path).state_dict()), load_file(path), rtol=0, atol=0, check_dtype=False)


@pytest.mark.parametrize("name", POLICY_SCORES)
def test_released_policy_gives_the_released_scores(name):
    network = load_policy(RELEASED_DIRECTORY / f"{name}.safetensors").network
    spec = network.spec
    view = (torch.arange(3 * torch.Size(spec.view).numel()) % 7).reshape(3, 1, *spec.view)
    observation = Observation(
        view=(30 * view).byte() if spec.has_images else view / 7,
        facts=torch.ones(3, 1, spec.facts),
        place=torch.zeros(3, 1, 2),
    )
    output, _ = network(observation, network.initial_state(batch=1))
    assert output.scores[-1, 0].tolist() == pytest.approx(POLICY_SCORES[name], abs=1e-5)


def test_released_memory_file_is_unchanged_by_a_load_and_a_save(tmp_path):
    path = RELEASED_DIRECTORY / "memory.safetensors"
    serializer = create_navigator(NavigatorConfig(device="cpu"))._map_serializer
    neural_map = serializer.load(path)
    assert list(neural_map.named_locations) == ["dock", "front door"]
    assert neural_map.grid.occupancy.get_occupied_mask().any()
    assert not neural_map.hazards.marks
    serializer.save(serializer.make_snapshot(neural_map), tmp_path / "memory.safetensors")
    # A cell's features belong to the fusion network that wrote them, and are rebuilt from its occupancy.
    expected = {key: value for key, value in load_file(path).items() if not fnmatch(key, "grid/*/cells")}
    saved = load_file(tmp_path / "memory.safetensors")
    torch.testing.assert_close({key: saved[key] for key in expected}, expected, rtol=0, atol=0)
