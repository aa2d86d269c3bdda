"""Samples for the fusion network, cut from recordings of the Navigator in the simulator.

A sample is one patch of the grid: all its evidence in time order, and the ground truth at some of those frames.
"""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from numpy.random import Generator
from safetensors.torch import load_file
from torch import Tensor

from memory_nav.core.camera import COLUMN_COUNT, HALF_FOV_TANGENT, compute_column_tangents, project_to_column
from memory_nav.core.errors import UserError
from memory_nav.core.geometry import Pose
from memory_nav.core.grid import Grid2D
from memory_nav.core.lens_view import BODY_HEIGHT_RATIOS, select_body_index
from memory_nav.evaluation.episode_runner import EpisodeRunner
from memory_nav.mapping import inverse_sensor_model
from memory_nav.mapping.inverse_sensor_model import CELL_SIZE_M, MAX_RANGE_M, FrustumEvidence, project_to_grid
from memory_nav.models.fusion import FREE, OCCUPIED, UNKNOWN
from memory_nav.models.serialization import save_tensors
from memory_nav.navigation.config import NavigatorConfig
from memory_nav.navigation.factory import create_navigator
from memory_nav.sim import raycast, seeds
from memory_nav.sim.camera import SimulatedCamera
from memory_nav.sim.ground_truth import GroundTruthMap
from memory_nav.sim.library.library import load_library
from memory_nav.sim.scene.primitive import make_primitive_table
from memory_nav.sim.simulator import Simulator
from memory_nav.training.datasets.encoder_dataset import sample_drop_plan, sample_floor_plan

PatchSample = dict[str, Tensor]
PATCH_SIZE = 24  # in cells
_ROBOT_PROBABILITIES = {"waffle_pi": 0.5, "burger": 0.15, "turtlebot4": 0.25, "turtlebot4_lite": 0.1}
_LABELED_FRAME_COUNT = 12
_MAX_FRAMES_PER_DRIVE = 450
_MAX_FRAMES_PER_PATCH = 160
_PATCHES_PER_DRIVE = 28
_DROP_PLAN_PROBABILITY = 0.35
_OBSERVED_DEPTH_M = 0.1  # how far behind an obstacle's surface a cell counts as observed


class _Frame(NamedTuple):
    camera_pose: Pose  # in the map frame, with drift
    true_camera_pose: Pose
    evidence: FrustumEvidence
    true_depths: np.ndarray


def _record_drive(rng: Generator, checkpoint: Path, split: str) -> tuple[list[_Frame], Grid2D]:
    """Drives to nearby goals, so that cells are revisited. Some goals add a pose offset, which imitates drift."""
    robot_name = str(rng.choice(list(_ROBOT_PROBABILITIES), p=list(_ROBOT_PROBABILITIES.values())))
    config = NavigatorConfig(robot_name, str(checkpoint), "cpu", "log_odds", refine_mount=False, encoder="small")
    navigator = create_navigator(config)
    robot = navigator.robot
    library = load_library(split)
    plan = (sample_drop_plan if rng.random() < _DROP_PLAN_PROBABILITY else sample_floor_plan)(rng, library)
    body_height = robot.camera.height * BODY_HEIGHT_RATIOS[select_body_index(robot.height, robot.camera.height)]
    truth = GroundTruthMap(plan.rasterize_occupancy(body_height), robot)
    simulator = Simulator(plan, robot, truth.sample_pose(rng), rng, library=library if rng.random() < 0.7 else None)
    true_mount = replace(robot.camera, pitch_degrees=float(rng.choice([0, 0, rng.normal(0, 0.4)])))
    simulator.camera = SimulatedCamera(true_mount, rng)
    obstacles = make_primitive_table(plan.get_hazards(body_height))
    get_sensor_model = cache(inverse_sensor_model.InverseSensorModel)
    drift = Pose()
    frames: list[_Frame] = []

    def record_frame(_: EpisodeRunner) -> None:
        if (observation := navigator.observation) and len(frames) < _MAX_FRAMES_PER_DRIVE:
            pose = drift.compose(true_mount.get_camera_pose(observation.pose))
            true_pose = true_mount.get_camera_pose(simulator.base.pose)
            depths = raycast.cast_rays(obstacles, *true_pose, compute_column_tangents(COLUMN_COUNT * 2))
            sensor_model = get_sensor_model(observation.scaled_height, navigator.device)
            evidence = sensor_model.compute_evidence(observation.boundary_logits)
            evidence.visible_mask.logical_and_(observation.visible_columns)
            depths = depths.reshape(-1, 2).min(1)
            depths[~observation.visible_columns.numpy()] = -np.inf
            frames.append(_Frame(pose, true_pose, evidence, depths))

    episode = EpisodeRunner(simulator, truth, navigator)
    episode.on_step = record_frame
    for _ in range(8):
        if len(frames) < _MAX_FRAMES_PER_DRIVE:
            goal = truth.sample_goal(rng, simulator.base.pose, 2, 6) or truth.sample_pose(rng)
            episode.go_to(goal, max_path_length=5)
            drift = drift.compose(Pose(*rng.normal(0, rng.choice([0, 0, 0.04, 0.15]), 2)))
    return frames, truth.occupancy.with_cells(cv2.dilate(truth.occupancy.cells, np.ones((2, 2), np.uint8)))


