import cv2
import numpy as np
import pytest
from helpers import (
    make_camera_info_message,
    make_compressed_depth_message,
    make_image_message,
    write_bag,
)

from vv_core.camera import Camera
from vv_core.errors import InputError
from vv_core.frames import Frame
from vv_core.recordings import open_recording, write_recording

CAMERA = Camera(8, 6, 10, 11, 4, 3, (0.1, -0.2))
CALIBRATION_YAML = """\
image_width: 8
image_height: 6
camera_matrix: {rows: 3, cols: 3, data: [10, 0, 4, 0, 1.1e1, 3, 0, 0, 1]}
distortion_model: plumb_bob
distortion_coefficients: {rows: 1, cols: 5, data: [0.1, -0.2, 0, 0, 0]}
"""


def make_constant_depth(millimeters):
    return np.full((6, 8), millimeters, np.uint16)


def read_depth_values(frames):
    """Return the first pixel of each frame."""
    return [int(frame.depth[0, 0]) for frame in frames]


@pytest.fixture
def directory(tmp_path):
    """A recording of three frames at 500, 501 and 502 mm."""
    frames = [Frame(make_constant_depth(500 + index), CAMERA, 0) for index in range(3)]
    write_recording(tmp_path, frames)
    return tmp_path


def test_write_recording_round_trips_and_does_not_overwrite(directory):
    frames = list(open_recording(directory))
    assert read_depth_values(frames) == [500, 501, 502]
    assert frames[2].camera == CAMERA
    assert frames[2].stamp == pytest.approx(2 / 30)
    with pytest.raises(InputError, match="is not empty"):
        write_recording(directory, frames)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_open_recording_accepts_any_text_encoding_name_case_and_numbering(tmp_path, encoding):
    (tmp_path / "depth").mkdir()
    (tmp_path / "camera.YML").write_bytes(CALIBRATION_YAML.replace("\n", "\r\n").encode(encoding))
    depth_by_name = {"10.png": 1000, "2.PNG": 200, "1.png": 100, "._1.png": 900, "a.txt": 900}
    for name, millimeters in depth_by_name.items():
        cv2.imencode(".png", make_constant_depth(millimeters))[1].tofile(tmp_path / "depth" / name)
    assert read_depth_values(open_recording(tmp_path)) == [100, 200, 1000]
    assert open_recording(tmp_path).camera == CAMERA


@pytest.mark.parametrize("content", [b"", b"junk", cv2.imencode(".png", np.ones((6, 8), "u1"))[1]])
def test_directory_recording_logs_and_skips_invalid_frame(directory, caplog, content):
    (directory / "depth" / "000001.png").write_bytes(bytes(content))
    assert [frame.index for frame in open_recording(directory)] == [0, 2]
    assert "000001.png" in caplog.text


@pytest.mark.parametrize(
    ("text", "expected_error"),
    [
        (CALIBRATION_YAML.replace("image_width", "image_widht"), "image_width"),
        (CALIBRATION_YAML.replace("coeffi", "coefi"), "should be 'distortion_coefficients'"),
        (CALIBRATION_YAML + "format_version: 2", "newer release"),
        ("", "camera.yaml"),
        ("[", "camera.yaml"),
    ],
)
def test_open_recording_reports_why_calibration_is_invalid(directory, text, expected_error):
    (directory / "camera.yaml").write_text(text)
    with pytest.raises(InputError, match=expected_error):
        open_recording(directory)


@pytest.mark.parametrize("storage", ["MCAP", "SQLITE3"])
def test_bag_recording_selects_depth_topic_and_skips_invalid_messages(tmp_path, storage, caplog):
    color_info = make_camera_info_message(Camera.from_focal_length(4, 4, 9))
    zeroed_info = make_camera_info_message(CAMERA, k=np.zeros(9), p=np.zeros(12))
    messages = [
        ("/cam/ir/image", make_image_message(make_constant_depth(7), "mono16")),
        ("/cam/color/camera_info", color_info),
        ("/cam/depth/image_raw", make_image_message(make_constant_depth(500), stamp=5.0)),
        ("/cam/depth/camera_info", make_camera_info_message(CAMERA)),
        ("/cam/depth/camera_info", zeroed_info),
        ("/cam/depth/image_raw", make_image_message(make_constant_depth(1)[:2])),
        ("/cam/depth/image_raw", make_image_message(make_constant_depth(502), stamp=5.5)),
    ]
    bag_directory = write_bag(tmp_path / "bag", messages, storage)
    storage_file = next(file for file in bag_directory.iterdir() if file.suffix != ".yaml")
    for path in (bag_directory, storage_file):
        frames = list(open_recording(path))
        assert read_depth_values(frames) == [500, 502]
        assert [(frame.index, frame.stamp) for frame in frames] == [(0, 5), (2, 5.5)]
        assert [frame.camera for frame in frames] == [CAMERA, CAMERA]
    assert "skipped frame 1" in caplog.text


def test_bag_recording_decodes_compressed_depth(tmp_path):
    image = make_compressed_depth_message(make_constant_depth(500))
    messages = [
        ("/cam/depth/camera_info", make_camera_info_message(CAMERA)),
        ("/cam/depth/image_raw/compressedDepth", image),
    ]
    assert read_depth_values(open_recording(write_bag(tmp_path / "bag", messages))) == [500]


def test_bag_with_two_depth_topics_requires_topic_argument(tmp_path):
    messages = [
        ("/a/depth/image", make_image_message(make_constant_depth(97))),
        ("/b/depth/image", make_image_message(make_constant_depth(98))),
        ("/b/depth/camera_info", make_camera_info_message(CAMERA)),
    ]
    bag_directory = write_bag(tmp_path / "bag", messages)
    with pytest.raises(InputError, match="/a/depth/image, /b/depth/image"):
        open_recording(bag_directory)
    with pytest.raises(InputError, match="has no topic /a/depth/camera_info"):
        open_recording(bag_directory, "/a/depth/image")
    assert read_depth_values(open_recording(bag_directory, "b/depth/image")) == [98]


@pytest.mark.parametrize("name", ["junk.mcap", "junk.db3", "junk.txt"])
def test_open_recording_rejects_file_that_is_not_a_recording(tmp_path, name):
    (tmp_path / name).write_text("This is not a recording of anything at all.")
    with pytest.raises(InputError, match=name):
        open_recording(tmp_path / name)
