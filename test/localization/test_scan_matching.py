"""ICP alignment and overlap scoring."""

import numpy as np
import pytest
from scenes import make_divided_room, make_room, sample_pose

from memory_nav.core.camera import COLUMN_COUNT, compute_column_tangents
from memory_nav.core.geometry import Pose, compose_poses
from memory_nav.localization.config import ScanMatchingConfig
from memory_nav.localization.correlative_matching import search_alignment
from memory_nav.localization.scan_matching import DepthScans, align_scans, score_overlap
from memory_nav.sim import raycast
from memory_nav.sim.scene.primitive import make_primitive_table


def make_scans(floor_plan, *positions):
    """Scans in 12 directions from each of `positions`."""
    camera_poses = np.array([(x, y, yaw) for x, y in positions for yaw in np.arange(12) * np.pi / 6], float)
    primitives = make_primitive_table(floor_plan.primitives)
    depths = [raycast.cast_rays(primitives, *pose, compute_column_tangents(COLUMN_COUNT)) for pose in camera_poses]
    return DepthScans(camera_poses, np.array(depths), ScanMatchingConfig())


def test_compose_poses_matches_pose_compose(rng):
    parents, children = ([sample_pose(rng) for _ in range(20)] for _ in range(2))
    expected = [parent.compose(child) for parent, child in zip(parents, children, strict=True)]
    np.testing.assert_allclose(compose_poses(np.array(parents), np.array(children)), expected, atol=1e-9)


@pytest.mark.parametrize(("align", "max_offset", "max_angle"), [(align_scans, 0.3, 0.12), (search_alignment, 0.9, 0.3)])
def test_alignment_converges_from_a_rough_guess_in_any_frame(rng, align, max_offset, max_angle):
    target = make_scans(make_divided_room(), (1, 1), (1.5, 3), (4, 2))
    source = make_scans(make_divided_room(), (1.4, 2))
    for _ in range(20):
        true_transform = sample_pose(rng)
        camera_pose = Pose(*source.camera_poses[-1])
        error = camera_pose.compose(
            Pose(*rng.uniform(-max_offset, max_offset, 2), rng.uniform(-max_angle, max_angle))
        ).compose(camera_pose.inverse())
        estimate, _ = align(
            source.transform(true_transform.inverse()), target, error.compose(true_transform), (0.5, 0.2)
        )
        assert not estimate.compose(true_transform.between(camera_pose)).is_apart_from(camera_pose, 0.02, 0.005)


def test_alignment_in_a_corridor_constrains_only_lateral_offset_and_yaw():
    corridor = make_room(40, 1.5)
    source = make_scans(corridor, (20, 0.7))
    target = make_scans(corridor, (19, 0.7), (21, 0.7))
    estimate, information = align_scans(source, target, Pose(0.3, 0.2), (0.5, 0.2))
    assert estimate == pytest.approx(Pose(0.3, 0, 0), abs=0.02)
    assert information[0, 0] < information[1, 1] / 100


def test_wall_in_only_one_scan_set_conflicts_in_both_directions():
    empty = make_scans(make_room(5, 4), (1, 1))
    divided = make_scans(make_divided_room(), (1.2, 1.1))
    inlier_length, conflict_length = score_overlap(divided, make_scans(make_divided_room(), (1, 1)))
    assert conflict_length < 0.02 * inlier_length
    for inlier_length, conflict_length in (score_overlap(empty, divided), score_overlap(divided, empty)):
        assert conflict_length > 0.11 * inlier_length
