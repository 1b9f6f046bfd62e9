"""Readers for NYU, ICVL and Hands2019 in their published layouts, each with its own skeleton."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.io import loadmat

from vv_core.camera import Camera
from vv_core.errors import InputError
from vv_core.recordings import read_image
from vv_hand_pose.training.samples import make_patch_dtype
from vv_sim.patches import resample_patch
from vv_sim.rig import RIGHT

# The path of a depth image, and its (J, 3) joints in the optical frame, in meters.
Annotation = tuple[Path, np.ndarray]

NYU_JOINT_INDICES = [0, 3, 6, 9, 12, 15, 18, 21, 24, 25, 27, 30, 31, 32]  # The 14 evaluated of 36.
ICVL_CAMERA = Camera(320, 240, 241.42, 241.42, 160, 120)
ICVL_JOINT_COUNT = 16
HANDS2019_JOINT_COUNT = 21


@dataclass(frozen=True, kw_only=True)
class HandDataset:
    """One published dataset.

    Attributes:
        camera: The calibration of its depth images.
        joint_count: Number of annotated joints.
        axis_joints: Indices of the two joints from and to which a crop's up direction points.
        read_annotations: Called with the dataset's directory and `test`, which selects the test
            split instead of the training split.
    """

    camera: Camera
    joint_count: int
    axis_joints: list[int]
    read_annotations: Callable[..., list[Annotation]]

    def extract_patches(self, annotations: Sequence[Annotation], patch_size: int) -> np.ndarray:
        """Resample a training patch around each annotated hand.

        Each dataset contains hands of one side, so every patch is labeled as a right hand.

        Args:
            annotations: The images and their joints.
            patch_size: Width and height of each patch, in pixels.

        Returns:
            (N,) records with the dtype from `make_patch_dtype`.
        """
        patches = np.zeros(len(annotations), make_patch_dtype(self.joint_count, patch_size))
        for index, (path, joints) in enumerate(annotations):
            depth, focal_length, axes = resample_patch(
                read_depth(path), self.camera, joints.mean(0), patch_size
            )
            patches[index] = (depth, focal_length, joints @ axes, RIGHT)
        return patches


def read_depth(path: Path) -> np.ndarray:
    """Read (H, W) depth in millimeters. NYU stores the high byte in green and the low in blue."""
    image = read_image(path)
    if image.ndim == 2:
        return image
    blue, green = image[..., 0], image[..., 1]
    return green.astype(np.uint16) << 8 | blue


def _read_joint_table(path: Path, joint_count: int) -> list[tuple[str, np.ndarray]]:
    """Read lines that contain an image name followed by three numbers per joint."""
    rows = []
    for line_number, line in enumerate(path.read_text("utf-8-sig").splitlines(), 1):
        if not line.strip():
            continue
        image_name, *values = line.split()
        try:
            rows.append((image_name, np.array(values, float).reshape(joint_count, 3)))
        except ValueError as error:
            raise InputError(
                f"{path}:{line_number}: expected an image name and {3 * joint_count} numbers"
            ) from error
    return rows


def _read_nyu(directory: Path, *, test: bool) -> list[Annotation]:
    """Read the annotations of the first camera. NYU's y axis points up."""
    split_directory = directory / ("test" if test else "train")
    all_joints = loadmat(str(split_directory / "joint_data.mat"))["joint_xyz"][0]
    joints_mm = all_joints[:, NYU_JOINT_INDICES] * (1, -1, 1)
    return [
        (split_directory / f"depth_1_{number:07}.png", joints / 1000)
        for number, joints in enumerate(joints_mm, 1)
    ]


def _read_icvl(directory: Path, *, test: bool) -> list[Annotation]:
    """Read the annotations, which are pixel coordinates with a depth in millimeters."""
    split_directory = directory / ("Testing" if test else "Training")
    table_names = ["test_seq_1.txt", "test_seq_2.txt"] if test else ["labels.txt"]
    pixel_to_ray = np.linalg.inv(ICVL_CAMERA.matrix).T
    annotations = []
    for table_name in table_names:
        for image_name, uvd in _read_joint_table(split_directory / table_name, ICVL_JOINT_COUNT):
            path = split_directory / "Depth" / image_name
            if test or path.exists():  # The training table lists some images that do not exist.
                rays = np.c_[uvd[:, :2], np.ones(ICVL_JOINT_COUNT)] @ pixel_to_ray
                annotations.append((path, rays * uvd[:, 2:] / 1000))
    return annotations


def _read_hands2019(directory: Path, *, test: bool) -> list[Annotation]:
    """Read the annotations. The test labels are unpublished, so the last tenth is held out."""
    rows = _read_joint_table(directory / "training_joint_annotation.txt", HANDS2019_JOINT_COUNT)
    training_count = len(rows) - len(rows) // 10
    rows = rows[training_count:] if test else rows[:training_count]
    return [(directory / "training_images" / name, joints / 1000) for name, joints in rows]


DATASETS = {
    "nyu": HandDataset(
        camera=Camera(640, 480, 588.03, 587.07, 320, 240),
        joint_count=len(NYU_JOINT_INDICES),
        axis_joints=[12, 13],
        read_annotations=_read_nyu,
    ),
    "icvl": HandDataset(
        camera=ICVL_CAMERA,
        joint_count=ICVL_JOINT_COUNT,
        axis_joints=[0, 7],
        read_annotations=_read_icvl,
    ),
    "hands2019": HandDataset(
        camera=Camera(640, 480, 475.066, 475.066, 315.945, 245.287),
        joint_count=HANDS2019_JOINT_COUNT,
        axis_joints=[0, 3],
        read_annotations=_read_hands2019,
    ),
}
