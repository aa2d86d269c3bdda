"""Sequential readers for the storage files that `rosbags` rejects: truncated, corrupt or unindexed.

Each yields the complete messages, and records the loss in `damage`. The `mcap` library is not used, because it
discards a truncated chunk together with its complete messages.
"""

import bz2
import sqlite3
import struct
import zlib
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass
from io import SEEK_END, BytesIO
from pathlib import Path
from typing import Any, BinaryIO

import lz4.frame
import zstandard
from rosbags.rosbag1.reader import Header, ReaderError, RecordType
from rosbags.typesys.msg import normalize_msgtype

from memory_nav.bags.messages import Record
from memory_nav.core.output_paths import read_header

_MCAP_MAGIC = b"\x89MCAP0\r\n"
_ROS1_MAGIC = b"#ROSBAG V2.0\n"
_SQLITE_MAGIC = b"SQLite format 3\0"
_MCAP_FOOTER, _MCAP_SCHEMA, _MCAP_CHANNEL, _MCAP_MESSAGE, _MCAP_CHUNK = range(2, 7)  # opcodes
_MAX_RECORD_BYTES = 2**30
_DECOMPRESSORS: dict[str, Callable[[], Any]] = {
    "zstd": lambda: zstandard.ZstdDecompressor().decompressobj(),
    "lz4": lz4.frame.LZ4FrameDecompressor,
    "bz2": bz2.BZ2Decompressor,
}
_CORRUPTION_ERRORS = (struct.error, KeyError, ValueError, RuntimeError, ReaderError, zstandard.ZstdError)


_ReadEntry = Callable[[BinaryIO], Any]
_ParseEntry = Callable[[Any], Iterator[Record]]


@dataclass
class Damage:
    is_truncated: bool = False
    lost_bytes: int = 0


def _decompress_chunk(compression: str, data: bytes) -> bytes:
    """Truncated `data` gives its decodable prefix."""
    try:
        return data if compression in ("", "none") else _DECOMPRESSORS[compression]().decompress(data)
    except OSError as error:  # bz2 raises this for corrupt data
        raise ValueError(str(error)) from error


def _read_prefixed_bytes(stream: BinaryIO, length_format: str) -> tuple[bytes, bool]:
    """The bytes after a length prefix, and whether they are complete."""
    (length,) = struct.unpack(length_format, stream.read(struct.calcsize(length_format)))
    if length > _MAX_RECORD_BYTES:
        raise ValueError(f"record length {length} exceeds {_MAX_RECORD_BYTES}")
    return (data := stream.read(length)), len(data) == length


def _read_string(stream: BinaryIO) -> str:
    return _read_prefixed_bytes(stream, "<I")[0].decode()


def _scan_stream(stream: BinaryIO, read: _ReadEntry, parse: _ParseEntry, damage: Damage) -> Iterator[Record]:
    """An error in `parse` skips that entry. An error in `read` ends the scan."""
    start = stream.tell()
    end = stream.seek(0, SEEK_END)
    stream.seek(start)
    while (start := stream.tell()) < end:
        try:
            entry = read(stream)
        except _CORRUPTION_ERRORS:
            damage.lost_bytes += end - start
            return
        try:
            yield from parse(entry)
        except _CORRUPTION_ERRORS:
            damage.lost_bytes += stream.tell() - start


def _scan_file(path: Path, magic: bytes, read: _ReadEntry, parse: _ParseEntry, damage: Damage) -> Iterator[Record]:
    damage.is_truncated = True  # until `parse` finds a footer
    with path.open("rb") as stream:
        if stream.read(len(magic)) == magic:
            yield from _scan_stream(stream, read, parse, damage)
        else:
            damage.lost_bytes = path.stat().st_size


