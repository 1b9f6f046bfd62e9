import struct
import tracemalloc
import zlib
from contextlib import suppress

import cv2
import numpy as np
import pytest
from helpers import make_compressed_depth_message, make_image_message
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from vv_core.camera import Camera
from vv_core.codecs import decode_color, decode_depth
from vv_core.errors import InputError
from vv_core.frames import color_from_image, frame_from_image

RVL_FORMAT = "16UC1; compressedDepth rvl"
CODEC_HEADER = bytes(12)


@given(arrays("u2", (5, 7), elements=st.sampled_from([0, 0, 1, 700, 701, 65535])))
def test_decode_depth_round_trips_with_every_codec(depth):
    for codec in ("", "png", "rvl"):
        image = make_compressed_depth_message(depth, codec)
        assert np.array_equal(decode_depth(image.format, image.data), depth)


def test_decode_depth_decodes_known_rvl_code():
    # One zero, then two nonzero pixels: +5 (zigzag 10, in two nibbles) and -1 (zigzag 1).
    data = CODEC_HEADER + struct.pack("<III", 3, 1, 0x12A11000)
    assert decode_depth(RVL_FORMAT, data).tolist() == [[0, 5, 4]]


@given(st.binary(max_size=60), st.sampled_from([RVL_FORMAT, "32FC1; compressedDepth", "png"]))
def test_decode_depth_of_arbitrary_bytes_has_header_size_or_raises_input_error(data, image_format):
    for prefix in (b"", CODEC_HEADER + struct.pack("<II", 4, 3)):
        with suppress(InputError):
            assert decode_depth(image_format, prefix + data).shape == (3, 4)


@pytest.mark.parametrize("codec", ["png", "rvl"])
def test_decode_depth_rejects_truncated_data(codec):
    image = make_compressed_depth_message(np.arange(500, 2500, dtype="u2").reshape(40, 50), codec)
    with pytest.raises(InputError, match="corrupt"):
        decode_depth(image.format, image.data[: len(image.data) // 2])


@pytest.mark.parametrize("side", [12000, 60000])
def test_oversized_image_is_rejected_before_allocation(side):
    png = bytearray(cv2.imencode(".png", np.zeros((4, 4), "u1"))[1])
    png[16:24] = struct.pack(">II", side, side)  # The size in the IHDR chunk.
    png[29:33] = struct.pack(">I", zlib.crc32(png[12:29]))  # That chunk's checksum.
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match="134,217,728"):
            decode_color(png, "oversized.png")
        with pytest.raises(InputError, match="134,217,728"):
            decode_depth(RVL_FORMAT, CODEC_HEADER + struct.pack("<II", side, side))
        with pytest.raises(InputError, match="8192 pixels per side"):
            color_from_image(make_image_message(np.zeros((1, side), "u1"), "mono8"))
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < side * side / 10


def test_frame_from_image_rejects_wrong_depth_unit():
    camera = Camera.from_focal_length(320, 240, 300)
    millimeters = np.full((240, 320), 1400, "u2")
    with pytest.raises(InputError, match="must be in millimeters"):
        frame_from_image(make_image_message(millimeters // 1000, "16UC1"), camera)
    float_millimeters = millimeters.astype("f4")
    float_millimeters[0, 0] = 60  # One plausible value must not disable the check.
    with pytest.raises(InputError, match="must be in meters"):
        frame_from_image(make_image_message(float_millimeters, "32FC1"), camera)
    assert not frame_from_image(make_image_message(np.zeros_like(millimeters)), camera).depth.any()
