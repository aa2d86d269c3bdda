"""Camera intrinsics, and rectification to the virtual camera of the encoder's input.

The virtual camera is level, with pinhole columns. Its rows follow a sinh of the slope below the horizon,
so they are densest where perspective compresses distant floor into few pixels.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Any

import cv2
import numpy as np

VIEW_WIDTH = 128
VIEW_HEIGHT = 64
THUMBNAIL_SHAPE = (VIEW_HEIGHT // 2, VIEW_WIDTH // 2, 3)
HALF_FOV_TANGENT = 0.58
COLUMN_COUNT = 64
# The floor boundary has one bin per half row from FIRST_BOUNDARY_ROW down, plus one bin for "below the view".
FIRST_BOUNDARY_ROW = 16
BOUNDARY_BIN_COUNT = 2 * (VIEW_HEIGHT - FIRST_BOUNDARY_ROW) + 1

_DENSEST_SLOPE = 0.06
_SLOPE_SCALE = 0.1
_ASINH_TOP = math.asinh((-0.30 - _DENSEST_SLOPE) / _SLOPE_SCALE)
_ASINH_RANGE = math.asinh((0.44 - _DENSEST_SLOPE) / _SLOPE_SCALE) - _ASINH_TOP


def row_to_slope(row: np.ndarray) -> np.ndarray:
    """Drop over forward distance for a row coordinate; 0 is the view's top edge."""
    return _DENSEST_SLOPE + _SLOPE_SCALE * np.sinh(_ASINH_TOP + _ASINH_RANGE * row / VIEW_HEIGHT)


def slope_to_row(slope: np.ndarray) -> np.ndarray:
    return (np.arcsinh((slope - _DENSEST_SLOPE) / _SLOPE_SCALE) - _ASINH_TOP) / _ASINH_RANGE * VIEW_HEIGHT


def slope_to_bin(slope: np.ndarray) -> np.ndarray:
    """A continuous boundary bin; integers are bin centers."""
    return np.clip(2 * (slope_to_row(slope) - FIRST_BOUNDARY_ROW) - 0.5, 0, BOUNDARY_BIN_COUNT - 1)


def bin_to_row(bins: np.ndarray) -> np.ndarray:
    return (bins + 0.5) / 2 + FIRST_BOUNDARY_ROW


def bin_to_slope(bins: np.ndarray) -> np.ndarray:
    return row_to_slope(bin_to_row(bins))


def project_to_column(tangent: Any) -> Any:
    """The column coordinate of a rightward offset over forward distance; 0 is the view's left edge.

    `tangent` is a float, an array or a tensor. The body stays within what numba can compile.
    """
    return (tangent / HALF_FOV_TANGENT + 1) * (COLUMN_COUNT / 2)


def compute_column_tangents(column_count: int) -> np.ndarray:
    """Rightward offset over forward distance, at the centers of `column_count` equal columns."""
    return ((np.arange(column_count) + 0.5) / column_count * 2 - 1) * HALF_FOV_TANGENT


def make_frustum_points(depths: np.ndarray) -> np.ndarray:
    """(len(depths), COLUMN_COUNT, 2): each column's point at each forward distance, in meters in the camera frame."""
    return np.stack(np.broadcast_arrays(depths[:, None], -depths[:, None] * compute_column_tangents(COLUMN_COUNT)), -1)


