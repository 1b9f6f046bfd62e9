"""Depth and color frames, and their conversion from ROS image and calibration messages.

Messages are accessed only by field name, so both rclpy's and rosbags' message classes work.
"""

from dataclasses import dataclass
from typing import Any

import cv2
import numpy as np

from vv_core.camera import MAX_IMAGE_SIDE, Camera
from vv_core.codecs import decode_color, decode_depth
from vv_core.depth_units import DEFAULT_DEPTH_SCALE
from vv_core.errors import InputError, validate_choice

# The numpy type code of each encoding, without the byte order.
DEPTH_ENCODINGS = {"16UC1": "u2", "mono16": "u2", "32FC1": "f4"}
# The bytes per pixel of each encoding, and OpenCV's code for the conversion to RGB.
COLOR_ENCODINGS = {
    "rgb8": (3, None),
    "bgr8": (3, cv2.COLOR_BGR2RGB),
    "rgba8": (4, cv2.COLOR_RGBA2RGB),
    "bgra8": (4, cv2.COLOR_BGRA2RGB),
    "mono8": (1, cv2.COLOR_GRAY2RGB),
    "8UC1": (1, cv2.COLOR_GRAY2RGB),
    "8UC3": (3, cv2.COLOR_BGR2RGB),
    "8UC4": (4, cv2.COLOR_BGRA2RGB),
    "bayer_rggb8": (1, cv2.COLOR_BayerRGGB2RGB),
    "bayer_bggr8": (1, cv2.COLOR_BayerBGGR2RGB),
    "bayer_gbrg8": (1, cv2.COLOR_BayerGBRG2RGB),
    "bayer_grbg8": (1, cv2.COLOR_BayerGRBG2RGB),
    "yuv422": (2, cv2.COLOR_YUV2RGB_UYVY),
    "yuv422_yuy2": (2, cv2.COLOR_YUV2RGB_YUY2),
    "uyvy": (2, cv2.COLOR_YUV2RGB_UYVY),
    "yuyv": (2, cv2.COLOR_YUV2RGB_YUY2),
    "nv12": (1, cv2.COLOR_YUV2RGB_NV12),
    "nv21": (1, cv2.COLOR_YUV2RGB_NV21),
}
PLANAR_ENCODINGS = ("nv12", "nv21")  # A half-height chroma plane follows the luma plane.
DISTORTION_MODELS = ("plumb_bob", "rational_polynomial")
# librealsense's name for plumb_bob, and the empty name of a calibration without a model.
DISTORTION_MODEL_ALIASES = ("Brown Conrady", "")
ZSTD_FORMAT = "zstd"  # Of the image_transport plugin, whose data is not an image file.
# The principal point's largest distance from the image center, as fractions of the width and the
# height. A matrix for 848x480 exceeds it on a 640x480 image, and vice versa.
MAX_PRINCIPAL_POINT_OFFSET = (0.12, 0.15)

# Heuristics that detect depth in the wrong unit.
UNIT_CHECK_STRIDE = 16  # Pixels between samples.
MIN_PLAUSIBLE_MILLIMETERS = 30  # For the largest sample of uint16 depth.
MAX_PLAUSIBLE_METERS = 100  # For float depth.
MAX_IMPLAUSIBLE_FRACTION = 0.95  # Of the valid float samples.


@dataclass(frozen=True)
class Frame:
    """One depth image with its calibration.

    Attributes:
        depth: (H, W) uint16 millimeters or float32 meters.
        camera: The calibration of `depth`.
        stamp: Capture time, in seconds.
        index: Index of the frame in its recording.
        frame_id: Name of the optical frame.
    """

    depth: np.ndarray
    camera: Camera
    stamp: float
    index: int = 0
    frame_id: str = "camera_depth_optical_frame"


@dataclass(frozen=True)
class ColorFrame:
    """One color image.

    Attributes:
        rgb: (H, W, 3) uint8 RGB.
        stamp: Capture time, in seconds.
        index: Index of the frame in its source.
        file: Name of the file that contains the image.
        frame_id: Name of the optical frame, or None if the source has no frames.
    """

    rgb: np.ndarray
    stamp: float
    index: int = 0
    file: str = ""
    frame_id: str | None = None


