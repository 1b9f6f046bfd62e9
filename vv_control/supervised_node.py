"""The base class of the nodes that move a robot."""

import math
import time
from abc import abstractmethod
from collections.abc import Mapping
from functools import partial
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray
from std_msgs.msg import Header, String

from vv_control.commands import STOP_COMMAND
from vv_control.hand_input import HandInput
from vv_control.messages import (
    GESTURE_EVENT_TOPIC,
    SIGN_TRACK_TOPIC,
    parse_gesture_events,
    parse_sign_tracks,
)
from vv_control.observations import Command, HandKey, HandObservation
from vv_control.policy import SupervisorPolicy
from vv_control.supervisor import Operator, Supervisor
from vv_core.frames import stamp_to_seconds
from vv_hand_pose.skeleton import SIDES
from vv_ros.managed import ManagedNode, Status
from vv_ros.mounting import CameraMount
from vv_ros.node import create_steady_timer

DEFAULT_CONTROL_PERIOD = 1 / 40  # seconds
INPUT_QUEUE_SIZE = 4
# The gesture node publishes each command twice: stamped, and as plain text. A plain command is
# another program's only if no stamped one arrives from TWIN_INTERVAL before it to TWIN_DELAY after.
TWIN_INTERVAL = 1.0  # seconds
TWIN_DELAY = 0.1  # seconds
PENDING_SETTINGS_ERROR = "a parameter has changed; clean up and configure the node to apply it"


