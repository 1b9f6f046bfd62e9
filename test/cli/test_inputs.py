"""Users' files on the command line."""

import json
import sys
from dataclasses import replace

import av
import cv2
import numpy as np
import pytest
from helpers import make_camera_info_message, make_image_message, require_real_recording, write_bag

from gesture_hmm.templates import read_templates
from vv_cli.main import main
from vv_core.aligned_color import AlignedColorReader
from vv_core.errors import InputError
from vv_core.recordings import open_recording, write_recording


def test_depth_scale_gives_the_joints_of_millimeter_depth(frames, tmp_path, capsys):
    results = []
    for factor, options in [(1, []), (4, ["--depth-scale", "0.00025"])]:
        write_recording(
            tmp_path / str(factor), [replace(frames[0], depth=frames[0].depth * factor)]
        )
        main(["run", "hands", str(tmp_path / str(factor)), "--no-tracking", *options])
        results.append([hand["joints"] for hand in json.loads(capsys.readouterr().out)["hands"]])
    assert len(results[0]) == 2
    assert np.allclose(*results, atol=2e-4)


def test_video_is_h264_and_shows_the_aligned_color_image(frames, tmp_path):
    directory = tmp_path / "recording"
    write_recording(directory, frames[:2])
    (directory / "color").mkdir()
    bgr = np.full((*frames[0].depth.shape, 3), (20, 60, 200), np.uint8)
    cv2.imwrite(str(directory / "color" / "000000.png"), bgr)
    main(["run", "heads", str(directory), "--video", str(tmp_path / "out.mp4")])
    with av.open(tmp_path / "out.mp4") as video:
        codec = video.streams.video[0].codec_context
        assert (codec.name, codec.pix_fmt) == ("h264", "yuv420p")
        colors = [np.median(frame.to_ndarray(format="rgb24"), (0, 1)) for frame in video.decode()]
    assert np.allclose(colors[0], (200, 60, 20), atol=4)
    assert np.ptp(colors[1]) < 60  # The depth's color map is nearly gray.


@pytest.mark.parametrize(("frame_id", "is_aligned"), [("optical", True), ("color_optical", False)])
def test_color_of_a_bag_is_aligned_only_in_the_depth_frame(frames, tmp_path, frame_id, is_aligned):
    color = make_image_message(np.zeros(frames[0].depth.shape, np.uint8), "mono8", stamp=0.01)
    color.header.frame_id = frame_id
    messages = [
        ("/depth/camera_info", make_camera_info_message(frames[0].camera)),
        ("/depth/image", make_image_message(frames[0].depth)),
        ("/color/image", color),
    ]
    path = write_bag(tmp_path / "bag", messages)
    (frame,) = open_recording(path)
    assert (AlignedColorReader(path).read_image(frame) is not None) == is_aligned


def test_missing_extra_is_named(recording_directory, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(SystemExit, match=r"pip install '\.\[video\]'"):
        main(["run", "heads", str(recording_directory), "--video", str(tmp_path / "out.mp4")])


def test_run_gestures_explains_that_a_video_has_no_depth(tmp_path):
    (tmp_path / "video.mp4").write_bytes(b"\x00\x00\x00\x18ftypmp42\xff")
    with pytest.raises(SystemExit, match="need depth"):
        main(["run", "gestures", str(tmp_path / "video.mp4")])


@pytest.mark.parametrize(
    ("name", "depth_scale", "expected_count"),
    [
        ("opencv_calibration", None, 6),
        ("realsense_viewer.bag", None, 6),
        ("bag_without_metadata", None, 6),
        ("scaled_depth", 0.00025, 6),
        ("truncated.mcap", None, 16),
    ],
)
def test_real_files_give_the_reference_depth(name, depth_scale, expected_count):
    reference_frames = list(open_recording(require_real_recording("reference", "cases")))
    frames = list(open_recording(require_real_recording(name, "cases"), depth_scale=depth_scale))
    assert len(frames) == expected_count
    camera = reference_frames[0].camera
    for frame, reference in zip(frames, 3 * reference_frames, strict=False):
        expected = camera.resample(reference.depth, camera)
        assert np.array_equal(frame.camera.resample(frame.depth, camera), expected)


def test_side_of_a_taught_gesture_is_case_insensitive_and_validated(tmp_path, two_hand_sequence):
    joints = two_hand_sequence.make_scene(0).get_hand_joints()[1].tolist()
    path = tmp_path / "gestures.json"

    def read_side(side):
        example = {"side": side, "held": True, "times": [0, 0.5], "joints": [joints, joints]}
        path.write_text(json.dumps({"format_version": 1, "gestures": {"rest": [example]}}))
        return read_templates(path)["rest"][0].side

    assert read_side("Left") == "left"
    with pytest.raises(InputError, match="side is 'links'"):
        read_side("links")
