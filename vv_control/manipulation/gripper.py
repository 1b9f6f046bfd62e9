"""Map the human's pinch to the stroke of a gripper."""

from itertools import product

import numpy as np

from vv_control.manipulation.finger_solver import PINCH_CLOSED_DISTANCE
from vv_control.manipulation.fingertips import Fingertips
from vv_core.errors import InputError
from vv_hand_pose.skeleton import INDEX_TIP, THUMB_TIP

PINCH_OPEN_DISTANCE = 0.11  # Meters between the human's tips at which the gripper is fully open.
MIN_STROKE = 0.001  # Meters.
SAMPLE_COUNT = 201


def is_gripper(fingertips: Fingertips) -> bool:
    """Return True for a hand with one actuator, or with two jaws of one actuator each."""
    masks = fingertips.variable_masks
    return masks.shape[1] == 1 or (len(masks) == 2 and masks.sum(axis=1).max() == 1)


class Gripper:
    """A gripper, whose opening is linear in the distance between the thumb and the index finger.

    Attributes:
        side: Empty, because a gripper suits both hands.
    """

    side = ""

    def __init__(self, fingertips: Fingertips) -> None:
        """Tabulate the path from the widest opening to where the jaws meet or stop.

        Raises:
            InputError: No joint changes the distance between the first two tips.
        """
        paths = []
        for corner in product((0, 1), repeat=fingertips.limits.shape[1]):
            start, end = np.where(corner, fingertips.limits, fingertips.limits[::-1])
            positions = np.linspace(start, end, SAMPLE_COUNT)
            tips = np.array([fingertips.compute_positions(row) for row in positions])
            widths = np.linalg.norm(tips[:, 1] - tips[:, 0], axis=1)
            first = int(widths.argmax())
            last = first + int(np.argmax(np.r_[np.diff(widths[first:]), 0] >= 0))
            paths.append((widths[first : last + 1][::-1], positions[first : last + 1][::-1]))
        self._widths, self._positions = max(paths, key=lambda path: np.ptp(path[0]))
        if np.ptp(self._widths) < MIN_STROKE:
            raise InputError(
                f"the joints {', '.join(fingertips.mechanism.joint_names)} do not change the "
                "distance between the first two links in tips; use links at the ends of the jaws"
            )

    def solve_positions(
        self, hand: np.ndarray, is_seen: np.ndarray, previous: np.ndarray | None, bounds: np.ndarray
    ) -> np.ndarray:
        """Return the (V,) joint positions. The arguments are those of `DexterousHand`."""
        if not is_seen[:2].all():
            return np.clip(self.get_open_positions() if previous is None else previous, *bounds)
        pinch = np.linalg.norm(hand[INDEX_TIP] - hand[THUMB_TIP])
        pinch_range = (PINCH_CLOSED_DISTANCE, PINCH_OPEN_DISTANCE)
        width = np.interp(pinch, pinch_range, self._widths[[0, -1]])
        return np.clip([np.interp(width, self._widths, row) for row in self._positions.T], *bounds)

    def get_open_positions(self) -> np.ndarray:
        """Return the (V,) joint positions of the widest opening."""
        return self._positions[-1]
