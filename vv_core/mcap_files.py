"""Read the messages of an MCAP file, including one that is truncated or has corrupt chunks."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from io import BytesIO
from pathlib import Path
from typing import IO, Any, NamedTuple

import lz4.frame
import zstandard
from mcap.data_stream import ReadDataStream
from mcap.opcode import Opcode
from mcap.reader import SeekingReader
from mcap.records import Channel, Chunk, Message, Schema
from mcap.stream_reader import StreamReader, breakup_chunk
from mcap.summary import Summary

# Streaming decompressors, which return the start of a truncated chunk, by compression name.
_PARTIAL_DECOMPRESSORS: dict[str, Callable[[bytes], bytes]] = {
    "": bytes,
    "lz4": lambda data: lz4.frame.LZ4FrameDecompressor().decompress(data),
    "zstd": lambda data: zstandard.ZstdDecompressor().decompressobj().decompress(data),
}


class TopicInfo(NamedTuple):
    """One topic of a storage file.

    Attributes:
        message_type: The type's name, such as `sensor_msgs/msg/Image`.
        message_count: The number of messages, according to the file's index if it has one.
        is_ros1: True if the messages have ROS 1's serialization instead of CDR.
    """

    message_type: str
    message_count: int
    is_ros1: bool


class McapFile:
    """An MCAP file. One without a complete summary is scanned sequentially.

    Attributes:
        topics: The topics by name.
    """

    def __init__(self, path: Path, report_damage: Callable[[str], None]) -> None:
        """Read the topics.

        Args:
            path: The file.
            report_damage: Called with a description of each part that cannot be read.
        """
        self._path = path
        self._report_damage = report_damage
        summary = None
        with path.open("rb") as file:
            reader = SeekingReader(file)
            with suppress(Exception):  # The scan reports the damage.
                summary = reader.get_summary()
        if summary and summary.statistics and summary.channels and summary.schemas:
            message_counts = Counter(summary.statistics.channel_message_counts)
        else:
            summary, message_counts = self._scan_summary()
        self._summary = summary
        self.topics: dict[str, TopicInfo] = {}
        for channel in summary.channels.values():
            schema = summary.schemas.get(channel.schema_id)
            # ROS 1's type names lack the `msg` part.
            message_type = schema.name.replace("/msg/", "/").replace("/", "/msg/") if schema else ""
            message_count = sum(message_counts[key] for key in self._get_channels([channel.topic]))
            is_ros1 = channel.message_encoding == "ros1"
            self.topics[channel.topic] = TopicInfo(message_type, message_count, is_ros1)

    def read_messages(self, topics: Collection[str]) -> Iterator[tuple[str, bytes]]:
        """Yield the topic and the serialized data of each readable message on `topics`."""
        topic_by_channel = self._get_channels(topics)
        if self._summary.chunk_indexes:
            records = self._read_indexed_records(topic_by_channel)
        else:
            records = self._scan_records()
        for record in records:
            if isinstance(record, Message) and record.channel_id in topic_by_channel:
                yield topic_by_channel[record.channel_id], record.data

    def _get_channels(self, topics: Collection[str]) -> dict[int, str]:
        """Return the topic of each channel id that carries one of `topics`."""
        channels = self._summary.channels.values()
        return {channel.id: channel.topic for channel in channels if channel.topic in topics}

    def _scan_summary(self) -> tuple[Summary, Counter[int]]:
        """Collect the schemas, the channels and the message count of each channel id."""
        summary = Summary()
        message_counts: Counter[int] = Counter()
        for record in self._scan_records():
            if isinstance(record, Schema):
                summary.schemas[record.id] = record
            elif isinstance(record, Channel):
                summary.channels[record.id] = record
            elif isinstance(record, Message):
                message_counts[record.channel_id] += 1
        return summary, message_counts

    def _read_indexed_records(self, channel_ids: Collection[int]) -> Iterator[Any]:
        """Yield the records of the chunks that may contain `channel_ids`, in time order."""
        indexes = sorted(self._summary.chunk_indexes, key=lambda index: index.message_start_time)
        with self._path.open("rb") as file:
            for index in indexes:
                chunk_channel_ids = index.message_index_offsets.keys()
                if chunk_channel_ids and chunk_channel_ids.isdisjoint(channel_ids):
                    continue
                yield from self._unpack_chunk(file, index.chunk_start_offset)

    def _scan_records(self) -> Iterator[Any]:
        """Yield the records in file order, up to the end or the first incomplete record."""
        with self._path.open("rb") as file:
            offset = 0
            try:
                for record in StreamReader(file, emit_chunks=True).records:
                    if isinstance(record, Chunk):
                        yield from self._unpack_chunk(file, offset, record)
                    else:
                        yield record
                    offset = file.tell()
            except Exception:  # The library has no common exception type for malformed data.
                self._report_damage(f"it is truncated or corrupt after byte {offset:,}")
                yield from _salvage_chunk(file, offset)

    def _unpack_chunk(self, file: IO[bytes], offset: int, chunk: Chunk | None = None) -> list[Any]:
        """Return the records of the chunk at `offset`, which is read unless `chunk` is given."""
        try:
            return breakup_chunk(chunk or _read_chunk(file, offset), validate_crc=True)
        except Exception:  # The library has no common exception type for malformed data.
            self._report_damage(f"the chunk at byte {offset:,} is corrupt")
            return []


def _read_chunk(file: IO[bytes], offset: int) -> Chunk:
    """Read the chunk record at byte `offset`. Its data is short if the file ends inside it."""
    file.seek(offset)
    stream = ReadDataStream(file)
    opcode = stream.read1()
    if opcode != Opcode.CHUNK:
        raise ValueError(f"the opcode is {opcode}; expected a chunk")
    stream.read8()  # The record's length.
    return Chunk.read(stream)


def _salvage_chunk(file: IO[bytes], offset: int) -> Iterator[Any]:
    """Yield the complete records of a truncated chunk at byte `offset`, if there is one."""
    with suppress(Exception):  # Reading ends with an exception at the first incomplete record.
        chunk = _read_chunk(file, offset)
        data = _PARTIAL_DECOMPRESSORS[chunk.compression](chunk.data)
        yield from StreamReader(BytesIO(data), skip_magic=True).records
