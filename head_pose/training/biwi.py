"""Read the Biwi Kinect Head Pose Database (Fanelli et al. 2013) in its published layout."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from head_pose.head import CROP_CENTER_OFFSET, FRONTAL_ROTATION
from head_pose.training.samples import PATCH_DTYPE, PATCH_SIZE
from vv_core.camera import Camera
from vv_core.errors import InputError
from vv_core.geometry import compute_norm, make_look_at_rotation
from vv_sim.patches import PATCH_SPAN

TEST_SEQUENCES = ("11", "12")
# The point that Biwi labels as the head's center, in the face frame, in meters.
LABELED_CENTER_OFFSET = np.array([-0.035, 0.0, -0.04])
HEADER_BYTES = 8  # Two uint32 values start the depth file and each of its runs.


@dataclass(frozen=True)
class BiwiSample:
    """One labeled frame."""

    depth_path: Path
    camera_matrix: np.ndarray  # (3, 3) intrinsics
    rotation: np.ndarray  # (3, 3) from the face frame to the optical frame
    center: np.ndarray  # (3,) in the optical frame, in meters

    def read_frame(self) -> tuple[np.ndarray, Camera]:
        """Return the (H, W) uint16 depth in millimeters, and its calibration."""
        depth = read_depth(self.depth_path)
        height, width = depth.shape
        (fx, _, cx), (_, fy, cy), _ = self.camera_matrix.tolist()
        return depth, Camera(width, height, fx, fy, cx, cy)


def read_sequences(directory: Path, *, test_split: bool) -> list[list[BiwiSample]]:
    """Read the labels and calibrations of one split.

    Args:
        directory: The dataset's `hpdb` directory, or its parent.
        test_split: True selects sequences 11 and 12; False selects all the others.

    Returns:
        The samples of each sequence, in frame order.

    Raises:
        InputError: The split has no frames, or a calibration or pose file is malformed.
    """
    calibration_paths = [*directory.glob("*/depth.cal"), *directory.glob("hpdb/*/depth.cal")]
    sequences = [
        _read_sequence(path)
        for path in sorted(calibration_paths)
        if (path.parent.name in TEST_SEQUENCES) == test_split
    ]
    if not any(sequences):
        expected = "11 or 12" if test_split else "other than 11 and 12"
        raise InputError(f"{directory} has no Biwi sequence {expected} with depth.cal and frames")
    return sequences


def _read_sequence(calibration_path: Path) -> list[BiwiSample]:
    """Read the samples in the directory of `calibration_path`."""
    camera_matrix = _read_numbers(calibration_path, 9).reshape(3, 3)
    samples = []
    for depth_path in sorted(calibration_path.parent.glob("frame_*_depth.bin")):
        pose_path = depth_path.with_name(depth_path.name.replace("depth.bin", "pose.txt"))
        pose = _read_numbers(pose_path, 12)
        rotation = pose[:9].reshape(3, 3) @ FRONTAL_ROTATION
        samples.append(BiwiSample(depth_path, camera_matrix, rotation, center=pose[9:] / 1000))
    return samples


def _read_numbers(path: Path, count: int) -> np.ndarray:
    """Return the first `count` numbers of a text file."""
    try:
        return np.array(path.read_text().split()[:count], float).reshape(count)
    except ValueError as error:
        raise InputError(f"{path} does not start with {count} numbers") from error


def read_depth(path: Path) -> np.ndarray:
    """Decode a run-length encoded Biwi depth file.

    The file starts with the width and height. Each run is a count of empty pixels, a count of
    valid pixels, and the valid pixels' values.

    Args:
        path: A `frame_*_depth.bin` file.

    Returns:
        (H, W) uint16 depth, in millimeters.

    Raises:
        InputError: The file is corrupt or truncated.
    """
    data = path.read_bytes()
    try:
        width, height = np.frombuffer(data, "<u4", 2).tolist()
        Camera.from_focal_length(width, height, width + height)  # Validates the image size.
        depth = np.zeros(width * height, np.uint16)
        pixel_index = 0
        byte_offset = HEADER_BYTES
        while pixel_index < len(depth):
            empty_count, valid_count = np.frombuffer(data, "<u4", 2, byte_offset).tolist()
            values = np.frombuffer(data, "<u2", valid_count, byte_offset + HEADER_BYTES)
            pixel_index += empty_count + valid_count
            depth[pixel_index - valid_count : pixel_index] = values
            byte_offset += HEADER_BYTES + values.nbytes
    except ValueError as error:
        raise InputError(f"{path} is corrupt or is not a Biwi depth file") from error
    return depth.reshape(height, width)


def extract_patches(samples: Sequence[BiwiSample]) -> np.ndarray:
    """Return one PATCH_DTYPE training record per sample, centered on the labeled head."""
    records = []
    for sample in samples:
        origin = sample.center - sample.rotation @ LABELED_CENTER_OFFSET
        crop_center = origin + sample.rotation @ CROP_CENTER_OFFSET
        patch_axes = make_look_at_rotation(crop_center, FRONTAL_ROTATION[:, 2].copy())
        focal_length = compute_norm(crop_center) * PATCH_SIZE / PATCH_SPAN
        patch_camera = Camera.from_focal_length(PATCH_SIZE, PATCH_SIZE, focal_length)
        depth, camera = sample.read_frame()
        patch_mm = np.rint(camera.resample(depth, patch_camera, patch_axes) * 1000)
        rotation = patch_axes.T @ sample.rotation
        records.append((patch_mm, focal_length, origin @ patch_axes, rotation, True))
    return np.array(records, PATCH_DTYPE)
