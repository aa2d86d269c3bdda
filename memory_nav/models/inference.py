"""Selects the device, and the encoder's fastest backend on it."""

import statistics
import time
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor, nn

from memory_nav.core.errors import UserError
from memory_nav.models.layers import Encoding, fuse_batch_norms
from memory_nav.models.lens_encoders import SmallEncoder

Encode = Callable[[Tensor], Encoding]
_WARM_UP_COUNT = 5
_TIMED_COUNT = 20
_MAX_TIMING_DURATION_S = 0.4


def prefers_bfloat16(device: torch.device) -> bool:
    """On a CPU with instructions for it, it is much faster than float32; on others it is slower."""
    cpu_info = Path("/proc/cpuinfo")
    return device.type == "cpu" and cpu_info.exists() and "avx512_bf16" in cpu_info.read_text()


def _make_blank_view(view_size: tuple[int, int], device: torch.device) -> Tensor:
    return torch.zeros(1, *view_size, 3, dtype=torch.uint8, device=device)


class GraphedEncoder:
    """Replays the encoder's kernels as one CUDA graph. They are so small that launching them is most of the cost."""

    @torch.inference_mode()
    def __init__(self, encoder: nn.Module, view_size: tuple[int, int], device: torch.device) -> None:
        self._encoder = encoder  # the graph holds only the addresses of its weights
        self._view = _make_blank_view(view_size, device)
        self._graph = torch.cuda.CUDAGraph()
        side_stream = torch.cuda.Stream()
        side_stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(side_stream):
            for _ in range(_WARM_UP_COUNT):
                encoder(self._view)
        torch.cuda.current_stream().wait_stream(side_stream)
        with torch.cuda.graph(self._graph):
            self._encoding = encoder(self._view)

    @torch.inference_mode()
    def __call__(self, view: Tensor) -> Encoding:
        self._view.copy_(view)
        self._graph.replay()
        return Encoding._make(tensor.clone() for tensor in self._encoding)


def create_backends(encoder: nn.Module, view_size: tuple[int, int], device: torch.device) -> dict[str, Encode]:
    """The candidates, by name. A CPU has one, so that its results do not depend on a timing."""
    if device.type == "cpu" and isinstance(encoder, SmallEncoder) and find_spec("onnxruntime"):  # Python 3.15 has none
        from memory_nav.models.onnx_backend import OnnxEncoder

        return {"float32 in ONNX Runtime": OnnxEncoder(encoder, view_size)}
    # In bfloat16, 4% of the small encoder's columns move by over half a bin.
    cpu_dtype = "bfloat16" if prefers_bfloat16(device) and not isinstance(encoder, SmallEncoder) else "float32"
    dtypes = [cpu_dtype] if device.type == "cpu" else ["float32", "float16"]
    eager = {name: fuse_batch_norms(encoder, getattr(torch, name)).to(device) for name in dtypes}
    if device.type == "cpu":
        return {**eager}
    return {
        **eager,
        **{f"{name} in a CUDA graph": GraphedEncoder(model, view_size, device) for name, model in eager.items()},
    }


@torch.inference_mode()
def measure_latency(encode: Encode, view_size: tuple[int, int], device: torch.device) -> float:
    """The median seconds per frame."""
    view = _make_blank_view(view_size, device)
    encode(view)  # the first call compiles kernels
    deadline = time.perf_counter() + _MAX_TIMING_DURATION_S
    durations: list[float] = []
    while len(durations) < _TIMED_COUNT and (start_time := time.perf_counter()) < deadline:
        encode(view).features.cpu()  # waits for a GPU to finish
        durations.append(time.perf_counter() - start_time)
    return statistics.median(durations)


def select_backend(encoder: nn.Module, view_size: tuple[int, int], device: torch.device) -> tuple[str, Encode]:
    """The fastest backend's name and function. `view_size` is (height, width)."""
    backends = list(create_backends(encoder, view_size, device).items())
    return (
        min(backends, key=lambda item: measure_latency(item[1], view_size, device))
        if len(backends) > 1
        else backends[0]
    )


def choose_device(name: str) -> torch.device:
    if name not in ("auto", "cpu", "cuda"):
        raise UserError(f"device must be auto, cpu or cuda, got '{name}'")
    if name == "cuda" and not torch.cuda.is_available():
        raise UserError("device is cuda, but this torch finds no CUDA device; use auto or cpu")
    return torch.device("cuda" if name != "cpu" and torch.cuda.is_available() else "cpu")
