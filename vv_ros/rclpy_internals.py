"""Every use of rclpy's private API. Review this module when rclpy is upgraded."""

from collections.abc import Callable
from functools import partial
from typing import Any

from lifecycle_msgs.srv import ChangeState
from rclpy.impl.implementation_singleton import rclpy_implementation
from rclpy.node import Node
from rclpy.subscription import Subscription


class SubscriptionReader:
    """Takes messages directly from a subscription's DDS queue, without an executor."""

    def __init__(self, node: Node) -> None:
        """Create a wait set for one subscription in the context of `node`."""
        # Capacities: subscriptions, guard conditions, timers, clients, services and events.
        self._wait_set = rclpy_implementation.WaitSet(1, 0, 0, 0, 0, 0, node.context.handle)

    def take_messages(
        self, subscription: Subscription, max_count: int, timeout: float
    ) -> list[tuple[Any, int]]:
        """Remove the queued messages from a subscription.

        Args:
            subscription: A subscription that no executor serves.
            max_count: Maximum number of messages to take.
            timeout: Seconds to wait for the first message; 0 does not wait.

        Returns:
            (message, publication sequence number) pairs, oldest first. The number is 0 where
            rclpy does not provide it, as on Humble.
        """
        messages: list[tuple[Any, int]] = []
        handle = subscription.handle
        with handle:
            if timeout:
                self._wait_set.clear_entities()
                self._wait_set.add_subscription(handle)
                self._wait_set.wait(int(timeout * 1e9))
            while len(messages) < max_count:
                result = handle.take_message(subscription.msg_type, False)
                if not result:
                    break
                message, message_info = result
                messages.append((message, message_info.get("publication_sequence_number") or 0))
        return messages


def get_declared_parameter_names(node: Node) -> list[str]:
    """Return the names of the node's parameters, in declaration order."""
    return list(node._parameters)


def get_parameter_override_names(node: Node) -> list[str]:
    """Return the names of the parameters passed to the node, whether declared or not."""
    return list(node._parameter_overrides)


def reject_invalid_transitions(node: Node) -> None:
    """Make a lifecycle node respond with failure to a transition that its state does not have.

    rclpy raises an exception from the service callback instead, which terminates the node.
    """
    for service in node.services:
        if service.srv_type is ChangeState:
            service.callback = partial(_try_change_state, service.callback)


def _try_change_state(change_state: Callable[[Any, Any], Any], request: Any, response: Any) -> Any:
    """Call `change_state`, leaving `response.success` False if the transition is invalid."""
    try:
        return change_state(request, response)
    except rclpy_implementation.RCLError:
        return response
