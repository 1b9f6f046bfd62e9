"""Helpers for any rclpy node: typed settings, steady timers, QoS profiles and TF output."""

from collections.abc import Callable, Collection, Mapping
from importlib.util import find_spec
from typing import Any, TypeVar

from geometry_msgs.msg import Pose
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.clock import Clock, ClockType
from rclpy.duration import Duration
from rclpy.exceptions import InvalidParameterTypeException
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import Header

from vv_core.errors import InputError
from vv_core.settings import describe_settings
from vv_ros import convert

Settings = TypeVar("Settings")
LATCHED_QOS = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
# The lifespan prevents a stale command from being executed when a network link is restored.
COMMAND_QOS = QoSProfile(depth=10, lifespan=Duration(seconds=0.5))
TF_QUEUE_SIZE = 100


def declare_settings(
    node: Node, settings_class: type[Settings], writable_names: Collection[str] = ()
) -> Settings:
    """Declare each field of a settings dataclass as a parameter.

    Args:
        node: The node that declares the parameters.
        settings_class: A dataclass whose fields come from `declare_setting`.
        writable_names: The parameters that are not read-only.

    Returns:
        An instance of `settings_class` with the parameters' values.

    Raises:
        InputError: A parameter has the wrong type, or `settings_class` rejects its value.
    """
    values = {}
    for name, default, description in describe_settings(settings_class):
        value_type = type(default)
        # Dynamic typing lets a float parameter accept `30` as well as `30.0`.
        descriptor = ParameterDescriptor(
            description=description,
            read_only=name not in writable_names,
            dynamic_typing=value_type is float,
        )
        try:
            values[name] = value_type(node.declare_parameter(name, default, descriptor).value)
        except (InvalidParameterTypeException, ValueError) as error:
            raise InputError(
                f"parameter {name} must be of type {value_type.__name__}: {error}"
            ) from error
    return settings_class(**values)


def create_steady_timer(node: Node, period: float, callback: Callable[[], None]) -> Any:
    """Call `callback` every `period` seconds, even under `use_sim_time` without a `/clock`."""
    return node.create_timer(period, callback, clock=Clock(clock_type=ClockType.STEADY_TIME))


def create_tf_publisher(node: Node, topic: str, qos: QoSProfile | int) -> Any:
    """Return a TFMessage publisher on `topic`, or None if tf2_msgs is not installed."""
    if not find_spec("tf2_msgs"):
        return None
    from tf2_msgs.msg import TFMessage

    return node.create_publisher(TFMessage, topic, qos)


class TransformBroadcaster:
    """Publishes TF frames prefixed with the node's namespace, if tf2_msgs is installed."""

    def __init__(self, node: Node) -> None:
        """Advertise `/tf` on `node`."""
        self._frame_prefix = f"{node.get_namespace()}/".lstrip("/")
        self._publisher = create_tf_publisher(node, "/tf", TF_QUEUE_SIZE)

    def has_subscriber(self) -> bool:
        """Return True if `/tf` has a subscriber."""
        return bool(self._publisher and self._publisher.get_subscription_count())

    def send_poses(self, header: Header, poses: Mapping[str, Pose]) -> None:
        """Publish poses as transforms, if `/tf` has a subscriber.

        Args:
            header: The timestamp and the parent frame.
            poses: Pose in the parent frame, by child frame name without the prefix.
        """
        if not (poses and self.has_subscriber()):
            return
        transforms = [
            convert.make_transform_msg(header, self._frame_prefix + name, pose)
            for name, pose in poses.items()
        ]
        self._publisher.publish(self._publisher.msg_type(transforms=transforms))
