"""The pixels of sensor_msgs/Image, CompressedImage and photo files, decoded to RGB."""

import io
import warnings
from pathlib import Path

import cv2
import numpy as np
from PIL import Image

from memory_nav.core.errors import UserError

MAX_PIXELS = 4096 * 3072
_MIN_SIDE_PX = 32
_MAX_PHOTO_BYTES = 50_000_000
_MAX_PHOTO_SIDE_PX = 640
_MAX_PHOTO_PIXELS = 128_000_000
_FILE_FORMATS = ("JPEG", "PNG", "TIFF", "BMP", "PPM", "WEBP")
_DEPTH_FORMATS = ("16UC1", "16SC1", "32FC1", "64FC1", "compressedDepth")
_SENSOR_BIT_DEPTHS = (10, 12, 14, 16)

# OpenCV names a Bayer pattern by its second row and column; ROS by its first.
_BAYER_CONVERSIONS = {
    "bayer_rggb": cv2.COLOR_BayerBG2RGB,
    "bayer_bggr": cv2.COLOR_BayerRG2RGB,
    "bayer_gbrg": cv2.COLOR_BayerGR2RGB,
    "bayer_grbg": cv2.COLOR_BayerGB2RGB,
}
# For encodings that exist in 8 and 16 bits. name: (channel count, conversion once alpha is dropped)
_CHANNEL_LAYOUTS: dict[str, tuple[int, int | None]] = {
    "rgb": (3, None),
    "bgr": (3, cv2.COLOR_BGR2RGB),
    "rgba": (4, None),
    "bgra": (4, cv2.COLOR_BGR2RGB),
    "mono": (1, cv2.COLOR_GRAY2RGB),
    **{name: (1, conversion) for name, conversion in _BAYER_CONVERSIONS.items()},
}
# encoding: (bytes per pixel, rows of data per two rows of image, conversion)
_LAYOUTS: dict[str, tuple[int, int, int | None]] = {
    **{
        f"{name}{8 * sample_size}": (channel_count * sample_size, 2, conversion)
        for sample_size in (1, 2)
        for name, (channel_count, conversion) in _CHANNEL_LAYOUTS.items()
    },
    "rgba8": (4, 2, cv2.COLOR_RGBA2RGB),
    "bgra8": (4, 2, cv2.COLOR_BGRA2RGB),
    "yuv422": (2, 2, cv2.COLOR_YUV2RGB_UYVY),
    "uyvy": (2, 2, cv2.COLOR_YUV2RGB_UYVY),
    "yuv422_yuy2": (2, 2, cv2.COLOR_YUV2RGB_YUY2),
    "yuyv": (2, 2, cv2.COLOR_YUV2RGB_YUY2),
    "nv12": (1, 3, cv2.COLOR_YUV2RGB_NV12),
    "nv21": (1, 3, cv2.COLOR_YUV2RGB_NV21),
    "nv24": (1, 6, None),
}


def is_depth_format(image_format: str) -> bool:
    """`image_format`: an Image's `encoding`, or a CompressedImage's `format`."""
    return any(name in image_format for name in _DEPTH_FORMATS)


def _reject_depth_format(image_format: str) -> None:
    if is_depth_format(image_format):
        raise ValueError(f"the image encoding '{image_format}' is that of a depth image; use the camera's color topic")


def _check_size(width: int, height: int) -> None:
    if min(width, height) < _MIN_SIDE_PX or width * height > MAX_PIXELS:
        raise ValueError(f"a {width}x{height} image is outside the limits: {_MIN_SIDE_PX} a side, 4096x3072 in all")


def read_image_size(data: bytes | memoryview) -> tuple[int, int]:
    """Width and height, without allocating the pixels: OpenCV cannot do that."""
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # about large images and damaged metadata
            with Image.open(io.BytesIO(data), formats=_FILE_FORMATS) as image:
                return image.size
    except Image.DecompressionBombError as error:
        raise ValueError("the size in the image's header is far outside the limits") from error
    except (OSError, ValueError) as error:
        raise ValueError("the image is not a whole JPEG or PNG") from error


def _decode_pixels(data: bytes | memoryview, flags: int) -> np.ndarray:
    try:
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    except cv2.error:
        pixels = None
    if pixels is None:
        raise ValueError("the image is not a whole JPEG or PNG")
    return pixels


def _scale_to_8_bits(samples: np.ndarray) -> np.ndarray:
    """Many sensors fill only the low bits, and no message field says how many: it is inferred from the maximum."""
    used_bit_count = int(samples.max()).bit_length()
    bit_depth = next(depth for depth in _SENSOR_BIT_DEPTHS if depth >= used_bit_count)
    return (samples >> (bit_depth - 8)).astype(np.uint8)


