"""Decode image files and the compressed depth formats of ROS's image_transport."""

import struct
import warnings
from io import BytesIO
from typing import Any

import cv2
import numpy as np
from PIL import Image, ImageOps

from vv_core.errors import InputError
from vv_core.extras import describe_missing_module
from vv_core.jit import njit

MAX_PIXEL_COUNT = 2**27  # Of a decoded image; about 134 million.
# Formats that Pillow decodes, because OpenCV's builds may lack them.
PILLOW_FORMATS = ("HEIF", "AVIF")
# Bytes 4 to 10 of a HEIF file: the box type, and the start of the brands heic, heix, mif1 and msf1.
HEIF_SIGNATURES = (b"ftyphe", b"ftypmi", b"ftypms")

# The compression format, then the inverse-depth quantization parameters A and B.
_COMPRESSED_DEPTH_HEADER = struct.Struct("<iff")
_RVL_HEADER = struct.Struct("<II")  # Width and height.

# States of the RVL decoder. A positive state is the number of pixels remaining in a nonzero run.
_EXPECT_ZERO_COUNT = -1
_EXPECT_NONZERO_COUNT = 0


def decode_image(data: Any, name: str, flags: int = cv2.IMREAD_UNCHANGED) -> np.ndarray:
    """Decode the contents of an image file.

    Args:
        data: The encoded bytes, as any buffer.
        name: Identifies the data in error messages.
        flags: Flags for `cv2.imdecode`. The default keeps the bit depth and the channels.

    Returns:
        (H, W) or (H, W, C) pixels, with color channels in BGR order.

    Raises:
        InputError: The data is corrupt, or the image has more than MAX_PIXEL_COUNT pixels.
    """
    file = _open_image(data, name)
    width, height = file.size
    if width * height > MAX_PIXEL_COUNT:
        raise InputError(
            f"{name} is {width}x{height}, which exceeds the maximum of {MAX_PIXEL_COUNT:,} pixels"
        )
    if file.format in PILLOW_FORMATS:
        return _decode_with_pillow(file, name, keep_alpha=flags == cv2.IMREAD_UNCHANGED)
    image = cv2.imdecode(np.frombuffer(data, np.uint8), flags)
    if image is None:
        raise InputError(f"{name} is corrupt or is not an image")
    return image


