import os
import resource
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from scenes import make_divided_room, make_episode

from memory_nav.core.assets import SHIPPED_CHECKPOINT, SHIPPED_PLACE_RECOGNITION
from memory_nav.core.errors import UserError
from memory_nav.core.geometry import Pose
from memory_nav.models.checkpoint import (
    load_checkpoint,
    load_place_recognition,
    save_checkpoint,
    save_place_recognition,
)
from memory_nav.navigation.config import NavigatorConfig
from memory_nav.navigation.factory import create_navigator
from memory_nav.navigation.map_autosaver import (
    MIN_RETAINED_SCRATCH_KEYFRAMES,
    RETRY_INTERVAL_S,
    SAVE_INTERVAL_S,
    MapAutosaver,
)

NAME = "Küche / kitchen"


def make_navigator(**settings):
    return create_navigator(NavigatorConfig(device="cpu", **settings))


@pytest.fixture(scope="module")
def mapped_navigator():
    episode = make_episode(make_divided_room())
    assert episode.go_to(Pose(4, 1)).success
    episode.navigator.name_current_location(NAME)
    return episode.navigator


@pytest.fixture
def path(mapped_navigator, tmp_path):
    mapped_navigator.save_map(tmp_path / "memory")
    return tmp_path / "memory"


def get_occupancy_masks(neural_map):
    """The occupied and unknown masks over the room."""
    cells = neural_map.grid.occupancy.get_values(np.mgrid[-1.1:4.1:0.05, -1.1:3.1:0.05].reshape(2, -1).T + 0.025)
    return cells >= (110, 128)


@pytest.mark.parametrize("row_count", [8, 4096])
def test_map_loads_completely_with_any_row_capacity(mapped_navigator, path, row_count):
    serializer = make_navigator(place_rows=row_count)._map_serializer
    loaded = serializer.load(path)
    original = mapped_navigator._map_serializer.make_snapshot(mapped_navigator.neural_map)
    torch.testing.assert_close(serializer.make_snapshot(loaded), original, rtol=0, atol=0)
    assert (loaded.get_return_path(), loaded.named_locations) == (
        mapped_navigator.neural_map.get_return_path(),
        mapped_navigator.neural_map.named_locations,
    )
    assert (get_occupancy_masks(loaded) == get_occupancy_masks(mapped_navigator.neural_map)).mean() > 0.995


@pytest.mark.parametrize("fusion", ["learned", "log_odds"])
@torch.inference_mode()
def test_map_keyframes_and_names_survive_changed_weights(mapped_navigator, path, tmp_path, fusion):
    models = load_checkpoint(SHIPPED_CHECKPOINT)
    place_models = load_place_recognition(SHIPPED_PLACE_RECOGNITION)
    # Equivalent weights, in which each cell and key is negated.
    for layer, part in (
        (models.fusion.to_gates, slice(models.fusion.channels, None)),
        (place_models.recogniser.to_key[2], ...),
    ):
        layer.weight[part] *= -1
        layer.bias[part] *= -1
    models.fusion.read_out[0].weight *= -1
    save_checkpoint(models, tmp_path / "models")
    save_place_recognition(place_models, tmp_path / "recogniser")
    navigator = make_navigator(
        checkpoint=str(tmp_path / "models"), recogniser=str(tmp_path / "recogniser"), fusion=fusion
    )
    neural_map = navigator.load_map(path)
    old_map = mapped_navigator.neural_map
    assert (neural_map.named_locations, neural_map.get_return_path()) == (
        old_map.named_locations,
        old_map.get_return_path(),
    )
    keys = [source_map.keyframes.state.memory[0, : len(old_map.keyframes), :-4] for source_map in (neural_map, old_map)]
    assert (keys[0] * keys[1]).sum(1).max() < -0.8  # the controller had changed the old keys a little
    submap = neural_map.grid.submaps[neural_map.grid.active_index]
    read_out = neural_map.grid.fusion.read(submap.cells)[1:].permute(1, 2, 0) * 255
    stored = submap.occupancy[2:-2, 2:-2]
    assert (read_out[..., 0] >= 110)[stored[..., 0] >= 110].float().mean() > 0.85
    assert (read_out < 110).all(2)[(stored < 110).all(2)].float().mean() > 0.85


@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (lambda content: content[:-1], "damaged"),
        (lambda content: b"", "damaged"),
        (lambda content: content[:-9] + bytes([content[-9] ^ 1]) + content[-8:], "checksum"),
        (lambda content: content.replace(b"kitchen", b"kitchem"), "checksum"),
        (lambda content: content.replace(b'"format_version":"1"', b'"format_version":"9"'), "version 9"),
        (lambda content: SHIPPED_CHECKPOINT.read_bytes(), "not a memory_nav memory file"),
    ],
)
def test_damaged_file_is_rejected_and_unchanged(path, corrupt, cause):
    path.write_bytes(damaged := corrupt(path.read_bytes()))
    with pytest.raises(UserError, match=cause):
        MapAutosaver(make_navigator(), path, pytest.fail)
    assert path.read_bytes() == damaged


