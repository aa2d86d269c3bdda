import json

import cv2
import numpy as np
import pytest
from PIL import Image
from scenes import make_room, make_simulation

from memory_nav.cli.main import main
from memory_nav.core.geometry import Pose


@pytest.fixture(scope="module")
def image():
    """A wall 1 m from the Waffle Pi's camera, whose base is at row 146.8."""
    return make_simulation(make_room(4, 4), Pose(2.924, 2), seed=12)[0].capture()


def run_perceive(directory, *options):
    return main(
        ["perceive", str(directory), "--json", str(directory / "out.json"), "--device", "cpu", *map(str, options)]
    )


@pytest.mark.parametrize("encoder", ["large", "small"])
def test_boundary_is_in_the_pixels_of_each_original_image(encoder, image, tmp_path, request):
    Image.fromarray(image).save(tmp_path / "a b.PNG")
    Image.fromarray(cv2.resize(image, None, fx=8, fy=8)).save(tmp_path / "big.jpeg")
    exif = Image.Exif()
    exif[274] = 6  # the orientation of a phone that is held upright
    Image.fromarray(np.rot90(image)).save(tmp_path / "phone.jpg", exif=exif, quality=95)
    (tmp_path / "._big.jpeg").write_bytes(b"a resource fork")
    (tmp_path / "notes.txt").write_text("not an image")
    options = ["--backbone", request.getfixturevalue("backbone")] if encoder == "large" else ["--encoder", "small"]
    for _ in range(2):  # its own output may be replaced, and is not read as input
        assert run_perceive(tmp_path, "--out", tmp_path, *options) == 0
    boundaries = json.loads((tmp_path / "out.json").read_text())
    assert list(boundaries) == ["a b.PNG", "big.jpeg", "phone.jpg"]
    for (name, points), scale in zip(boundaries.items(), (1, 8, 1), strict=True):
        x, y = np.transpose(points) / scale
        assert (x[0], x[-1]) == pytest.approx((0, 319), abs=3)
        assert np.median(y) == pytest.approx(146.8, abs=2.5)
        assert Image.open(tmp_path / f"{name}.boundary.jpg").size == (320 * scale, 240 * scale)


def test_photo_with_the_name_of_an_overlay_is_not_replaced(image, tmp_path, capsys):
    for name in ("a.jpg", "a.jpg.boundary.jpg"):
        Image.fromarray(image).save(tmp_path / name)
    assert run_perceive(tmp_path, "--encoder", "small", "--out", tmp_path) == 2
    assert "a.jpg.boundary.jpg exists" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("file_name", "cause"), [("notes.txt", "has no image"), ("cut.jpg", "cut.jpg"), ("out.json", "earlier output")]
)
def test_bad_input_is_named_and_left_unchanged(file_name, cause, image, tmp_path, capsys):
    (tmp_path / file_name).write_text('{"mine": 1}')
    if file_name != "notes.txt":
        Image.fromarray(image).save(tmp_path / "good.png")
    assert run_perceive(tmp_path, "--encoder", "small") == 2
    assert cause in capsys.readouterr().err
    assert (tmp_path / file_name).read_text() == '{"mine": 1}'
