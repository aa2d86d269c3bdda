"""A bare floor before a bare wall resembles a covered lens."""

import numpy as np
import pytest
from fault_injection import make_occlusion_filter
from scenes import make_furnished_rooms, make_simulation

from memory_nav.core.camera import COLUMN_COUNT
from memory_nav.core.geometry import Pose, Velocity
from memory_nav.perception.config import OcclusionConfig, VisualOdometryConfig
from memory_nav.perception.feature_tracker import detect_features
from memory_nav.perception.occlusion_detector import OCCLUSION_REASON, OcclusionDetector
from memory_nav.perception.visual_odometry import VisualFrame


@pytest.fixture
def simulator():
    return make_simulation(make_furnished_rooms())[0]


def drive_arc(simulator, pose, velocity, image_filter=lambda image: image):
    """Returns the detector after 2 s. The robot turns in place while a cover is suspected, as the executor does."""
    mount = simulator.camera.mount
    detector = OcclusionDetector(mount.forward, OcclusionConfig())
    for index in range(20):
        simulator.base.pose = pose = pose.integrate_velocity(
            Velocity(0, 1.3) if detector.is_suspected else velocity, 0.1
        )
        image = detect_features(
            image_filter(simulator.capture()), simulator.camera.intrinsics, 0, VisualOdometryConfig()
        )
        if detector.update(VisualFrame(0.1 * index, pose, image, np.ones(COLUMN_COUNT), mount.height)):
            break
    return detector


@pytest.mark.parametrize(("start", "turn_rate"), [(Pose(3.6, 1.63, 1.16), 0.06), (Pose(3.6, 1.67, 1.13), 0.09)])
def test_corner_whose_base_barely_moves_is_cleared_by_a_turn(simulator, start, turn_rate):
    detector = drive_arc(simulator, start, Velocity(0.26, turn_rate))
    assert simulator.base.pose.yaw > start.yaw + 2 * turn_rate + 0.05, "a cover was suspected"
    assert (detector.fault, detector.is_suspected) == ("", False)


@pytest.mark.parametrize("turn_rate", [-1.3, -0.7, 0.7, 1.3])
def test_wall_base_that_pivots_in_a_turn_is_not_a_cover(simulator, turn_rate):
    for yaw in (0.0, 0.8, 1.6):
        assert drive_arc(simulator, Pose(3.5, 1.6, yaw), Velocity(0.15, turn_rate)).fault == ""


def test_cover_is_detected_on_such_an_arc(simulator, rng):
    image_filter = make_occlusion_filter(120, rng, 0.6, 1)
    assert drive_arc(simulator, Pose(3.45, 1.45, 1.0), Velocity(0.26, 0.1), image_filter).fault == OCCLUSION_REASON
