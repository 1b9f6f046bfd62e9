from dataclasses import replace

import numpy as np
import pytest
import rclpy
from geometry_msgs.msg import Pose, PoseArray, TransformStamped
from helpers import compute_error_mm, make_compressed_depth_message
from rclpy.parameter import Parameter
from ros_helpers import FakeCamera
from sensor_msgs.msg import CameraInfo, CompressedImage, Image
from std_msgs.msg import Header

from vv_core.errors import InputError
from vv_core.frames import frame_from_image
from vv_launch.spec import NodeSpec
from vv_ros import convert
from vv_ros.camera_input import CameraInput
from vv_ros.node import declare_settings
from vv_ros.player import PlayerNode
from vv_ros.settings import NodeSettings
from vv_ros.topic_probe import count_lost_frames
from vv_ros.transforms import TransformBuffer


def test_raw_and_compressed_cameras_run_in_separate_namespaces(harness, frames, two_hand_sequence):
    prefix = f"/{harness.namespace}"
    harness.launch_system("hands", "camera:=gazebo", f"camera_prefix:={prefix}/sim")
    harness.launch_system(
        "hands", "camera:=orbbec", f"camera_prefix:={prefix}/far", f"namespace:={prefix}/b"
    )
    raw_results = harness.record_topic(PoseArray, "hands/right/joints")
    compressed_results = harness.record_topic(PoseArray, "b/hands/right/joints")
    raw_camera = FakeCamera(harness, topic_namespace="sim", image_name="depth_image")
    image_publisher = harness.node.create_publisher(
        CompressedImage, "far/depth/image_raw/compressedDepth", 2
    )
    info_publisher = harness.node.create_publisher(CameraInfo, "far/depth/camera_info", 2)
    compressed = make_compressed_depth_message(frames[39].depth)
    header = Header(frame_id="far")

    def publish_frames():
        info_publisher.publish(convert.make_camera_info_msg(header, frames[39].camera))
        info_publisher.publish(CameraInfo())  # A zeroed calibration must be ignored.
        image_publisher.publish(
            CompressedImage(header=header, format=compressed.format, data=bytes(compressed.data))
        )
        raw_camera.publish_frame(frames[0])

    harness.wait_until(lambda: publish_frames() or (raw_results and compressed_results))
    assert {message.header.frame_id for message in raw_results} == {"my_camera_optical"}
    assert {message.header.frame_id for message in compressed_results} == {"far"}
    for results, stamp in ((raw_results, 0), (compressed_results, 1.3)):
        expected = two_hand_sequence.make_scene(stamp).get_hand_joints()[0]
        assert compute_error_mm(convert.get_positions(results[0]), expected) < 12


def test_x_forward_publishes_optical_frame_in_tf(harness, frames):
    pytest.importorskip("tf2_msgs.msg", reason="tf2_msgs is not installed")
    harness.launch_system("heads", "x_forward:=true")
    camera = FakeCamera(harness)
    buffer = TransformBuffer(harness.node)

    def has_optical_frame():
        return buffer._get_path_to_root("my_camera_optical") == ["my_camera_optical", "my_camera"]

    harness.wait_until(lambda: camera.publish_frame(frames[0]) or has_optical_frame())
    right, down, forward = buffer.lookup_transform("my_camera_optical", "my_camera")[:3, :3].T
    assert np.allclose([forward, -right, -down], np.eye(3))


def test_camera_input_applies_depth_scale_and_strips_leading_slash(harness, frames):
    node = rclpy.create_node(
        "input", namespace=harness.namespace, cli_args=["--ros-args", "-p", "depth_scale:=0.00025"]
    )
    declare_settings(node, NodeSettings)
    camera_input = CameraInput(node, "depth")
    camera = FakeCamera(harness)
    frame = replace(frames[0], depth=np.full_like(frames[0].depth, 2000))
    header = Header(frame_id="/optical")
    ((image, calibration),) = harness.wait_until(
        lambda: camera.publish_frame(frame, header=header) or camera_input.take_images()
    )
    assert image.header.frame_id == "optical"
    assert np.allclose(frame_from_image(image, calibration).depth, 0.5)
    node.destroy_node()


def test_player_publishes_scaled_depth_in_meters(harness, recording_directory, frames):
    parameters = [
        Parameter("source", value=str(recording_directory)),
        Parameter("depth_scale", value=0.0002),
        Parameter("loop", value=False),
    ]
    images = harness.record_topic(Image, "depth/image")
    player = PlayerNode(namespace=harness.namespace, parameter_overrides=parameters)
    harness.wait_until(lambda: images)
    player.destroy_node()
    depth = frame_from_image(images[0], frames[0].camera).depth
    assert any(np.allclose(depth, 0.0002 * frame.depth) for frame in frames[:12])


def test_camera_input_finds_color_topic_of_older_d405_driver(harness, frames):
    remapping = ["--ros-args", "-r", "color/image:=color/image_raw"]
    node = rclpy.create_node("input", namespace=harness.namespace, cli_args=remapping)
    declare_settings(node, NodeSettings)
    camera_input = CameraInput(node, "color")
    camera = FakeCamera(harness, topic_namespace="color", image_name="image_rect_raw")
    images = harness.wait_until(
        lambda: camera.publish_frame(frames[0]) or camera_input.take_images()
    )
    assert images[0][0].header.frame_id == "my_camera"
    node.destroy_node()


def test_string_parameters_reach_a_node_unchanged(ros_context):
    texts = ["y", "N", "off", "1e3", "007", "inf", "", "a: b #c", '[x, "é"]', "C:\\a"]
    parameters = {f"text{index}": text for index, text in enumerate(texts)}
    arguments = NodeSpec("recon", parameters).make_parameter_arguments()
    node = rclpy.create_node("strings", cli_args=["--ros-args", *arguments])
    assert [node.declare_parameter(name, "default").value for name in parameters] == texts
    node.destroy_node()


def test_transform_pose_converts_between_sibling_static_frames():
    transforms = [
        TransformStamped(header=Header(frame_id=parent), child_frame_id=child)
        for parent, child in [("/camera", "/a"), ("camera", "b")]
    ]
    transforms[0].transform.translation.x = 0.05
    transforms[1].transform.rotation.z = transforms[1].transform.rotation.w = 0.5**0.5
    buffer = TransformBuffer()
    buffer.add_transforms(transforms)
    position = buffer.transform_pose(Pose(), "a", "/b").position
    assert (position.x, position.y, position.z) == pytest.approx((0, -0.05, 0))
    with pytest.raises(InputError, match="frame map is not connected to b"):
        buffer.transform_pose(Pose(), "map", "b")


def test_count_lost_frames_uses_stamp_gaps_and_unpaired_calibrations():
    stamps = (np.arange(60) / 30).tolist()
    assert count_lost_frames(stamps, stamps) == 0
    assert count_lost_frames(stamps, [0.51, 1.51]) == 0
    assert count_lost_frames(stamps[:10] + stamps[13:], []) == 3
    assert count_lost_frames(stamps[::10], stamps) > 48
