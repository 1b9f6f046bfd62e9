"""The `demo_robot` node: a simulated arm with a five-fingered hand, which the demo drives."""

from typing import Any

import numpy as np
from rclpy.node import Node
from sensor_msgs.msg import JointState
from std_msgs.msg import Header, String
from trajectory_msgs.msg import JointTrajectory
from visualization_msgs.msg import Marker, MarkerArray

from vv_control.manipulation.arm import compute_camera_rotation
from vv_control.manipulation.robot import Robot
from vv_control.manipulation.settings import DEMO_SETTINGS, ArmSettings, split_names
from vv_core.geometry import make_look_at_rotation
from vv_ros import convert
from vv_ros.node import LATCHED_QOS, create_steady_timer
from vv_sim.robots import ARM_HOME, UrdfBuilder

UPDATE_PERIOD = 1 / 15  # Seconds.
HAND_SCALE = 1.5
# The robot returns home while it is not commanded, or it would drift from one loop to the next.
HOMING_DELAY = 8  # Updates without a command.
HOMING_FRACTION = 0.25  # Of the remaining distance, in each update.
# The robot is drawn in front of the simulated person and scaled down.
DRAWING_SCALE = 0.42
BASE_POSITION = np.array([0.13, 0.27, 0.72])  # Meters, in the optical frame.
# Meters in the drawing.
ARM_DIAMETER = 0.032
FINGER_DIAMETER = 0.01
PALM_SIZE = DRAWING_SCALE * HAND_SCALE * np.array([0.022, 0.088, 0.09])
LINK_COLOR = (190, 195, 205)
JOINT_COLOR = (90, 170, 255)


class DemoRobot(Node):
    """Act as the robot's controllers and state publishers, on topics under `demo_robot/`."""

    def __init__(self, **options: Any) -> None:
        """Start at the home position. `options` are passed to the rclpy node."""
        super().__init__("demo_robot", **options)
        self._frame_id = self.declare_parameter("frame", "camera_depth_optical_frame").value
        builder = UrdfBuilder()
        builder.add_hand(builder.add_arm(), scale=HAND_SCALE)
        urdf = builder.to_xml()
        robot = Robot(urdf)
        self._mechanism = robot.make_mechanism(robot.root, split_names(DEMO_SETTINGS["tips"]))
        self._home = dict.fromkeys(self._mechanism.joint_names, 0.0) | ARM_HOME
        self._positions = dict(self._home)
        self._idle_count = 0
        # In this orientation the robot moves parallel to the person's hand.
        arm_settings = ArmSettings(operator_yaw=DEMO_SETTINGS["operator_yaw"])
        self._base_to_optical = compute_camera_rotation(arm_settings).T
        for topic in (DEMO_SETTINGS["arm_topic"], DEMO_SETTINGS["finger_topic"]):
            self.create_subscription(JointTrajectory, topic, self._on_trajectory, 1)
        self._state_publisher = self.create_publisher(JointState, "demo_robot/joint_states", 1)
        self._marker_publisher = self.create_publisher(MarkerArray, "demo_robot/markers", 1)
        description_topic = "demo_robot/robot_description"
        self.create_publisher(String, description_topic, LATCHED_QOS).publish(String(data=urdf))
        create_steady_timer(self, UPDATE_PERIOD, self._publish_state)

    def _on_trajectory(self, message: JointTrajectory) -> None:
        """Move to the last point at once."""
        self._idle_count = 0
        for point in message.points[-1:]:
            self._positions.update(zip(message.joint_names, point.positions, strict=False))

    def _publish_state(self) -> None:
        self._idle_count += 1
        if self._idle_count > HOMING_DELAY:
            for name, home in self._home.items():
                self._positions[name] += HOMING_FRACTION * (home - self._positions[name])
        header = Header(stamp=self.get_clock().now().to_msg(), frame_id=self._frame_id)
        self._state_publisher.publish(convert.make_joint_state_msg(header, self._positions))
        if self._marker_publisher.get_subscription_count():
            self._marker_publisher.publish(MarkerArray(markers=self._make_markers(header)))

    def _make_markers(self, header: Header) -> list[Marker]:
        """Draw the arm as cylinders, the palm as a box, and the fingers as lines, with joints."""
        mechanism = self._mechanism
        values = np.array([self._positions[name] for name in mechanism.joint_names])
        poses = self._base_to_optical @ mechanism.compute_poses(values)
        points = BASE_POSITION + DRAWING_SCALE * poses[:, :, 3]
        palm = mechanism.link_names.index("palm_link")
        finger_links = np.arange(palm + 1, len(points))
        bones = np.c_[mechanism.tree.parents[finger_links], finger_links]
        bone_ends = points[bones[bones[:, 0] != palm].ravel()]
        markers = [
            convert.make_marker(header, ("robot", index), *arguments)
            for index, arguments in enumerate(
                (
                    (Marker.SPHERE_LIST, points[[2, 3, 5]], 1.3 * ARM_DIAMETER, JOINT_COLOR),
                    (Marker.SPHERE_LIST, points[finger_links], 1.2 * FINGER_DIAMETER, JOINT_COLOR),
                    (Marker.LINE_LIST, bone_ends, FINGER_DIAMETER, LINK_COLOR),
                )
            )
        ]
        palm_axes = poses[palm, :, :3]
        solids = [
            (Marker.CUBE, points[palm] + palm_axes[:, 2] * PALM_SIZE[2] / 2, palm_axes, PALM_SIZE)
        ]
        for start, end in points[[(0, 2), (2, 3), (3, 5), (5, palm)],]:
            size = np.array([ARM_DIAMETER, ARM_DIAMETER, np.linalg.norm(end - start)])
            axes = make_look_at_rotation(end - start, palm_axes[:, 1])
            solids.append((Marker.CYLINDER, (start + end) / 2, axes, size))
        for marker_type, center, axes, size in solids:
            key = ("robot", len(markers))
            marker = convert.make_marker(
                header, key, marker_type, np.zeros((0, 3)), 0.0, LINK_COLOR
            )
            (marker.pose,) = convert.make_poses(center[None], axes[None])
            marker.scale.x, marker.scale.y, marker.scale.z = size.tolist()
            markers.append(marker)
        return markers
