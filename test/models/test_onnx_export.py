import numpy as np
import pytest
import torch
from assets import ENCODER_SETTINGS
from scenes import make_divided_room, make_simulation

from memory_nav.cli.main import main
from memory_nav.core.camera import Rectifier
from memory_nav.core.lens_view import LensView
from memory_nav.models.encoder_selection import assemble_encoder, load_models

onnxruntime = pytest.importorskip("onnxruntime")


@pytest.mark.parametrize("name", ENCODER_SETTINGS)
def test_exported_encoder_matches_torch(name, tmp_path, robot, request):
    backbone = request.getfixturevalue("backbone") if name == "large" else ""
    path = tmp_path / "encoder.onnx"
    simulator, _ = make_simulation(make_divided_room())
    checkpoint, encoder = ENCODER_SETTINGS[name]
    assert main(["export", str(path), "--checkpoint", checkpoint, "--encoder", encoder, "--backbone", backbone]) == 0
    views = (Rectifier if name == "rectified" else LensView)(simulator.camera.intrinsics, 0)(simulator.capture())[
        None
    ].astype(np.float32)
    with torch.no_grad():
        expected = assemble_encoder(*load_models(checkpoint, encoder), backbone, robot)[0](torch.from_numpy(views))
    outputs = onnxruntime.InferenceSession(path).run(["edge_logits", "features"], {"views": views})
    for output, tensor in zip(outputs, expected, strict=True):
        np.testing.assert_allclose(output, tensor.numpy(), rtol=1e-4, atol=1e-2)
