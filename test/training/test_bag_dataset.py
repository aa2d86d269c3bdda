import numpy as np
import pytest

from memory_nav.core.camera import COLUMN_COUNT, Intrinsics
from memory_nav.core.lens_view import LENS_COLUMN_COUNT, LensView
from memory_nav.core.robot_profile import CameraMount
from memory_nav.training.datasets.bag_dataset import BAG_SAMPLE_DTYPE, FloorGeometry, label_samples


def make_geometry(fov_degrees=62.0, pitch_degrees=0.0):
    lens_view = LensView(Intrinsics.from_fov(320, 240, fov_degrees), pitch_degrees)
    return FloorGeometry(lens_view, CameraMount(0, 0.2, fov_degrees, pitch_degrees))


def test_depths_survive_a_round_trip_through_bins(rng):
    for _ in range(10):
        geometry = make_geometry(rng.uniform(39, 120), rng.uniform(0, 15))
        depths = rng.uniform(1.01 * geometry.min_depth, 3, 20)
        np.testing.assert_allclose(geometry.to_depths(geometry.to_bins(depths)), depths, rtol=1e-6)


def test_columns_outside_the_fan_have_no_reference():
    columns = make_geometry(100).find_fan_columns(np.full(COLUMN_COUNT, 2.0))
    assert (columns[0], columns[LENS_COLUMN_COUNT // 2], columns[-1]) == (-1, COLUMN_COUNT // 2, -1)


@pytest.mark.parametrize(
    ("scanned", "driven", "expected"),
    [(np.nan, 0, 1.0), (0.7, 0, 0.7), (1.8, 0, 1.0), (1.8, 1.5, 1.8), (np.nan, 1.5, np.nan)],
    ids=["teacher alone", "missed by the teacher", "below the scan", "driven over", "driven over, without a scan"],
)
def test_label_combines_the_teacher_the_scan_and_the_path(scanned, driven, expected):
    geometry = make_geometry()
    views = np.zeros(1, BAG_SAMPLE_DTYPE)
    views["scanned"] = scanned
    views["solid"] = np.isfinite(scanned)
    views["driven"] = driven
    labels = label_samples(views, geometry.to_bins(np.ones((1, 3, LENS_COLUMN_COUNT))), geometry)["bins"]
    np.testing.assert_allclose(geometry.to_depths(labels), expected, rtol=1e-4)
