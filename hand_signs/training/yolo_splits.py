"""The training and held-out images of a dataset in YOLO format."""

import os
from pathlib import Path
from typing import Any

from vv_core.errors import InputError
from vv_core.images import list_image_files
from vv_core.yaml_files import open_yaml, require_mapping

HELD_OUT_DIRECTORY_NAMES = {"val", "valid", "validation", "test"}
YAML_NULLS = ("", "~", "null")


def list_split_images(directory: Path, *, held_out: bool) -> list[Path]:
    """List the images of one split. An image that is held out is never in the training split.

    The keys `train`, `val` and `test` of `data.yaml` define the splits. Without `val` and `test`,
    images under HELD_OUT_DIRECTORY_NAMES are held out. Without `train`, all others are trained on.

    Raises:
        InputError: A path in `data.yaml` does not exist, or every training image is held out.
    """
    images_by_key = _read_split_keys(directory)
    held_out_images = [*images_by_key.get("val", []), *images_by_key.get("test", [])] or [
        image
        for image in list_image_files(_normalize_path(directory))
        if HELD_OUT_DIRECTORY_NAMES.intersection(
            part.lower() for part in image.relative_to(_normalize_path(directory)).parts[:-1]
        )
    ]
    if held_out:
        return list(dict.fromkeys(held_out_images))
    images = images_by_key.get("train") or list_image_files(_normalize_path(directory))
    excluded_images = set(held_out_images)
    if images and excluded_images.issuperset(images):
        raise InputError(f"every training image of {directory} is also in its val or test split")
    return [image for image in dict.fromkeys(images) if image not in excluded_images]


def _normalize_path(path: Path) -> Path:
    """Return an absolute path without `..`. Links are kept, because labels are beside them."""
    return Path(os.path.normpath(path.absolute()))


def _read_split_keys(directory: Path) -> dict[str, list[Path]]:
    """Return the images of each split that `data.yaml` defines."""
    if not (directory / "data.yaml").exists():
        return {}
    images_by_key: dict[str, list[Path]] = {}
    with open_yaml(directory / "data.yaml") as content:
        root = directory / str(require_mapping("the file", content).get("path", ""))
        for key in ("train", "val", "test"):
            value: Any = content.get(key, "")
            for entry in value if isinstance(value, list) else [value]:
                if entry in YAML_NULLS:
                    continue
                path = _find_path(str(entry), [root, directory])
                if path:
                    images_by_key.setdefault(key, []).extend(_list_images(path, [root, directory]))
                elif key != "test":  # Roboflow names a test split even if there is none.
                    raise InputError(f"{key} is {entry!r}, which does not exist in {directory}")
    return images_by_key


def _find_path(entry: str, roots: list[Path]) -> Path | None:
    """Return the first existing path that `entry` names under `roots`, or None."""
    entry = entry.strip().replace("\\", "/")
    # Roboflow's paths start with `../`, although they are relative to the dataset.
    candidates = [root / name for name in (entry.removeprefix("../"), entry) for root in roots]
    return next((_normalize_path(path) for path in candidates if path.exists()), None)


def _list_images(path: Path, roots: list[Path]) -> list[Path]:
    """List the images under a directory, or those of a text file with one path per line."""
    if path.is_dir():
        return list_image_files(path)
    images = []
    for line in filter(str.strip, path.read_text("utf-8-sig", "replace").splitlines()):
        image = _find_path(line, [path.parent, *roots])
        if image is None:
            raise InputError(f"{path} lists {line.strip()!r}, which does not exist")
        images.append(image)
    return images
