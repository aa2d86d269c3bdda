"""Exports a floor plan as a Gazebo world that loads without network access."""

import math
import xml.etree.ElementTree as ET
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from memory_nav.core.errors import UserError
from memory_nav.core.file_io import atomic_write
from memory_nav.core.geometry import Pose
from memory_nav.core.output_paths import check_output_path
from memory_nav.core.robot_profile import load_profile
from memory_nav.sim import seeds
from memory_nav.sim.ground_truth import GroundTruthMap
from memory_nav.sim.rendering.appearance import SceneAppearance, apply_stripes, sample_appearance
from memory_nav.sim.scene import buildings
from memory_nav.sim.scene.floor_plan import FloorPlan
from memory_nav.sim.scene.map_import import load_ros_map
from memory_nav.sim.scene.primitive import CYLINDER, Material, Primitive, make_box, transform_primitives

_SYSTEM_PLUGINS = {
    "physics": "Physics",
    "user-commands": "UserCommands",
    "scene-broadcaster": "SceneBroadcaster",
    "contact": "Contact",
    "sensors": "Sensors",
}
_MAX_ROBOT_HEIGHT_M = 0.5


def add_element(parent: ET.Element, tag: str, content: Any = None, **attributes: str) -> ET.Element:
    """Adds a child. A dict becomes its children; a tuple becomes space-separated text."""
    child = ET.SubElement(parent, tag, attributes)
    if isinstance(content, dict):
        for name, value in content.items():
            add_element(child, name, value)
    elif content is not None:
        parts = content if isinstance(content, tuple) else (content,)
        child.text = " ".join(f"{part:.6g}" if isinstance(part, float) else str(part) for part in parts)
    return child


def add_system_plugin(parent: ET.Element, filename: str, name: str, content: dict[str, Any] | None = None) -> None:
    add_element(parent, "plugin", content, filename=f"gz-sim-{filename}-system", name=f"gz::sim::systems::{name}")


def export_world(floor_plan: FloorPlan, appearance: SceneAppearance, path: Path, origin: Pose) -> None:
    """Writes `path`, and its meshes in a directory with the same stem. `origin` becomes the world origin."""
    root = ET.Element("sdf", version="1.8")
    world = add_element(root, "world", name="default")
    add_element(world, "physics", {"max_step_size": 0.02, "real_time_factor": 1}, name="physics", type="dart")
    for filename, name in _SYSTEM_PLUGINS.items():
        add_system_plugin(world, filename, name, {"render_engine": "ogre2"} if name == "Sensors" else None)
    add_element(world, "scene", {"ambient": (0.6, 0.6, 0.6, 1), "background": (0.8, 0.8, 0.8, 1), "shadows": "false"})
    sun = {"cast_shadows": "false", "diffuse": (0.8, 0.8, 0.8, 1), "direction": (*(-2 * appearance.sun), -0.8)}
    add_element(world, "light", sun, name="sun", type="directional")
    ground = add_element(add_element(world, "model", {"static": "true"}, name="floor"), "link", name="link")
    add_element(ground, "collision", {"geometry": {"plane": {"normal": (0, 0, 1), "size": (200, 200)}}}, name="floor")

    link = add_element(add_element(world, "model", {"static": "true"}, name="building"), "link", name="link")
    floor = make_box(-1, -1, floor_plan.size[0] + 1, floor_plan.size[1] + 1, -0.01, 0, Material.FLOOR)
    primitives = transform_primitives([floor, *floor_plan.primitives], origin.between(Pose()))
    for index, primitive in enumerate(primitives):
        if primitive.is_obstacle(_MAX_ROBOT_HEIGHT_M):
            add_element(link, "collision", _make_collision(primitive), name=f"solid_{index}")
    mesh_directory = path.with_suffix("")
    mesh_directory.mkdir(parents=True, exist_ok=True)
    for material in sorted({int(primitive.material) for primitive in primitives}):
        name = f"{mesh_directory.name}_{material}"  # Gazebo caches textures by file name
        group = [primitive for primitive in primitives if primitive.material == material]
        (mesh_directory / f"{name}.obj").write_text(_make_obj_mesh(group, appearance.tile_sizes[material]))
        _, png = cv2.imencode(".png", appearance.textures[material][..., ::-1])
        (mesh_directory / f"{name}.png").write_bytes(png.tobytes())
        surface = {"albedo_map": f"{mesh_directory.name}/{name}.png", "roughness": 1.0, "metalness": 0.0}
        visual = {
            "geometry": {"mesh": {"uri": f"{mesh_directory.name}/{name}.obj"}},
            "material": {"ambient": (1, 1, 1, 1), "diffuse": (1, 1, 1, 1), "pbr": {"metal": surface}},
        }
        add_element(link, "visual", visual, name=name)
    ET.indent(root, " ")
    with atomic_write(path) as target:
        ET.ElementTree(root).write(target, "utf-8", xml_declaration=True)


