import importlib
import os
from pathlib import Path

import numpy as np
import pytest
import torch
from assets import write_archive
from command_recorder import CommandRecorder

from memory_nav.core.robot_profile import load_profile
from memory_nav.sim.library.library import load_library

torch.set_num_threads(1)
# Tests download nothing, and see the user's model cache only through the `backbone` fixture.
_default_hub_cache = Path(os.environ.get("HF_HOME", Path.home() / ".cache/huggingface"), "hub")
os.environ.setdefault("MEMORY_NAV_TEST_HUB_CACHE", os.environ.get("HF_HUB_CACHE", str(_default_hub_cache)))
os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_CACHE": str(Path(__file__).parent / "no_hub_cache")}
# Some test files also run as scripts, and import the helpers in this directory.
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(Path(__file__).parent)]))


def pytest_addoption(parser):
    parser.addoption("--record-commands", metavar="FILE", help="append a digest of each test's commands to FILE")


def pytest_configure(config):
    if output_path := config.getoption("record_commands"):
        config.pluginmanager.register(CommandRecorder(output_path))
    # Without rclpy the ROS tests would skip, which in CI must be a failure.
    if os.environ.get("CI"):
        importlib.import_module("rclpy")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """A file's tests share fixtures, so they share a worker. So do all ROS tests, whose domains could collide."""
    for item in items:
        item.add_marker(pytest.mark.xdist_group("ros" if item.path.parent.name == "ros" else item.path.stem))


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(scope="session")
def robot():
    return load_profile("waffle_pi")


@pytest.fixture(scope="session")
def backbone():
    """The directory of the large encoder's backbone."""
    hub_cache = Path(os.environ["MEMORY_NAV_TEST_HUB_CACHE"])
    paths = sorted(hub_cache.glob("models--facebook--dinov2-small/snapshots/*/model.safetensors"))
    if not paths:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("run: python -m memory_nav fetch")
    return str(paths[0].parent)


@pytest.fixture(scope="session", autouse=True)
def _use_synthetic_furniture(tmp_path_factory):
    os.environ["MEMORY_NAV_CACHE"] = str(directory := tmp_path_factory.mktemp("furniture"))
    (directory / "archives").mkdir()
    write_archive(directory / "archives/synthetic.sh3f")


@pytest.fixture
def library():
    pytest.importorskip("fast_simplification")
    return load_library("validation")


@pytest.fixture(scope="session")
def data():
    if not os.environ.get("MEMORY_NAV_DATA"):
        pytest.skip("MEMORY_NAV_DATA does not name the directory of third-party data")
    return Path(os.environ["MEMORY_NAV_DATA"])
