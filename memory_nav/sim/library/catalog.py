"""Lists the models and textures in the fetched archives, and assigns each to one split."""

import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import NamedTuple

import numpy as np

PHOTO_SIZE = 256  # pixels on each side of a converted texture
_SPLIT_BY_HASH = ["training"] * 7 + ["validation"] + ["evaluation"] * 2
_MAX_SIDE_M = 2.6
_MIN_HEIGHT_M = 0.04
_MIN_DIAGONAL_M = 0.2
_WHEEL_TEXTURE_PATTERN = re.compile(r".*/textures/[^/]+\.png")
_NON_SURFACE_PATTERN = re.compile(r"door|logo|lava|slime|water|fence|white_1|bread|can\.|cereal|lemon|soda|glass")
_SURFACE_PATTERN = re.compile(
    r"wood|oak|teak|teck|bois|madera|plank|parquet|tile|marble|marmol|granit|stone|concrete|fabric|cloth|tela|carpet"
    r"|rug|leather|brick|burlap|wicker|rattan|tatami|metal"
)


class ModelEntry(NamedTuple):
    archive: Path
    member: str
    category: str
    size: tuple[float, ...]  # width, depth and height, in meters
    rotation: np.ndarray  # (3, 3), to the catalog's axes: y up, z to the front


class TextureEntry(NamedTuple):
    archive: Path
    member: str
    is_surface: bool  # a floor or wall material, not a picture or an atlas


def get_split(member: str) -> str:
    """Depends only on the file's name without its digits, so that the variants of one design share a split."""
    stem = re.sub(r"[^a-z]", "", PurePosixPath(member).stem.lower())
    return _SPLIT_BY_HASH[zlib.crc32(stem.encode()) % len(_SPLIT_BY_HASH)]


def list_models(directory: Path, split: str) -> Iterator[ModelEntry]:
    """The models that stand on the floor and fit in a room."""
    for path in sorted(directory.glob("*.sh3f")):
        for fields in _read_catalog(path):
            size = tuple(float(fields[key]) / 100 for key in ("width", "depth", "height"))
            is_standing = fields.get("doorOrWindow") != "true" and not float(fields.get("elevation", 0))
            fits_room = max(size) < _MAX_SIDE_M and size[2] > _MIN_HEIGHT_M and np.linalg.norm(size) > _MIN_DIAGONAL_M
            if is_standing and fits_room and get_split(fields["model"]) == split:
                rotation = np.array(fields.get("modelRotation", "1 0 0 0 1 0 0 0 1").split(), float).reshape(3, 3)
                yield ModelEntry(path, fields["model"].lstrip("/"), fields["category"], size, rotation)


def list_textures(directory: Path, split: str) -> Iterator[TextureEntry]:
    """An image that several models share is listed once, in the split of its first name."""
    checksums = set()
    for path in sorted([*directory.glob("*.sh3f"), *directory.glob("*.whl")]):
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
        for member in members:
            name = PurePosixPath(member.filename).name.lower()
            if path.suffix == ".whl":
                is_texture = bool(_WHEEL_TEXTURE_PATTERN.fullmatch(member.filename))
                is_surface = not _NON_SURFACE_PATTERN.search(name)
            else:
                is_texture = name.endswith((".jpg", ".jpeg"))
                is_surface = bool(_SURFACE_PATTERN.search(name))
            if is_texture and member.CRC not in checksums:
                checksums.add(member.CRC)
                if get_split(member.filename) == split:
                    yield TextureEntry(path, member.filename, is_surface)


def _read_catalog(path: Path) -> list[dict[str, str]]:
    with zipfile.ZipFile(path) as archive:
        text = archive.read("PluginFurnitureCatalog.properties").decode("latin-1")
    models: dict[str, dict[str, str]] = defaultdict(dict)
    for key, index, value in re.findall(r"^(\w+)#(\d+)=(.*)$", text, re.MULTILINE):
        models[index][key] = value.strip()
    return list(models.values())
