"""Real depth images with nobody in them, as negatives and as backdrops for simulated people."""

from pathlib import Path

import numpy as np

from vv_core.camera import Camera
from vv_core.errors import InputError
from vv_core.frames import Frame
from vv_core.geometry import make_axis_rotation, make_look_at_rotation
from vv_core.recordings import open_recording
from vv_sim.mesh import Part

SCALE_RANGE = (0.3, 1.7)  # Factor on the size of a real scene.


def load_backgrounds(directory: str | Path) -> list[Frame]:
    """Read every frame of the recordings in `directory`. An empty string gives an empty list.

    Raises:
        InputError: The directory contains no recording.
    """
    if not directory:
        return []
    paths = sorted(path.parent for path in Path(directory).expanduser().glob("**/depth"))
    frames = [frame for path in paths for frame in open_recording(path) if frame.depth.any()]
    if not frames:
        raise InputError(f"backgrounds directory {directory} contains no recordings with depth")
    return frames


def sample_background(
    frames: list[Frame], camera: Camera, distance: float, rng: np.random.Generator
) -> np.ndarray:
    """Look at a random point of a real frame, randomly mirrored, rolled and scaled.

    Args:
        frames: The result of `load_backgrounds`.
        camera: The undistorted camera of the result, with a centered principal point.
        distance: Depth in meters at which the chosen point appears.
        rng: Source of randomness.

    Returns:
        (H, W) uint16 millimeters; 0 is invalid.
    """
    frame = frames[rng.integers(len(frames))]
    source = frame.camera
    # A wide camera looks near the source's center, so that most of its image is filled.
    margin = min(0.3 * camera.width / camera.fx, 0.35)
    pixels = (rng.uniform(margin, 1 - margin, (32, 2)) * frame.depth.shape).astype(int)
    depths = frame.depth[pixels[:, 0], pixels[:, 1]]
    index = np.argmin(np.where(depths > 0, np.arange(32), 32))
    row, column = pixels[index]
    source_distance = depths[index] / 1000 if depths[index] else 1.0
    scale = np.clip(distance / source_distance * rng.uniform(0.8, 1.25), *SCALE_RANGE)
    ray = np.array([(column - source.cx) / source.fx, (row - source.cy) / source.fy, 1.0])
    roll = rng.normal(0, 0.2) if rng.random() < 0.6 else rng.uniform(-np.pi, np.pi)
    axes = make_look_at_rotation(ray, np.array([0.0, -1, 0])) @ make_axis_rotation(2, roll)
    zoom = source_distance * scale / distance
    view = Camera.from_focal_length(camera.width, camera.height, camera.fx * zoom)
    depth = source.resample(frame.depth, view, axes * (rng.choice([-1, 1]), 1, 1))
    moved = (depth - source_distance) * scale + distance
    return np.where((depth > 0) & (moved > 0.1), 1000 * moved.clip(0, 30), 0).astype(np.uint16)


def add_backdrop(depth: np.ndarray, parts: np.ndarray, backdrop: np.ndarray) -> np.ndarray:
    """Return (H, W) millimeters: simulated people over `backdrop`, and props where nearer."""
    is_person = (parts != Part.BACKGROUND.value) & (parts != Part.PROP.value)
    is_nearer = (depth > 0) & (depth < backdrop)
    return np.where(is_person | is_nearer, depth, backdrop)
