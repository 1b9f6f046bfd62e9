import re
import subprocess

import numpy as np
from gesture_fixtures import append_gesture, make_trajectory, simulate_tracker_output
from helpers import VV_COMMAND, render_marker_image
from ros_helpers import FakeCamera, FakeTracker, assert_valid_markers
from sensor_msgs.msg import Image
from std_msgs.msg import Header, String
from visualization_msgs.msg import MarkerArray

from gesture_hmm.templates import read_templates
from vv_core.frames import Frame


def test_external_tracker_joints_produce_gesture_command_and_markers(harness):
    harness.launch_system("gestures", "hands:=false")
    topics = ("gesture", "gesture/command", "gesture/right/command")
    outputs = [harness.record_topic(String, topic) for topic in topics]
    marker_arrays = harness.record_topic(MarkerArray, "gesture/markers")
    heartbeats = harness.record_topic(Header, "gesture/heartbeat")
    tracker = FakeTracker(harness)
    samples = simulate_tracker_output(append_gesture(make_trajectory(), "triangle"))
    joint_sequence = [hand.joints for _, hand in samples]

    def step_joints(joints):
        """Publish one frame, and wait until the node has processed it."""
        tracker.publish_joints(joints, time_scale=0)
        harness.wait_until(lambda: heartbeats[-1].stamp == tracker.last_stamp)

    harness.wait_until(
        lambda: tracker.publish_joints(joint_sequence[0], 0.2) or (marker_arrays and heartbeats)
    )
    harness.wait_until(
        lambda: tracker.publish_joints(np.ones((5, 3)), 0.5) or "bad hand" in harness.log
    )
    assert re.search("bad hand: .*21 joints", harness.log)
    for joints in joint_sequence:
        step_joints(joints)
    harness.wait_until(lambda: all(outputs))
    texts = [[message.data for message in messages] for messages in outputs]
    assert texts == [["triangle"], ["run"], ["run"]]

    def get_labels():
        return [marker.text for array in marker_arrays for marker in array.markers if marker.text]

    assert harness.wait_until(get_labels) == ["triangle"]
    assert all(assert_valid_markers(array.markers[:1]) for array in marker_arrays if array.markers)


def test_teach_records_five_examples_from_live_joints(harness, tmp_path):
    templates_path = tmp_path / "taught.json"
    tracker = FakeTracker(harness)
    trajectory = make_trajectory()
    for _ in range(5):
        append_gesture(trajectory, "zigzag", duration=1)
    samples = simulate_tracker_output(append_gesture(trajectory, "hook"))
    options = ["--taught", templates_path, "--namespace", harness.namespace]
    process = subprocess.Popen([*VV_COMMAND, "teach", "z", *options])
    harness.processes.append(process)
    harness.wait_until(lambda: harness.node.count_subscribers("hands/right/joints"))
    tracker.publish_joints(samples[0][1].joints, 1.0)
    for _, hand in samples:
        tracker.publish_joints(hand.joints, time_scale=0.5)
    assert process.wait(150) == 0
    assert len(read_templates(templates_path)["z"]) == 5


def test_ar_character_moves_from_fixed_anchor_to_detected_marker(harness):
    harness.launch_system("ar", "hands:=false")
    marker_arrays = harness.record_topic(MarkerArray, "ar/markers")
    overlays = harness.record_topic(Image, "ar/overlay")
    command_publisher = harness.node.create_publisher(String, "gesture/command", 1)
    harness.wait_until(
        lambda: command_publisher.publish(String(data="on")) or (marker_arrays and overlays)
    )
    harness.wait_until(
        lambda: (
            command_publisher.publish(String(data="on"))
            or assert_valid_markers(marker_arrays[-1].markers)
        )
    )
    assert len(assert_valid_markers(marker_arrays[-1].markers)) == 11
    assert marker_arrays[-1].markers[0].header.frame_id == "camera_depth_optical_frame"

    rgb, intrinsics, marker_axes, marker_position = render_marker_image()
    camera = FakeCamera(harness, topic_namespace="color")

    expected_position = marker_position + 0.11 * marker_axes[:, 2]

    def is_standing_on_marker():
        """The character first rises from a crouch."""
        torso = marker_arrays[-1].markers[0]
        position = torso.pose.position
        error = np.abs((position.x, position.y, position.z) - expected_position).max()
        return torso.header.frame_id == overlays[-1].header.frame_id == "my_camera" and error < 0.02

    harness.wait_until(
        lambda: camera.publish_frame(Frame(rgb, intrinsics, 0)) or is_standing_on_marker()
    )
    changed_fraction = (np.reshape(overlays[-1].data, rgb.shape) != rgb).mean()
    assert 0.005 < changed_fraction < 0.1
    command_publisher.publish(String(data="off"))
    harness.wait_until(lambda: not assert_valid_markers(marker_arrays[-1].markers))
