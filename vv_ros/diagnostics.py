"""Rate-limited warnings, and a node's status on `/diagnostics`."""

import time
from collections.abc import Mapping

from diagnostic_msgs.msg import DiagnosticArray
from rclpy.node import Node
from std_msgs.msg import Header

from vv_ros import convert

WARNING_INTERVAL = 15.0  # Seconds before the same warning is logged again.
# Limit per WARNING_INTERVAL. Every bad frame can produce a new text, as when its size varies.
MAX_DISTINCT_WARNINGS = 8


class DiagnosticsPublisher:
    """Logs one node's warnings and publishes its status."""

    def __init__(self, node: Node) -> None:
        """Advertise `/diagnostics` on `node`."""
        self._node = node
        self._log_time_by_warning: dict[str, float] = {}
        self._pending_warning = ""
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 10)

    def warn(self, message: str, detail: str = "") -> None:
        """Put a warning in the next status, and log it unless it was logged recently.

        Args:
            message: The warning. Rate limiting compares this text.
            detail: A suffix for the log only, which may differ between calls.
        """
        self._pending_warning = message
        now = time.monotonic()
        recent_warnings = {
            warning: log_time
            for warning, log_time in self._log_time_by_warning.items()
            if now - log_time < WARNING_INTERVAL
        }
        if message not in recent_warnings and len(recent_warnings) < MAX_DISTINCT_WARNINGS:
            self._log_time_by_warning = recent_warnings | {message: now}
            self._node.get_logger().warning(message + detail)

    def publish(self, error: str, values: Mapping[str, object], state: str = "running") -> None:
        """Publish the status, at level WARN if there is an error or a pending warning.

        Args:
            error: The current error, or an empty string.
            values: The status's key-value pairs.
            state: The status message at level OK.
        """
        if error:
            self.warn(error)
        warning, self._pending_warning = self._pending_warning, ""
        header = Header(stamp=self._node.get_clock().now().to_msg())
        name = self._node.get_fully_qualified_name()
        self._publisher.publish(convert.make_diagnostics_msg(header, name, warning, values, state))
