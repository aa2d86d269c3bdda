"""Labeled lens views for the encoders, randomized over the cameras and mounting errors that they must tolerate."""

import math
from collections.abc import Callable
from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from memory_nav.core.geometry import Pose
from memory_nav.core.lens_view import BODY_HEIGHT_RATIOS, LENS_COLUMN_COUNT, LENS_HEIGHT, LENS_WIDTH, LensView
from memory_nav.core.robot_profile import CameraMount
from memory_nav.sim import seeds
from memory_nav.sim.camera import SimulatedCamera
from memory_nav.sim.library.library import AssetLibrary, load_library
from memory_nav.sim.rendering.appearance import SceneAppearance, sample_appearance
from memory_nav.sim.rendering.photo_appearance import sample_photo_appearance
from memory_nav.sim.rendering.renderer import Renderer
from memory_nav.sim.rendering.scene_geometry import SceneGeometry
from memory_nav.sim.scene import buildings
from memory_nav.sim.scene.floor_plan import FloorPlan
from memory_nav.sim.scene.low_furniture import add_low_furniture
from memory_nav.sim.scene.map_import import make_floor_plan_from_cells
from memory_nav.sim.scene.realistic_buildings import generate_realistic_building
from memory_nav.training.datasets.boundary_labels import BoundaryLabeler
from memory_nav.training.datasets.pose_sampling import (
    compute_clearance,
    sample_drop_poses,
    sample_near_obstacles,
    sample_training_poses,
)

# "bins" is the boundary for each body height and column, or NaN where it has no label.
SAMPLE_DTYPE = np.dtype(
    [
        ("view", np.uint8, (LENS_HEIGHT, LENS_WIDTH, 3)),
        ("bins", np.float32, (len(BODY_HEIGHT_RATIOS), LENS_COLUMN_COUNT)),
    ]
)
_MOUNTS_PER_PLAN = 2
_APPEARANCES_PER_MOUNT = 4
_VIEWS_PER_APPEARANCE = 8
_MAX_PITCH_ERROR_DEG = 3.0
_MAX_ROLL_RAD = math.radians(2)
# (probability, height in meters, field of view in degrees, pitch in degrees, image size)
_CAMERA_CLASSES = (
    (0.38, (0.085, 0.14), (56, 72), (0, 0), (320, 240)),
    (0.22, (0.16, 0.27), (37, 45), (0, 0), (250, 250)),
    (0.10, (0.06, 0.3), (75, 122), (-5, 15), (320, 240)),
    (0.08, (0.1, 0.4), (55, 110), (-5, 15), (320, 180)),
    (0.22, (0.2, 0.55), (50, 80), (0, 26), (320, 240)),
)


def sample_floor_plan(rng: Generator, library: AssetLibrary | None = None) -> FloorPlan:
    """Most plans have mesh furniture if there is a `library`."""
    building_type = str(rng.choice(buildings.BUILDING_TYPES, p=[0.4, 0.3, 0.08, 0.22]))
    if library and rng.random() < 0.85:
        return add_low_furniture(generate_realistic_building(building_type, rng, library.meshes, 0.4), rng, 60)
    plan = buildings.generate_building(building_type, rng, furnished=rng.random() < 0.8)
    if rng.random() > 0.1:
        return plan if building_type == "maze" else add_low_furniture(plan, rng)
    # Imitates the jagged walls of an occupancy map that is not axis-aligned.
    cells = plan.rasterize_occupancy(0.2, 0.1).cells
    rotation = cv2.getRotationMatrix2D((cells.shape[1] / 2, cells.shape[0] / 2), rng.uniform(-20, 20), 1)
    cells = cv2.warpAffine(cells.astype(np.float32), rotation, cells.shape[::-1], borderValue=1)
    return make_floor_plan_from_cells(cells > rng.uniform(0.05, 0.5, cells.shape), 0.1)


def sample_drop_plan(rng: Generator, library: AssetLibrary) -> FloorPlan:
    """Each room has a drop-off, if one fits."""
    return generate_realistic_building(str(rng.choice(["home", "office"])), rng, library.meshes, 1.0)


def sample_training_appearance(plan: FloorPlan, rng: Generator, library: AssetLibrary | None = None) -> SceneAppearance:
    """Some scenes have the flat, shadowless light of Gazebo, and some have dim walls."""
    is_photographic = library and rng.random() < 0.75
    appearance = (
        sample_photo_appearance(plan, rng, library) if library and is_photographic else sample_appearance(plan, rng)
    )
    if rng.random() < 0.12:
        appearance.light.cells[:] = 1
        appearance.gloss = 0.0
    if rng.random() < 0.1:
        appearance.vertical_face_gain = rng.uniform(0.2, 0.5)
    return appearance


def sample_mount(rng: Generator) -> CameraMount:
    _, *ranges, size = _CAMERA_CLASSES[rng.choice(len(_CAMERA_CLASSES), p=[row[0] for row in _CAMERA_CLASSES])]
    height, fov_degrees, pitch_degrees = (rng.uniform(*bounds) for bounds in ranges)
    # Few distinct heights keep the meshes' cache of collision boxes small.
    return CameraMount(0.0, min(1.1 ** round(math.log(height, 1.1)), 0.5), fov_degrees, min(pitch_degrees, 20), size)


