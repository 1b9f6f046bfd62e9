"""The `head_pose` node."""

from typing import Any

import numpy as np
from geometry_msgs.msg import PoseArray, PoseStamped, Vector3, Vector3Stamped
from sensor_msgs.msg import Image, PointCloud2
from std_msgs.msg import Header, String
from visualization_msgs.msg import Marker, MarkerArray

from head_pose.drawing import AXIS_COLORS, compute_axis_lines, draw_overlay
from head_pose.head import Head
from head_pose.node_settings import HeadNodeSettings
from head_pose.nods import NodDetector
from head_pose.settings import MAX_HEAD_COUNT, HeadSettings
from head_pose.track_table import HEAD_TRACK_TOPIC, make_track_table
from head_pose.tracker import HeadTracker
from head_pose.upright import UprightHeadTracker, rotate_head
from vv_core.errors import InputError
from vv_core.frames import Frame
from vv_core.settings import select_settings
from vv_ros import convert
from vv_ros.camera_node import CameraNode
from vv_ros.mounting import CameraMount
from vv_ros.node import COMMAND_QOS, TransformBroadcaster

AXIS_NAMESPACES = "xyz"  # One marker namespace per axis.
AXIS_LINE_WIDTH = 0.006  # meters
LABEL_OFFSET = (0, -0.16, 0)  # meters from the head's position, in the optical frame
LABEL_COLOR = (255, 255, 255)
LIVE_PARAMETERS = ("max_heads", "smoothing")


class HeadPoseNode(CameraNode):
    """Tracks heads. Markers and the overlay are built only while they have subscribers."""

    def __init__(self, **options: Any) -> None:
        """Load the models and create the publishers; `options` are rclpy's node options."""
        super().__init__("head_pose", "depth", **options)
        settings = self.manage_settings(
            HeadNodeSettings, self._load_settings, self._update_settings, LIVE_PARAMETERS
        )
        self._mount = CameraMount(self, settings)
        self._camera_roll = settings.camera_roll
        self._nod_detector = NodDetector()
        self._pose_publisher = self.create_publisher(PoseStamped, "head/pose", 10)
        self._euler_publisher = self.create_publisher(Vector3Stamped, "head/euler", 10)
        self._gesture_publisher = self.create_publisher(String, "head/gesture", COMMAND_QOS)
        self._pose_array_publisher = self.create_publisher(PoseArray, "heads/poses", 10)
        self._track_publisher = self.create_publisher(PointCloud2, HEAD_TRACK_TOPIC, 10)
        self._marker_publisher = self.create_publisher(MarkerArray, "heads/markers", 2)
        self._overlay_publisher = self.create_publisher(Image, "heads/overlay", 1)
        self._transform_broadcaster = TransformBroadcaster(self)
        self.finish_camera_setup(self._head_tracker.runtime)

    def process_frame(self, frame: Frame, header: Header) -> None:
        """Track the heads in `frame` and publish the results with `header`."""
        try:
            self._camera_roll = self._mount.lookup_roll(header)
        except InputError as error:
            self.diagnostics.warn(str(error))
            self.publish_empty_results(header)
            return
        heads = self._tracker.track_heads(frame, self._camera_roll)
        self._publish_heads(heads, header)
        gesture = self._nod_detector.update(heads[0] if heads else None, frame.stamp)
        if gesture:
            self._gesture_publisher.publish(String(data=gesture))
        if self._overlay_publisher.get_subscription_count():
            overlay = draw_overlay(frame, heads)
            self._overlay_publisher.publish(convert.make_image_msg(header, overlay))

    def publish_empty_results(self, header: Header) -> None:
        """Publish an empty pose array and delete the markers."""
        self._publish_heads([], header)

    def _load_settings(self, settings: HeadNodeSettings) -> None:
        """Create the tracker."""
        self._head_tracker = HeadTracker(**select_settings(settings, HeadSettings))
        self._tracker = UprightHeadTracker(self._head_tracker)
        self.device = self._head_tracker.runtime

    def _update_settings(self, **changes: Any) -> None:
        self._head_tracker.update_settings(**changes)

    def _publish_heads(self, heads: list[Head], header: Header) -> None:
        """Publish the poses, transforms and markers of `heads`, which are sorted nearest first."""
        poses = []
        if heads:
            positions = np.array([head.position for head in heads])
            rotations = np.array([head.rotation for head in heads])
            poses = convert.make_poses(positions, rotations)
            roll, pitch, yaw = rotate_head(heads[0], self._camera_roll).angles
            self._pose_publisher.publish(PoseStamped(header=header, pose=poses[0]))
            self._euler_publisher.publish(
                Vector3Stamped(header=header, vector=Vector3(x=roll, y=pitch, z=yaw))
            )
        self._pose_array_publisher.publish(convert.make_pose_array_msg(header, poses))
        if self._track_publisher.get_subscription_count():
            table = make_track_table(heads)
            self._track_publisher.publish(convert.make_record_cloud_msg(header, table))
        pose_by_frame = {f"face_{head.id}": pose for head, pose in zip(heads, poses, strict=True)}
        self._transform_broadcaster.send_poses(header, pose_by_frame)
        if self._marker_publisher.get_subscription_count():
            self._marker_publisher.publish(make_head_markers(heads, header))


def make_head_markers(heads: list[Head], header: Header) -> MarkerArray:
    """Return the axis lines and the id of each head, and DELETE markers for the unused ids."""
    markers = []
    for marker_id, head in enumerate(heads):
        axes = zip(AXIS_NAMESPACES, compute_axis_lines(head), AXIS_COLORS, strict=True)
        markers += [
            convert.make_marker(
                header, (namespace, marker_id), Marker.LINE_LIST, line, AXIS_LINE_WIDTH, color
            )
            for namespace, line, color in axes
        ]
        position = head.position + LABEL_OFFSET
        markers.append(convert.make_id_marker(header, marker_id, head.id, position, LABEL_COLOR))
    namespaces = (*AXIS_NAMESPACES, convert.ID_NAMESPACE)
    markers += convert.make_delete_markers(header, namespaces, len(heads), MAX_HEAD_COUNT)
    return MarkerArray(markers=markers)
