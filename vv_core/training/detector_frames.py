"""The format of the detector's training frames, and the definition of its targets."""

from dataclasses import dataclass

import numpy as np

from vv_core import detector
from vv_core.camera import Camera

FRAME_CAMERA = Camera.from_focal_length(128, 96, detector.FOCAL_LENGTH)
FRAME_SHAPE = FRAME_CAMERA.height, FRAME_CAMERA.width
ABSENT_COORDINATE = -9.0  # Every joint coordinate of an unused slot.


def make_frame_dtype(slot_count: int, joint_count: int) -> np.dtype:
    """Create the record type of a training frame. The field names are stored in shards.

    Args:
        slot_count: The maximum number of objects in a frame.
        joint_count: The number of keypoints of an object.

    Returns:
        A type with the fields `depth` (FRAME_SHAPE, in millimeters), `joints` ((slot_count,
        joint_count, 3) in the optical frame, in meters) and `seen` ((slot_count,), True where
        enough of the object is visible).
    """
    return np.dtype(
        [
            ("depth", "u2", FRAME_SHAPE),
            ("joints", "f4", (slot_count, joint_count, 3)),
            ("seen", "?", slot_count),
        ]
    )


@dataclass(frozen=True, kw_only=True)
class DetectionTarget:
    """The class of object that a detector learns. Distances are in meters, before `scale`.

    Attributes:
        bones: Pairs of joint indices. Each midpoint counts as an additional joint, and the first
            pair defines the object's direction.
        positive_radius: A cell nearer than this to a joint is a positive.
        negative_radius: A cell farther than this from every joint is a negative. Cells between the
            two radii are ignored.
        max_range: Objects at this depth or beyond give no positives.
        scale: The `scale` that `Detector` uses at inference.
        has_handedness: True if slot 0 is a right hand and slot 1 a left hand.
    """

    bones: list[tuple[int, int]]
    positive_radius: float
    negative_radius: float
    max_range: float
    scale: float = 1.0
    has_handedness: bool = False
