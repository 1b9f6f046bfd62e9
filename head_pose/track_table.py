"""All the heads of a frame as one structured array, which is the layout of `heads/tracks`."""

from collections.abc import Sequence

import numpy as np
from scipy.spatial.transform import Rotation

from head_pose.head import Head

HEAD_TRACK_TOPIC = "heads/tracks"
HEAD_DTYPE = np.dtype(
    [
        *((name, "<f4") for name in ("x", "y", "z", "qx", "qy", "qz", "qw", "confidence")),
        ("id", "<u4"),
    ]
)


def make_track_table(heads: Sequence[Head]) -> np.ndarray:
    """Return (1, head count) records of HEAD_DTYPE."""
    rows = [(*head.position, *head.orientation, head.confidence, head.id) for head in heads]
    return np.array([rows], HEAD_DTYPE).reshape(1, len(heads))


def read_head(record: np.void) -> Head:
    """Return the head in one record. Raises ValueError if its quaternion is zero."""
    *pose, confidence, track_id = record.tolist()
    rotation = Rotation.from_quat(pose[3:]).as_matrix()
    return Head(track_id, confidence, np.array(pose[:3]), rotation)
