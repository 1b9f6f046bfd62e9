"""The topics and messages of a ROS 1 or ROS 2 bag, in any of their storage formats."""

import logging
import re
import shutil
import weakref
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from tempfile import mkdtemp
from typing import Any

import yaml
import zstandard
from rosbags import rosbag1, rosbag2
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore

from vv_core.errors import InputError
from vv_core.mcap_files import McapFile, TopicInfo
from vv_core.recordings import list_bag_files

IMAGE_TYPE = "sensor_msgs/msg/Image"
# librealsense appends a field to the images of a ROS 1 bag, without declaring it.
REALSENSE_IMAGE_TYPE = "realsense_msgs/msg/Image"
REALSENSE_IMAGE_DEFINITION = """
std_msgs/Header header
uint32 height
uint32 width
string encoding
uint8 is_bigendian
uint32 step
uint8[] data
float32 depth_units
"""

logger = logging.getLogger("vv")


class _RosbagsFile:
    """A `.db3` or ROS 1 `.bag` file, with the interface of `McapFile`."""

    def __init__(self, path: Path) -> None:
        is_ros1 = path.suffix.lower() == ".bag"
        self._open_reader: Any = partial(rosbag1.Reader if is_ros1 else rosbag2.Reader, path)
        with self._open_reader() as reader:
            self.topics = {
                name: TopicInfo(topic.msgtype or "", topic.msgcount, is_ros1)
                for name, topic in reader.topics.items()
            }

    def read_messages(self, topics: Collection[str]) -> Iterator[tuple[str, bytes]]:
        with self._open_reader() as reader:
            connections = [item for item in reader.connections if item.topic in topics]
            for connection, _, data in reader.messages(connections):
                yield connection.topic, data


class Bag:
    """The storage files of one bag. Each damaged part is logged once and skipped.

    Attributes:
        path: The bag's directory or file.
        topics: The topics by name.
    """

    def __init__(self, path: Path) -> None:
        """Read the topics of a bag directory or of one storage file.

        Raises:
            InputError: A file is missing, or none is readable.
        """
        self.path = path
        self.topics: dict[str, TopicInfo] = {}
        self._reported_damage: set[tuple[Path, str]] = set()
        self._storages: dict[Path, McapFile | _RosbagsFile] = {}
        errors = {}
        for file in _find_storage_files(path):
            try:
                self._storages[file] = self._open_storage(file)
            except Exception as error:  # The readers have no common exception type.
                errors[file] = f"{file} is not a readable bag: {error or type(error).__name__}"
        if not self._storages:
            raise InputError("; ".join(errors.values()))
        for message in errors.values():
            logger.warning("%s; its messages are skipped", message)
        for storage in self._storages.values():
            for name, topic in storage.topics.items():
                earlier_count = self.topics[name].message_count if name in self.topics else 0
                self.topics[name] = topic._replace(
                    message_count=earlier_count + topic.message_count
                )

    def read_messages(self, *topics: str) -> Iterator[tuple[str, bytes]]:
        """Yield the topic and the serialized data of each readable message on `topics`."""
        for file, storage in self._storages.items():
            missing_counts = Counter(
                {
                    name: item.message_count
                    for name, item in storage.topics.items()
                    if name in topics
                }
            )
            if not missing_counts.total():
                continue
            try:
                for topic, data in storage.read_messages(topics):
                    missing_counts[topic] -= 1
                    yield topic, data
            except Exception as error:  # The readers have no common exception type.
                self._report_damage(file, f"reading stopped at an error ({error!r})")
            for topic, count in (+missing_counts).items():
                self._report_damage(file, f"{count} of the messages on {topic} are unreadable")

    def deserialize_message(self, topic: str, data: Any) -> Any:
        """Convert the serialized `data` of `topic` to a message with ROS 2's field names.

        Raises:
            InputError: The data is corrupt, or its type is not a standard one.
        """
        message_type, _, is_ros1 = self.topics[topic]
        try:
            if is_ros1:
                return _deserialize_ros1(data, message_type)
            if data[:4] == zstandard.FRAME_HEADER:  # From `--compression-mode message`.
                data = zstandard.ZstdDecompressor().decompressobj().decompress(data)
            return _get_typestore().deserialize_cdr(data, message_type)
        except (SerdeError, zstandard.ZstdError, KeyError) as error:
            raise InputError(f"the message is corrupt: {error}") from error

    def _open_storage(self, file: Path) -> McapFile | _RosbagsFile:
        """Open a storage file. A compressed one is decompressed for the lifetime of the bag."""
        path = file
        if file.suffix.lower() == ".zstd":
            directory = Path(mkdtemp(prefix="vv_bag_"))
            weakref.finalize(self, shutil.rmtree, directory, ignore_errors=True)
            path = directory / file.stem
            with file.open("rb") as source, path.open("wb") as target:
                zstandard.ZstdDecompressor().copy_stream(source, target)
        if path.suffix.lower() == ".mcap":
            return McapFile(path, partial(self._report_damage, file))
        return _RosbagsFile(path)

    def _report_damage(self, file: Path, description: str) -> None:
        if (file, description) not in self._reported_damage:
            self._reported_damage.add((file, description))
            logger.warning("%s is damaged: %s; using its complete messages", file, description)


def _find_storage_files(path: Path) -> list[Path]:
    """Return the files of a bag in order: those that its metadata lists, or else all of them."""
    if not path.is_dir():
        return [path]
    # A recorder that is killed leaves no metadata, or incomplete metadata.
    with suppress(OSError, yaml.YAMLError, KeyError, TypeError):
        metadata = yaml.safe_load((path / "metadata.yaml").read_bytes())
        if names := metadata["rosbag2_bagfile_information"]["relative_file_paths"]:
            return [path / Path(name).name for name in names]
    files = list_bag_files(path)
    # `ros2 bag play` leaves a decompressed copy beside each compressed file.
    files = [file for file in files if file.with_suffix("") not in files]
    if not files:
        raise InputError(f"the bag directory {path} contains no .mcap, .db3 or .bag file")
    if len({re.sub(r"_\d+(\.\w+)+$", "", file.name) for file in files}) > 1:
        raise InputError(
            f"{path} contains several bags; choose one: {', '.join(file.name for file in files)}"
        )
    return files


@cache
def _get_typestore() -> Any:
    """Return the message definitions, which are loaded once."""
    typestore = get_typestore(Stores.ROS2_HUMBLE)
    typestore.register(get_types_from_msg(REALSENSE_IMAGE_DEFINITION, REALSENSE_IMAGE_TYPE))
    return typestore


def _deserialize_ros1(data: bytes, message_type: str) -> Any:
    """Deserialize a ROS 1 message as its ROS 2 counterpart."""
    typestore = _get_typestore()
    try:
        return typestore.deserialize_cdr(typestore.ros1_to_cdr(data, message_type), message_type)
    except SerdeError:
        if message_type != IMAGE_TYPE:
            raise
        return _deserialize_ros1(data, REALSENSE_IMAGE_TYPE)