def _make_collision(primitive: Primitive) -> dict[str, Any]:
    height = primitive.top - primitive.bottom
    geometry: dict[str, Any] = {"box": {"size": (2 * primitive.half_x, 2 * primitive.half_y, height)}}
    if primitive.shape == CYLINDER:
        geometry = {"cylinder": {"radius": primitive.half_x, "length": height}}
    return {
        "pose": (primitive.x, primitive.y, primitive.bottom + height / 2, 0, 0, primitive.yaw),
        "geometry": geometry,
    }


def _make_obj_mesh(primitives: list[Primitive], tile_size: float) -> str:
    """Wavefront OBJ, with texture coordinates proportional to length so that no texture is stretched."""
    lines: list[str] = []

    def add_face(corners: list[tuple[float, ...]], texture: np.ndarray, normal: tuple[float, ...]) -> None:
        lines.extend(f"v {x:.4f} {y:.4f} {z:.4f}" for x, y, z in corners)
        lines.extend(f"vt {u:.3f} {v:.3f}" for u, v in texture / tile_size)
        lines.append("vn {:.2f} {:.2f} {:.2f}".format(*normal))
        lines.append("f " + " ".join(f"{index}/{index}/-1" for index in range(-len(corners), 0)))

    for primitive in primitives:
        outline = primitive.get_outline()
        add_face([(x, y, primitive.top) for x, y in outline], outline, (0, 0, 1))
        if primitive.bottom > 0:
            add_face([(x, y, primitive.bottom) for x, y in outline[::-1]], outline[::-1], (0, 0, -1))
        u = 0.0
        for a, b in zip(outline, np.roll(outline, -1, 0), strict=True):
            length = math.dist(a, b)
            heights = (primitive.bottom, primitive.bottom, primitive.top, primitive.top)
            texture = np.column_stack([(u, u + length, u + length, u), heights])
            normal = ((b[1] - a[1]) / length, (a[0] - b[0]) / length, 0)
            add_face(np.column_stack([(a, b, b, a), heights]).tolist(), texture, normal)
            u += length
    return "\n".join(lines) + "\n"


def make_world(
    path: Path, building_type: str, is_furnished: bool, map_file: Path | None, seed: int, is_striped: bool
) -> None:
    """The `world` command. The world origin is the reachable point with the largest clearance."""
    if path.suffix != ".sdf":
        raise UserError(f"{path} must end in .sdf; the meshes are written to a directory without that suffix")
    check_output_path(path)
    if not ((mesh_directory := path.with_suffix("")).is_dir() and not any(mesh_directory.iterdir())):
        check_output_path(mesh_directory)
    rng = seeds.make_generator("evaluation", 7, seed)
    robot = load_profile("waffle_pi")
    floor_plan = load_ros_map(map_file) if map_file else buildings.generate_building(building_type, rng, is_furnished)
    ground_truth = GroundTruthMap(floor_plan.rasterize_occupancy(robot.height), robot)
    cell = np.argwhere(ground_truth.connected_mask)[ground_truth.clearance.cells[ground_truth.connected_mask].argmax()]
    origin = Pose(*ground_truth.clearance.to_points(*cell).tolist())
    appearance = sample_appearance(floor_plan, rng)
    export_world(floor_plan, apply_stripes(appearance) if is_striped else appearance, path, origin)
