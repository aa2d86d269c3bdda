"""A ROS map (YAML plus image) as a floor plan. Unknown cells are walls."""

from dataclasses import dataclass
from pathlib import Path

import cv2
import numpy as np

from memory_nav.core.config_loader import check_ranges, load_config
from memory_nav.core.errors import UserError
from memory_nav.core.grid import Grid2D
from memory_nav.sim.scene.floor_plan import FloorPlan
from memory_nav.sim.scene.primitive import WALL_HEIGHT_M, Material, make_box

_MAX_AREA_M2 = 20_000


@dataclass(frozen=True)
class MapMetadata:
    image: str
    resolution: float
    origin: tuple[float, float, float] = (0.0, 0.0, 0.0)
    negate: bool = False
    occupied_thresh: float = 0.65
    free_thresh: float = 0.196
    mode: str = "trinary"

    def __post_init__(self) -> None:
        check_ranges(self, resolution=(0.005, 1), free_thresh=(0, 1), occupied_thresh=(self.free_thresh, 1))
        if self.mode.lower() not in ("trinary", "scale", "raw"):
            raise ValueError(f"mode must be trinary, scale or raw, got '{self.mode}'")


def load_ros_map(path: Path) -> FloorPlan:
    """The origin of the floor plan is the lower left corner of the image."""
    metadata = load_config(MapMetadata, path)
    image_path = path.parent / metadata.image
    try:
        pixels = cv2.imdecode(np.fromfile(image_path, np.uint8), cv2.IMREAD_UNCHANGED)
    except (OSError, cv2.error):
        pixels = None
    if pixels is None:
        raise UserError(f"{path}: image {image_path} is missing or cannot be decoded")
    if pixels.shape[0] * pixels.shape[1] * metadata.resolution**2 > _MAX_AREA_M2:
        raise UserError(f"{path}: the map covers more than {_MAX_AREA_M2} square meters")
    free_mask = _compute_free_mask(np.atleast_3d(pixels)[::-1] / (65535 if pixels.itemsize == 2 else 255), metadata)
    if not free_mask.any():
        raise UserError(f"{path}: the map has no free cell; check negate and free_thresh")
    return make_floor_plan_from_cells(~free_mask, metadata.resolution)


def _compute_free_mask(pixels: np.ndarray, metadata: MapMetadata) -> np.ndarray:
    intensity = pixels[..., :3].mean(-1)
    if metadata.mode.lower() == "raw":
        return intensity * 255 / 100 < metadata.free_thresh
    free_mask = (intensity if metadata.negate else 1 - intensity) < metadata.free_thresh
    # Map savers write unknown as 205, which their default free_thresh of 0.25 would classify as free.
    free_mask &= np.round(intensity * 255) != 205
    return free_mask & (pixels[..., 3] == 1) if pixels.shape[2] == 4 else free_mask


def make_floor_plan_from_cells(wall_mask: np.ndarray, resolution: float) -> FloorPlan:
    """Covers each wall cell adjacent to free space with a box, merging runs along a row or a column."""
    padded = np.pad(wall_mask, 1, constant_values=True)
    uncovered = padded & (cv2.dilate((~padded).astype(np.uint8), np.ones((3, 3), np.uint8)) > 0)
    primitives = []
    for row, column in np.argwhere(uncovered):
        if uncovered[row, column]:
            run_width = int(np.argmin(np.append(uncovered[row, column:], False)))
            run_height = int(np.argmin(np.append(uncovered[row:, column], False)))
            row_count, column_count = (1, run_width) if run_width >= run_height else (run_height, 1)
            uncovered[row : row + row_count, column : column + column_count] = False
            x0, y0, x1, y1 = (np.array([column, row, column + column_count, row + row_count]) - 1) * resolution
            material = Material.WALL + int(x0 // 7 + y0 // 7) % (Material.FURNITURE - Material.WALL)
            primitives.append(make_box(x0, y0, x1, y1, 0, WALL_HEIGHT_M, material))
    size = (wall_mask.shape[1] * resolution, wall_mask.shape[0] * resolution)
    return FloorPlan("map", size, primitives, Grid2D(padded, np.full(2, -resolution), resolution))
