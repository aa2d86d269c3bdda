"""Detects that the whole view has changed while odometry reports no motion, as when the robot is picked up."""

import numpy as np

from memory_nav.core.geometry import Pose
from memory_nav.localization.config import KidnapDetectorConfig
from memory_nav.mapping.keyframe_memory import KeyframeData


def _compute_match_fraction(reference: KeyframeData, view: KeyframeData, config: KidnapDetectorConfig) -> float:
    """Of the columns in which `reference` has a depth; 0 if there are too few."""
    is_valid = reference.depths > 0
    if is_valid.mean() < config.min_valid_column_fraction:
        return 0.0
    ratios = view.depths[is_valid] / reference.depths[is_valid]
    return float(np.mean(np.abs(ratios - 1) < config.depth_tolerance_fraction))


def is_same_view(
    reference: KeyframeData, view: KeyframeData, config: KidnapDetectorConfig, is_relit: bool = False
) -> bool:
    """`is_relit`: the light may have changed since `reference`."""
    min_fraction, min_cosine = config.min_relit_similarity if is_relit else config.min_restored_similarity
    has_same_depths = _compute_match_fraction(reference, view, config) > min_fraction
    return has_same_depths and float(view.key @ reference.key) > min_cosine


class KidnapDetector:
    """Valid for one stop: create another when `has_moved` is true."""

    def __init__(self, odom_pose: Pose, config: KidnapDetectorConfig) -> None:
        self.is_kidnapped = False
        self._odom_pose = odom_pose
        self._config = config
        self._reference: KeyframeData | None = None
        self._frame_count = self._changed_count = 0

    @property
    def is_suspicious(self) -> bool:
        return self._changed_count > 0 or self.is_kidnapped

    @property
    def has_just_settled(self) -> bool:
        return self._frame_count == self._config.settling_frame_count

    def has_moved(self, odom_pose: Pose) -> bool:
        return self._odom_pose.is_apart_from(odom_pose, *self._config.max_motion_m_rad)

    def update(self, view: KeyframeData) -> None:
        """Clears `is_kidnapped` if the reference view returns: the camera was occluded, or the robot was put back."""
        config = self._config
        self._frame_count += 1
        if self._reference is None:
            is_settled = self._frame_count >= config.settling_frame_count
            if is_settled and np.mean(view.depths > 0) >= config.min_valid_column_fraction:
                self._reference = view
            return
        match_fraction = _compute_match_fraction(self._reference, view, config)
        self._changed_count = self._changed_count + 1 if match_fraction < config.changed_view_fraction else 0
        is_restored = is_same_view(self._reference, view, config)
        has_changed = self._changed_count >= config.min_changed_frame_count
        self.is_kidnapped = not is_restored if self.is_kidnapped else has_changed
