"""Planar poses and velocities, on REP-103 axes: x forward, y left, yaw counterclockwise.

Units are meters, radians and seconds.
"""

from __future__ import annotations

import math
from typing import NamedTuple, TypeVar

import numpy as np

Angle = TypeVar("Angle", float, np.ndarray)


def normalize_angle(angle: Angle) -> Angle:
    """To [-pi, pi)."""
    return (angle + math.pi) % math.tau - math.pi


class Velocity(NamedTuple):
    linear: float = 0.0
    angular: float = 0.0


STOP = Velocity()


class Pose(NamedTuple):
    x: float = 0.0
    y: float = 0.0
    yaw: float = 0.0

    @classmethod
    def from_quaternion(cls, x: float, y: float, wxyz: tuple[float, float, float, float]) -> Pose:
        """`wxyz` need not be normalized. Roll and pitch are discarded."""
        qw, qx, qy, qz = wxyz
        return cls(x, y, math.atan2(2 * (qw * qz + qx * qy), qw * qw + qx * qx - qy * qy - qz * qz))

    @property
    def quaternion(self) -> tuple[float, ...]:
        """(w, x, y, z)."""
        return (math.cos(self.yaw / 2), 0.0, 0.0, math.sin(self.yaw / 2))

    @property
    def xy(self) -> np.ndarray:
        return np.array([self.x, self.y])

    def is_finite(self) -> bool:
        return all(map(math.isfinite, self))

    def compose(self, local: Pose) -> Pose:
        """`local`, given in this pose's frame, in the parent frame."""
        cos = math.cos(self.yaw)
        sin = math.sin(self.yaw)
        return Pose(
            self.x + cos * local.x - sin * local.y,
            self.y + sin * local.x + cos * local.y,
            normalize_angle(self.yaw + local.yaw),
        )

    def between(self, other: Pose) -> Pose:
        """`other`, given in the parent frame, in this pose's frame."""
        cos = math.cos(self.yaw)
        sin = math.sin(self.yaw)
        dx = other.x - self.x
        dy = other.y - self.y
        return Pose(cos * dx + sin * dy, cos * dy - sin * dx, normalize_angle(other.yaw - self.yaw))

    def inverse(self) -> Pose:
        return self.between(Pose())

    def is_apart_from(self, other: Pose, distance: float, angle: float) -> bool:
        return self.distance_to(other) >= distance or abs(normalize_angle(other.yaw - self.yaw)) >= angle

    def to_parent(self, points: np.ndarray) -> np.ndarray:
        """Points (..., 2) from this pose's frame to the parent frame."""
        return points @ self._make_rotation().T + self.xy

    def to_local(self, points: np.ndarray) -> np.ndarray:
        """Points (..., 2) from the parent frame to this pose's frame."""
        return (points - self.xy) @ self._make_rotation()

    def distance_to(self, other: Pose) -> float:
        return math.hypot(other.x - self.x, other.y - self.y)

    def bearing_to(self, point: np.ndarray) -> float:
        """The direction of `point`, given in the parent frame, relative to this pose's heading."""
        return normalize_angle(math.atan2(point[1] - self.y, point[0] - self.x) - self.yaw)

    def integrate_velocity(self, velocity: Velocity, duration: float) -> Pose:
        """The pose after `duration` at constant velocity, along the exact arc."""
        half_angle = velocity.angular * duration / 2
        chord = velocity.linear * duration * (math.sin(half_angle) / half_angle if half_angle else 1.0)
        return self.compose(Pose(chord * math.cos(half_angle), chord * math.sin(half_angle), 2 * half_angle))

    def interpolate(self, other: Pose, fraction: float) -> Pose:
        return Pose(
            self.x + fraction * (other.x - self.x),
            self.y + fraction * (other.y - self.y),
            normalize_angle(self.yaw + fraction * normalize_angle(other.yaw - self.yaw)),
        )

    def _make_rotation(self) -> np.ndarray:
        cos = math.cos(self.yaw)
        sin = math.sin(self.yaw)
        return np.array([[cos, -sin], [sin, cos]])


def compose_poses(parents: np.ndarray, local_poses: np.ndarray) -> np.ndarray:
    """Pose.compose, for arrays (n, 3) that broadcast."""
    x, y, yaw = parents.T
    dx, dy, dyaw = local_poses.T
    cos = np.cos(yaw)
    sin = np.sin(yaw)
    return np.column_stack([x + cos * dx - sin * dy, y + sin * dx + cos * dy, normalize_angle(yaw + dyaw)])


def compute_pose_distances(poses: np.ndarray, pose: Pose) -> tuple[np.ndarray, np.ndarray]:
    """The distance (n,) and the absolute yaw difference (n,) of each of `poses` (n, 3) from `pose`."""
    return np.hypot(*(poses[:, :2] - pose.xy).T), np.abs(normalize_angle(poses[:, 2] - pose.yaw))


def compute_arc_lengths(points: np.ndarray) -> np.ndarray:
    """(n,): the distance along the polyline `points` (n, 2) to each of its points."""
    return np.concatenate([[0.0], np.cumsum(np.hypot(*np.diff(points, axis=0).T))])
