"""Runs an encoder on the CPU with ONNX Runtime, which takes about half the time of torch for a small CNN."""

import hashlib

import onnxruntime
import torch
from safetensors.torch import save
from torch import Tensor, nn

from memory_nav.models.layers import Encoding
from memory_nav.models.onnx_export import export_encoder

_graphs: dict[bytes, bytes] = {}  # by the checksum of the weights, since tracing takes most of a second


class OnnxEncoder:
    def __init__(self, encoder: nn.Module, view_size: tuple[int, int]) -> None:
        """`view_size` is (height, width). It uses as many threads as torch does."""
        checksum = hashlib.sha256(save({name: value.contiguous() for name, value in encoder.state_dict().items()}))
        if (key := checksum.digest()) not in _graphs:
            _graphs[key] = export_encoder(encoder, view_size)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")  # the other stages need the cores
        self._session = onnxruntime.InferenceSession(_graphs[key], options, ["CPUExecutionProvider"])

    def __call__(self, view: Tensor) -> Encoding:
        return Encoding._make(map(torch.from_numpy, self._session.run(None, {"views": view.float().numpy()})))
