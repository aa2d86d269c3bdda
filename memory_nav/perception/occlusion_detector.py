"""Detects a fixed cover over the bottom of the lens, which the encoder would classify as free floor."""

from typing import NamedTuple

import cv2
import numpy as np

from memory_nav.perception.config import OcclusionConfig
from memory_nav.perception.feature_tracker import IMAGE_WIDTH
from memory_nav.perception.visual_odometry import VisualFrame, make_motion, predict_rays

OCCLUSION_REASON = "the bottom of the lens is covered, and hides the floor; uncover the lens"
_STRIP_COUNT = 8  # vertical strips of the image
_STRIP_CENTERS = (np.arange(_STRIP_COUNT) + 0.5) * IMAGE_WIDTH / _STRIP_COUNT
_EDGE_WINDOW = np.arange(-3, 3)  # rows around the lowest gradient


class _Band(NamedTuple):
    frame: VisualFrame
    edge_rows: np.ndarray  # (_STRIP_COUNT,): the top of the featureless band at the bottom; NaN if it is too low


def _find_band(frame: VisualFrame, config: OcclusionConfig) -> _Band:
    rgb = frame.image.rgb
    strips = cv2.resize(rgb.astype(np.float32), (_STRIP_COUNT, len(rgb)), interpolation=cv2.INTER_AREA)
    gradients = np.abs(np.diff(cv2.blur(strips, (1, 3)), axis=0)).max(2)
    is_edge = gradients > config.max_blank_gradient_gray
    lowest_rows = len(gradients) - 1 - is_edge[::-1].argmax(0)
    rows = (lowest_rows + _EDGE_WINDOW[:, None]).clip(0, len(gradients) - 1)
    window = np.take_along_axis(gradients, rows, 0)
    # Where the gradient falls to half, going down. For a blurred cover, that does not depend on the scene behind.
    half = window.max(0) / 2
    last = (len(window) - 1 - (window >= half)[::-1].argmax(0)).clip(max=len(window) - 2)
    upper, lower = np.take_along_axis(window, np.array([last, last + 1]), 0)
    edge_rows = rows[0] + last + ((upper - half) / (upper - lower + 1e-6)).clip(0, 1) - 1
    is_tall = lowest_rows < (1 - config.min_band_fraction) * len(rgb)
    is_band = (window.max(0) > config.min_edge_gradient_gray) & (lower < half) & is_tall
    return _Band(frame, np.where(is_band, edge_rows, np.nan))


def _measure_region_changes(band: _Band, frame: VisualFrame) -> tuple[float, float]:
    """How much `frame` differs from the band's own frame, in gray levels: above the band, and within it."""
    difference = frame.image.rgb.astype(np.float32) - band.frame.image.rgb
    row = int(np.median(band.edge_rows[np.isfinite(band.edge_rows)]))
    above = difference[: max(row - 2, 1)]
    within = difference[row + 2 :]
    return float(np.abs(above.mean(0)).max()), float(np.abs(within.mean((0, 1))).max())


