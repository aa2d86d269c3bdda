"""Times one write and read of the sparse DNC memory against a dense one."""

import time
from collections.abc import Callable
from importlib.util import find_spec

import numpy as np
import torch
from torch import Tensor

from memory_nav.memory.dnc.access import DncMemory, ReadInterface, WriteInterface

_WIDTH = 64
_HEADS = 2
_LINKS_PER_ROW = 8
_ROUND_COUNT = 3
_STEPS_PER_ROUND = 10
StepFunction = Callable[[WriteInterface, ReadInterface], Tensor]


def get_baseline_name() -> str:
    return "PyPI's dnc" if find_spec("dnc") else "our dense form"


def _create_step(row_count: int, links_per_row: int | None, device: torch.device) -> StepFunction:
    memory = DncMemory(row_count, _WIDTH, _HEADS, links_per_row=links_per_row)
    state = memory.initial_state(1, device)

    def run_step(write: WriteInterface, read: ReadInterface) -> Tensor:
        nonlocal state
        vectors, state = memory(state, write, read)
        return vectors

    return run_step


def _create_pypi_step(row_count: int, device: torch.device) -> StepFunction:
    from dnc import Memory

    memory = Memory(1, row_count, _WIDTH, _HEADS, gpu_id=0 if device.type == "cuda" else -1)
    state = memory.reset()

    def run_step(write: WriteInterface, read: ReadInterface) -> Tensor:
        key, strength, erase, vector, _, allocation_gate, write_gate = (field[:, None] for field in write)
        memory.write(key, vector, erase, write.free_gates, read.strengths, strength, write_gate, allocation_gate, state)
        return memory.read(*read, state)[0]

    return run_step


@torch.inference_mode()
def measure_step_times(row_count: int, device: torch.device) -> list[float]:
    """The median step times (ms) of the baseline and of the sparse memory, with soft random gates."""
    generator = torch.Generator().manual_seed(0)

    def rand(*shape: int) -> Tensor:
        return torch.rand(1, *shape, generator=generator).to(device)

    def measure_step(step: StepFunction) -> float:
        write = WriteInterface(rand(_WIDTH), 1 + rand(), rand(_WIDTH), rand(_WIDTH), rand(_HEADS), rand(), rand())
        read = ReadInterface(rand(_HEADS, _WIDTH), 1 + rand(_HEADS), rand(_HEADS, 3).softmax(2))
        start_time = time.perf_counter()
        step(write, read).cpu()  # synchronizes with the GPU
        return 1000 * (time.perf_counter() - start_time)

    baseline = _create_pypi_step(row_count, device) if find_spec("dnc") else _create_step(row_count, None, device)
    sparse = _create_step(row_count, _LINKS_PER_ROW, device)
    for _ in range(row_count):  # an empty sparse memory has no links, and would be unrealistically fast
        measure_step(sparse)
    # Interleaved, so that other load on the machine slows both.
    steps = [step for step in (baseline, sparse) for _ in range(_STEPS_PER_ROUND)] * _ROUND_COUNT
    return np.median(np.reshape([measure_step(step) for step in steps], (_ROUND_COUNT, 2, -1)), (0, 2)).tolist()
