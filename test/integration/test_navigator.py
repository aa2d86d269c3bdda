import math

import cv2
import numpy as np
import pytest
import torch
from scenes import START, make_divided_room, make_episode, make_room, make_simulation, make_textured_episode

from memory_nav.core.camera import BOUNDARY_BIN_COUNT, COLUMN_COUNT, Intrinsics
from memory_nav.core.geometry import STOP, Pose
from memory_nav.core.sensor_data import CameraFrame
from memory_nav.core.status import State
from memory_nav.evaluation.episode_runner import EpisodeRunner
from memory_nav.navigation.config import NavigatorConfig
from memory_nav.navigation.factory import create_navigator
from memory_nav.navigation.navigator import Navigator
from memory_nav.perception.camera_monitor import BlankImageDetector, FrozenImageDetector
from memory_nav.perception.sensor_synchronizer import SensorSynchronizer


@pytest.fixture
def moving_episode():
    episode = make_episode(make_room(6, 2))
    episode.navigator.go_to(Pose(4))
    assert any(episode.step().linear > 0.2 for _ in range(100))
    return episode


def test_robot_is_stationary_without_goal():
    episode = make_episode(make_room(3, 3))
    assert {episode.step() for _ in range(10)} == {STOP}


def test_second_traversal_of_dead_end_is_shorter_with_map():
    start = Pose(1.0, 3.0)
    goal = Pose(8.7, 3.0)
    episode = make_episode(make_room(9.5, 6, (2, 1.9, 8, 2), (2, 4, 8, 4.1), (7.9, 2, 8, 4)), start)
    first_result = episode.go_to(goal)
    episode.navigator.return_home()
    return_result = episode.run_and_score(start)
    second_result = episode.go_to(goal)
    assert (first_result.outcome, return_result.outcome, second_result.outcome) == ("arrived",) * 3
    assert second_result.path_length < first_result.path_length - 1.5
    assert second_result.spl > 0.85


def test_robot_ends_at_goal_heading():
    episode = make_textured_episode(make_room(4, 2))
    episode.navigator.go_to(Pose(1.5, 0, 2.0), face_goal=True)
    assert episode.run_and_score(Pose(2.5, 1)).success
    assert episode.simulator.base.pose.yaw == pytest.approx(2.0, abs=0.2)


@pytest.mark.parametrize("goal", [Pose(5, 0), Pose(1.6, 0)], ids=["outside", "in the wall"])
def test_unreachable_goal_fails_with_reason_and_no_collision(goal):
    episode = make_episode(make_room(2, 2, (2, 0, 3.2, 2)))
    episode.navigator.go_to(goal)
    while episode.navigator.status.state.has_goal and episode.simulator.time < 300:
        episode.step()
    assert episode.navigator.status.state is State.FAILED
    assert episode.navigator.status.reason
    assert not episode.simulator.base.collided


def test_robot_turns_before_driving_to_goal_behind():
    episode = make_episode(make_room(4, 2), Pose(3, 1))
    episode.navigator.go_to(Pose(-2))
    while episode.simulator.base.path_length < 0.02 and episode.simulator.time < 20:
        episode.step()
    assert abs(episode.simulator.base.pose.yaw) > 2.2


@pytest.mark.parametrize(("goal", "cause"), [(Pose(math.nan), "must be finite"), (Pose(1e6), "100 m")])
def test_invalid_goal_preempts_active_goal_and_fails(moving_episode, goal, cause):
    moving_episode.navigator.go_to(goal)
    assert moving_episode.step() == STOP
    assert moving_episode.navigator.status.state is State.FAILED
    assert cause in moving_episode.navigator.status.reason


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("no images", "images are stale"),
        ("no odometry", "odometry is stale"),
        ("nan", "not finite"),
        ("black", "black"),
        ("late", "before"),
    ],
)
def test_input_fault_stops_robot_until_input_recovers(moving_episode, fault, cause):
    navigator = moving_episode.navigator
    simulator = moving_episode.simulator
    for _ in range(5):
        now = simulator.time
        if fault != "no odometry":
            navigator.add_odometry(now, now, Pose(math.nan) if fault == "nan" else simulator.base.odometry)
        if fault != "no images":
            navigator.add_frame(
                CameraFrame(
                    now - 10 * (fault == "late"), simulator.capture() * (fault != "black"), simulator.camera.intrinsics
                )
            )
        command = navigator.step(now).command
        simulator.step(command)
    assert command == STOP
    assert navigator.status.state is State.STOPPED
    assert cause in navigator.status.reason
    assert any(moving_episode.step() != STOP for _ in range(4))


def make_covered_capture(rng, brightness):
    """A capture function for a camera under a hand or a cloth, or at full gain in the dark."""
    shading = cv2.resize(rng.uniform(0.4, 1, (3, 3, 1)) * (1, 0.5, 0.4), (320, 240), interpolation=cv2.INTER_CUBIC)
    return lambda: (brightness * shading + rng.normal(0, 5, shading.shape)).clip(0, 255).astype(np.uint8)


@pytest.mark.parametrize("fault", ["covered", "dark", "frozen"])
def test_camera_fault_stops_robot_and_leaves_map_unchanged(moving_episode, rng, fault):
    simulator = moving_episode.simulator
    occupancy = moving_episode.navigator.neural_map.grid.occupancy
    last_image = moving_episode.simulator.capture()
    simulator.capture = (
        (lambda: last_image) if fault == "frozen" else make_covered_capture(rng, 25 if fault == "dark" else 200)
    )
    moving_episode.step()
    expected_cells = occupancy.cells.copy()
    commands = [moving_episode.step() for _ in range(30)]
    assert set(commands[2:]) == {STOP}
    assert fault in moving_episode.navigator.status.reason
    np.testing.assert_array_equal(occupancy.cells, expected_cells)
    del simulator.capture
    assert any(moving_episode.step() != STOP for _ in range(4))


