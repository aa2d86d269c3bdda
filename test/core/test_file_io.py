import os
import signal
import subprocess
import sys

import pytest

from memory_nav.core.file_io import atomic_write, remove_stale_temp_directories

KILLED_WRITER = """
import os, signal, sys
from pathlib import Path
from memory_nav.core.file_io import atomic_write
with atomic_write(Path(sys.argv[1])) as temp_path:
    temp_path.write_text("half")
    temp_path.with_name(".tmpAbC123").write_text("a library's own temporary file")
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_next_write_removes_temp_directory_of_killed_writer(tmp_path):
    (path := tmp_path / "first").write_text("old")
    assert subprocess.run([sys.executable, "-c", KILLED_WRITER, path]).returncode == -signal.SIGKILL
    assert len(os.listdir(tmp_path)) == 2
    with atomic_write(tmp_path / "second") as temp_path:
        temp_path.write_text("new")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"first": "old", "second": "new"}


def test_concurrent_writers_of_one_path_do_not_interfere(tmp_path):
    path = tmp_path / "file"
    with atomic_write(path) as first_temp_path:
        first_temp_path.write_text("first")
        with atomic_write(path) as second_temp_path:
            second_temp_path.write_text("second")
        assert path.read_text() == "second"
    assert (path.read_text(), os.listdir(tmp_path)) == ("first", ["file"])


def test_cleanup_leaves_other_files_and_follows_no_link(tmp_path):
    (tmp_path / ".memory_nav-tmp-my notes").mkdir()
    for name in (".tmpAbC123", ".memory_nav-tmp-abcd1234", ".memory_nav-tmp-my notes/text"):
        (tmp_path / name).touch()
    (tmp_path / ".memory_nav-tmp-link1234").symlink_to(tmp_path / ".memory_nav-tmp-my notes")
    expected = sorted(tmp_path.rglob("*"))
    remove_stale_temp_directories(tmp_path)
    assert sorted(tmp_path.rglob("*")) == expected


def test_failed_write_leaves_only_the_old_file(tmp_path):
    (path := tmp_path / "file").write_text("old")
    with pytest.raises(UnicodeEncodeError), atomic_write(path) as temp_path:
        temp_path.write_text("né", encoding="ascii")
    assert (path.read_text(), os.listdir(tmp_path)) == ("old", ["file"])
