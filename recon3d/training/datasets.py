"""Readers for ShapeNet, as rendered for 3D-R2N2, and Pix3D. Their camera poses are not used."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import cv2
import numpy as np
from scipy.io import loadmat
from trimesh.exchange.binvox import parse_binvox
from trimesh.voxel.runlength import rle_to_dense

from recon3d.shape import GRID_SIZE
from recon3d.training.samples import MAX_UNPOSED_VIEW_COUNT, Example
from recon3d.view_files import read_unposed_view
from vv_core.errors import InputError, validate_choice
from vv_core.images import list_image_files

TRAIN_FRACTION = 0.8  # Of each category's objects; the rest are the test split.
PIX3D_EXCLUSION_FLAGS = ("truncated", "occluded", "slightly_occluded")


@dataclass(frozen=True)
class DatasetItem:
    """The files of one object.

    Attributes:
        category: The object's category.
        image_files: One file per view.
        voxel_file: The ground truth, as ShapeNet's .binvox with y up, or Pix3D's .mat with z up.
        mask_file: The mask of the images, if they have no alpha channel.
    """

    category: str
    image_files: list[Path]
    voxel_file: Path
    mask_file: Path | None = None

    def read_example(self, view_indices: Sequence[int]) -> Example:
        """Read the views at `view_indices` of `image_files`, and the ground truth with z up."""
        views = [read_unposed_view(self.image_files[index]) for index in view_indices]
        if self.mask_file:
            mask = read_unposed_view(self.mask_file).rgb[..., 0]
            views = [replace(view, mask=cv2.resize(mask, view.rgb.shape[1::-1])) for view in views]
        return Example(views, None, self._read_occupancy())

    def _read_occupancy(self) -> np.ndarray:
        """Read the voxels, and max-pool them to (32, 32, 32) with z up."""
        if self.voxel_file.suffix == ".mat":
            occupancy = loadmat(self.voxel_file)["voxel"] > 0
        else:
            with self.voxel_file.open("rb") as file:
                binvox = parse_binvox(file, writeable=True)
            occupancy = rle_to_dense(binvox.rle_data, bool).reshape(binvox.shape).swapaxes(1, 2)
            occupancy = np.rot90(occupancy, 1, (1, 2))
        return occupancy.reshape((GRID_SIZE, len(occupancy) // GRID_SIZE) * 3).any((1, 3, 5))


def _list_shapenet_items(directory: Path) -> list[DatasetItem]:
    items = []
    for voxel_file in sorted(directory.glob("ShapeNetVox32/*/*/model.binvox")):
        category, model_id = voxel_file.parts[-3:-1]
        image_directory = directory / "ShapeNetRendering" / category / model_id / "rendering"
        image_files = list_image_files(image_directory)
        if image_files:
            items.append(DatasetItem(category, image_files, voxel_file))
    return items


def _list_pix3d_items(directory: Path) -> list[DatasetItem]:
    return [
        DatasetItem(
            category=annotation["category"],
            image_files=[directory / annotation["img"]],
            voxel_file=directory / annotation["voxel"],
            mask_file=directory / annotation["mask"],
        )
        for annotation in json.loads((directory / "pix3d.json").read_bytes())
        if not any(annotation.get(flag) for flag in PIX3D_EXCLUSION_FLAGS)
    ]


DATASET_READERS = {"shapenet": _list_shapenet_items, "pix3d": _list_pix3d_items}


def list_items(dataset_name: str, directory: Path, *, test_split: bool) -> list[DatasetItem]:
    """List one split of a dataset. All images of an object are in the same split.

    Args:
        dataset_name: A key of DATASET_READERS.
        directory: The dataset's root, in its published layout.
        test_split: True for the last fifth of each category's objects, False for the others.

    Returns:
        The split's items.

    Raises:
        InputError: If the name is unknown or the split is empty.
    """
    items = DATASET_READERS[validate_choice("dataset", dataset_name, DATASET_READERS)](directory)
    test_files: set[Path] = set()
    for category in {item.category for item in items}:
        voxel_files = sorted({item.voxel_file for item in items if item.category == category})
        test_files.update(voxel_files[int(TRAIN_FRACTION * len(voxel_files)) :])
    split_items = [item for item in items if (item.voxel_file in test_files) == test_split]
    if not split_items:
        split_name = "test" if test_split else "training"
        raise InputError(
            f"{directory} contains no {split_name} objects in the layout of {dataset_name}"
        )
    return split_items


def sample_example(items: Sequence[DatasetItem], rng: np.random.Generator) -> Example:
    """Read 1 to MAX_UNPOSED_VIEW_COUNT random views of a random one of `items`."""
    item = items[int(rng.integers(len(items)))]
    view_indices = rng.permutation(len(item.image_files))
    view_count = rng.integers(1, MAX_UNPOSED_VIEW_COUNT + 1)
    return item.read_example(view_indices[:view_count].tolist())
