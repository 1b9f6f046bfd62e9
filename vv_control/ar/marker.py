"""The ArUco marker: its printable page, and its pose in a color image."""

import io
from pathlib import Path

import cv2
import numpy as np
from PIL import Image, ImageDraw

from vv_control.settings import ArSettings
from vv_core.camera import Camera
from vv_core.errors import InputError
from vv_core.files import write_new_file
from vv_core.geometry import make_axis_rotation

ARUCO_DICTIONARY = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_4X4_50)
PAGE_SIZE = np.array([0.21, 0.297])  # width and height of A4, in meters
PIXELS_PER_METER = 10000
METERS_PER_INCH = 0.0254
MAX_PRINTABLE_MARKER_SIZE = 0.17  # meters; leaves a white border on A4
CAPTION_OFFSET = 250  # pixels below the marker
CAPTION_FONT_SIZE = 44  # pixels
MAX_DETECTION_WIDTH = 960  # pixels; wider images are downscaled


def render_marker_page(settings: ArSettings) -> Image.Image:
    """Return a 1-bit A4 page at PIXELS_PER_METER, with the marker at its center.

    Raises:
        InputError: `settings.marker_size` exceeds MAX_PRINTABLE_MARKER_SIZE.
    """
    if settings.marker_size > MAX_PRINTABLE_MARKER_SIZE:
        raise InputError(
            f"marker_size is {settings.marker_size} m, which does not fit on A4; "
            f"the maximum is {MAX_PRINTABLE_MARKER_SIZE} m"
        )
    page = Image.new("L", tuple((PAGE_SIZE * PIXELS_PER_METER).round().astype(int)), 255)
    marker_pixels = round(settings.marker_size * PIXELS_PER_METER)
    left = (page.width - marker_pixels) // 2
    top = (page.height - marker_pixels) // 2
    marker = ARUCO_DICTIONARY.generateImageMarker(settings.marker_id, marker_pixels)
    page.paste(Image.fromarray(marker), (left, top))
    width_mm = 1000 * marker_pixels / PIXELS_PER_METER
    caption = f"Marker {settings.marker_id}. The black square must be {width_mm:g} mm wide."
    caption_center = (page.width // 2, top + marker_pixels + CAPTION_OFFSET)
    ImageDraw.Draw(page).text(caption_center, caption, 0, anchor="mm", font_size=CAPTION_FONT_SIZE)
    return page.convert("1", dither=Image.Dither.NONE)


def write_marker_page(path: Path, settings: ArSettings) -> None:
    """Write the marker page to the new PDF file `path`.

    Raises:
        InputError: `path` exists or has another file extension, or the marker is too large.
    """
    if path.suffix.lower() != ".pdf":
        raise InputError(f"output file {path} must have the file extension .pdf")
    buffer = io.BytesIO()
    render_marker_page(settings).save(buffer, "PDF", resolution=PIXELS_PER_METER * METERS_PER_INCH)
    if path.exists():
        raise InputError(f"output file {path} already exists; remove it or choose another name")
    write_new_file(path, buffer.getvalue())


class MarkerDetector:
    """Estimate the pose of one ArUco marker."""

    def __init__(self, settings: ArSettings) -> None:
        """Detect the marker with the `marker_id` and `marker_size` of `settings`."""
        parameters = cv2.aruco.DetectorParameters()
        parameters.cornerRefinementMethod = cv2.aruco.CORNER_REFINE_SUBPIX
        self._detector = cv2.aruco.ArucoDetector(ARUCO_DICTIONARY, parameters)
        self._marker_id = settings.marker_id
        unit_corners = np.array([[-1, 1, 0], [1, 1, 0], [1, -1, 0], [-1, -1, 0]])
        self._object_points = unit_corners * settings.marker_size / 2

    def detect(self, rgb: np.ndarray, camera: Camera) -> tuple[np.ndarray, np.ndarray] | None:
        """Detect the marker in an image.

        Args:
            rgb: (H, W, 3) uint8 image.
            camera: The camera of the image.

        Returns:
            The marker's (3, 3) rotation and its (3,) center in meters in the optical frame, or
            None if it is not detected. Its x axis points to the bottom of the page, and its z axis
            out of the page.
        """
        scale = min(MAX_DETECTION_WIDTH / rgb.shape[1], 1)
        gray = cv2.cvtColor(rgb, cv2.COLOR_RGB2GRAY)
        gray = cv2.resize(gray, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
        marker_corners, marker_ids, _ = self._detector.detectMarkers(gray)
        if not marker_corners:
            return None
        for corners, marker_id in zip(marker_corners, np.ravel(marker_ids), strict=True):
            if marker_id != self._marker_id:
                continue
            image_points = (corners.reshape(4, 2).astype(float) + 0.5) / scale - 0.5
            distortion = camera.intrinsics[4:]  # after fx, fy, cx and cy
            success, rotation_vector, translation = cv2.solvePnP(
                self._object_points,
                image_points,
                camera.matrix,
                distortion,
                flags=cv2.SOLVEPNP_SQPNP,
            )
            if success:
                rotation = cv2.Rodrigues(rotation_vector)[0] @ make_axis_rotation(2, -np.pi / 2)
                return rotation, translation.ravel()
        return None
