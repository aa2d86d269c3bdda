"""Adds and removes named locations, and reports each result after the memory file has been written."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor

from memory_nav.core.errors import UserError
from memory_nav.navigation.map_autosaver import MapAutosaver
from memory_nav.ros.interfaces import SaveStatus

_FLUSHES_PER_EDIT = 2  # the first may only complete a save that started before the edit


class NameEditor:
    """It never blocks on the disk, so an edit cannot delay a velocity command."""

    def __init__(self, autosaver: MapAutosaver | None) -> None:
        self._autosaver = autosaver
        self._completed_count = self._pending_count = self._remaining_flush_count = 0
        self._error = ""  # why the last completed edit was rejected or not saved
        self._rejection_reason = ""
        self._executor = ThreadPoolExecutor(1)
        self._flush: Future[None] | None = None

    def get_save_status(self) -> SaveStatus:
        return SaveStatus(self._autosaver.error if self._autosaver else "", self._completed_count, self._error)

    def apply_edit(self, edit: Callable[[], None]) -> str:
        """Returns why the edit was rejected, or an empty string."""
        self._pending_count += 1
        try:
            edit()
            self._rejection_reason = ""
            self._remaining_flush_count = _FLUSHES_PER_EDIT
        except UserError as error:
            self._rejection_reason = str(error)
        return self._rejection_reason

    def poll_save(self) -> None:
        if not self._pending_count or (self._flush and not self._flush.done()):
            return
        if self._autosaver and self._remaining_flush_count:
            self._remaining_flush_count -= 1
            self._autosaver.update(time.monotonic())
            self._flush = self._executor.submit(self._autosaver.flush)
            return
        error = self.get_save_status().save_error
        self._error = self._rejection_reason or (error and f"the change is lost if the node ends now, as {error}")
        self._completed_count += self._pending_count
        self._pending_count = 0

    def close(self) -> None:
        self._executor.shutdown(wait=False)
