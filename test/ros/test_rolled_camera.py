"""The nodes with a camera that is rolled about its optical axis."""

import math

import numpy as np
import pytest
from geometry_msgs.msg import PoseStamped, Vector3Stamped
from gesture_fixtures import OPEN_PALM, append_gesture, make_trajectory, simulate_tracker_output
from ros_helpers import FakeCamera, publish_camera_transform
from std_msgs.msg import String

from head_pose import Head
from vv_core.frames import Frame
from vv_core.geometry import make_axis_rotation
from vv_core.mounting import remove_camera_roll, rotate_camera


@pytest.mark.parametrize(("camera_roll", "uses_tf"), [(math.pi, False), (math.pi / 2, True)])
def test_palm_arms_and_joystick_turns_right(system, camera_roll, uses_tf):
    argument = "gravity_frame:=level" if uses_tf else f"camera_roll:={camera_roll}"
    if uses_tf:
        pytest.importorskip("tf2_msgs.msg", reason="tf2_msgs is not installed")
    system.launch("teleop", "hands:=false", "mode:=joystick", argument)
    palm = remove_camera_roll(OPEN_PALM, -camera_roll)
    if uses_tf:
        system.publish_joints(OPEN_PALM, 1.5)
        assert not system.velocities  # The roll is unknown.
        publish_camera_transform(system, "level", make_axis_rotation(2, camera_roll))
    system.publish_joints(palm, 1.5)
    # The right of a user who faces the camera is the left of an upright image.
    system.publish_joints(remove_camera_roll(OPEN_PALM - (0.09, 0, 0), -camera_roll), 0.6)
    _, linear, angular = system.velocities[-1]
    assert linear == 0
    assert angular < -0.1


def test_swipes_keep_their_directions(system):
    system.launch("gestures", "hands:=false", f"camera_roll:={-math.pi / 2}")
    gestures = system.harness.record_topic(String, "gesture")
    trajectory = append_gesture(append_gesture(make_trajectory(), "swipe_right"), "swipe_up")
    for _, hand in simulate_tracker_output(trajectory):
        system.publish_joints(remove_camera_roll(hand.joints, math.pi / 2), jitter=0)
    assert [message.data for message in gestures] == ["swipe_right", "swipe_up"]


def test_head_pose_is_in_optical_frame_and_angles_are_upright(system, frames, two_hand_sequence):
    system.launch("heads", f"camera_roll:={math.pi / 2}")
    poses = system.harness.record_topic(PoseStamped, "head/pose")
    euler_angles = system.harness.record_topic(Vector3Stamped, "head/euler")
    frame = frames[39]
    rolled_frame = Frame(np.rot90(frame.depth).copy(), rotate_camera(frame.camera, 3), frame.stamp)
    camera = FakeCamera(system.harness)
    system.wait_until(lambda: camera.publish_frame(rolled_frame) or (poses and euler_angles))

    (position,), (rotation,) = two_hand_sequence.make_scene(frame.stamp).get_face_poses()
    point, angles = poses[0].pose.position, euler_angles[0].vector
    expected_position = remove_camera_roll(position, -math.pi / 2)
    assert (point.x, point.y, point.z) == pytest.approx(expected_position, abs=0.015)
    expected_angles = Head(1, 1, position, rotation).angles
    assert (angles.x, angles.y, angles.z) == pytest.approx(expected_angles, abs=0.1)
