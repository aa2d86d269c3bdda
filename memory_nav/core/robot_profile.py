"""A robot's footprint, velocity limits, sensor mounts and topics.

Fields are YAML keys. Units are meters, seconds and radians, unless a name says degrees. Positions are in the
base frame, whose origin is the center of the axle.
"""

import math
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from memory_nav.core.assets import CONFIG_DIRECTORY
from memory_nav.core.config_loader import check_ranges, load_config
from memory_nav.core.errors import UserError
from memory_nav.core.geometry import Pose

# How far a body may exceed `get_protected_height`, for error in the measured camera height.
_BODY_HEIGHT_TOLERANCE = 1.15


def get_protected_height(camera_height: float) -> float:
    """Every encoder can report an overhang below this height as an obstacle."""
    return 1.5 * camera_height + 0.02


def _scale_fov(fov_degrees: float, factor: float) -> float:
    """The field of view of an image plane `factor` times as wide."""
    if factor == 1:
        return fov_degrees
    return math.degrees(2 * math.atan(factor * math.tan(math.radians(fov_degrees) / 2)))


@dataclass(frozen=True)
class CameraMount:
    forward: float
    height: float
    fov_degrees: float
    pitch_degrees: float = 0.0
    image_size: tuple[int, int] = (320, 240)  # the width and height for which `fov_degrees` holds
    sensor_aspect_ratio: float | None = None  # where images are a center crop of a wider sensor

    def __post_init__(self) -> None:
        check_ranges(self, forward=(-0.5, 0.5), height=(0.05, 0.5), fov_degrees=(35, 130), pitch_degrees=(-10, 20))
        if not all(32 <= side <= 4096 for side in self.image_size):
            raise ValueError(f"image_size is {list(self.image_size)}, outside 32 to 4096 pixels per side")
        if self.sensor_aspect_ratio is not None:
            check_ranges(self, sensor_aspect_ratio=(1, 3))

    @property
    def sensor_fov_degrees(self) -> float:
        """The horizontal field of view before any crop."""
        return _scale_fov(self.fov_degrees, self.get_crop_factor(*self.image_size))

    def get_crop_factor(self, width: int, height: int) -> float:
        """The sensor's width over the part of it that an image of this shape covers."""
        return max(1.0, (self.sensor_aspect_ratio or 0.0) * height / width)

    def get_fov_degrees(self, width: int, height: int) -> float:
        """The horizontal field of view of this camera's images of this shape."""
        factor = self.get_crop_factor(*self.image_size) / self.get_crop_factor(width, height)
        return _scale_fov(self.fov_degrees, factor)

    def get_camera_pose(self, base_pose: Pose) -> Pose:
        """In the same frame as `base_pose`."""
        return base_pose.compose(Pose(self.forward))


@dataclass(frozen=True)
class Limits:
    speed: float
    turn_rate: float
    acceleration: float
    turn_acceleration: float

    def __post_init__(self) -> None:
        check_ranges(self, speed=(0.05, 0.5), turn_rate=(0.3, 4), acceleration=(0.3, 5), turn_acceleration=(1, 10))


@dataclass(frozen=True)
class LidarMount:
    forward: float
    yaw_degrees: float = 0.0

    def __post_init__(self) -> None:
        check_ranges(self, forward=(-0.5, 0.5), yaw_degrees=(-180, 360))

    @property
    def pose(self) -> Pose:
        return Pose(self.forward, 0.0, math.radians(self.yaw_degrees))


@dataclass(frozen=True)
class Topics:
    """The defaults are the node's own names."""

    image: str = "camera/image_raw"
    camera_info: str = "camera/camera_info"
    odom: str = "odom"
    scan: str = "scan"
    cmd_vel: str = "cmd_vel"
    tf: str = "/tf"

    def __post_init__(self) -> None:
        for key, name in vars(self).items():
            if not re.fullmatch(r"/?[A-Za-z_]\w*(/[A-Za-z_]\w*)*", name, re.ASCII):
                raise ValueError(f"{key} is '{name}', which is not a ROS topic name")


@dataclass(frozen=True)
class RobotProfile:
    footprint: tuple[tuple[float, float], ...]
    height: float
    wheel_separation: float
    wheel_radius: float
    limits: Limits
    camera: CameraMount
    lidar: LidarMount | None = None
    topics: Topics = Topics()

    def __post_init__(self) -> None:
        check_ranges(self, height=(0.05, 1), wheel_separation=(0.05, 0.6), wheel_radius=(0.01, 0.15))
        if len(self.footprint) < 3 or cv2.pointPolygonTest(self.outline.astype(np.float32), (0, 0), False) <= 0:
            raise ValueError(f"footprint needs three or more vertices around (0, 0), got {self.footprint}")
        if self.sweep_radius > 0.33:
            raise ValueError(f"footprint reaches {self.sweep_radius:.2f} m from the axle; the limit is 0.33 m")

    @cached_property
    def outline(self) -> np.ndarray:
        """The footprint's convex hull, counterclockwise, (vertex_count, 2)."""
        return cv2.convexHull(np.array(self.footprint, np.float32))[:, 0].astype(np.float64)

    @cached_property
    def sweep_radius(self) -> float:
        """The circumscribed radius: the clearance needed to rotate in place."""
        return float(np.hypot(*self.outline.T).max())

    @cached_property
    def half_width(self) -> float:
        return float(np.abs(self.outline[:, 1]).max())


def check_body_height(robot: RobotProfile, source: str) -> None:
    """Raises UserError for a body far taller than its camera protects. `source` starts the message."""
    protected_height = get_protected_height(robot.camera.height)
    if robot.height > _BODY_HEIGHT_TOLERANCE * protected_height:
        raise UserError(
            f"{source}: height is {robot.height:g} m, but a camera at height {robot.camera.height:g} m detects"
            f" overhangs only below {protected_height:.3f} m, so the robot would drive into higher ones. Mount the"
            f" camera higher or, if nothing overhangs between those heights, set height to {protected_height:.3f}"
        )


def find_profile(name_or_path: str) -> Path:
    """The file of a shipped profile's name, or of a path. Raises UserError if there is none."""
    shipped = {path.stem: path for path in sorted((CONFIG_DIRECTORY / "robots").glob("*.yaml"))}
    path = shipped.get(name_or_path, Path(name_or_path).expanduser())
    if not path.is_file():
        raise UserError(f"unknown robot '{name_or_path}': give {', '.join(shipped)} or the path of a profile")
    return path


def load_profile(name_or_path: str) -> RobotProfile:
    path = find_profile(name_or_path)
    robot = load_config(RobotProfile, path)
    check_body_height(robot, str(path))
    return robot
