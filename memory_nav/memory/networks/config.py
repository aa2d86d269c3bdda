"""The sizes of a memory network. Each network type reads the fields that apply to it."""

from dataclasses import dataclass

from memory_nav.core.config_loader import check_ranges


@dataclass(frozen=True)
class NetworkConfig:
    kind: str
    width: int = 64  # of embeddings and recurrent states
    linear_embedding: bool = False
    window: int = 12  # frames that MQN, RMQN, FRMQN, MemNN and MemN2N keep
    ages: int = 12  # ages that MemNN and MemN2N distinguish
    hops: int = 3  # MemN2N's
    rows: int = 16  # the DNC's
    read_heads: int = 1
    slot_width: int = 16  # of a DNC's row, or a Neural Map's cell
    map_side: int = 8  # in cells
    map_cell: float = 2.0  # in the task's unit of length

    def __post_init__(self) -> None:
        check_ranges(self, width=(2, 1024), window=(1, 1024), ages=(1, 1024), hops=(1, 8), rows=(2, 1024))
        check_ranges(self, read_heads=(1, 8), slot_width=(1, 256), map_side=(2, 64), map_cell=(0.01, 100))
