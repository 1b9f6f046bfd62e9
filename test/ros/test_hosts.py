"""A robot with a camera on one host and the nodes on another, as two network namespaces."""

import os
import shutil
import subprocess
import sys
import time

import pytest
from helpers import REPOSITORY_ROOT

from vv_ros.dds import DDS_PROFILE_VARIABLES

ADDRESSES = {"robot": "192.0.2.1", "nodes": "192.0.2.2"}


def run_ip(arguments):
    return subprocess.run(["ip", *arguments.split()], check=True, capture_output=True).stdout


@pytest.fixture
def network_namespaces():
    """Create a network namespace per host, connected by the veth pair `wire`."""
    namespaces = {host: f"vv{os.getpid()}{host}" for host in ADDRESSES}
    try:
        try:
            for namespace in namespaces.values():
                run_ip(f"netns add {namespace}")
            run_ip(
                "-n {robot} link add wire type veth peer wire netns {nodes}".format(**namespaces)
            )
        except (OSError, subprocess.CalledProcessError):
            pytest.skip("network namespaces require iproute2 and root")
        for host, namespace in namespaces.items():
            run_ip(f"-n {namespace} address add {ADDRESSES[host]}/24 dev wire")
            run_ip(f"-n {namespace} link set wire addrgenmode none")  # No IPv6 traffic.
            run_ip(f"-n {namespace} link set lo up")
            run_ip(f"-n {namespace} link set wire up")
        # DDS ignores an interface until the kernel reports it as running, up to a second later.
        for namespace in namespaces.values():
            while b"state UP" not in run_ip(f"-n {namespace} link show wire"):
                time.sleep(0.05)
        yield namespaces
    finally:
        if shutil.which("ip"):
            for namespace in namespaces.values():
                subprocess.run(["ip", "netns", "delete", namespace], capture_output=True)


def make_command_prefix(namespace):
    """Run a command in `namespace` with a private /dev/shm, so that DDS must use the veth pair."""
    mount_script = 'mount -t tmpfs none /dev/shm && exec "$@"'
    environment = ["env", "-u", "ROS_LOCALHOST_ONLY", "ROS_AUTOMATIC_DISCOVERY_RANGE=SUBNET"]
    return ["ip", "netns", "exec", namespace, "sh", "-c", mount_script, "-", *environment]


@pytest.mark.timed
def test_results_stop_during_link_outage_and_resume_without_backlog(
    network_namespaces, harness, recording_directory, tmp_path
):
    robot_namespace = network_namespaces["robot"]
    harness.launch_system(
        "hands", "compressed:=true", command_prefix=make_command_prefix(network_namespaces["nodes"])
    )
    robot_script = REPOSITORY_ROOT / "test" / "remote_robot.py"
    robot_command = [sys.executable, robot_script, harness.namespace, recording_directory]
    latencies_path = tmp_path / "latencies"
    with latencies_path.open("w") as file:
        command = [*make_command_prefix(robot_namespace), *robot_command]
        harness.processes.append(subprocess.Popen(command, stdout=file))

    def read_latencies():
        return [float(line) for line in latencies_path.read_text().split()]

    harness.wait_until(lambda: len(read_latencies()) > 20)
    run_ip(f"-n {robot_namespace} link set wire down")
    harness.spin_for(3)
    result_count = len(read_latencies())
    harness.spin_for(3)
    harness.wait_until(lambda: "no image on" in harness.log)
    assert len(read_latencies()) == result_count
    run_ip(f"-n {robot_namespace} link set wire up")
    harness.wait_until(lambda: len(read_latencies()) > result_count + 20)
    assert max(read_latencies()[result_count:]) < 3  # Half of the outage, in seconds.


# ROS_LOCALHOST_ONLY is removed before rclpy starts: Humble would only add a loopback transport to
# the profile's, whereas later releases also restrict discovery.
PUBLISHER_SCRIPT = """
import os, time, rclpy
from geometry_msgs.msg import Twist
from vv_ros.dds import select_dds_profile
select_dds_profile()
os.environ.pop("ROS_LOCALHOST_ONLY", None)
rclpy.init()
rclpy.create_node("publisher").create_publisher(Twist, "cmd_vel", 1).publish(Twist())
time.sleep(0.5)
print(open("/proc/net/dev").read().split("wire:")[1].split()[9])
"""


@pytest.mark.parametrize(
    ("variable", "uses_network"),
    [("UNUSED=", True), ("ROS_LOCALHOST_ONLY=1", False), ("FASTDDS_BUILTIN_TRANSPORTS=SHM", False)],
)
def test_dds_sends_no_packet_if_the_user_restricts_it(network_namespaces, variable, uses_network):
    prefix = make_command_prefix(network_namespaces["nodes"])
    unset_options = [f"--unset={name}" for name in DDS_PROFILE_VARIABLES]
    command = [*prefix, "env", *unset_options, variable, sys.executable, "-c", PUBLISHER_SCRIPT]
    sent_packet_count = int(subprocess.check_output(command, timeout=120))
    assert (sent_packet_count > 0) == uses_network
