import pytest
import torch
from assets import ENCODER_SETTINGS
from scenes import make_divided_room, make_simulation

from memory_nav.core.camera import Rectifier
from memory_nav.core.geometry import Pose
from memory_nav.core.lens_view import LensView
from memory_nav.models.encoder_selection import assemble_encoder, load_models
from memory_nav.models.inference import create_backends, measure_latency
from memory_nav.perception.floor_boundary import decode_boundary

CUDA = pytest.param("cuda", marks=pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA"))


@pytest.mark.parametrize("device", ["cpu", CUDA])
@pytest.mark.parametrize("name", ENCODER_SETTINGS)
@torch.inference_mode()
def test_every_backend_matches_the_reference_encoder(name, device, robot, request):
    backbone = request.getfixturevalue("backbone") if name == "large" else ""
    simulator, _ = make_simulation(make_divided_room())
    views = []
    for heading in range(3):
        simulator.base.pose = Pose(1, 1, heading)
        views.append(
            torch.from_numpy(
                (Rectifier if name == "rectified" else LensView)(simulator.camera.intrinsics, 0)(simulator.capture())
            )[None]
        )
    encoder, view_size = assemble_encoder(*load_models(*ENCODER_SETTINGS[name]), backbone, robot)
    expected = decode_boundary(encoder(torch.cat(views)).boundary_logits)[0]
    for backend, encode in create_backends(encoder, view_size, torch.device(device)).items():
        encodings = [encode(view.to(device)) for view in views]  # a call must not overwrite an earlier result
        actual = decode_boundary(torch.cat([encoding.boundary_logits for encoding in encodings]))[0].cpu()
        assert ((actual - expected).abs() < 0.5).float().mean() > 0.97, backend
        assert measure_latency(encode, view_size, torch.device(device)) > 0
