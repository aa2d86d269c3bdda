"""Matches corners between two frames that are too far apart for plain optical flow, and predicts where they move."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from memory_nav.core.geometry import Pose
from memory_nav.perception.feature_tracker import track_features
from memory_nav.perception.image_comparison import compute_warp, warp_image
from memory_nav.perception.visual_odometry import VisualFrame, get_inverse_depths, make_motion

_BORDER_PX = 6  # half the tracking window


class ViewGeometry(NamedTuple):
    """Radians, unless noted. Yaw is positive to the left, and pitch downwards."""

    yaw: float = 0.0  # of the base, beyond odometry's step
    lateral: float = 0.0  # the same, in meters to the left
    pitch: float = 0.0  # of the second frame relative to the first, from vibration
    roll: float = 0.0
    depth_scale: float = 0.0  # the fraction to add to every inverse depth
    depth_offset: float = 0.0  # and the 1/m
    lever_arm: float = 0.0  # meters from the center of rotation forward to the camera
    mount_yaw: float = 0.0
    mount_pitch: float = 0.0
    focal_error: float = 0.0  # the fraction by which the true focal length exceeds that of the intrinsics
    distortion: float = 0.0  # radial, beyond that of the intrinsics, as OpenCV's k1


class CornerMatches(NamedTuple):
    """Rays are (n, 2) on the camera's own axes: rightward and downward offset over forward distance."""

    first_rays: np.ndarray
    second_rays: np.ndarray
    precisions: np.ndarray  # (n, 2, 2), as in FeatureImage
    inverse_depths: np.ndarray  # (n,) in 1/m, from the first frame's floor boundary

    def predict_rays(self, step: Pose, geometry: ViewGeometry) -> np.ndarray:
        """`second_rays` after the base's `step`."""
        step = step._replace(y=step.y + geometry.lateral + step.x * geometry.yaw / 2, yaw=step.yaw + geometry.yaw)
        forward, left, _ = Pose(geometry.lever_arm).between(step.compose(Pose(geometry.lever_arm)))
        inverse_depths = self.inverse_depths * (1 + geometry.depth_scale) + geometry.depth_offset
        to_camera = _make_rotation(geometry.mount_pitch, 0, 0) @ _make_rotation(0, geometry.mount_yaw, 0)
        first_scale, second_scale = (
            1 + geometry.focal_error + geometry.distortion * (rays**2).sum(1, keepdims=True)
            for rays in (self.first_rays, self.second_rays)
        )
        rays = np.column_stack([self.first_rays / first_scale, np.ones(len(self.first_rays))]) @ to_camera
        rays = rays / rays[:, 2:] - np.outer(inverse_depths, (-left, 0, forward))
        rotation = to_camera @ _make_rotation(geometry.pitch, 0, geometry.roll) @ _make_rotation(0, step.yaw, 0)
        rays = rays @ rotation.T
        return second_scale * rays[:, :2] / rays[:, 2:].clip(0.05)


def _make_rotation(pitch: float, yaw: float, roll: float) -> np.ndarray:
    return cv2.Rodrigues(np.array([pitch, yaw, roll], float))[0]


def match_corners(
    first: VisualFrame, second: VisualFrame, step: Pose, lever_arm: float, max_error_px: float
) -> CornerMatches | None:
    """Undoes the base's expected `step` in the second image, so that flow has only to find the remainder."""
    image = first.image
    if not len(image.corners) or image.intrinsics != second.image.intrinsics:
        return None
    warp, mask = compute_warp(first, make_motion(step.x, step.yaw), lever_arm, _BORDER_PX)
    warped = second.image._replace(gray=warp_image(second.image.gray, warp))
    pixels, is_matched = track_features(image, warped, image.corners, max_error_px)
    is_matched &= mask[tuple(image.corners[:, ::-1].astype(int).T)]
    if not is_matched.any():
        return None
    corners = image.corners[is_matched].astype(float)
    pixels = warp_image(warp, pixels[None, is_matched])[0].astype(float)
    first_rays, second_rays = (image.intrinsics.unproject(points)[:, :2] for points in (corners, pixels))
    inverse_depths = get_inverse_depths(first, image.to_rays(corners))
    return CornerMatches(first_rays, second_rays, image.precisions[is_matched], inverse_depths)
