"""The belief of which keyframe the robot is at, as a DNC read weighting.

It is a forward filter. The temporal links and odometry predict, and content addressing is the likelihood.
"""

import numpy as np
import torch
from torch import Tensor

from memory_nav.core.geometry import Pose, compose_poses, normalize_angle
from memory_nav.mapping.config import KeyframeBeliefConfig
from memory_nav.mapping.keyframe_memory import KeyframeMemory
from memory_nav.memory.dnc.addressing import compute_content_weighting
from memory_nav.memory.dnc.linkage import SparseLinks


class KeyframeBelief:
    """It copies the rows in use. `camera_poses`, (keyframes, 3), are in the map frame."""

    def __init__(self, keyframes: KeyframeMemory, camera_poses: np.ndarray, config: KeyframeBeliefConfig) -> None:
        count = len(keyframes)
        self.keys = keyframes.state.memory[:, :count, : keyframes.dnc.key_width].clone()
        strengths, predecessors = (tensor[:, :count].clone() for tensor in keyframes.state.links)
        self._links = SparseLinks(strengths, predecessors.clamp(max=count - 1))
        self._camera_poses = camera_poses
        self._config = config
        self.weights = self.keys.new_zeros(count)

    def update(self, key: Tensor, step: Pose) -> None:
        """`step`: the camera's motion since the last view."""
        config = self._config
        prediction = config.link_weight * self._links.forward(self.weights[None, None])[0, 0]
        prediction += self._shift_weights(step) + config.restart_probability / len(prediction)
        content = compute_content_weighting(self.keys, key[None, None], key.new_tensor([[config.read_strength]]))
        posterior = prediction * content[0, 0]
        self.weights = posterior / posterior.sum()

    def _shift_weights(self, step: Pose) -> Tensor:
        """Moves each of the largest weights by `step`, to the keyframes that lie there."""
        weights, rows = self.weights.topk(min(self._config.shifted_row_count, len(self.weights)))
        offsets = compose_poses(self._camera_poses[rows.cpu().numpy()], np.array([step]))[:, None] - self._camera_poses
        offsets[..., 2] = normalize_angle(offsets[..., 2])
        distance_std, angle_std = self._config.shift_std_m_rad
        squares = ((offsets / (distance_std, distance_std, angle_std)) ** 2).sum(2)
        kernels = np.exp(-0.5 * squares.clip(max=60))
        return weights @ torch.from_numpy(kernels / kernels.sum(1, keepdims=True).clip(1)).to(weights)
