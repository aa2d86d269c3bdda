"""The randomized appearance of a scene: materials, lighting and shadows."""

import math
from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator

from memory_nav.core.grid import Grid2D
from memory_nav.sim.rendering.textures import sample_color, sample_texture
from memory_nav.sim.scene.floor_plan import FloorPlan
from memory_nav.sim.scene.primitive import WALL_HEIGHT_M, Material

_LIGHT_RESOLUTION_M = 0.04


@dataclass
class SceneAppearance:
    textures: np.ndarray  # (materials, TEXTURE_SIZE, TEXTURE_SIZE, 3)
    tile_sizes: np.ndarray  # (materials,) meters per texture repeat
    skirting_heights: np.ndarray  # (materials,) height of the trim at floor level, in meters
    light: Grid2D  # two channels: illumination of the floor, and of vertical faces
    sun: np.ndarray  # horizontal direction to the light, scaled by how strongly it shades faces
    vertical_face_gain: float  # brightness of vertical faces relative to the floor
    gloss: float  # the floor's reflectance at a grazing angle
    roughness: float = 0.02  # the vertical blur of reflections, as a fraction of the image's height
    mesh_style_seed: int = 0  # selects the parts of each mesh that get a furniture material


def sample_appearance(floor_plan: FloorPlan, rng: Generator) -> SceneAppearance:
    """With procedural textures only."""
    colors = [sample_color(rng, 0.25 if index < Material.FURNITURE else 0.6) for index in range(Material.GLASS)]
    plain_probabilities = np.full(Material.GLASS, float(rng.choice([0.15, 0.4, 0.9], p=[0.45, 0.4, 0.15])))
    plain_probabilities[Material.RUG : Material.TRIM] /= 2
    plain_probabilities[Material.TRIM :] = 0.9
    if rng.random() < 0.25:  # pale walls on pale floors
        pale_color = rng.uniform(0.65, 0.95) * (1 - 0.1 * rng.random(3))
        for index in range(Material.FURNITURE + 2):
            colors[index] = pale_color * rng.uniform(0.9, 1.05)
    skirting_heights = np.zeros(Material.COUNT)
    if rng.random() < 0.45:
        skirting_heights[Material.WALL : Material.FURNITURE] = rng.uniform(0.04, 0.15)
    heading = rng.uniform(0, math.tau)
    sun = np.array([math.cos(heading), math.sin(heading)])
    textures = [sample_texture(rng, *pair) for pair in zip(colors, plain_probabilities, strict=True)]
    tile_sizes = np.exp(rng.uniform(math.log(0.35), math.log(2.5), Material.GLASS))
    return SceneAppearance(
        textures=np.stack([*textures, textures[Material.CEILING], textures[Material.CEILING]]),  # glass and lamps
        tile_sizes=np.append(tile_sizes, (1, 1)),
        skirting_heights=skirting_heights,
        light=_sample_light_map(floor_plan, rng, sun),
        sun=sun * rng.uniform(0.08, 0.45),
        vertical_face_gain=rng.uniform(0.5, 1.0),
        gloss=rng.uniform(0.05, 0.35) if rng.random() < 0.3 else 0.0,
    )


def apply_stripes(appearance: SceneAppearance) -> SceneAppearance:
    """Black and white stripes, wide on the floor and narrow on the walls. The shipped encoder is inaccurate on them."""
    textures = appearance.textures.copy()
    tile_sizes = appearance.tile_sizes.copy()
    textures[: Material.FURNITURE] = 20
    textures[: Material.FURNITURE, : textures.shape[1] // 2] = 230
    tile_sizes[: Material.WALL] = 1.6
    tile_sizes[Material.WALL : Material.FURNITURE] = 0.1
    return replace(appearance, textures=textures, tile_sizes=tile_sizes)


def randomize_lighting(appearance: SceneAppearance, floor_plan: FloorPlan, rng: Generator) -> SceneAppearance:
    """The same materials with newly sampled lighting."""
    resampled = sample_appearance(floor_plan, rng)
    return replace(
        appearance, light=resampled.light, sun=resampled.sun, vertical_face_gain=resampled.vertical_face_gain
    )


def _sample_light_map(floor_plan: FloorPlan, rng: Generator, sun: np.ndarray) -> Grid2D:
    grid = floor_plan.make_empty_grid(_LIGHT_RESOLUTION_M)
    row_count, column_count = grid.cells.shape
    variation = rng.choice([0.0, 0.2, 0.4])
    coarse_light = rng.uniform(1 - variation, 1 + variation / 2, (row_count // 60 + 2, column_count // 60 + 2))
    ambient_light = cv2.resize(coarse_light.astype(np.float32), grid.cells.shape[::-1], interpolation=cv2.INTER_CUBIC)
    floor_light = ambient_light.astype(np.float32)
    if rng.random() < 0.6:
        strength = rng.uniform(0.15, 0.6)
        floor_light *= 1 - strength * _render_shadows(floor_plan, -sun * rng.uniform(0, 0.7), rng.uniform(0.6, 3))
    if rng.random() < 0.45:  # ambient occlusion
        floor_light *= 1 - rng.uniform(0.15, 0.5) * _render_shadows(floor_plan, np.zeros(2), rng.uniform(1.5, 4))
    if rng.random() < 0.25:  # sunlight through windows
        patches = np.zeros_like(floor_light)
        for _ in range(row_count * column_count // 10_000):
            center = rng.uniform(0, column_count), rng.uniform(0, row_count)
            box = (center, tuple(rng.uniform(8, 40, 2)), rng.uniform(0, 180))
            cv2.fillConvexPoly(patches, cv2.boxPoints(box).astype(np.int32), rng.uniform(0.2, 0.9))
        floor_light *= 1 + cv2.GaussianBlur(patches, (0, 0), 0.8)
    return grid.with_cells(np.stack([floor_light, ambient_light], -1))


def _render_shadows(floor_plan: FloorPlan, offset: np.ndarray, blur_sigma: float) -> np.ndarray:
    """Shadow intensity from 0 to 1: each object, swept by `offset` per meter of height."""
    mask = floor_plan.make_empty_grid(_LIGHT_RESOLUTION_M)
    for mesh, pose in floor_plan.meshes:
        points = pose.to_parent(mesh.surface_points[:, :2]) + offset * mesh.surface_points[:, 2:].clip(max=1.5)
        mask.cells[mask.to_indices(points)] = 1
    for primitive in floor_plan.primitives:
        if primitive.is_obstacle(WALL_HEIGHT_M / 2) and primitive.material != Material.GLASS:
            outline = primitive.get_outline()
            swept = np.concatenate([outline + offset * z for z in (primitive.bottom, min(primitive.top, 1.5))])
            cv2.fillConvexPoly(mask.cells, cv2.convexHull(mask.to_drawing_points(swept)), 1, shift=4)
    return cv2.GaussianBlur(mask.cells.astype(np.float32), (0, 0), blur_sigma)
