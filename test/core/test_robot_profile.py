"""A stock TurtleBot4's cropped image and wrong CameraInfo, and the limit on a body's height."""

from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
import yaml
from scenes import START, make_room, make_simulation

from memory_nav.bags import messages
from memory_nav.bags.recording import ImageEvent, open_recording
from memory_nav.bags.writer import make_pose_fields, make_record, write_ros2_bag
from memory_nav.core.assets import CONFIG_DIRECTORY
from memory_nav.core.camera import Intrinsics
from memory_nav.core.errors import UserError
from memory_nav.core.geometry import Pose
from memory_nav.core.message_conversion import read_intrinsics
from memory_nav.core.robot_profile import load_profile

DEPTHAI = "rational_polynomial"


def read_camera_info(robot_name, reported, model):
    distortion = [0.01] * (8 if model == DEPTHAI else 5)
    info = SimpleNamespace(
        width=reported.width, height=reported.height, k=reported.matrix.ravel(), d=distortion, distortion_model=model
    )
    return read_intrinsics(info, np.zeros((reported.height, reported.width, 3)), load_profile(robot_name).camera)


@pytest.mark.parametrize("robot_name", ["turtlebot4", "turtlebot4_lite"])
@pytest.mark.parametrize("size", [(250, 250), (320, 240)], ids=str)
@pytest.mark.parametrize("sensor_focal", [1420, 1511, 1560])
def test_letterbox_camera_info_is_corrected_to_the_center_crop(robot_name, size, sensor_focal):
    def scale_sensor(scale):
        """A 1920x1080 calibration whose principal point is (20, -12) pixels off center."""
        cx, cy = (np.array(size) - 1) / 2 + scale * np.array([20, -12])
        return Intrinsics(*size, scale * sensor_focal, scale * sensor_focal, cx, cy)

    actual = read_camera_info(robot_name, scale_sensor(size[0] / 1920), DEPTHAI)
    assert actual.matrix == pytest.approx(scale_sensor(size[1] / 1080).matrix, abs=0.05)
    assert actual.distortion == (0.01,) * 8


@pytest.mark.parametrize(
    ("robot_name", "reported", "model"),
    [
        pytest.param("turtlebot4", Intrinsics.from_fov(320, 180, 65), DEPTHAI, id="uncropped preview"),
        pytest.param("turtlebot4", Intrinsics.from_fov(320, 240, 71.6), "plumb_bob", id="vendor simulation"),
        pytest.param("turtlebot4", Intrinsics.from_fov(250, 250, 39.3), DEPTHAI, id="fixed driver"),
        pytest.param("turtlebot4", Intrinsics.from_fov(320, 240, 51), DEPTHAI, id="fixed driver at 4:3"),
        pytest.param("turtlebot4", Intrinsics.from_fov(250, 250, 42), "plumb_bob", id="own calibration"),
        pytest.param("turtlebot4", Intrinsics(250, 250, 197, 350, 124.5, 124.5), DEPTHAI, id="squeezed preview"),
        pytest.param("turtlebot4", Intrinsics.from_fov(640, 480, 64), "plumb_bob", id="another camera"),
        pytest.param("waffle_pi", Intrinsics.from_fov(250, 250, 62.2), DEPTHAI, id="another robot"),
    ],
)
def test_correct_camera_info_is_unchanged(robot_name, reported, model):
    assert read_camera_info(robot_name, reported, model).matrix == pytest.approx(reported.matrix)


@pytest.mark.parametrize(("size", "expected_fx"), [((250, 250), 350), ((320, 180), 252)])
def test_profile_gives_the_crop_without_camera_info(size, expected_fx):
    intrinsics = read_intrinsics(None, np.zeros((*size[::-1], 3)), load_profile("turtlebot4").camera)
    assert intrinsics.fx == pytest.approx(expected_fx, abs=1)


def test_bag_of_a_stock_turtlebot4_has_the_simulators_true_intrinsics(tmp_path):
    simulator, _ = make_simulation(make_room(3, 2), START, "turtlebot4")
    true_intrinsics = simulator.camera.intrinsics
    size = {"width": 250, "height": 250}
    assert (true_intrinsics.height, true_intrinsics.fx) == (250, pytest.approx(350, abs=1))
    reported = replace(true_intrinsics, fx=196.8, fy=196.8)
    bag_records = [
        record
        for stamp in (0.1, 0.2, 0.3)
        for record in (
            make_record("/odom", messages.ODOMETRY, stamp, pose={"pose": make_pose_fields(Pose())}),
            make_record("/camera/camera_info", messages.CAMERA_INFO, stamp, **size, k=reported.matrix),
            make_record(
                "/camera/image_raw", messages.IMAGE, stamp, **size, encoding="rgb8", step=750, data=simulator.capture()
            ),
        )
    ]
    with open_recording(write_ros2_bag(bag_records, tmp_path / "bag"), {}, load_profile("turtlebot4")) as recording:
        frames = [event.decode_frame() for _, event in recording.iterate_events() if isinstance(event, ImageEvent)]
    assert frames[-1].intrinsics.matrix == pytest.approx(true_intrinsics.matrix, abs=0.5)


def write_profile(directory, body_height, camera_height):
    content = yaml.safe_load((CONFIG_DIRECTORY / "robots" / "waffle_pi.yaml").read_text())
    content["height"] = body_height
    content["camera"]["height"] = camera_height
    (directory / "robot.yaml").write_text(yaml.safe_dump(content))
    return str(directory / "robot.yaml")


@pytest.mark.parametrize(("body_height", "camera_height"), [(0.55, 0.5), (0.351, 0.22), (0.192, 0.1)])
def test_body_near_the_protected_height_loads(tmp_path, body_height, camera_height):
    assert load_profile(write_profile(tmp_path, body_height, camera_height)).height == body_height


def test_body_far_above_the_protected_height_is_rejected(tmp_path):
    with pytest.raises(UserError, match=r"robot\.yaml: height is 0\.6 m.* below 0\.170 m.*Mount the camera higher"):
        load_profile(write_profile(tmp_path, 0.6, 0.1))
