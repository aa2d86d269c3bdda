"""Module look-up in the directory layout of each Gazebo release. test_gazebo.py runs the real bindings."""

import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
MESSAGE_NAMES = "boolean camera_info clock contacts image laserscan odometry physics pose twist"


def import_bindings(site_directory, package_names):
    for package_name in package_names.split():
        (package := site_directory / "gz" / package_name).mkdir(parents=True)
        (package / "__init__.py").touch()
        if package_name.startswith("msgs"):
            for message_name in MESSAGE_NAMES.split():
                (package / f"{message_name}_pb2.py").touch()
    code = (
        f"import sys; sys.path += {[str(site_directory), str(ROOT)]}\n"
        "from memory_nav.harness.gazebo.bindings import transport, twist_pb2\n"
        "print(transport.__name__, twist_pb2.__name__)"
    )
    return subprocess.run([sys.executable, "-I", "-S", "-c", code], capture_output=True, text=True, check=False)


@pytest.mark.parametrize(
    ("package_names", "expected"),
    [
        ("transport13 msgs10", "gz.transport13 gz.msgs10.twist_pb2"),
        ("transport14 msgs11", "gz.transport14 gz.msgs11.twist_pb2"),
        ("transport msgs transport13 msgs10", "gz.transport gz.msgs.twist_pb2"),
        ("msgs11 transport13 msgs10", "gz.transport13 gz.msgs10.twist_pb2"),
    ],
)
def test_newest_complete_release_is_imported(tmp_path, package_names, expected):
    result = import_bindings(tmp_path, package_names)
    assert result.stdout.strip() == expected, result.stderr


@pytest.mark.parametrize("package_names", ["", "transport13 msgs11"])
def test_missing_release_names_the_packages_to_install(tmp_path, package_names):
    message = import_bindings(tmp_path, package_names).stderr.splitlines()[-1]
    assert "UserError" in message
    assert "python3-gz-transport13" in message
