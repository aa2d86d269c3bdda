"""Opens a stairwell beside the shortest path between two poses."""

import math
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from memory_nav.core.geometry import Pose
from memory_nav.core.robot_profile import RobotProfile
from memory_nav.sim.ground_truth import START_CLEARANCE_M, GroundTruthMap
from memory_nav.sim.scene.fixtures import make_stairwell
from memory_nav.sim.scene.floor_plan import FloorPlan

_GAP_RANGE_M = (0.0, 0.3)  # from the path to the opening, so that the robot has to steer clear of it
_ATTEMPT_COUNT = 3000
_UNIT_SQUARE = np.stack(np.meshgrid(*[np.linspace(-1, 1, 60)] * 2), -1).reshape(-1, 2)


def add_stairwell_beside_path(
    plan: FloorPlan, truth: GroundTruthMap, robot: RobotProfile, start: Pose, goal: Pose, rng: Generator
) -> tuple[FloorPlan, GroundTruthMap] | None:
    """The new plan and its ground truth, or None if no stairwell fits without cutting `start` off from `goal`."""
    path = truth.plan_path(start, goal)
    ends = np.array([start.xy, goal.xy])
    for _ in range(_ATTEMPT_COUNT):
        drop = make_stairwell(rng)
        x, y = path[rng.integers(len(path))].tolist()
        beside = Pose(x, y, rng.integers(4) * math.pi / 2)
        yaw, half_depth = (0.0, drop.half_x) if rng.random() < 0.5 else (math.pi / 2, drop.half_y)
        pose = beside.compose(Pose(rng.uniform(*_GAP_RANGE_M) + half_depth, 0, yaw))
        points = pose.to_parent(_UNIT_SQUARE * (drop.half_x, drop.half_y))
        is_clear_of_ends = np.linalg.norm(points[:, None] - ends, axis=2).min() > START_CLEARANCE_M + 0.05
        if is_clear_of_ends and not truth.occupancy.get_values(points).any():
            new_plan = replace(plan, drops=[*plan.drops, drop.transform(pose)])
            new_truth = GroundTruthMap(new_plan.rasterize_occupancy(robot.height), robot)
            if new_truth.connected_mask[new_truth.clearance.to_indices(ends)].all():
                return new_plan, new_truth
    return None
