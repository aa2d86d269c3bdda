from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from bag_forms import encode_with_false_size

from memory_nav.core.errors import UserError
from memory_nav.core.image_decoding import decode_raw, read_photo_file
from memory_nav.core.message_conversion import read_image

ORANGE = np.array([200, 100, 50])
HEIGHT = 48
WIDTH = 62
BAYER_LAYOUTS = ["bayer_rggb", "bayer_bggr", "bayer_gbrg", "bayer_grbg"]


def make_samples(layout):
    """An orange image, as (height, width, channels). Alpha is opaque at 16 bits."""
    value_by_letter = {"r": 200, "g": 100, "b": 50, "a": 65535}
    values = np.array([value_by_letter[letter] for letter in layout.removeprefix("bayer_")])
    if layout in BAYER_LAYOUTS:
        return np.tile(values.reshape(2, 2, 1), (HEIGHT // 2, WIDTH // 2, 1))
    return np.tile(values, (HEIGHT, WIDTH, 1))


def read_raw(samples, encoding, is_bigendian=False):
    rows = np.pad(samples.reshape(HEIGHT, -1).view(np.uint8), ((0, 0), (0, 3)), constant_values=255)
    size = {"width": WIDTH, "height": HEIGHT, "step": rows.shape[1]}
    return read_image(SimpleNamespace(data=rows.tobytes(), encoding=encoding, is_bigendian=is_bigendian, **size))


def read_compressed(data, image_format):
    return read_image(SimpleNamespace(data=data, format=image_format))


def encode_image(pixels, codec):
    return cv2.imencode(f".{codec}", pixels)[1].tobytes()


@pytest.mark.parametrize("layout", ["rgb", "bgr", "rgba", "bgra", *BAYER_LAYOUTS])
def test_16_bit_images_decode_at_each_sensor_depth_and_byte_order(layout):
    for bit_depth in (10, 12, 14, 16):
        for dtype in ("<u2", ">u2"):
            samples = (make_samples(layout) << (bit_depth - 8)).clip(max=65535).astype(dtype)
            assert (read_raw(samples, f"{layout}16", dtype == ">u2") == ORANGE).all()


def test_mono16_decodes_to_gray_and_black_stays_black():
    for value, expected in ((200 << 4, 200), (200 << 8, 200), (0, 0)):
        rgb = read_raw(np.full((HEIGHT, WIDTH), value, "<u2"), "mono16")
        assert (rgb.shape, np.unique(rgb).tolist()) == ((HEIGHT, WIDTH, 3), [expected])


@pytest.mark.parametrize(("padding", "step"), [(0, WIDTH), (2, WIDTH + 2), (0, 3 * WIDTH)])
def test_nv24_decodes_like_nv12_of_the_same_image(rng, padding, step):
    luma = rng.integers(16, 236, (HEIGHT, WIDTH + padding), np.uint8)
    chroma = rng.integers(16, 241, (HEIGHT // 2, (WIDTH + padding) // 2, 2), np.uint8)
    expected = decode_raw(luma.tobytes() + chroma.tobytes(), "nv12", WIDTH, HEIGHT, WIDTH + padding)
    data = luma.tobytes() + chroma.repeat(2, 0).repeat(2, 1).tobytes()
    assert np.abs(decode_raw(data, "nv24", WIDTH, HEIGHT, step).astype(int) - expected).max() <= 1


@pytest.mark.parametrize("layout", BAYER_LAYOUTS)
def test_compressed_bayer_is_demosaiced(layout):
    samples = make_samples(layout)
    for data, image_format in (
        (encode_image(samples.astype(np.uint8), "jpeg"), f"{layout}8; jpeg compressed "),
        (encode_image(samples.astype(np.uint8), "jpeg"), f"{layout}8; jpeg compressed {layout}8"),
        (encode_image((samples << 4).astype(np.uint16), "png"), f"{layout}16; png compressed "),
        (encode_image((samples << 8).astype(np.uint16), "tiff"), f"{layout}16; tiff compressed "),
    ):
        assert np.abs(read_compressed(data, image_format) - ORANGE).max() <= 4


def test_bayer_that_the_publisher_converted_is_not_demosaiced_again(rng):
    gray = rng.integers(0, 256, (HEIGHT, WIDTH, 1), np.uint8)
    assert (read_compressed(encode_image(gray, "png"), "bayer_rggb8; png compressed mono8") == gray).all()
    color = encode_image(make_samples("bgr").astype(np.uint8), "png")
    assert (read_compressed(color, "bayer_rggb8; png compressed ") == ORANGE).all()


def test_compressed_12_bit_color_keeps_its_brightness():
    data = encode_image((make_samples("bgr") << 4).astype(np.uint16), "png")
    assert (read_compressed(data, "rgb16; png compressed bgr16") == ORANGE).all()


def test_depth_image_is_rejected_with_its_encoding():
    depths = np.full((HEIGHT, WIDTH), 1500, np.uint16)
    with pytest.raises(ValueError, match="'16UC1' is that of a depth image"):
        read_raw(depths, "16UC1")
    with pytest.raises(ValueError, match="depth image"):
        read_compressed(encode_image(depths, "png"), "16UC1; png compressed ")


@pytest.mark.parametrize("codec", ["jpeg", "png"])
@pytest.mark.parametrize("side", [12000, 40000])
def test_oversized_header_is_rejected_before_decoding(codec, side, tmp_path, monkeypatch):
    (path := tmp_path / "photo").write_bytes(data := encode_with_false_size(codec, side))
    monkeypatch.setattr(cv2, "imdecode", lambda *arguments: pytest.fail("the pixels were allocated"))
    with pytest.raises(ValueError, match="outside the limits"):
        read_compressed(data, codec)
    with pytest.raises(UserError, match="outside the limits"):
        read_photo_file(path)


@pytest.mark.parametrize("codec", ["jpeg", "png", "tiff", "bmp", "ppm", "webp"])
def test_corrupt_data_decodes_or_raises_value_error(codec, rng):
    original = encode_image(make_samples("bgr").astype(np.uint8), codec)
    error_count = 0
    for _ in range(150):
        data = np.frombuffer(original, np.uint8)[: rng.integers(1, 3 * len(original))].copy()
        data[rng.integers(0, min(len(data), 200), 2)] = rng.integers(0, 256, 2)
        try:
            assert read_compressed(data.tobytes(), codec).shape[2] == 3
        except ValueError:
            error_count += 1
    assert error_count > 0