def test_lost_robot_never_overwrites_memory_file(path):
    episode = make_episode(make_divided_room())
    original_bytes = path.read_bytes()
    autosaver = MapAutosaver(episode.navigator, path, pytest.fail)
    with pytest.raises(UserError, match="another node is using"):
        MapAutosaver(make_navigator(), path, pytest.fail)
    for index in range(3):
        episode.step()
        autosaver.update(index * SAVE_INTERVAL_S)
    autosaver.close()
    assert episode.navigator.is_lost
    assert path.read_bytes() == original_bytes


def test_name_is_saved_immediately_and_failed_save_is_reported_and_retried(tmp_path):
    episode = make_episode(make_divided_room())
    path = tmp_path / "new" / "memory"
    errors = []
    autosaver = MapAutosaver(episode.navigator, path, errors.append)

    def load_names_after_tick(now):
        autosaver.update(now)
        autosaver.flush()
        return list(episode.navigator.load_map(path).named_locations) if path.is_file() else None

    episode.step()
    assert load_names_after_tick(0) == []
    episode.navigator.name_current_location("door")
    assert load_names_after_tick(1) == ["door"]
    shutil.rmtree(path.parent)
    path.parent.touch()
    episode.navigator.name_current_location("hall")
    assert (load_names_after_tick(2), len(errors)) == (None, 1)
    path.parent.unlink()
    assert load_names_after_tick(2 + RETRY_INTERVAL_S) == ["door", "hall"]
    autosaver.close()


@contextmanager
def limit_file_size():
    """Writes fail part-way, as on a full disk. Python ignores SIGXFSZ."""
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)


@torch.inference_mode()
def add_keyframes(navigator, mapped_navigator, count):
    """To the active map, without driving."""
    neural_map = navigator.neural_map
    _, keyframe = next(iter(mapped_navigator.neural_map.keyframes))
    observation = mapped_navigator.observation
    neural_map.write_view(Pose(), observation.boundary_logits, observation.features)
    for _ in range(count):
        neural_map.add_keyframe(Pose(0.01 * len(neural_map.keyframes)), keyframe)


def count_keyframes_by_file(directory):
    """For each file label in `directory`, the sorted keyframe counts."""
    counts = {}
    for file in directory.glob("memory*"):
        label = file.name.partition("-")[0].removeprefix("memory.")
        counts[label] = sorted([*counts.get(label, []), len(load_file(file)["places/memory"])])
    return counts


def run_tick(autosaver, now):
    autosaver.update(now)
    autosaver.flush()


def test_clear_memory_backs_up_each_map_with_unsaved_changes(mapped_navigator, tmp_path, monkeypatch):
    monkeypatch.setattr("time.strftime", lambda pattern: "20250131-120000")
    navigator = make_navigator()
    path = tmp_path / "memory.safetensors"
    backup_paths = []
    autosaver = MapAutosaver(navigator, path, pytest.fail)
    for count in (10, 11):
        add_keyframes(navigator, mapped_navigator, count)
        backup_paths.append(autosaver.clear_memory())
    assert autosaver.clear_memory() is None
    assert [len(navigator.load_map(file).keyframes) for file in (*backup_paths, path)] == [10, 11, 0]
    autosaver.close()
    assert count_keyframes_by_file(tmp_path) == {"safetensors": [0], "backup": [10, 11]}


def test_clear_memory_clears_nothing_if_backup_fails(path):
    navigator = make_navigator()
    original_bytes = path.read_bytes()
    autosaver = MapAutosaver(navigator, path, pytest.fail)
    with limit_file_size(), pytest.raises(UserError, match="not cleared"):
        autosaver.clear_memory()
    autosaver.close()
    assert list(navigator.persistent_map.named_locations) == list(navigator.load_map(path).named_locations) != []
    assert (path.read_bytes(), sorted(os.listdir(path.parent))) == (original_bytes, [".memory.lock", "memory"])


def test_clear_memory_while_lost_moves_scratch_map_into_memory_file(mapped_navigator, path):
    navigator = make_navigator()
    autosaver = MapAutosaver(navigator, path, pytest.fail)
    add_keyframes(navigator, mapped_navigator, 10)
    run_tick(autosaver, 0)
    assert count_keyframes_by_file(path.parent)["scratch"] == [10]
    backup_path = autosaver.clear_memory()
    assert navigator.load_map(backup_path).named_locations == mapped_navigator.neural_map.named_locations
    assert count_keyframes_by_file(path.parent) == {
        "memory": [10],
        "backup": [len(mapped_navigator.neural_map.keyframes)],
    }
    autosaver.close()


