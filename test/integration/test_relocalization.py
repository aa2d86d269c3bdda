"""Relocalization, kidnap detection and image goals in a small furnished home."""

import copy
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from fault_injection import get_position_error, step_until
from safetensors.torch import load_file
from scenes import CUPBOARD_VIEW_POSE, FAR_SIDE, START, make_episode, make_furnished_rooms, make_room

from memory_nav.core.errors import UserError
from memory_nav.core.geometry import STOP, Pose
from memory_nav.core.status import State
from memory_nav.evaluation.episode_runner import EpisodeRunner
from memory_nav.evaluation.suites.image_goal import capture_goal_image
from memory_nav.localization.config import ImageGoalConfig
from memory_nav.localization.image_goal import (
    AMBIGUOUS_MATCH_REASON,
    NO_MATCH_REASON,
    ImageGoalCandidate,
    select_candidate,
)
from memory_nav.localization.slam import NOT_LOCALIZED_REASON
from memory_nav.navigation.config import NavigatorConfig
from memory_nav.navigation.factory import create_navigator
from memory_nav.navigation.map_autosaver import MapAutosaver
from memory_nav.navigation.tasks import LOCATED_REASON, NOT_FOUND_REASON, NOT_LOCATED_REASON


@pytest.fixture(scope="module")
def saved_map(tmp_path_factory):
    """The episode that built the map, and the path of its memory file."""
    episode = make_episode(make_furnished_rooms())
    path = tmp_path_factory.mktemp("relocalization") / "memory"
    assert episode.go_to(FAR_SIDE).success
    episode.navigator.name_current_location("far side")
    assert episode.go_to(START).success
    serializer = episode.navigator._map_serializer
    serializer.save(serializer.make_snapshot(episode.navigator.neural_map), path)
    return episode, path


def restart_navigator(path, simulator, ground_truth):
    navigator = create_navigator(NavigatorConfig(device="cpu"))
    navigator.start_relocalization(navigator.load_map(path))
    return EpisodeRunner(simulator, ground_truth, navigator)


@pytest.fixture
def restarted_episode(saved_map, rng):
    original, path = saved_map
    simulator = original.simulator.restart_with_new_lighting(Pose(1.3, 2.4, -2.0), rng)
    return restart_navigator(path, simulator, original.ground_truth)


@pytest.fixture
def localized_episode(saved_map):
    original, path = saved_map
    episode = restart_navigator(path, copy.deepcopy(original.simulator), original.ground_truth)
    episode.navigator.set_map(episode.navigator.persistent_map)
    episode.step()
    return episode


def test_restarted_robot_rejects_map_goals_until_it_has_relocalized(restarted_episode):
    navigator = restarted_episode.navigator
    assert {restarted_episode.step() for _ in range(5)} == {STOP}
    for request_map_goal in (navigator.return_home, lambda: navigator.go_to_name("far side")):
        request_map_goal()
        assert (restarted_episode.step(), navigator.status) == (STOP, (State.FAILED, NOT_LOCALIZED_REASON))
    navigator.locate()
    assert restarted_episode.run(120)[0] == (State.ARRIVED, LOCATED_REASON)
    navigator.go_to_name("far side")
    assert restarted_episode.run_and_score(FAR_SIDE).success
    navigator.return_home()
    assert restarted_episode.run_and_score(START).success


def test_odom_goal_stays_fixed_when_the_robot_relocalizes_en_route(restarted_episode):
    assert restarted_episode.go_to(FAR_SIDE).success
    assert not restarted_episode.navigator.is_lost


def test_named_location_survives_an_odometry_reset(localized_episode):
    localized_episode.simulator.base.odometry = Pose(40, -7, 2)
    localized_episode.step()
    assert localized_episode.navigator.is_lost
    localized_episode.navigator.locate()
    assert localized_episode.run(120)[0] == (State.ARRIVED, LOCATED_REASON)
    localized_episode.navigator.go_to_name("far side")
    assert localized_episode.run_and_score(FAR_SIDE).success


def test_relocalization_fails_in_another_building(saved_map):
    other = make_episode(make_room(4, 3, (2.2, 1.8, 2.8, 3)))  # in the same colors
    episode = restart_navigator(saved_map[1], other.simulator, other.ground_truth)
    episode.navigator.locate()
    assert episode.run(200)[0] == (State.FAILED, NOT_LOCATED_REASON)
    assert list(episode.navigator.persistent_map.named_locations) == ["far side"]


def test_initial_pose_locates_at_once_and_is_committed_only_after_driving(restarted_episode):
    navigator = restarted_episode.navigator
    restarted_episode.step()
    with pytest.raises(UserError, match="from anywhere that the robot has been"):
        navigator.set_map_pose(Pose(30))
    navigator.set_map_pose(START.between(restarted_episode.simulator.base.pose).compose(Pose(0.15, -0.1, 0.08)))
    assert not navigator.is_lost
    assert navigator.neural_map.has_transaction
    navigator.go_to_name("far side")
    assert restarted_episode.run_and_score(FAR_SIDE).success
    assert not navigator.neural_map.has_transaction


