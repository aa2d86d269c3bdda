"""Atomic writes, and temporary directories that do not accumulate when their process is killed."""

import fcntl
import json
import os
import re
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

_TEMP_PREFIX = ".memory_nav-tmp-"
_TEMP_NAME_PATTERN = re.compile(re.escape(_TEMP_PREFIX) + r"[a-z0-9_]{8}")
_LOCK_NAME = ".owner.lock"


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yields a path to write to, which is renamed to `path` unless the block raises.

    It is in a temporary directory, which also contains any temporary file that the writing library creates.
    """
    path.parent.mkdir(parents=True, exist_ok=True)
    with open_temp_directory(path.parent) as directory:
        yield directory / path.name
        (directory / path.name).replace(path)


@contextmanager
def open_temp_directory(parent: Path | None = None) -> Iterator[Path]:
    """Yields a new directory in `parent` (default: the system's), after removing those of killed processes."""
    parent = parent or Path(tempfile.gettempdir())
    remove_stale_temp_directories(parent)
    directory, descriptor = _create_locked_directory(parent)
    try:
        yield directory
    finally:
        shutil.rmtree(directory, ignore_errors=True)
        os.close(descriptor)


def remove_stale_temp_directories(parent: Path) -> None:
    """Removes the directories of `open_temp_directory` whose lock no live process holds."""
    with suppress(OSError):
        for name in filter(_TEMP_NAME_PATTERN.fullmatch, os.listdir(parent)):
            with suppress(OSError):  # locked, already removed, or another user's
                _remove_if_unlocked(parent / name)


def _remove_if_unlocked(directory: Path) -> None:
    if directory.is_symlink():
        return
    descriptor = _open_lock_file(directory)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        shutil.rmtree(directory)
    finally:
        os.close(descriptor)


def _create_locked_directory(parent: Path) -> tuple[Path, int]:
    while True:
        directory = Path(tempfile.mkdtemp(prefix=_TEMP_PREFIX, dir=parent))
        # Until the lock is held, another process may remove the directory as stale.
        with suppress(FileNotFoundError):
            descriptor = _open_lock_file(directory)
            with suppress(OSError):  # on a file system without locks, nothing is removed as stale
                fcntl.flock(descriptor, fcntl.LOCK_EX)
            if os.fstat(descriptor).st_nlink:
                return directory, descriptor
            os.close(descriptor)


def _open_lock_file(directory: Path) -> int:
    return os.open(directory / _LOCK_NAME, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)


def write_json(content: dict[str, Any], path: Path | None) -> None:
    if path:
        with atomic_write(path) as temp_path:
            temp_path.write_text(json.dumps(content, indent=1) + "\n")
