"""The manipulation node, with controllers that have the interfaces of ros2_control's."""

from dataclasses import replace

import numpy as np
import pytest
import rclpy
from geometry_msgs.msg import PoseArray, PoseStamped
from manipulation_fixtures import FIST, OPEN, make_hand, make_pinch, make_robot_urdf
from rclpy.action import ActionServer
from rclpy.parameter import Parameter
from ros_helpers import assert_valid_markers, publish_camera_transform
from sensor_msgs.msg import JointState
from std_msgs.msg import Bool, Float64MultiArray, String
from trajectory_msgs.msg import JointTrajectory
from visualization_msgs.msg import MarkerArray

from vv_control.manipulation import Robot
from vv_core.errors import InputError
from vv_core.frames import stamp_to_seconds
from vv_core.geometry import make_axis_rotation
from vv_launch.specs import LAUNCH_SPECS
from vv_ros import convert
from vv_ros.node import LATCHED_QOS
from vv_sim.robots import ARM_HOME, ARM_JOINTS, UrdfBuilder

URDF, TIPS = make_robot_urdf()


class Workcell:
    """A robot whose controllers reach their commands at once, and a tracker of its operator."""

    def __init__(self, system, directory):
        self.system = system
        self.positions = {}
        self.has_joint_states = True
        self._directory = directory
        self._controllers = []
        self._rng = np.random.default_rng(0)
        node = system.harness.node
        self._state_publisher = node.create_publisher(JointState, "joint_states", 1)
        self._hand_publishers = {
            side: node.create_publisher(PoseArray, f"hands/{side}/joints", 1)
            for side in ("left", "right")
        }

    def add_controller(self, name, message_type, **parameters):
        """Start a controller node, and return the list of the commands that it receives."""
        node = rclpy.create_node(name, namespace=self.system.harness.namespace)
        for key, value in parameters.items():
            node.declare_parameter(key, value)
        rclpy.get_global_executor().add_node(node)
        self._controllers.append(node)
        messages = []

        def on_command(message):
            messages.append(message)
            if message_type is JointTrajectory:
                names, values = message.joint_names, message.points[0].positions
            else:
                names, values = parameters.get("joints", ARM_JOINTS), message.data
            self.positions.update(zip(names, values, strict=True))

        topic = "~/joint_trajectory" if message_type is JointTrajectory else "~/commands"
        node.create_subscription(message_type, topic, on_command, 10)
        return messages

    def launch(self, *arguments, urdf=URDF, tips=TIPS):
        path = self._directory / "robot.urdf"
        path.write_text(urdf)
        self.positions = dict.fromkeys(Robot(urdf).joints, 0.0)
        for prefix in ("", "left_", "right_"):
            self.positions |= {prefix + name: value for name, value in ARM_HOME.items()}
        self.system.launch(
            "manipulation", "hands:=false", f"urdf:={path}", f"tips:={tips}", *arguments
        )
        self.poll_controllers()

    def poll_controllers(self):
        for node in self.system.nodes:
            node._poll_controllers()
        self.system.deliver_messages()

    def show(self, *hands, duration=0.8):
        for _ in range(round(30 * duration)):
            self.system.advance_time()
            header = self.system.make_header()
            if self.has_joint_states:
                self._state_publisher.publish(convert.make_joint_state_msg(header, self.positions))
                self.system.deliver_messages()
            for hand in hands:
                joints = hand.joints + self._rng.normal(0, 0.0007, (21, 3))
                poses = convert.make_poses(joints, np.tile(np.eye(3), (21, 1, 1)))
                self._hand_publishers[hand.side].publish(PoseArray(header=header, poses=poses))
                self.system.deliver_messages()

    def get_error(self):
        return self.system.nodes[0].get_status()[0]

    def close(self):
        for node in self._controllers:
            rclpy.get_global_executor().remove_node(node)
            node.destroy_node()


@pytest.fixture
def cell(system, tmp_path):
    cell = Workcell(system, tmp_path)
    yield cell
    cell.close()


