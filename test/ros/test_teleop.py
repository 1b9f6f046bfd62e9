"""The teleop node with the joints of another tracker."""

import os
import signal
import sys

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import Twist, TwistStamped
from gesture_fixtures import (
    FIST,
    OPEN_PALM,
    POINTING,
    append_gesture,
    make_trajectory,
    simulate_tracker_output,
)
from ros_helpers import FakeTracker
from ros_simulation import FRAME_PERIOD
from scipy.spatial.transform import Rotation
from std_msgs.msg import Float32, Float64MultiArray, String
from std_srvs.srv import Trigger

from vv_control.commands import DEFAULT_COMMANDS_PATH
from vv_control.teleop.actions import DEFAULT_ACTIONS_PATH
from vv_core.errors import InputError
from vv_hand_pose.skeleton import INDEX_TIP, THUMB_TIP

NO_HAND = OPEN_PALM[:0]
YEAR = 365 * 86400  # seconds
# A process whose watchdog outlasts any stall of a busy machine, and that raises on a command.
TELEOP_SCRIPT = """
import signal
import vv_control.supervisor
from vv_control.teleop.node import TeleopNode
from vv_launch.executable import main
for number in (signal.SIGHUP, signal.SIGQUIT, signal.SIGTSTP):
    signal.signal(number, signal.SIG_DFL)  # A background test run inherits them as ignored.
vv_control.supervisor.WATCHDOG_TIMEOUT = 600
TeleopNode.check_command = lambda _, name: 1 / (name != "raise")
main("teleop")
"""


@pytest.fixture
def walking(system):
    system.launch("teleop", "hands:=false")
    system.arm_and_walk()
    assert system.get_speed() == pytest.approx(0.15)
    return system


def assert_stopped_and_disarmed(system, start_time):
    system.assert_stopped_within(start_time)
    message_count = len(system.velocities)
    assert any(system.velocities[-2][1:])  # There is exactly one zero.
    system.publish_command("run")
    system.publish_joints(POINTING, 0.4)
    assert len(system.velocities) == message_count


def test_gestures_of_another_trackers_joints_arm_drive_and_stop(system):
    system.launch("teleop", "hands:=false")
    trajectory = make_trajectory()
    for name in ("triangle", "open_palm", "circle", "fist"):
        append_gesture(trajectory, name)
    for _, hand in simulate_tracker_output(trajectory):
        system.publish_joints(hand.joints, jitter=0)
    speeds = [linear for _, linear, _ in system.velocities]
    assert max(speeds) == pytest.approx(0.15)  # The triangle, which is `run`, came before arming.
    assert speeds[-2:] == pytest.approx([0.15, 0])


@pytest.mark.parametrize("joints", [FIST, NO_HAND, OPEN_PALM * np.nan, None])
def test_fist_or_missing_hand_stops(walking, joints):
    start_time = walking.now
    walking.publish_joints(joints, 0.5)
    assert_stopped_and_disarmed(walking, start_time)


@pytest.mark.parametrize("event", ["gesture_node_exits", "deactivation", "off"])
def test_event_stops(walking, event):
    gesture_node, teleop_node = walking.nodes
    start_time = walking.now
    if event == "gesture_node_exits":
        walking.remove_node(gesture_node)
    elif event == "deactivation":
        teleop_node.trigger_deactivate()
    else:
        walking.publish_command("off")
    walking.publish_joints(OPEN_PALM, 1.0)
    assert_stopped_and_disarmed(walking, start_time)


@pytest.mark.parametrize(
    ("age", "expected_text"),
    [(5, "5.0 s in the past"), (YEAR, f"{YEAR}.0 s in the past"), (-5, "5.0 s in the future")],
)
def test_joints_with_old_or_future_stamps_never_arm(system, age, expected_text):
    system.launch("teleop", "hands:=false")
    diagnostics = system.harness.record_topic(DiagnosticArray, "/diagnostics")
    system.arm_and_walk(age=age)
    assert not system.velocities

    def has_diagnostic():
        messages = [array.status[0].message for array in diagnostics]
        parts = (expected_text, "clock sync", "use_sim_time")
        return any(all(part in message for part in parts) for message in messages)

    system.wait_until(has_diagnostic)


def test_repeated_message_stops(walking):
    start_time = walking.now
    walking.publish_joints(OPEN_PALM, 1.0, header=walking.make_header(), jitter=0)
    assert_stopped_and_disarmed(walking, start_time)


@pytest.mark.parametrize(
    ("period", "empty_frame_count", "distance"), [(FRAME_PERIOD, 4, 0.55), (0.1, 0, 0.33)]
)
def test_another_hand_does_not_inherit_control(system, period, empty_frame_count, distance):
    system.launch("teleop", "hands:=false")
    system.arm_and_walk(period=period)
    assert system.get_speed() == pytest.approx(0.15)
    start_time = system.now
    system.publish_joints(NO_HAND, empty_frame_count * period, period=period)
    system.publish_joints(POINTING + (distance, 0, 0), 0.5, period=period)
    assert_stopped_and_disarmed(system, start_time)


def test_low_confidence_of_another_tracker_stops(walking):
    publisher = walking.harness.node.create_publisher(Float32, "hands/right/confidence", 1)
    start_time = walking.now
    publisher.publish(Float32(data=0.2))
    walking.publish_joints(OPEN_PALM, 0.5)
    assert_stopped_and_disarmed(walking, start_time)


