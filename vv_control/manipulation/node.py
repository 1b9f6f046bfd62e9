"""The `manipulation` node."""

from typing import Any

from geometry_msgs.msg import PoseStamped
from rclpy.exceptions import NameValidationException
from rclpy.validate_topic_name import validate_topic_name
from sensor_msgs.msg import JointState
from std_msgs.msg import Bool, Header, String

from vv_control.manipulation.grip import GripFollower
from vv_control.manipulation.manipulator import ARM, FINGERS, Manipulator, make_policy
from vv_control.manipulation.outputs import (
    GRIPPER_ACTIONS,
    GripperOutput,
    Output,
    PoseOutput,
    TopicOutput,
)
from vv_control.manipulation.robot import Robot
from vv_control.manipulation.settings import ManipulationSettings, split_names
from vv_control.supervised_node import SupervisedNode
from vv_control.supervisor import Operator
from vv_core.errors import InputError
from vv_core.frames import stamp_to_seconds
from vv_core.settings import MountSettings, select_settings
from vv_ros import convert
from vv_ros.managed import Status
from vv_ros.mounting import CameraMount
from vv_ros.node import LATCHED_QOS, create_steady_timer
from vv_ros.subscriptions import MatchedSubscription

CHANNEL = "manipulator"
CONTROLLER_POLL_PERIOD = 1.0  # Seconds.
QUEUE_SIZE = 10


