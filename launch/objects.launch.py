"""Find the objects on a table and complete their shapes."""

from launch import LaunchDescription

from vv_launch.ros2_launch import make_launch_description


def generate_launch_description() -> LaunchDescription:
    """Return the nodes and arguments defined in vv_launch/specs.py."""
    return make_launch_description("objects")
