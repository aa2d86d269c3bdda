"""The `calibrate` command: estimates camera height and pitch from a bag, without a target or a lidar."""

import json
import math
from dataclasses import asdict, replace
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
import yaml

from memory_nav.bags.keyframes import SampledFrame, sample_frames
from memory_nav.bags.recording import Recording, open_recording
from memory_nav.core.errors import UserError
from memory_nav.core.file_io import atomic_write
from memory_nav.core.output_paths import check_output_path
from memory_nav.core.robot_profile import CameraMount, check_body_height, load_profile
from memory_nav.core.sensor_data import CameraFrame
from memory_nav.models.encoder_selection import SelectedEncoder, load_models, prepare_encoder
from memory_nav.perception import extrinsics_estimator
from memory_nav.perception.boundary_estimator import create_boundary_estimator
from memory_nav.perception.config import ExtrinsicsConfig
from memory_nav.perception.floor_boundary import decode_boundary
from memory_nav.perception.reprojection import BoundaryView

_MIN_DISTANCE_M = 4.0
_MAX_VIEW_COUNT = 500
_MAX_IMAGE_WIDTH_PX = 400
# A coarse-to-fine grid search, each stage centered on the previous result: (pitch range in degrees, height factor).
_SEARCH_RANGES = ((12.0, 3.0), (4.0, 1.5), (1.5, 1.15), (1.5, 1.15))
_SEARCH_GRID = np.linspace(-1, 1, 41)
_SEGMENT_COUNT = 10
_BOOTSTRAP_COUNT = 200
_MAX_UNCERTAINTY = (0.01, 0.5)  # meters, degrees


class Calibration(NamedTuple):
    mount: CameraMount
    height_uncertainty_m: float  # half the width of the 90% bootstrap interval over the bag's segments
    pitch_uncertainty_degrees: float


def calibrate_extrinsics(
    bag: Path, topics: dict[str, str], robot: str, checkpoint: str, output_path: Path
) -> Calibration:
    """Writes the profile `robot`, with the estimated camera mount, to `output_path`."""
    check_output_path(output_path)
    torch.set_num_threads(1)  # more threads do not speed up a batch of one
    profile = load_profile(robot)
    encoder = prepare_encoder(*load_models(checkpoint, "auto"), "", profile, torch.device("cpu"))
    with open_recording(bag, topics, profile) as recording:
        calibration = estimate_mount(recording, encoder)
    profile = replace(profile, camera=calibration.mount)
    check_body_height(profile, f"{output_path} was not written")
    content = json.loads(json.dumps(asdict(profile)))  # tuples become lists
    with atomic_write(output_path) as target:
        target.write_text(yaml.safe_dump(content, sort_keys=False, default_flow_style=None))
    return calibration


def estimate_mount(recording: Recording, encoder: SelectedEncoder) -> Calibration:
    views = _load_views(recording)
    if (distance := len(views) * ExtrinsicsConfig.view_spacing_m) < _MIN_DISTANCE_M:
        raise UserError(
            f"the bag has too little motion: {distance:.1f} m with images, and calibrating needs {_MIN_DISTANCE_M:g} m."
            " Record motion toward and along walls; rotation in place does not count"
        )
    height = recording.robot.camera.height
    pitch = recording.robot.camera.pitch_degrees
    rng = np.random.default_rng(0)
    resamples = rng.multinomial(_SEGMENT_COUNT, [1 / _SEGMENT_COUNT] * _SEGMENT_COUNT, _BOOTSTRAP_COUNT)
    weights = np.vstack([np.ones(_SEGMENT_COUNT), resamples])  # row 0 is the full sample
    for degrees, factor in _SEARCH_RANGES:
        pitches = pitch + degrees * _SEARCH_GRID
        heights = height * factor**_SEARCH_GRID
        residuals, column_count = _compute_residuals(views, recording.robot.camera, encoder, pitch, pitches, heights)
        totals = weights @ residuals.reshape(_SEGMENT_COUNT, -1)
        rows, columns = np.unravel_index(totals.argmin(1), residuals.shape[1:])
        height = float(heights[columns[0]])
        pitch = float(pitches[rows[0]])
    uncertainties = [float(np.ptp(np.percentile(x, (5, 95)))) / 2 for x in (heights[columns], pitches[rows])]
    is_consistent = totals[0].min() < ExtrinsicsConfig.max_outlier_fraction * column_count
    if not is_consistent or np.greater(uncertainties, _MAX_UNCERTAINTY).any():
        raise UserError(
            "the bag has too little motion with a clear floor boundary in view: no single mount fits it."
            " Record more motion toward and along walls, and pass an approximately correct profile to --robot"
        )
    try:
        return Calibration(_make_mount(recording, views[0], height, pitch), *uncertainties)
    except ValueError as error:
        raise UserError(f"the estimated camera mount is outside the supported range: {error}") from error


def _make_mount(recording: Recording, view: SampledFrame, height: float, pitch: float) -> CameraMount:
    intrinsics = view.frame.intrinsics
    fov = round(math.degrees(2 * math.atan(intrinsics.width / 2 / intrinsics.fx)), 1)
    mount = replace(recording.robot.camera, height=round(height, 4), pitch_degrees=round(pitch, 2), fov_degrees=fov)
    # A cropped image's field of view is valid only for its size.
    return replace(mount, image_size=(intrinsics.width, intrinsics.height)) if mount.sensor_aspect_ratio else mount


def _load_views(recording: Recording) -> list[SampledFrame]:
    views = []
    for sample in sample_frames(recording, ExtrinsicsConfig.view_spacing_m, math.inf, "reading frames"):
        stamp, rgb, intrinsics = sample.frame
        width = min(_MAX_IMAGE_WIDTH_PX, intrinsics.width)
        size = width, round(intrinsics.height * (width / intrinsics.width))
        resized = cv2.resize(rgb, size, interpolation=cv2.INTER_AREA)
        views.append(SampledFrame(CameraFrame(stamp, resized, intrinsics.resize(*size)), sample.pose, None))
        if len(views) == _MAX_VIEW_COUNT:
            break
    return views


@torch.inference_mode()
def _compute_residuals(
    views: list[SampledFrame],
    mount: CameraMount,
    encoder: SelectedEncoder,
    pitch: float,
    pitches: np.ndarray,
    heights: np.ndarray,
) -> tuple[np.ndarray, float]:
    """The outlier column counts (segments, pitches, heights), and the number of columns compared."""
    estimate_boundary = create_boundary_estimator(encoder, pitch)
    residuals = np.zeros((_SEGMENT_COUNT, len(pitches), len(heights)))
    column_count = 0.0
    pitch_errors = np.radians(pitches - pitch)
    previous_views: list[BoundaryView] = []
    for index, ((_, rgb, intrinsics), pose, _) in enumerate(views):
        boundary = estimate_boundary(rgb, intrinsics, pitch)
        _, logits, visible_columns = boundary.fans[0]
        bins, confidence = decode_boundary(logits)
        slopes = boundary.slope_scale * extrinsics_estimator.get_usable_slopes(
            bins.numpy(), (confidence * visible_columns).numpy()
        )
        view = BoundaryView(mount.get_camera_pose(pose), slopes)
        view_residuals, count = extrinsics_estimator.compute_extrinsics_residuals(
            view, previous_views, pitch_errors, heights
        )
        residuals[index * _SEGMENT_COUNT // len(views)] += view_residuals
        column_count += count
        previous_views.append(view)
    return residuals, column_count