def test_trajectory_controllers_get_commands_only_while_armed_and_engaged(cell, harness):
    arm = cell.add_controller("arm_controller", JointTrajectory, joints=ARM_JOINTS)
    hand = cell.add_controller("hand_controller", JointTrajectory)
    recorded = harness.record_topic(JointState, "actions")
    pedal = harness.node.create_publisher(Bool, "pedal", 1)
    cell.launch("clutch:=pedal", "joint_commands:=actions")
    cell.show(make_hand(FIST))
    assert not (arm or hand or recorded)

    cell.show(make_hand(OPEN))
    (point,) = arm[0].points
    assert dict(zip(arm[0].joint_names, point.positions, strict=True)) == ARM_HOME
    assert stamp_to_seconds(arm[0].header.stamp) == 0 and not point.velocities
    assert stamp_to_seconds(point.time_from_start) > 0
    cell.show(make_hand(FIST, (0.05, 0, 0)))
    assert cell.positions["shoulder_yaw"] > 0.05 and cell.positions["middle_base"] > 1
    assert len(recorded[-1].name) == 26

    pedal.publish(Bool(data=False))
    count = len(arm) + len(hand)
    cell.show(make_hand(OPEN), duration=0.3)
    assert len(arm) + len(hand) == count
    pedal.publish(Bool(data=True))
    cell.show(make_hand(OPEN), duration=0.3)
    assert len(arm) + len(hand) > count and cell.positions["middle_base"] > 1

    count = len(arm) + len(hand)
    cell.show(duration=0.4)
    cell.show(make_hand(FIST))
    assert len(arm) + len(hand) == count


def test_changed_limit_stops_the_robot_until_configure_and_the_grip_is_kept(cell, harness):
    arm = cell.add_controller("arm_controller", JointTrajectory)
    cell.add_controller("hand_controller", JointTrajectory)
    poses = harness.record_topic(PoseStamped, "target_pose")
    cell.launch()
    cell.show(make_hand(OPEN))
    cell.show(make_hand(FIST))
    (node,) = cell.system.nodes
    assert not node.set_parameters([Parameter("max_speed", value=50.0)])[0].successful
    assert node.set_parameters([Parameter("max_speed", value=0.01)])[0].successful
    count = len(arm)
    cell.show(make_hand(FIST))
    cell.show(make_hand(OPEN))
    assert len(arm) == count and "configure the node" in cell.get_error()

    cell.system.reconfigure_node(node)
    cell.poll_controllers()
    cell.show(make_hand(FIST), duration=0.2)
    assert len(arm) == count
    cell.show(make_hand(OPEN))
    start_height = poses[-1].pose.position.z
    cell.show(make_hand(OPEN, (0, -0.05, 0)), duration=1)
    assert poses[-1].pose.position.z - start_height == pytest.approx(0.01, abs=0.002)
    assert cell.positions["middle_base"] > 1


def test_gravity_frame_gives_the_pitch_and_the_roll(cell, harness):
    pytest.importorskip("tf2_msgs.msg", reason="tf2_msgs is not installed")
    poses = harness.record_topic(PoseStamped, "target_pose")
    cell.launch("arm_controller:=pose", "finger_controller:=none", "gravity_frame:=arm_level")
    tilt = make_axis_rotation(0, -0.5) @ make_axis_rotation(2, np.pi)
    hands = [make_hand(OPEN), make_hand(OPEN, (0, -0.03, 0))]
    cell.show(hands[0])
    assert not poses  # The tilt is unknown.
    publish_camera_transform(cell.system, "arm_level", tilt)
    for hand in hands:
        cell.show(replace(hand, joints=hand.joints @ tilt), duration=1.2)
    start, end = convert.get_positions(PoseArray(poses=[poses[0].pose, poses[-1].pose]))
    assert end - start == pytest.approx((0, 0, 0.03), abs=0.003)


def test_nothing_is_sent_before_joint_states(cell):
    arm = cell.add_controller("arm_controller", JointTrajectory)
    cell.launch()
    cell.has_joint_states = False
    cell.show(make_hand(OPEN))
    assert not arm and "joint_states has no current position of shoulder_yaw" in cell.get_error()


def test_forward_controller_gets_its_own_order_and_its_other_joints_hold(cell):
    joints = ["index_base", *ARM_JOINTS[::-1]]
    arm = cell.add_controller("ur", Float64MultiArray, joints=joints, interface_name="position")
    cell.launch("arm_controller:=forward", "arm_topic:=ur/commands", "finger_controller:=none")
    cell.positions["index_base"] = 0.3
    expected = [cell.positions[name] for name in joints]
    cell.show(make_hand(OPEN))
    assert list(arm[0].data) == expected and arm[-1].data[0] == 0.3


@pytest.mark.parametrize(
    ("parameters", "expected"),
    [
        ({}, "order of the joints"),
        ({"joints": ARM_JOINTS[:5]}, "lacks the joints flange_roll"),
        ({"joints": ARM_JOINTS, "interface_name": "velocity"}, "commands velocity"),
    ],
)
def test_unsuitable_forward_controller_gets_nothing(cell, parameters, expected):
    arm = cell.add_controller("arm_controller", Float64MultiArray, **parameters)
    cell.launch("arm_controller:=forward", "finger_controller:=none")
    cell.show(make_hand(OPEN))
    assert not arm and expected in cell.get_error()


