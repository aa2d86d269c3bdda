"""The filters of the floor boundary, and the `enabled` switch of each."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from memory_nav.core.camera import (
    BOUNDARY_BIN_COUNT,
    COLUMN_COUNT,
    Intrinsics,
    bin_to_slope,
    compute_column_tangents,
    slope_to_bin,
)
from memory_nav.core.geometry import Pose
from memory_nav.core.sensor_data import CameraFrame
from memory_nav.models.encoder_selection import load_models, prepare_encoder
from memory_nav.perception.config import OverhangConfig, PerceptionConfig
from memory_nav.perception.overhang_detector import OverhangDetector
from memory_nav.perception.pipeline import FloorObservation, PerceptionPipeline
from memory_nav.perception.sensor_synchronizer import SensorSynchronizer

CAMERA_HEIGHT_M = 0.1
INTRINSICS = Intrinsics.from_fov(320, 240, 60)


def compute_edge_depths(camera_pose):
    """The edge runs along x = 0."""
    return -camera_pose.x / (np.cos(camera_pose.yaw) + np.sin(camera_pose.yaw) * compute_column_tangents(COLUMN_COUNT))


def make_edge_logits(camera_pose, edge_height, pitch=0.0):
    """The output of an encoder that classifies the edge as the floor boundary."""
    bins = slope_to_bin((CAMERA_HEIGHT_M - edge_height) / compute_edge_depths(camera_pose) + pitch)
    return torch.tensor(-((np.arange(BOUNDARY_BIN_COUNT)[:, None] - bins) ** 2), dtype=torch.float32)


def make_approach_poses(yaw):
    return [Pose(-0.28, 0, yaw).compose(Pose(-distance)) for distance in np.arange(0.4, -0.01, -0.02)]


def compute_filtered_depths(detector, camera_pose, edge_height):
    logits = detector.filter_logits(camera_pose, make_edge_logits(camera_pose, edge_height), CAMERA_HEIGHT_M)
    return CAMERA_HEIGHT_M / bin_to_slope(logits.argmax(0).numpy())


def test_overhang_has_its_true_range_until_the_detection_expires(rng):
    center = slice(24, 40)
    for _ in range(10):
        detector = OverhangDetector(OverhangConfig())
        edge_height = rng.uniform(0.055, 0.08)
        for camera_pose in make_approach_poses(rng.uniform(-0.25, 0.25)):
            compute_filtered_depths(detector, camera_pose, edge_height)
        depths_at_rest = [compute_filtered_depths(detector, camera_pose, edge_height)[center] for _ in range(250)]
        np.testing.assert_allclose(depths_at_rest[100], compute_edge_depths(camera_pose)[center], atol=0.05)
        assert depths_at_rest[-1].min() > 0.5


@pytest.mark.parametrize("fault", ["none", "pitch", "jolt"])
def test_overhang_filter_leaves_a_boundary_on_the_floor_unchanged(rng, fault):
    for _ in range(20):
        detector = OverhangDetector(OverhangConfig())
        pitch_error = rng.uniform(-0.035, 0.035)
        jolt_index = rng.integers(20)
        for index, camera_pose in enumerate(make_approach_poses(rng.uniform(-0.6, 0.6))):
            pitch = {"none": 0.0, "pitch": pitch_error, "jolt": pitch_error * (index >= jolt_index)}[fault]
            logits = make_edge_logits(camera_pose, 0.0, pitch)
            assert torch.equal(detector.filter_logits(camera_pose, logits.clone(), CAMERA_HEIGHT_M), logits)


def apply_filters(pipeline, camera_pose, logits):
    visible_columns = torch.ones(COLUMN_COUNT, dtype=torch.bool)
    observation = FloorObservation(camera_pose, None, None, visible_columns, CAMERA_HEIGHT_M, logits)
    return pipeline.apply_filters(observation, camera_pose)


def rejects_frame(pipeline, image, index):
    frame = CameraFrame(0.1 * index, image.astype(np.uint8), INTRINSICS)
    observation, _ = pipeline.process_frame(frame, Pose(0.02 * index), "", is_parked=False, base_reports_slip=False)
    return observation is None


def rejects_black_image(pipeline, rng):
    return rejects_frame(pipeline, np.zeros((240, 320, 3)), 0)


def rejects_static_view(pipeline, rng):
    texture = rng.integers(20, 236, (15, 20, 3)).repeat(16, 0).repeat(16, 1)
    return any(rejects_frame(pipeline, texture + rng.normal(0, 2, texture.shape), index) for index in range(10))


def detects_heading_drift(pipeline, rng):
    return any(pipeline.detect_heading_drift(stamp, Pose(yaw=3e-4 * stamp)) for stamp in range(10))


def corrects_overhang(pipeline, rng):
    frames = [(pose, make_edge_logits(pose, 0.07)) for pose in make_approach_poses(0.0)]
    return any(not torch.equal(apply_filters(pipeline, *frame).boundary_logits, frame[1]) for frame in frames)


def corrects_pitch(pipeline, rng):
    for x in np.arange(-3, -0.5, 0.11):
        apply_filters(pipeline, Pose(x), make_edge_logits(Pose(x), 0.0, pitch=-0.03))
    return pipeline.extrinsics.pitch_degrees != 0


@pytest.mark.parametrize("is_enabled", [True, False])
@pytest.mark.parametrize(
    ("section", "has_effect"),
    [
        ("blank_image_filter", rejects_black_image),
        ("sensor_monitor", rejects_static_view),
        ("sensor_monitor", detects_heading_drift),
        ("overhang_filter", corrects_overhang),
        ("extrinsics_estimator", corrects_pitch),
    ],
)
@torch.inference_mode()
def test_filter_has_an_effect_only_when_enabled(section, has_effect, is_enabled, robot, rng):
    config = PerceptionConfig(**{section: replace(getattr(PerceptionConfig(), section), enabled=is_enabled)})
    mount = replace(robot.camera, forward=0.0, height=CAMERA_HEIGHT_M)
    encoder = prepare_encoder(*load_models("", "auto"), "", robot, torch.device("cpu"))
    pipeline = PerceptionPipeline(encoder, mount, SensorSynchronizer(0.3), config)
    assert has_effect(pipeline, rng) == is_enabled
