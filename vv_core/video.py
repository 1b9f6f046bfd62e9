"""Write images to a video file that browsers play."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from vv_core.errors import InputError
from vv_core.recordings import FRAME_RATE

CONTAINER_OPTIONS = {".mp4": {"movflags": "faststart"}, ".avi": {}}  # By file extension.


@contextmanager
def open_video_writer(path: Path) -> Iterator[Callable[[np.ndarray], None]]:
    """Create an H.264 video at FRAME_RATE. This needs the `video` extra.

    Args:
        path: A new `.mp4` or `.avi` file in an existing directory.

    Yields:
        A function that appends one (H, W, 3) uint8 RGB image. It is resized to the first image's
        size, rounded up to even numbers.

    Raises:
        InputError: `path` exists, or cannot be written completely.
    """
    import av

    if path.exists():
        raise InputError(f"{path} already exists: remove it or choose another name")
    extension = path.suffix.lower()
    if extension not in CONTAINER_OPTIONS or not path.parent.is_dir():
        raise InputError(
            f"cannot write {path}: expected an .mp4 or .avi file in an existing directory"
        )
    container = av.open(str(path.absolute()), "w", container_options=CONTAINER_OPTIONS[extension])
    stream = container.add_stream("libx264", round(FRAME_RATE), {"preset": "veryfast"})
    codec = stream.codec_context
    codec.pix_fmt = "yuv420p"  # The only format that all browsers decode.
    frame_count = 0

    def append_frame(rgb: np.ndarray) -> None:
        nonlocal frame_count
        if frame_count == 0:
            codec.height, codec.width = (side + side % 2 for side in rgb.shape[:2])
        frame_count += 1
        resized = cv2.resize(rgb, (codec.width, codec.height)).astype(np.uint8, copy=False)
        container.mux(stream.encode(av.VideoFrame.from_ndarray(resized, format="rgb24")))

    try:
        with container:
            try:
                yield append_frame
            finally:  # An interrupted run also leaves a playable file.
                if frame_count:
                    container.mux(stream.encode())
    except av.FFmpegError as error:
        raise InputError(f"cannot write {path} ({error.strerror}): is the disk full?") from error