class ManipulationNode(SupervisedNode):
    """Command one arm and its hand for each frame of the operator, and nothing while disarmed."""

    def __init__(self, **options: Any) -> None:
        """Load the robot or wait for its description. `options` are passed to the rclpy node."""
        super().__init__("manipulation", **options)
        self._manipulator: Manipulator | None = None
        self._last_fingers: GripFollower | None = None  # Outlives `_manipulator`, for its grip.
        self._outputs: dict[str, Output] = {}
        self._description = ""
        self._description_error = ""
        self._is_pedal_engaged = True
        self._pose_publisher = self.create_publisher(PoseStamped, "target_pose", 1)
        self._command_publisher = self.create_publisher(JointState, "joint_commands", QUEUE_SIZE)
        self.manage_settings(ManipulationSettings, self._load_settings)
        self.finish_setup("disarmed; hold an open palm towards the camera to arm")

    def activate_inputs(self) -> None:
        """Subscribe to the hands, the robot's joints and the clutch."""
        super().activate_inputs()
        MatchedSubscription(self, JointState, "joint_states", self._on_joint_states, QUEUE_SIZE)
        MatchedSubscription(self, Bool, "clutch", self._on_clutch, QUEUE_SIZE)
        create_steady_timer(self, CONTROLLER_POLL_PERIOD, self._poll_controllers)
        if not self._settings.urdf:
            subscription = self.create_subscription(
                String, "robot_description", self._on_description, LATCHED_QOS
            )
            self._description_topic = subscription.topic_name
            self._description_error = f"waiting for {subscription.topic_name}; or set urdf"

    def deactivate_inputs(self) -> None:
        """Disarm. A robot from the topic is loaded again at the next activation."""
        super().deactivate_inputs()
        if not self._settings.urdf:
            self._unload_robot()

    def command_robot(self, channel: str, operator: Operator, now: float) -> None:
        """Publish the commands for the operator's latest frame, unless that has been done."""
        manipulator, supervisor = self._manipulator, self.supervisors[channel]
        if manipulator is None:
            supervisor.disarm(self._description_error)
            return
        manipulator.clutch.is_pedal_engaged = self._is_pedal_engaged
        joints_by_part = {
            part: output.joint_names
            for part, output in self._outputs.items()
            if not output.get_error()
        }
        parts = manipulator.step(supervisor, operator, now, joints_by_part)
        for part in parts:
            output = self._outputs[part]
            output.send_positions(manipulator.commands, manipulator.measured_positions, now)
        if parts:
            self._publish_targets(manipulator, ARM in parts)

    def stop_robot(self, channel: str) -> None:
        """Stop commanding, so that the controllers hold the pose and the grip."""
        if self._manipulator:
            self._manipulator.release()

    def get_status(self) -> Status:
        """Report the arming state, and whatever keeps the robot from following."""
        input_error, values = super().get_status()
        errors = [input_error, self._description_error]
        if manipulator := self._manipulator:
            values = {**values, "hold": manipulator.describe_state()}
            for part, output in self._outputs.items():
                errors.append(output.get_error())
                names = output.joint_names or manipulator.parts[part].joint_names
                if missing := manipulator.find_missing_joints(names, self._get_times()[0]):
                    errors.append(f"joint_states has no current position of {', '.join(missing)}")
        return "; ".join(filter(None, errors)), values

    def _load_settings(self, settings: ManipulationSettings) -> None:
        """Replace the supervisor, and the robot if it comes from a file."""
        try:
            for part in (ARM, FINGERS):
                validate_topic_name(settings.get_controller_topic(part))
        except NameValidationException as error:
            raise InputError(str(error)) from error
        self._settings = settings
        self._unload_robot()
        if settings.urdf:
            self._load_robot(Robot.from_file(settings.urdf))
        mount_settings = MountSettings(**select_settings(settings, MountSettings))
        self.supervise(
            {CHANNEL: make_policy(settings)},
            command_on_frame=True,
            mount=self._mount or CameraMount(self, mount_settings),
        )

    def _unload_robot(self) -> None:
        while self._outputs:
            self._outputs.popitem()[1].close()
        self._manipulator = None
        self._description = self._description_error = ""

    def _load_robot(self, robot: Robot) -> None:
        """Find the arm and the hand, and connect to their controllers."""
        manipulator = Manipulator(robot, self._settings)
        self._create_outputs(manipulator)
        self._manipulator = manipulator
        if manipulator.arm:
            arm = manipulator.arm
            self.get_logger().info(f"the arm runs from {arm.base_link} to {arm.end_effector}")
        if manipulator.fingers:
            if self._last_fingers:
                manipulator.fingers.copy_grip(self._last_fingers)
            self._last_fingers = manipulator.fingers
            tips = ", ".join(manipulator.fingers.retargeter.tips)
            self.get_logger().info(f"the fingertips are {tips}")
        elif self._settings.finger_controller != "none":
            self.get_logger().info("no preset matches the URDF; set tips to drive fingers too")

    def _create_outputs(self, manipulator: Manipulator) -> None:
        settings = self._settings
        for name, part in manipulator.parts.items():
            controller = settings.arm_controller if name == ARM else settings.finger_controller
            topic = settings.get_controller_topic(name)
            if controller == "pose":
                self._outputs[name] = PoseOutput(self._pose_publisher, part.joint_names)
            elif controller in GRIPPER_ACTIONS:
                self._outputs[name] = GripperOutput(
                    self, topic, controller, part.joint_names, settings.gripper_effort
                )
            else:
                self._outputs[name] = TopicOutput(
                    self,
                    topic,
                    dict(zip(part.joint_names, part.velocity_limits.tolist(), strict=True)),
                    split_names(settings.arm_joints if name == ARM else settings.finger_joints),
                    is_trajectory=controller == "trajectory",
                )

    def _poll_controllers(self) -> None:
        for output in self._outputs.values():
            output.poll_controller()

    def _on_description(self, message: String) -> None:
        """Load the first description. A different one later stops the robot."""
        if not self._description:
            self._description, self._description_error = message.data, ""
            self._load_robot(Robot(message.data, self._description_topic))
        elif message.data != self._description:
            self._description_error = f"{self._description_topic} has changed; restart this node"
            self._manipulator = None

    def _on_joint_states(self, message: JointState) -> None:
        now, ros_time = self._get_times()
        stamp = stamp_to_seconds(message.header.stamp)
        if stamp and abs(ros_time - stamp) > self._settings.max_age:
            self.diagnostics.warn(
                "the stamps of joint_states are not current; check the clock sync and use_sim_time"
            )
        elif self._manipulator and len(message.name) == len(message.position):
            positions = dict(zip(message.name, message.position, strict=True))
            self._manipulator.handle_joint_states(positions, now)

    def _on_clutch(self, message: Bool) -> None:
        self._is_pedal_engaged = message.data

    def _publish_targets(self, manipulator: Manipulator, has_arm_command: bool) -> None:
        """Publish the end effector's pose and the commanded joints, with the current time."""
        stamp = self.get_clock().now().to_msg()
        arm = manipulator.arm
        if arm and has_arm_command and self._pose_publisher.get_subscription_count():
            (pose,) = convert.make_poses(arm.pose[None, :, 3], arm.pose[None, :, :3])
            header = Header(stamp=stamp, frame_id=arm.base_link)
            self._pose_publisher.publish(PoseStamped(header=header, pose=pose))
        if self._command_publisher.get_subscription_count():
            names = [name for part in manipulator.parts.values() for name in part.joint_names]
            commands = manipulator.commands
            positions = {name: commands[name] for name in names if name in commands}
            message = convert.make_joint_state_msg(Header(stamp=stamp), positions)
            self._command_publisher.publish(message)