class SupervisedNode(ManagedNode):
    """Feeds hands and commands to supervisors, and commands a robot only for their operators.

    A subclass never sees the inputs. It publishes motion from `command_robot` alone. The node
    stays disarmed while a parameter awaits `configure`, so a robot never moves under limits other
    than those that the parameters show.

    Attributes:
        supervisors: The supervisor of each channel, which is one base or one arm.
    """

    def __init__(self, name: str, **options: Any) -> None:
        """Create the node. A subclass's constructor calls `supervise`, then `finish_setup`."""
        super().__init__(name, **options)
        self.supervisors: dict[str, Supervisor] = {}
        self._mount: CameraMount | None = None
        self._commanded_operators: dict[str, Operator] = {}  # The channels that need a stop.
        self._key_by_side: dict[str, HandKey] = {}
        self._event_times: dict[str, float] = {}  # The latest arrival of each stamped command.
        self._plain_commands: list[tuple[float, Command]] = []  # with their arrival times

    def supervise(
        self,
        policies: Mapping[str, SupervisorPolicy],
        *,
        input_type: str = "gestures",
        control_period: float = DEFAULT_CONTROL_PERIOD,
        command_on_frame: bool = False,
        mount: CameraMount | None = None,
    ) -> None:
        """Create a supervisor for each channel. An inactive node may call this again.

        Args:
            policies: The policy of each channel, by a name that the callbacks receive.
            input_type: `gestures` for joints, or `signs`.
            control_period: Seconds between calls of `command_robot`.
            command_on_frame: Also call it as soon as the operator has a new observation.
            mount: Gives the `camera_roll` and `camera_up` of the observations of joints.
        """
        self.supervisors = {channel: Supervisor(policy) for channel, policy in policies.items()}
        self._input_type = input_type
        self._control_period = control_period
        self._command_on_frame = command_on_frame
        self._mount = mount

    @abstractmethod
    def command_robot(self, channel: str, operator: Operator, now: float) -> None:
        """Publish the motion of an armed channel. `now` is in seconds on the steady clock."""

    @abstractmethod
    def stop_robot(self, channel: str) -> None:
        """Stop a channel and reset its state. Called once after each armed period."""

    def execute_command(self, channel: str, command: Command, now: float) -> None:
        """Act on a command of the channel's operator. The default does nothing."""

    def check_command(self, command_name: str) -> None:
        """Warn of a command that has no effect, from any hand. The default does nothing."""

    def wait_for_stop(self) -> None:
        """Wait until the robot has received the stop, at shutdown. The default does nothing."""

    def activate_inputs(self) -> None:
        """Subscribe to the hands and their commands, and start the control loop."""
        if self._input_type == "signs":
            self.create_subscription(
                DiagnosticArray, SIGN_TRACK_TOPIC, self._on_sign_tracks, INPUT_QUEUE_SIZE
            )
        else:
            HandInput(
                self,
                self._on_hand,
                self.diagnostics.warn,
                queue_size=INPUT_QUEUE_SIZE,
                accepts_demo=False,
                mount=self._mount,
            )
            self._subscribe_to_gestures()
        create_steady_timer(self, self._control_period, self._on_control_timer)

    def deactivate_inputs(self) -> None:
        """Disarm and stop the robot."""
        self._stop_all_channels("the node was deactivated")

    def stop_actuators(self) -> None:
        """Disarm, stop the robot, and wait until it has received the stop."""
        self._stop_all_channels("the process is exiting, suspended, or configuring a node")
        self.wait_for_stop()

    def destroy_node(self) -> None:
        """Stop the robot if it is still armed, as under another program's executor."""
        if self._commanded_operators and self.context.ok():
            self.stop_actuators()
        super().destroy_node()

    def get_status(self) -> Status:
        """Return the latest reason for rejecting an input, and each channel's arming state."""
        error = ""
        values = {}
        for channel, supervisor in self.supervisors.items():
            name = "state" if len(self.supervisors) == 1 else f"state_{channel}"
            values[name] = supervisor.describe_state()
            error = supervisor.input_error or error
            supervisor.input_error = ""
        if self.has_pending_settings():
            error = PENDING_SETTINGS_ERROR
        return error, values

    def _subscribe_to_gestures(self) -> None:
        self.create_subscription(Header, "gesture/heartbeat", self._on_heartbeat, 1)
        self.create_subscription(
            DiagnosticArray, GESTURE_EVENT_TOPIC, self._on_gesture_events, INPUT_QUEUE_SIZE
        )
        for side in SIDES:
            callback = partial(self._on_plain_command, side)
            self.create_subscription(String, f"gesture/{side}/command", callback, INPUT_QUEUE_SIZE)

    def _get_times(self) -> tuple[float, float]:
        """Return the seconds on the steady clock and on the clock of the stamps."""
        return time.monotonic(), self.get_clock().now().nanoseconds / 1e9

    def _on_hand(self, side: str, observation: HandObservation | None, _: Header) -> None:
        if observation is None:
            for supervisor in self.supervisors.values():
                supervisor.handle_absence(side)
        else:
            self._key_by_side[side] = observation.key
            self._dispatch_hand(observation)

    def _on_heartbeat(self, header: Header) -> None:
        for supervisor in self.supervisors.values():
            supervisor.handle_heartbeat(stamp_to_seconds(header.stamp), *self._get_times())

    def _on_gesture_events(self, message: DiagnosticArray) -> None:
        for command in parse_gesture_events(message):
            self._event_times[command.name] = time.monotonic()
            self._dispatch_command(command)

    def _on_plain_command(self, side: str, message: String) -> None:
        """Attribute an unstamped command to the current time and the current hand of `side`."""
        now, ros_time = self._get_times()
        command = Command(message.data, self._key_by_side.get(side, HandKey("", side)), ros_time)
        if command.name == STOP_COMMAND:
            self._dispatch_command(command)
        else:
            self._plain_commands.append((now, command))

    def _on_sign_tracks(self, message: DiagnosticArray) -> None:
        observations, commands = parse_sign_tracks(message)
        self._on_heartbeat(message.header)
        for observation in observations:
            self._dispatch_hand(observation)
        for command in commands:
            self._dispatch_command(command)

    def _on_control_timer(self) -> None:
        now = time.monotonic()
        while self._plain_commands and now - self._plain_commands[0][0] >= TWIN_DELAY:
            arrival_time, command = self._plain_commands.pop(0)
            if arrival_time - self._event_times.get(command.name, -math.inf) > TWIN_INTERVAL:
                self._dispatch_command(command)
        for channel in self.supervisors:
            if operator := self._update_channel(channel, now):
                self.command_robot(channel, operator, now)

    def _dispatch_hand(self, observation: HandObservation) -> None:
        now, ros_time = self._get_times()
        for channel, supervisor in self.supervisors.items():
            supervisor.handle_hand(observation, now, ros_time)
            operator = self._update_channel(channel, now)
            if self._command_on_frame and operator and operator.observation is observation:
                self.command_robot(channel, operator, now)

    def _dispatch_command(self, command: Command) -> None:
        self.check_command(command.name)
        now, ros_time = self._get_times()
        for channel, supervisor in self.supervisors.items():
            is_accepted = supervisor.handle_command(command, now, ros_time)
            if self._update_channel(channel, now) and is_accepted:
                self.execute_command(channel, command, now)

    def _update_channel(self, channel: str, now: float) -> Operator | None:
        """Return the channel's operator, after stopping the robot if the previous one is gone."""
        supervisor = self.supervisors[channel]
        if self.has_pending_settings():
            supervisor.disarm(PENDING_SETTINGS_ERROR)
        operator = supervisor.get_operator(now)
        if operator is self._commanded_operators.get(channel):
            return operator
        if channel in self._commanded_operators:
            self.stop_robot(channel)
            del self._commanded_operators[channel]
        if operator is not None:
            self._commanded_operators[channel] = operator
        prefix = f"{channel}: " if len(self.supervisors) > 1 else ""
        self.get_logger().info(prefix + supervisor.describe_state())
        return operator

    def _stop_all_channels(self, reason: str) -> None:
        self._plain_commands.clear()
        for channel, supervisor in self.supervisors.items():
            supervisor.disarm(reason)
            self._update_channel(channel, time.monotonic())
