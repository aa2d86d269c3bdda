"""An occupancy grid as the YAML and image that Nav2's map server loads."""

from pathlib import Path

import cv2
import numpy as np
import yaml

from memory_nav.core.errors import UserError
from memory_nav.core.file_io import atomic_write
from memory_nav.core.grid import Grid2D
from memory_nav.core.output_paths import check_output_path

_FREE_GRAY = 254
_UNKNOWN_GRAY = 205
_OCCUPIED_GRAY = 0
_FREE_THRESHOLD = 0.196  # with a higher one, a loader would classify _UNKNOWN_GRAY as free


def save_ros_map(grid: Grid2D, path: Path) -> None:
    """`grid` holds 0 for free, 100 for occupied and -1 for unknown. The image is written next to `path`."""
    if path.suffix.lower() not in (".yaml", ".yml"):
        raise UserError(f"expected a map path that ends in .yaml, got {path}")
    image_path = path.with_suffix(".pgm")
    check_output_path(path)
    check_output_path(image_path)
    pixels = np.select([grid.cells < 0, grid.cells > 0], [_UNKNOWN_GRAY, _OCCUPIED_GRAY], _FREE_GRAY).astype(np.uint8)
    metadata = {
        "image": image_path.name,
        "mode": "trinary",
        "resolution": round(grid.resolution, 6),
        "origin": [*grid.origin.round(6).tolist(), 0.0],
        "negate": 0,
        "occupied_thresh": 0.65,
        "free_thresh": _FREE_THRESHOLD,
    }
    with atomic_write(path) as yaml_file, atomic_write(image_path) as image_file:
        image_file.write_bytes(cv2.imencode(".pgm", pixels[::-1])[1].tobytes())
        yaml_file.write_bytes(yaml.safe_dump(metadata, encoding="utf-8", sort_keys=False, default_flow_style=None))
