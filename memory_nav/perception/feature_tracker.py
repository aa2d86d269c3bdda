"""Sparse optical flow between two frames, expressed as rays of a level camera."""

import math
from typing import Any, NamedTuple

import cv2
import numpy as np

from memory_nav.core.camera import Intrinsics, make_camera_rotation
from memory_nav.perception.config import VisualOdometryConfig

IMAGE_WIDTH = 160
_CELL_SIZE_PX = 10  # each cell contributes at most one corner
_MARGIN_PX = 5  # half the tracking window
_WINDOW = np.arange(-_MARGIN_PX, _MARGIN_PX + 1)
_FLOW_OPTIONS: dict[str, Any] = {
    "winSize": (len(_WINDOW), len(_WINDOW)),
    "maxLevel": 2,
    "flags": cv2.OPTFLOW_USE_INITIAL_FLOW,
    "criteria": (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 10, 0.02),
    "minEigThreshold": 1e-5,
}


class FeatureImage(NamedTuple):
    """Rays are (n, 2): rightward and downward offset over forward distance, for a level camera."""

    rgb: np.ndarray  # IMAGE_WIDTH pixels wide
    gray: np.ndarray
    intrinsics: Intrinsics  # of `gray`
    rotation: np.ndarray  # (3, 3), from level axes to the camera's
    corners: np.ndarray  # (n, 2) pixels
    precisions: np.ndarray  # (n, 2, 2), at most 1: near 0 along an edge, where flow cannot be measured
    band_cache: dict[float, np.ndarray]  # `gray` after a band-pass filter, by its sigma; never modify an entry

    def to_rays(self, pixels: np.ndarray) -> np.ndarray:
        if not len(pixels):
            return np.empty((0, 2))
        rays = self.intrinsics.unproject(pixels.astype(float)) @ self.rotation
        return rays[:, :2] / rays[:, 2:].clip(0.05)

    def to_pixels(self, rays: np.ndarray) -> np.ndarray:
        return self.intrinsics.project(rays @ self.rotation.T[:2] + self.rotation.T[2])


def detect_features(
    rgb: np.ndarray, intrinsics: Intrinsics, pitch_degrees: float, config: VisualOdometryConfig
) -> FeatureImage:
    """Downscales an RGB image (height, width, 3) and finds its strongest corners."""
    size = IMAGE_WIDTH, max(round(IMAGE_WIDTH * intrinsics.height / intrinsics.width), _CELL_SIZE_PX)
    rgb = cv2.resize(rgb, size, interpolation=cv2.INTER_AREA)
    gray = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
    row_count, column_count = (length // _CELL_SIZE_PX for length in gray.shape)
    response = cv2.cornerMinEigenVal(gray, 5)
    response[:_MARGIN_PX] = response[-_MARGIN_PX:] = response[:, :_MARGIN_PX] = response[:, -_MARGIN_PX:] = 0
    blocks = response[: row_count * _CELL_SIZE_PX].reshape(row_count, _CELL_SIZE_PX, column_count, _CELL_SIZE_PX)
    cells = blocks.swapaxes(1, 2).reshape(row_count * column_count, -1)
    strengths = cells.max(1)
    selected = np.argsort(-strengths)[: config.max_corner_count]
    selected = selected[strengths[selected] > config.min_corner_response]
    cell_origins = _CELL_SIZE_PX * np.array(np.divmod(selected, column_count))
    rows, columns = cell_origins + np.divmod(cells[selected].argmax(1), _CELL_SIZE_PX)
    corners = np.column_stack([columns, rows]).astype(np.float32)
    rotation = make_camera_rotation(math.radians(pitch_degrees))
    precisions = _compute_precisions(gray, rows, columns)
    return FeatureImage(rgb, gray, intrinsics.resize(*size), rotation, corners, precisions, {})


def _compute_precisions(gray: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """The squared, normalized structure tensor. Squaring discounts the steps of an aliased edge."""
    gradients = np.dstack(cv2.spatialGradient(cv2.GaussianBlur(gray, (3, 3), 0)))
    # A flat `take` is several times faster than indexing by rows and columns.
    offsets = (_WINDOW[:, None] * gray.shape[1] + _WINDOW).ravel()
    windows = gradients.reshape(-1, 2).take((rows * gray.shape[1] + columns)[:, None] + offsets, 0).astype(float)
    tensors = windows.swapaxes(1, 2) @ windows
    squares = tensors @ tensors
    return squares / (squares[:, :1, :1] + squares[:, 1:, 1:] + 1e-9)


def track_features(
    first: FeatureImage, second: FeatureImage, guesses: np.ndarray, max_error_px: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each corner of `first` as a pixel of `second`, searched from `guesses`; and whether it tracks back."""
    guesses = guesses.astype(np.float32)
    pixels, forward_status, _ = cv2.calcOpticalFlowPyrLK(
        first.gray, second.gray, first.corners, guesses.copy(), **_FLOW_OPTIONS
    )
    # The reverse search starts at the predicted flow, not at the result, so a false match rarely returns.
    returned, backward_status, _ = cv2.calcOpticalFlowPyrLK(
        second.gray, first.gray, pixels, pixels + first.corners - guesses, **_FLOW_OPTIONS
    )
    is_consistent = np.hypot(*(returned - first.corners).T) < max_error_px
    return pixels, is_consistent & np.logical_and(forward_status, backward_status).ravel()