def is_newly_occluded(reference: VisualFrame, frame: VisualFrame, config: OcclusionConfig) -> bool:
    """Whether a blank band has replaced the bottom of `reference`, while the top of the image stayed."""
    band = _find_band(frame, config)
    rows = band.edge_rows[np.isfinite(band.edge_rows)]
    if len(rows) < config.min_strip_count or np.ptp(rows) > config.max_edge_spread_px:
        return False
    if _measure_region_changes(band, reference)[1] < 2 * config.min_change_gray:
        return False
    top = slice(len(frame.image.rgb) // 3)
    difference = cv2.absdiff(reference.image.rgb[top], frame.image.rgb[top])
    return bool(np.percentile(difference, config.unchanged_percentile) < config.min_change_gray)


class OcclusionDetector:
    """Plain floor before a wall makes such a band too, but the wall's base moves in the image as the robot does.

    A distant base moves by under a pixel, and a stopped robot could not refute a fault.
    So an edge that is only nearly fixed must be detected twice.
    """

    def __init__(self, lever_arm: float, config: OcclusionConfig) -> None:
        """`lever_arm`: meters from the axle forward to the camera."""
        self.fault = ""
        self.is_suspected = False  # after the first detection
        self._config = config
        self._lever_arm = lever_arm
        self._anchor: _Band | None = None
        self._max_shift = 0.0  # of the whole edge since the anchor, in pixels

    def update(self, frame: VisualFrame) -> str:
        """Returns the fault, or an empty string."""
        config = self._config
        anchor = self._anchor
        if anchor and anchor.frame.image.intrinsics != frame.image.intrinsics:
            anchor = None
        has_moved = anchor is not None and anchor.frame.pose.is_apart_from(frame.pose, *config.min_motion)
        if (
            self.fault
            and anchor
            and not has_moved
            and _measure_region_changes(anchor, frame)[1] < config.min_change_gray
        ):
            return self.fault
        band = _find_band(frame, config)
        shifts = band.edge_rows - (anchor.edge_rows if anchor else np.nan)
        is_fixed = np.abs(shifts) < config.max_edge_shift_px
        # Where the cover matches the scene in color, the edge found lies higher. None can lie lower.
        has_descended = band.edge_rows > np.where(is_fixed, band.edge_rows, 0).max() + 1
        has_edge_moved = is_fixed.sum() < config.min_strip_count or has_descended.any()
        if not anchor or has_edge_moved or (self.fault and not has_moved):
            self._anchor = band
            self._max_shift = 0.0
            self.fault = ""
            self.is_suspected = False
            return self.fault
        self._max_shift = max(self._max_shift, abs(float(np.median(shifts[is_fixed]))))
        if self._max_shift > config.max_common_shift_px and not self.fault:  # a cover does not vibrate with the scene
            self._anchor = band
            self._max_shift = 0.0
        elif has_moved and self._should_have_moved(anchor, is_fixed, frame):
            self._anchor = band
            is_certain = self.is_suspected or np.nanmedian(np.abs(shifts)) < config.max_common_shift_px
            self.fault = OCCLUSION_REASON if is_certain else ""
            self.is_suspected = True
        return self.fault

    def _should_have_moved(self, anchor: _Band, is_fixed: np.ndarray, frame: VisualFrame) -> bool:
        config = self._config
        if _measure_region_changes(anchor, frame)[0] < config.min_change_gray:
            return False  # nothing moved: the wheels slip, or the stream has stalled
        if np.ptp(anchor.edge_rows[is_fixed]) > config.max_edge_spread_px:
            return False
        image = anchor.frame.image
        columns = image.rgb[int(anchor.edge_rows[is_fixed].max()) + 3 :].mean(0)
        if np.abs(columns[3:] - columns[:-3]).max() > 3 * config.max_blank_gradient_gray:
            return False  # vertical edges in the band, such as a glossy floor reflects
        rays = image.to_rays(np.column_stack([_STRIP_CENTERS, anchor.edge_rows])[is_fixed])
        if rays[:, 1].max() < config.horizon_slope:
            return True  # indoors, the floor never reaches the horizon across the whole view
        step = anchor.frame.pose.between(frame.pose)
        moved = predict_rays(rays, rays[:, 1] / frame.camera_height, make_motion(step.x, step.yaw), self._lever_arm)
        point_shift = np.median(np.abs(moved - rays)[:, 1]) * image.intrinsics.fy
        # In a turn, a wall's base slides along itself, so its row within a strip changes far less than its points do.
        moved_columns, moved_rows = image.to_pixels(moved).T
        predicted_rows = np.interp(_STRIP_CENTERS, moved_columns, moved_rows, left=np.nan, right=np.nan)
        edge_shifts = np.abs(predicted_rows - anchor.edge_rows)
        if np.isnan(edge_shifts).all():
            self._anchor = _find_band(frame, config)  # the two views share no strip
            self._max_shift = 0.0
            return False
        return bool(
            point_shift > config.min_expected_shift_px + 3 * self._max_shift
            and np.nanmedian(edge_shifts) > config.min_shift_to_noise_ratio * self._max_shift
        )