@pytest.mark.parametrize("late_frame_count", [1, 3])
def test_stationary_noiseless_camera_is_not_frozen_after_late_odometry(moving_episode, late_frame_count):
    """A frame that is newer than the odometry gets an extrapolated pose."""
    simulator = moving_episode.simulator
    navigator = moving_episode.navigator
    pose = simulator.base.odometry
    image = simulator.capture()
    navigator.add_odometry(simulator.time, simulator.time, pose)
    for index in range(1, 10):
        now = simulator.time + 0.1 * index
        if index > late_frame_count:
            for odometry_index in range(1, index + 1) if index == late_frame_count + 1 else [index]:
                navigator.add_odometry(now, simulator.time + 0.1 * odometry_index, pose)
        navigator.add_frame(CameraFrame(now, image, simulator.camera.intrinsics))
        command = navigator.step(now).command
    assert navigator.get_input_fault(now) == ""
    assert command != STOP


@pytest.mark.parametrize("row", range(120, 125))
def test_uniform_image_with_one_changing_row_is_not_frozen(row):
    """Once stopped, a noiseless camera would never give the new image that clears the fault."""
    synchronizer = SensorSynchronizer(0.3)
    synchronizer.add_odometry(0, 0, Pose())
    detector = FrozenImageDetector(synchronizer)
    intrinsics = Intrinsics.from_fov(320, 240, 60)
    for index in range(5):
        image = np.full((240, 320, 3), 255, np.uint8)
        image[row, : 10 * index] = 100
        assert not detector.is_repeated(CameraFrame(0.1 * index, image, intrinsics), Pose(0.01 * index))
    assert detector.is_repeated(CameraFrame(0.6, image.copy(), intrinsics), Pose(0.06))
    assert "frozen" in detector.fault


@pytest.mark.parametrize(("gray_level", "is_covered"), [(150, False), (110, True)])
def test_pale_wall_filling_view_is_not_covered_lens(gray_level, is_covered):
    corner_image = np.full((64, 128, 3), 150, np.uint8)
    corner_image[:, :20] = 60
    far_logits, close_logits = torch.zeros(2, BOUNDARY_BIN_COUNT, COLUMN_COUNT)
    far_logits[10] = close_logits[-1] = 20
    detector = BlankImageDetector()
    detector.update(corner_image, far_logits, Pose())
    detector.update(np.full_like(corner_image, gray_level), close_logits, Pose(yaw=0.2))
    assert detector.is_blank
    assert bool(detector.fault) == is_covered


def test_robot_never_drives_forward_with_lens_covered(rng):
    episode = make_episode(make_room(6, 2))
    episode.simulator.capture = make_covered_capture(rng, 120)
    episode.navigator.go_to(Pose(4))
    while "covered" not in episode.navigator.status.reason:
        assert episode.step().linear <= 0
        assert episode.simulator.time < 120


def test_odometry_jump_ends_goal(moving_episode):
    moving_episode.simulator.base.odometry = Pose(30, 30)
    assert moving_episode.step() == STOP
    assert "jumped" in moving_episode.navigator.status.reason


def test_synchronizer_accepts_ten_frames_per_second_with_their_poses():
    synchronizer = SensorSynchronizer(0.35)
    accepted = []
    for now in np.arange(90) / 30:
        synchronizer.add_odometry(now, now, Pose(0.2 * now))
        synchronizer.add_frame(CameraFrame(now - 0.05, None, None))
        accepted += filter(None, [synchronizer.pop_frame(now)])
    assert len(accepted) == 30
    assert synchronizer.skipped_frame_count == 59
    assert [pose.x for _, pose in accepted[1:]] == pytest.approx([0.2 * frame.stamp for frame, _ in accepted[1:]])


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")
def test_cuda_path_length_matches_cpu():
    cpu, cuda = (make_episode(make_divided_room(), device=device).go_to(Pose(4, 1)) for device in ("cpu", "cuda"))
    assert cuda.success
    assert cuda.path_length == pytest.approx(cpu.path_length, rel=0.1)


@pytest.mark.parametrize("start_task", [Navigator.explore, lambda navigator: navigator.go_to(Pose(3))])
def test_lens_covered_from_start_is_reported_and_robot_stays_near_start(start_task):
    episode = make_episode(make_divided_room())
    episode.simulator.capture = lambda: np.full((240, 320, 3), 90, np.uint8)
    start_task(episode.navigator)
    state, reason = episode.run(21)[0]
    assert state in (State.STOPPED, State.FAILED)
    assert "blank" in reason
    assert episode.simulator.base.pose.distance_to(START) < 0.11


@pytest.mark.parametrize("name", ["turtlebot4", "turtlebot4_lite"])
def test_high_camera_robot_leaves_wall_in_blind_zone_and_parks_at_another(name):
    simulator, ground_truth = make_simulation(make_room(3, 2), Pose(2.64, 1.0), name)
    episode = EpisodeRunner(simulator, ground_truth, create_navigator(NavigatorConfig(robot=name, device="cpu")))
    result = episode.go_to(Pose(0.36, 1.0))
    assert result.success
    assert result.duration < 25