def _get_bayer_conversion(image_format: str) -> int | None:
    """compressed_image_transport writes "SOURCE; CODEC compressed TARGET", with no TARGET if it converted nothing."""
    source, _, description = image_format.partition(";")
    stored_encoding = description.partition("compressed")[2].strip() or source.strip()
    return _BAYER_CONVERSIONS.get(stored_encoding.removesuffix("8").removesuffix("16"))


def decode_compressed(data: bytes | memoryview, image_format: str = "") -> np.ndarray:
    """(height, width, 3). The codec is detected from `data`, as `format` is unreliable. Raises ValueError."""
    _reject_depth_format(image_format)
    _check_size(*read_image_size(data))
    pixels = _decode_pixels(data, cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION)
    if pixels.dtype == np.uint16:
        pixels = _scale_to_8_bits(pixels)
    elif pixels.dtype != np.uint8:
        raise ValueError(f"a compressed image must have 8-bit or 16-bit unsigned samples, got {pixels.dtype}")
    if pixels.ndim == 3:
        return cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB)
    return cv2.cvtColor(pixels, _get_bayer_conversion(image_format) or cv2.COLOR_GRAY2RGB)


def read_photo_file(path: Path, max_side_px: float = _MAX_PHOTO_SIDE_PX) -> np.ndarray:
    """(height, width, 3) RGB, with the EXIF orientation applied, and downscaled to `max_side_px`."""
    if path.stat().st_size > _MAX_PHOTO_BYTES:
        raise UserError(f"{path} is over {_MAX_PHOTO_BYTES // 10**6} MB, too large for a photo")
    data = path.read_bytes()
    try:
        width, height = read_image_size(data)
        if width * height > _MAX_PHOTO_PIXELS:
            raise ValueError(f"a {width}x{height} photo is outside the limits: {_MAX_PHOTO_PIXELS // 10**6} megapixels")
        bgr = _decode_pixels(data, cv2.IMREAD_COLOR)
    except ValueError as error:
        raise UserError(f"{path}: {error}") from error
    scale = min(1.0, max_side_px / max(bgr.shape))
    size = [max(1, round(side * scale)) for side in bgr.shape[1::-1]]
    return cv2.cvtColor(cv2.resize(bgr, size, interpolation=cv2.INTER_AREA), cv2.COLOR_BGR2RGB)


def _decode_nv24(rows: np.ndarray, width: int, height: int) -> np.ndarray:
    """A Y plane, then a UV plane with twice the step. OpenCV lacks it, so each pixel becomes a YUY2 pair."""
    luma = rows[:height, :width]
    chroma = rows[height:].reshape(height, -1)[:, : 2 * width]
    pairs = np.stack([luma.repeat(2, axis=1), chroma], axis=2)
    return np.ascontiguousarray(cv2.cvtColor(pairs, cv2.COLOR_YUV2RGB_YUY2)[:, ::2])


def decode_raw(
    data: bytes | memoryview, encoding: str, width: int, height: int, step: int, is_bigendian: bool = False
) -> np.ndarray:
    """(height, width, 3) uint8 RGB. Raises ValueError, naming the cause, for an image that cannot be read."""
    _reject_depth_format(encoding)
    if encoding not in _LAYOUTS:
        raise ValueError(f"the image encoding '{encoding}' is not one of {', '.join(_LAYOUTS)}")
    _check_size(width, height)
    bytes_per_pixel, rows_per_row_pair, conversion = _LAYOUTS[encoding]
    row_count = height * rows_per_row_pair // 2
    if encoding == "nv24" and step >= 3 * width and len(data) == step * height:
        step //= 3  # the publisher's step covers both planes
    if step < width * bytes_per_pixel or len(data) < row_count * step:
        raise ValueError(f"{len(data)} bytes with step {step} are too few for a {width}x{height} {encoding} image")
    rows = np.frombuffer(data, np.uint8, row_count * step).reshape(row_count, step)
    if encoding == "nv24":
        return _decode_nv24(rows, width, height)
    pixels = np.ascontiguousarray(rows[:, : width * bytes_per_pixel]).reshape(row_count, width, bytes_per_pixel)
    if encoding.endswith("16"):
        pixels = _scale_to_8_bits(pixels.view(">u2" if is_bigendian else "<u2")[..., :3])
    try:
        return pixels if conversion is None else cv2.cvtColor(pixels, conversion)
    except cv2.error as error:
        raise ValueError(f"a {encoding} image cannot be {width}x{height}") from error
