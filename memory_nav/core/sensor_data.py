"""Sensor data types, timing limits and the odometry jump test."""

from enum import Enum
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from memory_nav.core.camera import Intrinsics

FRAME_PERIOD_S = 0.1
# Limits on an image's stamp, relative to the latest odometry.
MAX_FRAME_LEAD_S = 0.25
MAX_FRAME_LAG_S = 0.6
_MAX_SPEED_M_S = 1.5
_MAX_TURN_RATE_RAD_S = 8.0


class HazardType(Enum):
    BUMP = "bump"
    CLIFF = "cliff"
    SLIP = "slip"
    KIDNAP = "kidnap"
    BACKUP_LIMIT = "backup limit"


class Hazard(NamedTuple):
    """An active signal of the base. `bearing` is the sensor's direction in the base frame, in radians."""

    hazard_type: HazardType
    bearing: float = 0.0


def is_odometry_jump(distance: ArrayLike, angle: ArrayLike, dt: ArrayLike) -> np.ndarray:
    """Whether moving `distance` meters or turning `angle` radians in `dt` seconds exceeds any robot's velocity."""
    duration = np.minimum(np.abs(dt), 2.0) + 0.1
    return (np.abs(distance) > _MAX_SPEED_M_S * duration) | (np.abs(angle) > _MAX_TURN_RATE_RAD_S * duration)


class CameraFrame(NamedTuple):
    """`stamp` is in seconds, and `rgb` is (height, width, 3) uint8."""

    stamp: float
    rgb: np.ndarray
    intrinsics: Intrinsics
