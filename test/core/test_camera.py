import math
from dataclasses import replace

import cv2
import numpy as np
import pytest
from scenes import make_room

from memory_nav.core.camera import Intrinsics, Rectifier, row_to_slope, slope_to_row
from memory_nav.core.geometry import Pose
from memory_nav.core.image_decoding import decode_raw
from memory_nav.core.robot_profile import CameraMount
from memory_nav.sim.camera import SimulatedCamera
from memory_nav.sim.rendering.appearance import sample_appearance
from memory_nav.sim.rendering.renderer import Renderer


def test_slope_to_row_inverts_row_to_slope():
    rows = np.linspace(0, 64, 50)
    assert slope_to_row(row_to_slope(rows)) == pytest.approx(rows)


@pytest.mark.parametrize(("size", "fov", "pitch"), [((640, 480), 62.2, 0), ((250, 250), 64, 5), ((1280, 720), 90, -3)])
def test_floor_line_is_rectified_to_the_same_row_for_each_camera(size, fov, pitch):
    camera = Intrinsics.from_fov(*size, fov)
    slope = 0.1
    line_row = camera.cy + camera.fy * math.tan(math.atan(slope) - math.radians(pitch))
    image = np.zeros((size[1], size[0], 3), np.uint8)
    image[:] = 255 * np.clip(line_row + 0.5 - np.arange(size[1]), 0, 1)[:, None, None]
    bright_rows = Rectifier(camera, pitch)(image)[..., 0].sum(0) / 255
    assert bright_rows == pytest.approx(float(slope_to_row(np.array(slope))), abs=0.2)


def test_rectifier_removes_distortion(rng):
    pinhole = Intrinsics.from_fov(320, 240, 75)
    distorted = replace(pinhole, distortion=(-0.25, 0.05, 0.002, -0.001, 0.0))
    image = cv2.resize(rng.integers(0, 256, (12, 16, 3), np.uint8), (320, 240), interpolation=cv2.INTER_CUBIC)
    pixels = np.indices((240, 320))[::-1].reshape(2, -1).T.astype(np.float32)
    source = cv2.undistortPoints(pixels[:, None], distorted.matrix, np.array(distorted.distortion), P=distorted.matrix)
    distorted_image = cv2.remap(image, source.reshape(240, 320, 2), None, cv2.INTER_LINEAR)
    expected = Rectifier(pinhole, 0)(image).astype(int)
    assert np.abs(Rectifier(distorted, 0)(distorted_image) - expected).mean() < 1.5
    assert np.abs(Rectifier(pinhole, 0)(distorted_image) - expected).mean() > 1.5


def test_rendered_floor_boundary_is_at_the_projected_row(rng):
    plan = make_room(3, 6)
    appearance = sample_appearance(plan, rng)
    appearance.textures[:] = 250
    appearance.textures[0] = 0
    camera = SimulatedCamera(CameraMount(0, 0.2, 62), rng).intrinsics
    column = Renderer(plan, appearance).render(Pose(2, 3), 0.2, camera)[120:, 160].sum(1, dtype=int)
    assert 120 + np.abs(np.diff(column)).argmax() == pytest.approx(camera.cy + camera.fy * 0.2 / 1.0, abs=1.5)


@pytest.mark.parametrize(
    ("encoding", "rows"),
    [
        ("rgb8", [[200, 100, 50]]),
        ("bgr8", [[50, 100, 200]]),
        ("rgba8", [[200, 100, 50, 255]]),
        ("bgra8", [[50, 100, 200, 255]]),
        ("yuv422", [[91, 123, 175, 123]]),
        ("yuv422_yuy2", [[123, 91, 123, 175]]),
        ("nv12", [[123]] * 48 + [[91, 175]] * 24),
        ("nv21", [[123]] * 48 + [[175, 91]] * 24),
        ("bayer_rggb8", [[200, 100], [100, 50]]),
        ("bayer_bggr8", [[50, 100], [100, 200]]),
        ("bayer_gbrg8", [[100, 50], [200, 100]]),
        ("bayer_grbg8", [[100, 200], [50, 100]]),
    ],
)
def test_each_encoding_with_padded_rows_decodes_to_the_same_color(encoding, rows):
    data = np.array([np.resize(rows[n % len(rows)], 264) for n in range(max(48, len(rows)))], np.uint8)
    rgb = decode_raw(data.tobytes(), encoding, 62, 48, 264)
    assert rgb.shape == (48, 62, 3)
    assert np.abs(rgb - np.array([200, 100, 50])).max() <= 2


@pytest.mark.parametrize(
    ("encoding", "width", "cause"), [("32FC1", 64, "32FC1"), ("rgb8", 640, "too few"), ("rgb8", 0, "limits")]
)
def test_invalid_image_error_names_the_cause(encoding, width, cause):
    with pytest.raises(ValueError, match=cause):
        decode_raw(bytes(64 * 48 * 3), encoding, width, 48, 3 * width)
