"""The robot's motion between two frames, measured from optical flow. Odometry only seeds the search."""

import math
from typing import NamedTuple

import numpy as np
from numba import njit

from memory_nav.core.camera import COLUMN_COUNT, project_to_column
from memory_nav.core.geometry import Pose
from memory_nav.perception.config import VisualOdometryConfig
from memory_nav.perception.feature_tracker import FeatureImage, track_features

_DEPTH_RANGE_M = (0.1, 8.0)


class VisualFrame(NamedTuple):
    stamp: float
    pose: Pose  # by wheel odometry
    image: FeatureImage
    boundary_depths: np.ndarray  # (COLUMN_COUNT,) meters to the floor boundary
    camera_height: float  # meters


class ImageMotion(NamedTuple):
    """Meters and radians. Yaw is positive to the left, and pitch downwards."""

    distance: float  # forward; its scale comes from the floor boundary, and errs by tens of percent
    yaw: float
    pitch: float
    roll: float
    lift: float  # from a second fit that lets the robot leave the floor
    inlier_fraction: float  # of the corners that should have stayed in view


def make_motion(distance: float, yaw: float, pitch: float = 0.0) -> np.ndarray:
    """A motion vector: (distance, yaw, pitch, roll, lift), in meters and radians."""
    return np.array([distance, yaw, pitch, 0, 0], float)


def get_inverse_depths(frame: VisualFrame, rays: np.ndarray) -> np.ndarray:
    """In 1/m, assuming that each of `rays` (n, 2) meets the floor, or a vertical surface at the floor boundary."""
    columns = project_to_column(rays[:, 0]).clip(0, COLUMN_COUNT - 1).astype(int)
    return np.maximum(rays[:, 1] / frame.camera_height, 1 / frame.boundary_depths[columns].clip(*_DEPTH_RANGE_M))


@njit(cache=True, error_model="numpy")
def predict_rays(rays: np.ndarray, inverse_depths: np.ndarray, motion: np.ndarray, lever_arm: float) -> np.ndarray:
    """`rays` (n, 2) after the motion vector `motion`. `lever_arm`: meters from the axle forward to the camera."""
    distance, yaw, pitch, roll, lift = motion
    forward = distance * math.cos(yaw / 2) + lever_arm * (math.cos(yaw) - 1)
    left = distance * math.sin(yaw / 2) + lever_arm * math.sin(yaw)
    cos = math.cos(yaw)
    sin = math.sin(yaw)
    predicted = np.empty_like(rays)
    for index in range(len(rays)):
        x = rays[index, 0] + left * inverse_depths[index]
        z = 1 - forward * inverse_depths[index]
        y = rays[index, 1] + lift * inverse_depths[index]
        rotated_z = cos * z - sin * x
        depth = max(rotated_z + pitch * y, 0.05)
        x = (cos * x + sin * z) / depth
        y = (y - pitch * rotated_z) / depth
        predicted[index, 0] = x + roll * y
        predicted[index, 1] = y - roll * x
    return predicted


