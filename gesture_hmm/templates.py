"""Taught gestures: their examples, the JSON file that stores them, and nearest-neighbor search."""

import fcntl
import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from gesture_hmm.kinds import GestureKind
from gesture_hmm.matching import Template, make_pose_template, make_stroke_template
from gesture_hmm.resampling import resample_descriptors
from gesture_hmm.skeleton import compute_pose_descriptors
from gesture_hmm.trajectory import extract_trajectory
from vv_core.errors import InputError, validate_choice
from vv_core.files import atomic_write
from vv_hand_pose.skeleton import SIDES

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Example:
    """One demonstration of a gesture.

    Attributes:
        times: (T,) frame times, in seconds.
        joints: (T, 21, 3) positions in the performer frame, in meters.
        side: "left" or "right".
        kind: STROKE or HELD.
    """

    times: np.ndarray
    joints: np.ndarray
    side: str
    kind: GestureKind

    @cached_property
    def template(self) -> Template | None:
        """The example's template, or None for a stroke that is too small."""
        descriptors = compute_pose_descriptors(self.joints, self.side == "left")
        _, history = resample_descriptors(self.times, descriptors)
        if self.kind is GestureKind.HELD:
            return make_pose_template(history)
        trajectory = extract_trajectory(history)
        return make_stroke_template(trajectory, len(trajectory) - 2)


TaughtGestures = Mapping[str, Sequence[Example]]  # The examples of each gesture, by name.


def get_templates_path(path: str) -> Path:
    """Return `path` with `~` expanded, or the user's default templates file if it is empty."""
    data_directory = Path(os.environ.get("XDG_DATA_HOME") or "~/.local/share")
    return Path(path or data_directory / "vv_hand_pose" / "gestures.json").expanduser()


def read_templates(path: Path) -> dict[str, list[Example]]:
    """Read a templates file.

    Returns:
        The examples of each taught gesture, by name; empty if `path` does not exist.

    Raises:
        InputError: If the file is corrupt or has another format version.
    """
    if not path.exists():
        return {}
    try:
        content = json.loads(path.read_bytes())
        version = content["format_version"]
        if version == FORMAT_VERSION:
            return {
                name: [_parse_example(record) for record in records]
                for name, records in content["gestures"].items()
            }
    except (ValueError, KeyError, TypeError, AttributeError, IndexError) as error:
        raise InputError(
            f"templates file {path} is corrupt, or was not written by `vv teach`: {error!r}"
        ) from error
    raise InputError(
        f"templates file {path} has format version {version}, which needs a newer release; "
        f"expected version {FORMAT_VERSION}"
    )


def write_templates(path: Path, gestures: TaughtGestures) -> None:
    """Replace the templates file at `path` atomically with `gestures`."""
    records = {
        name: [_serialize_example(example) for example in examples]
        for name, examples in gestures.items()
    }
    with atomic_write(path.resolve()) as temporary_path:
        temporary_path.write_text(
            json.dumps({"format_version": FORMAT_VERSION, "gestures": records})
        )


def add_gesture(path: Path, name: str, examples: Sequence[Example], *, replace: bool) -> None:
    """Add one gesture to a templates file, keeping those that other processes add meanwhile.

    Raises:
        InputError: If the file is corrupt, or has a gesture `name` and `replace` is False.
    """
    directory = path.resolve().parent
    directory.mkdir(parents=True, exist_ok=True)
    # The file is replaced on each write, so the lock is on its directory.
    descriptor = os.open(directory, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        gestures = read_templates(path)
        if name in gestures and not replace:
            raise InputError(
                f"{name} already exists in {path}; pass --replace or choose another name"
            )
        write_templates(path, {**gestures, name: examples})
    finally:
        os.close(descriptor)


def find_nearest_gesture(template: Template, gestures: TaughtGestures) -> tuple[float, str]:
    """Return the distance to the nearest example and its gesture's name; (inf, "") if none."""
    candidates = (
        (template.compute_distance(example.template), name)
        for name, examples in gestures.items()
        for example in examples
        if example.template
    )
    return min(candidates, default=(np.inf, ""))


def _parse_example(record: dict) -> Example:
    times = np.array(record["times"], float)
    joints = np.array(record["joints"], float).reshape(len(times), 21, 3)
    side = validate_choice("side", record["side"].strip().lower(), SIDES)
    if record["held"] not in (True, False):
        raise ValueError(f"held is {record['held']!r}; it must be true or false, without quotes")
    kind = GestureKind.HELD if record["held"] else GestureKind.STROKE
    example = Example(times, joints, side, kind)
    if example.template is None:
        raise ValueError("an example's stroke is too small to match")
    return example


def _serialize_example(example: Example) -> dict:
    return {
        "side": example.side,
        "held": example.kind is GestureKind.HELD,
        "times": (example.times - example.times[0]).round(4).tolist(),
        "joints": example.joints.round(4).tolist(),
    }
