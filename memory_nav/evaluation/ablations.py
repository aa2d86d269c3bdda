"""Loads a saved map with one component removed or degraded."""

from pathlib import Path

import numpy as np
import torch

from memory_nav.core.geometry import Pose
from memory_nav.mapping.keyframe_memory import KeyframeMemory
from memory_nav.mapping.memory_head import MemoryHead
from memory_nav.mapping.neural_map import NeuralMap
from memory_nav.navigation.navigator import Navigator


def rewrite_keyframes(neural_map: NeuralMap, row_count: int, is_fifo: bool = False) -> None:
    """Writes the keyframes again, in order, into a new memory of `row_count` rows."""
    keyframes = neural_map.keyframes
    poses = [Pose(*pose) for pose in neural_map.get_keyframe_poses().tolist()]
    neural_map.keyframes = KeyframeMemory(max(2, row_count), keyframes.dnc.key_width, neural_map.grid.device)
    head = MemoryHead(neural_map.keyframes, None if is_fifo else neural_map.controller)
    for (submap_pose, data), pose in zip(keyframes, poses, strict=True):
        head.add(submap_pose, data, pose, np.empty(0, int) if is_fifo else neural_map.find_duplicate_keyframes(pose))
    neural_map.write_head = neural_map.create_head()


@torch.inference_mode()
def load_ablated_map(navigator: Navigator, path: Path, ablation: str) -> NeuralMap:
    """`ablation` is a value of `--ablation`. `navigator` must be new, so that its map is empty."""
    if ablation == "wiped":
        return navigator.neural_map
    is_rewritten = ablation in ("fixed_gates", "half_rows", "half_rows_fifo")
    # A rewrite needs the keys as they were before the controller changed them.
    neural_map = navigator.load_map(path, recompute_keys=is_rewritten)
    if ablation == "no_links":
        neural_map.keyframes.state.links[0].zero_()
    elif ablation == "fixed_gates":
        neural_map.controller = None
        rewrite_keyframes(neural_map, neural_map.keyframes.dnc.rows)
    elif is_rewritten:
        rewrite_keyframes(neural_map, len(neural_map.keyframes) // 2, is_fifo=ablation == "half_rows_fifo")
    return neural_map
