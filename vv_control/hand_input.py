"""Subscriptions to the hands that a tracker publishes."""

import math
import time
from collections.abc import Callable
from functools import partial

import numpy as np
from geometry_msgs.msg import PoseArray
from rclpy.node import Node
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Float32, Header

from vv_control.observations import HandKey, HandObservation
from vv_control.settings import DEMO_HAND_TOPIC
from vv_core.errors import InputError
from vv_core.frames import stamp_to_seconds
from vv_hand_pose.skeleton import JOINT_COUNT, SIDES, Hand
from vv_hand_pose.track_table import HAND_TRACK_TOPIC, JOINT_DTYPE, read_hand
from vv_ros import convert
from vv_ros.mounting import CameraMount
from vv_ros.node import create_steady_timer
from vv_ros.subscriptions import MatchedSubscription

MIN_HAND_CONFIDENCE = 0.7  # Clutter that keeps a track can exceed 0.6.
MAX_COORDINATE = 20.0  # meters; larger joint coordinates indicate another unit
TOPIC_TIMEOUT = 1.0  # seconds of silence after which `hands/tracks` or a confidence is not used

HandCallback = Callable[[str, HandObservation | None, Header], None]


class HandInput:
    """Delivers the hand of each side, with its identity.

    The hands come from `hands/tracks` while it is published. Otherwise they come from any tracker's
    `hands/SIDE/joints` and, if there is one, its `hands/SIDE/confidence`.
    """

    def __init__(
        self,
        node: Node,
        callback: HandCallback,
        warn: Callable[[str], None],
        *,
        queue_size: int = 10,
        accepts_demo: bool = True,
        mount: CameraMount | None = None,
    ) -> None:
        """Subscribe.

        Args:
            node: The node that owns the subscriptions.
            callback: Receives a side, its hand or None, and the image's header.
            warn: Receives the reason why a message is not used.
            queue_size: History depth of each subscription.
            accepts_demo: If False, the joints topics are not used while the demo, whose simulated
                person they may show, is running.
            mount: Gives `camera_roll` and `camera_up`. A hand is dropped if they are unknown.
        """
        self._mount = mount
        self._node = node
        self._callback = callback
        self._warn = warn
        self._last_track_time = -math.inf
        self._recent_sources = ("", "")
        self._confidences = dict.fromkeys(SIDES, (1.0, -math.inf))  # with their arrival times
        self._queue_size = queue_size
        self._demo_topics = set() if accepts_demo else _get_demo_topics(node)
        self._side_subscriptions: list[MatchedSubscription] = []
        MatchedSubscription(node, PointCloud2, HAND_TRACK_TOPIC, self._on_tracks, queue_size)
        self._subscribe_to_sides()
        create_steady_timer(node, TOPIC_TIMEOUT / 2, self._subscribe_to_sides)

    def _subscribe_to_sides(self) -> None:
        """Subscribe to the topics of each side, unless `hands/tracks` is arriving."""
        if self._side_subscriptions or time.monotonic() - self._last_track_time < TOPIC_TIMEOUT:
            return
        for side in SIDES:
            for message_type, name, callback in (
                (PoseArray, "joints", partial(self._on_joints, side)),
                (Float32, "confidence", partial(self._on_confidence, side)),
            ):
                topic = f"hands/{side}/{name}"
                self._side_subscriptions.append(
                    MatchedSubscription(self._node, message_type, topic, callback, self._queue_size)
                )

    def _on_tracks(self, message: PointCloud2) -> None:
        try:
            table = convert.read_record_cloud(message, JOINT_DTYPE, JOINT_COUNT)
        except InputError as error:
            self._warn(f"bad message on {HAND_TRACK_TOPIC}: {error}")
            return
        self._last_track_time = time.monotonic()
        while self._side_subscriptions:
            self._side_subscriptions.pop().close()
        records_by_side = {
            SIDES[bool(records["side"][0])]: records for records in table if records["primary"][0]
        }
        for side in SIDES:
            records = records_by_side.get(side)
            if records is None:
                self._callback(side, None, message.header)
                continue
            key = HandKey(str(records["source"][0]), str(records["id"][0]))
            self._check_source(key.source)
            is_repeated = bool(records["repeated"][0])
            self._deliver_hand(key, read_hand(records), message.header, is_repeated)

    def _check_source(self, source: str) -> None:
        """Warn if the messages alternate between two sources."""
        older_source, last_source = self._recent_sources
        if source != last_source:
            self._recent_sources = (last_source, source)
            if source == older_source:
                self._warn("several hand nodes publish in this namespace; use hands:=false")

    def _on_confidence(self, side: str, message: Float32) -> None:
        self._confidences[side] = (message.data, time.monotonic())

    def _on_joints(self, side: str, message: PoseArray) -> None:
        if any(map(self._node.count_publishers, self._demo_topics)):
            self._warn("the demo publishes on the joints topics, so they are ignored")
            return
        if not message.poses:
            self._callback(side, None, message.header)
            return
        confidence, arrival_time = self._confidences[side]
        if time.monotonic() - arrival_time > TOPIC_TIMEOUT:
            confidence = 1.0
        hand = Hand(SIDES.index(side), side, confidence, convert.get_positions(message))
        self._deliver_hand(HandKey(message.header.frame_id, side), hand, message.header, False)

    def _deliver_hand(self, key: HandKey, hand: Hand, header: Header, is_repeated: bool) -> None:
        """Pass `hand` to the callback, or None if its joints or the camera's roll are invalid."""
        try:
            camera_up = self._mount.lookup_up(header) if self._mount else None
        except InputError as error:
            self._warn(str(error))
            self._callback(hand.side, None, header)
            return
        observation = None
        if len(hand.joints) == JOINT_COUNT and np.abs(hand.joints).max() < MAX_COORDINATE:
            observation = HandObservation(
                key,
                stamp_to_seconds(header.stamp),
                hand.side,
                hand,
                header.frame_id,
                is_confident=hand.confidence >= MIN_HAND_CONFIDENCE,
                has_moved=False if is_repeated else None,
                is_repeated=is_repeated,
                camera_roll=self._mount.compute_roll(camera_up) if self._mount else 0.0,
                camera_up=camera_up,
            )
        else:
            self._warn(
                f"bad hand: expected {JOINT_COUNT} joints with finite coordinates in meters, each "
                f"below {MAX_COORDINATE:g} in magnitude; got {len(hand.joints)} joints"
            )
        self._callback(hand.side, observation, header)


def _get_demo_topics(node: Node) -> set[str]:
    """Return the demo's track topic in each joints namespace, unless `node` is part of it."""
    demo_topics = set()
    for side in SIDES:
        topic = f"hands/{side}/joints"
        resolved_topic = node.resolve_topic_name(topic)
        if resolved_topic.endswith(topic):
            demo_topics.add(resolved_topic.removesuffix(topic) + DEMO_HAND_TOPIC)
    return demo_topics - {node.resolve_topic_name(HAND_TRACK_TOPIC)}
