"""Real Gazebo, the bridge and the real node. Where Gazebo is missing these fail; they never skip."""

import json

import pytest
import yaml

from memory_nav.cli.main import main
from memory_nav.core.assets import CONFIG_DIRECTORY
from memory_nav.core.geometry import Pose
from memory_nav.navigation.config import NavigatorConfig
from memory_nav.sim import seeds

pytestmark = pytest.mark.gazebo


def test_robot_reaches_goal_and_collision_is_detected(tmp_path):
    from memory_nav.harness.gazebo.session import GazeboWorld
    from memory_nav.harness.gazebo.suite import check_contact_detection

    world = GazeboWorld("maze", NavigatorConfig())
    goal = world.ground_truth.sample_goal(seeds.make_generator("validation", 9), Pose(), 4, 6)
    with world.open_run(Pose(), tmp_path) as run:
        assert run.go_to(goal, is_unknown_maze=True).outcome == "arrived"
        topics = {name for name, _ in run.client.node.get_topic_names_and_types()}
        assert "/camera/camera_info" in topics
        assert not topics & {"/ground_truth", "/contacts"}
        assert check_contact_detection(world, run, Pose())


def test_recorded_tour_has_scans_that_match_camera_ranges(tmp_path):
    from memory_nav.harness.gazebo.session import GazeboWorld
    from memory_nav.harness.gazebo_tour import record_tour

    assert record_tour(GazeboWorld("maze", NavigatorConfig(), has_lidar=True), tmp_path / "bag", 15, 0, tmp_path)
    assert main(["replay", str(tmp_path / "bag"), "--out", str(tmp_path)]) == 0
    scan = json.loads((tmp_path / "metrics.json").read_text())["scan"]
    assert scan["frames"] > 50
    assert scan["median_range_error"] < 0.08


def test_builtin_bridge_converts_every_topic_except_tf():
    from memory_nav.harness.gazebo.bridge import CONVERTERS

    bridges = yaml.safe_load((CONFIG_DIRECTORY / "bridge.yaml").read_text())
    unsupported_topics = [
        bridge["ros_topic_name"]
        for bridge in bridges
        if (bridge["ros_type_name"], bridge["gz_type_name"], bridge["direction"]) not in CONVERTERS
    ]
    assert unsupported_topics == ["/tf"]
