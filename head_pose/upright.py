"""Track heads in the images of a rolled camera. The networks expect roughly upright heads."""

import math
from dataclasses import replace

import numpy as np

from head_pose.head import Head
from head_pose.tracker import HeadTracker
from vv_core.frames import Frame
from vv_core.geometry import make_axis_rotation
from vv_core.mounting import rotate_camera

QUARTER_TURN = math.pi / 2
# The image's rotation changes only beyond this residual roll, so that it does not alternate.
MAX_RESIDUAL_ROLL = math.radians(50)


def rotate_head(head: Head, angle: float) -> Head:
    """Return `head` rotated by `angle` radians about the optical axis."""
    rotation = make_axis_rotation(2, angle)
    return replace(head, position=rotation @ head.position, rotation=rotation @ head.rotation)


class UprightHeadTracker:
    """Rotates each depth image by the quarter turns that bring it nearest to upright."""

    def __init__(self, tracker: HeadTracker) -> None:
        """Wrap `tracker`, which is reset whenever the number of quarter turns changes."""
        self._tracker = tracker
        self._quarter_turns = 0

    def track_heads(self, frame: Frame, camera_roll: float) -> list[Head]:
        """Return the heads in the optical frame of `frame`, whose roll is in radians."""
        residual = math.remainder(camera_roll - self._quarter_turns * QUARTER_TURN, math.tau)
        if abs(residual) > MAX_RESIDUAL_ROLL:
            self._quarter_turns = round(camera_roll / QUARTER_TURN) % 4
            self._tracker.reset()
        depth = np.ascontiguousarray(np.rot90(frame.depth, -self._quarter_turns))
        camera = rotate_camera(frame.camera, self._quarter_turns)
        heads = self._tracker.track(depth, camera, frame.stamp)
        return [rotate_head(head, -self._quarter_turns * QUARTER_TURN) for head in heads]
