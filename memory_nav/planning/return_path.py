"""The traveled path, newest pose first, without its loops."""

import numpy as np

from memory_nav.core.geometry import Pose
from memory_nav.mapping.occupancy_grid import OCCUPIED_THRESHOLD, UNKNOWN_THRESHOLD, OccupancyGridMap
from memory_nav.planning.config import ReturnPathConfig


def remove_path_loops(
    poses: list[Pose], occupancy: OccupancyGridMap, config: ReturnPathConfig = ReturnPathConfig()
) -> list[Pose]:
    """From each pose (map frame), skips to the last nearby one that a straight line over free cells reaches."""
    points = np.array([pose[:2] for pose in poses])

    def is_line_free(start: int, end: int) -> bool:
        cells = occupancy.get_values(np.linspace(points[start], points[end], 33))
        return bool((cells < (OCCUPIED_THRESHOLD, UNKNOWN_THRESHOLD)).all())

    indices = [0]
    while (current := indices[-1]) < len(points) - 1:
        nearby = np.flatnonzero(np.hypot(*(points - points[current]).T) < config.loop_distance_m)
        shortcuts = (index for index in nearby[::-1] if index > current and is_line_free(current, index))
        indices.append(int(next(shortcuts, current + 1)))
    return [poses[index] for index in indices]
