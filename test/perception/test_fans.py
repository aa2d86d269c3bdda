import math

import numpy as np
import pytest
import torch
from scenes import make_room

from memory_nav.core.camera import COLUMN_COUNT, Intrinsics, compute_column_tangents, make_camera_rotation
from memory_nav.core.geometry import Pose
from memory_nav.core.lens_view import LENS_BIN_COUNT, LENS_COLUMN_COUNT, LensView
from memory_nav.core.robot_profile import CameraMount
from memory_nav.perception.fans import FanProjector
from memory_nav.perception.floor_boundary import compute_boundary_depths
from memory_nav.sim import raycast
from memory_nav.sim.scene.primitive import make_primitive_table
from memory_nav.training.boundary_loss import make_target
from memory_nav.training.datasets.boundary_labels import BoundaryLabeler


def make_projector(fov_degrees, pitch_degrees=0.0):
    lens_view = LensView(Intrinsics.from_fov(320, 240, fov_degrees), pitch_degrees)
    return lens_view, FanProjector(lens_view, pitch_degrees, torch.device("cpu"))


def test_true_lens_boundary_gives_true_depths_in_every_fan(rng):
    plan = make_room(4, 4)
    for _ in range(25):
        mount = CameraMount(0, rng.uniform(0.15, 0.3), rng.uniform(39, 120), rng.uniform(0, 20))
        lens_view, projector = make_projector(mount.fov_degrees, mount.pitch_degrees)
        pose = Pose(*rng.uniform(1.7, 2.3, 2), rng.uniform(0, math.tau))
        rotation = make_camera_rotation(math.radians(mount.pitch_degrees))
        bins = torch.tensor(
            BoundaryLabeler(plan, lens_view, mount).compute_bins(pose, rotation)[0], dtype=torch.float32
        )
        fans = projector(make_target(bins, LENS_BIN_COUNT).clamp(min=1e-9).log())
        for yaw, logits, is_visible in zip(projector.yaws, fans, projector.visible_columns.numpy(), strict=True):
            expected = raycast.cast_rays(
                make_primitive_table(plan.primitives),
                *pose.compose(Pose(yaw=yaw)),
                compute_column_tangents(COLUMN_COUNT),
            )
            actual = compute_boundary_depths(logits, mount.height / projector.slope_scale)
            np.testing.assert_allclose(actual[is_visible], expected[is_visible], rtol=0.15)


@pytest.mark.parametrize("fov_degrees", [39, 62, 90, 120])
def test_fans_cover_the_whole_lens(fov_degrees):
    _, projector = make_projector(fov_degrees)
    bearings = np.degrees(np.array(projector.yaws)[:, None] - np.arctan(compute_column_tangents(COLUMN_COUNT)))
    assert np.ptp(bearings[projector.visible_columns.numpy()]) == pytest.approx(fov_degrees, abs=3)


@pytest.mark.parametrize("fov_degrees", [39, 62])
def test_obstacle_in_any_one_lens_column_reaches_the_fan(fov_degrees):
    _, projector = make_projector(fov_degrees)
    for column in range(2, LENS_COLUMN_COUNT - 2):
        bins = torch.full((LENS_COLUMN_COUNT,), 120.0).index_fill(0, torch.tensor(column), 240)
        probabilities = projector(make_target(bins, LENS_BIN_COUNT).clamp(min=1e-9).log())[0].exp()
        assert probabilities.sum(0).numpy() == pytest.approx(1, abs=1e-3)
        assert probabilities[80:].sum(0).max() > 0.99


@pytest.mark.parametrize(("distortion", "fisheye"), [((-0.2, 0.04, 0, 0, 0), False), ((0.02, 0.01, 0, 0), True)])
def test_lens_view_undistorts(distortion, fisheye):
    intrinsics = Intrinsics(640, 480, 400, 400, 330, 235, distortion, fisheye)
    lens_view = LensView(intrinsics, 0)
    ray = np.array([[0.7, 0.4, 1.0]])
    x, y = intrinsics.project(ray)[0].round().astype(int)
    image = np.zeros((480, 640, 3), np.uint8)
    image[y - 1 : y + 2, x - 1 : x + 2] = 255
    view = lens_view(image)[..., 0]
    np.testing.assert_allclose(
        np.unravel_index(view.argmax(), view.shape)[::-1], lens_view.pinhole.project(ray)[0], atol=1
    )
