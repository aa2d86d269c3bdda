"""Furniture with surfaces below the camera, which resemble a rug or another floor. Only training scenes have it."""

import math
from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator
from scipy.ndimage import distance_transform_edt

from memory_nav.core.geometry import Pose
from memory_nav.sim.scene.floor_plan import FloorPlan
from memory_nav.sim.scene.furniture import Piece
from memory_nav.sim.scene.primitive import Material, Primitive, sample_shape, transform_primitives

_RESOLUTION_M = 0.05
_PANEL_HALF_THICKNESS_M = 0.01


def _make_low_pedestal(rng: Generator) -> Piece:
    """A cafe table, a lamp or a fan. Most bases slope down to a rim too thin to resolve."""
    radius = rng.uniform(0.12, 0.35)
    height = rng.uniform(0.015, 0.06)
    material = Material.FURNITURE.sample_index(rng)
    rim_height = rng.choice([0.0, rng.uniform(0, min(height, 0.02)), height], p=[0.45, 0.4, 0.15])
    base = Primitive(0, 0, 0, radius, radius, 0, height, material, sample_shape(rng), height - rim_height)
    thickness = rng.uniform(0.012, 0.045)
    flare = rng.uniform(0.15, 0.4) * radius
    pole = Primitive(0, 0, 0, thickness, thickness, 0, 0.72, material, sample_shape(rng))
    parts = [base, pole if rng.random() < 0.75 else pole._replace(material=Material.FURNITURE.sample_index(rng))]
    if rng.random() < 0.4:
        parts.append(base._replace(half_x=flare, half_y=flare, top=height + flare / 3, rise=flare / 2))
    return [*parts, Primitive(0, 0, 0, radius + 0.1, radius + 0.1, 0.72, 0.76, material, base.shape)]


def _make_bookcase(rng: Generator) -> Piece:
    half_x = rng.uniform(0.25, 0.9)
    half_y = rng.uniform(0.12, 0.25)
    plinth_height = rng.uniform(0.025, 0.1)
    height = rng.uniform(0.7, 2.0)
    bay_count = rng.integers(1, 3)
    board = Primitive(0, 0, 0, half_x, half_y, 0, plinth_height, Material.FURNITURE.sample_index(rng))
    back = board._replace(y=_PANEL_HALF_THICKNESS_M - half_y, half_y=_PANEL_HALF_THICKNESS_M, top=height)
    parts = [board, back if rng.random() < 0.7 else back._replace(material=Material.WALL.sample_index(rng))]
    divider = board._replace(half_x=_PANEL_HALF_THICKNESS_M, top=height)
    parts += [divider._replace(x=x) for x in np.linspace(-half_x, half_x, bay_count + 1)]
    parts += [board._replace(bottom=z, top=z + 0.02) for z in np.arange(plinth_height + 0.35, height, 0.35)]
    for x in rng.uniform(0.12 - half_x, half_x - 0.12, rng.choice([0, 0, 1, 3])):
        books = board._replace(x=x, half_x=rng.uniform(0.02, 0.1), half_y=0.6 * half_y, top=rng.uniform(0.15, 0.3))
        parts.append(books._replace(material=Material.FURNITURE.sample_index(rng)))
    return parts


def add_low_furniture(floor_plan: FloorPlan, rng: Generator, area_per_piece_m2: float = 22) -> FloorPlan:
    """Each piece has its back to the nearest obstacle. One that would overlap anything is omitted."""
    occupancy = floor_plan.rasterize_occupancy(0.8, _RESOLUTION_M)
    clearance, nearest = distance_transform_edt(occupancy.cells == 0, _RESOLUTION_M, return_indices=True)
    centers = occupancy.to_points(*np.indices(clearance.shape))
    is_inside = ((centers > 0) & (centers < floor_plan.size)).all(-1)
    primitives = list(floor_plan.primitives)
    for _ in range(round(math.prod(floor_plan.size) / area_per_piece_m2)):
        make_piece, max_gap = (_make_bookcase, 2 * _RESOLUTION_M) if rng.random() < 0.5 else (_make_low_pedestal, 1.5)
        piece = make_piece(rng)
        min_clearance = piece[0].half_y + _RESOLUTION_M
        candidates = np.argwhere(is_inside & (clearance > min_clearance) & (clearance < min_clearance + max_gap))
        for row, column in rng.permutation(candidates)[:8]:
            bearing = math.atan2(row - nearest[0, row, column], column - nearest[1, row, column])
            pose = Pose(*centers[row, column])._replace(yaw=bearing - math.pi / 2)
            footprint = np.zeros_like(occupancy.cells)
            outline = piece[0].transform(pose).get_outline()
            cv2.fillConvexPoly(footprint, occupancy.to_drawing_points(outline), 1, shift=4)
            if not (footprint & occupancy.cells).any():
                occupancy.cells[footprint > 0] = 1
                primitives += transform_primitives(piece, pose)
                break
    return replace(floor_plan, primitives=primitives)
