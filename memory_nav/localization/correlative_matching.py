"""Aligns two sets of views by an exhaustive search near a guess. Unlike ICP, it cannot stop at the wrong wall."""

import math

import cv2
import numpy as np

from memory_nav.core.geometry import Pose
from memory_nav.localization.scan_matching import DepthScans, align_scans

_CELL_SIZE_M = 0.1
_YAW_STEP_RAD = math.radians(3)
_SEARCH_SIGMAS = 2.5


def _rasterize_scans(scans: DepthScans, center: np.ndarray, radius: int) -> np.ndarray:
    """A square of cells around `center`, with two channels: boundary, and floor that is clear of any boundary."""
    boundary, floor = np.zeros((2, 2 * radius + 1, 2 * radius + 1), np.uint8)
    for outline in np.rint((scans.floor_outlines - center) / _CELL_SIZE_M).astype(np.int32) + radius:
        cv2.fillPoly(floor, [outline], 1)
    cells = np.rint((scans.boundary_points - center) / _CELL_SIZE_M).astype(int) + radius
    columns, rows = cells[((cells >= 0) & (cells <= 2 * radius)).all(1)].T
    boundary[rows, columns] = 1
    is_clear = cv2.erode(floor, np.ones((3, 3), np.uint8)) > cv2.dilate(boundary, np.ones((5, 5), np.uint8))
    return np.dstack([boundary, is_clear]).astype(np.float32)


def search_alignment(
    source: DepthScans, target: DepthScans, guess: Pose, guess_std: tuple[float, float]
) -> tuple[Pose, np.ndarray]:
    """Like `align_scans`, which refines its result."""
    config = target.config
    source_points = guess.to_parent(source.boundary_points)
    if not len(source_points):
        return guess, np.zeros((3, 3))
    center = source_points.mean(0)
    radius = math.ceil(np.hypot(*(source_points - center).T).max() / _CELL_SIZE_M) + 1
    margin = math.ceil(_SEARCH_SIGMAS * guess_std[0] / _CELL_SIZE_M)
    template = _rasterize_scans(source.transform(guess), center, radius)
    boundary, floor = cv2.split(_rasterize_scans(target, center, radius + margin))
    rewards = cv2.GaussianBlur(cv2.dilate(boundary, np.ones((3, 3), np.uint8)), (3, 3), 0)
    image = cv2.merge([rewards - floor, -boundary]) * config.score_per_cell
    offsets = np.arange(-margin, margin + 1) * _CELL_SIZE_M
    yaw_count = math.ceil(_SEARCH_SIGMAS * guess_std[1] / _YAW_STEP_RAD)
    yaws = np.arange(-yaw_count, yaw_count + 1) * _YAW_STEP_RAD
    scores = []
    for yaw in yaws:
        rotation = cv2.getRotationMatrix2D((radius, radius), -math.degrees(yaw), 1)
        rotated = cv2.warpAffine(template, rotation, template.shape[:2])
        scores.append(cv2.matchTemplate(image, rotated, cv2.TM_CCORR) - 0.5 * (yaw / guess_std[1]) ** 2)
    scores = np.array(scores) - 0.5 * (offsets[:, None] ** 2 + offsets**2) / guess_std[0] ** 2
    yaw_index, row, column = np.unravel_index(scores.argmax(), scores.shape)
    x, y = center.tolist()
    change = Pose(x + float(offsets[column]), y + float(offsets[row]), float(yaws[yaw_index])).compose(Pose(-x, -y))
    return align_scans(source, target, change.compose(guess), config.refinement_std_m_rad)
