"""Metrics that compare reported heads with labels."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy.spatial.transform import Rotation

from head_pose.head import FRONTAL_ROTATION, Head

# Meters from the face's origin to the labeled position, which may be the center of the skull.
MAX_MATCH_DISTANCE = 0.15


def compute_biwi_angles(rotation: np.ndarray) -> np.ndarray:
    """Convert a rotation to Biwi's Euler angles.

    Args:
        rotation: (3, 3) rotation from the face frame to the optical frame.

    Returns:
        (3,) roll, yaw and pitch in degrees: about the camera's z, y and x axes.
    """
    return Rotation.from_matrix(rotation @ FRONTAL_ROTATION.T).as_euler("ZYX", degrees=True)


@dataclass
class HeadMetrics:
    """Accumulates detection and rotation metrics over frames."""

    ids_by_frame: list[list[int]] = field(default_factory=list)
    is_matched: list[bool] = field(default_factory=list)  # One entry per label.
    euler_errors_deg: list[np.ndarray] = field(default_factory=list)  # One entry per match.
    geodesic_errors_deg: list[float] = field(default_factory=list)  # One entry per match.

    def add_frame(self, heads: Sequence[Head]) -> None:
        """Record the ids of one frame's `heads`."""
        self.ids_by_frame.append([head.id for head in heads])

    def add_label(
        self, heads: Sequence[Head], rotation: np.ndarray, position: np.ndarray | None
    ) -> Head | None:
        """Match one label to a reported head, and record the errors.

        Args:
            heads: The frame's reported heads, nearest first.
            rotation: (3, 3) labeled rotation from the face frame to the optical frame.
            position: (3,) labeled position in the optical frame, in meters. None matches the
                head nearest to the camera.

        Returns:
            The matched head, or None.
        """
        if position is not None:
            heads = [
                head
                for head in heads
                if np.linalg.norm(head.position - position) < MAX_MATCH_DISTANCE
            ]
        self.is_matched.append(bool(heads))
        if not heads:
            return None
        match = heads[0]
        difference = compute_biwi_angles(match.rotation) - compute_biwi_angles(rotation)
        self.euler_errors_deg.append(np.abs((difference + 180) % 360 - 180))
        geodesic_error = Rotation.from_matrix(match.rotation.T @ rotation).magnitude()
        self.geodesic_errors_deg.append(np.degrees(geodesic_error))
        return match

    def summarize(self) -> dict[str, float]:
        """Return the metrics that the labels support, under the keys of `vv eval heads`."""
        frame_count = len(self.ids_by_frame)
        detection_count = sum(1 for ids in self.ids_by_frame if ids)
        summary = {
            "frames": frame_count,
            "with_a_head": detection_count / max(frame_count, 1),
            "most_heads": max(map(len, self.ids_by_frame), default=0),
            "ids": len({head_id for ids in self.ids_by_frame for head_id in ids}),
        }
        if self.is_matched:
            summary["found"] = float(np.mean(self.is_matched))
        if self.euler_errors_deg:
            roll, yaw, pitch = np.mean(self.euler_errors_deg, axis=0).tolist()
            summary |= {
                "error_deg": (roll + yaw + pitch) / 3,
                "roll_deg": roll,
                "pitch_deg": pitch,
                "yaw_deg": yaw,
                "turn_deg": float(np.mean(self.geodesic_errors_deg)),
            }
        return {name: round(value, 3) for name, value in summary.items()}
