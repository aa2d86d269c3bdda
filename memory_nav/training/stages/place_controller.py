"""Trains the memory controller to write a sequence into limited rows, so that it is retrieved under other lighting."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import functional as F

from memory_nav.memory.dnc.access import DncMemory, ReadInterface, WriteInterface
from memory_nav.memory.dnc.addressing import compute_content_weighting
from memory_nav.models.place_controller import PlaceMemoryController, make_fixed_interface
from memory_nav.models.place_recognition import KEY_WIDTH, PlaceRecognitionNet
from memory_nav.training.datasets.sequence_dataset import KEYFRAME_COUNT
from memory_nav.training.stages.place_recognition import compute_relative_poses, is_offset_within
from memory_nav.training.trainer import fit_model
from memory_nav.training.training_loop import Metrics

_ROW_COUNTS = (48, 96)  # fewer and more than KEYFRAME_COUNT
_BATCH_SIZE = 24
_MAX_MATCH_DISTANCE_M = 0.9
_MAX_MATCH_ANGLE_RAD = 0.5
_KEY_CHANGE_WEIGHT = 10.0  # without this penalty the controller overfits, and recall drops on held-out floor plans


class Sequences(NamedTuple):
    keys: Tensor  # (sequences, views, KEY_WIDTH)
    poses: Tensor  # (sequences, views, 3)


@torch.no_grad()
def encode_sequences(recognizer: PlaceRecognitionNet, shards: list[np.ndarray]) -> Sequences:
    """Returns CPU tensors, because the controller's small steps run fastest there."""
    device = next(recognizer.parameters()).device
    sequences = [sequence for shard in shards for sequence in shard]
    keys = [
        recognizer.compute_descriptor(torch.tensor(sequence["thumbnail"], device=device)).key.cpu()
        for sequence in sequences
    ]
    return Sequences(torch.stack(keys), torch.tensor(np.stack([sequence["pose"] for sequence in sequences])))


def _compute_loss_and_recall(
    controller: PlaceMemoryController | None, sequences: Sequences, row_count: int
) -> tuple[Tensor, Tensor]:
    """Recall is the fraction of queries whose top row matches. A `controller` of None uses fixed gates."""
    keys, poses = sequences
    motions = compute_relative_poses(torch.cat([poses[:, :1], poses[:, :-1]], 1), poses)
    motions[:, KEYFRAME_COUNT] = 0
    offsets = compute_relative_poses(poses[:, :KEYFRAME_COUNT, None], poses[:, None, KEYFRAME_COUNT:])
    matches = is_offset_within(offsets, _MAX_MATCH_DISTANCE_M, _MAX_MATCH_ANGLE_RAD).float()
    # A row's value holds the queries that it matches, and its total write weight. The controller never reads it.
    values = F.pad(matches, (0, 1), value=1.0)
    dnc = DncMemory(row_count, KEY_WIDTH + values.shape[2], key_width=KEY_WIDTH)
    memory = dnc.initial_state(len(keys))
    query_weights = []
    key_changes = []
    for index, key in enumerate(keys.unbind(1)):
        if index in (0, KEYFRAME_COUNT):
            state = None
            read_key = torch.zeros_like(key)
            memory = memory._replace(read_weights=torch.zeros_like(memory.read_weights))
        if controller is None:
            interface = make_fixed_interface(key)
        else:
            interface, state = controller(key, motions[:, index], read_key, index < KEYFRAME_COUNT, state)
        read = ReadInterface(key[:, None], interface.read_strength[:, None], interface.read_modes[:, None])
        read_weights = dnc.read(memory, read)[1].read_weights
        read_key = (read_weights @ F.normalize(memory.memory[..., :KEY_WIDTH], dim=2, eps=1e-3))[:, 0]
        if index < KEYFRAME_COUNT:
            key_changes.append(1 - (interface.written_key * key).sum(1))
            vector = torch.cat([interface.written_key, values[:, index]], 1)
            gates = interface.free_gate[:, None], interface.allocation_gate, interface.write_gate
            write = WriteInterface(key, interface.write_strength, torch.ones_like(vector), vector, *gates)
            memory = dnc.write(memory, write)
        else:
            query_weights.append(read_weights)
        memory = memory._replace(read_weights=read_weights)
    row_matches = (memory.memory[..., KEY_WIDTH:-1] / (memory.memory[..., -1:] + 1e-3)).transpose(1, 2)
    sequential = torch.cat(query_weights, 1)
    has_match = matches.amax(1) > 0
    # An image goal has no preceding views, so the keys must also work for a content-only read.
    by_content = compute_content_weighting(
        memory.memory[..., :KEY_WIDTH], keys[:, KEYFRAME_COUNT:], torch.tensor([[16.0]])
    )
    # Retrieval uses only the rows' ranking, so the weights are sharpened. Otherwise links could never break a tie.
    hits = [(F.normalize(weights**3, 1, 2) * row_matches).sum(2)[has_match] for weights in (sequential, by_content)]
    top_matches = row_matches.gather(2, sequential.argmax(2, keepdim=True))[..., 0][has_match]
    loss = -(torch.stack(hits) + 0.01).log().mean() + _KEY_CHANGE_WEIGHT * torch.stack(key_changes).mean()
    return loss, (top_matches > 0.5).float().mean()


def train_controller(
    controller: PlaceMemoryController, training: Sequences, validation: Sequences, stem: Path, step_count: int
) -> None:
    def compute_loss(rng: Generator, _step: int) -> Tensor:
        indices = torch.from_numpy(rng.integers(len(training.keys), size=_BATCH_SIZE))
        batch = Sequences(training.keys[indices], training.poses[indices])
        return _compute_loss_and_recall(controller, batch, int(rng.choice(_ROW_COUNTS)))[0]

    def validate() -> Metrics:
        return {
            f"{name}_{row_count}_rows": float(_compute_loss_and_recall(candidate, validation, row_count)[1])
            for row_count in _ROW_COUNTS
            for name, candidate in (("learned", controller), ("fixed", None))
        }

    fit_model(controller, compute_loss, validate, stem, step_count, learning_rate=1e-2, save_interval=100)
