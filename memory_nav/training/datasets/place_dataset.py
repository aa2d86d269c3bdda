"""Thumbnails for place recognition: locations in a floor plan, each from several poses and under varied lighting."""

import math
from dataclasses import replace

import numpy as np
from numpy.random import Generator

from memory_nav.core.camera import THUMBNAIL_SHAPE, Rectifier, compute_column_tangents
from memory_nav.core.geometry import Pose
from memory_nav.core.robot_profile import CameraMount, get_protected_height
from memory_nav.models.place_recognition import STRIP_COUNT, make_thumbnail
from memory_nav.sim import raycast, seeds
from memory_nav.sim.camera import SimulatedCamera
from memory_nav.sim.rendering.appearance import randomize_lighting
from memory_nav.sim.rendering.renderer import Renderer
from memory_nav.sim.scene.floor_plan import FloorPlan
from memory_nav.sim.scene.primitive import make_primitive_table
from memory_nav.training.datasets import encoder_dataset
from memory_nav.training.datasets.pose_sampling import compute_clearance, sample_near_obstacles

LOCATIONS_PER_PLAN = 64
POSES_PER_LOCATION = 3
RECORD_FIELDS = [
    ("thumbnail", np.uint8, THUMBNAIL_SHAPE),
    ("lens", np.float32, 3),  # the camera pose, in the floor plan's frame
    ("log_range", np.float32, STRIP_COUNT),  # the log of each strip's depth, in units of 10 camera heights
    ("height", np.float32, ()),  # of the camera, in meters
]
_LIGHTING_COUNT = 3
_CAMERA_COUNT = 6
_HANDHELD_PROBABILITY = 0.12
_OFFSET_CANDIDATE_COUNT = 12
_TANGENTS = compute_column_tangents(STRIP_COUNT)


def _sample_locations(plan: FloorPlan, obstacles: np.ndarray, rng: Generator) -> list[list[Pose]]:
    """Most locations face free space, as a driving robot does. No obstacle separates the poses of one location."""
    clearance = compute_clearance(plan)
    candidates = sample_near_obstacles(clearance, rng, 6 * LOCATIONS_PER_PLAN)
    depths = np.array([np.median(raycast.cast_rays(obstacles, x, y, yaw, _TANGENTS)) for x, y, yaw in candidates])
    weights = depths.clip(0.1, 2.5) ** 1.5 * clearance.get_values(candidates[:, :2]).clip(0.1, 0.4)
    locations = []
    for anchor in map(Pose._make, rng.choice(candidates, LOCATIONS_PER_PLAN, replace=False, p=weights / weights.sum())):
        max_radius, max_yaw = (0.9, 0.45) if rng.random() < 0.4 else (0.45, 0.3)
        radii = max_radius * np.sqrt(rng.random(_OFFSET_CANDIDATE_COUNT))
        angles = rng.uniform(0, math.tau, _OFFSET_CANDIDATE_COUNT)
        ends = anchor.xy + radii[:, None] * np.column_stack([np.cos(angles), np.sin(angles)])
        reachable_ends = ends[(clearance.get_values(np.linspace(anchor.xy, ends, 12)) > 0.1).all(0)]
        points = [*reachable_ends, *[anchor.xy] * POSES_PER_LOCATION][: POSES_PER_LOCATION - 1]
        locations.append([anchor, *(Pose(x, y, anchor.yaw + rng.uniform(-max_yaw, max_yaw)) for x, y in points)])
    return locations


def render_locations(split: str, seed: int) -> np.ndarray:
    """Returns (LOCATIONS_PER_PLAN, POSES_PER_LOCATION) records of one floor plan, with RECORD_FIELDS."""
    rng = seeds.make_generator(split, 11, seed)
    plan = encoder_dataset.sample_floor_plan(rng)
    mount = CameraMount(0.0, rng.uniform(*(0.09, 0.12) if rng.random() < 0.6 else (0.12, 0.27)), rng.uniform(61, 73))
    if is_handheld := rng.random() < _HANDHELD_PROBABILITY:
        mount = replace(mount, height=rng.uniform(0.3, 0.5))
    obstacles = make_primitive_table(plan.get_hazards(get_protected_height(min(mount.height, 0.27))))
    appearances = [encoder_dataset.sample_training_appearance(plan, rng)]
    appearances += [randomize_lighting(appearances[0], plan, rng) for _ in range(_LIGHTING_COUNT - 1)]
    renderers = [Renderer(plan, appearance) for appearance in appearances]
    cameras = []
    for _ in range(_CAMERA_COUNT):
        pitch, roll = rng.uniform(-1, 1, 2) * ((8, 0.07) if is_handheld else (1.5, 0.01) if rng.random() < 0.3 else 0)
        cameras.append(SimulatedCamera(replace(mount, pitch_degrees=pitch), rng, (160, 120), roll))
    rectify = Rectifier(cameras[0].intrinsics, 0.0)

    def render_record(pose: Pose) -> tuple:
        index = rng.integers(_CAMERA_COUNT)
        image = cameras[index].capture(renderers[index % _LIGHTING_COUNT], pose, rng.uniform(0, 1))
        depths = raycast.cast_rays(obstacles, *pose, _TANGENTS).clip(0.2, 8)
        return make_thumbnail(rectify(image)), pose, np.log(0.1 * depths / mount.height), mount.height

    records = [list(map(render_record, poses)) for poses in _sample_locations(plan, obstacles, rng)]
    return np.array(records, RECORD_FIELDS)