def decode_color(data: Any, name: str) -> np.ndarray:
    """Decode an image file as (H, W, 3) uint8 RGB, applying its EXIF orientation.

    The arguments and errors are those of `decode_image`.
    """
    return cv2.cvtColor(decode_image(data, name, cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB)


def _decode_with_pillow(file: Image.Image, name: str, *, keep_alpha: bool) -> np.ndarray:
    """Decode an opened image as upright uint8 BGR, or BGRA if it has alpha and `keep_alpha`."""
    has_alpha = keep_alpha and file.has_transparency_data
    try:
        pixels = np.asarray(ImageOps.exif_transpose(file).convert("RGBA" if has_alpha else "RGB"))
    except (OSError, ValueError, RuntimeError, SyntaxError, EOFError) as error:
        raise InputError(f"{name} is corrupt or is not an image") from error
    return cv2.cvtColor(pixels, cv2.COLOR_RGBA2BGRA if has_alpha else cv2.COLOR_RGB2BGR)


def _open_image(data: Any, name: str) -> Image.Image:
    """Read an image file's header, without decoding its pixels."""
    stream = BytesIO(data)
    if stream.read(10)[4:] in HEIF_SIGNATURES:
        _register_heif_decoder(name)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            return Image.open(stream)
    except Image.DecompressionBombError as error:
        raise InputError(f"{name} exceeds the maximum of {MAX_PIXEL_COUNT:,} pixels") from error
    except (OSError, ValueError, RuntimeError) as error:
        raise InputError(f"{name} is corrupt or is not an image") from error


def _register_heif_decoder(name: str) -> None:
    """Load the optional decoder for the file `name`, or raise InputError that names its extra."""
    try:
        from pillow_heif import register_heif_opener
    except ModuleNotFoundError as error:
        raise InputError(f"{name} is a HEIF image: {describe_missing_module(error)}") from error
    register_heif_opener()


def decode_depth(image_format: str, data: Any) -> np.ndarray:
    """Decode the depth in a sensor_msgs/CompressedImage.

    Args:
        image_format: The message's `format`, such as "16UC1; compressedDepth rvl".
        data: The message's `data`.

    Returns:
        (H, W) uint16 millimeters or float32 meters; 0 where there is no depth.

    Raises:
        InputError: The data is corrupt or truncated, or has more than MAX_PIXEL_COUNT pixels.
    """
    name = f"the {image_format!r} data"
    data = memoryview(data)
    if "compressedDepth" not in image_format:  # The `compressed` transport uses a 16-bit PNG.
        return decode_image(data, name)
    min_size = _COMPRESSED_DEPTH_HEADER.size + _RVL_HEADER.size
    if len(data) < min_size:
        raise InputError(f"{name} is truncated: {len(data)} bytes; expected at least {min_size}")
    _, quantization_a, quantization_b = _COMPRESSED_DEPTH_HEADER.unpack_from(data)
    payload = data[_COMPRESSED_DEPTH_HEADER.size :]
    if image_format.endswith("rvl"):
        values = _decode_rvl(payload, name)
    else:
        values = decode_image(payload, name)
    if not image_format.startswith("32FC1") or values.dtype != np.uint16:
        return values
    with np.errstate(all="ignore"):
        # The encoder stores minus infinity (too near to measure) as B modulo 2**16.
        valid_mask = (values > 0) & (values != np.trunc(quantization_b) % 2**16)
        return np.float32(quantization_a) / (values - np.float32(quantization_b)) * valid_mask


def _decode_rvl(data: memoryview, name: str) -> np.ndarray:
    """Decode an RVL header and payload as (H, W) uint16."""
    width, height = _RVL_HEADER.unpack_from(data)
    if not 0 < width * height <= MAX_PIXEL_COUNT:
        raise InputError(f"{name} is {width}x{height}; expected 1 to {MAX_PIXEL_COUNT:,} pixels")
    word_count = (len(data) - _RVL_HEADER.size) // 4
    words = np.frombuffer(data, "<u4", word_count, _RVL_HEADER.size)
    pixels = np.zeros(width * height, np.uint16)
    if not _unpack_rvl(words.copy(), pixels):
        raise InputError(f"{name} is corrupt or truncated")
    return pixels.reshape(height, width)


@njit("b1(u4[::1], u2[::1])", cache=True, nogil=True)
def _unpack_rvl(words: np.ndarray, pixels: np.ndarray) -> bool:
    """Decode Wilson's run-length, variable-length (RVL) code.

    The code is a sequence of integers that repeats: a count of zero pixels, a count of nonzero
    pixels, then each nonzero pixel as a zigzag-encoded difference from the previous one. An integer
    is a sequence of nibbles, least significant first, with three data bits and a continuation bit.

    Args:
        words: (N,) the code, eight nibbles per word, starting at the most significant.
        pixels: (H * W,) output, initialized to zero.

    Returns:
        True if the code describes exactly `len(pixels)` pixels.
    """
    pixel_index = 0
    value = 0
    bit_shift = 0
    depth = 0
    remaining_count = _EXPECT_ZERO_COUNT
    for nibble_index in range(8 * len(words)):
        nibble = int(words[nibble_index >> 3]) >> (28 - 4 * (nibble_index & 7))
        value |= (nibble & 0b0111) << bit_shift
        bit_shift += 3
        if nibble & 0b1000:
            if bit_shift > 30:
                return False
            continue
        if remaining_count == _EXPECT_ZERO_COUNT:
            pixel_index += value
            remaining_count = _EXPECT_NONZERO_COUNT
        elif remaining_count == _EXPECT_NONZERO_COUNT:
            remaining_count = value if value > 0 else _EXPECT_ZERO_COUNT
        else:
            depth += -((value + 1) >> 1) if value & 1 else value >> 1
            pixels[pixel_index] = depth
            pixel_index += 1
            remaining_count = remaining_count - 1 if remaining_count > 1 else _EXPECT_ZERO_COUNT
        if pixel_index + max(remaining_count, 0) > len(pixels):
            return False
        if pixel_index == len(pixels):
            return True
        value = 0
        bit_shift = 0
    return False
