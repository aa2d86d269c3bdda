"""With ROS from apt, launch files run in the system Python, which has only what package.xml declares."""

import ast
import re
import shlex
import subprocess
import sys
import xml.etree.ElementTree as ET
from importlib.util import find_spec
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from memory_nav.cli.main import HARNESS_PROGRAMS
from memory_nav.core.assets import CONFIG_DIRECTORY

ROOT = Path(__file__).resolve().parents[2]
LAUNCH_FILES = sorted(ROOT.glob("launch/*.launch.py"))
DECLARED_PACKAGES = {element.text for element in ET.parse(ROOT / "package.xml").findall("exec_depend")}
SYSTEM_LIBRARIES = {name.removeprefix("python3-") for name in DECLARED_PACKAGES if name.startswith("python3-")}
MODULE_NAMES = {"opencv": ["cv2"], "pil": ["PIL"], "jinja2": ["jinja2", "markupsafe"]}

parametrize_launch_files = pytest.mark.parametrize("path", LAUNCH_FILES, ids=lambda path: path.name)


def find_nodes(path, node_type):
    return [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, node_type)]


def find_keyword_values(path, keyword):
    return [node.value for node in find_nodes(path, ast.keyword) if node.arg == keyword]


@pytest.fixture(scope="module")
def run_in_system_python(tmp_path_factory):
    """Runs code in an interpreter that has the standard library, memory_nav and package.xml's python3-* libraries."""
    site_directory = tmp_path_factory.mktemp("site")
    for library in SYSTEM_LIBRARIES:
        for module_name in MODULE_NAMES.get(library, [library]):
            origin = Path(find_spec(module_name).origin)
            target = origin.parent if origin.name == "__init__.py" else origin
            (site_directory / target.name).symlink_to(target)
    (site_directory / "memory_nav").symlink_to(ROOT / "memory_nav")

    def run_code(code):
        code = f"import sys; sys.path.append({str(site_directory)!r})\n{code}"
        return subprocess.run([sys.executable, "-I", "-S", "-c", code], capture_output=True, text=True, check=False)

    return run_code


def test_system_python_lacks_pip_dependencies(run_in_system_python):
    assert "No module named 'transforms3d'" in run_in_system_python("import transforms3d").stderr


@parametrize_launch_files
def test_launch_file_imports_only_declared_packages(path, run_in_system_python):
    statements = []
    for node in find_nodes(path, (ast.Import, ast.ImportFrom)):
        module_name = node.module if isinstance(node, ast.ImportFrom) else node.names[0].name
        if module_name.partition(".")[0] not in DECLARED_PACKAGES:  # the ROS wheels do not include launch
            statements.append(ast.unparse(node))
    assert statements
    result = run_in_system_python("\n".join(statements))
    assert result.returncode == 0, result.stderr


def test_launch_parameters_of_each_profile_need_only_declared_packages(run_in_system_python):
    params_file = str(CONFIG_DIRECTORY / "params.yaml")
    arguments = [{"robot": path.stem, "params_file": params_file} for path in CONFIG_DIRECTORY.glob("robots/*.yaml")]
    result = run_in_system_python(
        "from memory_nav.ros.launch_parameters import resolve_launch_parameters\n"
        f"[*map(resolve_launch_parameters, {arguments})]"
    )
    assert result.returncode == 0, result.stderr


@parametrize_launch_files
def test_launch_file_starts_only_executables_of_declared_packages(path):
    assert {value.value for value in find_keyword_values(path, "package")} <= {*DECLARED_PACKAGES, "memory_nav"}
    assert "sys.executable" not in [ast.unparse(node) for node in find_nodes(path, ast.Attribute)]
    assert "python_module" not in [node.id for node in find_nodes(path, ast.Name)]


def test_harness_programs_exist():
    assert [name for name in HARNESS_PROGRAMS if not find_spec(f"memory_nav.harness.{name}")] == []


def test_harness_verb_forwards_arguments_and_exit_status():
    arguments = ["gazebo.server", "--headless", "--", "-missing.sdf", "burger", "-1e-3", "0", "0", "0"]
    command = [sys.executable, "-m", "memory_nav", "harness", *arguments]
    result = subprocess.run(command, capture_output=True, text=True, check=False, cwd=ROOT)
    assert result.returncode == 2
    assert "unknown world '-missing.sdf'" in result.stderr


@pytest.fixture(scope="module")
def documented_requirements():
    """The requirements that docs/install.md passes to pip in a ROS 2 workspace."""
    section = (ROOT / "docs/install.md").read_text().split("## In a ROS 2 workspace")[1].replace("\\\n", "")
    return [Requirement(token) for token in shlex.split(re.search(r"pip install (.*)", section)[1])]


def test_documented_install_covers_install_requires(documented_requirements):
    (requirements,) = find_keyword_values(ROOT / "setup.py", "install_requires")
    required = {Requirement(node.value).name.lower() for node in requirements.elts if isinstance(node, ast.Constant)}
    provided = {requirement.name for requirement in documented_requirements} | SYSTEM_LIBRARIES
    assert {{"pyyaml": "yaml", "pillow": "pil"}.get(name, name) for name in required} <= provided


@pytest.mark.parametrize(("python_version", "expected"), [("3.10", False), ("3.12", False), ("3.14", True)])
def test_documented_install_allows_numpy_2_only_on_newer_python(documented_requirements, python_version, expected):
    (numpy,) = [requirement for requirement in documented_requirements if requirement.name == "numpy"]
    is_applied = numpy.marker is None or numpy.marker.evaluate({"python_version": python_version})
    assert (not is_applied or "2.3" in numpy.specifier) == expected
