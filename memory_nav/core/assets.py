"""Paths of the packaged data files, valid in a checkout, a wheel and a colcon install."""

import os
from pathlib import Path

ASSETS_DIRECTORY = Path(__file__).resolve().parent.parent / "assets"
CONFIG_DIRECTORY = ASSETS_DIRECTORY / "config"
WORLDS_DIRECTORY = ASSETS_DIRECTORY / "worlds"
SHIPPED_CHECKPOINT = ASSETS_DIRECTORY / "navigator.safetensors"
SHIPPED_CONTROLLER = ASSETS_DIRECTORY / "driver.safetensors"
SHIPPED_PLACE_RECOGNITION = ASSETS_DIRECTORY / "recogniser.safetensors"


def get_cache_directory() -> Path:
    """Where fetched data is kept."""
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "memory_nav")
    return Path(os.environ.get("MEMORY_NAV_CACHE") or default)