def _sample_camera(rng: Generator, mount: CameraMount) -> SimulatedCamera:
    pitch_error, roll = (rng.random() < 0.5) * rng.uniform(-1, 1, 2) * (_MAX_PITCH_ERROR_DEG, _MAX_ROLL_RAD)
    true_mount = replace(mount, pitch_degrees=min(mount.pitch_degrees + pitch_error, 20))
    return SimulatedCamera(
        true_mount, rng, roll=roll, jpeg_quality=int(rng.integers(25, 95)) if rng.random() < 0.5 else None
    )


def _vary_tone(rng: Generator, view: np.ndarray) -> np.ndarray:
    """Imitates uneven light, vignetting, and a camera's own exposure control, contrast and sharpening."""
    if rng.random() < 0.3:
        return view
    gain = cv2.resize(np.exp(rng.normal(0, rng.uniform(0, 0.25), (3, 4))).astype(np.float32), view.shape[1::-1])
    image = view * gain[..., None]
    if rng.random() < 0.3:
        image += rng.uniform(0.3, 1.2) * (image - cv2.GaussianBlur(image, (0, 0), 1.0))
    mean = float(image.mean()) + 1
    contrast = rng.uniform(0.8, 1.5)
    exposure = (rng.uniform(90, 160) / mean) ** rng.uniform(0, 0.8)
    return (exposure * (contrast * image + (1 - contrast) * mean)).clip(0, 255).astype(np.uint8)


def render_views(split: str, seed: int) -> np.ndarray:
    """Returns 64 SAMPLE_DTYPE records of one floor plan."""
    rng = seeds.make_generator(split, 0, seed)
    library = load_library(split)
    return _render_plan(sample_floor_plan(rng, library), rng, library, sample_training_poses)


def render_drop_views(split: str, seed: int) -> np.ndarray:
    """Like `render_views`, but beside drop-offs, where a robot sees only a sliver of the opening."""
    rng = seeds.make_generator(split, 0, seed, 1)
    library = load_library(split)
    return _render_plan(sample_drop_plan(rng, library), rng, library, sample_drop_poses)


def render_bare_views(split: str, seed: int) -> np.ndarray:
    """Like `render_views`, but of empty, plain and often dim rooms, where one faint edge is all there is to see."""
    rng = seeds.make_generator(split, 0, seed, 2)
    plan = buildings.generate_building(str(rng.choice(["home", "office", "maze"])), rng, furnished=False)
    geometry = SceneGeometry(plan)
    clearance = compute_clearance(plan)
    samples = []
    for _ in range(_MOUNTS_PER_PLAN * _APPEARANCES_PER_MOUNT):
        mount = sample_mount(rng)
        appearance = sample_appearance(plan, rng)
        textures = appearance.textures
        mean = textures.mean((1, 2), keepdims=True)
        textures[:] = rng.uniform(0.2, 1) * (mean + rng.choice([0, 0.05, 0.3]) * (textures - mean))
        renderer = Renderer(geometry, appearance)
        lens_view = LensView(_sample_camera(rng, mount).intrinsics, mount.pitch_degrees)
        labeler = BoundaryLabeler(plan, lens_view, mount)
        for pose in map(Pose._make, sample_near_obstacles(clearance, rng, _VIEWS_PER_APPEARANCE, 3.0)):
            camera = _sample_camera(rng, mount)
            samples.append((lens_view(camera.capture(renderer, pose)), labeler.compute_bins(pose, camera.rotation)))
    return np.array(samples, SAMPLE_DTYPE)


def _render_plan(
    plan: FloorPlan, rng: Generator, library: AssetLibrary, sample_poses: Callable[..., np.ndarray]
) -> np.ndarray:
    geometry = SceneGeometry(plan)
    samples = []
    for _ in range(_MOUNTS_PER_PLAN):
        mount = sample_mount(rng)
        lens_view = LensView(_sample_camera(rng, mount).intrinsics, mount.pitch_degrees)
        labeler = BoundaryLabeler(plan, lens_view, mount)
        min_depth = mount.height / lens_view.get_slope_range(mount.pitch_degrees)[1]
        poses = sample_poses(plan, rng, _APPEARANCES_PER_MOUNT * _VIEWS_PER_APPEARANCE * 3, mount.height, min_depth)
        for appearance_poses in poses.reshape(_APPEARANCES_PER_MOUNT, _VIEWS_PER_APPEARANCE, -1, 3):
            renderer = Renderer(geometry, sample_training_appearance(plan, rng, library))
            for index, candidates in enumerate(appearance_poses):
                if index % 4 == 0:
                    camera = _sample_camera(rng, mount)
                for pose in map(Pose._make, candidates):
                    bins = labeler.compute_bins(pose, camera.rotation)
                    if np.median(bins[0]) < 2 * LENS_HEIGHT - 8 and (
                        bins[0].std() > 12 or rng.random() < 0.5
                    ):  # undersamples a bare wall
                        break
                samples.append((_vary_tone(rng, lens_view(camera.capture(renderer, pose, rng.uniform(0, 1.5)))), bins))
    return np.array(samples, SAMPLE_DTYPE)