@njit(cache=True, error_model="numpy")
def _fit_motion(
    first: np.ndarray,
    second: np.ndarray,
    precisions: np.ndarray,
    inverse_depths: np.ndarray,
    lever_arm: float,
    noise_model: tuple[float, float, float],
    prior_std: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """Gauss-Newton with Cauchy weights. Returns the motion, and each track's normalized error."""
    track_std, blur_yaw, depth_std = noise_model
    motion = np.zeros(5)
    errors = np.zeros(len(first))
    yaws = np.arctan(second[:, 0]) - np.arctan(first[:, 0])
    motion[1] = np.median(yaws[precisions[:, 0, 0] >= np.median(precisions[:, 0, 0])])
    for iteration in range(8):
        predicted = predict_rays(first, inverse_depths, motion, lever_arm)
        hessian = np.diag(1 / prior_std**2)
        gradient = -motion / prior_std**2
        scale = max(16.0 / 2**iteration, 1.0)  # wide at first, so that the start does not decide the inliers
        for index in range(len(first)):
            x, y = predicted[index]
            inverse_depth = inverse_depths[index]
            jacobian_x = (x * inverse_depth, 1 + x * x + lever_arm * inverse_depth, -x * y, y, 0.0)
            jacobian_y = (y * inverse_depth, x * y, -1 - y * y, -x, inverse_depth)
            baseline = abs(motion[0]) * math.hypot(x, y) + math.hypot(motion[1] * lever_arm, motion[4])
            parallax = inverse_depth * baseline
            variance = track_std**2 * (1 + (motion[1] / blur_yaw) ** 2) + (depth_std * parallax) ** 2
            xx, xy = precisions[index, 0]
            yy = precisions[index, 1, 1]
            dx = second[index, 0] - x
            dy = second[index, 1] - y
            errors[index] = math.sqrt(max(xx * dx * dx + 2 * xy * dx * dy + yy * dy * dy, 0.0) / variance)
            weight = 1 / variance / (1 + (errors[index] / (2 * scale)) ** 2)
            for row in range(5):
                weighted_x = weight * (xx * jacobian_x[row] + xy * jacobian_y[row])
                weighted_y = weight * (xy * jacobian_x[row] + yy * jacobian_y[row])
                gradient[row] += weighted_x * dx + weighted_y * dy
                for column in range(5):
                    hessian[row, column] += weighted_x * jacobian_x[column] + weighted_y * jacobian_y[column]
        motion += np.linalg.solve(hessian, gradient)
    return motion, errors


def estimate_motion(
    first: VisualFrame, second: VisualFrame, lever_arm: float, config: VisualOdometryConfig
) -> ImageMotion | None:
    """None means unknown: too few corners, or too few that can be tracked."""
    image = first.image
    if len(image.corners) < config.min_track_count or image.intrinsics != second.image.intrinsics:
        return None
    rays = image.to_rays(image.corners)
    inverse_depths = get_inverse_depths(first, rays)
    step = first.pose.between(second.pose)
    guesses = second.image.to_pixels(predict_rays(rays, inverse_depths, make_motion(step.x, step.yaw), lever_arm))
    visible_count = np.count_nonzero(((guesses >= 0) & (guesses < image.gray.shape[::-1])).all(1))
    pixels, is_tracked = track_features(image, second.image, guesses, config.max_round_trip_error_px)
    if is_tracked.sum() < len(rays) / 2:
        unseeded = track_features(image, second.image, image.corners, config.max_round_trip_error_px)
        pixels, is_tracked = max((pixels, is_tracked), unseeded, key=lambda tracks: tracks[1].sum())
    if is_tracked.sum() < config.min_track_count:
        return None
    precisions = image.precisions[is_tracked]
    tracks = rays[is_tracked], second.image.to_rays(pixels[is_tracked]), precisions, inverse_depths[is_tracked]
    noise_model = config.track_std_px / image.intrinsics.fx, config.blur_yaw_rad, config.depth_std_fraction
    # The first fit holds the robot on the floor.
    motion, _ = _fit_motion(*tracks, lever_arm, noise_model, np.array([*config.motion_prior_std, 1e-6]))
    free_prior_std = np.array([*config.motion_prior_std, config.lift_prior_std_m])
    free_motion, errors = _fit_motion(*tracks, lever_arm, noise_model, free_prior_std)
    is_inlier = errors < config.max_inlier_error_sigmas
    min_precision = np.linalg.eigvalsh(precisions[is_inlier].sum(0))[0]
    if min_precision < config.min_precision or is_inlier.sum() < config.min_track_count:
        return None
    distance, yaw, pitch, roll, _ = motion.tolist()
    inlier_fraction = float(is_inlier.sum() / max(visible_count, is_inlier.sum()))
    return ImageMotion(distance, yaw, pitch, roll, float(free_motion[4]), inlier_fraction)
