import pytest
from geometry_msgs.msg import PoseArray, Twist
from ros_helpers import FakeCamera
from std_msgs.msg import Header, String

from vv_sim.demo import DemoSequence
from vv_sim.gesturing import GESTURES

DISABLED_COMPONENTS = [f"{name}:=false" for name in ("viewer", "rviz", "heads", "recon", "monitor")]
# The topics of a real robot, and those from which a real robot's nodes would take the demo's input.
ROBOT_TOPICS = (
    *("cmd_vel", "/cmd_vel", "gripper/commands"),
    *("gesture/right/command", "gesture/events", "hands/tracks", "depth/image", "color/image"),
)


def test_demo_triggers_all_gestures_and_drives_demo_base_but_no_other_teleop(system):
    harness = system.harness
    system.launch("demo", *DISABLED_COMPONENTS, excluded=["player"])
    system.launch("teleop")  # Without a camera, its gesture node reads the demo's joints.
    joints = harness.record_topic(PoseArray, "hands/right/joints")
    gestures = harness.record_topic(String, "gesture")
    other_commands = harness.record_topic(String, "gesture/right/command")
    animations = harness.record_topic(String, "ar/animation")
    twists = harness.record_topic(Twist, "demo_base/cmd_vel")
    camera = FakeCamera(harness, topic_namespace="demo_camera/depth")

    for frame in DemoSequence():
        system.advance_time()
        camera.publish_frame(frame, stamp=system.make_header().stamp, delay=0)
        system.wait_until(lambda: joints and joints[-1].header.stamp == camera.last_stamp)

    assert {message.data for message in gestures} == set(GESTURES)
    system.wait_until(lambda: len({message.data for message in animations}) == 9, 30)
    assert max(twist.linear.x for twist in twists) == pytest.approx(0.3)
    assert {"on", "walk"} <= {message.data for message in other_commands}
    assert not system.velocities


def test_demo_plays_simulated_person_and_advertises_no_robot_topic(harness):
    harness.launch_system("demo", *DISABLED_COMPONENTS)
    heartbeats = harness.record_topic(Header, "demo_base/heartbeat")
    joints = harness.record_topic(PoseArray, "hands/right/joints")
    harness.wait_until(lambda: heartbeats and joints and joints[-1].poses)
    harness.wait_until(lambda: harness.node.count_publishers("demo_base/cmd_vel"))
    for topic in ROBOT_TOPICS:
        assert not harness.node.count_publishers(topic)
