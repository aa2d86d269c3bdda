import math
import xml.etree.ElementTree as ET

import cv2
import numpy as np
import pytest
from scenes import START, make_divided_room, make_room, make_simulation

from memory_nav.core.assets import WORLDS_DIRECTORY
from memory_nav.core.errors import UserError
from memory_nav.core.geometry import Pose, Velocity
from memory_nav.evaluation.metrics import EpisodeResult, compute_timeout, compute_wilson_interval
from memory_nav.harness.gazebo.server import add_contact_system
from memory_nav.sim import seeds
from memory_nav.sim.ground_truth import GroundTruthMap
from memory_nav.sim.odometry_noise import ODOMETRY_MODELS, OdometryNoise
from memory_nav.sim.rendering.appearance import sample_appearance
from memory_nav.sim.scene import buildings
from memory_nav.sim.scene.map_import import load_ros_map
from memory_nav.sim.sdf.world_export import export_world


def test_base_applies_command_delay_and_limits(robot):
    simulator, _ = make_simulation(make_room(9, 2))
    speeds = []
    for _ in range(10):
        simulator.step(Velocity(5, 0))
        speeds.append(simulator.base.velocity.linear)
    assert speeds[:4] == pytest.approx([0, 0.1, 0.2, robot.limits.speed])


def test_base_stops_at_wall_without_sliding():
    simulator, _ = make_simulation(make_room(2, 9), START._replace(yaw=0.5))
    poses = [simulator.step(Velocity(0.2, 0)) or simulator.base.pose for _ in range(100)]
    assert simulator.base.collided
    assert poses[-1].distance_to(poses[-30]) < 0.005
    assert 1.8 < poses[-1].x < 1.9


def test_odometry_drift_over_20_m_is_small_and_nonzero():
    simulator, _ = make_simulation(make_room(30, 2))
    for _ in range(800):
        simulator.step(Velocity(0.25, 0))
    assert 1e-3 < START.compose(simulator.base.odometry).distance_to(simulator.base.pose) < 0.25


@pytest.mark.parametrize("model", ODOMETRY_MODELS)
def test_odometry_errors_fill_their_models_limits_and_apply_to_turns(model, rng):
    noises = [OdometryNoise(rng, model) for _ in range(200)]
    assert np.abs([noise.errors for noise in noises]).max(0) == pytest.approx(ODOMETRY_MODELS[model], rel=0.05)
    assert noises[0].measure_velocity(Velocity(0, 1), 0.1) == (0, 1 + noises[0].errors.turn_scale)


@pytest.mark.parametrize("building_type", buildings.BUILDING_TYPES)
def test_buildings_repeat_within_split_and_differ_between_splits(building_type, robot):
    first, repeated, other = (
        buildings.generate_building(building_type, seeds.make_generator(split, 9), True)
        for split in ("training", "training", "validation")
    )
    assert first.primitives == repeated.primitives != other.primitives
    ground_truth = GroundTruthMap(first.rasterize_occupancy(robot.height), robot)
    start, goal = ground_truth.sample_start_and_goal(seeds.make_generator("training", 9), 5, 25)
    assert 5 <= ground_truth.compute_geodesic_distance(start, goal) <= 25
    assert ground_truth.clearance.get_values(start.xy) >= 0.35


def test_geodesic_distance_around_wall_has_no_discretization_error(robot):
    _, ground_truth = make_simulation(make_divided_room())
    expected = 2 * math.hypot(1.5, 1.8 + robot.half_width)
    assert ground_truth.compute_geodesic_distance(START, Pose(4, 1)) == pytest.approx(expected + 0.1, abs=0.12)


def test_episode_metrics_match_hand_computed_values():
    assert EpisodeResult(True, False, 0.3, 6, 8, 40, "").spl == 0.75
    for failure in [(False, False, 0.1), (True, True, 0.1), (True, False, 0.36)]:
        assert EpisodeResult(*failure, 6, 6, 40, "").spl == 0
    assert (compute_timeout(10, 0.25, False), compute_timeout(10, 0.25, True)) == (300, 540)
    assert compute_wilson_interval(190, 200) == pytest.approx((0.9104, 0.9726), abs=1e-4)


