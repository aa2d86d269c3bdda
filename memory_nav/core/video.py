"""Writes videos, and recognizes this package's own."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2

from memory_nav.core.errors import UserError
from memory_nav.core.file_io import atomic_write
from memory_nav.core.output_paths import read_header

_CONTAINER_SIGNATURES = (b"ftyp", b"RIFF", b"\x1a\x45\xdf\xa3")  # MP4, AVI, Matroska


@contextmanager
def open_video(path: Path, frame_rate_hz: int, size: tuple[int, int]) -> Iterator[cv2.VideoWriter]:
    """`path` is replaced only by a complete video. Raises UserError otherwise."""
    with atomic_write(path) as temp_path:
        video = cv2.VideoWriter(str(temp_path), cv2.VideoWriter.fourcc(*"mp4v"), frame_rate_hz, size)
        if not video.isOpened():
            raise UserError(f"cannot write the video {path}; give a name that ends in .mp4")
        try:
            yield video
        finally:
            video.release()
        if not is_video_of_size(temp_path, size):  # OpenCV reports no write error
            raise UserError(f"cannot write the video {path}: it has no frame, or the disk is full")


def is_video_of_size(path: Path, size: tuple[int, int]) -> bool:
    """`size`: width and height. Each command's is unlike any camera's, so it identifies that command's videos."""
    if not any(signature in read_header(path)[:8] for signature in _CONTAINER_SIGNATURES):
        return False
    video = cv2.VideoCapture(str(path.absolute()))
    try:
        return (video.get(cv2.CAP_PROP_FRAME_WIDTH), video.get(cv2.CAP_PROP_FRAME_HEIGHT)) == size
    finally:
        video.release()
