"""ROS message fields to core types. It needs no rclpy, so the node and the bag reader share it."""

import math
from typing import Any

import numpy as np

from memory_nav.core.camera import Intrinsics
from memory_nav.core.geometry import Pose
from memory_nav.core.image_decoding import decode_compressed, decode_raw
from memory_nav.core.robot_profile import CameraMount

_DISTORTION_LENGTHS = {"plumb_bob": (4, 5, 8), "rational_polynomial": (8, 12, 14), "equidistant": (4,), "fisheye": (4,)}
_FOCAL_LENGTH_TOLERANCE = 0.1  # between cameras of one model
_MIN_DETECTABLE_CROP_FACTOR = 1.3  # well over that tolerance, so that a correct calibration never matches


def has_heading(pose: Any) -> bool:
    """False if the quaternion is all zeros, which requests no particular heading."""
    quaternion = pose.orientation
    return any((quaternion.w, quaternion.x, quaternion.y, quaternion.z))


def read_pose(pose: Any) -> Pose:
    return _make_planar_pose(pose.position, pose.orientation)


def read_transform(transform: Any) -> Pose:
    return _make_planar_pose(transform.translation, transform.rotation)


def _make_planar_pose(position: Any, quaternion: Any) -> Pose:
    wxyz = (quaternion.w, quaternion.x, quaternion.y, quaternion.z)
    if not all(map(math.isfinite, wxyz)):
        return Pose(position.x, position.y, math.nan)
    return Pose.from_quaternion(position.x, position.y, wxyz)


def read_image(image: Any) -> np.ndarray:
    """(height, width, 3) RGB, from an Image or a CompressedImage. Raises ValueError."""
    if hasattr(image, "format"):
        return decode_compressed(memoryview(image.data), image.format)
    is_bigendian = bool(image.is_bigendian)
    return decode_raw(memoryview(image.data), image.encoding, image.width, image.height, image.step, is_bigendian)


def read_intrinsics(info: Any, rgb: np.ndarray, mount: CameraMount) -> Intrinsics:
    """From a CameraInfo, scaled to `rgb`. If it is None or uncalibrated, from `mount`. Raises ValueError."""
    height, width = rgb.shape[:2]
    if info is None or not any(info.k):
        return Intrinsics.from_fov(width, height, mount.get_fov_degrees(width, height))
    fx, _, cx, _, fy, cy = map(float, info.k[:6])
    distortion = tuple(map(float, info.d)) if any(info.d) else ()
    if not (np.isfinite([cx, cy, fx, fy, *distortion]).all() and min(fx, fy) > 0):
        raise ValueError("CameraInfo holds an impossible calibration")
    if distortion and len(distortion) not in _DISTORTION_LENGTHS.get(info.distortion_model, ()):
        raise ValueError(
            f"CameraInfo's distortion '{info.distortion_model}' with {len(distortion)} numbers is not supported"
        )
    is_fisheye = bool(distortion) and info.distortion_model in ("equidistant", "fisheye")
    calibrated = Intrinsics(info.width or width, info.height or height, fx, fy, cx, cy, distortion, is_fisheye)
    if abs(calibrated.width / calibrated.height * height / width - 1) > 0.02:
        raise ValueError(
            f"CameraInfo is for {info.width}x{info.height}, another shape than the {width}x{height} images"
        )
    if _is_crop_ignored(calibrated, info.distortion_model, mount):
        calibrated = calibrated.zoom(mount.get_crop_factor(calibrated.width, calibrated.height))
    return calibrated.resize(width, height)


def _is_crop_ignored(reported: Intrinsics, distortion_model: str, mount: CameraMount) -> bool:
    """Whether `reported` claims the full sensor width for an image that is a center crop of it.

    DepthAI, the TurtleBot4's driver, scales its calibration as for a letterbox when the image is 4:3 or narrower.
    """
    crop_factor = mount.get_crop_factor(reported.width, reported.height)
    if crop_factor < _MIN_DETECTABLE_CROP_FACTOR or not math.isclose(reported.fx, reported.fy, rel_tol=0.02):
        return False
    # An image of another shape than the profile's may be another camera's, unless it has DepthAI's distortion model.
    has_profile_shape = math.isclose(crop_factor, mount.get_crop_factor(*mount.image_size), rel_tol=0.02)
    if not has_profile_shape and distortion_model != "rational_polynomial":
        return False
    letterbox = Intrinsics.from_fov(reported.width, reported.height, mount.sensor_fov_degrees)
    return math.isclose(reported.fx, letterbox.fx, rel_tol=_FOCAL_LENGTH_TOLERANCE)
