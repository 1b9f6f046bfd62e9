"""The test environment, and fixtures of simulated depth frames."""

import os
from itertools import islice

import pytest
from hypothesis import HealthCheck, settings

from vv_core.recordings import write_recording
from vv_sim.two_hand_sequence import TwoHandSequence

# No limits on wall-clock time, so that the tests pass on a busy machine.
settings.register_profile(
    "quick",
    max_examples=40,
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("quick")

# Isolate each test process's ROS graph from the network and from other test processes.
os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
os.environ["ROS_DOMAIN_ID"] = str(60 + os.getpid() % 40)
if os.environ.get("ROS_DISTRO") == "humble":
    os.environ["ROS_LOCALHOST_ONLY"] = "1"
os.environ["XDG_DATA_HOME"] = os.devnull  # Excludes the developer's own gesture templates.


@pytest.fixture(scope="session")
def two_hand_sequence():
    """A simulated person who moves both hands and the head."""
    return TwoHandSequence()


@pytest.fixture(scope="session")
def frames(two_hand_sequence):
    """The first 40 depth frames of `two_hand_sequence`."""
    return list(islice(two_hand_sequence, 40))


@pytest.fixture(scope="session")
def recording_directory(frames, tmp_path_factory):
    """A recording of the first 12 frames, with a space and a non-ASCII letter in its path."""
    directory = tmp_path_factory.mktemp("recordings") / "two hands é"
    write_recording(directory, frames[:12])
    return directory
