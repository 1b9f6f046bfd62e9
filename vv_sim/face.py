"""The morphable face model and the face frame.

The face frame has its origin between the eyes, x out of the face, y to the person's left and z up.
"""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from vv_core.geometry import compute_nearest_rotation
from vv_sim import rig

FACE_FILE = Path(__file__).parent / "data" / "faces.npz"
QUANTIZATION_STEP = 2e-5  # Meters per stored integer unit.
# Each expression is the sum of the facial actions whose names start with its pattern.
EXPRESSION_PATTERNS = (
    "jawOpen", "mouthSmile|cheekSquint", "eyeBlink", "brow(Inner|Outer)Up", "browDown|noseSneer",
    "cheekPuff", "mouthPucker", "mouthFunnel", "mouthFrown|mouthStretch", "jawLeft|mouthLeft",
    "jawRight|mouthRight", "mouthUpperUp|mouthLowerDown",
)  # fmt: skip
JAW_OPEN = EXPRESSION_PATTERNS.index("jawOpen")
REST_AXES = np.array([[0.0, 1, 0], [-1, 0, 0], [0, 0, 1]])  # The face frame in the world, at rest.


@dataclass(frozen=True)
class FaceModel:
    """A linear model of the head's and neck's vertices, in meters."""

    head_indices: np.ndarray  # (H,) indices into the rig's vertices.
    mean_head: np.ndarray  # (H, 3) in the face frame.
    shape_modes: np.ndarray  # (M, H, 3) world-frame displacements of one standard deviation.
    expressions: np.ndarray  # (E, H, 3) world-frame displacements at full strength.
    landmark_indices: np.ndarray  # (S,) evenly spaced rig vertices from brow to chin.
    mean_landmarks: np.ndarray  # (S, 3) in the face frame.


@dataclass(frozen=True)
class FaceFrame:
    """The similarity transform from the mean face's frame to a body's frame."""

    origin: np.ndarray  # (3,) in meters.
    axes: np.ndarray  # (3, 3), as columns.
    scale: float  # 1 for the mean face.


@cache
def load_faces() -> FaceModel:
    """Load the face model that `python -m vv_sim.bake` wrote."""
    with np.load(FACE_FILE) as data:
        mean_vertices = (rig.load_rig().vertices.mean(0) - data["origin"]) @ REST_AXES
        head_indices = data["head"].astype(int)
        landmark_indices = data["skin"].astype(int)  # The stored key of the landmarks.
        return FaceModel(
            head_indices=head_indices,
            mean_head=mean_vertices[head_indices].astype(np.float32),
            shape_modes=data["shapes"] * np.float32(QUANTIZATION_STEP),
            expressions=data["expressions"] * np.float32(QUANTIZATION_STEP),
            landmark_indices=landmark_indices,
            mean_landmarks=mean_vertices[landmark_indices],
        )


def fit_face_frame(vertices: np.ndarray) -> FaceFrame:
    """Align the mean face to a body by Procrustes analysis, so that only shape defines the frame.

    Args:
        vertices: (V, 3) vertices of a body with the rig's topology, in meters.

    Returns:
        The face frame, expressed in the frame of `vertices`.
    """
    model = load_faces()
    landmarks = vertices[model.landmark_indices].astype(float)
    centroid = landmarks.mean(0)
    mean_centroid = model.mean_landmarks.mean(0)
    target = landmarks - centroid
    source = model.mean_landmarks - mean_centroid
    axes = compute_nearest_rotation(target.T @ source)
    scale = float(np.linalg.norm(target) / np.linalg.norm(source))
    return FaceFrame(centroid - scale * axes @ mean_centroid, axes, scale)
