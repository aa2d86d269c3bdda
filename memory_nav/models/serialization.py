"""The format of every stored file: safetensors, with a format version and a checksum in its metadata."""

import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from memory_nav.core.errors import UserError
from memory_nav.core.file_io import atomic_write

Tensors = dict[str, Tensor]


class FileFormat(NamedTuple):
    name: str  # stored under the metadata key "kind"
    version: int  # the one that is written; all from 1 are read


def compute_checksum(tensors: Tensors, metadata: dict[str, str] | None = None) -> str:
    digest = hashlib.sha256(json.dumps(metadata or {}, sort_keys=True).encode())
    for name, value in sorted(tensors.items()):
        digest.update(f"{name}{tuple(value.shape)}".encode())
        digest.update(value.cpu().numpy().tobytes())
    return digest.hexdigest()


def write_tensor_file(path: Path, file_format: FileFormat, tensors: Tensors, metadata: dict[str, str]) -> None:
    tensors = {name: value.cpu() for name, value in tensors.items()}
    metadata = metadata | {"kind": file_format.name, "format_version": str(file_format.version)}
    save_tensors(path, tensors, metadata | {"sha256": compute_checksum(tensors, metadata)})


def save_tensors(path: Path, tensors: Tensors, metadata: dict[str, str] | None = None) -> None:
    """Writes plain safetensors atomically. Raises OSError."""
    with atomic_write(path) as temp_path:
        try:
            save_file({name: value.contiguous() for name, value in tensors.items()}, temp_path, metadata)
        except SafetensorError as error:  # how it reports a full disk
            raise OSError(f"writing {path.name} failed: {error}") from error
        with temp_path.open("rb") as file:
            os.fsync(file.fileno())  # or a power cut could leave the new name on an empty file


def has_format(path: Path, file_format: FileFormat) -> bool:
    """Whether the file's metadata names this format. False for an unreadable file; `open_tensor_file` reports why."""
    try:
        with safe_open(path, "pt") as file:
            return (file.metadata() or {}).get("kind") == file_format.name
    except (SafetensorError, OSError):
        return False


@contextmanager
def open_tensor_file(path: Path, file_format: FileFormat) -> Iterator[tuple[Tensors, dict[str, str]]]:
    """Yields the tensors and the metadata. Raises UserError, also for a data error inside the `with` block."""
    label = f"{file_format.name} {path}"
    if not path.is_file():
        raise UserError(f"{label} does not exist")
    try:
        with safe_open(path, "pt") as file:
            metadata = dict(file.metadata() or {})
            if metadata.get("kind") != file_format.name:
                raise UserError(f"{path} is not a memory_nav {file_format.name}")
            if (version := metadata["format_version"]) not in map(str, range(1, file_format.version + 1)):
                raise UserError(
                    f"{label} has format version {version}; this release reads up to version {file_format.version}"
                )
            tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118
        if metadata.pop("sha256") != compute_checksum(tensors, metadata):
            raise ValueError("the sha256 checksum does not match the contents")
        if invalid_names := [name for name, value in tensors.items() if not value.isfinite().all()]:
            raise ValueError(f"tensor {invalid_names[0]} is not finite")
        yield tensors, metadata
    except (SafetensorError, OSError, LookupError, ValueError, TypeError, RuntimeError) as error:
        raise UserError(f"{label} is damaged: {' '.join(str(error).split())[:200]}") from error
