"""Depth recordings: directories of PNG files, and bags."""

import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Protocol

import cv2
import numpy as np

from vv_core.calibration import read_camera, write_camera
from vv_core.codecs import decode_image
from vv_core.depth_units import validate_depth_scale
from vv_core.errors import InputError
from vv_core.files import atomic_write
from vv_core.frames import Frame, validate_depth

FRAME_RATE = 30.0  # Hz, of a recording directory.
BAG_EXTENSIONS = (".mcap", ".db3", ".bag", ".mcap.zstd", ".db3.zstd")
CALIBRATION_FILE_NAMES = ("camera.yaml", "camera.yml", "camera.xml")  # In any case.

logger = logging.getLogger("vv")


class Recording(Protocol):
    """Depth frames that can be iterated repeatedly. Invalid frames are logged and skipped."""

    def __iter__(self) -> Iterator[Frame]:
        """Decode the frames in order."""

    def __len__(self) -> int:
        """Return the number of frames, including invalid ones."""


def open_recording(
    path: str | Path, topic: str = "", depth_scale: float | None = None
) -> Recording:
    """Open a depth recording.

    Args:
        path: A recording directory, a bag's directory, or a file with one of BAG_EXTENSIONS.
        topic: The depth topic, for a bag that has several.
        depth_scale: Meters per unit of 16-bit depth. None uses the unit that the recording
            states, or else millimeters.

    Raises:
        InputError: `path` is not a recording, or has no depth images or no valid calibration.
    """
    path = Path(path).expanduser()
    if depth_scale is not None:
        validate_depth_scale(depth_scale)
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if is_bag(path):
        from vv_core.bags import BagRecording

        return BagRecording(path, topic, depth_scale)
    if not (path / "depth").is_dir():
        raise InputError(
            f"{path} is not a depth recording: expected camera.yaml and depth/, or a bag"
        )
    return DirectoryRecording(path, depth_scale)


def is_bag(path: Path) -> bool:
    """Return True if `path` is a bag's directory or storage file."""
    if not path.is_dir():
        return path.name.lower().endswith(BAG_EXTENSIONS)
    if (path / "depth").is_dir() or (path / "color").is_dir():
        return False
    return (path / "metadata.yaml").exists() or bool(list_bag_files(path))


def list_bag_files(directory: Path) -> list[Path]:
    """List the storage files of bags in `directory`, in natural order, except hidden ones."""
    files = [file for file in directory.glob("[!.]*") if file.name.lower().endswith(BAG_EXTENSIONS)]
    return sorted(files, key=natural_sort_key)


class DirectoryRecording:
    """A directory with `camera.yaml` and 16-bit `depth/*.png`.

    Attributes:
        camera: The calibration of every frame.
    """

    def __init__(self, path: Path, depth_scale: float | None = None) -> None:
        """Read the calibration and list the images in natural order.

        Args:
            path: The directory.
            depth_scale: Meters per unit, to replace the calibration's.

        Raises:
            InputError: The calibration is invalid, or there are no PNG files.
        """
        file_by_name = {file.name.lower(): file for file in path.iterdir()}
        files = [file_by_name[name] for name in CALIBRATION_FILE_NAMES if name in file_by_name]
        camera = read_camera(files[0] if files else path / CALIBRATION_FILE_NAMES[0])
        self.camera = replace(camera, depth_scale=depth_scale or camera.depth_scale)
        depth_directory = path / "depth"
        self._files = sorted(depth_directory.glob("[!.]*.[pP][nN][gG]"), key=natural_sort_key)
        if not self._files:
            raise InputError(f"{depth_directory} contains no PNG files")

    def __len__(self) -> int:
        """Return the number of images, including invalid ones."""
        return len(self._files)

    def __iter__(self) -> Iterator[Frame]:
        """Decode the images in order, stamped at FRAME_RATE."""
        for index, file in enumerate(self._files):
            try:
                depth = validate_depth(read_image(file), self.camera)
            except (InputError, OSError) as error:
                logger.warning("skipped frame %d (%s): %s", index, file.name, error)
            else:
                yield Frame(depth, self.camera, index / FRAME_RATE, index)


def natural_sort_key(file: Path) -> list[str | float]:
    """Return a key that compares the numbers in file names by value: `2.png` before `10.png`."""
    parts = re.split(r"(\d+(?:\.\d+)?)", file.stem)  # Odd indices are the numbers.
    return [float(part) if index % 2 else part for index, part in enumerate(parts)]


def read_image(file: Path) -> np.ndarray:
    """Decode an image file as (H, W) or (H, W, C), keeping its bit depth and BGR order."""
    return decode_image(file.read_bytes(), file.name)


def read_labels(
    path: Path, frame_count: int, shapes: Mapping[str, tuple[int, ...]]
) -> dict[str, np.ndarray]:
    """Read ground truth from a recording's optional `labels.npz`.

    Args:
        path: The recording directory.
        frame_count: The number of frames in the recording.
        shapes: The per-frame shape of each label to read, by name.

    Returns:
        The (frame_count, *shape) array of each requested label that the file contains.

    Raises:
        InputError: A label has the wrong shape.
    """
    labels_path = path / "labels.npz"
    if not labels_path.exists():
        return {}
    with np.load(labels_path) as archive:
        labels = {name: archive[name] for name in shapes if name in archive}
    for name, values in labels.items():
        expected_shape = (frame_count, *shapes[name])
        if values.shape != expected_shape:
            raise InputError(
                f"{name} in labels.npz has shape {values.shape}; expected {expected_shape}"
            )
    return labels


def write_recording(path: Path, frames: Iterable[Frame]) -> None:
    """Write a recording directory.

    Args:
        path: The output directory, which must be new or empty.
        frames: Frames of uint16 millimeters. The first frame's calibration is saved.

    Raises:
        InputError: `path` is not empty.
    """
    if path.exists() and any(path.iterdir()):
        raise InputError(f"the output directory {path} is not empty")
    (path / "depth").mkdir(parents=True)
    for index, frame in enumerate(frames):
        if index == 0:
            write_camera(path / "camera.yaml", frame.camera)
        with atomic_write(path / "depth" / f"{index:06}.png") as temporary_path:
            temporary_path.write_bytes(cv2.imencode(".png", frame.depth)[1].tobytes())
