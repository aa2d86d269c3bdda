"""The neural map: grid fusion, submaps, keyframes and named locations."""

from itertools import product

import numpy as np
import pytest
import torch

from memory_nav.core.assets import SHIPPED_CHECKPOINT
from memory_nav.core.camera import BOUNDARY_BIN_COUNT, COLUMN_COUNT, THUMBNAIL_SHAPE, slope_to_bin
from memory_nav.core.errors import UserError
from memory_nav.core.geometry import Pose
from memory_nav.core.location_names import MAX_NAME_COUNT
from memory_nav.evaluation.ablations import rewrite_keyframes
from memory_nav.mapping.config import KeyframeBeliefConfig
from memory_nav.mapping.fusion import LogOddsFusion
from memory_nav.mapping.history_layer import INSPECTED
from memory_nav.mapping.keyframe_belief import KeyframeBelief
from memory_nav.mapping.keyframe_memory import KeyframeData, KeyframeMemory, SubmapPose
from memory_nav.mapping.neural_map import NeuralMap
from memory_nav.mapping.occupancy_grid import OCCUPIED_THRESHOLD, UNKNOWN_THRESHOLD, OccupancyGridMap
from memory_nav.mapping.trajectory_correction import TrajectoryCorrection
from memory_nav.models.checkpoint import load_checkpoint
from memory_nav.models.place_controller import make_fixed_interface
from memory_nav.planning.return_path import remove_path_loops

pytestmark = pytest.mark.usefixtures("no_gradients")
NO_FEATURES = torch.empty(0, COLUMN_COUNT)


@pytest.fixture
def no_gradients():
    with torch.no_grad():
        yield


def make_map(robot, fusion=None, row_count=64):
    return NeuralMap(fusion or LogOddsFusion(), robot.camera, row_count, 8, torch.device("cpu"))


def make_wall_logits(robot, depth):
    boundary_bin = float(slope_to_bin(np.array(robot.camera.height / depth)))
    return -2 * (torch.arange(BOUNDARY_BIN_COUNT)[:, None] - boundary_bin).square().expand(-1, COLUMN_COUNT)


def observe_wall(neural_map, robot, pose, depth, frame_count=6, key=None):
    for _ in range(frame_count):
        neural_map.write_view(pose, make_wall_logits(robot, depth), NO_FEATURES)
    if neural_map.should_add_keyframe(pose):
        key = torch.ones(8) if key is None else key
        neural_map.add_keyframe(
            pose, KeyframeData(key, np.zeros(THUMBNAIL_SHAPE, np.uint8), np.full(COLUMN_COUNT, depth))
        )


def classify_cell(neural_map, robot, pose, depth):
    point = pose.compose(Pose(robot.camera.forward + depth)).xy
    occupied, unknown = neural_map.grid.occupancy.get_values(point)
    return "occupied" if occupied >= OCCUPIED_THRESHOLD else "unknown" if unknown >= UNKNOWN_THRESHOLD else "free"


@pytest.fixture(params=["learned", "log_odds"])
def fusion(request):
    return load_checkpoint(SHIPPED_CHECKPOINT).fusion if request.param == "learned" else LogOddsFusion()


def test_wall_is_mapped_at_its_depth_from_any_pose(robot, fusion, rng):
    for _ in range(10):
        neural_map = make_map(robot, fusion)
        pose = Pose(*rng.uniform(-500, 500, 2), rng.uniform(-3, 3))
        observe_wall(neural_map, robot, pose, 1.0)
        classes = [classify_cell(neural_map, robot, pose, depth) for depth in (0.5, 0.85, 1.04, 1.6)]
        assert classes == ["free", "free", "occupied", "unknown"]


@pytest.mark.parametrize(("edge_probability", "is_free_expected"), [(0.02, True), (0.25, False), (0.45, False)])
def test_floor_beyond_a_possible_edge_is_free_only_if_the_edge_is_improbable(
    robot, fusion, edge_probability, is_free_expected
):
    neural_map = make_map(robot, fusion)
    near, far = (make_wall_logits(robot, depth).softmax(0) for depth in (0.5, 2.0))
    for _ in range(100):
        neural_map.write_view(Pose(), far.lerp(near, edge_probability).log(), NO_FEATURES)
    assert classify_cell(neural_map, robot, Pose(), 0.3) == "free"
    assert (classify_cell(neural_map, robot, Pose(), 1.0) == "free") == is_free_expected


