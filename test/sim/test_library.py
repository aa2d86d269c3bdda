import numpy as np
import pytest

from memory_nav.core.errors import UserError
from memory_nav.sim import raycast, seeds
from memory_nav.sim.library import catalog, sources
from memory_nav.sim.library.library import load_library
from memory_nav.sim.scene.buildings import BUILDING_TYPES
from memory_nav.sim.scene.mesh import _find_rectangles
from memory_nav.sim.scene.primitive import Material, make_primitive_table
from memory_nav.sim.scene.realistic_buildings import generate_realistic_building


def test_splits_share_no_mesh_or_texture(library):
    other = load_library("evaluation")
    assert len(library.meshes) == len(other.meshes) == 1  # the wall clock does not stand on the floor
    assert library.meshes[0].name != other.meshes[0].name
    assert not np.array_equal(library.surfaces, other.surfaces)


def test_variants_of_one_design_share_a_split():
    assert len({catalog.get_split(f"/vendor{index}/sofa_{index}.obj") for index in range(50)}) == 1


def test_converted_mesh_has_its_catalog_size_and_color(library):
    (mesh,) = library.meshes
    np.testing.assert_allclose(
        [mesh.vertices.min(0), mesh.vertices.max(0)], [[-0.4, -0.25, 0], [0.4, 0.25, 0.32]], atol=1e-3
    )
    assert (np.abs(mesh.colors - np.array([204, 26, 26])) <= 1).all()


@pytest.mark.parametrize(("robot_height", "expected"), [(0.141, 1e3), (0.351, 0.75)])
def test_only_a_tall_robot_hits_a_table_top(library, robot_height, expected):
    table = make_primitive_table(library.meshes[0].get_collision_boxes(robot_height))
    between_legs, at_leg = raycast.cast_rays(table, 0.0, -1.0, np.pi / 2, np.array([0.0, 0.38 / 0.75]))
    assert between_legs == pytest.approx(expected, abs=0.011)
    assert at_leg == pytest.approx(0.75, abs=0.011)


def test_rectangles_cover_each_cell_of_a_mask_exactly_once(rng):
    for _ in range(50):
        mask = rng.random(rng.integers(1, 8, 2)).repeat(2, 0) < rng.random()
        counts = np.zeros(mask.shape, int)
        for x0, y0, x1, y1 in _find_rectangles(mask):
            counts[y0:y1, x0:x1] += 1
        np.testing.assert_array_equal(counts, mask)


def test_realistic_buildings_have_every_hazard(library):
    plans = [
        generate_realistic_building(name, seeds.make_generator("validation", seed), library.meshes)
        for seed in range(2)
        for name in BUILDING_TYPES
    ]
    assert all(plan.meshes for plan in plans if plan.building_type != "maze")
    assert {bool(drop.rise) for plan in plans for drop in plan.drops} == {False, True}
    assert {Material.GLASS, Material.LAMP} <= {primitive.material for plan in plans for primitive in plan.primitives}


def test_missing_package_manager_is_named_and_leaves_no_archive_directory(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UserError, match="apt-get download sweethome3d-furniture"):
        sources.fetch_archives(tmp_path / "archives")
    assert not (tmp_path / "archives").exists()