def recover_mcap(path: Path, damage: Damage) -> Iterator[Record]:
    message_types = {0: "unknown"}
    channels: dict[int, tuple[str, str, str]] = {}

    def read_entry(stream: BinaryIO) -> tuple[int, bytes, bool]:
        if not (opcode := stream.read(1)[0]):
            raise ValueError("opcode is 0")  # a power loss can leave zeros at the end of a file
        body, is_complete = _read_prefixed_bytes(stream, "<Q")
        if opcode == _MCAP_FOOTER:
            stream.read(len(_MCAP_MAGIC))
        return opcode, body, is_complete

    def parse_entry(entry: tuple[int, bytes, bool]) -> Iterator[Record]:
        opcode, body, is_complete = entry
        fields = BytesIO(body)
        if opcode == _MCAP_CHUNK:
            (checksum,) = struct.unpack("<24xI", fields.read(28))
            content = _decompress_chunk(_read_string(fields), _read_prefixed_bytes(fields, "<Q")[0])
            if not content or (is_complete and checksum not in (0, zlib.crc32(content))):
                raise ValueError("corrupt chunk")
            yield from _scan_stream(BytesIO(content), read_entry, parse_entry, damage)
        elif not is_complete:
            raise ValueError("truncated record")
        elif opcode == _MCAP_SCHEMA:
            (schema_id,) = struct.unpack("<H", fields.read(2))
            message_types[schema_id] = normalize_msgtype(_read_string(fields))
        elif opcode == _MCAP_CHANNEL:
            channel_id, schema_id = struct.unpack("<HH", fields.read(4))
            channels[channel_id] = _read_string(fields), message_types[schema_id], _read_string(fields)
        elif opcode == _MCAP_MESSAGE:
            channel_id, time = struct.unpack("<H4xq8x", fields.read(22))
            yield Record(*channels[channel_id], time, fields.read())
        elif opcode == _MCAP_FOOTER:
            damage.is_truncated = False

    return _scan_file(path, _MCAP_MAGIC, read_entry, parse_entry, damage)


def recover_ros1(path: Path, damage: Damage) -> Iterator[Record]:
    connections: dict[int, tuple[str, str]] = {}

    def read_entry(stream: BinaryIO) -> tuple[int, Header, bytes, bool]:
        header = Header.read(stream)
        return header.get_uint8("op"), header, *_read_prefixed_bytes(stream, "<I")

    def parse_entry(entry: tuple[int, Header, bytes, bool]) -> Iterator[Record]:
        opcode, header, body, is_complete = entry
        if opcode == RecordType.CHUNK:
            # The chunk that was open at a power loss has length zero, and its records follow it.
            content = _decompress_chunk(header.get_string("compression"), body)
            if body and not content:
                raise ValueError("corrupt chunk")
            yield from _scan_stream(BytesIO(content), read_entry, parse_entry, damage)
        elif not is_complete:
            raise ValueError("truncated record")
        elif opcode == RecordType.CONNECTION:
            message_type = Header.read(BytesIO(struct.pack("<I", len(body)) + body)).get_string("type")
            connections[header.get_uint32("conn")] = header.get_string("topic"), normalize_msgtype(message_type)
        elif opcode == RecordType.MSGDATA:
            yield Record(*connections[header.get_uint32("conn")], "ros1", header.get_time("time"), body)

    return _scan_file(path, _ROS1_MAGIC, read_entry, parse_entry, damage)


def read_sqlite_sizes(path: Path) -> tuple[int, int]:
    """The page size and the expected file size, in bytes. Both are 0 without a SQLite header."""
    header = read_header(path)
    if len(header) < 32 or not header.startswith(_SQLITE_MAGIC):
        return 0, 0
    page_size, page_count = struct.unpack_from(">16xH10xI", header)
    page_size = 65536 if page_size == 1 else page_size
    return page_size, page_size * page_count


def recover_db3(path: Path, damage: Damage) -> Iterator[Record]:
    file_size = path.stat().st_size
    expected_size = read_sqlite_sizes(path)[1]
    damage.is_truncated = not 0 < expected_size <= file_size
    query = (
        "SELECT messages.id, name, type, serialization_format, timestamp, data FROM messages NOT INDEXED"
        " CROSS JOIN topics ON topic_id = topics.id WHERE messages.id > ? ORDER BY messages.id LIMIT 1"
    )
    recovered_bytes = row_id = skip_count = 0
    is_corrupt = False
    with closing(sqlite3.connect(f"{path.resolve().as_uri()}?immutable=1", uri=True)) as database:
        with suppress(sqlite3.DatabaseError):
            database.execute("PRAGMA writable_schema = ON")  # otherwise SQLite rejects a truncated file
        while skip_count < 2**24:
            try:
                if not (row := database.execute(query, (row_id + skip_count,)).fetchone()):
                    break
            except sqlite3.DatabaseError:
                skip_count += 1 + skip_count // 8
                is_corrupt = True
                continue
            row_id = row[0]
            skip_count = 0
            record = Record(*row[1:])
            if isinstance(record.data, bytes) and isinstance(record.time, int):
                recovered_bytes += len(record.data)
                yield record
    if is_corrupt:
        damage.lost_bytes = max(file_size, expected_size) - recovered_bytes


READER_BY_SUFFIX = {".mcap": recover_mcap, ".db3": recover_db3, ".bag": recover_ros1, ".active": recover_ros1}
