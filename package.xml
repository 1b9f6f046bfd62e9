<?xml version="1.0"?>
<package format="3">
  <name>vv_hand_pose</name>
  <version>0.3.0</version>
  <description>Hand joints, head pose, gestures, signs and shapes from any RGB-D camera.</description>
  <maintainer email="maintainers@vv-hand-pose.invalid">The vv_hand_pose maintainers</maintainer>
  <license>Apache-2.0</license>
  <license>HaGRID licence, for hand_signs/weights</license>

  <!-- numba, OpenVINO, Open3D and the other Python dependencies come from pip: see setup.py. -->
  <exec_depend>builtin_interfaces</exec_depend>
  <exec_depend>control_msgs</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>geometry_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>lifecycle_msgs</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>shape_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>std_srvs</exec_depend>
  <exec_depend>tf2_msgs</exec_depend>
  <exec_depend>trajectory_msgs</exec_depend>
  <exec_depend>vision_msgs</exec_depend>
  <exec_depend>visualization_msgs</exec_depend>

  <test_depend>python3-hypothesis</test_depend>
  <test_depend>python3-pytest</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
