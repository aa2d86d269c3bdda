"""Compares an encoder with `large` on a recording. Without a scan, that is the only evidence of missed obstacles."""

import numpy as np
import torch

from memory_nav.bags.keyframes import sample_frames
from memory_nav.bags.recording import Recording
from memory_nav.core.errors import UserError
from memory_nav.models.encoder_selection import SelectedEncoder, load_models, prepare_encoder
from memory_nav.perception.boundary_estimator import create_boundary_estimator
from memory_nav.perception.floor_boundary import compute_boundary_depths
from memory_nav.replay.metrics import Metrics
from memory_nav.replay.reference_labels import RangeErrorAccumulator, compute_min_visible_depth

_MAX_FRAME_COUNT = 100
_MIN_SPACING_M = 0.5


@torch.inference_mode()
def compare_encoders(recording: Recording, backbone_directory: str, encoder: SelectedEncoder) -> Metrics:
    """The errors of `encoder` with `large` as the reference, or under "unavailable" why `large` cannot run."""
    robot = recording.robot
    try:
        large = prepare_encoder(*load_models("", "large"), backbone_directory, robot, encoder.device)
    except UserError as error:
        return {"unavailable": str(error)}
    pitch = robot.camera.pitch_degrees
    estimators = [create_boundary_estimator(model, pitch) for model in (encoder, large)]
    errors = RangeErrorAccumulator()
    spacing = max(_MIN_SPACING_M, recording.trajectory.length / _MAX_FRAME_COUNT)
    for (_, rgb, intrinsics), _, _ in sample_frames(recording, spacing, np.inf, "comparing the encoders"):
        boundaries = [estimate(rgb, intrinsics, pitch) for estimate in estimators]
        heights = [robot.camera.height / boundary.slope_scale for boundary in boundaries]
        fans = [boundary.fans[0] for boundary in boundaries]
        depths = np.array(
            [compute_boundary_depths(fan.logits, height) for fan, height in zip(fans, heights, strict=True)]
        )
        predicted, reference = depths.clip(compute_min_visible_depth(max(heights)))
        is_visible = (fans[0].visible_columns & fans[1].visible_columns).cpu().numpy()
        errors.add(predicted, np.where(is_visible, reference, np.nan), is_visible)
    return errors.compute_metrics()
