"""All the hands of a frame as one structured array, which is the layout of `hands/tracks`."""

from collections.abc import Collection, Sequence

import numpy as np

from vv_core.geometry import matrices_to_quaternions
from vv_hand_pose.skeleton import JOINT_COUNT, SIDES, Hand

HAND_TRACK_TOPIC = "hands/tracks"
# One joint. The fields after `joint_confidence` have the same value in all the joints of a hand.
JOINT_DTYPE = np.dtype(
    [
        *((name, "<f4") for name in ("x", "y", "z", "qx", "qy", "qz", "qw")),
        ("joint_confidence", "<f4"),
        ("confidence", "<f4"),
        ("id", "<u4"),
        ("source", "<u4"),
        ("side", "u1"),
        ("primary", "u1"),
        ("repeated", "u1"),
    ],
    align=True,
)


def make_track_table(
    hands: Sequence[Hand], primary_hands: Collection[Hand], source: int, *, is_repeated: bool
) -> np.ndarray:
    """Return (hand count, 21) records of JOINT_DTYPE.

    Args:
        hands: The hands of one frame.
        primary_hands: Those that are published on their side's topics.
        source: A 32-bit number that identifies this run of the tracker.
        is_repeated: The frame is a copy of the previous one.
    """
    table = np.zeros((len(hands), JOINT_COUNT), JOINT_DTYPE)
    table["source"] = source
    table["repeated"] = is_repeated
    for records, hand in zip(table, hands, strict=True):
        records["x"], records["y"], records["z"] = hand.joints.T
        quaternions = matrices_to_quaternions(hand.orientations)
        records["qx"], records["qy"], records["qz"], records["qw"] = quaternions.T
        records["joint_confidence"] = hand.joint_confidence
        records["confidence"] = hand.confidence
        records["id"] = hand.id
        records["side"] = SIDES.index(hand.side)
        records["primary"] = hand in primary_hands
    return table


def read_hand(records: np.ndarray) -> Hand:
    """Return the hand in (21,) records. Its orientations and angles follow from its joints."""
    joints = np.column_stack([records["x"], records["y"], records["z"]]).astype(float)
    side = SIDES[bool(records["side"][0])]
    joint_confidence = records["joint_confidence"].astype(float)
    return Hand(
        int(records["id"][0]), side, float(records["confidence"][0]), joints, joint_confidence
    )
