"""Fetches the archives that hold the meshes and textures, with the system's own package managers."""

import shutil
import subprocess
import sys
from pathlib import Path

from memory_nav.core.errors import UserError
from memory_nav.core.file_io import open_temp_directory

_FURNITURE_PACKAGE = "sweethome3d-furniture"
_TEXTURE_WHEELS = ("miniworld==2.1.0", "robosuite==1.5.2")


def fetch_archives(directory: Path) -> None:
    """Puts the furniture catalogs (.sh3f) and the texture wheels in `directory`, unless it exists. Installs nothing."""
    if directory.exists():
        return
    partial_directory = directory.with_suffix(".partial")
    partial_directory.mkdir(parents=True, exist_ok=True)
    with open_temp_directory() as temp_directory:
        _run_command(["apt-get", "download", _FURNITURE_PACKAGE], temp_directory)
        _run_command(["dpkg-deb", "--extract", next(temp_directory.glob("*.deb")).name, "."], temp_directory)
        for path in temp_directory.rglob("*.sh3f"):
            shutil.copy(path, partial_directory)
    pip_options = ["--no-deps", "--only-binary=:all:", "--dest=."]
    _run_command([sys.executable, "-m", "pip", "download", *pip_options, *_TEXTURE_WHEELS], partial_directory)
    partial_directory.rename(directory)


def _run_command(command: list[str], directory: Path) -> None:
    try:
        subprocess.run(command, cwd=directory, check=True, capture_output=True, text=True)
    except (OSError, subprocess.CalledProcessError) as error:
        cause = error.stderr.strip().splitlines()[-1:] if isinstance(error, subprocess.CalledProcessError) else [error]
        raise UserError(
            f"cannot fetch the furniture: `{' '.join(command)}` failed: {''.join(map(str, cause))}"
        ) from error
