"""One storage file of a bag. It is never modified: decompression and repair work on a temporary copy."""

import os
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import zstandard
from rosbags import rosbag1, rosbag2

from memory_nav.bags import recovery
from memory_nav.bags.messages import Record


class IndexedReadError(Exception):
    """`rosbags` cannot read all of a file."""


class StorageFile:
    def __init__(self, path: Path, temp_directory: Path) -> None:
        self.name = path.name
        self.damage = recovery.Damage()
        self._needs_recovery = False
        self._path = _decompress_file(path, temp_directory / path.stem) if path.suffix == ".zstd" else path
        if self._path.suffix == ".db3":
            self._path = _repair_database(self._path, temp_directory)

    def iterate_records(self) -> Iterator[Record]:
        """After an IndexedReadError, call it again: it then scans the file sequentially."""
        self.damage = recovery.Damage()
        recover = recovery.READER_BY_SUFFIX[self._path.suffix]
        for record in recover(self._path, self.damage) if self._needs_recovery else self._read_indexed_records():
            yield record._replace(topic="/" + record.topic.lstrip("/"))

    def _read_indexed_records(self) -> Iterator[Record]:
        reader_type: Any = rosbag2.Reader if self._path.suffix in (".mcap", ".db3") else rosbag1.Reader
        message_count = 0
        try:
            with reader_type(self._path) as bag:
                for connection, time, data in bag.messages():
                    message_count += 1
                    encoding = getattr(connection.ext, "serialization_format", "ros1")
                    yield Record(connection.topic, connection.msgtype, encoding, time, data)
                if message_count != bag.message_count:  # rosbags skips unindexed MCAP chunks
                    raise IndexedReadError
        except Exception as error:  # rosbags raises arbitrary exception types on a corrupt file
            self._needs_recovery = True
            raise IndexedReadError from error


def _decompress_file(path: Path, output_path: Path) -> Path:
    """Decompresses up to the first error."""
    with path.open("rb") as source, output_path.open("wb") as destination, suppress(zstandard.ZstdError):
        zstandard.ZstdDecompressor().copy_stream(source, destination)
    return output_path


def _repair_database(path: Path, temp_directory: Path) -> Path:
    """`path` or, if needed, a copy without a partial last page and with a killed recorder's journal applied."""
    journals = [Path(f"{path}{suffix}") for suffix in ("-wal", "-journal")]
    journals = [journal for journal in journals if journal.exists() and journal.stat().st_size]
    file_size = path.stat().st_size
    partial_page_size = file_size % (recovery.read_sqlite_sizes(path)[0] or 1)
    if not journals and not partial_page_size:
        return path
    if path.parent != temp_directory:
        for source in (path, *journals):
            shutil.copyfile(source, temp_directory / source.name)
    os.truncate(copy_path := temp_directory / path.name, file_size - partial_page_size)
    with suppress(sqlite3.DatabaseError), closing(sqlite3.connect(copy_path)) as database:
        database.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    return copy_path
