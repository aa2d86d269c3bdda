"""Saves a Navigator's map to the memory file, and any map that it would otherwise discard to a file beside that."""

import fcntl
import itertools
import math
import os
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from memory_nav.core.errors import UserError
from memory_nav.core.file_io import remove_stale_temp_directories
from memory_nav.mapping.map_serializer import MapSerializer
from memory_nav.mapping.neural_map import NeuralMap
from memory_nav.models.serialization import Tensors
from memory_nav.navigation.navigator import Navigator

SAVE_INTERVAL_S = 30.0
RETRY_INTERVAL_S = 3.0
# Relocalizing takes far fewer keyframes. A scratch map this large covers space that the persistent map lacks.
MIN_RETAINED_SCRATCH_KEYFRAMES = 150


class _Revision(NamedTuple):
    annotations: object  # names and hazard marks
    keyframes: tuple[int, int] | None  # the count, and the newest row; None while changes are not saved
    frame_count: int


@dataclass(eq=False)
class _TrackedMap:
    neural_map: NeuralMap
    path: Path | None = None  # a scratch map's is chosen at its first save
    saved_revision: _Revision | None = None

    def get_revision(self) -> _Revision:
        keyframes = self.neural_map.keyframes
        rows = None if self.neural_map.has_transaction else (len(keyframes), keyframes.newest_row)
        return _Revision(self._get_annotations(), rows, self.neural_map.grid.frame_count)

    def has_new_annotations(self) -> bool:
        return self.saved_revision is not None and self.saved_revision.annotations != self._get_annotations()

    def has_new_keyframes(self) -> bool:
        return self.saved_revision is None or self.saved_revision.keyframes != self.get_revision().keyframes

    def has_changes(self) -> bool:
        return self.saved_revision != self.get_revision()

    def _get_annotations(self) -> object:
        return self.neural_map.named_locations, self.neural_map.hazards.marks


_SaveJob = tuple[_TrackedMap, _Revision, Tensors]


