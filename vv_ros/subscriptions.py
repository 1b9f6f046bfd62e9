"""Subscriptions that request the strongest QoS that all their publishers offer.

No fixed QoS suits every camera: a best-effort subscription loses large images, and a reliable one
receives nothing from a best-effort publisher.
"""

import time
from collections.abc import Callable
from typing import Any

from rclpy.callback_groups import CallbackGroup, ReentrantCallbackGroup
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile, ReliabilityPolicy

from vv_ros.node import create_steady_timer
from vv_ros.rclpy_internals import SubscriptionReader

POLLING_MATCH_PERIOD = 0.2  # Seconds between QoS checks of an idle PollingSubscription.
CALLBACK_MATCH_PERIOD = 0.4  # Seconds between QoS checks of a MatchedSubscription.


class _QosMatchingSubscription:
    """Owns a subscription, and recreates it when the publishers' QoS changes."""

    def __init__(self, node: Node, message_type: type, topic: str, queue_size: int) -> None:
        self.topic = node.resolve_topic_name(topic)
        self._node = node
        self._message_type = message_type
        self._unresolved_topic = topic
        self._queue_size = queue_size
        self._publisher_qos: tuple[ReliabilityPolicy, DurabilityPolicy] | None = None
        self._subscription: Any = None

    def close(self) -> None:
        """Destroy the subscription."""
        self._node.destroy_subscription(self._subscription)

    def _match_qos(
        self, callback: Callable[[Any], None], callback_group: CallbackGroup | None = None
    ) -> None:
        """Subscribe again if the publishers' QoS differs from the subscription's."""
        publisher_qos = self._get_publisher_qos()
        if publisher_qos == self._publisher_qos:
            return
        self._node.destroy_subscription(self._subscription)
        self._publisher_qos = publisher_qos
        reliability, durability = publisher_qos
        qos = QoSProfile(depth=self._queue_size, reliability=reliability, durability=durability)
        self._subscription = self._node.create_subscription(
            self._message_type, self._unresolved_topic, callback, qos, callback_group=callback_group
        )

    def _get_publisher_qos(self) -> tuple[ReliabilityPolicy, DurabilityPolicy]:
        """Return the strongest policies that all publishers offer; reliable, volatile if none."""
        publishers = self._node.get_publishers_info_by_topic(self.topic)
        profiles = [publisher.qos_profile for publisher in publishers]
        is_reliable = all(qos.reliability == ReliabilityPolicy.RELIABLE for qos in profiles)
        is_latched = {qos.durability for qos in profiles} == {DurabilityPolicy.TRANSIENT_LOCAL}
        return (
            ReliabilityPolicy.RELIABLE if is_reliable else ReliabilityPolicy.BEST_EFFORT,
            DurabilityPolicy.TRANSIENT_LOCAL if is_latched else DurabilityPolicy.VOLATILE,
        )


class MatchedSubscription(_QosMatchingSubscription):
    """A QoS-matching subscription whose messages the executor passes to a callback."""

    def __init__(
        self,
        node: Node,
        message_type: type,
        topic: str,
        callback: Callable[[Any], None],
        queue_size: int = 1,
    ) -> None:
        """Subscribe now, and again whenever the publishers' QoS changes.

        Args:
            node: The node that owns the subscription.
            message_type: The ROS message class.
            topic: Topic name, before remapping.
            callback: Called with each message.
            queue_size: QoS history depth.
        """
        super().__init__(node, message_type, topic, queue_size)
        self._match_qos(callback)
        self._timer = create_steady_timer(
            node, CALLBACK_MATCH_PERIOD, lambda: self._match_qos(callback)
        )

    def close(self) -> None:
        """Destroy the subscription and its timer."""
        self._node.destroy_timer(self._timer)
        super().close()


class _NeverExecuteGroup(ReentrantCallbackGroup):
    """A callback group whose entities the executor ignores."""

    def can_execute(self, entity: Any) -> bool:
        return False


class PollingSubscription(_QosMatchingSubscription):
    """A QoS-matching subscription whose messages stay in DDS until one thread takes them.

    This bypasses rclpy's executor, whose overhead per message exceeds the inference time of most
    of the networks.

    Attributes:
        topic: The resolved topic name.
        dropped_count: Number of messages that were published but never taken.
    """

    def __init__(self, node: Node, message_type: type, topic: str, queue_size: int = 1) -> None:
        """Subscribe to `topic`, keeping the last `queue_size` messages."""
        super().__init__(node, message_type, topic, queue_size)
        self.dropped_count = 0
        self._reader = SubscriptionReader(node)
        self._last_sequence_number = 0
        self._next_match_time = 0.0
        self._rematch_qos()

    def take_messages(self, timeout: float = 0.0) -> list[Any]:
        """Return the queued messages, oldest first, waiting up to `timeout` seconds for one."""
        messages = []
        received = self._reader.take_messages(self._subscription, self._queue_size, timeout)
        for message, sequence_number in received:
            messages.append(message)
            if self._last_sequence_number:
                self.dropped_count += max(sequence_number - self._last_sequence_number - 1, 0)
            self._last_sequence_number = sequence_number
        if not messages and time.monotonic() > self._next_match_time:
            self._rematch_qos()
        return messages

    def _rematch_qos(self) -> None:
        self._next_match_time = time.monotonic() + POLLING_MATCH_PERIOD
        self._match_qos(lambda _: None, _NeverExecuteGroup())
