"""Every command that writes, against files that it must not replace."""

import importlib
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from memory_nav.cli.main import main
from memory_nav.core.cli_support import run_with_error_handling
from memory_nav.core.errors import UserError
from memory_nav.core.output_paths import check_json_output_path, check_output_path
from memory_nav.core.video import is_video_of_size, open_video

USER_CONTENT = '{"suite": "my notes"}\n'


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def assert_rejected(run_command, file_name, capsys):
    """The command names the file and a remedy, and writes nothing. Its inputs are missing, so the check came first."""
    (path := Path(file_name)).parent.mkdir(parents=True, exist_ok=True)
    path.write_text(USER_CONTENT)
    expected_paths = sorted(Path().rglob("*"))
    assert run_command() == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert file_name.startswith(message.split()[1])
    assert "move it away" in message
    assert (path.read_text(), sorted(Path().rglob("*"))) == (USER_CONTENT, expected_paths)


@pytest.mark.parametrize(
    ("command", "file_names"),
    [
        ("world my.sdf --map missing.yaml", "my.sdf my/my_0.obj my"),
        ("export --checkpoint missing", "encoder.onnx"),
        ("calibrate missing", "robot.yaml"),
        ("eval --suite goals --map missing.yaml --json out.json", "out.json"),
        ("bench --frames 1 --json out.json", "out.json"),
        ("compare missing --out page.md", "page.md"),
        ("watch missing --out my.mp4", "my.mp4"),
        ("replay missing --out .", "report.html metrics.json timing.json frames.csv frames_compared.csv"),
        ("replay missing --save-memory my.safetensors", "my.safetensors"),
        ("train --from-bag missing --out .", "navigator.safetensors result.json"),
        ("train --out .", "navigator.safetensors encoder_only.safetensors encoder.png fusion.safetensors"),
        ("train recogniser --out .", "recogniser.safetensors progress.png"),
        ("learn i_maze --out .", "policy.safetensors result.json state.safetensors"),
        ("demo --map missing.yaml --out .", "demo.mp4 demo.png node.log"),
        ("demo --map missing.yaml --record bag", "bag/metadata.yaml"),
    ],
)
def test_verb_does_not_overwrite_a_user_file(command, file_names, capsys, tmp_path_factory, monkeypatch):
    if module_name := {"demo": "rclpy", "export": "onnx"}.get(command.split()[0]):
        pytest.importorskip(module_name)
    for file_name in file_names.split():
        monkeypatch.chdir(tmp_path_factory.mktemp("output"))
        assert_rejected(lambda: main(command.split()), file_name, capsys)


@pytest.mark.parametrize(
    ("module_name", "arguments", "file_name"),
    [
        ("endurance", "--minutes 0 --json out.json", "out.json"),
        ("gazebo_tour", "missing bag", "bag/metadata.yaml"),
    ],
)
def test_harness_program_does_not_overwrite_a_user_file(module_name, arguments, file_name, capsys, monkeypatch):
    try:
        module = importlib.import_module(f"memory_nav.harness.{module_name}")
    except (ImportError, UserError) as error:
        pytest.skip(str(error))
    monkeypatch.setattr(sys, "argv", [module_name, *arguments.split()])
    assert_rejected(lambda: run_with_error_handling(module.main), file_name, capsys)


def test_second_world_and_second_export_are_rejected():
    pytest.importorskip("onnx")
    for command in (["world", "my.sdf", "--kind", "hall"], ["export"]):
        assert [main(command), main(command)] == [0, 2]


def test_second_demo_may_replace_earlier_output(tmp_path):
    pytest.importorskip("rclpy")
    from memory_nav.harness.demo import main as demo
    from memory_nav.harness.demo import video_recorder

    client = SimpleNamespace(subscribe_latest=lambda *arguments: None)
    image = np.zeros((*video_recorder._FRAME_SIZE[::-1], 3), np.uint8)
    for has_frame in (False, True, True):
        demo.validate_outputs(tmp_path, None)
        (tmp_path / "node.log").write_text("started")
        with closing(video_recorder.VideoRecorder(client, np.zeros((4, 2)), tmp_path / "demo.mp4")) as recorder:
            if has_frame:
                recorder._last = image
                recorder._video.write(image)
        assert (tmp_path / "demo.mp4").exists() == (tmp_path / "demo.png").exists() == has_frame
    with pytest.raises(UserError, match="inside --record"):
        demo.validate_outputs(tmp_path / "bag", tmp_path / "bag")


def test_interrupted_video_leaves_the_earlier_file(tmp_path):
    def write_video(size, error=None):
        with open_video(tmp_path / "my.mp4", 10, size) as video:
            video.write(np.zeros((*size[::-1], 3), np.uint8))
            if error:
                raise error

    write_video((64, 48))
    with pytest.raises(KeyboardInterrupt):
        write_video((32, 32), KeyboardInterrupt)
    assert [is_video_of_size(tmp_path / "my.mp4", size) for size in ((64, 48), (32, 32))] == [True, False]


def test_directories_broken_links_and_unwritable_paths_are_rejected(tmp_path):
    (tmp_path / "link").symlink_to("missing")
    (tmp_path / "empty").touch()
    check_json_output_path(tmp_path / "empty", "key")
    for path, cause in ((tmp_path, "exists"), (tmp_path / "link", "exists"), (tmp_path / "empty/a/b", "writable")):
        with pytest.raises(UserError, match=cause):
            check_output_path(path, lambda existing: True)
