"""A scene's appearance with photographic textures."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from memory_nav.sim.library.catalog import PHOTO_SIZE
from memory_nav.sim.library.library import AssetLibrary
from memory_nav.sim.rendering.appearance import SceneAppearance, sample_appearance
from memory_nav.sim.rendering.textures import make_brick_texture
from memory_nav.sim.scene.floor_plan import FloorPlan
from memory_nav.sim.scene.primitive import Material

# For each category: the probabilities of a surface photograph, of a picture, and of paint. The rest stay procedural.
_SOURCE_PROBABILITIES = {
    Material.FLOOR: (0.62, 0.05, 0.08),
    Material.WALL: (0.2, 0.04, 0.56),
    Material.FURNITURE: (0.4, 0.2, 0.25),
    Material.RUG: (0.4, 0.25, 0.05),
    Material.PICTURE: (0.5, 0.3, 0.1),
    Material.TRIM: (0.2, 0.0, 0.7),
}


def sample_photo_appearance(floor_plan: FloorPlan, rng: Generator, library: AssetLibrary) -> SceneAppearance:
    appearance = sample_appearance(floor_plan, rng)
    textures = np.stack([cv2.resize(texture, (PHOTO_SIZE, PHOTO_SIZE)) for texture in appearance.textures])
    for index in range(Material.CEILING):
        surface, picture, paint = np.cumsum(
            _SOURCE_PROBABILITIES[max(key for key in _SOURCE_PROBABILITIES if key <= index)]
        )
        if (choice := rng.random()) < paint:
            photos = library.pictures if surface <= choice < picture else library.surfaces
            base_color = _sample_interior_color(rng) if rng.random() < 0.6 else appearance.textures[index, 0, 0]
            textures[index] = _vary_photo(
                rng, photos[rng.integers(len(photos))], base_color, is_paint=choice >= picture
            )
        elif index < Material.FURNITURE and rng.random() < 0.25:
            textures[index] = cv2.resize(make_brick_texture(rng), (PHOTO_SIZE, PHOTO_SIZE))
    if rng.random() < 0.25:  # skirting in the floor's color
        textures[Material.TRIM] = (
            textures[Material.FLOOR] if rng.random() < 0.4 else textures[Material.FLOOR].mean((0, 1))
        )
    skirting_heights = np.zeros(Material.COUNT)
    skirting_heights[Material.WALL : Material.FURNITURE] = rng.uniform(0.04, 0.16) * (rng.random() < 0.7)
    return replace(
        appearance,
        textures=textures,
        skirting_heights=skirting_heights,
        vertical_face_gain=rng.uniform(0.5, 1.15),
        gloss=rng.uniform(0.08, 0.55) * (rng.random() < 0.5),
        roughness=float(np.exp(rng.uniform(np.log(0.005), np.log(0.06)))),
        mesh_style_seed=int(rng.integers(997)),
    )


def _sample_interior_color(rng: Generator) -> np.ndarray:
    """RGB from 0 to 255: white, gray, beige or brown."""
    return rng.uniform(35, 235) * (1 - 0.6 * rng.random() ** 2 * np.array([0, rng.uniform(0.25, 0.7), 1]))


def _vary_photo(rng: Generator, photo: np.ndarray, base_color: np.ndarray, is_paint: bool) -> np.ndarray:
    """Changes the photograph's orientation, contrast and mean color. Paint keeps only a trace of its pattern."""
    mean = np.array(cv2.mean(photo)[:3])
    contrast = rng.uniform(0, 0.12) if is_paint else rng.uniform(0.3, 1.2)
    if is_paint or rng.random() < 0.25:
        color = base_color
    else:
        color = mean * rng.uniform(0.7, 1.35) if rng.random() < 0.7 else _sample_interior_color(rng)
    transform = np.column_stack([contrast * np.eye(3), color - contrast * mean])
    return cv2.transform(np.ascontiguousarray(np.rot90(photo, rng.integers(4))), transform)
