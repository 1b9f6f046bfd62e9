"""Readers of labeled images: a subset of HaGRID, or a user's dataset in YOLO format."""

import csv
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from hand_signs.boxes import make_boxes
from hand_signs.preprocessing import get_image_size
from hand_signs.training.yolo_splits import list_split_images
from vv_core.errors import InputError, validate_choice
from vv_core.images import list_image_files, read_color_frame
from vv_core.yaml_files import open_yaml, parse_float, require_mapping
from vv_sim.signing import IDLE, SIGNS

# Normalized box of the hand in a HaGRID crop, whose margins are a tenth of the hand's size.
HAGRID_CROP_BOX = np.array([[1, 1, 11, 11]]) / 12
CROP_TO_ROI_SCALE = 0.96  # A box scaled by this has an ROI with the extent of a HaGRID crop.
MAX_TRAINING_IMAGE_SIDE = 640  # pixels
MAX_NORMALIZED_COORDINATE = 1.01  # Tolerates rounding in label files.
MAX_HAGRID_COORDINATE = 2  # A box may extend past the image. Larger values are pixels.
IMAGE_CACHE_SIZE = 2000


@dataclass(frozen=True)
class AnnotatedImage:
    """A decoded image and its annotations.

    Attributes:
        rgb: (H, W, 3) uint8 image.
        boxes: (N, 4) x0, y0, x1, y1 in pixels.
        labels: Class of each box. The detector's training ignores a box labeled ""; for the
            classifier's training it is background.
    """

    rgb: np.ndarray
    boxes: np.ndarray
    labels: list[str]


@dataclass(frozen=True)
class AnnotatedFile:
    """An image file and its annotations.

    Attributes:
        path: The image file.
        boxes: (N, 4) x0, y0, x1, y1, normalized to the range 0 to 1.
        labels: Class of each box; "" if it is unknown whether the box contains a hand.
    """

    path: Path
    boxes: np.ndarray = field(default_factory=lambda: np.zeros((0, 4)))
    labels: list[str] = field(default_factory=list)

    def load_image(self, *, full_size: bool = False) -> AnnotatedImage:
        """Decode the image, downscaled to MAX_TRAINING_IMAGE_SIDE unless `full_size` is set."""
        rgb = read_color_frame(self.path).rgb if full_size else _read_downscaled_image(self.path)
        width, height = get_image_size(rgb)
        return AnnotatedImage(rgb, self.boxes * (width, height, width, height), self.labels)


@dataclass(frozen=True)
class SignDataset:
    """One split of a dataset.

    Attributes:
        sign_names: Class names of the signs. Any other label is a hand that shows no sign.
        files: Full images.
        crops: Images that are cropped to one hand each.
    """

    sign_names: list[str]
    files: list[AnnotatedFile]
    crops: list[AnnotatedFile] = field(default_factory=list)

    @property
    def has_builtin_signs(self) -> bool:
        """Whether training may tilt the hands. Custom classes can differ only in orientation."""
        return set(self.sign_names) <= set(SIGNS)


def read_dataset(layout: str, directory: Path, *, held_out: bool) -> SignDataset:
    """Read the annotations of one split.

    Args:
        layout: "yolo" or "hagrid".
        directory: Root directory of the dataset.
        held_out: True for the validation and test split, False for the training split.

    Raises:
        InputError: The layout is unknown, an annotation is invalid, or the split has no sign.
    """
    if not directory.is_dir():
        raise InputError(f"dataset path {directory} is not a directory")
    readers = {"yolo": _read_yolo_dataset, "hagrid": _read_hagrid_dataset}
    dataset = readers[validate_choice("dataset", layout, readers)](directory, held_out)
    if not any(label in dataset.sign_names for file in dataset.files for label in file.labels):
        split = "val or test" if held_out else "training"
        raise InputError(f"dataset {directory} has no {split} image with a labeled sign")
    return dataset


@lru_cache(IMAGE_CACHE_SIZE)
def _read_downscaled_image(path: Path) -> np.ndarray:
    """Decode an image and limit its longer side to MAX_TRAINING_IMAGE_SIDE."""
    rgb = read_color_frame(path).rgb
    scale = min(MAX_TRAINING_IMAGE_SIDE / max(rgb.shape), 1)
    return cv2.resize(rgb, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)


