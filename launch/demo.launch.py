"""Track a simulated person's hands, or a recording's, on this machine alone."""

from launch import LaunchDescription

from vv_launch.ros2_launch import description


def generate_launch_description() -> LaunchDescription:
    """Describe the nodes that vv_launch/systems.py lists."""
    return description("demo")
