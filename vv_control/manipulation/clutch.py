"""The signs that release the clutch and stop the robot, and the clutch's state.

A fist is a grasp, so each sign combines fully straight and fully curled fingers.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from vv_control.hand_geometry import compute_finger_extension
from vv_core.geometry import compute_norm
from vv_hand_pose.skeleton import INDEX_TIP, THUMB_TIP, WRIST, Hand

MIN_STRAIGHT_EXTENSION = 0.88
MIN_THUMB_DISTANCE = 0.05  # Meters from the index fingertip. Any nearer may be a pinch.
ENGAGE_DELAY = 0.3  # Seconds for which the wrist must rest, without the sign, to engage again.
MAX_REST_DRIFT = 0.03  # Meters.


class Sign(NamedTuple):
    """A combination of straight and curled fingers."""

    is_straight: np.ndarray  # (4,) for the index, middle, ring and little finger.
    max_curled_extension: float


CLUTCH_SIGN = Sign(np.array([True, True, False, False]), 0.75)
# This limit is lower, because a relaxed hand also bends its middle and ring fingers the most.
STOP_SIGN = Sign(np.array([True, False, False, True]), 0.65)


def is_showing(hand: Hand | None, sign: Sign) -> bool:
    """Return True if exactly the straight fingers of `sign` are straight, and the rest curled."""
    if hand is None:
        return False
    extensions = compute_finger_extension(hand.joints)
    return bool(
        extensions[sign.is_straight].min() > MIN_STRAIGHT_EXTENSION
        and extensions[~sign.is_straight].max() < sign.max_curled_extension
        and compute_norm(hand.joints[THUMB_TIP] - hand.joints[INDEX_TIP]) > MIN_THUMB_DISTANCE
    )


class Clutch:
    """Engaged, unless a pedal or a sign has released it.

    Attributes:
        is_pedal_engaged: The latest state of an external switch.
    """

    def __init__(self) -> None:
        """Start engaged."""
        self.is_pedal_engaged = True
        self._is_released_by_sign = False
        self._rest_position = np.zeros(3)
        self._rest_stamp = math.inf

    def update(self, hand: Hand, other_hands: Sequence[Hand], stamp: float) -> bool:
        """Process the operator's hand and the others of one frame; return True if engaged."""
        wrist = hand.joints[WRIST]
        has_sign = any(is_showing(candidate, CLUTCH_SIGN) for candidate in (hand, *other_hands))
        is_moving = compute_norm(wrist - self._rest_position) > MAX_REST_DRIFT
        if has_sign or is_moving or stamp < self._rest_stamp:
            self._rest_position, self._rest_stamp = wrist, stamp
        # Resting is required so that losing the signing hand does not engage during repositioning.
        is_settled = stamp - self._rest_stamp >= ENGAGE_DELAY
        self._is_released_by_sign = has_sign or (self._is_released_by_sign and not is_settled)
        return self.is_pedal_engaged and not self._is_released_by_sign