def test_removed_wall_is_cleared(robot, fusion):
    neural_map = make_map(robot, fusion)
    observe_wall(neural_map, robot, Pose(), 0.7, frame_count=50)
    observe_wall(neural_map, robot, Pose(), 2.0, frame_count=30)
    assert classify_cell(neural_map, robot, Pose(), 0.74) == "free"


def test_low_obstacle_is_retained_in_the_blind_zone(robot, fusion):
    neural_map = make_map(robot, fusion)
    observe_wall(neural_map, robot, Pose(), 0.7)
    observe_wall(neural_map, robot, Pose(0.55), 2.0, frame_count=30)
    assert classify_cell(neural_map, robot, Pose(), 0.74) == "occupied"


def test_grid_expands_while_a_frame_updates_only_one_submap(robot):
    neural_map = make_map(robot)
    for x in range(40):
        observe_wall(neural_map, robot, Pose(x, 0, 1.57), 1.0)
    old_cells = [submap.cells.clone() for submap in neural_map.grid.submaps]
    observe_wall(neural_map, robot, Pose(39, 0, -1.57), 1.0)
    changed = [
        not torch.equal(old, submap.cells) for old, submap in zip(old_cells, neural_map.grid.submaps, strict=True)
    ]
    assert len(changed) > 6
    assert sum(changed) == 1
    assert {classify_cell(neural_map, robot, Pose(x, 0, 1.57), 1.04) for x in range(40)} == {"occupied"}


def test_new_submap_inherits_its_neighbors_cells(robot):
    neural_map = make_map(robot)
    facing_up = Pose(2.5, 0, 1.57)
    observe_wall(neural_map, robot, Pose(), 1.0)
    observe_wall(neural_map, robot, facing_up, 1.0)
    observe_wall(neural_map, robot, Pose(4.5, 1, 3.14), 0.5, frame_count=1)
    observe_wall(neural_map, robot, facing_up, 0.4, frame_count=1)
    assert neural_map.grid.active_index == 1
    assert classify_cell(neural_map, robot, facing_up, 1.04) == "occupied"


def test_correction_moves_walls_and_keyframes(robot):
    neural_map = make_map(robot)
    transform = Pose(3, -2, 0.7)
    observe_wall(neural_map, robot, Pose(), 1.0)
    neural_map.apply_correction(TrajectoryCorrection(np.array([1]), np.array([transform])))
    assert [classify_cell(neural_map, robot, transform, depth) for depth in (0.6, 1.05)] == ["free", "occupied"]
    assert neural_map.get_return_path()[0] == pytest.approx(transform)


def test_correction_accepts_keyframes_on_one_axis_while_denormals_are_flushed(robot):
    neural_map = make_map(robot)
    for index in range(40):
        observe_wall(neural_map, robot, Pose(0.1 * max(index - 30, 0), 0, index), 1.0, frame_count=1)
    neural_map.history.mark_inspected(Pose())
    torch.set_flush_denormal(True)
    try:
        neural_map.apply_correction(TrajectoryCorrection(np.array([1]), np.array([Pose(0.5)])))
    finally:
        torch.set_flush_denormal(False)
    assert neural_map.history.flags.get_values(np.array([1.32, 0.02])) & INSPECTED


def test_restored_map_updates_identically_to_the_original(robot):
    neural_map = make_map(robot)
    restored_map = make_map(robot)
    for x in range(8):
        observe_wall(neural_map, robot, Pose(x), 1.5)
    restored_map.restore_snapshot(neural_map.make_snapshot())
    for instance in (neural_map, restored_map):
        observe_wall(instance, robot, Pose(2, 1, 1), 1.0)
    torch.testing.assert_close(restored_map.make_snapshot(), neural_map.make_snapshot(), rtol=0, atol=0)


def test_return_path_reverses_the_order_of_travel(robot, rng):
    neural_map = make_map(robot)
    order = rng.permutation(20).tolist()
    for x in order:
        observe_wall(neural_map, robot, Pose(x), 1.0, frame_count=1)
    assert [pose.x for pose in neural_map.get_return_path()] == pytest.approx(order[::-1], abs=1e-4)


def test_full_memory_evicts_the_oldest_keyframe_except_home(robot):
    neural_map = make_map(robot, row_count=8)
    for x in range(30):
        observe_wall(neural_map, robot, Pose(x), 1.0, frame_count=1)
    assert [pose.x for pose in neural_map.get_return_path()] == pytest.approx([29, 28, 27, 26, 25, 24, 23, 0], abs=1e-4)


