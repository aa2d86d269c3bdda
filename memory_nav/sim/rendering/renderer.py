"""Draws a floor plan with OpenGL: solids, then drop-offs, the floor with its reflections, and glass."""

import math
from functools import cache, lru_cache
from typing import Any
from weakref import WeakKeyDictionary

import cv2
import moderngl
import numpy as np

from memory_nav.core.camera import Intrinsics
from memory_nav.core.geometry import Pose
from memory_nav.sim.rendering.appearance import SceneAppearance
from memory_nav.sim.rendering.gl_context import get_program, use_context
from memory_nav.sim.rendering.scene_geometry import SceneGeometry
from memory_nav.sim.rendering.tessellation import tessellate_mesh, tessellate_primitives
from memory_nav.sim.scene.floor_plan import FloorPlan
from memory_nav.sim.scene.mesh import Mesh
from memory_nav.sim.scene.primitive import Primitive

_NEAR_M = 0.01
_LEVEL_ROTATION = np.eye(3)
_MIRROR = np.diag([1.0, 1.0, -1.0, 1.0])
_REFLECTION_DOWNSCALE = 3
_IDENTITY_PLACEMENT = (0.0, 0.0, 1.0, 0.0)
_PASS_NAMES = ("SOLID", "DROP", "GROUND", "GLOSSY", "GLASS")


class _Resources:
    """A scene's OpenGL objects. They are kept outside the Renderer, so that it can be copied."""

    def __init__(self, context: moderngl.Context, geometry: SceneGeometry, appearance: SceneAppearance) -> None:
        buffer = context.buffer(geometry.vertices)
        self.arrays = {name: _make_vertex_array(context, name, buffer) for name in _PASS_NAMES}
        texels = cv2.cvtColor(np.concatenate(appearance.textures), cv2.COLOR_RGB2RGBA)
        self.textures = context.texture_array(appearance.textures.shape[2::-1], 4, texels)
        self.textures.build_mipmaps()
        self.textures.filter = moderngl.LINEAR_MIPMAP_NEAREST, moderngl.LINEAR
        light = (appearance.light.cells * 127.5).clip(0, 255).astype(np.uint8)
        self.light_map = context.texture(light.shape[1::-1], 4, np.tile(light, 2))
        self.light_map.repeat_x = self.light_map.repeat_y = False
        self.uniforms = {
            "materials": np.column_stack([1 / appearance.tile_sizes, appearance.skirting_heights]),
            "sun": (*appearance.sun, appearance.vertical_face_gain),
            "light_frame": (
                *appearance.light.origin,
                *(1 / appearance.light.resolution / np.array(light.shape[1::-1])),
            ),
            "light_map": 1,
            "reflection": 2,
        }


