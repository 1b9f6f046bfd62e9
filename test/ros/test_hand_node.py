import signal
import time

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus
from geometry_msgs.msg import PoseArray
from helpers import compute_error_mm, make_camera_info_message, make_image_message, write_bag
from rclpy.qos import qos_profile_sensor_data
from ros_helpers import FakeCamera, assert_valid_markers
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import Image, JointState, PointCloud2
from std_msgs.msg import Float32, Header
from visualization_msgs.msg import MarkerArray

from vv_core.frames import stamp_to_seconds
from vv_core.inference import Runtime
from vv_hand_pose.node import make_hand_markers
from vv_hand_pose.skeleton import ANGLE_NAMES, Hand
from vv_hand_pose.track_table import JOINT_DTYPE, read_hand
from vv_ros import convert


def get_diagnostic_values(message):
    return {pair.key: pair.value for pair in message.status[0].values}


@pytest.mark.parametrize("qos", [10, qos_profile_sensor_data], ids=["reliable", "best_effort"])
def test_hand_node_publishes_all_outputs_for_late_camera(harness, frames, two_hand_sequence, qos):
    harness.launch_system("hands")
    joints = harness.record_topic(PoseArray, "hands/right/joints")
    tracks = harness.record_topic(PointCloud2, "hands/tracks")
    states = harness.record_topic(JointState, "hands/left/joint_states")
    confidences = harness.record_topic(Float32, "hands/left/confidence")
    overlays = harness.record_topic(Image, "hands/overlay")
    marker_arrays = harness.record_topic(MarkerArray, "hands/markers")
    harness.wait_until(lambda: "running on" in harness.log)
    camera = FakeCamera(harness, qos)
    outputs = (tracks, joints, states, confidences, overlays, marker_arrays)
    harness.wait_until(lambda: camera.publish_frame(frames[0]) or all(outputs))

    assert (joints[0].header.stamp.sec, joints[0].header.frame_id) == (7, "my_camera")
    positions = convert.get_positions(joints[0])
    assert compute_error_mm(positions, two_hand_sequence.make_scene(0).get_hand_joints()[0]) < 12
    orientation = joints[0].poses[5].orientation
    rotation = Rotation.from_quat([orientation.x, orientation.y, orientation.z, orientation.w])
    bone = positions[6] - positions[5]
    assert np.allclose(rotation.apply([1, 0, 0]), bone / np.linalg.norm(bone))
    assert states[0].name == [f"left_{name}" for name in (*ANGLE_NAMES, "pinch")]
    assert 0 < states[0].position[-1] < 0.2
    assert 0.5 < confidences[0].data <= 1
    assert (overlays[0].encoding, len(overlays[0].data)) == ("rgb8", frames[0].depth.size * 3)
    markers = assert_valid_markers(marker_arrays[0].markers)
    assert [len(marker.points) for marker in markers] == [21, 40, 0, 21, 40, 0]
    table = convert.read_record_cloud(tracks[0], JOINT_DTYPE, 21)
    hands = [read_hand(records) for records in table]
    assert [f"#{hand.id}" for hand in hands] == [markers[2].text, markers[5].text]
    (right_hand,) = (hand for hand in hands if hand.side == "right")
    assert compute_error_mm(right_hand.joints, positions) < 12
    assert table["primary"].all()

    # The camera has stopped publishing, so the node publishes empty results.
    harness.wait_until(lambda: not joints[-1].poses and not states[-1].name)


def test_hand_node_reports_missing_image_missing_calibration_and_bad_frame(harness, frames):
    FakeCamera(harness, topic_namespace="other")  # Advertises a topic, but publishes nothing.
    prefix = f"/{harness.namespace}"
    harness.launch_system("hands")
    diagnostics = harness.record_topic(DiagnosticArray, "/diagnostics")
    joints = harness.record_topic(PoseArray, "hands/left/joints")

    def get_status_message():
        return diagnostics[-1].status[0].message if diagnostics else ""

    expected_error = f"no image on {prefix}/depth/image; image topics: "
    harness.wait_until(
        lambda: expected_error in harness.log and expected_error in get_status_message()
    )
    assert diagnostics[-1].status[0].level == DiagnosticStatus.WARN
    harness.wait_until(lambda: f"{prefix}/other/image" in harness.log)

    camera = FakeCamera(harness)
    harness.wait_until(
        lambda: (
            camera.publish_frame(frames[0], calibrated=False)
            or f"no calibration on {prefix}" in harness.log
        )
    )
    harness.wait_until(
        lambda: (
            camera.publish_frame(frames[0], encoding="rgb8")
            or "'rgb8' is not a depth encoding" in harness.log
        )
    )

    def is_running():
        return (
            get_status_message() == "running"
            and float(get_diagnostic_values(diagnostics[-1])["rate_hz"]) > 0
        )

    harness.wait_until(lambda: camera.publish_frame(frames[0]) or (joints and is_running()))
    assert int(get_diagnostic_values(diagnostics[-1])["bad"]) > 0