def write_map(directory, extra="", resolution=0.1):
    image = np.full((40, 60), 254, np.uint8)
    image[:10, :20] = 0
    image[30:, 50:] = 205
    cv2.imwrite(str(directory / "my map.pgm"), image)
    (directory / "map.yaml").write_text(
        f"image: my map.pgm\nresolution: {resolution}\norigin: [-3, 1, 0]\nfree_thresh: 0.25\n{extra}"
    )
    return directory / "map.yaml"


def test_ros_map_keeps_orientation_and_treats_unknown_as_occupied(tmp_path):
    occupancy = load_ros_map(write_map(tmp_path)).rasterize_occupancy(0.2)
    points = np.array([(1, 3.5), (5.5, 0.5), (1, 0.5), (5.5, 3.5), (3, -0.05)])
    assert occupancy.get_values(points).tolist() == [1, 1, 0, 0, 1]


@pytest.mark.parametrize(
    ("extra", "resolution", "cause"),
    [("negat: 1", 0.1, "negat"), ("", 0, "resolution"), ("", "fine", "number"), ("image: b", 0.1, "twice")],
)
def test_invalid_map_yaml_raises_error_with_cause(tmp_path, extra, resolution, cause):
    with pytest.raises(UserError, match=cause):
        load_ros_map(write_map(tmp_path, extra, resolution))


def test_willow_map_has_paths_of_20_to_25_m(data, robot, rng):
    floor_plan = load_ros_map(data / "maps/willow-2010-02-18-0.10.yaml")
    ground_truth = GroundTruthMap(floor_plan.rasterize_occupancy(robot.height), robot)
    assert 20 <= ground_truth.compute_geodesic_distance(*ground_truth.sample_start_and_goal(rng, 20, 25)) <= 25


def test_exported_world_contains_floor_plan_obstacles(tmp_path, robot, rng):
    world_import = pytest.importorskip("memory_nav.sim.sdf.world_import")
    floor_plan = buildings.generate_building("home", rng, furnished=True)
    origin = Pose(2, 3, 0.4)
    export_world(floor_plan, sample_appearance(floor_plan, rng), tmp_path / "w.sdf", origin)
    outlines, _ = world_import.load_world_occupancy(tmp_path / "w.sdf", robot.height)
    expected = floor_plan.rasterize_occupancy(robot.height + 0.02)
    points = origin.to_parent(outlines.to_points(*np.nonzero(outlines.cells)))
    assert len(points) > 3000
    assert expected.with_cells(cv2.dilate(expected.cells, np.ones((5, 5), np.uint8))).get_values(points).all()


@pytest.mark.parametrize("name", ["home", "office", "maze"])
def test_shipped_world_references_only_local_files(name):
    tree = ET.parse(WORLDS_DIRECTORY / f"{name}.sdf")
    files = [node.text for node in tree.iter() if node.tag in ("uri", "albedo_map")]
    assert files
    assert all((WORLDS_DIRECTORY / file).is_file() for file in files)


def test_contact_plugin_before_user_commands_is_reordered(tmp_path, monkeypatch):
    monkeypatch.setenv("GZ_SIM_RESOURCE_PATH", "")
    plugins = "".join(f'<plugin name="gz::sim::systems::{name}"/>' for name in ("Contact", "UserCommands"))
    (tmp_path / "early.sdf").write_text(f"<sdf><world>{plugins}</world></sdf>")
    (tmp_path / "copies").mkdir()
    copy = ET.parse(add_contact_system(tmp_path / "early.sdf", tmp_path / "copies"))
    assert [plugin.get("name").split(":")[-1] for plugin in copy.iter("plugin")] == ["UserCommands", "Contact"]
    assert add_contact_system(WORLDS_DIRECTORY / "home.sdf", tmp_path) == WORLDS_DIRECTORY / "home.sdf"
