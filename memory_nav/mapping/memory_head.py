"""Steps the keyframe memory's controller along a sequence of views, and holds the last read."""

import numpy as np
import torch
from torch import Tensor

from memory_nav.core.geometry import Pose
from memory_nav.mapping.keyframe_memory import KeyframeData, KeyframeMemory, SubmapPose
from memory_nav.models.place_controller import (
    ControllerState,
    MemoryInterface,
    PlaceMemoryController,
    make_fixed_interface,
)


class MemoryHead:
    """Without a controller, the gates are fixed. Every `pose` is the robot's, in one frame of the caller's choice."""

    def __init__(self, keyframes: KeyframeMemory, controller: PlaceMemoryController | None) -> None:
        self.retrieved_thumbnail: np.ndarray | None = None  # of the row with the largest read weight at the last `add`
        self._keyframes = keyframes
        self._controller = controller
        self._state: ControllerState | None = None
        self._pose: Pose | None = None
        self._read_weights = torch.zeros_like(keyframes.state.usage[0])
        self._read_key = self._read_weights.new_zeros(keyframes.dnc.key_width)

    def add(self, location: SubmapPose, data: KeyframeData, pose: Pose, duplicate_rows: np.ndarray) -> int:
        """Returns the row written."""
        keyframes = self._keyframes
        previous_weights = self._read_weights
        interface = self._step(data.key, pose)
        if len(keyframes):
            self.retrieved_thumbnail = keyframes.thumbnails[
                keyframes.get_top_k_indices(self._read_weights, 1)[0]
            ].copy()
        row = keyframes.add(location, data, duplicate_rows, interface, previous_weights)
        self._read_weights[row] = 0  # the content that was read has been overwritten
        return row

    def get_traces(self) -> dict[str, Tensor]:
        """Weights (1, 1, rows in use), like the traces of a memory network for one step."""
        state = self._keyframes.state
        traces = {"reads": self._read_weights, "write": state.write_weights[0], "usage": state.usage[0]}
        return {name: weights[None, None, : max(len(self._keyframes), 1)] for name, weights in traces.items()}

    def _step(self, key: Tensor, pose: Pose) -> MemoryInterface:
        motion = key.new_tensor([(self._pose or pose).between(pose)])
        self._pose = pose
        if self._controller is None:
            interface = make_fixed_interface(key[None])
        else:
            interface, self._state = self._controller(key[None], motion, self._read_key[None], True, self._state)
        self._read_key, self._read_weights = self._keyframes.read(key, interface, self._read_weights)
        return interface