def test_hand_node_drops_backlog_and_processes_newest_frame(harness, frames):
    process = harness.launch_system("hands", "views:=25")
    joints = harness.record_topic(PoseArray, "hands/right/joints")
    diagnostics = harness.record_topic(DiagnosticArray, "/diagnostics")
    camera = FakeCamera(harness)
    harness.wait_until(lambda: camera.publish_frame(frames[0]) or joints)
    harness.wait_until(lambda: joints[-1].header.stamp == camera.last_stamp)
    burst_start = stamp_to_seconds(camera.last_stamp)
    burst_length = 40

    # Suspending the node creates a backlog regardless of the speed of the machine.
    process.send_signal(signal.SIGSTOP)
    try:
        for _ in range(burst_length):
            camera.publish_frame(frames[0], delay=0)
    finally:
        process.send_signal(signal.SIGCONT)

    harness.wait_until(lambda: joints[-1].header.stamp == camera.last_stamp)
    stamps = {stamp_to_seconds(message.header.stamp) for message in joints}
    processed_count = sum(stamp > burst_start for stamp in stamps)
    assert processed_count < 0.6 * burst_length
    harness.wait_until(
        lambda: (
            diagnostics
            and int(get_diagnostic_values(diagnostics[-1])["dropped"])
            >= burst_length - processed_count
        )
    )


@pytest.mark.parametrize("source_type", ["directory", "bag"])
def test_player_feeds_hand_node_with_current_stamps(
    harness, recording_directory, frames, tmp_path, source_type
):
    source = recording_directory
    if source_type == "bag":
        messages = [("/d/camera_info", make_camera_info_message(frames[0].camera))]
        for frame in frames[:12]:
            messages.append(("/d/image", make_image_message(frame.depth, stamp=frame.stamp)))
        source = write_bag(tmp_path / "bag", messages)
    start_time = time.time()
    harness.launch_system("player", f"source:={source}", "depth:=cam/image")
    harness.launch_system("hands", "depth:=cam/image")
    joints = harness.record_topic(PoseArray, "hands/left/joints")
    harness.wait_until(lambda: sum(len(message.poses) == 21 for message in joints) > 30)
    assert start_time < stamp_to_seconds(joints[-1].header.stamp) < time.time()


def test_hand_node_broadcasts_wrist_and_fingertip_frames(harness, recording_directory):
    tf2_msgs = pytest.importorskip("tf2_msgs.msg", reason="tf2_msgs is not installed")
    disabled = (f"{name}:=false" for name in ("viewer", "rviz", "heads", "recon"))
    harness.launch_system("demo", f"source:={recording_directory}", *disabled)
    messages = harness.record_topic(tf2_msgs.TFMessage, "/tf")
    harness.wait_until(lambda: messages)
    frame_ids = {transform.child_frame_id for transform in messages[0].transforms}
    assert len(frame_ids) == 12
    assert f"{harness.namespace}/left_hand_wrist" in frame_ids
    assert f"{harness.namespace}/right_hand_index_tip" in frame_ids


@pytest.mark.parametrize("hand_count", [0, 1, 8])
def test_hand_markers_are_valid_for_rviz2(two_hand_sequence, hand_count):
    joints = two_hand_sequence.make_scene(0).get_hand_joints()
    hands = [Hand(index, "left", 0.1, joints[index % 2]) for index in range(hand_count)]
    markers = make_hand_markers(hands, Header(frame_id="optical")).markers
    assert len(markers) == 24
    assert len(assert_valid_markers(markers)) == 3 * hand_count


def test_device_is_reported_as_it_is_after_the_first_frame(system, frames, monkeypatch, capfd):
    system.launch("hands")
    diagnostics = system.harness.record_topic(DiagnosticArray, "/diagnostics")
    monkeypatch.setattr(Runtime, "__str__", lambda _: "cpu, which was faster")
    FakeCamera(system.harness).publish_frame(frames[0])
    system.wait_until(
        lambda: any(array.status[0].hardware_id == "cpu, which was faster" for array in diagnostics)
    )
    assert "running on cpu, which was faster" in capfd.readouterr().err