def validate_depth(depth: np.ndarray, camera: Camera) -> np.ndarray:
    """Check a depth image and convert it to a supported type.

    Args:
        depth: (H, W) uint16 in units of `camera.depth_scale`, or float meters; any byte order.
        camera: The calibration of `depth`.

    Returns:
        uint16 millimeters or float32 meters, in native byte order. `depth` is copied only if
        necessary.

    Raises:
        InputError: The type or size is wrong, or the values are implausible for the unit.
    """
    is_uint16 = depth.dtype.str[1:] == "u2"
    if depth.ndim != 2 or not (is_uint16 or depth.dtype.kind == "f"):
        raise InputError(
            "depth must be one channel of uint16 millimeters or float meters, "
            f"not {depth.dtype} of shape {depth.shape}"
        )
    _validate_image_size(depth, camera)
    samples = depth[::UNIT_CHECK_STRIDE, ::UNIT_CHECK_STRIDE]
    if is_uint16 and camera.depth_scale != DEFAULT_DEPTH_SCALE:
        return depth * np.float32(camera.depth_scale)
    if is_uint16:
        if 0 < samples.max() < MIN_PLAUSIBLE_MILLIMETERS:
            raise InputError(
                "16-bit depth must be in millimeters, but its values are below "
                f"{MIN_PLAUSIBLE_MILLIMETERS}, which suggests meters"
            )
        return depth.astype(np.uint16, copy=False)
    samples = samples[np.isfinite(samples) & (samples > 0)]
    if len(samples) and (samples > MAX_PLAUSIBLE_METERS).mean() > MAX_IMPLAUSIBLE_FRACTION:
        raise InputError(
            "float depth must be in meters, but its values are above "
            f"{MAX_PLAUSIBLE_METERS}, which suggests millimeters"
        )
    return depth.astype(np.float32, copy=False)


def _validate_image_size(pixels: np.ndarray, camera: Camera) -> None:
    """Raise InputError if the image's size differs from the calibration's."""
    if pixels.shape[:2] != (camera.height, camera.width):
        raise InputError(
            f"the image is {pixels.shape[1]}x{pixels.shape[0]} "
            f"but its calibration is for {camera.width}x{camera.height}"
        )


def stamp_to_seconds(stamp: Any) -> float:
    """Convert a builtin_interfaces/Time or Duration to seconds."""
    return stamp.sec + stamp.nanosec / 1e9


def _is_compressed(image: Any) -> bool:
    """Return True for a CompressedImage message and False for an Image message."""
    return hasattr(image, "format")


def _reject_zstd(image: Any) -> None:
    """Raise InputError if a CompressedImage is from image_transport's zstd plugin."""
    if ZSTD_FORMAT in image.format:
        raise InputError("the zstd transport is not supported; use the raw or compressed topic")


def frame_from_image(image: Any, camera: Camera, index: int = 0) -> Frame:
    """Convert a depth message to a frame.

    Args:
        image: A sensor_msgs/Image, whose buffer the frame shares, or a CompressedImage.
        camera: The calibration of `image`.
        index: Index of the frame in its recording.

    Raises:
        InputError: The message is not valid depth for `camera`.
    """
    if _is_compressed(image):
        _reject_zstd(image)
        depth = decode_depth(image.format, image.data)
    elif image.encoding in DEPTH_ENCODINGS:
        byte_order = ">" if image.is_bigendian else "<"
        pixel_dtype = np.dtype(byte_order + DEPTH_ENCODINGS[image.encoding])
        depth = _view_pixels(image, pixel_dtype, image.height)
    else:
        raise InputError(
            f"encoding {image.encoding!r} is not a depth encoding; "
            f"expected one of {', '.join(DEPTH_ENCODINGS)}"
        )
    stamp = stamp_to_seconds(image.header.stamp)
    frame_id = image.header.frame_id.removeprefix("/")
    return Frame(validate_depth(depth, camera), camera, stamp, index, frame_id)


