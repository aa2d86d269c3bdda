"""The meshes and textures of one split, converted on first use and cached."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file, save_file

from memory_nav.core.assets import get_cache_directory
from memory_nav.core.file_io import atomic_write
from memory_nav.core.parallel import run_jobs
from memory_nav.sim.library import catalog
from memory_nav.sim.library.sources import fetch_archives
from memory_nav.sim.scene.mesh import Mesh

_VERSION = 1  # increment it when the conversion changes
_MESH_FIELDS = ("vertices", "normals", "colors", "parts", "faces")


@dataclass(frozen=True, eq=False)
class AssetLibrary:
    """Textures are uint8 RGB (count, PHOTO_SIZE, PHOTO_SIZE, 3)."""

    meshes: list[Mesh]
    surfaces: np.ndarray
    pictures: np.ndarray

    def __deepcopy__(self, memo: dict) -> "AssetLibrary":
        return self


def prepare_library(split: str, worker_count: int = 1) -> Path:
    """Fetches and converts the assets of `split`, unless they are cached. Call it before starting workers."""
    path = get_cache_directory() / f"furniture-{_VERSION}-{split}.safetensors"
    if not path.exists():
        from memory_nav.sim.library import conversion  # its dependencies are needed only once

        directory = get_cache_directory() / "archives"
        fetch_archives(directory)
        entries = list(catalog.list_models(directory, split))
        models = run_jobs(conversion.convert_model, entries, worker_count, f"converting {split} furniture")
        arrays = {
            f"{entry.category}/{entry.member}/{field}": value
            for entry, fields in zip(entries, models, strict=True)
            for field, value in fields.items()
        }
        textures = list(catalog.list_textures(directory, split))
        photos = np.stack([conversion.convert_texture(entry) for entry in textures])
        is_surface = np.array([entry.is_surface for entry in textures])
        with atomic_write(path) as temp_path:
            save_file(arrays | {"surfaces": photos[is_surface], "pictures": photos[~is_surface]}, temp_path)
    return path


@cache
def load_library(split: str) -> AssetLibrary:
    arrays = load_file(prepare_library(split))
    names = sorted(key.removesuffix("/faces") for key in arrays if key.endswith("/faces"))
    meshes = [Mesh(name, **{field: arrays[f"{name}/{field}"] for field in _MESH_FIELDS}) for name in names]
    return AssetLibrary(meshes, arrays["surfaces"], arrays["pictures"])
