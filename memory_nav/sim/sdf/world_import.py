"""Reads a Gazebo world's collision shapes into an occupancy grid, for scoring episodes in it."""

import os
import xml.etree.ElementTree as ET
from collections.abc import Iterator
from pathlib import Path

import cv2
import numpy as np
import trimesh
from transforms3d.affines import compose
from transforms3d.euler import euler2mat

from memory_nav.core.errors import UserError
from memory_nav.core.grid import Grid2D

_RESOLUTION_M = 0.025
_MIN_SLICE_HEIGHT_M = 0.02


def load_world_occupancy(path: Path, robot_height: float) -> tuple[Grid2D, float]:
    """The outlines of all obstacles up to `robot_height`, in the world frame, and the floor height in meters."""
    meshes = list(_iterate_collision_meshes(ET.parse(path).getroot(), np.eye(4), path.parent))
    if not meshes:
        raise UserError(f"{path} has no collision shapes other than planes")
    slab_tops = (mesh.bounds[1, 2] for mesh in meshes if mesh.extents[:2].min() > 3)
    floor_height = float(max((z for z in slab_tops if abs(z) < 0.1), default=0.0))
    heights = floor_height + np.arange(_MIN_SLICE_HEIGHT_M, robot_height + 0.02, 0.02)
    sections = [trimesh.intersections.mesh_plane(mesh, (0, 0, 1), (0, 0, z)) for mesh in meshes for z in heights]
    segments = np.concatenate(sections)[..., :2]
    low = segments.min((0, 1)) - 0.1
    high = segments.max((0, 1)) + 0.1
    grid = Grid2D(np.zeros(np.ceil((high - low) / _RESOLUTION_M).astype(int)[::-1], np.uint8), low, _RESOLUTION_M)
    cv2.polylines(grid.cells, list(grid.to_drawing_points(segments)), False, 1, shift=4)
    return grid, floor_height


def _parse_floats(node: ET.Element, tag: str, default: str = "") -> list[float]:
    return [float(part) for part in (node.findtext(tag) or default).split()]


def _resolve_uri(uri: str, directory: Path) -> Path:
    resource_paths = os.environ.get("GZ_SIM_RESOURCE_PATH", "").split(os.pathsep)
    for root in (directory, directory / "models", *map(Path, resource_paths)):
        if (path := root / uri.strip().removeprefix("model://").removeprefix("file://")).exists():
            return path
    raise UserError(f"cannot find {uri}; add its directory to GZ_SIM_RESOURCE_PATH")


def _iterate_collision_meshes(node: ET.Element, parent: np.ndarray, directory: Path) -> Iterator[trimesh.Trimesh]:
    pose = _parse_floats(node, "pose", "0 0 0 0 0 0")
    transform = parent @ compose(pose[:3], euler2mat(*pose[3:]), np.ones(3))
    if node.tag == "include":
        source = _resolve_uri(node.findtext("uri", ""), directory)
        for model in ET.parse(source / "model.sdf").findall("model"):
            if node.find("pose") is not None:  # the include's pose replaces the model's own
                for model_pose in model.findall("pose"):
                    model.remove(model_pose)
            yield from _iterate_collision_meshes(model, transform, source.parent)
    elif node.tag == "collision":
        for shape in node.findall("geometry/*"):
            if shape.tag != "plane":
                yield _make_shape_mesh(shape, directory).apply_transform(transform)
    else:
        for child in node:
            if child.tag in ("world", "model", "include", "link", "collision"):
                yield from _iterate_collision_meshes(child, transform, directory)


def _make_shape_mesh(shape: ET.Element, directory: Path) -> trimesh.Trimesh:
    if shape.tag == "box":
        return trimesh.creation.box(_parse_floats(shape, "size"))
    if shape.tag == "cylinder":
        return trimesh.creation.cylinder(_parse_floats(shape, "radius")[0], _parse_floats(shape, "length")[0])
    if shape.tag == "sphere":
        return trimesh.creation.icosphere(2, *_parse_floats(shape, "radius"))
    if shape.tag != "mesh":
        raise UserError(f"cannot score a world with a <{shape.tag}> collision shape")
    source = _resolve_uri(shape.findtext("uri", ""), directory)
    mesh = trimesh.load_mesh(source)
    unit = ET.parse(source).find("{*}asset/{*}unit") if source.suffix.lower() == ".dae" else None
    meters_per_unit = 1.0 if unit is None else float(unit.get("meter", 1))
    return mesh.apply_scale(meters_per_unit * np.array(_parse_floats(shape, "scale", "1 1 1")))
