import numpy as np
import pytest
import torch
from scenes import make_episode, make_room

from memory_nav.control.blind_zone_tracker import BlindZoneTracker
from memory_nav.core.camera import BOUNDARY_BIN_COUNT, COLUMN_COUNT
from memory_nav.core.geometry import Pose
from memory_nav.navigation.config import NavigatorConfig
from memory_nav.navigation.factory import create_navigator
from memory_nav.sim.scene.primitive import Material, Primitive

FAR_LOGITS = torch.zeros(BOUNDARY_BIN_COUNT, COLUMN_COUNT)
FAR_LOGITS[10] = 20
CLOSE_RIGHT_LOGITS = FAR_LOGITS.clone()
CLOSE_RIGHT_LOGITS[-1, 50:] = 40


@pytest.fixture
def neural_map():
    return create_navigator(NavigatorConfig(device="cpu")).neural_map


@pytest.fixture
def tracker(neural_map, robot):
    tracker = BlindZoneTracker(neural_map, robot)
    tracker.update(Pose(), CLOSE_RIGHT_LOGITS)
    return tracker


def feed_frames(tracker, camera_pose, logits):
    for _ in range(30):
        tracker.update(camera_pose, logits)
    return tracker.points


def test_clear_view_adds_no_points(neural_map, robot):
    tracker = BlindZoneTracker(neural_map, robot)
    tracker.update(Pose(), FAR_LOGITS)
    assert not len(tracker.points)


def test_close_obstacle_is_tracked_until_view_is_clear(tracker):
    x, y = tracker.points.T
    assert 0.1 < x.min() <= x.max() < 0.3
    assert y.max() < 0
    assert not len(feed_frames(tracker, Pose(), FAR_LOGITS))


def test_nearest_point_stays_fixed_as_robot_approaches(tracker):
    min_x = tracker.points[:, 0].min()
    assert feed_frames(tracker, Pose(0.05), CLOSE_RIGHT_LOGITS)[:, 0].min() == min_x


def test_detection_survives_turning_away_but_not_driving_away(tracker):
    assert len(feed_frames(tracker, Pose(yaw=0.8), FAR_LOGITS))
    assert not len(feed_frames(tracker, Pose(0, 1.2, 0.8), FAR_LOGITS))


def test_point_count_is_bounded_while_stationary(tracker):
    point_count = len(feed_frames(tracker, Pose(), CLOSE_RIGHT_LOGITS))
    assert len(feed_frames(tracker, Pose(), CLOSE_RIGHT_LOGITS)) == point_count


def test_apply_transform_moves_points_and_detections(tracker, neural_map):
    transform = Pose(3, -2, 1)
    points = feed_frames(tracker, Pose(yaw=0.8), FAR_LOGITS)
    tracker.apply_transform(neural_map, transform)
    np.testing.assert_allclose(
        feed_frames(tracker, transform.compose(Pose(yaw=0.8)), FAR_LOGITS), transform.to_parent(points)
    )
    assert not len(feed_frames(tracker, transform, FAR_LOGITS))


@pytest.mark.parametrize("lateral_offset", [-0.05, 0.0, 0.05])
def test_robot_avoids_chair_leg_added_in_blind_zone(lateral_offset):
    episode = make_episode(make_room(3.4, 2.4), Pose(0.6, 1.2))
    assert episode.go_to(Pose(1.4, 1.2)).success
    leg = Primitive(0.25, lateral_offset, 0, 0.014, 0.014, 0, 0.45, Material.FURNITURE)
    episode.simulator.set_dynamic_obstacles([leg.transform(episode.simulator.base.pose)])
    assert episode.go_to(Pose(2.7, 1.2)).success
