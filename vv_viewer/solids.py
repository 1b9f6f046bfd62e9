"""Solid models of a hand and of a face."""

from functools import cache

import numpy as np
import trimesh
from scipy.spatial.distance import cdist

from head_pose.head import Head
from vv_hand_pose.skeleton import (
    BONES,
    INDEX_MCP,
    LITTLE_MCP,
    MIDDLE_MCP,
    RING_MCP,
    THUMB_CMC,
    WRIST,
    Hand,
)
from vv_sim import rig
from vv_sim.face import load_faces

# Meters, at each joint of a hand whose wrist is REFERENCE_PALM_LENGTH from its middle knuckle.
JOINT_RADII = 0.001 * np.array(
    [19, 16, 12, 10, 8.5, *[11.5, 9.5, 8.3, 7.3] * 3, 10.5, 8.5, 7.5, 6.6]
)
REFERENCE_PALM_LENGTH = 0.095  # Meters.
SKIN_CLEARANCE = 0.02  # Meters. Measured points this near to the model would hide it.
# Each part is the convex hull of the spheres at these joints.
HAND_PARTS = [
    [WRIST, THUMB_CMC, INDEX_MCP, MIDDLE_MCP, RING_MCP, LITTLE_MCP],
    *([parent, child] for parent, child in BONES if parent != WRIST),
]
_SPHERE = trimesh.creation.icosphere(2)
_DIRECTIONS = np.array(_SPHERE.vertices)
HAND_FACES = np.concatenate(
    [_SPHERE.faces + index * len(_DIRECTIONS) for index in range(len(HAND_PARTS))]
).astype(np.uint32)
MIN_FACE_HEIGHT = -0.135  # Meters above the eyes. The neck is lower.
# The ellipsoid of the points that would hide the head model, in meters in the face frame.
HEAD_CENTER = np.array([-0.05, 0, 0.0], np.float32)
HEAD_RADII = np.array([0.135, 0.125, 0.16], np.float32)


def compute_hand_vertices(hand: Hand) -> np.ndarray:
    """Return the (V, 3) vertices of HAND_FACES, in the frame of the hand's joints."""
    palm_length = np.linalg.norm(hand.joints[MIDDLE_MCP] - hand.joints[WRIST])
    all_radii = JOINT_RADII * palm_length / REFERENCE_PALM_LENGTH
    vertices = []
    for joint_indices in HAND_PARTS:
        centers, radii = hand.joints[joint_indices], all_radii[joint_indices]
        # A sphere's vertex moves to the hull's support point in its direction.
        directions = _DIRECTIONS @ hand.orientations[joint_indices[0]].T
        support = (directions @ centers.T + radii).argmax(1)
        vertices.append(centers[support] + radii[support, None] * directions)
    return np.concatenate(vertices).astype(np.float32)


def find_hand_points(hand: Hand, points: np.ndarray) -> np.ndarray:
    """Return a mask of the (N, 3) points within SKIN_CLEARANCE of the hand's model."""
    samples = np.c_[hand.joints, JOINT_RADII]
    samples = np.concatenate([samples, samples[np.array(BONES)].mean(1)]).astype(np.float32)
    centers, reaches = samples[:, :3], samples[:, 3] + SKIN_CLEARANCE
    lower, upper = centers.min(0) - reaches.max(), centers.max(0) + reaches.max()
    mask = np.logical_and.reduce(
        [
            (low < values) & (values < high)
            for low, values, high in zip(lower, points.T, upper, strict=True)
        ]
    )
    mask[mask] = (cdist(points[mask], centers) < reaches).any(1)
    return mask


def find_head_points(head: Head, points: np.ndarray) -> np.ndarray:
    """Return a mask of the (N, 3) points in the ellipsoid around the head's model."""
    center = head.position + head.rotation @ HEAD_CENTER
    scaled = (points - center.astype(np.float32)) @ (head.rotation / HEAD_RADII).astype(np.float32)
    return np.einsum("ij,ij->i", scaled, scaled) < 1


@cache
def load_head_mesh() -> tuple[np.ndarray, np.ndarray]:
    """Return the simulator's mean head as (V, 3) vertices in the face frame and (F, 3) faces."""
    model = load_faces()
    body = rig.load_rig()
    head_index = np.full(body.vertices.shape[1], -1)
    (kept_indices,) = np.nonzero(model.mean_head[:, 2] > MIN_FACE_HEIGHT)
    head_index[model.head_indices[kept_indices]] = kept_indices
    faces = head_index[body.faces]
    return model.mean_head, faces[(faces >= 0).all(1)]
