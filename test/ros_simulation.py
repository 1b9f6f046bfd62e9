"""Real nodes in this process, stepped frame by frame on a simulated clock."""

import time
from pkgutil import resolve_name
from types import SimpleNamespace

import numpy as np
import rclpy
from geometry_msgs.msg import Pose, PoseArray, Twist
from gesture_fixtures import OPEN_PALM
from rclpy.clock import ClockType
from rclpy.executors import TimeoutException
from rclpy.lifecycle import TransitionCallbackReturn
from rclpy.time import Time
from std_msgs.msg import Header, String

from vv_control.supervised_node import SupervisedNode
from vv_launch.executable import EXECUTABLES
from vv_launch.specs import LAUNCH_SPECS
from vv_launch.up import make_node_options
from vv_ros import convert

FRAME_PERIOD = 1 / 30  # seconds
START_TIME = 1.7e9  # seconds
PATCHED_MODULES = ("vv_control.supervised_node", "vv_control.hand_input", "vv_control.ar.node")


class SimulatedSystem:
    """Runs launch files in this process. Time passes only in `advance_time`.

    Attributes:
        now: The time of both the steady clock and the ROS clock, in seconds.
        nodes: The running nodes.
        velocities: The (time, linear, angular) of each message on `cmd_vel`.
    """

    def __init__(self, harness, monkeypatch):
        self.harness = harness
        self.now = START_TIME
        self.nodes = []
        self.velocities = []
        self._executor = rclpy.get_global_executor()
        self._executor.add_node(harness.node)
        self._rng = np.random.default_rng(0)
        for module in PATCHED_MODULES:
            monkeypatch.setattr(f"{module}.time", SimpleNamespace(monotonic=lambda: self.now))
        node = harness.node
        node.create_subscription(Twist, "cmd_vel", self._on_twist, 100)
        self._joint_publisher = None
        self._command_publisher = None

    def launch(self, name, *arguments, excluded=()):
        """Start the nodes of a launch file, except the `excluded` executables."""
        spec = LAUNCH_SPECS[name]
        overrides = dict(text.split(":=") for text in ("use_sim_time:=true", *arguments))
        for node_spec in spec.make_nodes(spec.resolve_arguments(overrides)):
            if node_spec.executable not in excluded:
                node_class = resolve_name(EXECUTABLES[node_spec.executable])
                self.nodes.append(
                    node_class(**make_node_options(node_spec, self.harness.namespace))
                )
                self._executor.add_node(self.nodes[-1])
        self.advance_time(0)

    def remove_node(self, node):
        self.nodes.remove(node)
        self._executor.remove_node(node)
        node.destroy_node()

    def reconfigure_node(self, node):
        """Take an active node through `cleanup` and `configure`, and activate it again."""
        for name in ("deactivate", "cleanup", "configure", "activate"):
            assert getattr(node, f"trigger_{name}")() == TransitionCallbackReturn.SUCCESS
        self.advance_time(0)

    def close(self):
        for node in self.nodes[::-1]:
            self.remove_node(node)
        self._executor.remove_node(self.harness.node)

    def advance_time(self, duration=FRAME_PERIOD):
        """Advance both clocks, run each control loop once, and deliver its output."""
        self.now += duration
        for node in self.nodes:
            if node.get_clock().ros_time_is_active:
                node.get_clock().set_ros_time_override(
                    Time(seconds=self.now, clock_type=ClockType.ROS_TIME)
                )
            if isinstance(node, SupervisedNode):
                for timer in node.timers:
                    if timer.callback == node._on_control_timer:
                        timer.cancel()
                        timer.callback()
        self.deliver_messages()

    def deliver_messages(self):
        """Run callbacks until none is ready. Within a process, DDS delivers as it publishes."""
        # The executor times out at the end of each round, so it is idle after two in a row.
        timeout_count = 0
        while timeout_count < 2:
            try:
                task, _, _ = self._executor.wait_for_ready_callbacks(timeout_sec=0)
            except TimeoutException:
                timeout_count += 1
            else:
                timeout_count = 0
                task()
                task.result()

    def wait_until(self, condition, timeout=120):
        """Deliver messages, with the clocks stopped, until `condition()` is true."""
        deadline = time.monotonic() + timeout
        while not condition():
            assert time.monotonic() < deadline
            self._executor.spin_once(timeout_sec=0.01)
        self.deliver_messages()

    def make_header(self, age=0.0):
        return Header(stamp=Time(seconds=self.now - age).to_msg(), frame_id="optical")

    def publish_joints(self, joints, duration=FRAME_PERIOD, *, period=FRAME_PERIOD, **options):
        """Publish a right hand as another tracker would, on its joints topic alone.

        Args:
            joints: (N, 3) positions in meters, or None to publish nothing.
            duration: Simulated seconds.
            period: Seconds between frames.
            **options: `age` in seconds or a fixed `header`, and `jitter` in meters.
        """
        if self._joint_publisher is None:
            topic = "hands/right/joints"
            self._joint_publisher = self.harness.node.create_publisher(PoseArray, topic, 10)
        for _ in range(round(duration / period)):
            self.advance_time(period)
            if joints is not None:
                noisy = joints + self._rng.normal(0, options.get("jitter", 0.001), joints.shape)
                poses = [Pose(position=point) for point in convert.make_points(noisy)]
                header = options.get("header") or self.make_header(options.get("age", 0.0))
                self._joint_publisher.publish(PoseArray(header=header, poses=poses))
                self.deliver_messages()

    def publish_command(self, command):
        """Publish a command of the right hand as another program would."""
        if self._command_publisher is None:
            topic = "gesture/right/command"
            self._command_publisher = self.harness.node.create_publisher(String, topic, 1)
        self._command_publisher.publish(String(data=command))
        self.deliver_messages()

    def arm_and_walk(self, **options):
        """Hold an open palm, then send `walk`. `options` are those of `publish_joints`."""
        self.publish_joints(OPEN_PALM, 1.5, **options)
        self.publish_command("walk")
        self.publish_joints(OPEN_PALM, 0.6, **options)

    def get_speed(self):
        """Return the latest forward velocity, or None if there has been none."""
        return self.velocities[-1][1] if self.velocities else None

    def assert_stopped_within(self, start_time, max_latency=0.3):
        """Assert that every velocity from `max_latency` after `start_time` is zero."""
        last_moving = max(index for index, row in enumerate(self.velocities) if any(row[1:]))
        assert last_moving + 1 < len(self.velocities), "no zero velocity was published"
        assert self.velocities[last_moving + 1][0] - start_time <= max_latency

    def _on_twist(self, twist):
        self.velocities.append((self.now, twist.linear.x, twist.angular.z))
