"""Random hand proportions, because the rig's bodies all have nearly the same ones."""

import numpy as np

from vv_core.geometry import compute_norm, compute_palm_axes
from vv_sim import rig
from vv_sim.hand import MIDDLE_KNUCKLE, THUMB_BASE_JOINT, WRIST_JOINT

# The rig bends the thumb in the middle of its first bone. This is the offset from there to the
# trapezium, in palm lengths in the hand frame.
THUMB_PIVOT_OFFSET = np.array([-0.11, -0.01, -0.09])
_PALM_SCALE_STD = np.array([0.035, 0.05, 0.08])  # Length, width and thickness.
_BASE_OFFSET_STD = np.array([[0.04, 0.025, 0.035], *[[0.015, 0.008, 0.015]] * 4])  # Palm lengths.
_ARCH_PROFILE = np.array([-0.5, -0.3, 0, -0.4, -1])  # Relative z of finger bases in a cupped palm.


def randomize_hand_shape(
    rest_joints: np.ndarray, vertices: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Give a body new palm and finger proportions, equal on both sides.

    Args:
        rest_joints: (B, 3) joints of the whole body in the world frame, in meters.
        vertices: (V, 3) float32 vertices of the body, in the same frame.
        rng: Source of randomness.

    Returns:
        The new (B, 3) joints and (V, 3) vertices.
    """
    old_joints = rest_joints[rig.get_hand_bones(rig.RIGHT)]
    wrist = old_joints[WRIST_JOINT]
    axes = compute_palm_axes(old_joints)
    palm_length = compute_norm(old_joints[MIDDLE_KNUCKLE] - wrist)

    linear = np.empty((21, 3, 3))
    linear[WRIST_JOINT] = axes * rng.normal(1, _PALM_SCALE_STD) @ axes.T
    base_offsets = rng.normal(0, _BASE_OFFSET_STD)
    base_offsets[:, 2] += _ARCH_PROFILE * rng.normal(0.015, 0.04)
    new_joints = old_joints.copy()
    new_joints[1::4] = (
        wrist
        + (old_joints[1::4] - wrist) @ linear[WRIST_JOINT].T
        + palm_length * base_offsets @ axes.T
    )

    bone_vectors = np.diff(old_joints[1:].reshape(5, 4, 3), axis=1)
    # One factor for the hand, one per finger and one per bone.
    length_scales = (
        rng.normal(1, 0.035) * rng.normal(1, 0.025, (5, 1)) * rng.normal(1, 0.03, (5, 3))
    )
    thickness_scale = rng.normal(1, 0.07)
    for finger, bone in np.ndindex(5, 3):
        joint = 1 + 4 * finger + bone
        vector = bone_vectors[finger, bone]
        length_scale = length_scales[finger, bone]
        axial_projection = np.outer(vector, vector) / (vector @ vector)
        linear[joint : joint + 2] = (
            thickness_scale * np.eye(3) + (length_scale - thickness_scale) * axial_projection
        )
        new_joints[joint + 1] = new_joints[joint] + length_scale * vector
    translations = new_joints[..., None] - linear @ old_joints[..., None]
    hand_transforms = np.concatenate([linear, translations], 2)
    new_joints[THUMB_BASE_JOINT] += palm_length * axes @ THUMB_PIVOT_OFFSET

    transforms = np.tile(np.eye(3, 4, dtype=np.float32), (len(rest_joints), 1, 1))
    rest_joints = rest_joints.copy()
    for side, mirror in ((rig.RIGHT, np.ones(3)), (rig.LEFT, rig.MIRROR)):
        transforms[rig.get_hand_bones(side)] = hand_transforms * np.outer(mirror, (*mirror, 1))
        rest_joints[rig.get_hand_bones(side)] = new_joints * mirror
    body = rig.load_rig()
    return rest_joints, rig.skin_vertices(vertices, body.bones, body.weights, transforms)
