"""Run nodes in the current process until it is interrupted."""

import gc
import signal
from collections.abc import Callable, Sequence
from contextlib import ExitStack

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node
from rclpy.signals import SignalHandlerOptions

from vv_ros.dds import select_dds_profile
from vv_ros.managed import ManagedNode

SPIN_TIMEOUT = 0.25  # Seconds between checks for a signal while the executor is idle.
# The other signals that a terminal sends: closing it, Ctrl-\ and Ctrl-Z.
TERMINAL_SIGNALS = (signal.SIGHUP, signal.SIGQUIT, signal.SIGTSTP)


def spin_nodes(node_factories: Sequence[Callable[[], Node]], ros_args: Sequence[str]) -> None:
    """Create nodes and spin them on one executor until SIGINT, SIGTERM, SIGHUP or SIGQUIT.

    On exit, including by an exception in a callback, `stop_actuators` is called on every
    `ManagedNode` before any node is destroyed. It is also called before SIGTSTP suspends
    the process.

    Args:
        node_factories: Callables that each create one node after rclpy is initialized.
        ros_args: Command-line arguments for `rclpy.init`.
    """
    select_dds_profile()
    received_signals: list[int] = []
    # The handler only records the signal: `ros2 launch` and the terminal each send one, and the
    # second must not interrupt the cleanup.
    # A terminal signal that is ignored, as SIGHUP is under nohup, stays ignored.
    signal_numbers = [
        number for number in TERMINAL_SIGNALS if signal.getsignal(number) != signal.SIG_IGN
    ]
    for signal_number in (signal.SIGINT, signal.SIGTERM, *signal_numbers):
        signal.signal(signal_number, lambda number, _: received_signals.append(number))
    rclpy.init(args=list(ros_args), signal_handler_options=SignalHandlerOptions.NO)
    with ExitStack() as cleanup:
        cleanup.callback(rclpy.try_shutdown)
        executor = SingleThreadedExecutor()
        nodes = []
        for create_node in node_factories:
            if set(received_signals) - {signal.SIGTSTP}:
                break
            node = create_node()
            cleanup.callback(node.destroy_node)
            executor.add_node(node)
            nodes.append(node)
        # Callbacks run in reverse order, so a robot stops without waiting for any node to close.
        managed_nodes = [node for node in nodes if isinstance(node, ManagedNode)]
        for managed_node in managed_nodes:
            cleanup.callback(managed_node.stop_actuators)
        gc.freeze()  # A full collection over the loaded libraries would take several frame periods.
        while True:
            while not received_signals:
                executor.spin_once(timeout_sec=SPIN_TIMEOUT)
            if received_signals.pop(0) != signal.SIGTSTP:
                return
            for managed_node in managed_nodes:
                managed_node.stop_actuators()
            signal.raise_signal(signal.SIGSTOP)