def test_wrong_fix_is_taken_back_and_never_reaches_the_file(saved_map, restarted_episode, tmp_path):
    navigator = restarted_episode.navigator
    path = Path(shutil.copy(saved_map[1], tmp_path))
    autosaver = MapAutosaver(navigator, path, pytest.fail)
    expected = load_file(path)
    restarted_episode.step()
    navigator.set_map_pose(START.between(Pose(3.6, 2.6, 0.5)))
    restarted_episode.step()
    navigator.name_current_location("misplaced")
    navigator.explore()
    for _ in range(2):  # while the fix stands, and after it is taken back
        for _ in range(5):
            restarted_episode.step()
        autosaver.save_now()
        saved = load_file(path)
        assert ("names/misplaced" in saved) == navigator.persistent_map.has_transaction
        assert all(torch.equal(saved[key], value) for key, value in expected.items())
        step_until(restarted_episode, lambda: navigator.is_lost, 30)
    assert navigator.status.state is State.FAILED
    assert saved.keys() == expected.keys()
    autosaver.close()
    navigator.locate()
    assert restarted_episode.run(120)[0] == (State.ARRIVED, LOCATED_REASON)
    assert get_position_error(restarted_episode, START) < 0.2


@pytest.mark.parametrize("offset", [Pose(), Pose(0.3, 0, 0.6)], ids=["unmoved", "moved"])
def test_robot_switched_on_where_it_stopped_is_located_without_moving(localized_episode, tmp_path, rng, offset):
    simulator = localized_episode.simulator
    assert localized_episode.go_to(Pose(1.3, 1.6)).success
    step_idle(localized_episode, 15)
    localized_episode.navigator.save_map(path := tmp_path / "memory")
    simulator = simulator.restart_with_new_lighting(simulator.base.pose.compose(offset), rng)
    episode = EpisodeRunner(simulator, localized_episode.ground_truth, create_navigator(NavigatorConfig(device="cpu")))
    autosaver = MapAutosaver(episode.navigator, path, pytest.fail)
    step_idle(episode, 3)
    autosaver.close()
    assert episode.navigator.is_lost == any(offset)
    assert any(offset) or get_position_error(episode, START) < 0.15


def test_image_goal_is_reached_with_the_heading_of_the_image(localized_episode, rng):
    localized_episode.navigator.go_to_image(capture_goal_image(localized_episode.simulator, CUPBOARD_VIEW_POSE, rng))
    result = localized_episode.run_and_score(CUPBOARD_VIEW_POSE)
    assert (result.reported_arrival, result.collided) == (True, False)
    assert not localized_episode.simulator.base.pose.is_apart_from(CUPBOARD_VIEW_POSE, 0.6, math.radians(20))


@pytest.mark.parametrize("content", ["noise", "black"])
def test_image_goal_without_a_match_is_rejected(localized_episode, rng, content):
    image = capture_goal_image(localized_episode.simulator, START, rng)
    image.rgb[:] = rng.integers(0, 256, image.rgb.shape, np.uint8) * (content == "noise")
    localized_episode.navigator.go_to_image(image)
    assert (localized_episode.step(), localized_episode.navigator.status) == (STOP, (State.FAILED, NO_MATCH_REASON))


def test_similar_candidates_merge_when_near_and_are_ambiguous_when_distant():
    config = ImageGoalConfig()
    best = ImageGoalCandidate(Pose(0, 0, 1), row=0, score=2.2)
    merged = select_candidate([best, best._replace(camera_pose=Pose(1.4, 0, 1))], config)
    assert merged.camera_pose == pytest.approx((0.7, 0, 1))
    assert select_candidate([best, best._replace(camera_pose=Pose(5, 0, 1), score=-0.8)], config) == best
    with pytest.raises(UserError, match=AMBIGUOUS_MATCH_REASON):
        select_candidate([best, best._replace(camera_pose=Pose(5, 0, 1), score=2.1)], config)


def test_unmapped_image_goal_is_searched_for_only_on_request(rng):
    episode = make_episode(make_furnished_rooms())
    image = capture_goal_image(episode.simulator, CUPBOARD_VIEW_POSE, rng)
    episode.step()
    episode.navigator.go_to_image(image)
    assert episode.navigator.status == (State.FAILED, NO_MATCH_REASON)
    episode.navigator.go_to_image(image, search=True)
    assert episode.run(200)[0].state is State.ARRIVED
    assert episode.simulator.base.pose.distance_to(CUPBOARD_VIEW_POSE) < 1


def test_search_for_an_absent_image_goal_fails(rng):
    episode = make_episode(make_room(3, 3))
    image = capture_goal_image(make_episode(make_furnished_rooms()).simulator, CUPBOARD_VIEW_POSE, rng)
    episode.navigator.go_to_image(image, search=True)
    assert episode.run(200)[0] == (State.FAILED, NOT_FOUND_REASON)


def step_idle(episode, frame_count):
    assert {episode.step() for _ in range(frame_count)} == {STOP}


def test_kidnapped_robot_leaves_the_map_unchanged_and_relocalizes(localized_episode):
    navigator = localized_episode.navigator
    step_idle(localized_episode, 15)
    neural_map = navigator.neural_map
    old_cells = navigator.neural_map.grid.occupancy.cells.copy()
    localized_episode.simulator.base.pose = Pose(1.3, 2.4, -2.0)
    step_idle(localized_episode, 10)
    assert navigator.is_lost
    assert (neural_map.grid.occupancy.cells == old_cells).all()
    navigator.locate()
    assert localized_episode.run(120)[0] == (State.ARRIVED, LOCATED_REASON)
    navigator.go_to_name("far side")
    assert localized_episode.run_and_score(FAR_SIDE).success


def test_kidnapped_robot_that_is_put_back_is_localized_without_moving(localized_episode):
    base = localized_episode.simulator.base
    slam = localized_episode.navigator._slam
    step_idle(localized_episode, 15)
    parked_pose = base.pose
    base.pose = Pose(1.3, 2.4, -2.0)
    step_idle(localized_episode, 10)
    assert slam.is_lost
    base.pose = parked_pose
    step_idle(localized_episode, 2)
    localized_episode.navigator.go_to_name("far side")
    assert localized_episode.run_and_score(FAR_SIDE).success
