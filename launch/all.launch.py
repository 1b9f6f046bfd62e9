"""Read hands, heads, gestures, signs and shapes from one camera."""

from launch import LaunchDescription

from vv_launch.ros2_launch import description


def generate_launch_description() -> LaunchDescription:
    """Describe the nodes that vv_launch/systems.py lists."""
    return description("all")
