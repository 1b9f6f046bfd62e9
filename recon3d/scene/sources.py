"""RGB-D views from a views directory, a recording directory or a bag."""

from collections.abc import Iterator
from itertools import islice
from pathlib import Path

import numpy as np

from recon3d.scene.odometry import track_camera
from recon3d.view_files import open_views
from recon3d.views import View
from vv_core.aligned_color import AlignedColorReader
from vv_core.errors import InputError
from vv_core.recordings import open_recording


def read_rgbd_views(
    path: str | Path, count: int, max_view_count: int, topic: str, depth_scale: float | None
) -> tuple[list[View], np.ndarray]:
    """Read the views in which objects are to be found.

    Args:
        path: A views directory with depth, a recording directory or a bag.
        count: The number of views or frames to read from the start; 0 reads all.
        max_view_count: The number of views to select from a recording, which has no poses. They
            are spread along the camera's tracked path, and end with the last frame.
        topic: The depth topic, for a bag that has several.
        depth_scale: Meters per unit of 16-bit depth; None for the unit that the input states.

    Returns:
        The views, and the (4, 4) transform from the frame of their poses to that of the results:
        a views directory's world frame, or the optical frame of a recording's last frame.

    Raises:
        InputError: If the input is invalid or has no depth, or `count` is out of range.
    """
    path = Path(path).expanduser()
    if (path / "views.npz").exists():
        views, _ = open_views(path, count, depth_scale=depth_scale)
        for index, view in enumerate(views):
            if view.depth is None:
                raise InputError(f"view {index} of {path} has no image in depth/")
        return views, np.eye(4)
    views = track_camera(_read_frames(path, count, topic, depth_scale), max_view_count)
    if not views:
        raise InputError(f"{path} has no usable frame")
    return views, np.eye(4) if views[-1].pose is None else np.linalg.inv(views[-1].pose)


def _read_frames(path: Path, count: int, topic: str, depth_scale: float | None) -> Iterator[View]:
    """Yield a recording's first `count` frames, or all for 0, with their aligned color."""
    recording = open_recording(path, topic, depth_scale)
    if not 0 <= count <= len(recording):
        raise InputError(
            f"view count is {count}, but {path} contains {len(recording)} frames; "
            f"expected 1 to {len(recording)}, or 0 for all"
        )
    color_reader = AlignedColorReader(path)
    for frame in islice(recording, count or None):
        rgb = color_reader.read_image(frame)
        if rgb is None:
            yield View.from_depth(frame.depth, frame.camera)
        else:
            yield View(rgb, frame.camera, depth=frame.depth)
