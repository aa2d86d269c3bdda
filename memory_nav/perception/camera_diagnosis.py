"""Camera faults that explain a disagreement between image motion and odometry. Each check returns a reason, or ""."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from memory_nav.core.camera import Intrinsics
from memory_nav.core.geometry import Pose
from memory_nav.perception.config import CameraDiagnosisConfig
from memory_nav.perception.visual_odometry import ImageMotion, VisualFrame

FLIPPED_IMAGE_REASON = "the image is upside down or mirrored; flip it in the camera's driver"
_LATENCIES_S = np.arange(0, 3.05, 0.05)


class MotionSample(NamedTuple):
    frame: VisualFrame
    step: Pose  # from the previous frame, by odometry
    motion: ImageMotion | None  # the same, by optical flow
    yaw: float | None  # radians, by reliable flow, or else by vertical edges


def check_principal_point(intrinsics: Intrinsics, config: CameraDiagnosisConfig) -> str:
    """A camera matrix for another resolution moves the principal point off center, on both axes alike."""
    ratios = (2 * intrinsics.cx + 1) / intrinsics.width, (2 * intrinsics.cy + 1) / intrinsics.height
    min_ratio, max_ratio = config.principal_point_ratio_range
    if all(0 < ratio < 2 for ratio in ratios) and min(ratios) < max_ratio and max(ratios) > min_ratio:
        return ""
    return (
        f"CameraInfo is for another image size: cx={intrinsics.cx:.0f}, cy={intrinsics.cy:.0f} in a "
        f"{intrinsics.width}x{intrinsics.height} image; calibrate the camera at this size"
    )


def diagnose_latency(
    samples: Sequence[MotionSample], poses: Sequence[tuple[float, Pose]], config: CameraDiagnosisConfig
) -> str:
    """Checks whether the images repeat the motion that odometry, as (stamp, pose), reported some time earlier."""
    pose_stamps = [stamp for stamp, _ in poses]
    steps = [(0.0, 0.0), *(first.between(second)[::2] for (_, first), (_, second) in pairwise(poses))]
    totals = np.cumsum(steps, 0)
    stamps = np.array([sample.frame.stamp for sample in samples])
    measured = np.array([(motion.distance if motion else None, yaw) for _, _, motion, yaw in samples], float)[1:]
    # The delay may have begun just now, and it changes during a gap.
    measured[(stamps[1:] < stamps[-1] - config.latency_window_s) | (np.diff(stamps) > config.max_frame_gap_s)] = np.nan
    weights = config.distance_weight_rad_per_m, 1.0
    residuals = np.zeros(len(_LATENCIES_S))
    for axis, weight in enumerate(weights):
        delayed = np.interp(stamps - _LATENCIES_S[:, None], pose_stamps, totals[:, axis])
        residuals += weight * np.nansum(np.abs(np.diff(delayed) - measured[:, axis]), 1)
    # Compare with zero motion too: a long delay moves all of odometry's motion out of the samples.
    baseline = min(residuals[0], float(np.nansum(np.abs(measured), 0) @ weights))
    latency = _LATENCIES_S[residuals.argmin()]
    is_poor_fit = residuals.min() > config.max_residual_ratio * baseline
    if latency < config.min_latency_s or is_poor_fit or baseline - residuals.min() < config.min_residual_reduction_rad:
        return ""
    return f"the images are {latency:.1f} s older than their stamps; shorten the queue in the camera's driver"


def diagnose_yaw_scale(
    samples: Sequence[MotionSample], config: CameraDiagnosisConfig, has_conflict: bool = False
) -> str:
    """Checks whether the images turn by a constant multiple of what odometry reports."""
    min_step = config.min_turn_step_rad
    ratios = [yaw / step.yaw for _, step, _, yaw in samples if yaw is not None and abs(step.yaw) > min_step]
    if len(ratios) < config.min_turn_frame_count:
        return ""
    scale = float(np.median(ratios))
    inlier_fraction = np.mean(np.abs(np.array(ratios) - scale) < config.scale_tolerance_fraction * abs(scale))
    min_scale, max_scale = config.valid_yaw_scale_range
    is_consistent = inlier_fraction >= config.min_inlier_fraction
    if not is_consistent or abs(scale) < config.min_yaw_scale or min_scale < scale < max_scale:
        return ""
    if not has_conflict and len(ratios) < config.min_frame_counts_without_conflict[scale > 0]:
        return ""
    if scale < 0:
        return FLIPPED_IMAGE_REASON
    return (
        f"the image turns {scale:.2f} times as far as odometry; "
        "check the focal length in CameraInfo, or the profile's fov_degrees"
    )
