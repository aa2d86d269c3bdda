"""Tests a motion against two whole images. Unlike corner tracking, this works on plain edges too."""

import math
from functools import lru_cache

import cv2
import numpy as np

from memory_nav.perception.config import ImageComparisonConfig
from memory_nav.perception.feature_tracker import FeatureImage
from memory_nav.perception.visual_odometry import VisualFrame, get_inverse_depths, make_motion, predict_rays

_GRID_STEP_PX = 4  # between the points at which a warp is computed
_BORDER_PX = 3
_PROFILE_STEP_RAD = 0.006


@lru_cache(maxsize=4)
def _make_pixel_grid(height: int, width: int) -> np.ndarray:
    rows, columns = np.mgrid[:height, :width].astype(np.float32)
    return np.dstack([columns, rows])


def _filter_band(image: FeatureImage, sigma: float) -> np.ndarray:
    """Removes noise, and shading such as glare and vignetting, which do not move with the scene. Cached per image."""
    if sigma not in image.band_cache:
        gray = image.gray.astype(np.float32)
        image.band_cache[sigma] = cv2.GaussianBlur(gray, (0, 0), sigma) - cv2.GaussianBlur(gray, (0, 0), 2 * sigma)
    return image.band_cache[sigma]


def _make_mask(warp: np.ndarray, border: int = _BORDER_PX) -> np.ndarray:
    height, width = warp.shape[:2]
    return cv2.inRange(warp, np.array([border, border]), np.array([width, height]) - 1 - border) > 0


def _compute_gradients(image: np.ndarray, scale: float = 1.0) -> list[np.ndarray]:
    return [cv2.Scharr(image, -1, *order, scale=scale / 32) for order in ((1, 0), (0, 1))]


def warp_image(image: np.ndarray, warp: np.ndarray) -> np.ndarray:
    return cv2.remap(image, warp, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)  # type: ignore[call-overload]


def compute_warp(
    frame: VisualFrame, motion: np.ndarray, lever_arm: float, border: int = 2 * _BORDER_PX
) -> tuple[np.ndarray, np.ndarray]:
    """Where each pixel of `frame` lies after `motion`, (height, width, 2); and whether it is still in view."""
    height, width = frame.image.gray.shape
    size = width // _GRID_STEP_PX, height // _GRID_STEP_PX
    grid = _make_pixel_grid(height, width)
    pixels = cv2.resize(grid, size, interpolation=cv2.INTER_AREA).reshape(-1, 2)
    rays = frame.image.to_rays(pixels)
    moved_rays = predict_rays(rays, get_inverse_depths(frame, rays), motion, lever_arm)
    flow = frame.image.to_pixels(moved_rays) - pixels
    warp = grid + cv2.resize(flow.astype(np.float32).reshape(*size[::-1], 2), (width, height))
    return warp, _make_mask(warp, border) & _make_mask(grid, border)


