"""An encoder as one ONNX graph with fixed shapes, which is what ONNX Runtime and TensorRT optimize best."""

import io
import warnings

import onnx
import torch
from torch import nn

_OPSET = 17  # old enough for TensorRT 8.6


def export_encoder(encoder: nn.Module, view_size: tuple[int, int]) -> bytes:
    """`view_size` is (height, width)."""
    buffer = io.BytesIO()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of the tracing exporter, which unlike the newer one needs no onnxscript
        torch.onnx.export(
            encoder,
            (torch.zeros(1, *view_size, 3),),
            buffer,  # type: ignore[arg-type]
            input_names=["views"],
            output_names=["edge_logits", "features"],
            opset_version=_OPSET,
            dynamo=False,
        )
    onnx.checker.check_model(graph := buffer.getvalue())
    return graph
