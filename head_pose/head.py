"""A head's pose, and its Euler angles relative to facing the camera."""

from dataclasses import dataclass
from functools import cached_property
from math import asin, atan2

import numpy as np
from scipy.spatial.transform import Rotation

# The rotation from the face frame to the optical frame when the head faces the camera.
FRONTAL_ROTATION = np.array([[0.0, 1, 0], [0, 0, -1], [-1, 0, 0]])
CROP_CENTER_OFFSET = np.array([-0.05, 0.0, -0.015])  # In the face frame, in meters.


@dataclass(frozen=True, eq=False)
class Head:
    """One head in the camera's optical frame: x right, y down, z forward.

    Attributes:
        id: The track's id.
        confidence: The probability of a face, reduced by the expected error; 0 to 1.
        position: (3,) point between the eyes, in meters.
        rotation: (3, 3) rotation from the face frame to the optical frame. Its columns point out
            of the face, to the person's left, and up.
    """

    id: int
    confidence: float
    position: np.ndarray
    rotation: np.ndarray

    @property
    def orientation(self) -> np.ndarray:
        """The rotation as a (4,) quaternion: x, y, z, w."""
        return Rotation.from_matrix(self.rotation).as_quat()

    @cached_property
    def angles(self) -> tuple[float, float, float]:
        """Roll, pitch and yaw in radians; all zero when the face is parallel to the image plane.

        The rotations are intrinsic and apply in the order yaw, pitch, roll.
        """
        relative = (FRONTAL_ROTATION.T @ self.rotation).tolist()
        roll = atan2(relative[2][1], relative[2][2])
        pitch = asin(min(max(-relative[2][0], -1), 1))
        yaw = atan2(relative[1][0], relative[0][0])
        return roll, pitch, yaw

    @property
    def roll(self) -> float:
        """Roll in radians; positive toward the right shoulder."""
        return self.angles[0]

    @property
    def pitch(self) -> float:
        """Pitch in radians; positive downward."""
        return self.angles[1]

    @property
    def yaw(self) -> float:
        """Yaw in radians; positive to the person's left."""
        return self.angles[2]
