"""How make selects the interpreter of .venv. PATH holds only basic commands and the scripts of each test."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
VERSION = "{}.{}".format(*sys.version_info)
BASE_PYTHON = sys._base_executable
RUN_PYTHON = f'exec "{BASE_PYTHON}" "$@"'


def write_script(path, body):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{body}\n")
    path.chmod(0o755)


@pytest.fixture
def checkout(tmp_path):
    shutil.copytree(ROOT / ".ci", tmp_path / ".ci")
    for name in ("Makefile", "setup.py"):
        shutil.copy(ROOT / name, tmp_path)
    (tmp_path / ".python-version").write_text(f"{VERSION}\n")
    (tmp_path / "bin").mkdir()
    for command in ("bash", "cp", "dirname", "grep", "head", "make", "mkdir", "mv", "rm"):
        (tmp_path / "bin" / command).symlink_to(shutil.which(command))
    write_script(tmp_path / "bin" / f"python{VERSION}", "exit 127")  # a pyenv shim of a version that is not installed
    return tmp_path


def run_command(checkout, *command, **environment):
    environment["PATH"] = f"{checkout}/bin:{checkout}/other_bin"
    return subprocess.run(command, cwd=checkout, env=environment, capture_output=True, text=True, check=False)


def assert_python_is_found(checkout):
    result = run_command(checkout, ".ci/find-python", VERSION)
    assert result.returncode == 0, result.stderr
    assert Path(result.stdout.strip()).samefile(BASE_PYTHON)


def test_interpreter_after_a_broken_shim_is_found(checkout):
    write_script(checkout / "other_bin" / f"python{VERSION}", RUN_PYTHON)
    assert_python_is_found(checkout)


def test_uv_obtains_a_missing_interpreter(checkout):
    write_script(checkout / "download", RUN_PYTHON)
    write_script(
        checkout / "bin/uv",
        f'case "$*" in "python install {VERSION}") mv download installed; echo done;; '
        f'"python find --system {VERSION}") echo ./installed;; esac',
    )
    assert_python_is_found(checkout)


def test_conda_obtains_a_missing_interpreter_once_if_uv_fails(checkout):
    write_script(checkout / "download", RUN_PYTHON)
    write_script(checkout / "bin/uv", "exit 1")
    write_script(checkout / "bin/mamba", 'echo "$*" >> mamba.log; mkdir -p "$4/bin"; cp download "$4/bin/python"')
    assert_python_is_found(checkout)
    assert_python_is_found(checkout)
    (arguments,) = (checkout / "mamba.log").read_text().splitlines()
    assert arguments.endswith(f"--override-channels -c conda-forge python={VERSION}")


def test_other_version_is_rejected_with_the_remedy(checkout):
    write_script(checkout / "bin/python3", RUN_PYTHON)
    (checkout / ".python-version").write_text("3.99\n")
    result = run_command(checkout, "make", "demo")
    assert result.returncode != 0
    assert "Install python3.99" in result.stderr
    assert not (checkout / ".venv").exists()


def test_venv_of_another_version_is_replaced_once(checkout):
    write_script(checkout / "bin/python3", RUN_PYTHON)
    write_script(checkout / ".venv/bin/python", "echo 3.9")
    write_script(checkout / ".venv/bin/pip", "exit 1")
    (checkout / ".venv/pyvenv.cfg").write_text("include-system-site-packages = false\n")
    for _ in range(2):
        result = run_command(checkout, "make", ".venv/pyvenv.cfg")
        assert result.returncode == 0, result.stderr
    assert run_command(checkout, ".venv/bin/python", "--version").stdout.startswith(f"Python {VERSION}.")
    assert run_command(checkout, ".venv.old/bin/python").stdout == "3.9\n"


@pytest.mark.parametrize(
    ("variables", "expected"),
    [({"PYTHON": "python3"}, "-m venv .venv"), ({"AMENT_PREFIX_PATH": "/ros"}, "-m venv --system-site-packages .venv")],
)
def test_python_variable_and_sourced_ros_override_python_version(checkout, variables, expected):
    write_script(checkout / "other_bin" / f"python{VERSION}", RUN_PYTHON)
    write_script(
        checkout / "bin/python3",
        'case "$*" in *version_info*) echo 3.9;; *_base_executable*) echo "$0";; -m*) echo "$*" > python.log;; esac',
    )
    result = run_command(checkout, "make", ".venv/pyvenv.cfg", **variables)
    assert result.returncode == 0, result.stderr
    assert (checkout / "python.log").read_text().strip() == expected
