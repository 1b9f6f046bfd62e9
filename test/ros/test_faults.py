import os
import re
import shutil
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from diagnostic_msgs.msg import DiagnosticArray
from geometry_msgs.msg import PoseArray
from helpers import VV_COMMAND
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from rclpy.qos import qos_profile_sensor_data
from ros_helpers import FakeCamera
from sensor_msgs.msg import Image

from vv_core.camera import Camera
from vv_hand_pose.models import MODELS
from vv_ros import convert

NODE_NAMES = ("hand_pose", "head_pose", "gestures", "signs", "recon", "ar")
ALL_NODES_ARGUMENTS = ("all", "recon.use_depth:=false")
PORTS_PER_DOMAIN = 250
SHUTDOWN_SCRIPT = """
import signal
from functools import partial
from rclpy.node import Node
from vv_ros.managed import ManagedNode
from vv_ros.runner import spin_nodes

class RecordingNode(ManagedNode):
    def activate_inputs(self): ...
    def get_status(self): ...
    def stop_actuators(self): print("stop", self.get_name())
    def destroy_node(self):
        print("destroy", self.get_name())
        super().destroy_node()  # Otherwise Kilted destroys the node again at shutdown.

def create_plain_node():
    node = Node("plain")
    node.create_timer(0.01, lambda: {trigger})
    return node

spin_nodes([partial(RecordingNode, "a"), partial(RecordingNode, "b"), create_plain_node], [])
"""


def change_all_states(harness, label):
    for name in NODE_NAMES:
        response = harness.call_service(
            ChangeState, f"{name}/change_state", transition=Transition(label=label)
        )
        assert response.success, f"{label} failed for {name}"


def get_cpu_seconds(process):
    user_ticks, system_ticks = Path(f"/proc/{process.pid}/stat").read_text().split()[13:15]
    return (int(user_ticks) + int(system_ticks)) / os.sysconf("SC_CLK_TCK")


def get_domain_base_port():
    return 7400 + PORTS_PER_DOMAIN * int(os.environ["ROS_DOMAIN_ID"])


def has_poses(messages):
    return messages and messages[-1].poses


def test_lifecycle_nodes_reactivate_and_are_idle_while_inactive(harness, frames):
    process = harness.launch_system(*ALL_NODES_ARGUMENTS, "autostart:=false")
    camera = FakeCamera(harness)
    joints = harness.record_topic(PoseArray, "hands/left/joints")
    heads = harness.record_topic(PoseArray, "heads/poses")
    diagnostics = harness.record_topic(DiagnosticArray, "/diagnostics")

    def count_active_nodes():
        return len({message.status[0].name for message in diagnostics if message.status[0].values})

    change_all_states(harness, "configure")
    for _ in range(2):
        change_all_states(harness, "activate")
        for messages in (joints, heads, diagnostics):
            messages.clear()
        harness.wait_until(
            lambda: camera.publish_frame(frames[0]) or (has_poses(joints) and has_poses(heads))
        )
        harness.wait_until(lambda: count_active_nodes() >= len(NODE_NAMES))
        change_all_states(harness, "deactivate")
        harness.wait_until(
            lambda: not (joints[-1].poses or harness.node.count_subscribers("depth/image"))
        )
    assert "libtorch" not in Path(f"/proc/{process.pid}/maps").read_text()

    invalid_transition = Transition(id=Transition.TRANSITION_DEACTIVATE)
    response = harness.call_service(
        ChangeState, "signs/change_state", transition=invalid_transition
    )
    assert not response.success

    message_count = len(joints)
    initial_cpu_seconds = get_cpu_seconds(process)
    harness.spin_for(2, lambda: camera.publish_frame(frames[0]))
    assert len(joints) == message_count
    assert get_cpu_seconds(process) - initial_cpu_seconds < 0.1


@pytest.mark.parametrize(
    ("trigger", "exit_code"),
    [("signal.raise_signal(signal.SIGTERM)", 0), ("1 / 0", 1)],
    ids=["signal", "exception"],
)
def test_spin_nodes_stops_actuators_before_destroying_any_node(trigger, exit_code):
    command = [sys.executable, "-c", SHUTDOWN_SCRIPT.format(trigger=trigger)]
    result = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert result.returncode == exit_code, result.stderr
    assert result.stdout.splitlines() == ["stop b", "stop a", "destroy b", "destroy a"]


def test_tracking_resumes_after_camera_resolution_change_and_node_restart(harness, frames):
    small_camera = Camera.from_focal_length(320, 240, 270)
    small_depth = frames[0].camera.resample(frames[0].depth, small_camera)
    small_frame = replace(frames[0], camera=small_camera, depth=small_depth)
    # There is no /clock, and the timestamps restart with each camera.
    process = harness.launch_system("hands", "use_sim_time:=true")
    joints = harness.record_topic(PoseArray, "hands/left/joints")

    def track_with_new_camera(frame, qos):
        camera = FakeCamera(harness, qos)
        harness.wait_until(lambda: camera.publish_frame(frame) or has_poses(joints))
        positions = convert.get_positions(joints[-1])
        camera.disconnect()
        harness.wait_until(lambda: not joints[-1].poses)
        return positions

    results = [track_with_new_camera(frames[0], 10)]
    results.append(track_with_new_camera(small_frame, qos_profile_sensor_data))
    harness.wait_until(lambda: "no image on" in harness.log)
    harness.processes.remove(process)
    process.kill()
    process.wait()
    harness.launch_system("hands")
    results.append(track_with_new_camera(frames[0], 10))
    assert np.linalg.norm(np.diff(results, axis=0), axis=-1).mean() < 0.008


