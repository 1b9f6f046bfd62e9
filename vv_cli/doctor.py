"""`vv doctor` checks the installation and the cameras; `vv compile` fills the compile caches."""

import os
import platform
import shlex
import sys
from argparse import Namespace
from importlib.util import find_spec
from itertools import islice
from typing import TYPE_CHECKING, Any

from vv_cli.options import add_depth_scale_option
from vv_core.depth_units import DEFAULT_DEPTH_SCALE, validate_depth_scale
from vv_core.errors import InputError
from vv_core.topics import filter_camera_topics
from vv_launch.cameras import get_launch_arguments
from vv_launch.executable import require_ros

if TYPE_CHECKING:
    from vv_ros.topic_probe import TopicReport

FEATURE_BY_OPTIONAL_PACKAGE = {
    "launch_ros": "ros2 launch",
    "tf2_msgs": "TF",
    "vision_msgs": "signs/detections and objects/detections",
}
MAX_LOST_FRAME_COUNT = 2  # Losing more frames of one topic prints the advice on the DDS profile.


def register_commands(subparsers: Any) -> None:
    """Add `doctor` and `compile` to the top-level `subparsers`."""
    doctor_parser = subparsers.add_parser(
        "doctor", help="check ROS and the cameras, and print a launch command"
    )
    doctor_parser.add_argument(
        "--seconds", type=float, default=3.0, help="how long to receive images (default 3)"
    )
    add_depth_scale_option(doctor_parser)
    doctor_parser.set_defaults(handler=_run_doctor)
    compile_parser = subparsers.add_parser(
        "compile", help="compile the kernels ahead of the first start, and check the weights"
    )
    compile_parser.set_defaults(handler=_compile_kernels)


def _run_doctor(arguments: Namespace) -> None:
    """Print the environment, the camera topics, and a launch command for each camera."""
    if not arguments.seconds > 0:
        raise InputError(f"--seconds is {arguments.seconds}; it must be above 0")
    depth_scale = DEFAULT_DEPTH_SCALE if arguments.depth_scale is None else arguments.depth_scale
    validate_depth_scale(depth_scale)
    _print_python_environment()
    require_ros()
    _print_ros_environment()

    from vv_ros.dds import get_profile_path, get_profile_variable
    from vv_ros.topic_probe import probe_camera_topics

    reports = probe_camera_topics(arguments.seconds, depth_scale)
    for report in reports:
        details = "; ".join(text for text in (report.summary, report.error) if text)
        print(f"Topic:  {report.topic}: {details}")
    if any(report.has_integer_depth for report in reports):
        print(
            f"Units:  {depth_scale:g} m per unit. If the median distance is wrong, pass "
            "--depth-scale: 0.0001 for a D405, 0.00025 for an L515"
        )
    profile_path = get_profile_path()
    if profile_path and any(report.lost_count > MAX_LOST_FRAME_COUNT for report in reports):
        print(f"Frames are lost. Start the driver with {get_profile_variable()}={profile_path}")
    _print_launch_commands(reports, depth_scale)


def _print_python_environment() -> None:
    from vv_core.inference import Runtime, get_cuda_error

    print(f"Python: {platform.python_version()}, {sys.executable}")
    cuda_error = get_cuda_error()
    print(f"Device: {Runtime()}" + (f"; no CUDA: {cuda_error}" if cuda_error else ""))
    for extra, module in (("video", "av"), ("train", "torch")):
        if not find_spec(module):
            print(f"        the [{extra}] extra is not installed")


def _print_ros_environment() -> None:
    from rclpy.utilities import get_rmw_implementation_identifier

    distribution = os.environ.get("ROS_DISTRO") or "rclpy alone"
    domain_id = os.environ.get("ROS_DOMAIN_ID") or 0
    discovery_range = os.environ.get("ROS_AUTOMATIC_DISCOVERY_RANGE") or "default"
    print(
        f"ROS:    {distribution}, {get_rmw_implementation_identifier()}, "
        f"domain {domain_id}, discovery {discovery_range}"
    )
    for package, feature in FEATURE_BY_OPTIONAL_PACKAGE.items():
        if not find_spec(package):
            print(f"        {package} is not installed, so {feature} is unavailable")


def _print_launch_commands(reports: "list[TopicReport]", depth_scale: float) -> None:
    """Print one command per depth topic, paired with the color topic of the most similar name."""
    depth_topics = _select_topics(reports, "depth")
    color_topics = _select_topics(reports, "color")
    if not (depth_topics or color_topics):
        raise InputError(
            "there is no usable camera; check that its driver is running in this ROS_DOMAIN_ID"
        )
    frame_id_by_topic = {report.topic: report.frame_id for report in reports}
    for depth_topic in depth_topics or [""]:
        color_topic = max(
            color_topics,
            key=lambda topic: len(os.path.commonprefix([topic, depth_topic])),
            default="",
        )
        if depth_topic and color_topic:
            launch_name = "all"
        elif depth_topic:
            launch_name = "hands"
        else:
            launch_name = "signs"
        if find_spec("launch_ros"):
            command = f"ros2 launch vv_hand_pose {launch_name}.launch.py"
        else:
            command = f"vv up {launch_name}"
        frame_id = frame_id_by_topic.get(depth_topic, "")
        launch_arguments = get_launch_arguments(depth_topic, color_topic, frame_id)
        if depth_scale != DEFAULT_DEPTH_SCALE:
            launch_arguments.append(f"depth_scale:={depth_scale:g}")
        print(f"Launch: {command} {shlex.join(launch_arguments)}")


def _select_topics(reports: "list[TopicReport]", image_type: str) -> list[str]:
    """Return the likely camera topics of `image_type`, which is "depth" or "color"."""
    topics = [report.topic for report in reports if report.image_type == image_type]
    return filter_camera_topics(topics, image_type)


def _compile_kernels(_: Namespace) -> None:
    """Load the models of every installed method, and process four simulated frames."""
    from gesture_hmm import GestureRecogniser
    from hand_signs import SignDetector
    from head_pose import HeadTracker
    from vv_hand_pose import HandTracker
    from vv_sim.demo import DemoSequence

    hand_tracker = HandTracker()
    head_tracker = HeadTracker()
    recognizer = GestureRecogniser()
    for frame in islice(DemoSequence(), 4):
        head_tracker.track(frame.depth, frame.camera, frame.stamp)
        hands = hand_tracker.track(frame.depth, frame.camera, frame.stamp)
        recognizer.update(hands, frame.stamp)
    SignDetector()
    if find_spec("skimage") and find_spec("trimesh"):
        from recon3d import Reconstructor

        Reconstructor()
    if find_spec("yourdfpy"):
        _compile_manipulation_kernels()


def _compile_manipulation_kernels() -> None:
    from vv_control.manipulation import ArmFollower, Retargeter, Robot
    from vv_sim.robots import UrdfBuilder

    builder = UrdfBuilder()
    tips = builder.add_hand(builder.add_arm())
    robot = Robot(builder.to_xml())
    Retargeter(robot, tips)
    ArmFollower(robot)
