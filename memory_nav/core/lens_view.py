"""The encoders' input: a camera's whole image, undistorted, without the rows far above the horizon."""

import math

import cv2
import numpy as np

from memory_nav.core.camera import Intrinsics, make_camera_rotation

LENS_WIDTH = 192
LENS_HEIGHT = 128
LENS_COLUMN_COUNT = LENS_WIDTH // 2
# One bin per half row from the top, plus one for "below the view".
LENS_BIN_COUNT = 2 * LENS_HEIGHT + 1
# The encoders give one boundary for each of these body heights, as multiples of the camera's height.
BODY_HEIGHT_RATIOS = (1.15, 1.6, 2.3)

_MAX_TANGENT = math.tan(math.radians(65))
_ABOVE_HORIZON_RATIO = 0.67  # of the extent below the horizon
_MAX_OVERSAMPLE = 2


def select_body_index(body_height: float, camera_height: float) -> int:
    """The index of the lowest of BODY_HEIGHT_RATIOS that covers the body. A valid robot profile has one."""
    return next(index for index, ratio in enumerate(BODY_HEIGHT_RATIOS) if ratio * camera_height >= body_height)


def row_to_lens_bin(rows: np.ndarray) -> np.ndarray:
    """A continuous bin for a row of the view, in OpenCV's pixel-center convention."""
    return np.clip(2 * rows + 0.5, 0, LENS_BIN_COUNT - 1)


class LensView:
    """Resamples one camera's frames. `pinhole` describes the view, which has the camera's own orientation."""

    def __init__(self, intrinsics: Intrinsics, pitch_degrees: float) -> None:
        self.intrinsics = intrinsics
        width = intrinsics.width
        height = intrinsics.height
        cx = intrinsics.cx
        cy = intrinsics.cy
        borders = intrinsics.unproject(np.array([[-0.5, cy], [width - 0.5, cy], [cx, -0.5], [cx, height - 0.5]]))
        left, right, top, bottom = borders[range(4), (0, 0, 1, 1)].clip(-_MAX_TANGENT, _MAX_TANGENT).tolist()
        horizon = -math.tan(math.radians(pitch_degrees))
        top = max(top, horizon - _ABOVE_HORIZON_RATIO * max(bottom - horizon, bottom / 2))
        fx = LENS_WIDTH / (right - left)
        fy = LENS_HEIGHT / (bottom - top)
        self.pinhole = Intrinsics(LENS_WIDTH, LENS_HEIGHT, fx, fy, -left * fx - 0.5, -top * fy - 0.5)
        # Area downsampling before and after the remap keeps thin obstacles from falling between samples.
        downscale = max(1, width // (_MAX_OVERSAMPLE * LENS_WIDTH))
        self._size = (width // downscale, height // downscale)
        dense = self.pinhole.resize(_MAX_OVERSAMPLE * LENS_WIDTH, _MAX_OVERSAMPLE * LENS_HEIGHT)
        rays = dense.unproject(np.indices((dense.height, dense.width), float)[::-1].reshape(2, -1).T)
        pixels = intrinsics.resize(*self._size).project(rays).astype(np.float32).reshape(dense.height, dense.width, 2)
        self._maps = cv2.convertMaps(pixels, None, cv2.CV_16SC2)  # type: ignore[call-overload]

    def __call__(self, rgb: np.ndarray) -> np.ndarray:
        """(height, width, 3) to (LENS_HEIGHT, LENS_WIDTH, 3)."""
        if rgb.shape[1] != self._size[0]:
            rgb = cv2.resize(rgb, self._size, interpolation=cv2.INTER_AREA)
        dense = cv2.remap(rgb, self._maps[0], self._maps[1], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)
        return cv2.resize(dense, (LENS_WIDTH, LENS_HEIGHT), interpolation=cv2.INTER_AREA)

    def get_slope_range(self, pitch_degrees: float) -> tuple[float, float]:
        """Drop over forward distance at the view's top and bottom edges."""
        edges = self.pinhole.unproject(np.array([[0, -0.5], [0, LENS_HEIGHT - 0.5]]))
        rays = edges @ make_camera_rotation(math.radians(pitch_degrees))
        return float(rays[0, 1] / rays[0, 2]), float(rays[1, 1] / max(rays[1, 2], 0.1))

    def to_image_points(self, bins: np.ndarray) -> np.ndarray:
        """(LENS_COLUMN_COUNT, 2): the pixel in the camera's own image for each column's continuous bin."""
        columns = self.pinhole.width / LENS_COLUMN_COUNT * (np.arange(LENS_COLUMN_COUNT) + 0.5) - 0.5
        rows = np.minimum(bins - 0.5, 2 * LENS_HEIGHT - 1) / 2
        return self.intrinsics.project(self.pinhole.unproject(np.column_stack([columns, rows])))