def test_process_avoids_default_dds_ports(harness):
    process = harness.run_node("hand_monitor")
    harness.wait_until(lambda: harness.node.count_subscribers("hands/left/joints"))
    open_paths = " ".join(str(path.resolve()) for path in Path(f"/proc/{process.pid}/fd").iterdir())
    ports = re.findall(r"_port(\d+)_el", open_paths)
    offsets = {int(port) - get_domain_base_port() for port in ports}
    assert offsets & set(range(81, PORTS_PER_DOMAIN))
    assert not offsets & set(range(81))


def test_unknown_parameter_and_corrupt_weights_are_reported(harness, tmp_path):
    harness.run_node("hand_pose", "-p", "veiws:=9")
    weights_directory = shutil.copytree(MODELS.pretrained_directory, tmp_path / "weights")
    with (weights_directory / "pose.onnx").open("r+b") as file:
        file.seek(100000)
        file.write(bytes(4096))
    failing_process = harness.run_node("hand_pose", "-p", f"weights:={weights_directory}")
    harness.processes.remove(failing_process)
    assert failing_process.wait(120) == 1
    assert re.search("error: .*pose.onnx is corrupt", harness.log)
    harness.wait_until(lambda: "there is no parameter 'veiws'" in harness.log)


@pytest.mark.parametrize("library", ["rclpy", "openvino"])
def test_sigint_during_startup_exits_without_traceback(harness, library):
    process = harness.launch_system(*ALL_NODES_ARGUMENTS)
    harness.processes.remove(process)
    harness.wait_until(lambda: library in Path(f"/proc/{process.pid}/maps").read_text())
    process.send_signal(signal.SIGINT)
    assert process.wait(120) in (0, 130)


def test_nodes_use_only_dds_ports_and_viewer_port(harness, recording_directory, tmp_path):
    trace_path = tmp_path / "calls"
    strace = ["strace", "-fqq", "--seccomp-bpf", "-yy", "-s0", "-e", "signal=none"]
    strace += ["-o", trace_path]
    if (
        not shutil.which("strace")
        or subprocess.run([*strace, "-e", "trace=bind", "true"]).returncode
    ):
        pytest.skip("strace is not available")
    source = shutil.copytree(recording_directory, tmp_path / "with color")
    shutil.copytree(source / "depth", source / "color")
    harness.launch_system("player", f"source:={source}", "speed:=0.2")
    strace += ["-e", "trace=connect,bind,listen,sendto,sendmsg,sendmmsg"]
    tracer = harness.launch_system("all", "viewer:=true", "port:=0", command_prefix=strace)
    overlays = harness.record_topic(Image, "signs/overlay")
    joints = harness.record_topic(PoseArray, "hands/left/joints")
    try:
        harness.wait_until(lambda: overlays and joints and "viewer at" in harness.log, 300)
    finally:
        child_pid = Path(f"/proc/{tracer.pid}/task/{tracer.pid}/children").read_text()
        os.kill(int(child_pid), signal.SIGINT)
    assert tracer.wait(120) == 0

    trace = trace_path.read_text()
    viewer_port = re.search(r"viewer at \S+:(\d+)", harness.log)[1]
    assert set(re.findall(r"listen\(\d+<TCP\w*:\[(.*?)\]>", trace)) == {f"127.0.0.1:{viewer_port}"}
    ports = set(re.findall(r"(?:connect|send\w+)\(.*?sin6?_port=htons\((\d+)\)", trace))
    assert ports
    assert all(0 <= int(port) - get_domain_base_port() < PORTS_PER_DOMAIN for port in ports)
    assert not re.search(r"connect\(\d+<TCP", trace)


def test_doctor_reports_cameras_and_launch_command(harness, frames):
    calibrated_camera = FakeCamera(
        harness, topic_namespace="/camera/camera/depth", image_name="image_rect_raw"
    )
    uncalibrated_camera = FakeCamera(harness, topic_namespace="other")
    command = [*VV_COMMAND, "doctor", "--seconds", "1", "--depth-scale", "0.0005"]
    doctor = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
    harness.processes.append(doctor)

    def publish_frames():
        calibrated_camera.publish_frame(frames[0])
        uncalibrated_camera.publish_frame(frames[0], calibrated=False)

    harness.wait_until(lambda: publish_frames() or doctor.poll() is not None)
    output = doctor.stdout.read()
    assert doctor.returncode == 0, output
    assert re.search(r"image_rect_raw: 16UC1, 512x384, \d+\.\d Hz, \d+ lost", output), output
    assert re.search(r"other/image: 16UC1, .*no calibration on", output), output
    median_distance = 0.0005 * np.median(frames[0].depth[frames[0].depth > 0])
    assert f"median distance {median_distance:.2f} m" in output
    assert output.endswith(" camera:=realsense frame:=my_camera depth_scale:=0.0005\n"), output
    assert re.search(r"Launch: .*hands", output), output
    assert "Device: " in output
    assert "rmw_" in output
