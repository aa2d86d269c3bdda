"""Converts archived models and textures to arrays that are small enough to render quickly on a CPU."""

import io
import logging
import zipfile
from pathlib import PurePosixPath

import fast_simplification
import numpy as np
import trimesh
from PIL import Image
from scipy.spatial import KDTree

from memory_nav.sim.library.catalog import PHOTO_SIZE, ModelEntry, TextureEntry

_FACE_COUNT = 1200
_WELD_CELL_SIZES_M = (0.0002, 0.004, 0.008, 0.014, 0.025)
_CREASE_ANGLE_RAD = 0.7
_CATALOG_TO_WORLD = np.array([[-1, 0, 0], [0, 0, 1], [0, 1, 0]])  # to z up, with the back toward -y


def convert_texture(entry: TextureEntry) -> np.ndarray:
    """uint8 RGB (PHOTO_SIZE, PHOTO_SIZE, 3)."""
    with zipfile.ZipFile(entry.archive) as archive, Image.open(archive.open(entry.member)) as image:
        return np.asarray(image.convert("RGB").resize((PHOTO_SIZE, PHOTO_SIZE)))


def convert_model(entry: ModelEntry) -> dict[str, np.ndarray]:
    """The array fields of a `Mesh`. Textures are baked into vertex colors, since decimation discards their layout."""
    parts = _load_parts(entry)
    vertices = np.concatenate([part.vertices for part in parts]) @ (_CATALOG_TO_WORLD @ entry.rotation).T
    vertices = ((vertices - vertices.min(0)) / np.ptp(vertices, axis=0) - (0.5, 0.5, 0)) * entry.size
    offsets = np.cumsum([0] + [len(part.vertices) for part in parts])
    faces = np.concatenate([part.faces + offset for part, offset in zip(parts, offsets, strict=False)])
    face_colors = np.concatenate([_get_face_colors(part) for part in parts])
    part_indices = np.repeat(np.arange(len(parts)), [len(part.faces) for part in parts])
    original = trimesh.Trimesh(vertices, faces, process=False)
    mesh = trimesh.Trimesh(vertices, faces)
    # Decimation preserves open borders, so a mesh of many small patches is first welded on a coarser grid.
    for cell_size in _WELD_CELL_SIZES_M:
        if len(mesh.faces) > 1.3 * _FACE_COUNT:
            mesh = trimesh.Trimesh(np.rint(mesh.vertices / cell_size) * cell_size, mesh.faces, validate=True)
        if len(mesh.faces) > _FACE_COUNT:
            mesh = trimesh.Trimesh(*fast_simplification.simplify(mesh.vertices, mesh.faces, target_count=_FACE_COUNT))
    mesh = trimesh.graph.smooth_shade(mesh, _CREASE_ANGLE_RAD, facet_minarea=None)
    # Each vertex takes its color from the original surface beside one of its faces.
    points, face_indices = trimesh.sample.sample_surface(original, 40_000, seed=0)
    probes = np.empty_like(mesh.vertices)
    probes[mesh.faces] = (mesh.triangles + mesh.triangles_center[:, None]) / 2
    nearest_faces = face_indices[KDTree(points).query(probes)[1]]
    return {
        "vertices": np.asarray(mesh.vertices, np.float16),
        "normals": np.rint(127 * mesh.vertex_normals).astype(np.int8),
        "colors": face_colors[nearest_faces],
        "parts": part_indices[nearest_faces].astype(np.uint8),
        "faces": np.asarray(mesh.faces, np.int32),
    }


def _load_parts(entry: ModelEntry) -> list[trimesh.Trimesh]:
    """One mesh for each material."""
    logging.getLogger("trimesh").setLevel(logging.ERROR)
    directory = PurePosixPath(entry.member).parent
    with zipfile.ZipFile(entry.archive) as archive:
        siblings = (path for path in map(PurePosixPath, archive.namelist()) if path.parent == directory and path.suffix)
        resolver = trimesh.resolvers.ZipResolver({path.name: archive.open(str(path)) for path in siblings})
        text = io.StringIO(archive.read(entry.member).decode("latin-1"))
        scene = trimesh.load_scene(text, "obj", resolver, process=False)
    return [part for part in scene.geometry.values() if isinstance(part, trimesh.Trimesh) and len(part.faces)]


def _get_face_colors(part: trimesh.Trimesh) -> np.ndarray:
    """uint8 RGB (faces, 3)."""
    visual = part.visual
    if not isinstance(visual, trimesh.visual.TextureVisuals):
        return np.full((len(part.faces), 3), 180, np.uint8)
    if visual.uv is None or visual.material.image is None:
        return np.tile(visual.material.main_color[:3], (len(part.faces), 1))
    image = visual.material.image.convert("RGB").resize((64, 64))
    return np.asarray(trimesh.visual.uv_to_color(visual.uv[part.faces].mean(1), image))[:, :3]
