"""Views from a recording, labeled by the large encoder, and corrected by scans and by the floor that was traversed."""

import math

import numpy as np
import torch
from torch import nn
from tqdm import tqdm

from memory_nav.bags.keyframes import sample_frames
from memory_nav.bags.recording import Recording
from memory_nav.core.camera import COLUMN_COUNT, compute_column_tangents, make_camera_rotation
from memory_nav.core.lens_view import LENS_BIN_COUNT, LENS_COLUMN_COUNT, LensView, row_to_lens_bin
from memory_nav.core.robot_profile import CameraMount
from memory_nav.perception.boundary_estimator import get_lens_view
from memory_nav.perception.floor_boundary import decode_median_boundary
from memory_nav.replay import reference_labels
from memory_nav.training.datasets.encoder_dataset import SAMPLE_DTYPE

_MAX_VIEW_COUNT = 2000
_SPACING_M = 0.04
_SPACING_RAD = 0.06
_BATCH_SIZE = 16
_TANGENTS = compute_column_tangents(COLUMN_COUNT)
_COLUMN_CENTERS_PX = 2 * np.arange(LENS_COLUMN_COUNT) + 0.5
_MAX_DEPTH_M = 50.0
# All but the view are for each column of the view; depths are forward distances in meters.
BAG_SAMPLE_DTYPE = np.dtype(
    [
        ("view", SAMPLE_DTYPE["view"]),
        ("scanned", np.float32, LENS_COLUMN_COUNT),  # free depth according to the scan, or NaN
        ("solid", bool, LENS_COLUMN_COUNT),  # whether the scan has a return at that depth
        ("driven", np.float32, LENS_COLUMN_COUNT),  # depth up to which the column shows only traversed floor, or 0
    ]
)


class FloorGeometry:
    """Converts between a lens view's bins and forward distances on the floor."""

    def __init__(self, lens_view: LensView, mount: CameraMount) -> None:
        self._pinhole = lens_view.pinhole
        self._height = mount.height
        self._rotation = make_camera_rotation(math.radians(mount.pitch_degrees))
        self.min_depth = mount.height / lens_view.get_slope_range(mount.pitch_degrees)[1]

    def to_depths(self, bins: np.ndarray) -> np.ndarray:
        rows = (np.minimum(bins, LENS_BIN_COUNT - 1.5) - 0.5) / 2
        rays = self._pinhole.unproject(np.column_stack([np.zeros(rows.size), rows.ravel()])) @ self._rotation
        return (self._height / (rays[:, 1] / rays[:, 2]).clip(self._height / _MAX_DEPTH_M)).reshape(bins.shape)

    def to_bins(self, depths: np.ndarray) -> np.ndarray:
        bins = row_to_lens_bin(self._project(0.0, depths.ravel())[:, 1]).reshape(depths.shape)
        return np.where(depths <= self.min_depth, LENS_BIN_COUNT - 1, bins)

    def find_fan_columns(self, depths: np.ndarray) -> np.ndarray:
        """For each column of the view, the fan column whose point at `depths` lies in it, or -1."""
        columns = self._project(_TANGENTS, np.fmax(depths, self.min_depth))[:, 0]
        distances = np.abs(_COLUMN_CENTERS_PX[:, None] - columns)
        return np.where(distances.min(1) <= self._pinhole.fx * np.ptp(_TANGENTS[:2]), distances.argmin(1), -1)

    def _project(self, tangents: np.ndarray | float, depths: np.ndarray) -> np.ndarray:
        rays = np.stack(np.broadcast_arrays(tangents, self._height / depths.clip(self.min_depth / 2), 1.0), -1)
        return self._pinhole.project(rays @ self._rotation.T)


def extract_bag_samples(recording: Recording) -> tuple[np.ndarray, FloorGeometry]:
    """Returns BAG_SAMPLE_DTYPE records in time order. A long recording is subsampled uniformly."""
    robot = recording.robot
    samples = []
    stride = 1
    lens_view = None
    frames = sample_frames(recording, _SPACING_M, _SPACING_RAD, "reading frames")
    for index, ((stamp, rgb, intrinsics), pose, scan) in enumerate(frames):
        if index % stride:
            continue
        if lens_view is None or lens_view.intrinsics != intrinsics:
            lens_view = get_lens_view(intrinsics, robot.camera.pitch_degrees)
            geometry = FloorGeometry(lens_view, robot.camera)
        camera_pose = robot.camera.get_camera_pose(pose)
        scanned, has_return = reference_labels.compute_scan_depths(scan, camera_pose, stamp)
        columns = geometry.find_fan_columns(scanned)
        scanned = np.where(columns >= 0, np.maximum(scanned[columns], geometry.min_depth), np.nan)
        track = camera_pose.to_local(recording.trajectory.get_points_ahead(stamp, reference_labels.PATH_LENGTH_M))
        driven = reference_labels.compute_traversed_depths(track, robot.half_width, geometry.min_depth)
        driven_columns = geometry.find_fan_columns(driven)
        samples.append(
            (
                lens_view(rgb),
                scanned,
                has_return[columns] & (columns >= 0),
                driven[driven_columns] * (driven_columns >= 0),
            )
        )
        if len(samples) == _MAX_VIEW_COUNT:
            samples = samples[::2]
            stride *= 2
    return np.array(samples, BAG_SAMPLE_DTYPE), geometry


@torch.no_grad()
def predict_bins(encoder: nn.Module, views: np.ndarray, title: str = "") -> np.ndarray:
    """(views, bodies, LENS_COLUMN_COUNT). With a `title`, it shows its progress."""
    device = next(encoder.eval().parameters()).device
    batches = tqdm(torch.from_numpy(views.copy()).split(_BATCH_SIZE), title, mininterval=2, disable=not title)
    return torch.cat([decode_median_boundary(encoder(batch.to(device))[0])[0].cpu() for batch in batches]).numpy()


def label_samples(views: np.ndarray, teacher_bins: np.ndarray, geometry: FloorGeometry) -> np.ndarray:
    """Converts BAG_SAMPLE_DTYPE records to SAMPLE_DTYPE records.

    A column's label is the nearer of the teacher's boundary, which may be below or above the lidar's plane, and the
    scan's return. If the robot drove over the teacher's boundary, only the scan counts.
    """
    scan_bins = np.where(views["solid"], geometry.to_bins(np.nan_to_num(views["scanned"])), np.nan)[:, None]
    is_refuted = geometry.to_depths(teacher_bins) < views["driven"][:, None]
    samples = np.empty(len(views), SAMPLE_DTYPE)
    samples["view"] = views["view"]
    samples["bins"] = np.fmax(np.where(is_refuted, np.nan, teacher_bins), scan_bins)
    return samples
