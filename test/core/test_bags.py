"""Bags in every storage format, including damaged ones."""

import struct

import numpy as np
import pytest
import zstandard
from helpers import (
    TYPESTORE,
    make_camera_info_message,
    make_compressed_depth_message,
    make_header,
    make_image_message,
    make_message,
    write_bag,
)
from mcap.reader import SeekingReader
from mcap.writer import CompressionType, Writer
from rosbags import rosbag1
from rosbags.typesys import Stores, get_typestore

from vv_core.camera import Camera
from vv_core.errors import InputError
from vv_core.images import open_pictures
from vv_core.recordings import open_recording

CAMERA = Camera.from_focal_length(32, 24, 30)
INFO_MESSAGE = ("/cam/depth/camera_info", make_camera_info_message(CAMERA))
DEPTH_VALUES = list(range(500, 512))


def make_depth_messages(values=DEPTH_VALUES):
    """Return a calibration and incompressible images whose first pixels are `values`."""
    images = np.random.default_rng(0).integers(400, 60000, (len(values), 24, 32), np.uint16)
    images[:, 0, 0] = values
    return [INFO_MESSAGE, *(("/cam/depth/image_raw", make_image_message(i)) for i in images)]


def read_depth_values(path, **options):
    return [frame.depth[0, 0].item() for frame in open_recording(path, **options)]


def write_mcap(path, messages, compress_message=bytes, **options):
    """Write an MCAP file with three images per chunk, and return the chunks' index records."""
    with path.open("w+b") as file:
        writer = Writer(file, **{"chunk_size": 4500, "compression": CompressionType.NONE} | options)
        writer.start("ros2")
        channel_ids = {}
        for time, (topic, message) in enumerate(messages):
            if topic not in channel_ids:
                schema_id = writer.register_schema(message.__msgtype__, "ros2msg", b"")
                channel_ids[topic] = writer.register_channel(topic, "cdr", schema_id)
            data = compress_message(TYPESTORE.serialize_cdr(message, message.__msgtype__))
            writer.add_message(channel_ids[topic], time, data, time)
        writer.finish()
        file.seek(0)
        return SeekingReader(file).get_summary().chunk_indexes


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
def test_bag_opens_without_metadata_and_after_file_compression(tmp_path, storage):
    directory = write_bag(tmp_path / "bag", make_depth_messages(), storage)
    (directory / "metadata.yaml").unlink()
    assert read_depth_values(directory) == DEPTH_VALUES
    (file,) = directory.iterdir()
    compressed_file = directory / f"{file.name}.zstd"
    compressed_file.write_bytes(zstandard.compress(file.read_bytes()))
    assert read_depth_values(directory) == DEPTH_VALUES
    file.unlink()
    assert read_depth_values(directory) == DEPTH_VALUES
    assert read_depth_values(compressed_file) == DEPTH_VALUES


def test_bag_decompresses_individually_compressed_messages(tmp_path):
    write_mcap(tmp_path / "a.mcap", make_depth_messages(), zstandard.compress)
    assert read_depth_values(tmp_path / "a.mcap") == DEPTH_VALUES


def test_split_bag_is_read_in_order_and_is_not_merged_with_another_bag(tmp_path, caplog):
    for index in (2, 10):
        write_mcap(tmp_path / f"run_{index}.mcap", make_depth_messages([500 + index]))
    (tmp_path / "run_11.mcap").touch()
    assert read_depth_values(tmp_path) == [502, 510]
    assert "run_11.mcap is not a readable bag" in caplog.text
    write_mcap(tmp_path / "other_0.mcap", make_depth_messages())
    with pytest.raises(InputError, match="several bags.*other_0.mcap"):
        open_recording(tmp_path)


@pytest.mark.parametrize(
    ("compression", "expected_count"), [(CompressionType.NONE, 11), (CompressionType.ZSTD, 9)]
)
def test_truncated_mcap_yields_complete_frames_and_warns_once(
    tmp_path, caplog, compression, expected_count
):
    path = tmp_path / "a.mcap"
    last_chunk = write_mcap(path, make_depth_messages(), compression=compression)[-1]
    path.write_bytes(
        path.read_bytes()[: last_chunk.chunk_start_offset + last_chunk.chunk_length - 9]
    )
    assert read_depth_values(path) == DEPTH_VALUES[:expected_count]
    assert caplog.text.count("truncated or corrupt after byte") == 1