def _compute_visibility(frame: _Frame, points: np.ndarray) -> np.ndarray:
    depth, left = frame.camera_pose.to_local(points).T
    columns = project_to_column(-left / np.maximum(depth, 1e-6)).clip(0, COLUMN_COUNT - 1).astype(int)
    max_depth = np.minimum(frame.true_depths[columns] + _OBSERVED_DEPTH_M, MAX_RANGE_M)
    return (np.abs(left) < depth * HALF_FOV_TANGENT) & (depth < max_depth)


def _sample_patch(rng: Generator, frames: list[_Frame], truth: Grid2D) -> PatchSample | None:
    """Returns None if fewer than three frames have evidence in the patch."""
    camera_pose = frames[rng.integers(len(frames))].camera_pose
    center = camera_pose.compose(Pose(float(rng.choice([0.4, 0.8, 1.5, 3.0])), rng.normal(0, 0.5)))
    half_side = PATCH_SIZE * CELL_SIZE_M / 2
    corner = Pose(center.x, center.y, rng.uniform(-np.pi, np.pi)).compose(Pose(-half_side, -half_side))
    points = corner.to_parent((np.indices((PATCH_SIZE, PATCH_SIZE))[::-1].reshape(2, -1).T + 0.5) * CELL_SIZE_M)
    steps = []
    is_observed = np.zeros(len(points), bool)
    for frame in frames:
        ahead, left, _ = frame.camera_pose.between(center)
        if abs(left) > ahead * HALF_FOV_TANGENT + 1 or ahead > MAX_RANGE_M + 0.9:
            continue
        cells = project_to_grid(frame.evidence, corner.between(frame.camera_pose), range(PATCH_SIZE), range(PATCH_SIZE))
        is_observed = is_observed | _compute_visibility(frame, points)
        if len(cells.rows):
            steps.append((frame, cells, is_observed))
            if len(steps) == _MAX_FRAMES_PER_PATCH:
                break
    if len(steps) < 3:
        return None
    random_indices = rng.integers(len(steps), size=_LABELED_FRAME_COUNT - 2)
    labeled_indices = np.sort(np.append(random_indices, [rng.integers(3), len(steps) - 1]))
    labels = []
    distances = []
    for frame, _, is_observed in (steps[index] for index in labeled_indices):
        local_points = frame.camera_pose.to_local(points)
        is_occupied = truth.get_values(frame.true_camera_pose.to_parent(local_points))
        labels.append(np.where(is_observed, np.where(is_occupied, OCCUPIED, FREE), UNKNOWN))
        distances.append(np.hypot(*local_points.T))
    writes = [(index, cells) for index, (_, cells, _) in enumerate(steps)]
    slots = [(index * PATCH_SIZE + cells.rows) * PATCH_SIZE + cells.columns for index, cells in writes]
    return {
        "slot": torch.cat(slots).int(),  # each evidence value's flat index into (frames, PATCH_SIZE, PATCH_SIZE)
        "values": torch.cat([cells.values for _, cells in writes]).half(),
        "asked": torch.from_numpy(labeled_indices),
        "labels": torch.tensor(np.array(labels), dtype=torch.uint8).view(-1, PATCH_SIZE, PATCH_SIZE),
        "distances": torch.tensor(np.array(distances), dtype=torch.half).view(-1, PATCH_SIZE, PATCH_SIZE),
    }


def write_patch_samples(directory: Path, checkpoint: Path, split: str, seed: int) -> Path:
    """Records one drive and saves its samples, unless their file exists. Returns the file's path."""
    path = directory / f"{split}-{seed:04}.safetensors"
    if not path.exists():
        torch.set_num_threads(1)
        rng = seeds.make_generator(split, 4, seed)
        samples: list[PatchSample] = []
        while not samples:
            try:
                frames, truth = _record_drive(rng, checkpoint, split)
            except UserError:  # the floor plan has no free start pose
                continue
            if frames:
                samples = list(filter(None, (_sample_patch(rng, frames, truth) for _ in range(_PATCHES_PER_DRIVE))))
        tensors = {f"{index}/{name}": value for index, sample in enumerate(samples) for name, value in sample.items()}
        save_tensors(path, tensors)
    return path


def load_patch_samples(paths: Iterable[Path]) -> list[PatchSample]:
    samples: dict[tuple[Path, str], PatchSample] = defaultdict(dict)
    for path in paths:
        for key, value in sorted(load_file(path).items()):
            index, name = key.split("/")
            samples[path, index][name] = value
    return list(samples.values())
