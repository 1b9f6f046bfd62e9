"""Parameters that are set while a node runs."""

import pytest
from geometry_msgs.msg import PoseArray
from gesture_fixtures import OPEN_PALM
from rclpy.lifecycle import TransitionCallbackReturn
from rclpy.parameter import Parameter
from ros_helpers import FakeCamera
from sensor_msgs.msg import Image

from gesture_hmm.node import GestureNode
from hand_signs.node import SignNode
from head_pose.node import HeadPoseNode
from recon3d.node import ReconNode
from recon3d.scene.node import ObjectsNode
from vv_control.ar.node import ArNode
from vv_control.teleop.actions import DEFAULT_ACTIONS_PATH
from vv_hand_pose.node import HandPoseNode


@pytest.fixture
def create_node(harness):
    """A function that creates a node in this process, in the harness's namespace."""
    nodes = []

    def create_node(node_class):
        nodes.append(node_class(namespace=harness.namespace))
        return nodes[-1]

    yield create_node
    for node in nodes:
        node.destroy_node()


def set_parameter(node, name, value):
    return node.set_parameters([Parameter(name, value=value)])[0]


def test_hand_node_follows_max_hands_and_views_at_once(harness, create_node, frames):
    node = create_node(HandPoseNode)
    results = [
        harness.record_topic(PoseArray, f"hands/{side}/joints") for side in ("left", "right")
    ]
    camera = FakeCamera(harness)
    steps = camera.step_frames(frames, results[1])

    def wait_for_hand_count(count):
        for stamp in steps:
            harness.wait_until(
                lambda stamp=stamp: results[0] and results[0][-1].header.stamp == stamp
            )
            if sum(bool(messages[-1].poses) for messages in results) == count:
                return
        pytest.fail(f"no frame had {count} hands")

    # A result that is published before the subscriptions connect would be lost.
    harness.wait_until(lambda: camera.publish_frame(frames[0]) or all(results))
    wait_for_hand_count(2)
    assert set_parameter(node, "max_hands", 1).successful
    wait_for_hand_count(1)
    assert set_parameter(node, "views", 5).successful
    assert set_parameter(node, "max_hands", 2).successful
    wait_for_hand_count(2)
    assert "views is 26" in set_parameter(node, "views", 26).reason
    assert node.get_parameter("views").value == 5


@pytest.mark.parametrize(
    ("node_class", "settings_path", "name", "value"),
    [
        (HeadPoseNode, ("_head_tracker", "settings"), "smoothing", False),
        (GestureNode, ("_recogniser", "settings"), "threshold", 0.9),
        (SignNode, ("_detector", "_settings"), "min_score", 0.9),
    ],
)
def test_other_parameters_take_effect_at_the_next_configure(
    create_node, node_class, settings_path, name, value
):
    node = create_node(node_class)

    def get_setting(name):
        return getattr(getattr(getattr(node, settings_path[0]), settings_path[1]), name)

    assert set_parameter(node, name, value).successful
    assert not set_parameter(node, name, "text").successful
    assert not set_parameter(node, "camera_roll", 1.0).successful
    assert set_parameter(node, "threads", 2).successful
    assert set_parameter(node, "weights", "/missing").successful
    assert (get_setting(name), get_setting("threads")) == (value, 1)
    node.trigger_deactivate()
    node.trigger_cleanup()
    assert node.trigger_configure() == TransitionCallbackReturn.FAILURE
    assert set_parameter(node, "weights", "").successful
    assert node.trigger_configure() == TransitionCallbackReturn.SUCCESS
    assert node.trigger_activate() == TransitionCallbackReturn.SUCCESS
    assert (get_setting(name), get_setting("threads")) == (value, 2)


@pytest.mark.parametrize(
    ("node_class", "name", "value"), [(ReconNode, "threshold", 0.7), (ObjectsNode, "period", 5.0)]
)
def test_scan_node_applies_its_other_parameters_at_the_next_configure(
    system, create_node, node_class, name, value
):
    node = create_node(node_class)
    assert set_parameter(node, name, value).successful
    assert set_parameter(node, "max_views", 2).successful
    assert "max_views is 0" in set_parameter(node, "max_views", 0).reason
    assert getattr(node.settings, name) == value and node.get_status()[1]["max_views"] > 2
    system.reconfigure_node(node)
    assert getattr(node.settings, name) == value and node.get_status()[1]["max_views"] == 2


def test_ar_node_follows_its_frame_at_once(harness, create_node):
    node = create_node(ArNode)
    overlays = harness.record_topic(Image, "ar/overlay")
    assert set_parameter(node, "frame", "other").successful
    harness.wait_until(lambda: node._render_frame() or overlays)
    assert overlays[0].header.frame_id == "other"


def test_teleop_stops_on_a_change_and_stays_disarmed_until_configure(system, tmp_path):
    system.launch("teleop", "hands:=false")
    system.arm_and_walk()
    node = system.nodes[-1]
    path = tmp_path / "actions.yaml"
    assert set_parameter(node, "actions", str(path)).successful
    system.advance_time()
    assert system.get_speed() == 0 and "configure the node" in node.get_status()[0]
    count = len(system.velocities)
    system.publish_joints(OPEN_PALM, 1.5)
    assert len(system.velocities) == count

    # The second round changes only the file.
    for max_speed in (0.05, 0.03):
        path.write_text(
            DEFAULT_ACTIONS_PATH.read_text().replace("linear: 0.3", f"linear: {max_speed}")
        )
        system.reconfigure_node(node)
        system.publish_joints(None, 1.2)  # A palm that stays raised gives `on` only once.
        system.arm_and_walk()
        assert system.get_speed() == pytest.approx(max_speed)


def test_teleop_stops_before_another_node_blocks_the_executor(system):
    system.launch("teleop", "hands:=false")
    system.arm_and_walk()
    system.reconfigure_node(system.nodes[0])
    assert system.get_speed() == 0
