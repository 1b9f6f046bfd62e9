import numpy as np
import pytest
from helpers import make_camera_info_message, make_image_message
from hypothesis import given
from hypothesis import strategies as st

from vv_core.camera import Camera
from vv_core.errors import InputError
from vv_core.frames import camera_from_info, frame_from_image

CAMERA = Camera(8, 6, 10, 11, 4, 3, (0.1,))
DEPTH = np.arange(500, 548, dtype=np.uint16).reshape(6, 8)


@given(st.sampled_from(["16UC1", "mono16", "32FC1"]), st.integers(0, 9), st.booleans())
def test_frame_from_image_gives_same_depth_for_every_layout(encoding, padding, big_endian):
    depth = DEPTH / np.float32(1000) if encoding == "32FC1" else DEPTH
    image = make_image_message(depth, encoding, padding=padding, big_endian=big_endian, stamp=1.5)
    frame = frame_from_image(image, CAMERA)
    undistorted = Camera(8, 6, 10, 11, 4, 3)
    assert np.allclose(undistorted.resample(frame.depth, undistorted), DEPTH / 1000)
    assert frame.stamp == 1.5
    assert frame.frame_id == "optical"


def test_frame_from_image_reports_why_image_is_invalid():
    truncated = make_image_message(DEPTH)
    truncated.data = truncated.data[:-1]
    for image, expected_error in [
        (truncated, "too few"),
        (make_image_message(DEPTH.astype("u1"), "mono8"), "mono8"),
        (make_image_message(DEPTH[:3]), "8x3 but its calibration is for 8x6"),
        (make_image_message(DEPTH.astype("f4"), "32FC1"), "must be in meters"),
    ]:
        with pytest.raises(InputError, match=expected_error):
            frame_from_image(image, CAMERA)


def test_camera_from_info_uses_k_for_raw_topics_and_p_for_rectified_topics():
    info = make_camera_info_message(CAMERA, p=np.array([20.0, 0, 5, 0, 0, 21, 2, 0, 0, 0, 1, 0]))
    rectified_camera = Camera(8, 6, 20, 21, 5, 2)
    assert camera_from_info(info, "/direct/depth/image_raw") == CAMERA
    assert camera_from_info(info, "/depth/image_rect_raw") == rectified_camera
    info.k = np.zeros(9)
    assert camera_from_info(info, "/depth/image_raw") == rectified_camera
    info.p = np.zeros(12)
    with pytest.raises(InputError, match="zero"):
        camera_from_info(info, "/depth/image_raw")


def test_camera_from_info_applies_binning_and_roi():
    roi = {"x_offset": 100, "y_offset": 40, "width": 400, "height": 200}
    camera = Camera(640, 480, 500, 500, 320, 240)
    info = make_camera_info_message(camera, binning_x=2, binning_y=2, roi=roi)
    assert camera_from_info(info, "depth") == Camera(200, 100, 250, 250, 110, 100)


def test_camera_from_info_rejects_fisheye_model():
    info = make_camera_info_message(CAMERA, distortion_model="equidistant")
    with pytest.raises(InputError, match="equidistant"):
        camera_from_info(info, "depth")
