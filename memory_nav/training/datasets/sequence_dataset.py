"""Thumbnails for the memory controller: a route with revisits, then part of it again under other lighting."""

import itertools
import math

import numpy as np
from numpy.random import Generator

from memory_nav.core.camera import THUMBNAIL_SHAPE, Rectifier
from memory_nav.core.geometry import Pose, normalize_angle
from memory_nav.core.robot_profile import load_profile
from memory_nav.models.place_recognition import make_thumbnail
from memory_nav.sim import seeds
from memory_nav.sim.camera import SimulatedCamera
from memory_nav.sim.ground_truth import GroundTruthMap
from memory_nav.sim.rendering.appearance import randomize_lighting
from memory_nav.sim.rendering.renderer import Renderer
from memory_nav.training.datasets.encoder_dataset import sample_floor_plan, sample_training_appearance

KEYFRAME_COUNT = 72
_QUERY_COUNT = 32
_RECORD_DTYPE = np.dtype([("thumbnail", np.uint8, THUMBNAIL_SHAPE), ("pose", np.float32, 3)])
# The Navigator's spacings, each both in meters and in radians.
_KEYFRAME_SPACING = 0.5
_QUERY_SPACING = 0.3


def _sample_route(truth: GroundTruthMap, goals: list[Pose], spacing: float, count: int, rng: Generator) -> list[Pose]:
    """Cycles through `goals`, turning in place. A random preferred clearance makes every route different."""
    clearance = truth.clearance.cells
    cost = np.where(clearance > 0.15, 1 + (8 * (rng.uniform(0.35, 0.7) - clearance)).clip(0), np.inf).astype(np.float32)
    poses = [pose := goals[0]._replace(yaw=rng.uniform(-math.pi, math.pi))]
    for start, goal in itertools.pairwise(itertools.cycle(goals)):
        path = truth.plan_path(start, goal, cost)
        for point, lookahead in zip(path, path[8:], strict=False):
            pose = Pose(*point.tolist())._replace(yaw=pose.yaw)
            bearing = pose.bearing_to(lookahead)
            for yaw_step in np.full(step_count := 1 + int(abs(bearing) / 0.1), bearing / step_count):
                pose = pose._replace(yaw=normalize_angle(pose.yaw + yaw_step))
                if poses[-1].is_apart_from(pose, spacing, spacing):
                    poses.append(pose)
        if len(poses) >= count:
            break
    return poses[:count]


def render_sequence(split: str, seed: int) -> np.ndarray:
    """Returns KEYFRAME_COUNT records to write to memory, then the queries. Poses are in the floor plan's frame."""
    rng = seeds.make_generator(split, 12, seed)
    robot = load_profile("waffle_pi")
    plan = sample_floor_plan(rng)
    truth = GroundTruthMap(plan.rasterize_occupancy(robot.height), robot)
    goals = list(truth.sample_start_and_goal(rng, 2, 9))
    if rng.random() < 0.7 and (third_goal := truth.sample_goal(rng, goals[1], 2, 7)):
        goals.append(third_goal)
    shift = rng.integers(len(goals))
    keyframe_appearance = sample_training_appearance(plan, rng)
    keyframe_poses = _sample_route(truth, goals, _KEYFRAME_SPACING, KEYFRAME_COUNT, rng)
    query_appearance = randomize_lighting(keyframe_appearance, plan, rng)
    query_poses = _sample_route(truth, goals[shift:] + goals[:shift], _QUERY_SPACING, _QUERY_COUNT, rng)
    records = []
    for appearance, poses in ((keyframe_appearance, keyframe_poses), (query_appearance, query_poses)):
        renderer = Renderer(plan, appearance)
        camera = SimulatedCamera(robot.camera, rng, (160, 120))
        rectify = Rectifier(camera.intrinsics, 0.0)
        for pose in poses:
            records.append((make_thumbnail(rectify(camera.capture(renderer, pose, rng.uniform(0, 1)))), pose))
    return np.array(records, _RECORD_DTYPE)
