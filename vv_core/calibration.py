"""Calibration files, in the formats of ROS's `camera_calibration` and of OpenCV's FileStorage."""

import logging
import re
from difflib import get_close_matches
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import yaml

from vv_core.camera import Camera
from vv_core.depth_units import DEFAULT_DEPTH_SCALE
from vv_core.errors import InputError
from vv_core.frames import (
    is_principal_point_central,
    parse_distortion,
    validate_camera_matrix,
)

FORMAT_VERSION = 1
CALIBRATION_KEYS = {
    "image_width",
    "image_height",
    "camera_matrix",
    "projection_matrix",
    "distortion_model",
    "distortion_coefficients",
    "depth_scale",
    "cropped",
}
# Keys that calibration tools write, and that need no warning.
OTHER_KNOWN_KEYS = {"format_version", "camera_name", "rectification_matrix", "fisheye_model"}
MISSPELLING_SIMILARITY = 0.85  # An unknown key this similar to a missing one is an error.
# An unknown key that matches the pattern of a missing key is an error too.
SYNONYM_PATTERNS = {
    "distortion_coefficients": r"^dist(?!ance)|distort|coef|^(d|[kp]\d)$",
    "depth_scale": r"depth.?(scal|unit|factor)|^(scale|units?)$",
}

logger = logging.getLogger("vv")


def read_camera(path: Path) -> Camera:
    """Read a calibration file. Unknown keys are logged.

    Raises:
        InputError: The file is unreadable or invalid, or has an unsupported format version.
    """
    try:
        data = path.read_bytes()
        is_file_storage = b"opencv-matrix" in data
        calibration = _load_file_storage(data) if is_file_storage else yaml.safe_load(data) or {}
        unknown_keys = sorted(map(str, calibration.keys() - CALIBRATION_KEYS - OTHER_KNOWN_KEYS))
        _reject_misnamed_keys(unknown_keys, CALIBRATION_KEYS - calibration.keys())
        camera = _parse_calibration(calibration)
    except KeyError as error:
        raise InputError(f"{path} is missing the key {error}") from error
    except (OSError, yaml.YAMLError, ValueError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is not a valid camera calibration: {error}") from error
    if unknown_keys:
        logger.warning("%s has unknown keys, which are unused: %s", path, ", ".join(unknown_keys))
    return camera


def write_camera(path: Path, camera: Camera) -> None:
    """Write a calibration file that `read_camera` reads."""
    coefficients = camera.padded_distortion
    calibration = {
        "format_version": FORMAT_VERSION,
        "image_width": camera.width,
        "image_height": camera.height,
        "camera_matrix": {"rows": 3, "cols": 3, "data": camera.matrix.ravel().tolist()},
        "distortion_model": camera.distortion_model,
        "distortion_coefficients": {"rows": 1, "cols": len(coefficients), "data": coefficients},
    }
    if not is_principal_point_central(camera.matrix, camera.width, camera.height):
        calibration["cropped"] = True
    if camera.depth_scale != DEFAULT_DEPTH_SCALE:
        calibration["depth_scale"] = camera.depth_scale
    path.write_text(yaml.safe_dump(calibration, default_flow_style=None))


def _load_file_storage(data: bytes) -> dict[str, Any]:
    """Return the top-level matrices, numbers and strings of an OpenCV FileStorage."""
    storage = cv2.FileStorage()
    calibration: dict[str, Any] = {}
    try:
        storage.open(data.decode("utf-8-sig"), cv2.FILE_STORAGE_READ | cv2.FILE_STORAGE_MEMORY)
        keys = storage.root().keys()
        for key in keys:
            node = storage.getNode(key)
            if node.isMap():
                calibration[key] = node.mat() if "dt" in tuple(node.keys()) else None
            elif node.isSeq():
                calibration[key] = [node.at(index).real() for index in range(node.size())]
            else:
                calibration[key] = node.string() if node.isString() else node.real()
    except cv2.error as error:
        raise InputError(f"OpenCV cannot read it: {str(error).strip()}") from error
    return calibration


def _reject_misnamed_keys(unknown_keys: list[str], missing_keys: set[str]) -> None:
    """Raise InputError for a key whose value would change the result under its correct name."""
    for key in unknown_keys:
        suggestions = get_close_matches(key.lower(), missing_keys, 1, MISSPELLING_SIMILARITY)
        suggestions += [
            name
            for name, pattern in SYNONYM_PATTERNS.items()
            if name in missing_keys and re.search(pattern, key.lower())
        ]
        if suggestions:
            raise InputError(f"the key {key!r} should be {suggestions[0]!r}")


def _parse_array(value: Any) -> np.ndarray:
    """Flatten a matrix that is given as a sequence, or as a mapping with the key `data`."""
    return np.array(value["data"] if isinstance(value, dict) else value, float).ravel()


def _parse_calibration(calibration: dict[str, Any]) -> Camera:
    """Convert the contents of a calibration file."""
    if int(calibration.get("format_version", 1)) != FORMAT_VERSION:
        raise InputError(
            f"format_version is {calibration['format_version']}, which needs a newer release; "
            f"expected {FORMAT_VERSION}"
        )
    width = int(calibration["image_width"])
    height = int(calibration["image_height"])
    matrix = _parse_array(calibration["camera_matrix"]).reshape(3, 3)
    coefficients = _parse_array(calibration.get("distortion_coefficients", []))
    if not matrix.any() and "projection_matrix" in calibration:
        matrix = _parse_array(calibration["projection_matrix"]).reshape(3, 4)[:, :3]
        coefficients = np.empty(0)
    is_cropped = str(calibration.get("cropped")).lower() in ("true", "1", "1.0")
    validate_camera_matrix(matrix, None if is_cropped else (width, height), "add `cropped: true`")
    model = calibration.get("distortion_model", "")
    if calibration.get("fisheye_model"):  # As OpenCV's calibration tutorial writes it.
        model = "equidistant"
    return Camera(
        width=width,
        height=height,
        fx=float(matrix[0, 0]),
        fy=float(matrix[1, 1]),
        cx=float(matrix[0, 2]),
        cy=float(matrix[1, 2]),
        distortion=parse_distortion(model, coefficients),
        depth_scale=float(calibration.get("depth_scale", DEFAULT_DEPTH_SCALE)),
    )
