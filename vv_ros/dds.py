"""Select the Fast DDS profile for large images, within the limits that the user has set."""

import atexit
import filecmp
import os
import random
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from tempfile import NamedTemporaryFile

CONFIG_DIRECTORY = Path(__file__).parent / "config"
NETWORK_PROFILE_PATH = CONFIG_DIRECTORY / "fastdds.xml"
LOCALHOST_PROFILE_PATH = CONFIG_DIRECTORY / "fastdds_localhost.xml"
# The name up to Jazzy, and the name from Kilted, which warns about the first.
DDS_PROFILE_VARIABLES = ("FASTRTPS_DEFAULT_PROFILES_FILE", "FASTDDS_DEFAULT_PROFILES_FILE")
KILTED_RCLPY_VERSION = 9  # major version
# Offsets within a domain's 250 ports, above the default ports of the first 32 participants.
PORT_OFFSETS = range(81, 185, 2)


def get_profile_variable() -> str:
    """Return the name of the environment variable that selects a profile in this ROS release."""
    if distribution := os.environ.get("ROS_DISTRO"):
        uses_new_name = distribution >= "kilted"  # Releases are named in alphabetical order.
    else:
        try:
            uses_new_name = int(version("rclpy").split(".")[0]) >= KILTED_RCLPY_VERSION
        except PackageNotFoundError:
            uses_new_name = False
    return DDS_PROFILE_VARIABLES[uses_new_name]


def get_profile_path() -> Path | None:
    """Return the packaged profile that suits the environment, or None if the user sets transports.

    Fast DDS ignores FASTDDS_BUILTIN_TRANSPORTS if a profile has transports. For ROS_LOCALHOST_ONLY,
    rmw_fastrtps adds a loopback transport, but does not restrict those of a profile.
    """
    if os.environ.get("FASTDDS_BUILTIN_TRANSPORTS"):
        return None
    if os.environ.get("ROS_LOCALHOST_ONLY") == "1":
        return LOCALHOST_PROFILE_PATH
    return NETWORK_PROFILE_PATH


def select_dds_profile() -> None:
    """Select `get_profile_path()` for this process, unless the user has a profile of their own.

    The profile also gives the process a random port. By default a restarted node reuses the port
    of the killed one, and its peers can then delete its shared memory as the killed node's.
    """
    selected_paths = [os.environ[name] for name in DDS_PROFILE_VARIABLES if os.environ.get(name)]
    if not all(_is_packaged_profile(Path(path)) for path in selected_paths):
        return
    profile_path = get_profile_path()
    if any(filecmp.cmp(path, LOCALHOST_PROFILE_PATH, shallow=False) for path in selected_paths):
        profile_path = LOCALHOST_PROFILE_PATH  # An explicit restriction is never lifted.
    for name in DDS_PROFILE_VARIABLES:
        os.environ.pop(name, None)
    if profile_path is None:
        return
    port_element = f"<port><offsetd3>{random.choice(PORT_OFFSETS)}</offsetd3></port>"
    with NamedTemporaryFile("w", prefix="vv_fastdds_", suffix=".xml", delete=False) as profile_file:
        profile_file.write(profile_path.read_text().replace("<rtps>", f"<rtps>{port_element}"))
    atexit.register(Path(profile_file.name).unlink, missing_ok=True)
    os.environ[get_profile_variable()] = profile_file.name


def _is_packaged_profile(path: Path) -> bool:
    return path.is_file() and any(
        filecmp.cmp(path, packaged_path, shallow=False)
        for packaged_path in (NETWORK_PROFILE_PATH, LOCALHOST_PROFILE_PATH)
    )
