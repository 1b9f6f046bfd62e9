"""Readers for a views directory and for a plain directory of images."""

import zipfile
from collections.abc import Iterator
from itertools import starmap
from pathlib import Path

import numpy as np

from recon3d.settings import MAX_VIEW_COUNT
from recon3d.shape import FORMAT_VERSION, Box
from recon3d.views import View
from vv_core.camera import Camera
from vv_core.depth_units import DEFAULT_DEPTH_SCALE, validate_depth_scale
from vv_core.errors import InputError
from vv_core.frames import validate_camera_matrix
from vv_core.images import list_image_files, read_color_frame
from vv_core.recordings import read_image

JPEG_EXTENSIONS = (".jpg", ".jpeg")
CROP_ADVICE = "add `cropped=True` to views.npz"


def open_views(
    path: str | Path, count: int = 0, *, poses: bool = True, depth_scale: float | None = None
) -> tuple[list[View], Box | None]:
    """Read the views of one object from a directory.

    Args:
        path: A views directory (`color/`, `views.npz` and an optional `depth/`), or a plain
            directory of images.
        count: The number of views to read from the start, in natural order; 0 reads all.
        poses: False ignores `views.npz` and `depth/`.
        depth_scale: Meters per unit of 16-bit depth; None for millimeters.

    Returns:
        The views and their bounding volume. The latter is None if no poses were read, or if
        `views.npz` has no box.

    Raises:
        InputError: If the directory is missing, `count` is out of range, or a file is invalid.
    """
    views, box = stream_views(path, count, poses=poses, depth_scale=depth_scale)
    return list(views), box


def stream_views(
    path: str | Path, count: int = 0, *, poses: bool = True, depth_scale: float | None = None
) -> tuple[Iterator[View], Box | None]:
    """Do the same as `open_views`, but decode each view only when it is requested."""
    directory = Path(path).expanduser()
    if depth_scale is not None:
        validate_depth_scale(depth_scale)
    if not directory.is_dir():
        raise InputError(f"views directory {directory} does not exist or is not a directory")
    color_directory = directory / "color" if (directory / "color").is_dir() else directory
    image_files = list_image_files(color_directory)
    if not image_files:
        raise InputError(f"views directory {directory} contains no images")
    if not 0 <= count <= len(image_files):
        raise InputError(
            f"view count is {count}, but {directory} contains {len(image_files)} images; "
            f"expected 1 to {len(image_files)}, or 0 for all"
        )
    selected_files = image_files[:count] if count else image_files
    if len(selected_files) > MAX_VIEW_COUNT:
        raise InputError(
            f"{len(selected_files)} images in {directory} exceed the maximum of "
            f"{MAX_VIEW_COUNT} views; select fewer with --views"
        )
    metadata_file = directory / "views.npz"
    if not (poses and metadata_file.exists()):
        return map(read_unposed_view, selected_files), None

    metadata = _read_metadata(metadata_file, len(image_files))
    depth_file_by_stem = {file.stem: file for file in list_image_files(directory / "depth")}

    # Crops that follow the object have a different principal point in each view.
    is_cropped = metadata["cropped"].any() or np.ptp(metadata["intrinsics"][:, :2, 2], axis=0).any()

    def read_view(index: int, image_file: Path) -> View:
        try:
            view = read_unposed_view(image_file)
            image_size = view.rgb.shape[1], view.rgb.shape[0]
            matrix = metadata["intrinsics"][index]
            may_be_crop = is_cropped or (len(image_files) == 1 and view.mask is not None)
            validate_camera_matrix(matrix, None if may_be_crop else image_size, CROP_ADVICE)
            (fx, _, cx), (_, fy, cy), _ = matrix.tolist()
            camera = Camera(
                *image_size, fx, fy, cx, cy, depth_scale=depth_scale or DEFAULT_DEPTH_SCALE
            )
            depth_file = depth_file_by_stem.get(image_file.stem)
            depth = read_image(depth_file) if depth_file else None
            return View(view.rgb, camera, metadata["camera_pose"][index], view.mask, depth)
        except InputError as error:
            raise InputError(f"view {image_file.name}: {error}") from error

    box = (
        Box(metadata["box_origin"], metadata["box_size"].item()) if "box_size" in metadata else None
    )
    return starmap(read_view, enumerate(selected_files)), box


def read_unposed_view(image_file: Path) -> View:
    """Read an image file as a view. An alpha channel that is not constant becomes the mask."""
    if image_file.suffix.lower() not in JPEG_EXTENSIONS:
        image = read_image(image_file)
        if image.shape[2:] == (4,):
            excess_bit_count = 8 * (image.itemsize - 1)
            bgra = (image >> excess_bit_count).astype(np.uint8)
            alpha = bgra[..., 3]
            return View(bgra[..., 2::-1].copy(), mask=alpha.copy() if np.ptp(alpha) else None)
    return View(read_color_frame(image_file).rgb)


def _read_metadata(metadata_file: Path, view_count: int) -> dict[str, np.ndarray]:
    """Read and validate the arrays of `views.npz`."""
    expected_shapes: dict[str, tuple[int, ...]] = {
        "intrinsics": (view_count, 3, 3),
        "camera_pose": (view_count, 4, 4),
    }
    try:
        with np.load(metadata_file) as archive:
            names = list(expected_shapes)
            if "box_origin" in archive or "box_size" in archive:
                names += ["box_origin", "box_size"]
                expected_shapes["box_origin"] = (3,)
            arrays = {name: archive[name].astype(float) for name in names}
            arrays["cropped"] = np.array(archive.get("cropped", False), bool)
            format_version = int(archive.get("format_version", 1))
    except (KeyError, ValueError, EOFError, zipfile.BadZipFile) as error:
        raise InputError(f"cannot read {metadata_file}: {error}") from error
    if format_version != FORMAT_VERSION:
        raise InputError(
            f"{metadata_file} has format_version {format_version}, which needs a newer release; "
            f"expected {FORMAT_VERSION}"
        )
    for name, expected_shape in expected_shapes.items():
        if arrays[name].shape != expected_shape:
            raise InputError(
                f"{name} in {metadata_file} has shape {arrays[name].shape}; "
                f"expected {expected_shape}"
            )
    if "box_size" in arrays and arrays["box_size"].size != 1:
        raise InputError(
            f"box_size in {metadata_file} has shape {arrays['box_size'].shape}; expected one number"
        )
    return arrays
