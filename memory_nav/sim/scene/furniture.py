"""Furniture that is hard to detect from a low camera: thin legs, low bases and overhangs.

Each piece is built around the origin with its back toward -y.
"""

import math

import numpy as np
from numpy.random import Generator

from memory_nav.core.geometry import Pose
from memory_nav.sim.scene.primitive import CYLINDER, Material, Primitive, sample_shape, transform_primitives

Piece = list[Primitive]


def _make_block(rng: Generator, half_x: float, half_y: float, bottom: float, top: float) -> Primitive:
    return Primitive(0, 0, 0, half_x, half_y, bottom, top, Material.FURNITURE.sample_index(rng))


def _make_cylinder(rng: Generator, radius: float, bottom: float, top: float) -> Primitive:
    return _make_block(rng, radius, radius, bottom, top)._replace(shape=CYLINDER)


def _make_legs(rng: Generator, half_x: float, half_y: float, top: float, radius: float) -> Piece:
    leg = _make_block(rng, radius, radius, 0, top)._replace(shape=sample_shape(rng))
    return [leg._replace(x=i * (half_x - radius), y=j * (half_y - radius)) for i in (-1, 1) for j in (-1, 1)]


def make_chair(rng: Generator) -> Piece:
    half_size = rng.uniform(0.18, 0.24)
    seat = _make_block(rng, half_size, half_size, 0.43, 0.47)
    back = seat._replace(y=-half_size + 0.02, half_y=0.02, bottom=0.47, top=0.9)
    return [seat, back, *_make_legs(rng, half_size, half_size, 0.43, rng.uniform(0.01, 0.022))]


def make_swivel_chair(rng: Generator) -> Piece:
    base_radius = rng.uniform(0.25, 0.32)
    height = rng.uniform(0.07, 0.1)
    spoke = _make_block(rng, base_radius / 2, 0.02, height - 0.035, height)._replace(x=base_radius / 2)
    caster = spoke._replace(x=base_radius - 0.025, half_x=0.025, half_y=0.025, bottom=0, shape=CYLINDER)
    base = [part.transform(Pose(0, 0, arm * math.tau / 5)) for arm in range(5) for part in (spoke, caster)]
    return [*base, _make_cylinder(rng, 0.028, height - 0.035, 0.45), *make_chair(rng)[:2]]


def make_table(rng: Generator) -> Piece:
    half_x = rng.uniform(0.4, 0.9)
    half_y = rng.uniform(0.3, 0.5)
    height = float(rng.choice([0.45, 0.72, 0.72]))
    parts = [_make_block(rng, half_x, half_y, height, height + 0.04)]
    parts += _make_legs(rng, half_x - 0.03, half_y - 0.03, height, rng.uniform(0.012, 0.04))
    if height > 0.5:
        seat = make_chair(rng)
        for side in (-1, 1):
            if rng.random() < 0.5:
                pose = Pose(rng.uniform(-0.2, 0.2), side * (half_y + 0.1), (side + 1) * math.pi / 2)
                parts += transform_primitives(seat, pose._replace(yaw=pose.yaw + rng.normal(0, 0.2)))
    return parts


def make_desk(rng: Generator) -> Piece:
    half_x = rng.uniform(0.55, 0.85)
    half_y = rng.uniform(0.3, 0.4)
    top = _make_block(rng, half_x, half_y, 0.7, 0.74)
    panel = top._replace(x=half_x - 0.015, half_x=0.015, bottom=0, top=0.7)
    drawers = panel._replace(x=0.2 - half_x, half_x=0.2)
    seat = [part.transform(Pose(0.15, half_y + 0.15, rng.uniform(0, math.tau))) for part in make_swivel_chair(rng)]
    return [top, panel, drawers, *(seat if rng.random() < 0.6 else [])]


def make_pedestal(rng: Generator) -> Piece:
    """A floor lamp or a cafe table, on a low base."""
    base = _make_cylinder(rng, rng.uniform(0.12, 0.28), 0, rng.uniform(0.025, 0.06))._replace(shape=sample_shape(rng))
    radius, height, depth = (0.18, 1.4, 0.25) if rng.random() < 0.5 else (0.4, 0.72, 0.04)
    pole = _make_cylinder(rng, rng.uniform(0.012, 0.04), base.top, height)
    return [base, pole, _make_cylinder(rng, radius, height, height + depth)]


