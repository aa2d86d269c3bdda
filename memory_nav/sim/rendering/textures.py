"""Random tileable textures."""

import cv2
import numpy as np
from numpy.random import Generator

TEXTURE_SIZE = 128
_ROW, _COLUMN = np.indices((TEXTURE_SIZE, TEXTURE_SIZE))


def _sample_value_noise(rng: Generator, row_count: int, column_count: int) -> np.ndarray:
    coarse = np.pad(rng.random((row_count, column_count), np.float32), 1, "wrap")
    step_y = TEXTURE_SIZE // row_count
    step_x = TEXTURE_SIZE // column_count
    fine = cv2.resize(coarse, (TEXTURE_SIZE + 2 * step_x, TEXTURE_SIZE + 2 * step_y))
    return fine[step_y:-step_y, step_x:-step_x]


def _sample_fractal_noise(rng: Generator) -> np.ndarray:
    weights = rng.random(5) ** 2 + 0.01
    mixed = np.tensordot(weights, [_sample_value_noise(rng, 4 << octave, 4 << octave) for octave in range(5)], 1)
    return (mixed - mixed.min()) / np.ptp(mixed)


def _sample_grain(rng: Generator) -> np.ndarray:
    streaks = 0.6 * _sample_value_noise(rng, 64, 2) + 0.4 * _sample_value_noise(rng, 16, 4)
    return streaks.T if rng.random() < 0.5 else streaks


def _sample_tiles(rng: Generator) -> np.ndarray:
    """Tiles, bricks or planks, with joints."""
    height = int(rng.choice([8, 16, 32, 64]))
    width = min(TEXTURE_SIZE, height * int(rng.choice([1, 1, 2, 4, 8])))
    shifted_columns = (_COLUMN + (_ROW // height % 2) * rng.choice([0, width // 2])) % TEXTURE_SIZE
    shades = rng.random((TEXTURE_SIZE // height, TEXTURE_SIZE // width))[_ROW // height, shifted_columns // width]
    joint_width = rng.integers(1, 3)
    faces = rng.uniform(0, 0.6) * shades + rng.uniform(0, 0.4) * _sample_grain(rng)
    return np.where((_ROW % height < joint_width) | (shifted_columns % width < joint_width), 1.0, faces)


def _sample_stripes(rng: Generator) -> np.ndarray:
    period = rng.choice([16, 32, 64, 128])
    coordinate = (_ROW, _COLUMN, _ROW + _COLUMN)[rng.integers(3)]
    return (coordinate % period < period * rng.uniform(0.1, 0.6)).astype(float)


def _sample_checkerboard(rng: Generator) -> np.ndarray:
    square_size = rng.choice([16, 32, 64])
    return ((_ROW // square_size + _COLUMN // square_size) % 2).astype(float)


def _sample_shapes(rng: Generator) -> np.ndarray:
    canvas = np.full((TEXTURE_SIZE, TEXTURE_SIZE), rng.random(), np.float32)
    for _ in range(rng.integers(2, 25)):
        x, y, width, height = rng.integers(2, (TEXTURE_SIZE, TEXTURE_SIZE, 50, 50)).tolist()
        if rng.random() < 0.6:
            cv2.rectangle(canvas, (x, y, width, height), rng.random(), -1)
        else:
            cv2.circle(canvas, (x, y), width // 2, rng.random(), -1)
    return canvas


# Repeated entries weight the uniform choice.
_PATTERNS = [_sample_fractal_noise] * 3 + [_sample_grain] + [_sample_tiles] * 3
_PATTERNS += [_sample_stripes, _sample_checkerboard, _sample_shapes]


def make_brick_texture(rng: Generator) -> np.ndarray:
    """uint8 RGB (TEXTURE_SIZE, TEXTURE_SIZE, 3): bricks, stones or planks, each with its own color."""
    height = int(rng.choice([8, 16, 32]))
    width = min(TEXTURE_SIZE, height * int(rng.choice([2, 4, 4, 16])))
    shifted_columns = (_COLUMN + (_ROW // height % 2) * width // 2) % TEXTURE_SIZE
    palette = np.array([sample_color(rng, 0.7) for _ in range(3)])
    weights = rng.dirichlet([1.5, 0.4, 0.4], (TEXTURE_SIZE // height, TEXTURE_SIZE // width))
    colors = weights @ palette * rng.uniform(0.5, 1, (*weights.shape[:2], 1))
    joint_width = rng.integers(1, 2 + height // 8) + 1.5 * (_sample_value_noise(rng, 32, 32) - 0.5)
    is_joint = (_ROW % height < joint_width) | (shifted_columns % width < joint_width)
    wall = np.where(is_joint[..., None], sample_color(rng, 0.1), colors[_ROW // height, shifted_columns // width])
    return (255 * wall * (1 - rng.uniform(0, 0.7) * _sample_fractal_noise(rng))[..., None]).astype(np.uint8)


def sample_color(rng: Generator, saturated_probability: float) -> np.ndarray:
    """RGB (3,) from 0 to 1."""
    brightness = rng.uniform(0.08, 1.0) if rng.random() < 0.6 else rng.uniform(0.6, 1.0)
    saturation = rng.uniform(0.3, 0.95) if rng.random() < saturated_probability else rng.choice([0.0, 0.1, 0.25])
    return brightness * (1 - saturation * rng.random(3))


def sample_texture(rng: Generator, color: np.ndarray, plain_probability: float) -> np.ndarray:
    """uint8 RGB (TEXTURE_SIZE, TEXTURE_SIZE, 3) based on `color`; uniform with `plain_probability`."""
    is_plain = rng.random() < plain_probability
    pattern = np.zeros((TEXTURE_SIZE, TEXTURE_SIZE)) if is_plain else _PATTERNS[rng.integers(len(_PATTERNS))](rng)
    second_color = sample_color(rng, 0.5) if rng.random() < 0.3 else color * rng.uniform(0.35, 1.4)
    mixed = color + pattern[..., None] * (second_color - color) * rng.uniform(0.25, 1.0)
    return (mixed.clip(0, 1) * 255).astype(np.uint8)