def test_full_memory_evicts_a_duplicate_before_an_older_keyframe(robot):
    neural_map = make_map(robot, row_count=8)
    for x in [0, 1, 2, 3, 4, 5, 6, 5, 7]:
        observe_wall(neural_map, robot, Pose(x), 1.0, frame_count=1)
    assert sorted(neural_map.get_keyframe_poses()[:, 0]) == pytest.approx(range(8), abs=1e-4)


@pytest.mark.parametrize(("is_fifo", "expected_x"), [(False, [0, 1, 2, 3]), (True, [0, 2, 3, 3])])
def test_rewrite_into_half_the_rows_retains_more_by_usage_than_by_fifo(robot, is_fifo, expected_x):
    neural_map = make_map(robot)
    for x in [0, 1, 2, 3, 2, 3, 2, 3]:
        observe_wall(neural_map, robot, Pose(x), 1.0, frame_count=1)
    rewrite_keyframes(neural_map, 4, is_fifo)
    assert sorted(neural_map.get_keyframe_poses()[:, 0]) == pytest.approx(expected_x, abs=1e-4)


def test_key_retrieves_its_row_and_odometry_or_links_disambiguate_equal_keys(robot):
    neural_map = make_map(robot)
    keys = torch.eye(8)
    for x, key in enumerate([0, 1, 7, 2, 3, 4, 7, 5]):
        observe_wall(neural_map, robot, Pose(x), 1.0, frame_count=1, key=keys[key])
    assert neural_map.keyframes.find_nearest_keyframes(keys[3], 1).tolist() == [4]
    for (previous_key, row), (step, link_weight) in product([(1, 2), (4, 6)], [(Pose(1), 0), (Pose(50), 1)]):
        config = KeyframeBeliefConfig(link_weight=link_weight)
        belief = KeyframeBelief(neural_map.keyframes, neural_map.get_keyframe_poses(), config)
        belief.update(keys[previous_key], Pose())
        belief.update(keys[7], step)
        assert belief.weights[row] > 0.9


def test_reused_row_no_longer_matches_its_old_key(robot):
    neural_map = make_map(robot, row_count=4)
    keys = torch.eye(8)
    for x in range(5):
        observe_wall(neural_map, robot, Pose(x), 1.0, frame_count=1, key=keys[x])
    assert (neural_map.keyframes.state.memory[0, :, :8] @ keys[1]).abs().max() < 1e-5


@pytest.mark.parametrize(
    ("step", "gates", "expected_row"),
    [(0, {}, 1), (2, {"write_gate": 0.3}, 2), (4, {"free_gate": 0.9}, 3), (4, {"allocation_gate": 0.1}, 2)],
)
def test_each_gate_affects_which_row_is_reused(step, gates, expected_row):
    keyframes = KeyframeMemory(4, 8, torch.device("cpu"))
    keys = torch.eye(8)[[0, 1, 2, 3, 2]]
    for x, key in enumerate(keys):
        overrides = {name: torch.tensor([value]) for name, value in gates.items() if x == step}
        interface = make_fixed_interface(key[None])._replace(**overrides)
        data = KeyframeData(key, np.zeros(THUMBNAIL_SHAPE, np.uint8), np.zeros(COLUMN_COUNT))
        row = keyframes.add(SubmapPose(0, Pose(x)), data, np.empty(0, int), interface, torch.eye(4)[3])
    assert row == expected_row
    assert keyframes.values[:, 1].tolist() == pytest.approx([4 if x == expected_row else x for x in range(4)], abs=1e-4)


@pytest.mark.parametrize(("keep_names", "expected"), [(True, {"moved": 12, "new": 12}), (False, {"moved": 1})])
def test_transaction_hides_all_changes_but_names_and_rolls_back(robot, keep_names, expected):
    neural_map = make_map(robot)
    observe_wall(neural_map, robot, Pose(), 1.0)
    for name in ("moved", "forgotten"):
        neural_map.set_named_location(name, Pose(1))
    before = neural_map.make_snapshot()
    neural_map.begin_transaction()
    for pose in (Pose(0.6), Pose(12)):  # the second needs a new submap
        observe_wall(neural_map, robot, pose, 1.0)
    neural_map.hazards.add_mark(Pose(0.5), 0.2)
    neural_map.remove_named_location("forgotten")
    for name in ("moved", "new"):
        neural_map.set_named_location(name, Pose(12))
    saved = make_map(robot)
    saved.restore_snapshot(neural_map.make_snapshot())
    assert saved.get_named_location("new") == pytest.approx(Pose(12))
    neural_map.roll_back_transaction(keep_names)
    assert {name: pose.x for name, pose in neural_map.named_locations.items()} == pytest.approx(expected)
    for restored in (saved, neural_map):
        for section in ("grid", "places", "hazards"):
            torch.testing.assert_close(restored.make_snapshot()[section], before[section], rtol=0, atol=0)
        assert classify_cell(restored, robot, Pose(), 1.0) == "occupied"