@pytest.mark.parametrize(
    ("axis", "degrees", "jitter"),
    [("y", 180, 0.001), ("y", 80, 0.001), ("x", 80, 0.001), ("z", 180, 0.001), ("z", 0, 0)],
    ids=["back", "edge", "flat", "hanging", "frozen"],
)
def test_resting_or_frozen_open_hand_does_not_arm(system, axis, degrees, jitter):
    system.launch("teleop", "hands:=false")
    center = OPEN_PALM.mean(0)
    joints = Rotation.from_euler(axis, degrees, degrees=True).apply(OPEN_PALM - center) + center
    for _ in range(3):
        system.publish_joints(joints, 0.5, jitter=jitter)
        system.publish_command("on")
    assert not system.velocities


def test_custom_arming_gesture_replaces_the_palm(system, tmp_path):
    path = tmp_path / "commands.yaml"
    path.write_text("circle: on\nfist: off\n")
    system.launch("teleop", "hands:=false", f"commands:={path}")
    for _, hand in simulate_tracker_output(append_gesture(make_trajectory(), "circle")):
        system.publish_joints(hand.joints)
    system.publish_joints(hand.joints, 0.6)
    assert system.get_speed() == 0


def test_map_without_stop_and_excessive_limit_are_refused(system, tmp_path):
    path = tmp_path / "file.yaml"
    path.write_text(DEFAULT_COMMANDS_PATH.read_text().replace(": off", ": ko"))
    for input_type in ("gestures", "signs"):
        with pytest.raises(InputError, match="no way to stop"):
            system.launch("teleop", "hands:=false", f"input:={input_type}", f"commands:={path}")
    path.write_text(DEFAULT_ACTIONS_PATH.read_text().replace("linear: 0.3\n", "linear: 1e308\n"))
    with pytest.raises(InputError, match=r"linear is 1e308; it must be from 0\.001 to 5 m/s"):
        system.launch("teleop", "hands:=false", f"actions:={path}")


@pytest.mark.parametrize("cause", ["SIGINT", "SIGTERM", "SIGHUP", "SIGQUIT", "SIGTSTP", "raise"])
def test_signal_or_exception_publishes_zero_first(harness, cause):
    arguments = ["--ros-args", "-r", f"__ns:=/{harness.namespace}", "-p", "max_age:=2.0"]
    process = harness.start_process([sys.executable, "-c", TELEOP_SCRIPT, *arguments])
    twists = harness.record_topic(Twist, "cmd_vel")
    tracker = FakeTracker(harness, is_live=True)
    publisher = harness.node.create_publisher(String, "gesture/right/command", 2)

    def arm_and_walk():
        publisher.publish(String(data="walk" if twists else "on"))
        tracker.publish_joints(OPEN_PALM, 0.2)
        return twists and twists[-1].linear.x > 0

    harness.wait_until(arm_and_walk)
    if cause == "raise":
        publisher.publish(String(data="raise"))
    else:
        process.send_signal(signal.Signals[cause])
    harness.wait_until(lambda: "disarmed: the process" in harness.log and not twists[-1].linear.x)
    if cause == "SIGTSTP":
        assert os.WIFSTOPPED(os.waitpid(process.pid, os.WUNTRACED)[1])
        process.send_signal(signal.SIGCONT)
        return
    harness.processes.remove(process)
    assert process.wait(60) == (cause == "raise")
    assert ("ZeroDivisionError" in harness.log) == (cause == "raise")
    harness.clear_log()


def test_joystick_mode_publishes_stamped_twists_and_gripper_and_calls_services(system, tmp_path):
    actions_path = tmp_path / "actions.yaml"
    actions_path.write_text(DEFAULT_ACTIONS_PATH.read_text() + "  beep: {service: horn}\n")
    arguments = ["mode:=joystick", "stamped:=true", "cmd_vel:=base/vel", f"actions:={actions_path}"]
    system.launch("teleop", "hands:=false", *arguments)
    harness = system.harness
    twists = harness.record_topic(TwistStamped, "base/vel")
    gripper_commands = harness.record_topic(Float64MultiArray, "gripper/commands")
    diagnostics = harness.record_topic(DiagnosticArray, "/diagnostics")
    requests = []

    def on_trigger(request, response):
        requests.append(request)
        response.success = True
        return response

    harness.node.create_service(Trigger, "horn", on_trigger)
    system.publish_joints(OPEN_PALM, 1.5)
    system.publish_joints(OPEN_PALM + (0, 0, -0.09), 0.6)
    assert twists[-1].twist.linear.x == pytest.approx(0.15, abs=0.01)
    assert twists[-1].header.stamp.sec == int(system.now)
    assert twists[-1].header.frame_id == "base_link"
    pinch_distance = np.linalg.norm(OPEN_PALM[THUMB_TIP] - OPEN_PALM[INDEX_TIP])
    expected_width = min(pinch_distance - 0.015, 0.08)
    assert gripper_commands[-1].data[0] == pytest.approx(expected_width, abs=0.005)

    for command in ("beep", "Walk"):
        system.publish_command(command)
    system.publish_joints(OPEN_PALM, 0.2)
    system.wait_until(lambda: requests)
    expected_warning = "the command 'Walk' has no action"
    system.wait_until(lambda: any(expected_warning in d.status[0].message for d in diagnostics))
