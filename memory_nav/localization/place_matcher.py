"""Retrieves the keyframes that resemble a view, and estimates the view's pose from each."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from memory_nav.core.geometry import Pose, compose_poses
from memory_nav.core.robot_profile import CameraMount
from memory_nav.localization.config import LocalizationConfig
from memory_nav.localization.scan_matching import DepthScans
from memory_nav.mapping.keyframe_memory import KeyframeData
from memory_nav.mapping.neural_map import NeuralMap
from memory_nav.models.checkpoint import PlaceRecognitionModels
from memory_nav.models.place_recognition import make_thumbnail
from memory_nav.perception.pipeline import FloorObservation


class PlaceQuery(NamedTuple):
    keyframe_data: KeyframeData
    strips: Tensor  # the features of the view's vertical strips, as a batch of one


class PlaceMatches(NamedTuple):
    """One entry for each of the n keyframes that were compared."""

    rows: np.ndarray
    logits: np.ndarray
    camera_poses: np.ndarray  # (n, 3): the query's, in the map frame, if that keyframe is a true match
    errors: np.ndarray  # (n, 2): the expected error of that pose, in meters and radians


class PlaceMatcher:
    def __init__(
        self, models: PlaceRecognitionModels, mount: CameraMount, device: torch.device, config: LocalizationConfig
    ) -> None:
        self.config = config
        self._network = models.recogniser
        self._mount = mount
        scan_config = config.scan_matching
        max_depth = min(scan_config.max_depth_m, scan_config.max_depth_per_camera_height * mount.height)
        self._scan_config = replace(scan_config, max_depth_m=max_depth)
        self._device = device

    def make_query(self, observation: FloorObservation) -> PlaceQuery:
        thumbnail = make_thumbnail(observation.view)
        keys, strips = self._network.compute_descriptor(torch.from_numpy(thumbnail[None]).to(self._device))
        depths = observation.compute_confident_depths().clip(max=2 * self._scan_config.max_depth_m)
        return PlaceQuery(KeyframeData(keys[0], thumbnail, depths), strips)

    def find_matches(self, neural_map: NeuralMap, query: PlaceQuery, count: int) -> PlaceMatches:
        rows = neural_map.keyframes.find_nearest_keyframes(query.keyframe_data.key, count)
        return self.compare(neural_map, query, rows)

    def compare(self, neural_map: NeuralMap, query: PlaceQuery, rows: np.ndarray) -> PlaceMatches:
        strips = self._network.compute_descriptor(
            torch.from_numpy(neural_map.keyframes.thumbnails[rows]).to(self._device)
        ).strips
        heights = strips.new_full((len(rows),), self._mount.height)
        outputs = self._network.compare(strips, query.strips.expand_as(strips), heights)
        logits, offsets, errors = (tensor.cpu().numpy().astype(float) for tensor in outputs)
        camera_poses = compose_poses(self._get_camera_poses(neural_map)[rows], offsets)
        return PlaceMatches(rows, logits, camera_poses, np.column_stack([np.hypot(*errors[:, :2].T), errors[:, 2]]))

    def get_depth_scans(self, neural_map: NeuralMap) -> DepthScans:
        """A copy of every keyframe's scan, in the map frame."""
        depths = neural_map.keyframes.depths[: len(neural_map.keyframes)].copy()
        return DepthScans(self._get_camera_poses(neural_map), depths, self._scan_config)

    def _get_camera_poses(self, neural_map: NeuralMap) -> np.ndarray:
        return compose_poses(neural_map.get_keyframe_poses(), np.array([self._mount.get_camera_pose(Pose())]))
