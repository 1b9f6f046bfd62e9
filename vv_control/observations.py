"""The supervisor's inputs: hands and commands, each with its image's stamp and its identity."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from vv_hand_pose.skeleton import Hand


class HandKey(NamedTuple):
    """The identity of a hand.

    Attributes:
        source: One run of one tracker. Track ids are unique only within a source.
        track_id: The track, or the side for a tracker that publishes no ids.
    """

    source: str
    track_id: str


@dataclass(frozen=True)
class HandObservation:
    """One hand in one image.

    Attributes:
        key: The hand's identity.
        stamp: The image's timestamp, in seconds.
        side: "left" or "right", or "" if it is unknown, as in a color image.
        hand: The joints in the optical frame, or None for a hand in a color image.
        frame_id: The optical frame.
        is_confident: Whether the image is evidence that the track is on a hand.
        has_moved: Whether the hand's pixels have changed by more than noise. None leaves that to
            be judged from the joints.
        is_repeated: The image is a copy of the previous one, under a new stamp.
        sign_command: The command of the sign in this image, "" for a sign without one or for no
            sign, and None if the input is not signs.
        camera_roll: The camera's roll when it took the image, in radians.
        camera_up: (3,) unit vector against gravity in the optical frame, if TF gives it.
    """

    key: HandKey
    stamp: float
    side: str = ""
    hand: Hand | None = None
    frame_id: str = ""
    is_confident: bool = True
    has_moved: bool | None = None
    sign_command: str | None = None
    camera_roll: float = 0.0
    camera_up: np.ndarray | None = None
    is_repeated: bool = False


@dataclass(frozen=True)
class Command:
    """A command of one hand.

    Attributes:
        name: The command, from the command map.
        key: The identity of the hand that gave it.
        stamp: The timestamp of the image that completed it, in seconds.
        gesture: The gesture that it is mapped from, or "" for a sign or another program's command.
    """

    name: str
    key: HandKey
    stamp: float
    gesture: str = ""
