from dataclasses import replace

import cv2
import numpy as np
import pytest
import yaml
from helpers import make_camera_info_message

from vv_core.calibration import read_camera, write_camera
from vv_core.camera import Camera
from vv_core.errors import InputError
from vv_core.frames import Frame, camera_from_info
from vv_core.mounting import rotate_camera
from vv_core.recordings import open_recording, write_recording

CAMERA = Camera(640, 480, 600, 601, 310, 250)
TILTED_DISTORTION = (
    0.6,
    0.05,
    1e-3,
    -2e-3,
    0.002,
    0.9,
    0.2,
    0.01,
    0.02,
    -0.01,
    0.03,
    0.01,
    0.05,
    -0.08,
)


def write_calibration(directory, matrix=CAMERA.matrix, **extra_keys):
    calibration = {"image_width": 640, "image_height": 480, **extra_keys}
    calibration["camera_matrix"] = {"data": matrix.ravel().tolist()}
    path = directory / "camera.yaml"
    path.write_text(yaml.safe_dump(calibration))
    return path


@pytest.mark.parametrize(
    ("matrix", "expected_error"),
    [
        (CAMERA.matrix.T, "principal point is cx=0, cy=0.*column-major"),
        (Camera(1280, 720, 900, 900, 640, 360).matrix, "cx=640, cy=360.*another resolution"),
        (Camera(848, 480, 420, 420, 424, 240).matrix, "cx=424, cy=240.*another resolution"),
        (Camera(320, 240, 300, 300, 160, 120).matrix, "cx=160, cy=120.*another resolution"),
    ],
)
def test_implausible_principal_point_is_rejected(tmp_path, matrix, expected_error):
    with pytest.raises(InputError, match=expected_error):
        read_camera(write_calibration(tmp_path, matrix))
    with pytest.raises(InputError, match=expected_error):
        camera_from_info(make_camera_info_message(CAMERA, k=matrix.ravel()), "depth/image_raw")


def test_off_center_crop_with_14_coefficients_and_a_depth_scale_round_trips(tmp_path):
    camera = replace(CAMERA, cx=20, distortion=TILTED_DISTORTION, depth_scale=0.0001)
    write_camera(tmp_path / "camera.yaml", camera)
    assert read_camera(tmp_path / "camera.yaml") == camera


@pytest.mark.parametrize("key", ["dist_coeffs", "distCoeffs", "D", "k1", "depth_unit"])
def test_unknown_key_that_would_change_the_result_is_an_error(tmp_path, key):
    with pytest.raises(InputError, match=f"the key '{key}' should be"):
        read_camera(write_calibration(tmp_path, **{key: [0.1]}))


def test_other_unknown_keys_are_logged(tmp_path, caplog):
    assert read_camera(write_calibration(tmp_path, serial=7, camera_name="a")) == CAMERA
    assert "unused: serial\n" in caplog.text


@pytest.mark.parametrize("name", ["camera.yml", "camera.xml"])
def test_opencv_file_storage_is_read(tmp_path, name):
    storage = cv2.FileStorage(str(tmp_path / name), cv2.FILE_STORAGE_WRITE)
    storage.write("image_width", 640)
    storage.write("image_height", 480)
    storage.write("camera_matrix", CAMERA.matrix)
    storage.write("distortion_coefficients", np.array([[0.1], [-0.2], [0], [0], [0]]))
    storage.release()
    assert read_camera(tmp_path / name) == replace(CAMERA, distortion=(0.1, -0.2))


@pytest.mark.parametrize("count", [12, 14])
def test_thin_prism_and_tilt_match_opencv(count):
    distortion = np.array(TILTED_DISTORTION[:count])
    camera = camera_from_info(make_camera_info_message(CAMERA, d=distortion), "depth/image_raw")
    target = Camera.from_focal_length(8, 6, 11)
    rays = target.unproject(np.ones((6, 8))).reshape(-1, 3)
    expected = cv2.projectPoints(rays, np.zeros(3), np.zeros(3), camera.matrix, distortion)[0][:, 0]
    assert np.allclose(camera.project(rays), expected, atol=1e-3)
    # Each depth image encodes one coordinate of its pixels.
    rows, columns = np.indices((480, 640), np.uint16)
    sampled = [1000 * camera.resample(image, target).ravel() for image in (columns, rows)]
    assert np.abs(np.transpose(sampled) - expected).max() < 0.51


def test_rotate_camera_rotates_thin_prism_and_tilt():
    camera = replace(CAMERA, distortion=(*TILTED_DISTORTION[:12], 0.01, -0.02))
    u, v = camera.project(np.array([[0.4, -0.3, 1]]))[0]
    rotated_pixel = rotate_camera(camera, 1).project(np.array([[0.3, 0.4, 1]]))[0]
    assert np.allclose(rotated_pixel, (479 - v, u), atol=0.1)


def test_depth_scale_comes_from_the_argument_or_else_the_calibration(tmp_path):
    write_recording(tmp_path, [Frame(np.full((480, 640), 5000, np.uint16), CAMERA, 0)])
    write_calibration(tmp_path, depth_scale=0.0002)
    for depth_scale, expected_meters in [(None, 1.0), (0.0001, 0.5), (0.001, 5.0)]:
        (frame,) = open_recording(tmp_path, depth_scale=depth_scale)
        assert np.allclose(frame.camera.resample(frame.depth, CAMERA), expected_meters)
    with pytest.raises(InputError, match="depth_scale is 5000; it must be in meters per unit"):
        open_recording(tmp_path, depth_scale=5000)
