"""The reconstruction's input: one color image with its optional pose, mask and depth."""

from dataclasses import dataclass

import numpy as np

from vv_core.camera import Camera
from vv_core.errors import InputError

RIGID_TRANSFORM_TOLERANCE = 0.02  # On the deviation from orthonormality and from (0, 0, 0, 1).


@dataclass(frozen=True)
class View:
    """One view of the object.

    Attributes:
        rgb: (H, W, 3) uint8 color image.
        camera: The color image's calibration.
        pose: (4, 4) transform from the color optical frame to a z-up world frame, in meters.
        mask: (H, W) object mask: boolean, or uint8 with 0 on the background.
        depth: Depth image, as uint16 millimeters or float meters.
        depth_camera: The depth image's calibration, if it differs from `camera`.
        depth_pose: (4, 4) pose of the depth optical frame, if it differs from `pose`.
    """

    rgb: np.ndarray
    camera: Camera | None = None
    pose: np.ndarray | None = None
    mask: np.ndarray | None = None
    depth: np.ndarray | None = None
    depth_camera: Camera | None = None
    depth_pose: np.ndarray | None = None

    @classmethod
    def from_depth(
        cls, depth: np.ndarray, camera: Camera, pose: np.ndarray | None = None
    ) -> "View":
        """Create the view of a camera that has no color; its color image is black."""
        return cls(np.zeros((camera.height, camera.width, 3), np.uint8), camera, pose, depth=depth)

    def __post_init__(self) -> None:
        """Raise InputError if a field is invalid or does not match the others."""
        if self.rgb.dtype != np.uint8 or self.rgb.shape[2:] != (3,) or not self.rgb.size:
            raise InputError(
                f"rgb has shape {self.rgb.shape} and dtype {self.rgb.dtype}; "
                "expected non-empty (H, W, 3) uint8"
            )
        height, width = self.rgb.shape[:2]
        if self.camera and (height, width) != (self.camera.height, self.camera.width):
            raise InputError(
                f"rgb is {width}x{height}, but its calibration is for "
                f"{self.camera.width}x{self.camera.height}"
            )
        if self.mask is not None and self.mask.shape != (height, width):
            raise InputError(
                f"mask has shape {self.mask.shape}; expected that of rgb, {(height, width)}"
            )
        for name, pose in (("pose", self.pose), ("depth_pose", self.depth_pose)):
            if pose is None:
                continue
            if not self.camera:
                raise InputError(f"{name} is given, but camera is None; a pose needs a camera")
            if not _is_rigid_transform(pose):
                raise InputError(
                    f"{name} is {np.round(pose, 3).tolist()}; "
                    "expected a finite (4, 4) rigid transform"
                )


def _is_rigid_transform(matrix: np.ndarray) -> bool:
    """Return True if `matrix` is a finite (4, 4) proper rotation and translation."""
    if matrix.shape != (4, 4) or not np.isfinite(matrix).all():
        return False
    rotation = matrix[:3, :3]
    rotation_error = np.abs(rotation.T @ rotation - np.eye(3)).max()
    last_row_error = np.abs(matrix[3] - (0, 0, 0, 1)).max()
    is_within_tolerance = rotation_error + last_row_error < RIGID_TRANSFORM_TOLERANCE
    return is_within_tolerance and np.linalg.det(rotation) > 0
