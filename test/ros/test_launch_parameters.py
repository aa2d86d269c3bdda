import numpy as np
import pytest

from memory_nav.control.collision_monitor import CollisionMonitor
from memory_nav.control.footprint_checker import FootprintCollisionChecker
from memory_nav.control.laser_scan_source import LaserScanSource
from memory_nav.core.assets import CONFIG_DIRECTORY
from memory_nav.core.errors import UserError
from memory_nav.core.geometry import Pose, Velocity
from memory_nav.core.robot_profile import load_profile
from memory_nav.ros.launch_parameters import resolve_launch_parameters

NO_MEMORY_FILE = {"memory_file": "none"}


def test_each_namespace_has_its_own_memory_file(monkeypatch):
    monkeypatch.setenv("ROS_HOME", "/ros")
    files = [resolve_launch_parameters({"namespace": name}).parameters["memory_file"] for name in ("", "/left")]
    assert files == ["/ros/memory_nav/memory.safetensors", "/ros/memory_nav/left/memory.safetensors"]


def test_turtlebot4_profile_sets_remappings_and_lidar_check():
    _, parameters, remappings = resolve_launch_parameters(
        {"robot": "turtlebot4", "cmd_vel": "cmd_vel_nav", "device": "", **NO_MEMORY_FILE}
    )
    assert parameters == {"robot": "turtlebot4", "lidar_check": True}
    assert (
        dict(remappings).items()
        >= {
            "camera/image_raw": "oakd/rgb/preview/image_raw",
            "cmd_vel": "cmd_vel_nav",
            "/tf_static": "tf_static",
        }.items()
    )


def test_profile_without_lidar_or_topics_uses_defaults(tmp_path):
    path = tmp_path / "mine.yaml"
    path.write_text((CONFIG_DIRECTORY / "robots/waffle_pi.yaml").read_text().split("\nlidar:")[0])
    resolved = resolve_launch_parameters({"robot": str(path)})
    assert not resolved.parameters["lidar_check"]
    assert all(old == new for old, new in resolved.remappings)
    with pytest.raises(UserError, match="no lidar"):
        LaserScanSource(resolved.robot)


@pytest.mark.parametrize("path", sorted(CONFIG_DIRECTORY.glob("robots/*.yaml")), ids=lambda path: path.stem)
def test_unvalidated_keys_match_the_validated_profile(path):
    raw_profile, parameters, remappings = resolve_launch_parameters({"robot": path.stem})
    robot = load_profile(path.stem)
    assert vars(raw_profile.camera) == {"height": robot.camera.height, "pitch_degrees": robot.camera.pitch_degrees}
    assert parameters["lidar_check"] == (robot.lidar is not None)
    assert [new for _, new in remappings[:-1]] == list(vars(robot.topics).values())


@pytest.mark.parametrize("text", ["", "[1]", "{camera: 1, topics: [odom]}", "topics: {odometry: odom}"])
def test_invalid_profile_is_passed_to_the_node_for_validation(tmp_path, text):
    (path := tmp_path / "robot.yaml").write_text(text)
    parameters = resolve_launch_parameters({"robot": str(path)}).parameters
    with pytest.raises(UserError, match=r"robot\.yaml: "):
        load_profile(parameters["robot"])


def test_invalid_cmd_vel_argument_is_rejected():
    with pytest.raises(UserError, match="cmd_vel is 'a b', which is not a ROS topic name"):
        resolve_launch_parameters({"cmd_vel": "a b"})


@pytest.mark.parametrize("section", ["memory_nav:", "/**:", "/a/memory_nav:", "a:\n memory_nav:"])
def test_params_file_applies_in_a_namespace_and_arguments_override_it(tmp_path, section):
    path = tmp_path / "params.yaml"
    path.write_text(f"{section}\n  ros__parameters: {{robot: burger, device: cuda, lidar_check: false}}")
    _, parameters, _ = resolve_launch_parameters(
        {"params_file": str(path), "namespace": "a", "device": "cpu", **NO_MEMORY_FILE}
    )
    assert parameters == {"robot": "burger", "device": "cpu", "lidar_check": False}


def test_parameter_without_value_is_rejected_by_name(tmp_path):
    path = tmp_path / "params.yaml"
    path.write_text("memory_nav:\n  ros__parameters:\n    device:\n")
    with pytest.raises(UserError, match="no value after device"):
        resolve_launch_parameters({"params_file": str(path)})


def test_params_file_for_another_node_is_rejected(tmp_path):
    path = tmp_path / "params.yaml"
    path.write_text((CONFIG_DIRECTORY / "params.yaml").read_text().replace("memory_nav:", "memorynav:"))
    with pytest.raises(UserError, match="needs 'memory_nav:'"):
        resolve_launch_parameters({"params_file": str(path)})


@pytest.mark.parametrize(
    ("scan_range", "is_allowed"), [(0.27, False), (-np.inf, False), (0.6, True), (np.nan, True), (0, True)]
)
def test_laser_source_applies_the_turtlebot4_lidar_yaw(scan_range, is_allowed):
    robot = load_profile("turtlebot4")
    source = LaserScanSource(robot)
    pose = Pose(3, 4, 1)
    source.add_scan(0.0, pose, np.array([-np.pi / 2, 0]), np.array([scan_range, 5]), 0.25)
    monitor = CollisionMonitor(robot.limits, laser_source=source)
    empty_map = FootprintCollisionChecker(robot.outline, np.empty((0, 2)))
    assert (monitor.check(Velocity(0.3), empty_map, pose)[0] == Velocity(0.3)) == is_allowed
    assert monitor.check(Velocity(-0.1), empty_map, pose) == (Velocity(-0.1), "")
    assert (source.get_input_fault(0.1), source.get_input_fault(1.0)) == ("", "scans are stale")
