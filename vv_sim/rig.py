"""The rigged body: its skeleton, its baked shapes and linear blend skinning.

The world frame is in meters with z up. At rest a person faces -y, with the right hand towards -x.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from vv_core.jit import njit

RIG_FILE = Path(__file__).parent / "data" / "rig.npz"
UNITS_PER_METER = 1e4  # Of the integer vertices in RIG_FILE.
HELD_OUT_BODY_COUNT = 8  # The last bodies are excluded from training.
BONES_PER_VERTEX = 4

PELVIS = 0
WAIST = 1
CHEST = 2
NECK = 3
HEAD = 4
TRUNK_BONE_COUNT = 5

# The bones of one side, as offsets from its SIDE_START. The 21 hand joints start at WRIST.
THIGH = 0
SHIN = 1
FOOT = 2
CLAVICLE = 3
UPPER_ARM = 4
FOREARM = 5
FOREARM_TWIST = 6
WRIST = 7
SIDE_BONE_COUNT = WRIST + 21

RIGHT = 0
LEFT = 1
SIDE_START = (TRUNK_BONE_COUNT, TRUNK_BONE_COUNT + SIDE_BONE_COUNT)
MIRROR = np.array([-1.0, 1.0, 1.0])  # Reflects a point from one side to the other.


def _build_parent_indices() -> np.ndarray:
    """Return the (B,) index of each bone's parent; -1 for the root."""
    parents = [-1, PELVIS, WAIST, CHEST, NECK]
    for start in SIDE_START:
        side_parents = np.arange(SIDE_BONE_COUNT) + start - 1
        side_parents[THIGH] = PELVIS
        side_parents[CLAVICLE] = CHEST
        side_parents[WRIST + 1 :: 4] = start + WRIST
        parents += side_parents.tolist()
    return np.array(parents)


PARENTS = _build_parent_indices()


def get_hand_bones(side: int) -> slice:
    """Return the slice of all bones that holds the 21 joints of the RIGHT or LEFT hand."""
    return slice(SIDE_START[side] + WRIST, SIDE_START[side] + SIDE_BONE_COUNT)


@dataclass(frozen=True)
class Rig:
    """Bilaterally symmetric bodies that share one mesh topology, at rest in the world frame."""

    vertices: np.ndarray  # (body count, V, 3)
    joints: np.ndarray  # (body count, B, 3)
    normals: np.ndarray  # (V, 3) of the mean body.
    faces: np.ndarray  # (F, 3) vertex indices.
    bones: np.ndarray  # (V, 4) bone indices, by descending weight.
    weights: np.ndarray  # (V, 4) skin weights.


@cache
def load_rig() -> Rig:
    """Load the rig that `python -m vv_sim.bake` wrote."""
    with np.load(RIG_FILE) as data:
        quantized_vertices = data["mean"] + data["offsets"].astype(np.int32)
        vertices = (quantized_vertices * (1 / UNITS_PER_METER)).astype(np.float32)
        faces = data["faces"].astype(np.int32)
        mean_vertices = vertices.mean(0)
        a, b, c = mean_vertices[faces.T]
        normals = np.zeros_like(mean_vertices)
        np.add.at(normals, faces, np.cross(b - a, c - a)[:, None])
        normals /= np.linalg.norm(normals, axis=1, keepdims=True) + 1e-12
        return Rig(vertices, data["joints"], normals, faces, data["bones"], data["weights"])


@njit(cache=True)
def compute_joint_positions(
    rest_joints: np.ndarray, rotations: np.ndarray, parents: np.ndarray
) -> np.ndarray:
    """Compute the forward kinematics of the skeleton.

    Args:
        rest_joints: (B, 3) joints at rest, in meters.
        rotations: (B, 3, 3) rotation of each bone from rest, in the world frame.
        parents: (B,) parent indices; each parent precedes its children.

    Returns:
        (B, 3) joints in the world frame.
    """
    joints = rest_joints.copy()
    for bone in range(1, len(rest_joints)):
        parent = parents[bone]
        for i in range(3):
            joints[bone, i] = joints[parent, i]
            for k in range(3):
                offset = rest_joints[bone, k] - rest_joints[parent, k]
                joints[bone, i] += rotations[parent, i, k] * offset
    return joints


@njit(cache=True, fastmath=True)
def skin_vertices(
    vertices: np.ndarray, bones: np.ndarray, weights: np.ndarray, transforms: np.ndarray
) -> np.ndarray:
    """Apply linear blend skinning.

    Args:
        vertices: (V, 3) vertices at rest, in meters.
        bones: (V, 4) bone indices, by descending weight.
        weights: (V, 4) skin weights.
        transforms: (B, 3, 4) affine transform of each bone from rest.

    Returns:
        (V, 3) posed vertices.
    """
    skinned = np.zeros_like(vertices)
    for vertex in range(len(vertices)):
        x, y, z = vertices[vertex, 0], vertices[vertex, 1], vertices[vertex, 2]
        for k in range(BONES_PER_VERTEX):
            weight = weights[vertex, k]
            bone = bones[vertex, k]
            if weight == 0:
                break
            for i in range(3):
                rotated = (
                    transforms[bone, i, 0] * x
                    + transforms[bone, i, 1] * y
                    + transforms[bone, i, 2] * z
                )
                skinned[vertex, i] += weight * (rotated + transforms[bone, i, 3])
    return skinned
