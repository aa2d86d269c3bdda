import pytest
import torch
from assets import FORMAT_1_CHECKPOINT

from memory_nav.core.assets import SHIPPED_CHECKPOINT
from memory_nav.core.errors import UserError
from memory_nav.core.lens_view import BODY_HEIGHT_RATIOS, LENS_HEIGHT, LENS_WIDTH, select_body_index
from memory_nav.core.robot_profile import _BODY_HEIGHT_TOLERANCE, get_protected_height, load_profile
from memory_nav.models import encoder_selection
from memory_nav.models.checkpoint import load_checkpoint
from memory_nav.models.encoder_selection import assemble_encoder, load_models, prepare_encoder
from memory_nav.models.pretrained import DINO, load_pretrained

CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def models():
    return load_checkpoint(SHIPPED_CHECKPOINT)


def test_every_valid_profile_has_a_body_that_covers_it(rng):
    for camera_height in [0.05, *rng.uniform(0.05, 0.5, 100)]:
        height = _BODY_HEIGHT_TOLERANCE * get_protected_height(camera_height)
        assert BODY_HEIGHT_RATIOS[select_body_index(height, camera_height)] * camera_height >= height


@pytest.mark.parametrize(("name", "index"), [("turtlebot4_lite", 0), ("waffle_pi", 1)])
@torch.inference_mode()
def test_assembled_encoder_gives_the_boundary_of_its_robot(models, name, index):
    views = 255 * torch.rand(1, LENS_HEIGHT, LENS_WIDTH, 3, generator=torch.Generator().manual_seed(0))
    encoder, _ = assemble_encoder(models, "small", "", load_profile(name))
    torch.testing.assert_close(encoder(views)[0], models.small(views)[0][:, index : index + 1], atol=1e-2, rtol=1e-3)


def test_auto_on_a_cpu_downloads_nothing(monkeypatch):
    monkeypatch.setattr(encoder_selection, "fetch_weights", pytest.fail)
    encoder_selection._can_run_large.cache_clear()
    assert load_models("", "auto", "", CPU)[1] == "small"


@pytest.mark.parametrize(("latency", "expected"), [(0.03, "large"), (0.09, "small")])
def test_auto_is_large_only_if_it_keeps_up(backbone, latency, expected, monkeypatch):
    monkeypatch.setattr(encoder_selection, "measure_latency", lambda *_: latency)
    encoder_selection._can_run_large.cache_clear()
    assert load_models("", "auto", backbone, CPU)[1] == expected


def test_large_without_a_backbone_names_the_remedy(models, robot):
    with pytest.raises(UserError, match=r"cannot download facebook/dinov2-small.*another encoder"):
        prepare_encoder(models, "large", "", robot, CPU)


def test_other_weights_are_refused_by_checksum(tmp_path):
    with pytest.raises(UserError, match="does not exist"):
        load_pretrained(DINO, str(tmp_path))
    (tmp_path / "model.safetensors").write_bytes(SHIPPED_CHECKPOINT.read_bytes())
    with pytest.raises(UserError, match="sha256"):
        load_pretrained(DINO, str(tmp_path))


def test_format_1_checkpoint_has_only_its_own_encoder():
    assert load_models(FORMAT_1_CHECKPOINT, "auto", "", CPU)[1] == "rectified"
    with pytest.raises(UserError, match="has format 1, and no large encoder"):
        load_models(FORMAT_1_CHECKPOINT, "large")