def get_image_type(image: Any) -> str:
    """Return "depth" or "color" for an Image or CompressedImage, or "" if it is unsupported."""
    if _is_compressed(image):
        if ZSTD_FORMAT in image.format:
            return ""
        if image.format.startswith(tuple(DEPTH_ENCODINGS)) or "compressedDepth" in image.format:
            return "depth"
        return "color"
    if image.encoding in DEPTH_ENCODINGS:
        return "depth"
    if image.encoding in COLOR_ENCODINGS:
        return "color"
    return ""


def color_from_image(image: Any, camera: Camera | None = None) -> np.ndarray:
    """Convert a color message to an array.

    Args:
        image: A sensor_msgs/Image or CompressedImage.
        camera: If given, the image must have this calibration's size.

    Returns:
        (H, W, 3) uint8 RGB.

    Raises:
        InputError: The message is not a valid color image, or its size differs from `camera`'s.
    """
    if _is_compressed(image):
        _reject_zstd(image)
        if "compressedDepth" in image.format:
            raise InputError(f"the image format is {image.format!r}, which is depth, not color")
        rgb = decode_color(image.data, f"the {image.format or 'compressed'} data")
    else:
        rgb = _convert_raw_color(image)
    if camera:
        _validate_image_size(rgb, camera)
    return rgb


def _convert_raw_color(image: Any) -> np.ndarray:
    """Convert a sensor_msgs/Image to (H, W, 3) RGB."""
    encoding = validate_choice("the encoding", image.encoding, COLOR_ENCODINGS)
    bytes_per_pixel, conversion_code = COLOR_ENCODINGS[encoding]
    is_planar = encoding in PLANAR_ENCODINGS
    has_subsampled_chroma = is_planar or bytes_per_pixel == 2
    if has_subsampled_chroma and image.width % 2:
        raise InputError(
            f"the image is {image.width}x{image.height}; {encoding} needs an even width"
        )
    if is_planar and image.height % 2:
        raise InputError(
            f"the image is {image.width}x{image.height}; {encoding} needs an even height"
        )
    row_count = image.height * 3 // 2 if is_planar else image.height
    pixels = _view_pixels(image, np.dtype((np.uint8, (bytes_per_pixel,))), row_count)
    return pixels if conversion_code is None else cv2.cvtColor(pixels, conversion_code)


def alpha_from_image(image: Any) -> np.ndarray | None:
    """Return an image message's (H, W) uint8 alpha channel.

    Returns None if there is no alpha channel or if it is constant, as camera drivers publish it.
    """
    if _is_compressed(image) or image.encoding not in ("rgba8", "bgra8"):
        return None
    alpha = _view_pixels(image, np.dtype((np.uint8, (4,))), image.height)[..., 3].copy()
    return alpha if np.ptp(alpha) else None


def _view_pixels(image: Any, pixel_dtype: np.dtype, row_count: int) -> np.ndarray:
    """Return a (row_count, width) view of a sensor_msgs/Image's buffer, after checking its size."""
    if image.width == 0 or image.height == 0:
        raise InputError(f"the image is empty: its size is {image.width}x{image.height}")
    if max(image.width, image.height) > MAX_IMAGE_SIDE:
        raise InputError(
            f"the image is {image.width}x{image.height}, "
            f"which exceeds the maximum of {MAX_IMAGE_SIDE} pixels per side"
        )
    if image.step < image.width * pixel_dtype.itemsize or len(image.data) < row_count * image.step:
        raise InputError(
            f"{len(image.data)} bytes with a step of {image.step} are too few for "
            f"{image.width}x{image.height} {image.encoding}"
        )
    strides = image.step, pixel_dtype.itemsize
    return np.ndarray((row_count, image.width), pixel_dtype, image.data, strides=strides)