def test_scratch_maps_survive_odometry_jumps_and_restarts(mapped_navigator, path):
    original_bytes = path.read_bytes()
    messages = []
    for first_count in (10, 20):
        navigator = make_navigator()
        autosaver = MapAutosaver(navigator, path, pytest.fail, messages.append)
        add_keyframes(navigator, mapped_navigator, first_count)
        run_tick(autosaver, 0)
        add_keyframes(navigator, mapped_navigator, 1)
        navigator.start_relocalization(navigator.persistent_map)  # as on an odometry jump
        run_tick(autosaver, 1)
        add_keyframes(navigator, mapped_navigator, first_count + 5)
        autosaver.close()
    assert count_keyframes_by_file(path.parent)["scratch"] == [11, 15, 21, 25]
    assert sorted(message.split()[-1] for message in messages) == sorted(map(str, path.parent.glob("*.scratch-*")))
    assert path.read_bytes() == original_bytes


@pytest.mark.parametrize(
    ("count", "expected"), [(10, None), (MIN_RETAINED_SCRATCH_KEYFRAMES, [MIN_RETAINED_SCRATCH_KEYFRAMES])]
)
def test_relocalization_removes_scratch_file_unless_large(mapped_navigator, path, count, expected):
    navigator = make_navigator()
    autosaver = MapAutosaver(navigator, path, pytest.fail)
    add_keyframes(navigator, mapped_navigator, count)
    run_tick(autosaver, 0)
    navigator.set_map(navigator.persistent_map)
    autosaver.close()
    assert count_keyframes_by_file(path.parent).get("scratch") == expected


def test_map_too_small_for_relocalization_is_not_replaced_by_smaller_map(mapped_navigator, tmp_path):
    for count, expected in ((5, 5), (0, 5), (4, 5), (6, 6)):
        navigator = make_navigator()
        autosaver = MapAutosaver(navigator, tmp_path / "memory", pytest.fail)
        add_keyframes(navigator, mapped_navigator, count)
        run_tick(autosaver, 0)
        autosaver.close()
        assert count_keyframes_by_file(tmp_path) == {"memory": [expected]}


def test_map_discarded_by_navigator_is_backed_up(path):
    navigator = make_navigator()
    original_bytes = path.read_bytes()
    autosaver = MapAutosaver(navigator, path, pytest.fail)
    navigator.clear_memory()
    autosaver.close()
    assert [file.read_bytes() for file in path.parent.glob("*.backup-*")] == [original_bytes]


def test_file_moved_to_memory_path_during_run_is_backed_up(path):
    original_bytes = path.read_bytes()
    memory_path = path.with_name("other")
    autosaver = MapAutosaver(make_navigator(), memory_path, pytest.fail)
    path.rename(memory_path)
    autosaver.close()
    assert [file.read_bytes() for file in path.parent.glob("*.backup-*")] == [original_bytes]


def test_full_disk_sets_error_and_fails_close_after_releasing_lock(mapped_navigator, tmp_path):
    navigator = make_navigator()
    path = tmp_path / "memory"
    errors = []
    autosaver = MapAutosaver(navigator, path, errors.append)
    add_keyframes(navigator, mapped_navigator, 10)
    with limit_file_size():
        autosaver.save_now()
        run_tick(autosaver, 0)
    assert (errors, os.listdir(tmp_path)) == ([autosaver.error], [".memory.lock"])
    assert "File too large" in autosaver.error
    run_tick(autosaver, RETRY_INTERVAL_S)
    assert (autosaver.error, count_keyframes_by_file(tmp_path)) == ("", {"memory": [10]})
    with limit_file_size(), pytest.raises(UserError, match=f"could not be saved to {path}"):
        autosaver.close()
    MapAutosaver(navigator, path, pytest.fail).close()
    assert count_keyframes_by_file(tmp_path) == {"memory": [10]}


def kill_while_saving(path, kill_count):
    """Runs in its own process, since forking one that has ROS threads is unsafe."""
    torch.set_num_threads(1)
    serializer = make_navigator()._map_serializer
    rng = np.random.default_rng(0)
    interrupted_count = 0
    snapshot = serializer.make_snapshot(serializer.load(path))

    def list_temp_names():
        return set(os.listdir(path.parent)) - {path.name}

    while interrupted_count < kill_count:
        stale_names = list_temp_names()
        if not (child := os.fork()):
            while True:
                serializer.save(snapshot, path)
        for _ in range(rng.integers(1, 300)):
            while not list_temp_names() - stale_names:
                pass
        os.kill(child, signal.SIGKILL)
        os.waitpid(child, 0)
        interrupted_count += bool(list_temp_names())
        torch.testing.assert_close(serializer.make_snapshot(serializer.load(path)), snapshot, rtol=0, atol=0)


def test_file_loads_after_kills_during_save_and_restart_removes_temp_files(path):
    subprocess.run([sys.executable, __file__, str(path)], check=True, timeout=300)
    assert len(os.listdir(path.parent)) == 2  # the file, and what the last kill left
    autosaver = MapAutosaver(make_navigator(), path, pytest.fail)
    assert sorted(os.listdir(path.parent)) == [".memory.lock", "memory"]
    autosaver.close()


if __name__ == "__main__":
    kill_while_saving(Path(sys.argv[1]), 50)
