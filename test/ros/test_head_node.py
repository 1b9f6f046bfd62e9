import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseArray, PoseStamped, Vector3Stamped
from ros_helpers import FakeCamera, assert_valid_markers
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import Image, PointCloud2
from std_msgs.msg import Header, String
from visualization_msgs.msg import MarkerArray

from head_pose import Head
from head_pose.head import FRONTAL_ROTATION
from head_pose.node import make_head_markers
from head_pose.track_table import HEAD_DTYPE
from vv_core.frames import Frame
from vv_core.geometry import compute_geodesic_angle


def test_head_node_publishes_all_outputs_then_empty_array(harness, frames, two_hand_sequence):
    harness.launch_system("heads")
    poses = harness.record_topic(PoseStamped, "head/pose")
    euler_angles = harness.record_topic(Vector3Stamped, "head/euler")
    pose_arrays = harness.record_topic(PoseArray, "heads/poses")
    marker_arrays = harness.record_topic(MarkerArray, "heads/markers")
    overlays = harness.record_topic(Image, "heads/overlay")
    diagnostics = harness.record_topic(DiagnosticArray, "/diagnostics")
    tracks = harness.record_topic(PointCloud2, "heads/tracks")
    outputs = (tracks, poses, euler_angles, pose_arrays, marker_arrays, overlays, diagnostics)
    camera = FakeCamera(harness)
    frame = frames[39]
    harness.wait_until(lambda: camera.publish_frame(frame) or all(outputs))

    scene = two_hand_sequence.make_scene(frame.stamp)
    (expected_position,), (expected_rotation,) = scene.get_face_poses()
    assert (poses[0].header.stamp.sec, euler_angles[0].header.frame_id) == (7, "my_camera")
    position = poses[0].pose.position
    assert (position.x, position.y, position.z) == pytest.approx(expected_position, abs=0.015)
    orientation = poses[0].pose.orientation
    rotation = Rotation.from_quat([orientation.x, orientation.y, orientation.z, orientation.w])
    assert compute_geodesic_angle(rotation.as_matrix(), expected_rotation) < 0.1
    angles = euler_angles[0].vector
    expected_angles = Head(1, 1, expected_position, expected_rotation).angles
    assert (angles.x, angles.y, angles.z) == pytest.approx(expected_angles, abs=0.1)
    assert angles.z > 0.4
    assert len(pose_arrays[0].poses) == 1
    assert len(assert_valid_markers(marker_arrays[0].markers)) == 4
    (record,) = np.frombuffer(tracks[0].data, HEAD_DTYPE)
    assert [record[axis] for axis in "xyz"] == pytest.approx(expected_position, abs=0.015)
    assert marker_arrays[0].markers[3].text == f"#{record['id']}"
    assert len(overlays[0].data) == frame.depth.size * 3
    assert diagnostics[0].status[0].name == f"/{harness.namespace}/head_pose"

    empty_frame = Frame(np.full_like(frame.depth, 2000), frame.camera, 0)
    harness.wait_until(lambda: camera.publish_frame(empty_frame) or not pose_arrays[-1].poses)


def test_head_node_detects_nod_and_shake_in_demo_sequence(harness, two_hand_sequence):
    harness.launch_system("heads")
    pose_arrays = harness.record_topic(PoseArray, "heads/poses")
    gestures = harness.record_topic(String, "head/gesture")
    for _ in FakeCamera(harness).step_frames(two_hand_sequence, pose_arrays):
        pass
    harness.wait_until(lambda: len(gestures) >= 2, 30)
    assert {message.data for message in gestures} == {"nod", "shake"}


def test_head_node_broadcasts_face_frame(harness, frames):
    tf2_msgs = pytest.importorskip("tf2_msgs.msg", reason="tf2_msgs is not installed")
    harness.launch_system("heads")
    messages = harness.record_topic(tf2_msgs.TFMessage, "/tf")
    camera = FakeCamera(harness)
    harness.wait_until(lambda: camera.publish_frame(frames[0]) or messages)
    frame_ids = [transform.child_frame_id for transform in messages[0].transforms]
    assert frame_ids == [f"{harness.namespace}/face_1"]


@pytest.mark.parametrize("head_count", [0, 1, 4])
def test_head_markers_are_valid_for_rviz2(head_count):
    heads = [Head(index, 0.1, np.ones(3), FRONTAL_ROTATION) for index in range(head_count)]
    markers = make_head_markers(heads, Header(frame_id="optical")).markers
    assert len(markers) == 16
    assert len(assert_valid_markers(markers)) == 4 * head_count
