"""The learned controller's inputs, scaled to about 1, and its discrete actions. The weights fix every constant."""

import math

import numpy as np
from scipy.special import softmax
from torch import Tensor

from memory_nav.core.camera import bin_to_slope
from memory_nav.core.geometry import Pose, Velocity, compute_arc_lengths
from memory_nav.core.robot_profile import Limits
from memory_nav.core.task_spec import TaskSpec
from memory_nav.mapping.occupancy_grid import OccupancyGridMap
from memory_nav.perception.floor_boundary import decode_boundary

_STRIP_COUNT = 16
_SECTOR_COUNT = 24
_MAP_RANGE_M = 0.7
_PATH_POINT_COUNT = 24
_OFF_PATH_COST = 1.5  # per meter, against 1 along the path
_MIN_INVERSE_DEPTH = 0.1
_UNIT_RING = np.exp(1j * math.tau * np.arange(16) / 16)[:, None].view(float)
_RING_RADII_M = np.array([0.2, 0.4, 0.65])
_SPEED_FRACTIONS = np.array([0, 0.25, 0.5, 0.75, 1])  # of the maximum speed
_TURN_RATES_RAD_S = np.array([-1.3, -0.8, -0.4, -0.15, 0, 0.15, 0.4, 0.8, 1.3])
_ACTION_SHAPE = len(_SPEED_FRACTIONS), len(_TURN_RATES_RAD_S)
_ACTION_COUNT = math.prod(_ACTION_SHAPE)

WITH_MAP = TaskSpec((2 * _STRIP_COUNT + 2 * _SECTOR_COUNT + len(_RING_RADII_M) * len(_UNIT_RING),), 1, _ACTION_COUNT)
WITHOUT_MAP = TaskSpec((2 * _STRIP_COUNT,), 10, _ACTION_COUNT)
ROBOT_TASKS = {"RobotWithMap": WITH_MAP, "RobotWithoutMap": WITHOUT_MAP}


def extract_frame_features(boundary_logits: Tensor, camera_height: float) -> np.ndarray:
    """`make_boundary_features` of logits (bins, columns)."""
    bins, confidence = decode_boundary(boundary_logits)
    return make_boundary_features(bins.cpu().numpy(), confidence.cpu().numpy(), camera_height)


def make_boundary_features(bins: np.ndarray, confidence: np.ndarray, camera_height: float) -> np.ndarray:
    """(32,): the inverse depth and the uncertainty of the boundary in each vertical strip of the view.

    `bins` and `confidence` are (columns,), and `camera_height` is in meters. The features suit any encoder.
    """
    inverse_depths = bin_to_slope(bins.reshape(_STRIP_COUNT, -1).max(1)).clip(0) / camera_height
    return np.concatenate([inverse_depths / 2, 1 - confidence.reshape(_STRIP_COUNT, -1).mean(1)])


def make_opening_features(frame_features: np.ndarray) -> np.ndarray:
    """(32,): inverse depths and their logarithms, in which a door differs from a wall several meters away."""
    inverse_depths = frame_features[:_STRIP_COUNT]
    return np.concatenate([inverse_depths, 1 + np.log(inverse_depths.clip(_MIN_INVERSE_DEPTH))])


def extract_map_features(occupancy: OccupancyGridMap, pose: Pose, half_width: float) -> np.ndarray:
    """(48,): the proximity of the nearest occupied cell in each sector around `pose`, then of the nearest unknown."""
    window = occupancy.get_window(pose.xy[None], _MAP_RANGE_M)
    features = np.zeros((2, _SECTOR_COUNT))
    for index, mask in enumerate((occupancy.get_occupied_mask(window), occupancy.get_unknown_mask(window))):
        x, y = pose.to_local(occupancy.get_points(window, mask)).T
        sectors = np.floor(np.arctan2(y, x) / math.tau * _SECTOR_COUNT).astype(int) % _SECTOR_COUNT
        np.maximum.at(features[index], sectors, (_MAP_RANGE_M - np.hypot(x, y)) / (_MAP_RANGE_M - half_width))
    return 2 * features.ravel() ** 2


def compute_ring_costs(pose: Pose, path: np.ndarray) -> np.ndarray:
    """(48,): the cost of joining and following `path` from points on rings around `pose`, less that from `pose`."""
    ahead = pose.to_local(path[:_PATH_POINT_COUNT])
    points = np.concatenate([np.zeros((1, 2)), *(radius * _UNIT_RING for radius in _RING_RADII_M)])
    costs = (_OFF_PATH_COST * np.linalg.norm(points[:, None] - ahead, axis=2) - compute_arc_lengths(ahead)).min(1)
    return (costs[1:] - costs[0]) / _RING_RADII_M.repeat(len(_UNIT_RING))


def make_goal_features(pose: Pose, goal: Pose, velocity: Velocity) -> np.ndarray:
    """(10,): the pose, the last command, and the goal's bearing and distance. Both poses are in the odom frame."""
    bearing = pose.bearing_to(goal.xy)
    distance = pose.distance_to(goal)
    state = [pose.x / 10, pose.y / 10, math.cos(pose.yaw), math.sin(pose.yaw), 4 * velocity.linear, velocity.angular]
    return np.array([*state, math.cos(bearing), math.sin(bearing), min(distance, 1), distance / 10])


def find_nearest_action(velocity: Velocity, limits: Limits) -> int:
    speed_index = np.abs(_SPEED_FRACTIONS - velocity.linear / limits.speed).argmin()
    turn_index = np.abs(_TURN_RATES_RAD_S - velocity.angular).argmin()
    return int(speed_index * len(_TURN_RATES_RAD_S) + turn_index)


def decode_velocity(scores: np.ndarray, limits: Limits) -> Velocity:
    """The mean of the most probable action and its neighbors. A mean over all would blend left and right turns."""
    likelihoods = np.exp(scores - scores.max()).reshape(_ACTION_SHAPE)
    speed_index, turn_index = np.unravel_index(likelihoods.argmax(), _ACTION_SHAPE)
    # A turn in place gets no forward speed, which the collision monitor would stop.
    rows = slice(max(speed_index - 1, 0), speed_index + 2) if speed_index else slice(0, 1)
    columns = slice(max(turn_index - 1, 0), turn_index + 2)
    weights = likelihoods[rows, columns] / likelihoods[rows, columns].sum()
    speed_fraction = float(weights.sum(1) @ _SPEED_FRACTIONS[rows])
    return Velocity(speed_fraction * limits.speed, float(weights.sum(0) @ _TURN_RATES_RAD_S[columns]))


def decode_mapless_velocity(scores: np.ndarray, limits: Limits) -> Velocity:
    """Turns in place only if that is twice as probable as all forward actions together.

    Without the map, probability is spread over the many forward actions, so the argmax would spin forever.
    """
    likelihoods = np.exp(scores - scores.max()).reshape(_ACTION_SHAPE)
    left = likelihoods[0, _TURN_RATES_RAD_S > 0].sum()
    right = likelihoods[0, _TURN_RATES_RAD_S < 0].sum()
    if max(left, right) >= 2 * likelihoods[1:].sum():
        return Velocity(0.0, float(_TURN_RATES_RAD_S[-1 if left > right else 0]))
    weights = softmax(2 * scores.reshape(_ACTION_SHAPE)[1:])
    return Velocity(
        float(weights.sum(1) @ _SPEED_FRACTIONS[1:]) * limits.speed, float(weights.sum(0) @ _TURN_RATES_RAD_S)
    )
