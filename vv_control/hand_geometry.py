"""Hand geometry that teleoperation and gesture recognition share."""

import numpy as np

# Rotations from the optical frame to the user's frame (x to their right, y forward, z up), for a
# camera that faces the user and for one that they wear.
VIEWPOINT_ROTATIONS = {
    "facing": np.array([[-1.0, 0, 0], [0, 0, -1], [0, -1, 0]]),
    "worn": np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]]),
}
# Joint indices from the wrist to the tip of the index, middle, ring and little finger.
_FINGER_CHAINS = np.array([[0, *range(knuckle, knuckle + 4)] for knuckle in (5, 9, 13, 17)])
_PALM_JOINTS = [0, 5, 9, 13, 17]  # the wrist and the four knuckles


def compute_palm_position(joints: np.ndarray) -> np.ndarray:
    """Return the (3,) center of the palm of (21, 3) joints, in their frame and unit."""
    return joints[_PALM_JOINTS].sum(0) / len(_PALM_JOINTS)


def compute_finger_extension(joints: np.ndarray) -> np.ndarray:
    """Compute how straight each finger is, except for the thumb.

    Args:
        joints: (..., 21, 3) joint positions in meters, in any frame.

    Returns:
        (..., 4) distance from the wrist to the tip divided by the length along the bones, for the
        index to the little finger. It is 1 for a straight finger and about 0.4 in a fist.
    """
    chains = joints[..., _FINGER_CHAINS, :]
    chain_lengths = np.linalg.norm(np.diff(chains, axis=-2), axis=-1).sum(-1)
    tip_distances = np.linalg.norm(chains[..., -1, :] - chains[..., 0, :], axis=-1)
    return tip_distances / (chain_lengths + 1e-9)
