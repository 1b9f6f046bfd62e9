"""Read color frames from image files, directories, videos, recordings and bags."""

import logging
import mimetypes
from collections.abc import Iterator
from pathlib import Path

import cv2

from vv_core.codecs import decode_color
from vv_core.errors import InputError
from vv_core.frames import ColorFrame
from vv_core.recordings import FRAME_RATE, is_bag, natural_sort_key

IMAGE_EXTENSIONS = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".png", ".bmp", ".webp", ".tif", ".tiff"),
    *(".heic", ".heif", ".hif", ".avif", ".jp2", ".ppm", ".pgm"),
)

logger = logging.getLogger("vv")


def open_pictures(path: str | Path, topic: str = "") -> Iterator[ColorFrame]:
    """Open a source of color frames.

    Args:
        path: An image file, a directory of images, a video, a recording directory or a bag.
        topic: The color topic, for a bag that has several.

    Returns:
        The frames in order. Invalid images in a directory or a bag are logged and skipped.

    Raises:
        InputError: `path` does not exist or contains no color images.
    """
    path = Path(path).expanduser()
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if is_bag(path):
        from vv_core.bags import read_color_frames

        return read_color_frames(path, topic)
    if path.suffix.lower() in IMAGE_EXTENSIONS and path.is_file():
        return iter([read_color_frame(path)])
    if not path.is_dir():
        return _read_video(path)
    if (path / "color").is_dir():
        path /= "color"
    elif (path / "depth").is_dir():
        raise InputError(f"{path} is a recording without color: it has no color/ directory")
    files = list_image_files(path)
    if not files:
        raise InputError(f"{path} contains no images ({', '.join(IMAGE_EXTENSIONS)})")
    return _read_image_files(path, files)


def is_frame_sequence(path: str | Path) -> bool:
    """Return True if `open_pictures(path)` yields consecutive frames, not unrelated images."""
    path = Path(path).expanduser()
    if path.is_dir():
        return is_bag(path) or (path / "color").is_dir()
    return path.suffix.lower() not in IMAGE_EXTENSIONS


def list_image_files(directory: Path) -> list[Path]:
    """List the image files under `directory` recursively, in natural order, except hidden ones.

    Images in a format that cannot be decoded are logged.
    """
    files = []
    unsupported_names = []
    for file in directory.rglob("*"):
        if any(part.startswith(".") for part in file.relative_to(directory).parts):
            continue
        if file.suffix.lower() in IMAGE_EXTENSIONS and file.is_file():
            files.append(file)
        elif (mimetypes.guess_type(file.name)[0] or "").startswith("image/"):
            unsupported_names.append(file.name)
    if unsupported_names:
        logger.warning(
            "skipped %d images of an unsupported format in %s, such as %s",
            len(unsupported_names),
            directory,
            min(unsupported_names),
        )
    return sorted(files, key=lambda file: (file.parent, natural_sort_key(file), file.name))


def read_color_frame(file: Path, index: int = 0, name: str = "") -> ColorFrame:
    """Decode an image file, applying its EXIF orientation.

    Args:
        file: The image file.
        index: The frame's index. Its stamp is `index / FRAME_RATE`.
        name: The frame's `file` attribute. Empty uses the file's name.

    Raises:
        InputError: The file is corrupt or too large.
    """
    rgb = decode_color(file.read_bytes(), file.name)
    return ColorFrame(rgb, index / FRAME_RATE, index, name or file.name)


def _read_image_files(directory: Path, files: list[Path]) -> Iterator[ColorFrame]:
    """Decode `files`, naming each relative to `directory` and skipping invalid ones."""
    for index, file in enumerate(files):
        try:
            yield read_color_frame(file, index, file.relative_to(directory).as_posix())
        except (InputError, OSError) as error:
            logger.warning("skipped frame %d: %s", index, error)


def _read_video(path: Path) -> Iterator[ColorFrame]:
    """Decode a video's frames; raise InputError if it has none."""
    capture = cv2.VideoCapture(str(path.absolute()), cv2.CAP_FFMPEG)
    index = 0
    try:
        while True:
            has_frame, bgr = capture.read()
            if not has_frame:
                break
            stamp = capture.get(cv2.CAP_PROP_POS_MSEC) / 1000
            yield ColorFrame(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB), stamp, index, path.name)
            index += 1
    finally:
        capture.release()
    if index == 0:
        raise InputError(f"{path} is not a readable video or image ({', '.join(IMAGE_EXTENSIONS)})")
