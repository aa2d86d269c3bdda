"""The overwrite rule of every command: an existing file is replaced only if it is that command's regenerable output."""

import json
import os
from collections.abc import Callable
from pathlib import Path

from memory_nav.core.errors import UserError

_MAX_JSON_BYTES = 100_000_000
_HEADER_BYTES = 1024


def check_output_path(path: Path, is_own_output: Callable[[Path], bool] | None = None) -> None:
    """Raises UserError unless `path` may be written. Call it before any work starts.

    `is_own_output` recognizes the command's earlier output by its content; an empty file then passes too.
    Without it nothing is replaced, as is right for weights, recordings and files that users edit.
    """
    if os.path.lexists(path):
        remedy = "move it away, or give another output path"
        if is_own_output is None:
            raise UserError(f"{path} exists already and is never overwritten; {remedy}")
        if not (path.is_file() and (path.stat().st_size == 0 or is_own_output(path))):
            raise UserError(f"{path} exists, and is not this command's earlier output; {remedy}")
    directory = next(parent for parent in path.absolute().parents if os.path.lexists(parent))
    if not (directory.is_dir() and os.access(directory, os.W_OK | os.X_OK)):
        raise UserError(f"{path} cannot be written, as {directory} is not a writable directory; give another path")


def check_json_output_path(path: Path | None, *keys: str) -> None:
    """The command's own output is a JSON object with all of `keys`. `path` is None where no output is requested."""
    if path:
        check_output_path(path, lambda existing: read_json_keys(existing) >= set(keys))


def read_json_keys(path: Path) -> set[str]:
    """The top-level keys, or none if the file is not a JSON object."""
    try:
        content = json.loads(path.read_bytes()) if path.stat().st_size <= _MAX_JSON_BYTES else None
    except (ValueError, RecursionError):
        return set()
    return set(content) if isinstance(content, dict) else set()


def read_header(path: Path) -> bytes:
    """The start of the file, which is enough to recognize most formats."""
    with path.open("rb") as file:
        return file.read(_HEADER_BYTES)