@pytest.mark.parametrize("enable_crcs", [True, False])
def test_corrupt_mcap_chunk_is_skipped_with_a_warning(tmp_path, caplog, enable_crcs):
    path = tmp_path / "a.mcap"
    chunk = write_mcap(path, make_depth_messages(), enable_crcs=enable_crcs)[1]
    with path.open("r+b") as file:
        file.seek(chunk.chunk_start_offset + chunk.chunk_length - chunk.compressed_size)
        file.write(bytes(chunk.compressed_size))
    assert read_depth_values(path) == DEPTH_VALUES[:3] + DEPTH_VALUES[6:]
    assert "3 of the messages on /cam/depth/image_raw are unreadable" in caplog.text


def test_corrupt_sqlite_file_is_an_input_error(tmp_path):
    (path,) = write_bag(tmp_path / "bag", make_depth_messages(), "SQLITE3").glob("*.db3")
    path.write_bytes(path.read_bytes()[:5000])
    with pytest.raises(InputError, match="bag.db3 is not a readable bag"):
        open_recording(path)


@pytest.mark.parametrize(
    ("option_name", "image_suffix", "expected_depth"),
    [
        ("Gain", b"", 2000),
        ("Depth Units", b"", 0.5),
        ("Depth_Units", struct.pack("<f", 0), 0.5),
        ("Gain", struct.pack("<f", 0.0001), 0.2),
    ],
)
def test_realsense_viewer_bag_states_its_depth_scale(
    tmp_path, option_name, image_suffix, expected_depth
):
    depth = np.full((24, 32), 2000, np.uint16)
    gray = np.full((24, 32), 9, np.uint8)
    messages = {
        f"sensor_0/option/{option_name}/value": make_message("std_msgs/Float32", data=0.00025),
        "sensor_0/Depth_0/info/camera_info": make_camera_info_message(CAMERA, p=np.zeros(12)),
        "sensor_0/Depth_0/image/data": make_image_message(depth, "mono16"),
        "sensor_0/Infrared_1/image/data": make_image_message(gray // 2, "8UC1"),
        "sensor_1/Color_0/image/data": make_image_message(gray, "mono8"),
    }
    path = tmp_path / "viewer.bag"
    ros1_typestore = get_typestore(Stores.ROS1_NOETIC)
    with rosbag1.Writer(path) as writer:
        for topic, message in messages.items():
            type_name = message.__msgtype__
            data = TYPESTORE.cdr_to_ros1(TYPESTORE.serialize_cdr(message, type_name), type_name)
            suffix = image_suffix if topic.endswith("data") else b""
            topic = f"/device_0/{topic}"
            connection = writer.add_connection(topic, type_name, typestore=ros1_typestore)
            writer.write(connection, 1, bytes(data) + suffix)
    assert read_depth_values(path) == [pytest.approx(expected_depth)]
    assert read_depth_values(path, depth_scale=0.0002) == [pytest.approx(0.4)]
    assert [frame.rgb[0, 0, 0] for frame in open_pictures(path)] == [9]


def test_bag_of_all_transports_has_one_depth_and_one_color_stream(tmp_path):
    def make_compressed_message(image_format):
        fields = {"header": make_header(), "format": image_format, "data": np.zeros(9, np.uint8)}
        return make_message("sensor_msgs/CompressedImage", **fields)

    depth = make_compressed_depth_message(np.full((24, 32), 500, np.uint16))
    messages = [
        INFO_MESSAGE,
        ("/cam/depth/image_raw/compressed", make_compressed_message("16UC1; jpeg compressed")),
        ("/cam/depth/image_raw/compressedDepth", depth),
        ("/cam/depth/image_raw/zstd", make_compressed_message("zstd")),
        ("/cam/image", make_image_message(np.full((24, 32), 9, np.uint8), "mono8")),
        ("/cam/image/zstd", make_compressed_message("zstd")),
    ]
    directory = write_bag(tmp_path / "bag", messages)
    assert read_depth_values(directory) == [500]
    assert [frame.rgb[0, 0, 0] for frame in open_pictures(directory)] == [9]
