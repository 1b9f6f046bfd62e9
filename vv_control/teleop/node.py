"""The `teleop` node."""

from dataclasses import replace
from functools import partial
from typing import Any

from geometry_msgs.msg import Twist, TwistStamped, Vector3
from rclpy.duration import Duration
from rclpy.exceptions import InvalidServiceNameException
from std_msgs.msg import Float64MultiArray, Header
from std_srvs.srv import Trigger

from vv_control.commands import ARM_COMMAND, STOP_COMMAND
from vv_control.observations import Command
from vv_control.policy import SIGN_POLICY, SupervisorPolicy, is_presented_palm
from vv_control.settings import TeleopSettings
from vv_control.supervised_node import SupervisedNode
from vv_control.supervisor import Operator
from vv_control.teleop.actions import read_actions
from vv_control.teleop.controller import TeleopController
from vv_core.errors import InputError
from vv_ros.managed import Status
from vv_ros.mounting import CameraMount

STOP_ACK_TIMEOUT = 0.25  # seconds


class TeleopNode(SupervisedNode):
    """Publish velocities while armed, one zero velocity on disarming, and then nothing."""

    def __init__(self, **options: Any) -> None:
        """Read the actions and start disarmed. `options` are passed to the rclpy node."""
        super().__init__("teleop", **options)
        self._trigger_clients: dict[str, Any] = {}
        self._velocity_publisher: Any = None
        self.manage_settings(TeleopSettings, self._load_settings)
        self._gripper_publisher = self.create_publisher(Float64MultiArray, "gripper/commands", 1)
        topic = self.resolve_topic_name("cmd_vel")
        self.finish_setup(f"disarmed; the command `on` enables publishing on {topic}")

    def command_robot(self, channel: str, operator: Operator, now: float) -> None:
        """Step the controller, and publish its outputs."""
        self._publish_velocity(*self._controller.update_velocity(operator, now).tolist())
        if self._controller.gripper_width is not None:
            message = Float64MultiArray(data=[self._controller.gripper_width])
            self._gripper_publisher.publish(message)

    def stop_robot(self, channel: str) -> None:
        """Publish a zero velocity, with no ramp."""
        self._publish_velocity(0.0, 0.0)
        self._controller.reset()

    def wait_for_stop(self) -> None:
        """Wait until the zero velocity is acknowledged."""
        self._velocity_publisher.wait_for_all_acked(Duration(seconds=STOP_ACK_TIMEOUT))

    def check_command(self, command_name: str) -> None:
        """Warn if a command has no action."""
        known_names = [ARM_COMMAND, STOP_COMMAND, *self._actions]
        if command_name not in known_names:
            self.diagnostics.warn(
                f"the command {command_name!r} has no action; choose from {', '.join(known_names)}"
            )

    def execute_command(self, channel: str, command: Command, now: float) -> None:
        """Start the command's velocity action, or call its service."""
        action = self._actions.get(command.name)
        if action is None:
            return
        if action.service:
            self._call_service(action.service)
        else:
            self._controller.start_action(command.name, action, now)

    def get_status(self) -> Status:
        """Add the mode, and report any subscriber that expects another message type."""
        error, values = super().get_status()
        published_type = "TwistStamped" if self._settings.stamped else "Twist"
        for info in self.get_subscriptions_info_by_topic(self._velocity_publisher.topic_name):
            expected_type = info.topic_type.split("/")[-1]
            if expected_type != published_type:
                error = (
                    f"{info.node_name} expects {expected_type}, not {published_type}: "
                    "change the parameter `stamped`"
                )
        return error, {**values, "mode": self._settings.mode}

    def _load_settings(self, settings: TeleopSettings) -> None:
        """Read the actions, and replace the controller, the supervisor and the outputs."""
        limits, self._actions = read_actions(settings.actions)
        self._settings = settings
        self._controller = TeleopController(
            limits, joystick=settings.mode == "joystick", viewpoint=settings.viewpoint
        )
        self.supervise(
            {"base": _make_policy(settings)},
            input_type=settings.input,
            mount=self._mount or CameraMount(self, settings),
        )
        while self._trigger_clients:
            self.destroy_client(self._trigger_clients.popitem()[1])
        try:
            for name in {action.service for action in self._actions.values() if action.service}:
                self._trigger_clients[name] = self.create_client(Trigger, name)
        except InvalidServiceNameException as error:
            raise InputError(f"{settings.actions}: {error}") from error
        if self._velocity_publisher:
            self.destroy_publisher(self._velocity_publisher)
        # Queue size 1: a restored connection must deliver only the latest velocity.
        self._velocity_publisher = self.create_publisher(
            TwistStamped if settings.stamped else Twist, "cmd_vel", 1
        )

    def _call_service(self, service_name: str) -> None:
        client = self._trigger_clients[service_name]
        if client.service_is_ready():
            client.call_async(Trigger.Request()).add_done_callback(self._on_service_response)
        else:  # A request must not stay queued for a server that starts later.
            self.diagnostics.warn(f"the service {service_name} is not available")

    def _on_service_response(self, future: Any) -> None:
        """Warn if a Trigger service reports a failure."""
        response = future.result()
        if not response.success:
            self.diagnostics.warn(f"a service call failed: {response.message}")

    def _publish_velocity(self, linear: float, angular: float) -> None:
        """Publish a forward velocity in m/s and a yaw rate in rad/s."""
        twist = Twist(linear=Vector3(x=linear), angular=Vector3(z=angular))
        if self._settings.stamped:
            stamp = self.get_clock().now().to_msg()
            header = Header(stamp=stamp, frame_id=self._settings.base_frame)
            self._velocity_publisher.publish(TwistStamped(header=header, twist=twist))
        else:
            self._velocity_publisher.publish(twist)


def _make_policy(settings: TeleopSettings) -> SupervisorPolicy:
    if settings.input == "signs":
        return replace(SIGN_POLICY, max_age=settings.max_age)
    is_arming_pose = partial(is_presented_palm, is_worn=settings.viewpoint == "worn")
    return SupervisorPolicy(is_arming_pose=is_arming_pose, max_age=settings.max_age)
