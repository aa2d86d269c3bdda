"""A bag's storage files in time order, its topics and its data loss. metadata.yaml is only cross-checked."""

from __future__ import annotations

import re
from array import array
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

import yaml
from tqdm import tqdm

from memory_nav.bags import messages
from memory_nav.bags.messages import Record
from memory_nav.bags.recovery import READER_BY_SUFFIX, Damage
from memory_nav.bags.storage import IndexedReadError, StorageFile
from memory_nav.core.errors import UserError
from memory_nav.core.file_io import open_temp_directory
from memory_nav.core.message_conversion import read_pose

_STAMPED_TYPES = (messages.IMAGE, messages.COMPRESSED_IMAGE, messages.ODOMETRY, messages.SCAN, messages.CLOCK)


@dataclass
class Topic:
    """The arrays cover the readable messages of sensors and clocks.

    `times` (the recorder's) and `stamps` (the header's) are nanoseconds. `poses` is odometry's x, y, yaw, flattened.
    """

    name: str
    message_type: str
    first_record: Record
    count: int = 0
    times: array[int] = field(default_factory=lambda: array("q"))
    stamps: array[int] = field(default_factory=lambda: array("q"))
    poses: array[float] = field(default_factory=lambda: array("d"))

    def add_record(self, record: Record) -> None:
        self.count += 1
        if self.message_type in _STAMPED_TYPES:
            with suppress(ValueError):  # Recording.iterate_events counts the error
                stamp = record.read_stamp()
                if self.message_type == messages.ODOMETRY:
                    self.poses.extend(read_pose(record.deserialize().pose.pose))
                self.times.append(record.time)
                self.stamps.append(stamp)

    def extend(self, other: Topic) -> None:
        self.count += other.count
        self.times += other.times
        self.stamps += other.stamps
        self.poses += other.poses


class Bag:
    def __init__(self, path: Path, temp_directory: Path) -> None:
        self.path = path
        files = [StorageFile(file_path, temp_directory) for file_path in _find_storage_paths(path)]
        topics_by_file = {file: _scan_topics(file) for file in files}
        self._files = sorted(files, key=lambda file: _get_start_time(topics_by_file[file]))
        merged: dict[tuple[str, str], Topic] = {}
        for topic in chain.from_iterable(topics_by_file[file] for file in self._files):
            if merged.setdefault((topic.name, topic.message_type), topic) is not topic:
                merged[topic.name, topic.message_type].extend(topic)
        self.topics = [merged[key] for key in sorted(merged)]
        damaged_files = [file for file in self._files if file.damage != Damage()]
        self.data_loss_warnings = [_describe_damage(file, topics_by_file[file]) for file in damaged_files]
        self.data_loss_warnings += self._compare_with_metadata()

    @property
    def count(self) -> int:
        return sum(topic.count for topic in self.topics)

    def iterate_records(self) -> Iterator[Record]:
        return chain.from_iterable(file.iterate_records() for file in self._files)

    def describe_contents(self) -> str:
        lines = [f"  {topic.count:7} {topic.name} ({topic.message_type})" for topic in self.topics]
        return "\n".join([f"It holds {self.count} messages{':' if lines else '.'}", *lines, *self.data_loss_warnings])

    def _compare_with_metadata(self) -> list[str]:
        """One warning if metadata.yaml counts more messages than the files contain."""
        try:
            metadata = yaml.safe_load((self.path / "metadata.yaml").read_bytes())["rosbag2_bagfile_information"]
            expected_count = int(metadata["message_count"])
            file_names = [Path(file_path).name for file_path in metadata["relative_file_paths"]]
        except (OSError, yaml.YAMLError, KeyError, TypeError, ValueError):
            return []
        if (lost_count := expected_count - self.count) <= 0:
            return []
        warning = f"metadata.yaml counts {expected_count} messages, which is {lost_count} more than were found."
        if missing_names := [name for name in file_names if not (self.path / name).exists()]:
            warning += f" It lists {', '.join(missing_names)}, which the directory lacks."
        return [warning]


@contextmanager
def open_bag(path: Path) -> Iterator[Bag]:
    """`path`: a storage file, a directory of them, or its metadata.yaml."""
    with open_temp_directory() as temp_directory:
        yield Bag(path.parent if path.name == "metadata.yaml" else path, temp_directory)


def _find_storage_paths(path: Path) -> list[Path]:
    if not path.exists():
        raise UserError(f"{path} does not exist")
    files = sorted(file for file in path.iterdir() if not file.name.startswith(".")) if path.is_dir() else [path]
    files = [file for file in files if file.is_file() and _get_storage_suffix(file) in READER_BY_SUFFIX]
    if not files:
        raise UserError(f"{path} is not a bag: give an .mcap, .db3, .zstd or .bag file, or a directory of them")
    # A recorder that is killed during compression leaves both the original and a partial .zstd file.
    files = [file for file in files if file.suffix != ".zstd" or file.with_suffix("") not in files]
    if len({re.sub(r"[-_\d]|\.zstd$|\.active$", "", file.name) for file in files}) > 1:
        raise UserError(f"{path} holds more than one recording; give one of {', '.join(file.name for file in files)}")
    return files


def _get_storage_suffix(path: Path) -> str:
    return Path(path.name.removesuffix(".zstd")).suffix


def _scan_topics(file: StorageFile) -> list[Topic]:
    topics: dict[tuple[str, str], Topic] = {}
    try:
        for record in tqdm(file.iterate_records(), f"reading {file.name}", unit=" messages", delay=2, mininterval=2):
            if (key := (record.topic, record.message_type)) not in topics:
                topics[key] = Topic(*key, record)
            topics[key].add_record(record)
    except IndexedReadError:
        return _scan_topics(file)
    return list(topics.values())


def _get_start_time(topics: list[Topic]) -> int:
    return min((topic.first_record.time for topic in topics), default=2**63)


def _describe_damage(file: StorageFile, topics: list[Topic]) -> str:
    message_count = sum(topic.count for topic in topics)
    summary = f"Its {message_count} whole messages were used, and {file.damage.lost_bytes:,} bytes could not be read."
    if file.damage.is_truncated:
        return f"{file.name} is cut short. {summary} Whatever was recorded after them is not in the file."
    return f"{file.name} is damaged. {summary}"