def test_pose_target_starts_at_the_measured_pose_of_a_robot_from_the_topic(cell, harness):
    poses = harness.record_topic(PoseStamped, "servo/pose")
    publisher = harness.node.create_publisher(String, "robot_description", LATCHED_QOS)
    publisher.publish(String(data=URDF))
    cell.launch("urdf:=", "arm_controller:=pose", "target_pose:=servo/pose", tips="")
    # DDS delivers the latched description in real time, and arming before it arrives is refused.
    for _ in range(30):
        harness.spin_for(0.05)
        cell.show(duration=0.1)
    cell.show(make_hand(OPEN))
    cell.show(make_hand(OPEN, (0, -0.03, 0)))
    mechanism = Robot(URDF).make_mechanism("base_link", ["palm_link"])
    _, _, height = mechanism.compute_poses(np.array([*ARM_HOME.values()]))[-1, :, 3]
    assert poses[0].pose.position.z == pytest.approx(height)
    assert poses[-1].pose.position.z == pytest.approx(height + 0.03, abs=0.003)
    assert poses[-1].header.frame_id == "base_link"
    assert stamp_to_seconds(poses[-1].header.stamp) == pytest.approx(cell.system.now, abs=1e-3)

    publisher.publish(String(data=URDF.replace("0.38", "0.5")))
    count = len(poses)
    cell.show(make_hand(OPEN))
    assert len(poses) == count and "has changed" in cell.get_error()


@pytest.mark.parametrize(
    ("controller", "type_name"),
    [("gripper", "GripperCommand"), ("parallel_gripper", "ParallelGripperCommand")],
)
def test_gripper_action_gets_the_joint_position(cell, harness, controller, type_name):
    action_type = getattr(pytest.importorskip("control_msgs.action"), type_name, None)
    if action_type is None:
        pytest.skip(f"this release of control_msgs has no {type_name}")
    goals = []

    def execute_goal(handle):
        goals.append(handle.request.command)
        handle.succeed()
        return action_type.Result()

    server = ActionServer(harness.node, action_type, "hand_controller/gripper_cmd", execute_goal)
    builder = UrdfBuilder()
    tips = ",".join(builder.add_gripper())
    cell.launch(f"finger_controller:={controller}", urdf=builder.to_xml(), tips=tips)
    cell.show(make_hand(OPEN), duration=1)
    cell.show(make_hand(make_pinch(1)))
    server.destroy()
    positions = np.ravel([goal.position for goal in goals])
    assert positions.max() > 0.035 and len(goals) < 14
    assert positions[-1] == pytest.approx(0, abs=1e-6)
    assert np.ravel(goals[-1].max_effort if controller == "gripper" else goals[-1].effort) == 10


def test_two_hands_drive_two_arms(cell):
    builder = UrdfBuilder()
    arguments = ["side:=both"]
    for side, y in (("left", 0.3), ("right", -0.3)):
        flange = builder.add_arm(position=(0, y, 0), prefix=f"{side}_")
        arguments.append(f"{side}.end_effector:={flange}")
        cell.add_controller(f"{side}_arm_controller", JointTrajectory)
    cell.launch(*arguments, urdf=builder.to_xml(), tips="")
    for spread in (0.15, 0.2):
        cell.show(make_hand(OPEN, (spread, 0, 0), side="left"), make_hand(OPEN, (-spread, 0, 0)))
    assert cell.positions["left_shoulder_yaw"] > 0.05 > -0.05 > cell.positions["right_shoulder_yaw"]


@pytest.mark.parametrize(
    "overrides",
    [{"side": "both", "arm_topic": "arm/commands"}, {"left.scale": "2"}, {"side": "two"}],
)
def test_contradictory_arguments_are_rejected(overrides):
    spec = LAUNCH_SPECS["manipulation"]
    with pytest.raises(InputError, match=[*overrides][-1]):
        spec.make_nodes(spec.resolve_arguments(overrides))


def test_demo_robot_uses_only_its_own_topics_and_draws_valid_markers(system, harness):
    markers = harness.record_topic(MarkerArray, "demo_robot/markers")
    spec = LAUNCH_SPECS["demo"]
    executables = {node.executable for node in spec.make_nodes(spec.resolve_arguments({}))}
    system.launch("demo", excluded=executables - {"manipulation", "demo_robot"})
    manipulation, _ = system.nodes
    system.wait_until(lambda: markers and not manipulation.get_status()[0].startswith("waiting"))
    assert_valid_markers(markers[-1].markers)
    topics = {publisher.topic_name for publisher in manipulation.publishers}
    commands = {topic for topic in topics if "joint" in topic or "pose" in topic}
    assert len(commands) == 4 and all("/demo_robot/" in topic for topic in commands)