@dataclass(frozen=True)
class Intrinsics:
    """In pixels, with OpenCV's pixel-center convention and distortion coefficients."""

    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    distortion: tuple[float, ...] = ()
    fisheye: bool = False

    @classmethod
    def from_fov(cls, width: int, height: int, fov_degrees: float) -> Intrinsics:
        focal_length = width / 2 / math.tan(math.radians(fov_degrees) / 2)
        return cls(width, height, focal_length, focal_length, (width - 1) / 2, (height - 1) / 2)

    @property
    def matrix(self) -> np.ndarray:
        return np.array([[self.fx, 0, self.cx], [0, self.fy, self.cy], [0, 0, 1.0]])

    def resize(self, width: int, height: int) -> Intrinsics:
        scale_x = width / self.width
        scale_y = height / self.height
        cx = (self.cx + 0.5) * scale_x - 0.5
        cy = (self.cy + 0.5) * scale_y - 0.5
        return replace(self, width=width, height=height, fx=self.fx * scale_x, fy=self.fy * scale_y, cx=cx, cy=cy)

    def zoom(self, factor: float) -> Intrinsics:
        """The intrinsics of the image magnified about its center, at the same size."""
        center_x = (self.width - 1) / 2
        center_y = (self.height - 1) / 2
        cx = center_x + (self.cx - center_x) * factor
        cy = center_y + (self.cy - center_y) * factor
        return replace(self, fx=self.fx * factor, fy=self.fy * factor, cx=cx, cy=cy)

    def project(self, rays: np.ndarray) -> np.ndarray:
        """Pixels (n, 2) for rays (n, 3) on optical axes: x right, y down, z forward."""
        if not self.fisheye and not any(self.distortion):
            return rays[:, :2] / rays[:, 2:] * (self.fx, self.fy) + (self.cx, self.cy)
        model = cv2.fisheye if self.fisheye else cv2
        origin = np.zeros((3, 1))
        return model.projectPoints(rays[:, None], origin, origin, self.matrix, np.array(self.distortion))[0][:, 0]

    def unproject(self, pixels: np.ndarray) -> np.ndarray:
        """Rays (n, 3) with z = 1 for pixels (n, 2)."""
        if not self.fisheye and not any(self.distortion):
            points = (pixels - (self.cx, self.cy)) / (self.fx, self.fy)
        else:
            model = cv2.fisheye if self.fisheye else cv2
            points = model.undistortPoints(pixels[:, None], self.matrix, np.array(self.distortion)).reshape(-1, 2)
        return np.column_stack([points, np.ones(len(points))])


def make_camera_rotation(pitch: float, roll: float = 0.0) -> np.ndarray:
    """(3, 3), on optical axes: from a level camera to one pitched down and then rolled, in radians."""
    return cv2.Rodrigues(np.array([0.0, 0.0, roll]))[0] @ cv2.Rodrigues(np.array([pitch, 0.0, 0.0]))[0]


class Rectifier:
    """Resamples one real camera's frames to the virtual camera."""

    _OVERSAMPLE = 2
    _MIN_FOCAL_LENGTH_PX = 250

    def __init__(self, intrinsics: Intrinsics, pitch_degrees: float) -> None:
        self.intrinsics = intrinsics
        # Area downsampling first keeps thin obstacles from falling between samples.
        downscale = max(1, int(intrinsics.fx // self._MIN_FOCAL_LENGTH_PX))
        self._size = (intrinsics.width // downscale, intrinsics.height // downscale)
        width = VIEW_WIDTH * self._OVERSAMPLE
        height = VIEW_HEIGHT * self._OVERSAMPLE
        slopes = row_to_slope((np.arange(height) + 0.5) / self._OVERSAMPLE)
        right, down = np.meshgrid(compute_column_tangents(width), slopes)
        rays = np.stack([right, down, np.ones_like(right)], -1).reshape(-1, 3)
        pixels = intrinsics.resize(*self._size).project(rays @ make_camera_rotation(math.radians(pitch_degrees)).T)
        pixels = pixels.astype(np.float32).reshape(height, width, 2)
        self._maps = cv2.convertMaps(pixels, None, cv2.CV_16SC2)  # type: ignore[call-overload]
        source_x = pixels[height // 2, :, 0].reshape(COLUMN_COUNT, -1).mean(1)
        self.visible_columns: np.ndarray = (source_x > -1) & (source_x < self._size[0])

    def __call__(self, rgb: np.ndarray) -> np.ndarray:
        """(height, width, 3) to (VIEW_HEIGHT, VIEW_WIDTH, 3)."""
        if rgb.shape[1] != self._size[0]:
            rgb = cv2.resize(rgb, self._size, interpolation=cv2.INTER_AREA)
        oversampled = cv2.remap(rgb, self._maps[0], self._maps[1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return cv2.resize(oversampled, (VIEW_WIDTH, VIEW_HEIGHT), interpolation=cv2.INTER_AREA)


def bin_to_depth(bins: np.ndarray, camera_height: float, min_slope: float = 0.005) -> np.ndarray:
    """The forward distance to the floor at each boundary bin, in meters. `min_slope` bounds it near the horizon."""
    return camera_height / bin_to_slope(bins).clip(min_slope)