class Renderer:
    def __init__(self, scene: FloorPlan | SceneGeometry, appearance: SceneAppearance) -> None:
        """Give a `SceneGeometry` to share it among several appearances."""
        self._geometry = scene if isinstance(scene, SceneGeometry) else SceneGeometry(scene)
        self._appearance = appearance
        self.set_dynamic_obstacles([])

    def set_dynamic_obstacles(self, primitives: list[Primitive]) -> None:
        self._dynamic_vertices = tessellate_primitives(primitives)

    def render(
        self, camera_pose: Pose, height: float, intrinsics: Intrinsics, rotation: np.ndarray = _LEVEL_ROTATION
    ) -> np.ndarray:
        """RGB (rows, columns, 3) from a pinhole camera at `camera_pose` (world frame), `height` meters up.

        `rotation` is from `make_camera_rotation`.
        """
        size = intrinsics.width, intrinsics.height
        eye = np.array([camera_pose.x, camera_pose.y, height])
        world_to_clip = _compute_world_to_clip(eye, camera_pose.yaw, intrinsics, rotation)
        visible = self._geometry.find_visible(camera_pose, _compute_half_fov_tangent(intrinsics, rotation))
        with use_context() as context:
            if self not in _resources_by_renderer:
                _resources_by_renderer[self] = _Resources(context, self._geometry, self._appearance)
            resources = _resources_by_renderer[self]
            resources.textures.use(0)
            resources.light_map.use(1)
            uniforms = resources.uniforms | {"eye": eye, "placement": _IDENTITY_PLACEMENT, "style": 0}
            if self._appearance.gloss:
                mirrored = {"world_to_clip": (world_to_clip @ _MIRROR).T}
                self._render_reflection(context, size, visible, uniforms | mirrored)
            uniforms |= {"world_to_clip": world_to_clip.T, "gloss": (self._appearance.gloss, 1 / size[0], 1 / size[1])}
            framebuffer = _start_frame(context, size, "cw")  # the image is upside down, so that row 0 is read first
            self._draw_solids(context, visible, uniforms)
            self._draw_floor_and_glass(context, uniforms)
            return cv2.cvtColor(_read_pixels(framebuffer), cv2.COLOR_RGBA2RGB)

    def _render_reflection(
        self, context: moderngl.Context, size: tuple[int, int], visible: list[int], uniforms: dict[str, Any]
    ) -> None:
        """Leaves the blurred mirror image in texture unit 2."""
        width, height = (max(1, side // _REFLECTION_DOWNSCALE) for side in size)
        framebuffer = _start_frame(context, (width, height), "ccw")
        self._draw_solids(context, visible, uniforms)
        sigma = self._appearance.roughness * height
        texture = _get_texture(context, (width, height))
        texture.write(cv2.GaussianBlur(_read_pixels(framebuffer), (0, 0), sigma / 3, sigmaY=sigma))
        texture.use(2)

    def _draw_solids(self, context: moderngl.Context, visible: list[int], uniforms: dict[str, Any]) -> None:
        geometry = self._geometry
        program = _set_uniforms("SOLID", uniforms)
        group_count = len(geometry.group_ranges)
        for index in (index - group_count for index in visible if index >= group_count):
            mesh, pose = geometry.floor_plan.meshes[index]
            style = 1 + (self._appearance.mesh_style_seed + 11 * index) % 997
            _set_uniforms(
                "SOLID", {"placement": (pose.x, pose.y, math.cos(pose.yaw), math.sin(pose.yaw)), "style": style}
            )
            _get_mesh_array(context, mesh).render()
        program["placement"] = _IDENTITY_PLACEMENT
        program["style"] = 0
        context.enable(moderngl.CULL_FACE)
        if len(self._dynamic_vertices):
            _make_vertex_array(context, "SOLID", context.buffer(self._dynamic_vertices)).render()
        for index in (index for index in visible if index < group_count):
            self._draw_range("SOLID", geometry.group_ranges[index])
        self._draw_range("SOLID", geometry.ceiling_range)

    def _draw_floor_and_glass(self, context: moderngl.Context, uniforms: dict[str, Any]) -> None:
        geometry = self._geometry
        for drop, vertex_range in zip(geometry.floor_plan.drops, geometry.drop_ranges, strict=True):
            corners = np.column_stack([drop.get_outline()[:3], np.ones(3)])
            world_to_opening = np.linalg.solve(corners, [[1, 1, 1], [-1, 1, 1], [-1, -1, 1]])
            self._draw_range("DROP", vertex_range, uniforms | {"world_to_opening": world_to_opening})
        self._draw_range("GLOSSY" if self._appearance.gloss else "GROUND", geometry.ground_range, uniforms)
        context.enable(moderngl.BLEND)
        self._draw_range("GLASS", geometry.glass_range, uniforms)

    def _draw_range(
        self, pass_name: str, vertex_range: tuple[int, int], uniforms: dict[str, Any] | None = None
    ) -> None:
        first, count = vertex_range
        if count:
            _set_uniforms(pass_name, uniforms or {})
            _resources_by_renderer[self].arrays[pass_name].render(vertices=count, first=first)


_resources_by_renderer: WeakKeyDictionary[Renderer, _Resources] = WeakKeyDictionary()


def _compute_world_to_clip(eye: np.ndarray, yaw: float, intrinsics: Intrinsics, rotation: np.ndarray) -> np.ndarray:
    """(4, 4). Depth is affine in inverse distance, and is kept below the floor's layers out to any distance."""
    cos = math.cos(yaw)
    sin = math.sin(yaw)
    world_to_optical = rotation @ np.array([[sin, -cos, 0], [0, 0, -1], [cos, sin, 0]])
    view = np.column_stack([world_to_optical, -world_to_optical @ eye])
    x, y, z = intrinsics.matrix @ view
    depth = 0.999 * z - (0, 0, 0, 2 * _NEAR_M)
    return np.stack([(2 * x + z) / intrinsics.width - z, (2 * y + z) / intrinsics.height - z, depth, z])


def _compute_half_fov_tangent(intrinsics: Intrinsics, rotation: np.ndarray) -> float:
    """The largest sideways offset over forward distance of any pixel's ray."""
    corners = np.array([[x, y, 1] for x in (-1, intrinsics.width) for y in (-1, intrinsics.height)])
    rays = corners @ np.linalg.inv(intrinsics.matrix).T @ rotation
    return float((np.abs(rays[:, 0]) / rays[:, 2].clip(0.1)).max())


def _set_uniforms(pass_name: str, uniforms: dict[str, Any]) -> moderngl.Program:
    """Skips those that the compiler removed from this pass."""
    program = get_program(pass_name)
    for name, value in uniforms.items():
        if isinstance(uniform := program.get(name, None), moderngl.Uniform):
            uniform.write(np.asarray(value, np.int32 if isinstance(value, int) else np.float32).tobytes())
    return program


def _make_vertex_array(
    context: moderngl.Context, pass_name: str, buffer: moderngl.Buffer, indices: moderngl.Buffer | None = None
) -> moderngl.VertexArray:
    content = [(buffer, "3f 3f 4f", "position", "normal", "paint")]
    return context.vertex_array(get_program(pass_name), content, indices)


@cache
def _get_mesh_array(context: moderngl.Context, mesh: Mesh) -> moderngl.VertexArray:
    return _make_vertex_array(context, "SOLID", context.buffer(tessellate_mesh(mesh)), context.buffer(mesh.faces))


@lru_cache(8)
def _get_texture(context: moderngl.Context, size: tuple[int, int]) -> moderngl.Texture:
    texture = context.texture(size, 4)
    texture.repeat_x = texture.repeat_y = False
    return texture


@lru_cache(8)
def _get_framebuffer(context: moderngl.Context, size: tuple[int, int]) -> moderngl.Framebuffer:
    return context.simple_framebuffer(size)


def _start_frame(context: moderngl.Context, size: tuple[int, int], front_face: str) -> moderngl.Framebuffer:
    framebuffer = _get_framebuffer(context, size)
    framebuffer.use()
    framebuffer.clear(0.5, 0.5, 0.5)
    context.enable_only(moderngl.DEPTH_TEST)
    context.front_face = front_face
    return framebuffer


def _read_pixels(framebuffer: moderngl.Framebuffer) -> np.ndarray:
    return np.frombuffer(framebuffer.read(components=4), np.uint8).reshape(framebuffer.height, framebuffer.width, 4)
