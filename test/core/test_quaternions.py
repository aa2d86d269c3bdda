import numpy as np
import pytest
from transforms3d.euler import euler2quat, quat2euler

from memory_nav.core.geometry import Pose


def test_yaw_of_tilted_unnormalized_quaternion_matches_transforms3d(rng):
    for wxyz in [np.zeros(4), *rng.normal(0, 2, (200, 4))]:
        assert Pose.from_quaternion(0, 0, tuple(wxyz)).yaw == pytest.approx(quat2euler(wxyz)[2])


def test_quaternion_of_yaw_matches_transforms3d(rng):
    for yaw in rng.uniform(-7, 7, 200):
        assert Pose(yaw=yaw).quaternion == pytest.approx(tuple(euler2quat(0, 0, yaw)))
