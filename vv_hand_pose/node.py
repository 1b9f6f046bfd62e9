"""The hand nodes: `hand_pose` publishes the joints, and `hand_monitor` prints them."""

import secrets
from dataclasses import asdict
from functools import partial
from typing import Any

import numpy as np
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import Pose, PoseArray
from rclpy.node import Node
from rclpy.publisher import Publisher
from sensor_msgs.msg import Image, JointState, PointCloud2
from std_msgs.msg import Float32, Header
from visualization_msgs.msg import Marker, MarkerArray

from vv_core.frames import Frame
from vv_hand_pose.drawing import SIDE_COLORS, draw_overlay
from vv_hand_pose.primary_hands import PrimaryHandSelector
from vv_hand_pose.settings import MAX_HAND_COUNT, HandSettings
from vv_hand_pose.skeleton import (
    BONES,
    FINGERTIP_INDICES,
    INDEX_TIP,
    JOINT_NAMES,
    SIDES,
    THUMB_TIP,
    WRIST,
    Hand,
)
from vv_hand_pose.track_table import HAND_TRACK_TOPIC, make_track_table
from vv_hand_pose.tracker import HandTracker
from vv_ros import convert
from vv_ros.camera_node import CameraNode
from vv_ros.node import TransformBroadcaster

TF_JOINT_INDICES = (WRIST, *FINGERTIP_INDICES)
MONITORED_JOINT_INDICES = (WRIST, THUMB_TIP, INDEX_TIP)
JOINT_MARKER_DIAMETER = 0.012  # Meters.
BONE_MARKER_WIDTH = 0.005  # Meters.
MARKER_NAMESPACES = ("joints", "bones", convert.ID_NAMESPACE)
LABEL_OFFSET = (0, 0.04, 0)  # Meters from the wrist, in the optical frame.
REPEAT_CHECK_STRIDE = 4  # Pixels between those that are compared with the previous frame.
LIVE_PARAMETERS = ("views", "max_hands", "smoothing")


class HandPoseNode(CameraNode):
    """Track hands and publish them. Optional messages are built only if they have subscribers."""

    def __init__(self, **options: Any) -> None:
        """Load the models and create the publishers. `options` are passed to the rclpy node."""
        super().__init__("hand_pose", "depth", **options)
        self.manage_settings(
            HandSettings, self._load_settings, self._update_settings, LIVE_PARAMETERS
        )
        self._previous_samples = np.empty(0)
        self._track_publisher = self.create_publisher(PointCloud2, HAND_TRACK_TOPIC, 10)
        self._joint_publishers = self._create_side_publishers(PoseArray, "joints")
        self._joint_state_publishers = self._create_side_publishers(JointState, "joint_states")
        self._confidence_publishers = self._create_side_publishers(Float32, "confidence")
        self._marker_publisher = self.create_publisher(MarkerArray, "hands/markers", 2)
        self._overlay_publisher = self.create_publisher(Image, "hands/overlay", 1)
        self._tf_broadcaster = TransformBroadcaster(self)
        self._reusable_poses = {side: [Pose() for _ in JOINT_NAMES] for side in SIDES}
        self.finish_camera_setup(self._tracker.runtime)

    def process_frame(self, frame: Frame, header: Header) -> None:
        """Track the hands in `frame`, and publish them with the image's `header`."""
        samples = frame.depth[::REPEAT_CHECK_STRIDE, ::REPEAT_CHECK_STRIDE].copy()
        is_repeated = np.array_equal(samples, self._previous_samples)
        self._previous_samples = samples
        publish_hands = partial(self._publish_hands, header=header, is_repeated=is_repeated)
        hands = self._tracker.track(frame.depth, frame.camera, frame.stamp, on_result=publish_hands)
        if self._overlay_publisher.get_subscription_count():
            overlay = draw_overlay(frame, hands)
            self._overlay_publisher.publish(convert.make_image_msg(header, overlay))

    def publish_empty_results(self, header: Header) -> None:
        """Publish that both hands are absent."""
        self._publish_hands([], header)

    def _load_settings(self, settings: HandSettings) -> None:
        """Create the tracker. Its ids start again, so they get a new source."""
        self._tracker = HandTracker(**asdict(settings))
        self._selector = PrimaryHandSelector()
        self._source = secrets.randbits(32)
        self.device = self._tracker.runtime

    def _update_settings(self, **changes: Any) -> None:
        self._tracker.update_settings(**changes)

    def _create_side_publishers(self, message_type: type, name: str) -> dict[str, Publisher]:
        """Create a publisher of `hands/SIDE/name` for each side."""
        return {
            side: self.create_publisher(message_type, f"hands/{side}/{name}", 10) for side in SIDES
        }

    def _publish_hands(
        self, hands: list[Hand], header: Header, *, is_repeated: bool = False
    ) -> None:
        """Publish all the hands, the per-side topics, the transforms and the markers."""
        hand_by_side = self._selector.select_hands(hands)
        if self._track_publisher.get_subscription_count():
            table = make_track_table(
                hands, hand_by_side.values(), self._source, is_repeated=is_repeated
            )
            self._track_publisher.publish(convert.make_record_cloud_msg(header, table))
        has_tf_subscriber = self._tf_broadcaster.has_subscriber()
        pose_by_frame_id: dict[str, Pose] = {}
        for side in SIDES:
            hand = hand_by_side.get(side)
            has_subscriber = self._joint_publishers[side].get_subscription_count()
            poses = []
            if hand is not None and (has_subscriber or has_tf_subscriber):
                poses = convert.make_poses(
                    hand.joints, hand.orientations, self._reusable_poses[side]
                )
                for index in TF_JOINT_INDICES:
                    pose_by_frame_id[f"{side}_hand_{JOINT_NAMES[index]}"] = poses[index]
            if has_subscriber:
                self._joint_publishers[side].publish(convert.make_pose_array_msg(header, poses))
            self._publish_confidence(side, hand)
            self._publish_joint_state(side, hand, header)
        self._tf_broadcaster.send_poses(header, pose_by_frame_id)
        if self._marker_publisher.get_subscription_count():
            self._marker_publisher.publish(make_hand_markers(hands, header))

    def _publish_confidence(self, side: str, hand: Hand | None) -> None:
        """Publish the confidence, which is 0 if `hand` is None."""
        publisher = self._confidence_publishers[side]
        if publisher.get_subscription_count():
            publisher.publish(Float32(data=hand.confidence if hand else 0.0))

    def _publish_joint_state(self, side: str, hand: Hand | None, header: Header) -> None:
        """Publish the angles and the pinch width, or an empty message if `hand` is None."""
        publisher = self._joint_state_publishers[side]
        if publisher.get_subscription_count():
            values = {**hand.angles, "pinch": hand.pinch} if hand else {}
            positions = {f"{side}_{name}": value for name, value in values.items()}
            publisher.publish(convert.make_joint_state_msg(header, positions))


