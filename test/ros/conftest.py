import os
import signal
import subprocess
import sys
import time
from itertools import count

import pytest
import rclpy
from helpers import VV_COMMAND
from ros_simulation import SimulatedSystem

from vv_ros.dds import DDS_PROFILE_VARIABLES, select_dds_profile

NAMESPACE_IDS = count()
SHUTDOWN_TIMEOUT = 60  # Seconds.
CLIENT_DISCOVERY_DURATION = 0.2  # Seconds.
DROPPED_RESPONSE_WARNING = "failed to send response"


class RosTestHarness:
    """A probe node in this process and the nodes under test in others, all in one namespace."""

    def __init__(self, log_directory):
        self.namespace = f"test{next(NAMESPACE_IDS)}"
        self.node = rclpy.create_node("probe", namespace=self.namespace)
        self.processes = []
        self._log_path = log_directory / "log"
        self._log_path.touch()

    @property
    def log(self):
        """The output of all the processes so far."""
        return self._log_path.read_text()

    def clear_log(self):
        """Discard the output so far, after an expected traceback."""
        self._log_path.write_text("")

    def launch_system(self, name, *arguments, command_prefix=()):
        """Start `vv up NAME ARGUMENTS`, and return its process."""
        command = [*VV_COMMAND, "up", name, f"namespace:={self.namespace}", *arguments]
        return self.start_process([*command_prefix, *command])

    def run_node(self, executable, *ros_args):
        """Start one executable, and return its process."""
        code = f"from vv_launch.executable import main; main({executable!r})"
        arguments = ["--ros-args", "-r", f"__ns:=/{self.namespace}", *ros_args]
        return self.start_process([sys.executable, "-c", code, *arguments])

    def record_topic(self, message_type, topic):
        """Return a list to which the topic's messages are appended while the harness spins."""
        messages = []
        self.node.create_subscription(message_type, topic, messages.append, 500)
        return messages

    def wait_until(self, condition, timeout=120):
        """Spin until `condition()` is true and return its value; fail after `timeout` seconds."""
        deadline = time.monotonic() + timeout
        while not (result := condition()):
            assert time.monotonic() < deadline, f"timed out; node output:\n{self.log}"
            rclpy.spin_once(self.node, timeout_sec=0.01)
        return result

    def spin_for(self, duration, callback=None):
        """Spin for `duration` seconds, calling `callback` on each iteration."""
        deadline = time.monotonic() + duration
        while time.monotonic() < deadline:
            if callback:
                callback()
            rclpy.spin_once(self.node, timeout_sec=0.01)

    def call_service(self, service_type, name, **fields):
        """Send a request with the given fields, and return the response."""
        client = self.node.create_client(service_type, name)
        self.wait_until(client.service_is_ready)
        # A server drops its response if it has not yet discovered the client, and logs that.
        self.spin_for(CLIENT_DISCOVERY_DURATION)
        dropped_count = self.log.count(DROPPED_RESPONSE_WARNING)
        future = client.call_async(service_type.Request(**fields))
        self.wait_until(
            lambda: future.done() or self.log.count(DROPPED_RESPONSE_WARNING) > dropped_count
        )
        if not future.done():
            future = client.call_async(service_type.Request(**fields))
            self.wait_until(future.done)
        return future.result()

    def close(self):
        """Interrupt the processes, and assert that they exit cleanly."""
        for process in self.processes:
            process.send_signal(signal.SIGINT)
        try:
            exit_codes = [process.wait(SHUTDOWN_TIMEOUT) for process in self.processes]
        finally:
            for process in self.processes:
                process.kill()
            self.node.destroy_node()
        assert not any(exit_codes), self.log
        assert "Traceback" not in self.log, self.log

    def start_process(self, command):
        # Each process selects its own DDS profile, as it does for a user.
        environment = {
            name: value for name, value in os.environ.items() if name not in DDS_PROFILE_VARIABLES
        }
        with self._log_path.open("a") as log_file:
            process = subprocess.Popen(command, stdout=log_file, stderr=log_file, env=environment)
        self.processes.append(process)
        return process


@pytest.fixture(scope="session")
def ros_context():
    select_dds_profile()
    rclpy.init()
    yield
    rclpy.shutdown()


@pytest.fixture
def harness(ros_context, tmp_path):
    harness = RosTestHarness(tmp_path)
    yield harness
    harness.close()


@pytest.fixture
def system(harness, monkeypatch):
    system = SimulatedSystem(harness, monkeypatch)
    yield system
    system.close()
