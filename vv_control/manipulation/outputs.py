"""The interfaces of the ros2_control controllers, and of those that take a pose."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from importlib import import_module
from typing import Any

from rcl_interfaces.srv import GetParameters
from rclpy.action import ActionClient
from rclpy.duration import Duration
from rclpy.node import Node
from std_msgs.msg import Float64MultiArray
from trajectory_msgs.msg import JointTrajectory, JointTrajectoryPoint

from vv_core.errors import InputError

MIN_POINT_DURATION = 0.05  # Seconds. It exceeds a frame period, so that the motion is continuous.
GOAL_PERIOD = 0.1  # Minimum seconds between two goals of a gripper action.
GOAL_RESOLUTION = 0.0005  # Meters or radians. A smaller change sends no goal.
GRIPPER_ACTIONS = {"gripper": "GripperCommand", "parallel_gripper": "ParallelGripperCommand"}


class Output(ABC):
    """The connection to the controller of an arm or a hand.

    Attributes:
        joint_names: The joints of each command, in order.
    """

    joint_names: list[str]

    @abstractmethod
    def get_error(self) -> str:
        """Return why the controller cannot be commanded, or an empty string."""

    @abstractmethod
    def send_positions(
        self, commands: Mapping[str, float], measured: Mapping[str, float], now: float
    ) -> None:
        """Send `commands`, given the `measured` positions and the steady time in seconds."""

    def poll_controller(self) -> None:  # noqa: B027
        """Look for changes of the controller. The default does nothing."""

    def close(self) -> None:  # noqa: B027
        """Destroy the publishers and clients. The default does nothing."""


class PoseOutput(Output):
    """A Cartesian controller, which takes the pose that the node publishes in every mode."""

    def __init__(self, publisher: Any, joint_names: list[str]) -> None:
        """Watch the subscribers of the pose `publisher`."""
        self._publisher = publisher
        self.joint_names = joint_names

    def get_error(self) -> str:
        """Report a missing subscriber."""
        has_subscriber = self._publisher.get_subscription_count()
        return "" if has_subscriber else f"no controller subscribes to {self._publisher.topic_name}"

    def send_positions(
        self, commands: Mapping[str, float], measured: Mapping[str, float], now: float
    ) -> None:
        """Send nothing."""


class TopicOutput(Output):
    """A joint_trajectory_controller or a forward_command_controller.

    Both need a value for each of their joints, and the second has no names in its message. The
    joints are therefore read from the parameters of the node whose private topic this is.
    """

    def __init__(
        self,
        node: Node,
        topic: str,
        velocity_limits: Mapping[str, float],
        configured_names: list[str],
        *,
        is_trajectory: bool,
    ) -> None:
        """Advertise `topic`.

        Args:
            node: The node that owns the publisher.
            topic: The controller's command topic.
            velocity_limits: The limit of each joint that is driven, in rad/s or m/s.
            configured_names: The controller's joints, or empty to read them from the controller.
            is_trajectory: Send JointTrajectory instead of Float64MultiArray.
        """
        self._node = node
        self._velocity_limits = velocity_limits
        self._configured_names = configured_names
        self._message_type = JointTrajectory if is_trajectory else Float64MultiArray
        self._default_names = configured_names or (list(velocity_limits) if is_trajectory else [])
        # Queue size 1: a restored connection must deliver only the latest command.
        self._publisher = node.create_publisher(self._message_type, topic, 1)
        self._controller_name = self._publisher.topic_name.rpartition("/")[0]
        self._client = node.create_client(GetParameters, f"{self._controller_name}/get_parameters")
        self._requests: dict[str, Any] = {}
        self._parameters: dict[str, Any] = {}
        self._type_error = ""
        self.joint_names = self._default_names

    def poll_controller(self) -> None:
        """Check the subscribers' message type, and request the controller's parameters again."""
        self._type_error = ""
        for info in self._node.get_subscriptions_info_by_topic(self._publisher.topic_name):
            type_name = info.topic_type.split("/")[-1]
            if type_name != self._message_type.__name__:
                self._type_error = f"; {info.node_name} expects {type_name}"
        if not self._client.service_is_ready():
            self._parameters.clear()
            self.joint_names = self._default_names
            return
        # One request each, because rclcpp answers with no value if any name is undeclared.
        for name in ("joints", "interface_name"):
            if name in self._requests:
                self._client.remove_pending_request(self._requests[name])
            self._requests[name] = self._client.call_async(GetParameters.Request(names=[name]))
            self._requests[name].add_done_callback(
                lambda future, name=name: self._on_parameter(name, future)
            )

    def get_error(self) -> str:
        """Report a controller that is missing, or whose joints or interface do not match."""
        topic = self._publisher.topic_name
        if not self._publisher.get_subscription_count():
            return f"no controller takes {self._message_type.__name__} on {topic}{self._type_error}"
        if len(self._parameters) < 2 and self._client.service_is_ready():
            return f"waiting for the parameters of {self._controller_name}"
        if not self.joint_names:
            return f"the order of the joints on {topic} is unknown; set arm_joints or finger_joints"
        if (interface := self._parameters.get("interface_name")) not in (None, "", "position"):
            return f"{self._controller_name} commands {interface}; expected position"
        if self._configured_names not in ([], self.joint_names):
            return f"{self._controller_name} has the joints {', '.join(self.joint_names)}"
        if missing_names := [
            name for name in self._velocity_limits if name not in self.joint_names
        ]:
            return f"the controller on {topic} lacks the joints {', '.join(missing_names)}"
        return ""

    def send_positions(
        self, commands: Mapping[str, float], measured: Mapping[str, float], now: float
    ) -> None:
        """Publish one set of positions."""
        positions = [commands[name] for name in self.joint_names]
        if self._message_type is Float64MultiArray:
            self._publisher.publish(Float64MultiArray(data=positions))
            return
        # The controller interpolates from the measured state, which may lag. The zero stamp means
        # "now" on the controller's clock, and it rejects a last point that has a velocity.
        duration = max(
            MIN_POINT_DURATION,
            *(
                abs(commands[name] - measured[name]) / limit
                for name, limit in self._velocity_limits.items()
            ),
        )
        time_from_start = Duration(seconds=duration).to_msg()
        point = JointTrajectoryPoint(positions=positions, time_from_start=time_from_start)
        self._publisher.publish(JointTrajectory(joint_names=self.joint_names, points=[point]))

    def close(self) -> None:
        """Destroy the publisher and the parameter client."""
        self._node.destroy_publisher(self._publisher)
        self._node.destroy_client(self._client)

    def _on_parameter(self, name: str, future: Any) -> None:
        if future.result() is None:  # The request was superseded.
            return
        values = future.result().values
        if name == "joints":
            self._parameters[name] = list(values[0].string_array_value) if values else []
            self.joint_names = self._parameters[name] or self._default_names
        else:
            self._parameters[name] = values[0].string_value if values else ""


class GripperOutput(Output):
    """The action of gripper_controllers or of parallel_gripper_controller.

    A goal is never canceled, because the controller would then hold the measured position and so
    lose its grip force.
    """

    def __init__(
        self, node: Node, action_name: str, controller: str, joint_names: list[str], effort: float
    ) -> None:
        """Create the action client.

        Args:
            node: The node that owns the client.
            action_name: The controller's `gripper_cmd` action.
            controller: A key of GRIPPER_ACTIONS.
            joint_names: The gripper's actuated joints.
            effort: The effort limit of each goal.

        Raises:
            InputError: The gripper has several actuated joints, or the action is not installed.
        """
        if len(joint_names) != 1:
            raise InputError(
                f"finger_controller {controller} moves one joint, but the hand has "
                f"{', '.join(joint_names)}; use trajectory or forward"
            )
        type_name = GRIPPER_ACTIONS[controller]
        try:
            self._action_type = getattr(import_module("control_msgs.action"), type_name)
        except (ImportError, AttributeError) as error:
            raise InputError(
                f"finger_controller {controller} needs control_msgs/action/{type_name}, "
                "which is not installed"
            ) from error
        self.joint_names = joint_names
        self._action_name = action_name
        self._is_parallel = controller == "parallel_gripper"
        self._effort = effort
        self._client = ActionClient(node, self._action_type, action_name)
        self._goal_position = math.inf
        self._goal_time = -math.inf

    def get_error(self) -> str:
        """Report a missing action server."""
        if self._client.server_is_ready():
            return ""
        return f"the {self._action_type.__name__} action {self._action_name} has no server"

    def poll_controller(self) -> None:
        """Let the next command be sent even if it is unchanged, in case its goal was rejected."""
        self._goal_position = math.inf

    def send_positions(
        self, commands: Mapping[str, float], measured: Mapping[str, float], now: float
    ) -> None:
        """Send a goal, which preempts the previous one, if the position has changed."""
        position = commands[self.joint_names[0]]
        is_unchanged = abs(position - self._goal_position) < GOAL_RESOLUTION
        if is_unchanged or now - self._goal_time < GOAL_PERIOD:
            return
        self._goal_position, self._goal_time = position, now
        goal = self._action_type.Goal()
        if self._is_parallel:
            goal.command.name = self.joint_names
            goal.command.position, goal.command.effort = [position], [self._effort]
        else:
            goal.command.position, goal.command.max_effort = position, self._effort
        self._client.send_goal_async(goal)

    def close(self) -> None:
        """Destroy the action client."""
        self._client.destroy()