def camera_from_info(info: Any, image_topic: str) -> Camera:
    """Convert a calibration message, applying its binning and region of interest.

    Args:
        info: A sensor_msgs/CameraInfo.
        image_topic: The topic of the images. By ROS convention, `rect` in its name means that they
            are rectified, so P describes them instead of K and D. P is also used if K is zero.

    Raises:
        InputError: The calibration is zero or invalid, or its distortion model is unsupported.
    """
    camera_matrix = np.reshape(info.k, (3, 3))
    projection_matrix = np.reshape(info.p, (3, 4))
    is_rectified_topic = "rect" in image_topic.replace("/", "_").split("_")
    is_rectified = camera_matrix[0, 0] == 0 or (is_rectified_topic and projection_matrix[0, 0] != 0)
    matrix = projection_matrix if is_rectified else camera_matrix
    if matrix[0, 0] == 0:
        raise InputError("the calibration's K and P are both zero: calibrate the camera")
    # Rectification can move the principal point far off center, so P is checked only without K.
    checked_matrix = camera_matrix if camera_matrix[0, 0] else projection_matrix[:, :3]
    validate_camera_matrix(checked_matrix, (info.width, info.height), "describe it in `roi`")
    binning_x = max(info.binning_x, 1)
    binning_y = max(info.binning_y, 1)
    roi = info.roi
    return Camera(
        width=(roi.width or info.width) // binning_x,
        height=(roi.height or info.height) // binning_y,
        fx=float(matrix[0, 0] / binning_x),
        fy=float(matrix[1, 1] / binning_y),
        cx=float((matrix[0, 2] - roi.x_offset) / binning_x),
        cy=float((matrix[1, 2] - roi.y_offset) / binning_y),
        distortion=() if is_rectified else parse_distortion(info.distortion_model, info.d),
    )


def is_principal_point_central(matrix: np.ndarray, width: int, height: int) -> bool:
    """Return True if a (3, 3) camera matrix is within MAX_PRINCIPAL_POINT_OFFSET of the center."""
    size = np.array([width, height])
    return not (np.abs(matrix[:2, 2] - size / 2) > size * MAX_PRINCIPAL_POINT_OFFSET + 1).any()


def validate_camera_matrix(
    matrix: np.ndarray, image_size: tuple[int, int] | None = None, crop_advice: str = ""
) -> None:
    """Check that a calibration's principal point is plausible.

    Args:
        matrix: (3, 3) camera matrix.
        image_size: The width and height of the uncropped image. None skips the comparison.
        crop_advice: How to declare a crop, for the error message.

    Raises:
        InputError: `matrix` is transposed, or is for another resolution than `image_size`.
    """
    principal_point = f"the principal point is cx={matrix[0, 2]:g}, cy={matrix[1, 2]:g}"
    if matrix[2, :2].any():
        raise InputError(
            f"{principal_point}, and the camera matrix's last row starts with {matrix[2, 0]:g}, "
            f"{matrix[2, 1]:g}: it is column-major; expected [fx, 0, cx, 0, fy, cy, 0, 0, 1]"
        )
    if image_size and not is_principal_point_central(matrix, *image_size):
        width, height = image_size
        raise InputError(
            f"{principal_point}, far from the center of a {width}x{height} image: the matrix is "
            f"for another resolution. If the image is an off-center crop, {crop_advice}"
        )


def parse_distortion(model: str, coefficients: Any) -> tuple[float, ...]:
    """Return a calibration's distortion coefficients without trailing zeros.

    Args:
        model: The name of the distortion model. Empty is treated as OpenCV's model.
        coefficients: A sequence of numbers in OpenCV's order.

    Raises:
        InputError: A coefficient is nonzero and `model` is not in DISTORTION_MODELS.
    """
    values = tuple(np.trim_zeros(np.asarray(coefficients, float), "b").tolist())
    if values and model not in DISTORTION_MODELS + DISTORTION_MODEL_ALIASES:
        raise InputError(
            f"distortion model {model!r} is not supported; "
            f"use {' or '.join(DISTORTION_MODELS)}, or rectified depth"
        )
    return values
