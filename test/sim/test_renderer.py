import copy
import math
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from scenes import make_room, make_simulation

from memory_nav.core.camera import Intrinsics, make_camera_rotation
from memory_nav.core.geometry import Pose, Velocity
from memory_nav.core.lens_view import LensView
from memory_nav.core.robot_profile import CameraMount
from memory_nav.sim import seeds
from memory_nav.sim.ground_truth import GroundTruthMap
from memory_nav.sim.rendering.appearance import sample_appearance
from memory_nav.sim.rendering.renderer import Renderer
from memory_nav.sim.rendering.scene_geometry import SceneGeometry
from memory_nav.sim.scene.primitive import Material, Primitive
from memory_nav.sim.scene.realistic_buildings import generate_realistic_building
from memory_nav.training.datasets.boundary_labels import BoundaryLabeler

CAMERA = Intrinsics.from_fov(320, 240, 62)
STAIRWELL = Primitive(3, 2, 0, 0.8, 0.6, -1, 0, Material.WALL, rise=0.17)


def make_white_floor_renderer(plan, rng, gloss=0.0):
    appearance = sample_appearance(plan, rng)
    appearance.textures[:] = 0
    appearance.textures[Material.FLOOR] = 255
    appearance.light.cells[:] = 1
    appearance.gloss = gloss
    return Renderer(plan, appearance)


def test_labels_lie_where_the_rendered_floor_ends_for_any_camera(rng):
    plan = make_room(5, 4, (3, 0, 3.1, 1.5))
    plan.drops.append(Primitive(1, 3.3, 0.4, 0.5, 0.3, -3, 0, Material.WALL))
    renderer = make_white_floor_renderer(plan, rng)
    for _ in range(20):
        mount = CameraMount(0, rng.uniform(0.08, 0.5), rng.uniform(39, 120), rng.uniform(-5, 20))
        lens_view = LensView(Intrinsics.from_fov(640, 480, mount.fov_degrees), mount.pitch_degrees)
        rotation = make_camera_rotation(
            math.radians(mount.pitch_degrees + rng.uniform(-3, 3)), rng.uniform(-0.03, 0.03)
        )
        pose = Pose(*rng.uniform(1.5, 2.2, 2), rng.uniform(0, math.tau))
        is_floor = lens_view(renderer.render(pose, mount.height, lens_view.intrinsics, rotation))[..., 0] > 127
        first_floor_rows = len(is_floor) - np.cumprod(is_floor[::-1], 0).sum(0)
        bins = BoundaryLabeler(plan, lens_view, mount).compute_bins(pose, rotation)[0]
        assert np.percentile(np.abs(first_floor_rows.reshape(-1, 2).max(1) - bins / 2), 90) < 1


def test_floor_is_drawn_again_beyond_a_stairwell(rng):
    plan = make_room(6, 4)
    plan.drops.append(STAIRWELL)
    column = make_white_floor_renderer(plan, rng).render(Pose(1.2, 2), 0.2, CAMERA)[:, 160, 0]
    near_row, far_row, wall_row = CAMERA.cy + CAMERA.fy * 0.2 / np.array([1.0, 2.6, 4.8])
    np.testing.assert_allclose(np.flatnonzero(np.diff(column > 127)), [wall_row, far_row, near_row], atol=1)


def test_glossy_floor_reflects_the_wall(rng):
    matte, glossy = (
        make_white_floor_renderer(make_room(4, 4), rng, gloss).render(Pose(3, 2), 0.1, CAMERA) for gloss in (0, 0.4)
    )
    assert matte[170, 160, 0] > 250
    assert 100 < glossy[170, 160, 0] < 200


def test_culling_changes_no_pixel(library, rng, robot, monkeypatch):
    plan = generate_realistic_building("home", seeds.make_generator("validation", 1), library.meshes)
    renderer = Renderer(plan, replace(sample_appearance(plan, rng), gloss=0.0))
    truth = GroundTruthMap(plan.rasterize_occupancy(0.3), robot)
    poses = [truth.sample_pose(rng) for _ in range(12)]
    find_visible = SceneGeometry.find_visible
    # Coplanar faces depend on the drawing order, so it is fixed.
    monkeypatch.setattr(SceneGeometry, "find_visible", lambda *arguments: sorted(find_visible(*arguments)))
    culled = np.array([renderer.render(pose, 0.2, CAMERA) for pose in poses])
    monkeypatch.setattr(SceneGeometry, "find_visible", lambda self, *_: range(len(self._bounds)))
    expected = np.array([renderer.render(pose, 0.2, CAMERA) for pose in poses])
    np.testing.assert_array_equal(culled, expected)


def test_copy_renders_the_same_image_in_another_thread(rng):
    renderer = Renderer(plan := make_room(4, 4), sample_appearance(plan, rng))
    expected = renderer.render(Pose(1, 1), 0.1, CAMERA)
    with ThreadPoolExecutor(1) as pool:
        actual = pool.submit(copy.deepcopy(renderer).render, Pose(1, 1), 0.1, CAMERA).result()
    assert expected.std() > 0
    np.testing.assert_array_equal(actual, expected)


def test_triton_can_be_imported_after_rendering():
    pytest.importorskip("triton")
    script = "from memory_nav.sim.rendering.gl_context import use_context\nwith use_context(): import triton"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_driving_over_a_drop_is_a_fall_that_the_lidar_does_not_see():
    plan = make_room(6, 4)
    plan.drops.append(STAIRWELL)
    simulator, truth = make_simulation(plan, Pose(1.5, 2))
    assert truth.occupancy.get_values(np.array([3.0, 2.0]))
    assert simulator.base.cast_rays(Pose(1.5, 2), np.zeros(1)) == pytest.approx(4.5)
    for _ in range(40):
        simulator.step(Velocity(0.26, 0))
    assert simulator.base.has_fallen
    assert simulator.base.collided
    assert simulator.base.contact_bearing is None