class MapAutosaver:
    """`tick` writes on another thread, so that a slow disk never delays a command. The callbacks may run there.

    Call every method from the thread that steps the Navigator.
    """

    def __init__(
        self,
        navigator: Navigator,
        path: Path,
        on_error: Callable[[str], None],
        on_info: Callable[[str], None] = lambda message: None,
    ) -> None:
        self.error = ""  # the cause of the last save's failure; empty after a successful save
        self._navigator = navigator
        self._on_error = on_error
        self._on_info = on_info
        self._path = path = path.expanduser().resolve()
        path.parent.mkdir(parents=True, exist_ok=True)
        with ExitStack() as stack:
            self._lock = stack.enter_context(path.with_name(f".{path.name}.lock").open("w"))
            neural_map = self._lock_and_load()
            stack.pop_all()
        remove_stale_temp_directories(path.parent)
        self._file_signature = _get_file_signature(path)  # any other file at `path` is backed up, not replaced
        self._min_keyframe_count = 0  # the size of a discarded map that the file still holds
        self._main = _TrackedMap(neural_map, path)
        self._main.saved_revision = self._main.get_revision()
        self._scratch: _TrackedMap | None = None
        self._abandoned_scratch_maps: list[_TrackedMap] = []  # until their last save
        self._adopted_scratch_paths: list[Path] = []  # removed once the memory file holds their map
        self._writer = ThreadPoolExecutor(1)
        self._pending_save: Future[None] | None = None
        self._save_time = -math.inf
        self._track_maps()

    def update(self, now: float) -> None:
        """Saves names at once and keyframes at intervals. A stationary robot writes nothing. `now` is in seconds."""
        if self._pending_save and not self._pending_save.done():
            return
        self._track_maps()
        is_due = now - self._save_time >= (RETRY_INTERVAL_S if self.error else SAVE_INTERVAL_S)
        is_urgent = not self.error and (self._main.has_new_annotations() or bool(self._abandoned_scratch_maps))
        if not (is_due or is_urgent):
            return
        jobs = self._create_jobs(lambda tracked: tracked.has_new_annotations() or tracked.has_new_keyframes())
        if jobs or self.error:
            self._save_time = now
            self._pending_save = self._writer.submit(self._run_jobs, jobs)

    def flush(self) -> None:
        """Waits for a save that is in progress."""
        if self._pending_save:
            self._pending_save.result()

    def save_now(self) -> None:
        """Saves on the calling thread, and sets `error`."""
        self.flush()
        self._track_maps()
        active_map = self._navigator.neural_map
        self._run_jobs(self._create_jobs(lambda tracked: tracked.neural_map is active_map or tracked.has_changes()))

    def clear_memory(self) -> Path | None:
        """Backs up the memory, then clears it. Returns the backup's path, or None if it was too small to keep.

        Raises UserError, and clears nothing, if the backup cannot be written.
        """
        self.flush()
        self._track_maps()
        backup_path = None
        if self._main.neural_map.can_relocalize:
            backup_path = self._find_unused_path("backup")
            try:
                self._navigator.save_map(backup_path, MapSerializer.make_snapshot(self._main.neural_map))
            except OSError as error:
                raise UserError(
                    f"the memory was not cleared, as its backup could not be saved to {backup_path}: "
                    f"{error.strerror or error}"
                ) from error
            self._on_info(f"the old memory is kept in {backup_path}")
        self._navigator.clear_memory()
        self._main = _TrackedMap(self._navigator.persistent_map, self._path)
        self._min_keyframe_count = 0
        self.save_now()
        return backup_path

    def close(self) -> None:
        """Raises UserError, after releasing the lock, if the final save fails."""
        try:
            self.save_now()
        finally:
            self._writer.shutdown()
            self._lock.close()
        if self.error:
            raise UserError(self.error)

    def _lock_and_load(self) -> NeuralMap:
        try:
            fcntl.flock(self._lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise UserError(f"another node is using the memory file {self._path}") from None
        if not self._path.exists():
            return self._navigator.persistent_map
        try:
            neural_map = self._navigator.load_map(self._path)
        except UserError as error:
            raise UserError(f"{error}. It is left as it is; move it away to start with an empty memory") from error
        self._navigator.start_relocalization(neural_map, may_be_unmoved=True)
        return neural_map

    def _track_maps(self) -> None:
        """Follows the Navigator's changes of map. It must not run during a save."""
        navigator = self._navigator
        if (previous := self._main.neural_map) is not navigator.persistent_map:
            if previous.can_relocalize:
                self._file_signature = None
                self._min_keyframe_count = 0
            elif self._file_signature:
                self._min_keyframe_count = max(self._min_keyframe_count, len(previous.keyframes))
            self._main = _TrackedMap(navigator.persistent_map, self._path)
        if self._scratch and not (navigator.is_lost and self._scratch.neural_map is navigator.neural_map):
            self._release_scratch_map(self._scratch)
            self._scratch = None
        if navigator.is_lost and not self._scratch:
            self._scratch = _TrackedMap(navigator.neural_map)

    def _release_scratch_map(self, scratch: _TrackedMap) -> None:
        if scratch.neural_map is self._main.neural_map:
            self._adopted_scratch_paths += [scratch.path] if scratch.path else []
        elif self._navigator.is_lost or len(scratch.neural_map.keyframes) >= MIN_RETAINED_SCRATCH_KEYFRAMES:
            self._abandoned_scratch_maps += [scratch] if scratch.neural_map.can_relocalize else []
        elif scratch.path:
            self._remove_scratch_file(scratch.path, "the robot has relocalized in the memory file's map")

    def _create_jobs(self, should_save: Callable[[_TrackedMap], bool]) -> list[_SaveJob]:
        main_map = self._main.neural_map
        maps = [self._main] if main_map.can_relocalize or len(main_map.keyframes) >= self._min_keyframe_count else []
        if self._scratch and self._scratch.neural_map.can_relocalize:
            maps.append(self._scratch)
        maps = [*filter(should_save, maps), *self._abandoned_scratch_maps]
        return [(tracked, tracked.get_revision(), MapSerializer.make_snapshot(tracked.neural_map)) for tracked in maps]

    def _run_jobs(self, jobs: list[_SaveJob]) -> None:
        errors = []
        for tracked, revision, snapshot in jobs:
            tracked.saved_revision = None
            path = tracked.path or self._find_unused_path("scratch")
            try:
                if tracked is self._main:
                    self._write_memory_file(snapshot)
                else:
                    self._write_scratch_file(tracked, snapshot, path)
                tracked.saved_revision = revision
            except OSError as error:
                errors.append(f"the memory could not be saved to {path}: {error.strerror or error}")
        had_error = bool(self.error)
        self.error = errors[0] if errors else ""
        if self.error and not had_error:
            self._on_error(self.error)
        elif had_error and jobs and not self.error:
            self._on_info("saving the memory works again")

    def _write_memory_file(self, snapshot: Tensors) -> None:
        if _get_file_signature(self._path) not in (None, self._file_signature):
            backup_path = self._path.rename(self._find_unused_path("backup"))
            self._on_info(f"{self._path} held another memory, which is kept in {backup_path}")
        self._navigator.save_map(self._path, snapshot)
        self._file_signature = _get_file_signature(self._path)
        self._min_keyframe_count = 0
        while self._adopted_scratch_paths:
            self._remove_scratch_file(self._adopted_scratch_paths.pop(), f"its map is now in {self._path}")

    def _write_scratch_file(self, scratch: _TrackedMap, snapshot: Tensors, path: Path) -> None:
        self._navigator.save_map(path, snapshot)
        if scratch.path is None:
            scratch.path = path
            self._on_info(f"the scratch map, built while lost, is saved in {path}")
        if scratch in self._abandoned_scratch_maps:
            self._abandoned_scratch_maps.remove(scratch)

    def _remove_scratch_file(self, path: Path, reason: str) -> None:
        with suppress(OSError):
            path.unlink()
            self._on_info(f"removed {path}: {reason}")

    def _find_unused_path(self, label: str) -> Path:
        """Such as memory.backup-20250131-120000.safetensors. The lock keeps other nodes from choosing the same."""
        stem = f"{self._path.stem}.{label}-{time.strftime('%Y%m%d-%H%M%S')}"
        stems = itertools.chain([stem], (f"{stem}-{index}" for index in itertools.count(2)))
        paths = (self._path.with_name(candidate + self._path.suffix) for candidate in stems)
        return next(path for path in paths if not os.path.lexists(path))


def _get_file_signature(path: Path) -> tuple[int, int] | None:
    """The size and modification time, or None if there is no file."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    return status.st_size, status.st_mtime_ns