def make_sofa(rng: Generator) -> Piece:
    """A sofa or a bed: a body that overhangs short legs."""
    half_x = rng.uniform(0.4, 1.0)
    half_y = float(rng.choice([0.4, 0.45, 0.75]))
    ground_clearance = rng.uniform(0.03, 0.13) if rng.random() < 0.8 else rng.uniform(0.2, 0.3)
    body = _make_block(rng, half_x, half_y, ground_clearance, 0.45)
    back = body._replace(y=0.08 - half_y, half_y=0.08, bottom=0.45, top=0.85)
    inset = rng.uniform(0, 0.06)
    return [body, back, *_make_legs(rng, half_x - inset, half_y - inset, ground_clearance, rng.uniform(0.015, 0.035))]


def make_cabinet(rng: Generator) -> Piece:
    half_x = rng.uniform(0.2, 0.9)
    half_y = rng.uniform(0.17, 0.32)
    plinth = float(rng.choice([0.0, 0.0, 0.06, 0.1]))
    body = _make_block(rng, half_x, half_y, plinth, rng.uniform(0.5, 2.0))
    return [body, _make_block(rng, half_x - 0.02, half_y - 0.04, 0, plinth)] if plinth else [body]


def make_shelf(rng: Generator) -> Piece:
    half_x = rng.uniform(0.35, 1.1)
    half_y = rng.uniform(0.15, 0.45)
    lowest_level = rng.uniform(0.02, 0.13)
    parts = _make_legs(rng, half_x, half_y, 1.8, rng.uniform(0.012, 0.035))
    board = _make_block(rng, half_x, half_y, 0, 0)
    for z in lowest_level + 0.45 * np.arange(4):
        parts.append(board._replace(bottom=z, top=z + 0.035))
        for _ in range(rng.integers(3)):
            item = _make_block(rng, rng.uniform(0.05, 0.17), half_y * 0.8, z + 0.035, z + rng.uniform(0.15, 0.4))
            parts.append(item._replace(x=rng.uniform(-1, 1) * (half_x - 0.18)))
    return parts


def make_platform(rng: Generator) -> Piece:
    """A load on slatted runners."""
    half_x = rng.uniform(0.3, 0.6)
    half_y = rng.uniform(0.3, 0.5)
    height = rng.uniform(0.05, 0.12)
    runner = _make_block(rng, 0.04, half_y, 0, height)
    deck = runner._replace(half_x=half_x, bottom=height, top=height + 0.025)
    load_size = half_x * rng.uniform(0.5, 1), half_y * rng.uniform(0.5, 1)
    load = _make_block(rng, *load_size, deck.top, rng.uniform(0.3, 1.2))
    return [deck, load, *(runner._replace(x=side * (half_x - 0.04)) for side in (-1, 0, 1))]


def make_clutter(rng: Generator) -> Piece:
    return [_make_block(rng, rng.uniform(0.05, 0.3), rng.uniform(0.05, 0.25), 0, rng.uniform(0.05, 0.6))]


def make_pot(rng: Generator) -> Piece:
    """A bin, a pot or a post; some widen upward."""
    radius = rng.uniform(0.06, 0.25)
    flare = rng.choice([0, 0.01])
    step = rng.uniform(0.08, 0.3)
    ring = _make_cylinder(rng, radius, 0, step)
    radii = enumerate(radius + flare * index for index in range(3))
    return [ring._replace(half_x=r, half_y=r, bottom=index * step, top=(index + 1) * step) for index, r in radii]


# Repeated entries weight the uniform choice.
_WALL_FACTORIES = [make_sofa] * 2 + [make_cabinet] * 2 + [make_shelf, make_desk, make_chair, make_pot, make_pedestal]
_FREESTANDING_FACTORIES = [make_table] * 2 + [make_chair, make_swivel_chair, make_pedestal, make_clutter]
_FREESTANDING_FACTORIES += [make_pot, make_sofa, make_platform]
MAZE_FACTORIES = [make_pot, make_clutter, make_chair, make_pedestal]


def sample_piece(rng: Generator, is_against_wall: bool) -> Piece:
    factories = _WALL_FACTORIES if is_against_wall else _FREESTANDING_FACTORIES
    return factories[rng.integers(len(factories))](rng)
