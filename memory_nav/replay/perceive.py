"""The `perceive` command: the floor boundary in each photograph of a directory."""

from pathlib import Path

import cv2
import numpy as np
import torch
from PIL import Image
from tqdm import tqdm

from memory_nav.core.camera import Intrinsics
from memory_nav.core.errors import UserError
from memory_nav.core.file_io import atomic_write, write_json
from memory_nav.core.image_decoding import read_photo_file
from memory_nav.core.output_paths import check_output_path, read_header, read_json_keys
from memory_nav.core.robot_profile import CameraMount
from memory_nav.models.encoder_selection import SelectedEncoder
from memory_nav.perception.boundary_estimator import encode_view, get_lens_view
from memory_nav.perception.floor_boundary import decode_median_boundary
from memory_nav.perception.visualization import get_confidence_color

_IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png", ".bmp", ".webp", ".tif", ".tiff")
_OVERLAY_SUFFIX = ".boundary.jpg"
_OVERLAY_COMMENT = b"memory_nav perceive overlay"  # in the JPEG header


def list_images(directory: Path) -> list[Path]:
    """Without hidden files and earlier overlays. Raises UserError if none is left."""
    if not directory.is_dir():
        raise UserError(f"{directory} is not a directory")
    paths = [path for path in sorted(directory.iterdir()) if path.suffix.lower() in _IMAGE_SUFFIXES and path.is_file()]
    if not (
        paths := [path for path in paths if not path.name.startswith(".") and not path.name.endswith(_OVERLAY_SUFFIX)]
    ):
        raise UserError(f"{directory} has no image; the supported types are {' '.join(_IMAGE_SUFFIXES)}")
    return paths


def check_outputs(image_paths: list[Path], json_path: Path, overlay_directory: Path | None) -> None:
    """Only the output of an earlier `perceive` may be replaced."""

    def is_boundary_file(path: Path) -> bool:
        return {Path(name).suffix.lower() in _IMAGE_SUFFIXES for name in read_json_keys(path)} == {True}

    check_output_path(json_path, is_boundary_file)
    for path in image_paths:
        if overlay_directory:
            overlay_path = overlay_directory / f"{path.name}{_OVERLAY_SUFFIX}"
            check_output_path(overlay_path, lambda existing: _OVERLAY_COMMENT in read_header(existing))


@torch.inference_mode()
def find_boundary(encoder: SelectedEncoder, mount: CameraMount, rgb: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pixels (n, 2) from left to right, and the confidence (n,) of each."""
    height, width = rgb.shape[:2]
    lens_view = get_lens_view(
        Intrinsics.from_fov(width, height, mount.get_fov_degrees(width, height)), mount.pitch_degrees
    )
    bins, confidence = (part.cpu().numpy() for part in decode_median_boundary(encode_view(encoder, lens_view(rgb))[0]))
    return lens_view.to_image_points(bins).clip(0, (width - 1, height - 1)), confidence


def perceive_images(
    encoder: SelectedEncoder,
    mount: CameraMount,
    image_paths: list[Path],
    json_path: Path,
    overlay_directory: Path | None,
) -> None:
    boundaries = {}
    for path in tqdm(image_paths, f"{encoder.name} encoder", mininterval=2):
        points, confidence = find_boundary(encoder, mount, rgb := read_photo_file(path, np.inf))
        boundaries[path.name] = points.round(2).tolist()
        if overlay_directory:
            _write_overlay(rgb, points, confidence, overlay_directory / f"{path.name}{_OVERLAY_SUFFIX}")
    write_json(boundaries, json_path)


def _write_overlay(rgb: np.ndarray, points: np.ndarray, confidence: np.ndarray, path: Path) -> None:
    image = rgb.copy()
    for point, probability in zip(points.round().astype(int).tolist(), confidence.tolist(), strict=True):
        cv2.circle(image, point, max(1, image.shape[1] // 200), get_confidence_color(probability), -1)
    with atomic_write(path) as target:
        Image.fromarray(image).save(target, "JPEG", quality=95, comment=_OVERLAY_COMMENT)