def test_return_path_skips_keyframes_from_before_a_restart(robot):
    neural_map = make_map(robot)
    for x in (0, 1, 2, 8, 9):
        observe_wall(neural_map, robot, Pose(x), 1.0, frame_count=1)
        if x == 2:
            neural_map.reset_precedence()
    assert [pose.x for pose in neural_map.get_return_path()] == pytest.approx([9, 8, 0], abs=1e-4)


def test_path_loop_is_removed_unless_a_wall_separates_its_passes():
    path = [Pose(x / 2, 0.6) for x in range(7)] + [Pose(x / 2, 0) for x in range(6, -3, -1)]
    grid = OccupancyGridMap()
    grid.write_patch(np.zeros((100, 140, 2), np.uint8), Pose(-2, -2))
    assert max(pose.x for pose in remove_path_loops(path, grid)) == 0
    grid.write_patch(np.full((2, 95, 2), (255, 0), np.uint8), Pose(-2, 0.25))
    shortened_path = remove_path_loops(path, grid)
    assert max(pose.x for pose in shortened_path) >= 2.5
    assert shortened_path[-1] == path[-1]


def test_named_location_survives_row_reuse_correction_and_restore(robot):
    neural_map = make_map(robot, row_count=8)
    restored_map = make_map(robot, row_count=8)
    for x in range(30):
        observe_wall(neural_map, robot, Pose(x), 1.0, frame_count=1)
        if x == 6:
            neural_map.set_named_location("Küche", Pose(x, 0.5, 1.0))
    assert 6 not in [round(pose.x) for pose in neural_map.get_return_path()]
    assert neural_map.get_named_location("küche") == pytest.approx(Pose(6, 0.5, 1.0))
    shift = Pose(0.3, -0.2, 0.1)
    neural_map.apply_correction(TrajectoryCorrection(np.array([1]), np.array([shift])))
    restored_map.restore_snapshot(neural_map.make_snapshot())
    assert restored_map.get_named_location("küche") == pytest.approx(shift.compose(Pose(6, 0.5, 1.0)))


@pytest.mark.parametrize("seed", range(4))
def test_correction_moves_each_wall_with_its_frame_and_leaves_no_hole(robot, seed):
    neural_map = make_map(robot)
    second_pose = Pose(0, 1, 1.57)
    transform = Pose(*np.random.default_rng(seed).uniform((-0.5, 0.4, -0.2), (0.5, 0.8, 0.2)))
    observe_wall(neural_map, robot, Pose(), 1.0)
    first_frame = neural_map.grid.frame_count + 1
    observe_wall(neural_map, robot, second_pose, 1.0)
    neural_map.make_snapshot()
    neural_map.apply_correction(TrajectoryCorrection(np.array([first_frame]), np.array([transform])))
    neural_map.restore_snapshot(neural_map.make_snapshot())
    for pose in (Pose(), transform.compose(second_pose)):
        assert {classify_cell(neural_map, robot, pose, depth) for depth in np.arange(0.5, 0.85, 0.02)} == {"free"}
        assert classify_cell(neural_map, robot, pose, 1.06) == "occupied"
    assert classify_cell(neural_map, robot, second_pose, 1.05) != "occupied"
    assert np.array(neural_map.get_return_path()) == pytest.approx(
        np.array([transform.compose(second_pose), Pose()]), abs=1e-5
    )


def test_name_limit_rejects_a_new_name_but_allows_moving_an_existing_one(robot):
    neural_map = make_map(robot)
    observe_wall(neural_map, robot, Pose(), 1.0, frame_count=1)
    for index in range(MAX_NAME_COUNT):
        neural_map.set_named_location(str(index), Pose())
    with pytest.raises(UserError, match="forget one first"):
        neural_map.set_named_location("one more", Pose())
    neural_map.set_named_location("7", Pose(1))
    neural_map.remove_named_location("8")
    neural_map.set_named_location("one more", Pose(2))
    locations = neural_map.named_locations
    assert (locations["7"].x, locations["one more"].x, "8" in locations) == (1, 2, False)
