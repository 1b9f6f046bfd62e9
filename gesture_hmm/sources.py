"""Read hands from a recording, or from the JSON lines that `vv run hands` prints."""

import json
import mimetypes
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np

from vv_core.errors import InputError, validate_choice
from vv_core.frames import Frame
from vv_core.inference import Runtime
from vv_core.recordings import is_bag, open_recording
from vv_core.yaml_files import parse_float
from vv_hand_pose.skeleton import SIDES, Hand


class HandsFrame(NamedTuple):
    """The hands of one frame, in the argument order of `GestureRecogniser.update`.

    Attributes:
        hands: The hands, with joints in the optical frame, in meters.
        stamp: The frame's timestamp, in seconds.
        frame: The depth frame, if the source has depth.
    """

    hands: list[Hand]
    stamp: float
    frame: Frame | None = None


def read_hand_frames(
    source: str, runtime: Runtime, topic: str = "", depth_scale: float | None = None
) -> Iterator[HandsFrame]:
    """Yield the result of `read_indexed_hand_frames` without the indices."""
    indexed_frames = read_indexed_hand_frames(source, runtime, topic, depth_scale)
    return (hands_frame for _, hands_frame in indexed_frames)


def read_indexed_hand_frames(
    source: str, runtime: Runtime, topic: str = "", depth_scale: float | None = None
) -> Iterator[tuple[int, HandsFrame]]:
    """Yield the index and the hands of each frame of `source`.

    Args:
        source: The path of a recording or of a JSON lines file, or "-" for standard input.
        runtime: Runs the hand tracker, if `source` is a recording.
        topic: The depth topic to read from a bag; empty to select one automatically.
        depth_scale: Meters per unit of a recording's 16-bit depth; None for its own unit.

    Raises:
        InputError: If the recording cannot be opened or a line is invalid.
    """
    path = Path(source).expanduser()
    if source == "-":
        yield from _parse_lines("standard input", sys.stdin.buffer)
    elif path.exists() and not path.is_dir() and not is_bag(path):
        if (mimetypes.guess_type(path.name)[0] or "").startswith(("video/", "image/")):
            raise InputError(
                f"{source} is a video or an image, but gestures and hand joints need depth: "
                "use a depth recording, or `vv run signs` for color"
            )
        with path.open("rb") as file:
            yield from _parse_lines(source, file)
    else:
        from vv_hand_pose.tracker import HandTracker

        recording = open_recording(path, topic, depth_scale)
        tracker = HandTracker(runtime=runtime)
        for frame in recording:
            hands = tracker.track(frame.depth, frame.camera, frame.stamp)
            yield frame.index, HandsFrame(hands, frame.stamp, frame)


def _parse_lines(source_name: str, lines: Iterable[bytes]) -> Iterator[tuple[int, HandsFrame]]:
    for line_number, line in enumerate(lines, 1):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
            hands = [_parse_hand(hand_record) for hand_record in record["hands"]]
            stamp = parse_float("stamp", record["stamp"])
            index = int(record.get("frame", line_number - 1))
        except (ValueError, KeyError, TypeError, AttributeError, OverflowError) as error:
            raise InputError(
                f"line {line_number} of {source_name} is not a JSON object with valid "
                f"`hands` and `stamp`: {error!r}"
            ) from error
        yield index, HandsFrame(hands, stamp)


def _parse_hand(record: dict) -> Hand:
    joints = np.array(record["joints"], float).reshape(21, 3)
    side = validate_choice("side", record["side"].lower(), SIDES)
    hand_id = int(record.get("id", SIDES.index(side)))
    confidence = float(record.get("confidence", 1.0))
    joint_confidence = np.array(record.get("joint_confidence", [confidence] * 21), float)
    return Hand(hand_id, side, confidence, joints, joint_confidence.reshape(21))
