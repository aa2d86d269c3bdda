"""Images that arrive on time and are wrong: stalled, covered, flipped, late, miscalibrated or tilted."""

from dataclasses import replace

import pytest
from fault_injection import (
    filter_images,
    get_position_error,
    make_delay_filter,
    make_occlusion_filter,
    make_stall_filter,
    start_navigation,
    step_until,
    tilt_camera,
)
from scenes import START, make_divided_room, make_episode, make_room, make_textured_episode

from memory_nav.core.geometry import STOP, Pose
from memory_nav.core.sensor_data import CameraFrame
from memory_nav.core.status import State
from memory_nav.sim.scene.primitive import Material, make_box

FOR_EACH_APPEARANCE = pytest.mark.parametrize(
    "make_episode", [make_episode, make_textured_episode], ids=["bare", "textured"]
)


def assert_stops_with_reason(episode, phrase, timeout):
    step_until(episode, lambda: phrase in episode.navigator.status.reason, timeout)
    assert episode.navigator.status.state in (State.STOPPED, State.FAILED)
    assert {episode.step() for _ in range(20)} == {STOP}


def override_intrinsics(episode, intrinsics):
    add_frame = episode.navigator.add_frame
    episode.navigator.add_frame = lambda frame: add_frame(CameraFrame(frame.stamp, frame.rgb, intrinsics))


@FOR_EACH_APPEARANCE
@pytest.mark.parametrize("stall", ["noise", "clock overlay", "two buffers", "ten buffers", "noisy buffers"])
def test_stalled_stream_stops_within_a_second_and_stays_stopped(make_episode, stall, rng, request):
    episode = make_episode(make_room(7, 2))
    images = []
    stop_recording = filter_images(episode, lambda image: images.append(image) or image)
    start_navigation(episode, Pose(5), 0.6)
    stop_recording()
    filter_images(episode, make_stall_filter(stall, images, rng))
    if "nois" in stall and make_episode is not make_textured_episode:
        request.applymarker(pytest.mark.xfail(reason="at some points of a bare corridor, it takes up to 3.2 s"))
    step_until(episode, lambda: "frozen" in episode.navigator.status.reason, 0.95)
    commands = [episode.step() for _ in range(100)]
    assert (
        max(command.linear for command in commands) == 0
    )  # it may back up once, to distinguish a stall from wheel slip
    assert set(commands[-15:]) == {STOP}
    assert "frozen" in episode.navigator.status.reason


def test_stall_classified_as_slip_is_revoked_when_the_stream_resumes(rng):
    episode = start_navigation(make_textured_episode(make_room(7, 2)), Pose(3), 0.6)
    hazards = episode.navigator.neural_map.hazards
    resume_stream = filter_images(episode, make_stall_filter("noise", [episode.simulator.capture()], rng))
    step_until(episode, lambda: hazards.marks, 5)
    step_until(episode, lambda: "stuck" in episode.navigator.status.reason, 6)
    resume_stream()
    assert episode.run_and_score(Pose(4, 1)).success
    assert not hazards.marks
    assert get_position_error(episode, START) < 0.03


@FOR_EACH_APPEARANCE
@pytest.mark.parametrize(("gray_level", "top", "blur"), [(20, 0.5, 1), (150, 0.55, 12)])
def test_lower_lens_occlusion_is_reported_before_reaching_a_box(make_episode, rng, gray_level, top, blur):
    plan = make_room(7, 2)
    plan.primitives.append(make_box(2.08, 0.8, 2.4, 1.2, 0, 0.3, Material.FURNITURE))
    episode = make_episode(plan)
    remove_occlusion = filter_images(episode, make_occlusion_filter(gray_level, rng, top, blur))
    episode.navigator.go_to(Pose(4))
    assert_stops_with_reason(episode, "lens is covered", 8)
    assert episode.simulator.base.path_length < 0.4
    remove_occlusion()
    step_until(episode, lambda: episode.navigator.status.state is not State.STOPPED, 1)


@pytest.mark.parametrize("flip", [(-1, -1), (1, -1)], ids=["upside down", "mirrored"])
def test_flipped_image_is_reported(flip):
    episode = make_episode(make_divided_room())
    filter_images(episode, lambda image: image[:: flip[0], :: flip[1]].copy())
    episode.navigator.go_to(Pose(3))
    assert_stops_with_reason(episode, "upside down or mirrored", 20)


def test_delayed_images_with_fresh_stamps_are_reported():
    episode = make_episode(make_divided_room())
    filter_images(episode, make_delay_filter(10))
    for _ in range(12):
        episode.step()
    episode.navigator.go_to(Pose(3))
    assert_stops_with_reason(episode, "1.0 s older than their stamps", 20)


@pytest.mark.parametrize("scale", [0.5, 2, 4])
def test_camera_matrix_for_another_size_is_reported(scale):
    episode = make_episode(make_divided_room())
    intrinsics = episode.simulator.camera.intrinsics
    resized = intrinsics.resize(round(intrinsics.width * scale), round(intrinsics.height * scale))
    override_intrinsics(episode, replace(resized, width=intrinsics.width, height=intrinsics.height))
    episode.navigator.go_to(Pose(3))
    assert_stops_with_reason(episode, "CameraInfo is for another image size", 0.5)


@pytest.mark.parametrize("scale", [0.56, 1.8])
def test_wrong_focal_length_is_reported(scale):
    episode = make_textured_episode(make_divided_room(), seed=18)  # a checkered wall would mislead the flow
    intrinsics = episode.simulator.camera.intrinsics
    override_intrinsics(episode, replace(intrinsics, fx=intrinsics.fx * scale, fy=intrinsics.fy * scale))
    episode.navigator.go_to(Pose(-0.3, 2))
    assert_stops_with_reason(episode, "focal length", 20)


@FOR_EACH_APPEARANCE
@pytest.mark.parametrize(("pitch", "roll"), [(10, 0), (6, 0), (-5, 0), (-10, 0), (0, 8)])
def test_tilted_camera_is_reported_until_it_is_level(make_episode, pitch, roll):
    episode = make_episode(make_divided_room())
    tilt_camera(episode, pitch, roll)
    episode.navigator.go_to(Pose(3))
    assert_stops_with_reason(episode, "the camera is tilted", 20)
    tilt_camera(episode, 0)
    step_until(episode, lambda: "tilted" not in episode.navigator.status.reason, 1)


@pytest.mark.parametrize("distance", [0.6, 1.0])
def test_camera_tilted_while_driving_is_reported(distance):
    episode = start_navigation(make_textured_episode(make_divided_room()), Pose(3), distance)
    tilt_camera(episode, 8)
    assert_stops_with_reason(episode, "the camera is tilted", 20)
