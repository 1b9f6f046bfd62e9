"""Shared test utilities: the command line, ROS messages without rclpy, bags and test images."""

import struct
import subprocess
import sys
from itertools import groupby
from pathlib import Path

import cv2
import numpy as np
import pytest
from rosbags.rosbag2 import StoragePlugin, Writer
from rosbags.typesys import Stores, get_typestore

from vv_control.ar.marker import render_marker_page
from vv_control.settings import ArSettings
from vv_core.camera import Camera
from vv_core.geometry import make_orthonormal_basis

REPOSITORY_ROOT = Path(__file__).parents[1]
VV_COMMAND = [sys.executable, "-m", "vv_cli"]
VV_TIMEOUT = 900  # Seconds.
TYPESTORE = get_typestore(Stores.ROS2_JAZZY)

# image_transport's default inverse-depth quantization.
MAX_COMPRESSED_DEPTH = 10  # Meters.
QUANTIZATION_A = 10100.0
QUANTIZATION_B = 1 - QUANTIZATION_A / MAX_COMPRESSED_DEPTH


def run_vv(*arguments):
    """Run `vv` in a subprocess and return the completed process, with its output as text."""
    command = [*VV_COMMAND, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, timeout=VV_TIMEOUT)


def require_real_recording(name, category="hands"):
    """Return the path of real test data, or skip the test if it is not installed."""
    path = REPOSITORY_ROOT.parent / "shared" / "data" / category / name
    if not path.exists():
        pytest.skip(f"the real test data {path} does not exist")
    return path


def compute_error_mm(joints, true_joints):
    """Return the mean distance in millimeters between two (..., 3) arrays in meters."""
    return 1000 * np.linalg.norm(joints - true_joints, axis=-1).mean()


def make_message(message_type, **fields):
    """Create a rosbags message of a type such as "std_msgs/Header"."""
    return TYPESTORE.types[message_type.replace("/", "/msg/")](**fields)


def make_header(stamp=0.0):
    """Create a std_msgs/Header in the frame `optical`, with `stamp` in seconds."""
    time = make_message("builtin_interfaces/Time", sec=int(stamp), nanosec=round(stamp % 1 * 1e9))
    return make_message("std_msgs/Header", stamp=time, frame_id="optical")


def make_image_message(pixels, encoding="16UC1", *, stamp=0.0, padding=0, big_endian=False):
    """Create a sensor_msgs/Image from (H, W) pixels, with `padding` nonzero bytes per row."""
    rows = pixels.astype(pixels.dtype.newbyteorder(">" if big_endian else "<")).view(np.uint8)
    rows = np.pad(rows, ((0, 0), (0, padding)), constant_values=77)
    return make_message(
        "sensor_msgs/Image",
        header=make_header(stamp),
        height=len(pixels),
        width=pixels.shape[1],
        encoding=encoding,
        is_bigendian=big_endian,
        step=rows.shape[1],
        data=rows.ravel(),
    )


def _encode_nibbles(value):
    """Encode an integer as nibbles of three data bits and a continuation bit, lowest first."""
    nibbles = []
    while value > 0b0111:
        nibbles.append(value & 0b0111 | 0b1000)
        value >>= 3
    return [*nibbles, value]


def encode_rvl(depth):
    """Encode (H, W) uint16 depth with Wilson's RVL code, after a width and height header."""
    # The runs must be pairs of a zero run and a nonzero run, either of which may be empty.
    runs = [list(run) for _, run in groupby(depth.ravel().tolist(), bool)]
    if runs[0][0] != 0:
        runs.insert(0, [])
    if len(runs) % 2:
        runs.append([])
    values = []
    previous_pixel = 0
    for zero_run, nonzero_run in zip(runs[::2], runs[1::2], strict=True):
        values += [len(zero_run), len(nonzero_run)]
        for pixel in nonzero_run:
            delta = pixel - previous_pixel
            values.append(2 * delta if delta >= 0 else -2 * delta - 1)  # Zigzag encoding.
            previous_pixel = pixel
    digits = "".join(f"{nibble:x}" for value in values for nibble in _encode_nibbles(value))
    words = np.frombuffer(bytes.fromhex(digits + "0" * (-len(digits) % 8)), ">u4")
    height, width = depth.shape
    return struct.pack("<II", width, height) + words.astype("<u4").tobytes()


def make_compressed_depth_message(depth, codec="png"):
    """Compress (H, W) uint16 millimeters or float meters as image_transport does by default."""
    if depth.dtype.kind == "f":
        encoding = "32FC1"
        with np.errstate(all="ignore"):
            inverse_depth = QUANTIZATION_A / depth + QUANTIZATION_B
            values = np.where(depth < MAX_COMPRESSED_DEPTH, inverse_depth, 0)
        values = values.astype(int).astype(np.uint16)
    else:
        encoding = "16UC1"
        values = depth
    payload = encode_rvl(values) if codec == "rvl" else cv2.imencode(".png", values)[1].tobytes()
    codec_header = struct.pack("<iff", 0, QUANTIZATION_A, QUANTIZATION_B)
    return make_message(
        "sensor_msgs/CompressedImage",
        header=make_header(),
        format=f"{encoding}; compressedDepth {codec}".strip(),
        data=np.frombuffer(codec_header + payload, np.uint8),
    )


def make_camera_info_message(camera, **overrides):
    """Create a sensor_msgs/CameraInfo. `overrides` replace fields; `roi` is given as a dict."""
    roi = {"x_offset": 0, "y_offset": 0, "width": 0, "height": 0} | overrides.pop("roi", {})
    fields = {
        "header": make_header(),
        "height": camera.height,
        "width": camera.width,
        "distortion_model": "plumb_bob",
        "d": np.array(camera.distortion, float),
        "k": camera.matrix.ravel(),
        "r": np.eye(3).ravel(),
        "p": (camera.matrix @ np.eye(3, 4)).ravel(),
        "binning_x": 0,
        "binning_y": 0,
        "roi": make_message("sensor_msgs/RegionOfInterest", do_rectify=False, **roi),
    }
    return make_message("sensor_msgs/CameraInfo", **(fields | overrides))


def write_bag(path, messages, storage="MCAP"):
    """Write (topic, message) pairs to a new rosbag2 directory, and return `path`."""
    with Writer(path, version=9, storage_plugin=StoragePlugin[storage]) as writer:
        connections = {}
        for timestamp, (topic, message) in enumerate(messages):
            message_type = message.__msgtype__
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, message_type, typestore=TYPESTORE)
            data = TYPESTORE.serialize_cdr(message, message_type)
            writer.write(connections[topic], timestamp, data)
    return path


def render_marker_image():
    """Render the printed AR marker page lying on a table.

    Returns:
        The (480, 640, 3) RGB image, its camera, and the marker's (3, 3) axes and (3,) position in
        the optical frame, in meters.
    """
    camera = Camera.from_focal_length(640, 480, 600)
    position = np.array([0.05, 0.08, 0.6])
    axes = make_orthonormal_basis(np.array([0.3, 0.6, -0.8]), np.array([0, -0.8, -0.6]))
    page = np.array(render_marker_page(ArSettings()).convert("L").reduce(10))  # 1 mm per pixel.
    page_origin = position - axes[:, 1] * 0.1045 - axes[:, 0] * 0.148  # The corner of an A4 page.
    homography = camera.matrix @ np.c_[axes[:, 1] / 1000, axes[:, 0] / 1000, page_origin]
    gray = cv2.warpPerspective(page, homography, (camera.width, camera.height), borderValue=120)
    return cv2.cvtColor(gray, cv2.COLOR_GRAY2RGB), camera, axes, position
