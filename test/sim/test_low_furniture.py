import math

import numpy as np
import pytest
from scenes import make_room

from memory_nav.core.camera import Intrinsics
from memory_nav.core.geometry import Pose
from memory_nav.sim import seeds
from memory_nav.sim.rendering.appearance import sample_appearance
from memory_nav.sim.rendering.renderer import Renderer
from memory_nav.sim.scene import buildings
from memory_nav.sim.scene.floor_plan import FloorPlan
from memory_nav.sim.scene.low_furniture import add_low_furniture
from memory_nav.sim.scene.primitive import BOX, CYLINDER, Material, Primitive


@pytest.mark.parametrize("shape", [BOX, CYLINDER])
def test_sloped_base_is_rendered_from_rim_to_peak(shape):
    rng = np.random.default_rng(0)
    camera = Intrinsics.from_fov(321, 240, 62)
    height = 0.1
    for _ in range(5):
        floor_plan = make_room(4, 4)
        radius = rng.uniform(0.15, 0.3)
        peak = rng.uniform(0.04, 0.07)
        appearance = sample_appearance(floor_plan, rng)
        distance = rng.uniform(0.7, 1.2)
        yaw = rng.uniform(0, math.tau)
        appearance.textures[:] = 0
        appearance.textures[Material.FURNITURE] = 200
        appearance.gloss = 0.0
        floor_plan.primitives.append(
            Primitive(2, 2, yaw, radius, radius, 0, peak, Material.FURNITURE, shape, rise=peak)
        )
        camera_pose = Pose(2, 2, yaw + rng.integers(4) * math.pi / 2).compose(Pose(-distance))
        rows, columns = np.nonzero(Renderer(floor_plan, appearance).render(camera_pose, height, camera)[..., 0])
        assert rows.max() == pytest.approx(camera.cy + camera.fy * height / (distance - radius), abs=1.5)
        assert rows.min() == pytest.approx(camera.cy + camera.fy * (height - peak) / distance, abs=1.5)
        assert np.ptp(columns[rows == rows.min()]) < np.ptp(columns) / 4


def test_low_furniture_is_placed_on_free_floor_inside_building():
    for seed in range(3):
        rng = seeds.make_generator("training", 9, seed)
        floor_plan = buildings.generate_building("home", rng, furnished=True)
        added = add_low_furniture(floor_plan, rng).primitives[len(floor_plan.primitives) :]
        occupancy = FloorPlan("home", floor_plan.size, added).rasterize_occupancy(0.02)
        points = occupancy.to_points(*np.nonzero(occupancy.cells))
        assert len(points)
        assert ((points > 0) & (points < floor_plan.size)).all()
        assert floor_plan.rasterize_occupancy(0.2).get_values(points).mean() < 0.01
