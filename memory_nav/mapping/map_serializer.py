"""The memory file."""

from pathlib import Path

import torch

from memory_nav.core.robot_profile import CameraMount
from memory_nav.mapping.config import MappingConfig
from memory_nav.mapping.fusion import Fusion
from memory_nav.mapping.neural_map import NeuralMap
from memory_nav.models.checkpoint import PlaceRecognitionModels
from memory_nav.models.place_recognition import KEY_WIDTH
from memory_nav.models.serialization import FileFormat, Tensors, compute_checksum, open_tensor_file, write_tensor_file

MEMORY_FILE_FORMAT = FileFormat("memory file", 1)
_SECTIONS = ("grid", "places", "names", "familiar", "hazards")
_BATCH_SIZE = 64


class MapSerializer:
    """Creates, saves and loads maps for one camera mount and one set of weights."""

    def __init__(
        self,
        mount: CameraMount,
        fusion: Fusion,
        models: PlaceRecognitionModels,
        row_count: int,
        device: torch.device,
        config: MappingConfig,
    ) -> None:
        self._make_map = lambda min_row_count: NeuralMap(
            fusion, mount, max(row_count, min_row_count), KEY_WIDTH, device, models.controller, config
        )
        self._network = models.recogniser
        self._checksums = {
            "fusion": compute_checksum(fusion.state_dict()),
            "recogniser": compute_checksum(models.state_dict()),
        }

    def create_map(self) -> NeuralMap:
        return self._make_map(0)

    @staticmethod
    def make_snapshot(neural_map: NeuralMap) -> Tensors:
        """A copy that shares no mutable storage with the map, so another thread can save it."""
        sections = neural_map.make_snapshot()
        return {f"{section}/{key}": value for section, tensors in sections.items() for key, value in tensors.items()}

    def save(self, snapshot: Tensors, path: Path) -> None:
        write_tensor_file(path, MEMORY_FILE_FORMAT, snapshot, self._checksums)

    @torch.inference_mode()
    def load(self, path: Path, recompute_keys: bool = False) -> NeuralMap:
        """Cells and keys from other weights are rebuilt from the occupancy and the thumbnails."""
        with open_tensor_file(path, MEMORY_FILE_FORMAT) as (tensors, metadata):
            sections: dict[str, Tensors] = {section: {} for section in _SECTIONS}
            for key, value in tensors.items():
                section, name = key.split("/", 1)
                sections[section][name] = value
            neural_map = self._make_map(len(sections["places"]["memory"]))
            neural_map.restore_snapshot(sections, is_same_fusion=metadata["fusion"] == self._checksums["fusion"])
            keyframes = neural_map.keyframes
            if len(keyframes) and (recompute_keys or metadata["recogniser"] != self._checksums["recogniser"]):
                batches = torch.from_numpy(keyframes.thumbnails[: len(keyframes)]).split(_BATCH_SIZE)
                device = neural_map.grid.device
                keyframes.set_keys(
                    torch.cat([self._network.compute_descriptor(batch.to(device)).key for batch in batches])
                )
        return neural_map
