"""Simulated publishers and marker checks for the ROS tests."""

import time

import numpy as np
import pytest
import rclpy
from builtin_interfaces.msg import Time
from geometry_msgs.msg import Pose, PoseArray, Quaternion, TransformStamped
from rclpy.qos import DurabilityPolicy, QoSProfile
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import CameraInfo, Image
from std_msgs.msg import Header
from visualization_msgs.msg import Marker

from vv_ros import convert

FRAME_RATE = 30  # Hz.
# The axes of a level camera's optical frame in a frame with x forward and z up, as columns.
LEVEL_OPTICAL_AXES = np.array([[0.0, 0, 1], [-1, 0, 0], [0, -1, 0]])


def make_frame_stamp(frame_index):
    """Return the timestamp of a frame of a 30 Hz stream that starts at time zero."""
    return Time(sec=frame_index // FRAME_RATE, nanosec=frame_index % FRAME_RATE * 33_333_333)


class FakeCamera:
    """Publishes frames in the frame `my_camera`."""

    def __init__(self, harness, qos=10, topic_namespace="depth", image_name="image"):
        self._harness = harness
        node = harness.node
        self._image_publisher = node.create_publisher(Image, f"{topic_namespace}/{image_name}", qos)
        self._info_publisher = node.create_publisher(
            CameraInfo, f"{topic_namespace}/camera_info", qos
        )
        self.published_count = 0
        self.last_stamp = None

    def disconnect(self):
        for publisher in (self._image_publisher, self._info_publisher):
            self._harness.node.destroy_publisher(publisher)

    def publish_frame(self, frame, *, calibrated=True, delay=0.03, stamp=None, **image_overrides):
        """Publish a frame, then sleep for `delay` seconds.

        Without `stamp`, the timestamps start at 7 s and advance by 0.1 ms per frame.
        """
        self.published_count += 1
        self.last_stamp = stamp or Time(sec=7, nanosec=self.published_count * 10**5)
        header = Header(stamp=self.last_stamp, frame_id="my_camera")
        if calibrated:
            self._info_publisher.publish(convert.make_camera_info_msg(header, frame.camera))
        image = convert.make_image_msg(header, frame.depth)
        for name, value in image_overrides.items():
            setattr(image, name, value)
        self._image_publisher.publish(image)
        time.sleep(delay)

    def step_frames(self, frames, results):
        """Publish frames in lockstep with a node, so that it drops none however slowly it runs.

        Args:
            frames: The frames, which are stamped at 30 Hz.
            results: The recorded messages of a topic with one stamped message per frame.

        Yields:
            Each frame's timestamp, after the node has published its result.
        """

        def has_result():
            return results and results[-1].header.stamp == self.last_stamp

        def publish_until_connected(frame, stamp):
            self._harness.wait_until(lambda: self.publish_frame(frame, stamp=stamp) or has_result())

        for index, frame in enumerate(frames):
            stamp = make_frame_stamp(index)
            if index == 0:
                publish_until_connected(frame, stamp)
            else:
                self.publish_frame(frame, stamp=stamp, delay=0)
                self._harness.wait_until(has_result)
            yield stamp


class FakeTracker:
    """Publishes a right hand's joints with 30 Hz timestamps, and spins between messages."""

    def __init__(self, harness, is_live=False):
        """With `is_live`, stamp with the current time, add jitter, and publish heartbeats."""
        self._harness = harness
        self._published_count = 0
        self._rng = np.random.default_rng(0)
        self._heartbeat_publisher = None
        if is_live:
            self._heartbeat_publisher = harness.node.create_publisher(
                Header, "gesture/heartbeat", 1
            )
        self._publisher = harness.node.create_publisher(PoseArray, "hands/right/joints", 100)
        self.last_stamp = None

    def publish_joints(self, joints, duration=1 / FRAME_RATE, time_scale=1.0):
        """Publish the same joints repeatedly.

        Args:
            joints: (N, 3) positions in meters.
            duration: Seconds by which the timestamps advance.
            time_scale: Wall-clock seconds per second of timestamps.
        """
        for _ in range(round(FRAME_RATE * duration)):
            deadline = time.monotonic() + time_scale / FRAME_RATE
            self._published_count += 1
            self.last_stamp = make_frame_stamp(self._published_count)
            header = Header(stamp=self.last_stamp, frame_id="c")
            positions = joints
            if self._heartbeat_publisher:
                header.stamp = self._harness.node.get_clock().now().to_msg()
                positions = joints + self._rng.normal(0, 0.001, joints.shape)
                self._heartbeat_publisher.publish(header)
            poses = [Pose(position=point) for point in convert.make_points(positions)]
            self._publisher.publish(PoseArray(header=header, poses=poses))
            while (remaining_time := deadline - time.monotonic()) > 0:
                rclpy.spin_once(self._harness.node, timeout_sec=remaining_time)


def publish_camera_transform(system, parent_frame, tilt):
    """Publish the frame `optical` of a camera that is rotated from level by the (3, 3) `tilt`."""
    tf2_msgs = pytest.importorskip("tf2_msgs.msg", reason="tf2_msgs is not installed")
    x, y, z, w = Rotation.from_matrix(LEVEL_OPTICAL_AXES @ tilt).as_quat()
    transform = TransformStamped(child_frame_id="optical")
    transform.header.frame_id = parent_frame
    transform.transform.rotation = Quaternion(x=x, y=y, z=z, w=w)
    qos = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
    publisher = system.harness.node.create_publisher(tf2_msgs.TFMessage, "/tf_static", qos)
    publisher.publish(tf2_msgs.TFMessage(transforms=[transform]))
    system.deliver_messages()


def assert_valid_markers(markers):
    """Assert that rviz2 would accept the markers, and return those with the action ADD."""
    assert len({(marker.ns, marker.id) for marker in markers}) == len(markers)
    added_markers = [marker for marker in markers if marker.action == Marker.ADD]
    for marker in added_markers:
        assert marker.header.frame_id
        assert (marker.scale.z if marker.text else marker.scale.x) > 0
        assert marker.color.a > 0
        assert marker.lifetime.nanosec > 0
        orientation = marker.pose.orientation
        quaternion = [orientation.x, orientation.y, orientation.z, orientation.w]
        assert np.isclose(np.linalg.norm(quaternion), 1)
        assert np.isfinite([(point.x, point.y, point.z) for point in marker.points]).all()
        assert marker.type != Marker.LINE_LIST or len(marker.points) % 2 == 0
    return added_markers
