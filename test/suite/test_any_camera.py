"""Hand and head results for one scene across depth encodings, resolutions and lens models."""

from dataclasses import replace
from functools import partial

import cv2
import numpy as np
import pytest
from helpers import (
    compute_error_mm,
    make_camera_info_message,
    make_compressed_depth_message,
    make_image_message,
)
from scipy.spatial.transform import Rotation

from head_pose import HeadTracker
from vv_core.camera import Camera
from vv_core.frames import camera_from_info, frame_from_image
from vv_hand_pose import HandTracker

KINECT_DISTORTION = (0.49, -2.7, 0.0007, -0.0003, 1.6, 0.37, -2.5, 1.5)
BARREL_DISTORTION = (-0.3, 0.1, 0.002, -0.002, 0)
VGA_CAMERA = Camera.from_focal_length(640, 480, 560)


@pytest.fixture(scope="module")
def estimate_poses():
    """A function from an image and a CameraInfo to (2, 21, 3) joints, right first, and the head."""
    hand_tracker = HandTracker(tracking=False)
    head_tracker = HeadTracker(tracking=False)

    def estimate_poses(image, info):
        frame = frame_from_image(image, camera_from_info(info, "depth/image_raw"))
        hands = sorted(hand_tracker.track(frame.depth, frame.camera), key=lambda hand: hand.side)
        assert [hand.side for hand in hands] == ["left", "right"]
        (head,) = head_tracker.track(frame.depth, frame.camera)
        return np.array([hand.joints for hand in reversed(hands)]), head

    return estimate_poses


def compute_angle_deg(rotation_a, rotation_b):
    return np.degrees(Rotation.from_matrix(rotation_a.T @ rotation_b).magnitude())


@pytest.mark.parametrize("frame_index", [0, 20, 39])
def test_poses_are_invariant_to_depth_encoding(estimate_poses, frames, frame_index):
    millimeters = frames[frame_index].depth
    invalid_values = np.resize([np.nan, np.inf, -np.inf], millimeters.shape)
    meters = np.where(millimeters, millimeters / 1000, invalid_values).astype("f4")
    reference_image = make_image_message(millimeters)
    reference_info = make_camera_info_message(frames[frame_index].camera)
    expected_joints, expected_head = estimate_poses(reference_image, reference_info)
    for image, info in [
        (make_image_message(millimeters, "mono16", padding=3), reference_info),
        (make_image_message(millimeters, big_endian=True), reference_info),
        (make_image_message(meters, "32FC1", padding=8, big_endian=True), reference_info),
        (make_compressed_depth_message(millimeters), reference_info),
        (make_compressed_depth_message(meters), reference_info),
        (make_compressed_depth_message(meters, "rvl"), reference_info),
        (reference_image, replace(reference_info, k=np.zeros(9), d=np.zeros(0))),
    ]:
        joints, head = estimate_poses(image, info)
        assert np.linalg.norm(joints - expected_joints, axis=-1).max() < 0.002
        assert np.linalg.norm(head.position - expected_head.position) < 0.002
        assert compute_angle_deg(head.rotation, expected_head.rotation) < 0.5


def capture_undistorted(scene, rng, camera):
    """Return the scene's depth image in `camera`, and its CameraInfo."""
    return scene.capture_depth(camera, rng)[0], make_camera_info_message(camera)


def capture_distorted(scene, rng, coefficients):
    """Return a VGA depth image distorted with OpenCV's lens model, and its CameraInfo."""
    source_camera = Camera.from_focal_length(1500, 1200, 900)
    distortion = np.array(coefficients)
    pixels = np.indices((640, 480), "f4").T.reshape(-1, 1, 2)
    pixel_map = cv2.undistortPoints(pixels, VGA_CAMERA.matrix, distortion, P=source_camera.matrix)
    source_depth = scene.capture_depth(source_camera, rng)[0]
    depth = cv2.remap(source_depth, pixel_map.reshape(480, 640, 2), None, cv2.INTER_NEAREST)
    info = make_camera_info_message(
        VGA_CAMERA, d=distortion, distortion_model="rational_polynomial"
    )
    return depth, info


def capture_binned_roi(scene, rng, binning):
    """Return a binned region of interest of a 1280x960 depth image, and its CameraInfo."""
    roi = {"x_offset": 200, "y_offset": 60, "width": 960, "height": 800}
    camera = Camera.from_focal_length(1280, 960, 1120)
    depth = scene.capture_depth(camera, rng)[0][60:860:binning, 200:1160:binning]
    info = make_camera_info_message(camera, roi=roi, binning_x=binning, binning_y=binning)
    return depth.copy(), info


def measure_mean_errors(estimate_poses, sequence, capture):
    """Return the mean joint error in millimeters and the mean head rotation error in degrees."""
    joint_errors = []
    head_errors = []
    for time in (0.0, 2.5, 5.0, 8.0):
        scene = sequence.make_scene(time)
        depth, info = capture(scene, np.random.default_rng(0))
        joints, head = estimate_poses(make_image_message(depth), info)
        true_head_rotation = scene.get_face_poses()[1][0]
        joint_errors.append(compute_error_mm(joints, scene.get_hand_joints()))
        head_errors.append(compute_angle_deg(head.rotation, true_head_rotation))
    return np.mean(joint_errors), np.mean(head_errors)


CAPTURE_FUNCTIONS = {
    "320x240": partial(capture_undistorted, camera=Camera.from_focal_length(320, 240, 280)),
    "1280x720": partial(capture_undistorted, camera=Camera(1280, 720, 900, 880, 610, 380)),
    "roi": partial(capture_binned_roi, binning=1),
    "binning": partial(capture_binned_roi, binning=2),
    "barrel": partial(capture_distorted, coefficients=BARREL_DISTORTION),
    "rational": partial(capture_distorted, coefficients=KINECT_DISTORTION),
}


@pytest.mark.parametrize("capture", CAPTURE_FUNCTIONS.values(), ids=CAPTURE_FUNCTIONS.keys())
def test_accuracy_is_close_to_vga_for_any_resolution_and_lens(
    estimate_poses, two_hand_sequence, capture
):
    joint_error, head_error = measure_mean_errors(estimate_poses, two_hand_sequence, capture)
    vga_joint_error, vga_head_error = measure_mean_errors(
        estimate_poses, two_hand_sequence, partial(capture_undistorted, camera=VGA_CAMERA)
    )
    assert joint_error < vga_joint_error + 1.5
    assert head_error < max(2, vga_head_error + 0.5)