class ImageComparator:
    """Distances are in meters, angles in radians, and changes in squared gray levels."""

    def __init__(self, lever_arm: float, config: ImageComparisonConfig) -> None:
        """`lever_arm`: the camera's offset ahead of the axle."""
        self.lever_arm = lever_arm
        self._config = config

    def measure_change(self, first: VisualFrame, second: VisualFrame, yaw: float = 0.0) -> float:
        """How much the image changed beyond a turn by `yaw`."""
        before, after = (_filter_band(frame.image, self._config.fine_sigma_px) for frame in (first, second))
        if not yaw:
            return self._measure_difference(before, after, _make_mask(_make_pixel_grid(*before.shape)))
        warp, mask = compute_warp(first, make_motion(0, yaw), self.lever_arm, _BORDER_PX)
        return self._measure_difference(before, warp_image(after, warp), mask)

    def measure_shading_change(self, first: VisualFrame, second: VisualFrame, yaw: float) -> float:
        """The change in broad shading beyond a turn by `yaw`, exposure aside. In a dim, bare room, only it may move."""
        warp, mask = compute_warp(first, make_motion(0, yaw), self.lever_arm)
        images = (frame.image.gray.astype(np.float32) for frame in (first, second))
        before, after = (cv2.GaussianBlur(image, (0, 0), self._config.shading_sigma_px) for image in images)
        after = warp_image(after, warp)
        exposure = np.column_stack([after[mask], np.ones(mask.sum())])
        gain = float(np.linalg.lstsq(exposure, before[mask], rcond=None)[0][0].clip(*self._config.exposure_gain_range))
        return self._measure_difference(before, gain * after + np.mean((before - gain * after)[mask]), mask)

    def measure_widespread_change(self, first: VisualFrame, second: VisualFrame) -> float:
        """The image's change outside its most changed ninth, which a clock overlay may fill. Vibration counts."""
        before, after = (_filter_band(frame.image, self._config.fine_sigma_px) for frame in (first, second))
        return float(np.sort(cv2.resize((before - after) ** 2, (3, 3), interpolation=cv2.INTER_AREA), None)[:-1].mean())

    def predict_change(self, frame: VisualFrame, distance: float, yaw: float) -> float:
        """A lower bound on `measure_change` after that motion. It assumes a distant scene, as the encoder may err."""
        config = self._config
        depths = frame.boundary_depths.clip(config.min_prediction_depth_m)
        frame = frame._replace(boundary_depths=depths, camera_height=math.inf)
        image = _filter_band(frame.image, config.fine_sigma_px)
        # A single vertical edge moves the same way in a small turn as in driving ahead, so that shift is no evidence.
        parallax = config.ambiguous_tangent * distance / config.min_prediction_depth_m
        changes = []
        for candidate in [yaw] if yaw else [0.0, parallax, -parallax]:
            warp, mask = compute_warp(frame, make_motion(distance, candidate), self.lever_arm)
            if mask.mean() < config.min_prediction_overlap_fraction:
                return 0.0
            changes.append(self._measure_difference(image, warp_image(image, warp), mask, is_x_unbounded=not yaw))
        return min(changes)

    def align_gradients(self, first: VisualFrame, second: VisualFrame, pitch: float = 0.0) -> np.ndarray | None:
        """(2 images, 2 axes, shared pixels), once odometry's motion and `pitch` are undone. None if few are shared."""
        sigma = self._config.coarse_sigma_px
        step = first.pose.between(second.pose)
        warp, mask = compute_warp(first, make_motion(step.x, step.yaw, pitch), self.lever_arm)
        if mask.mean() < self._config.min_alignment_overlap_fraction:
            return None
        images = _filter_band(first.image, sigma), warp_image(_filter_band(second.image, sigma), warp)
        return np.array([[axis[mask] for axis in _compute_gradients(image, sigma)] for image in images])

    def correlate_gradients(self, gradients: np.ndarray) -> float | None:
        """The correlation of the output of `align_gradients`. None without shared texture.

        Vertical and horizontal edges count equally, since horizontal ones alone are similar in every room.
        """
        correlations = []
        for before, after in gradients.swapaxes(0, 1):
            contrasts = math.sqrt(np.mean(before**2)), math.sqrt(np.mean(after**2))
            if min(contrasts) > self._config.min_contrast_gray:
                correlations.append(float(np.mean(before * after)) / (contrasts[0] * contrasts[1]))
            elif max(contrasts) > 3 * self._config.min_contrast_gray:
                correlations.append(0.0)  # one image has edges that the other lacks
        return float(np.mean(correlations)) if correlations else None

    def measure_similarity(self, first: VisualFrame, second: VisualFrame, pitch: float = 0.0) -> float | None:
        """The correlation of two images once odometry's motion and `pitch` are undone. None without shared texture."""
        gradients = self.align_gradients(first, second, pitch)
        return None if gradients is None else self.correlate_gradients(gradients)

    def measure_shared_edges(self, gradients: np.ndarray) -> float:
        """The fraction of one aligned image's edges that the other has too. It stays high under partial occlusion."""
        config = self._config
        magnitudes = np.linalg.norm(gradients, axis=1)
        is_edge = magnitudes > 2 * config.min_contrast_gray
        differences = np.linalg.norm(gradients[0] - gradients[1], axis=0)
        is_shared = is_edge.all(0) & (differences < config.max_edge_difference_ratio * magnitudes.min(0))
        return float(is_shared.sum() / max(is_edge.sum(1).min(), config.min_edge_pixel_count))

    def estimate_extra_rotation(self, first: VisualFrame, second: VisualFrame) -> np.ndarray | None:
        """The (pitch, roll) between two frames that odometry's turn does not explain. None if unobservable."""
        config = self._config
        intrinsics = first.image.intrinsics
        before, after = (_filter_band(frame.image, config.coarse_sigma_px) for frame in (first, second))
        first = first._replace(boundary_depths=first.boundary_depths.clip(config.min_rotation_depth_m))
        step = first.pose.between(second.pose)
        motion = make_motion(step.x, step.yaw)
        x, y = ((_make_pixel_grid(*before.shape) - intrinsics.matrix[:2, 2]) / intrinsics.fx).transpose(2, 0, 1)
        dx, dy = _compute_gradients(before, intrinsics.fx)
        # The change in brightness for a radian about each of the camera's axes, then about the level axes.
        jacobian = np.dstack([dx * x * y + dy * (1 + y * y), -dx * (1 + x * x) - dy * x * y, dy * x - dx * y])
        prior_precision = np.diag(1 / np.array(config.rotation_prior_std_rad) ** 2)
        for _ in range(2):
            warp, mask = compute_warp(first, motion, self.lever_arm, 3 * _BORDER_PX)
            rows = jacobian[mask] @ first.image.rotation
            errors = (before - warp_image(after, warp))[mask]
            variance = config.pixels_per_independent_sample * (float(np.mean(errors**2)) if len(errors) else 1.0) + 1e-3
            covariance = np.linalg.inv(rows.T @ rows / variance + prior_precision)
            motion[[2, 1, 3]] -= covariance @ (rows.T @ errors / variance)
        return motion[2:4] if math.sqrt(covariance[2, 2]) < config.max_roll_std_rad else None

    def estimate_yaw(self, first: VisualFrame, second: VisualFrame) -> float | None:
        """The turn that aligns the vertical edges of two frames, for views without corners. None if it is ambiguous."""
        config = self._config
        before, after = (self._make_edge_profile(frame.image) for frame in (first, second))
        ones = np.ones_like(before)
        energies = np.correlate(after**2, ones, "full"), np.correlate(ones, before**2, "full")
        scores = np.correlate(after, before, "full") / np.sqrt(energies[0] * energies[1] + 1e-9)
        scores[np.minimum(*energies) < config.min_profile_energy_gray2] = 0
        shifts = np.arange(1 - len(before), len(before))
        scores[np.abs(shifts) > len(before) / 3] = 0
        best = int(scores.argmax())
        if scores[best] < config.min_profile_correlation:
            return None
        if scores[np.abs(shifts - shifts[best]) > 4].max() > scores[best] - config.min_peak_margin:
            return None
        return float(shifts[best]) * _PROFILE_STEP_RAD

    def _make_edge_profile(self, image: FeatureImage) -> np.ndarray:
        """The horizontal gradient, averaged over the rows, at equal angles."""
        gradient = np.gradient(_filter_band(image, self._config.profile_sigma_px).mean(0))
        angles = np.arctan((np.arange(image.intrinsics.width) - image.intrinsics.cx) / image.intrinsics.fx)
        return np.interp(np.arange(angles[_BORDER_PX], angles[-_BORDER_PX], _PROFILE_STEP_RAD), angles, gradient)

    def _measure_difference(
        self, first: np.ndarray, second: np.ndarray, mask: np.ndarray, is_x_unbounded: bool = False
    ) -> float:
        """The mean squared difference that a small shift, such as from vibration, does not explain."""
        gradients = np.column_stack([axis[mask] for axis in _compute_gradients((first + second) / 2)])
        difference = (second - first)[mask]
        shift = np.linalg.solve(gradients.T @ gradients + np.eye(2), gradients.T @ difference)
        max_shift = self._config.max_vibration_px
        limits = np.array([math.inf if is_x_unbounded else max_shift, max_shift])
        return float(np.mean((difference - gradients @ shift.clip(-limits, limits)) ** 2))