def make_hand_markers(hands: list[Hand], header: Header) -> MarkerArray:
    """Make the markers of the hands' joints, bones and ids.

    Args:
        hands: Hands in the frame of `header`.
        header: The header of every marker.

    Returns:
        Three markers per hand, followed by deletions of the marker ids that are not in use.
    """
    markers = []
    for marker_id, hand in enumerate(hands):
        color = SIDE_COLORS[hand.side]
        bone_ends = hand.joints[np.ravel(BONES)]
        for namespace, marker_type, positions, size in (
            ("joints", Marker.SPHERE_LIST, hand.joints, JOINT_MARKER_DIAMETER),
            ("bones", Marker.LINE_LIST, bone_ends, BONE_MARKER_WIDTH),
        ):
            marker_key = (namespace, marker_id)
            markers.append(
                convert.make_marker(header, marker_key, marker_type, positions, size, color)
            )
        position = hand.joints[WRIST] + LABEL_OFFSET
        markers.append(convert.make_id_marker(header, marker_id, hand.id, position, color))
    markers += convert.make_delete_markers(header, MARKER_NAMESPACES, len(hands), MAX_HAND_COUNT)
    return MarkerArray(markers=markers)


class HandMonitorNode(Node):
    """Print the frame rate and each hand's wrist, thumb tip and index tip, once per second."""

    def __init__(self, **options: Any) -> None:
        """Subscribe to the outputs of the `hand_pose` node in this namespace."""
        super().__init__("hand_monitor", **options)
        self._latest_poses: dict[str, list[Pose]] = {side: [] for side in SIDES}
        for side in SIDES:
            self.create_subscription(
                PoseArray, f"hands/{side}/joints", partial(self._on_joints, side), 1
            )
        self.create_subscription(DiagnosticArray, "/diagnostics", self._on_diagnostics, 10)

    def _on_joints(self, side: str, message: PoseArray) -> None:
        self._latest_poses[side] = message.poses

    def _on_diagnostics(self, message: DiagnosticArray) -> None:
        hand_node_name = self.resolve_topic_name("hand_pose", only_expand=True)
        for status in message.status:
            if status.name == hand_node_name and status.values:
                self._print_report({pair.key: pair.value for pair in status.values})

    def _print_report(self, diagnostics: dict[str, str]) -> None:
        """Print one line of timing from `diagnostics`, and one line per side."""
        lines = ["{rate_hz} frames/s, {processing_ms} ms each, on {device}".format(**diagnostics)]
        for side, poses in self._latest_poses.items():
            lines.append(f"  {side:5}  {_format_joints(poses) if poses else 'absent'}")
        print("\n".join(lines), flush=True)


def _format_joints(poses: list[Pose]) -> str:
    """Format the names and positions of the monitored joints."""
    fields = []
    for index in MONITORED_JOINT_INDICES:
        position = poses[index].position
        fields.append(f"{JOINT_NAMES[index]} {position.x:+.3f} {position.y:+.3f} {position.z:.3f}")
    return "   ".join(fields)
