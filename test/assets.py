"""The checkpoints that tests use, and a small, synthetic furniture library, so that they fetch none."""

import io
import zipfile
from pathlib import Path

import numpy as np
from PIL import Image

from memory_nav.sim.library import catalog

FORMAT_1_CHECKPOINT = str(Path(__file__).parent / "data/released/checkpoint.safetensors")
# The `checkpoint` and `encoder` settings that select each encoder.
ENCODER_SETTINGS = {"rectified": (FORMAT_1_CHECKPOINT, "auto"), "small": ("", "small"), "large": ("", "large")}
# Each box is (x0, y0, z0, x1, y1, z1) on the catalog's axes: y up, z to the front. Units are centimeters.
TABLE_BOXES = [(0, 28, 0, 80, 32, 50), *((x, 0, z, x + 4, 28, z + 4) for x in (0, 76) for z in (0, 46))]
_BOX_FACES = [(0, 1, 3, 2), (4, 6, 7, 5), (0, 4, 5, 1), (2, 3, 7, 6), (0, 2, 6, 4), (1, 5, 7, 3)]


def find_name(prefix, split):
    return next(name for count in range(200) if catalog.get_split(name := prefix + "x" * count) == split)


def make_obj(boxes):
    lines = ["mtllib colors.mtl", "usemtl red"]
    for index, box in enumerate(boxes):
        lines += [f"v {x} {y} {z}" for x in box[0::3] for y in box[1::3] for z in box[2::3]]
        lines += ["f " + " ".join(str(8 * index + corner + 1) for corner in face) for face in _BOX_FACES]
    return "\n".join(lines)


def write_archive(path):
    """A catalog with, in each split, a low table, a wall clock, a surface and a picture."""
    rng = np.random.default_rng(0)
    properties = []
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("models/colors.mtl", "newmtl red\nKd 0.8 0.1 0.1\n")
        for index, split in enumerate(("training", "validation", "evaluation")):
            for number, prefix, elevation in ((2 * index, "table", 0), (2 * index + 1, "clock", 150)):
                member = f"models/{find_name(prefix, split)}.obj"
                archive.writestr(member, make_obj(TABLE_BOXES))
                fields = {"model": f"/{member}", "category": "Office", "width": 80, "depth": 50, "height": 32}
                properties += [f"{key}#{number}={value}" for key, value in (fields | {"elevation": elevation}).items()]
            for prefix in ("wood", "poster"):
                Image.fromarray(rng.integers(80, 200, (8, 8, 3), np.uint8)).save(jpeg := io.BytesIO(), "jpeg")
                archive.writestr(f"textures/{find_name(prefix, split)}.jpg", jpeg.getvalue())
        archive.writestr("PluginFurnitureCatalog.properties", "\r\n".join(properties))