def _read_hagrid_dataset(directory: Path, held_out: bool) -> SignDataset:
    """Read annotations.jsonl and, for the training split, the crops and the backgrounds."""
    path = directory / "annotations.jsonl"
    files = []
    for line_number, line in enumerate(path.read_bytes().splitlines(), 1):
        if not line.strip():
            continue
        with _locate_errors(f"{path}, line {line_number}"):
            record = json.loads(line)
            if (record["split"] != "train") == held_out:
                files.append(_parse_hagrid_record(directory, record))
    if held_out:
        return SignDataset(list(SIGNS), files)
    index_path = directory / "crops" / "index.csv"
    with _locate_errors(str(index_path)), index_path.open(encoding="utf-8-sig") as index_file:
        crops = [
            AnnotatedFile(directory / "crops" / row["file"], HAGRID_CROP_BOX, [row["label"]])
            for row in csv.DictReader(index_file)
        ]
    backgrounds = [AnnotatedFile(path) for path in list_image_files(directory / "backgrounds")]
    return SignDataset(list(SIGNS), files + backgrounds, crops)


def _parse_hagrid_record(directory: Path, record: Any) -> AnnotatedFile:
    """Convert one line of annotations.jsonl. Raises KeyError, TypeError or ValueError."""
    labels, ignored_boxes = record["labels"], record.get("ignore", [])
    if not (isinstance(labels, list) and all(isinstance(label, str) for label in labels)):
        raise ValueError(f"labels is {labels!r}; expected a list of strings")
    if len(labels) != len(record["boxes"]):
        raise ValueError(f"there are {len(record['boxes'])} boxes but {len(labels)} labels")
    boxes = np.array(record["boxes"] + ignored_boxes or np.zeros((0, 4)), float)
    if boxes.shape[1:] != (4,) or not (abs(boxes) < MAX_HAGRID_COORDINATE).all():
        raise ValueError("each box must be x0, y0, x1, y1 as fractions of the image's size")
    return AnnotatedFile(directory / record["file"], boxes, labels + [""] * len(ignored_boxes))


@contextmanager
def _locate_errors(location: str) -> Iterator[None]:
    """Convert the errors of a malformed record to an InputError that starts with `location`."""
    try:
        yield
    except KeyError as error:
        raise InputError(f"{location}: the field {error} is missing") from error
    except (TypeError, ValueError, csv.Error) as error:
        raise InputError(f"{location}: invalid annotation: {error}") from error


def _read_yolo_dataset(directory: Path, held_out: bool) -> SignDataset:
    """Read each image's label file from the parallel `labels` directory, or from beside it."""
    class_names = _read_yolo_class_names(directory)
    files = []
    for image_path in list_split_images(directory, held_out=held_out):
        parent, separator, name = image_path.as_posix().rpartition("/images/")
        parallel_path = Path(parent, "labels", name) if separator else image_path
        candidates = [path.with_suffix(".txt") for path in (parallel_path, image_path)]
        label_path = next((path for path in candidates if path.exists()), None)
        if label_path is None:
            files.append(AnnotatedFile(image_path))
        else:
            files.append(_read_yolo_labels(image_path, label_path, class_names))
    return SignDataset([name for name in class_names if name != IDLE], files)


def _read_yolo_class_names(directory: Path) -> list[str]:
    """Read the class names from data.yaml, or else from the first classes.txt."""
    names: Any
    if (directory / "data.yaml").exists():
        with open_yaml(directory / "data.yaml") as content:
            names = require_mapping("the file", content).get("names")
            if isinstance(names, dict):
                names = [names.get(str(index)) for index in range(len(names))]
            if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
                raise InputError(f"names is {names!r}; it must list the classes, indexed from 0")
    elif class_files := sorted(directory.rglob("classes.txt")):
        names = class_files[0].read_text("utf-8-sig", "replace").strip().splitlines()
    else:
        raise InputError(
            f"dataset {directory} defines no classes; expected data.yaml or classes.txt"
        )
    names = [name.strip() for name in names]
    if not all(names) or len(set(names)) < len(names):
        raise InputError(
            f"the class names of {directory} are {names}; they must be non-empty and unique"
        )
    return names


def _read_yolo_labels(image_path: Path, label_path: Path, class_names: list[str]) -> AnnotatedFile:
    """Parse a label file of `class x y width height` lines."""
    rows = []
    lines = label_path.read_text("utf-8-sig", "replace").splitlines()
    for line_number, line in enumerate(lines, 1):
        location = f"line {line_number} of {label_path}"
        row = [parse_float(f"a value in {location}", token) for token in line.split()]
        if not row:
            continue
        if (
            len(row) != 5
            or min(row) < 0
            or max(row[1:]) > MAX_NORMALIZED_COORDINATE
            or min(row[3:]) == 0
        ):
            raise InputError(
                f"{location} is {line.strip()!r}; expected `class x y width height`, "
                "with the last four from 0 to 1 and a non-zero size"
            )
        if row[0] not in range(len(class_names)):
            raise InputError(
                f"{location} has class {row[0]:g}, but {len(class_names)} classes are defined"
            )
        rows.append(row)
    table = np.reshape(rows, (-1, 5))
    labels = [class_names[int(class_index)] for class_index in table[:, 0]]
    return AnnotatedFile(image_path, make_boxes(table[:, 1:3], table[:, 3:]), labels)
