"""Bake the rig and the face model from the `anny` body model: `python -m vv_sim.bake`."""

import re

import anny
import numpy as np
import torch

from vv_core.camera import Camera
from vv_core.geometry import make_look_at_rotation
from vv_sim import face, rig
from vv_sim.mesh import Mesh, render_depth

BODY_COUNT = 48
TRUNK_BONES = ["root", "spine04", "spine02", "neck01", "head"]
LIMB_BONES = [
    "upperleg01", "lowerleg01", "foot", "clavicle", "upperarm01", "lowerarm01", "lowerarm02",
]  # fmt: skip
FINGER_BONES = [f"finger{finger}-{link}" for finger in range(1, 6) for link in range(1, 5)]
BONE_NAMES = TRUNK_BONES + [
    f"{name}.{side}" for side in "RL" for name in [*LIMB_BONES, "wrist", *FINGER_BONES]
]
# In palm lengths. MakeHuman bends the fingers near their webs; the anatomical knuckle is nearer
# the wrist.
KNUCKLE_SHIFT = 0.07
FACIAL_FEATURE_PATTERN = (
    "cheek|chin|ear-|eye|forehead|head-(fat|back|age|scale)|mouth|nose|neck-double"
)
FACE_SAMPLE_COUNT = 300  # Random faces from which the shape modes are estimated.
SHAPE_MODE_COUNT = 48
FACIAL_ACTION_COUNT = 52


def sample_bodies(model: anny.Anny, rng: np.random.Generator) -> dict[str, torch.Tensor]:
    """Return the model's output for BODY_COUNT symmetric bodies, from teenage to old age."""
    ranges = {"age": (0.45, 1.0), "height": (0.25, 0.7)}
    phenotypes = {
        name: torch.tensor(rng.uniform(*ranges.get(name, (0.02, 0.98)), BODY_COUNT)).float()
        for name in model.phenotype_labels
    }
    stds = {}
    for name in model.local_change_labels:
        if re.search("fingers|wrist", name):
            stds[name] = 0.45
        else:
            stds[name] = 0.0 if "trans" in name else 0.22
    local_changes = _sample_symmetric_changes(stds, BODY_COUNT, rng)
    return model(phenotype_kwargs=phenotypes, local_changes_kwargs=local_changes)


def _sample_symmetric_changes(
    stds: dict[str, float], count: int, rng: np.random.Generator
) -> dict[str, torch.Tensor]:
    """Sample `count` values of each local change, equal for its left and right variants."""
    values_by_feature: dict[str, np.ndarray] = {}
    local_changes = {}
    for name, std in stds.items():
        feature = re.sub("^[lr]-", "", name)
        values = values_by_feature.setdefault(feature, rng.normal(0, std, count))
        local_changes[name] = torch.tensor(values.clip(-1, 1)).float()
    return local_changes


def merge_skin_weights(model: anny.Anny) -> np.ndarray:
    """Return (V, B) skin weights, merging each dropped bone into its nearest kept ancestor."""
    kept_indices: list[int] = []
    for name, parent in zip(model.bone_labels, model.bone_parents, strict=True):
        kept_indices.append(BONE_NAMES.index(name) if name in BONE_NAMES else kept_indices[parent])
    bones = np.array(kept_indices)[model.vertex_bone_indices.numpy()]
    weights = np.zeros((len(bones), len(BONE_NAMES)), np.float32)
    np.add.at(weights, (np.arange(len(bones))[:, None], bones), model.vertex_bone_weights.numpy())
    return weights


def compute_face_modes(model: anny.Anny, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Return the (M, V, 3) principal shape modes and the (E, V, 3) expressions, in meters."""

    def compute_vertices(**changes: dict[str, torch.Tensor]) -> np.ndarray:
        return model(**changes)["rest_vertices"].numpy()

    stds = {
        name: 0.22 if re.search("trans|head-scale", name) else 0.45
        for name in model.local_change_labels
        if re.search(FACIAL_FEATURE_PATTERN, name) and not re.search("(mouth|nose)-trans-out", name)
    }
    features = _sample_symmetric_changes(stds, FACE_SAMPLE_COUNT, rng)
    shapes = compute_vertices(local_changes_kwargs=features)

    actions = dict(zip(model.facial_action_labels, torch.eye(FACIAL_ACTION_COUNT), strict=True))
    displacements = compute_vertices(facial_actions=actions) - compute_vertices()
    displacement_by_action = dict(zip(actions, displacements, strict=True))
    expressions = [
        sum(shift for name, shift in displacement_by_action.items() if re.match(pattern, name))
        for pattern in face.EXPRESSION_PATTERNS
    ]

    centered_shapes = (shapes - shapes.mean(0)).reshape(FACE_SAMPLE_COUNT, -1)
    _, singular_values, modes = np.linalg.svd(centered_shapes, full_matrices=False)
    modes = (singular_values[:, None] * modes)[:SHAPE_MODE_COUNT] / np.sqrt(FACE_SAMPLE_COUNT)
    return modes.reshape(SHAPE_MODE_COUNT, -1, 3), np.array(expressions)


def select_landmarks(
    vertices: np.ndarray, faces: np.ndarray, eye_center: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Select the face's origin and the vertices that define its frame.

    Args:
        vertices: (V, 3) mean body in the world frame, in meters.
        faces: (F, 3) vertex indices.
        eye_center: (3,) midpoint of the eyeballs, in meters.

    Returns:
        The (3,) top of the nose, and (S,) indices of evenly spaced vertices from brow to chin.
    """
    camera = Camera.from_focal_length(400, 400, 2000)
    camera_axes = make_look_at_rotation(np.eye(3)[1], np.eye(3)[2])
    camera_position = eye_center - (0, 1.5, 0)
    mesh = Mesh(vertices, faces, np.zeros(len(vertices), np.uint8))
    depth, _ = render_depth([mesh], camera, camera_axes, camera_position)
    camera_points = (vertices - camera_position) @ camera_axes
    u, v = camera.project(camera_points).round().clip(0, 399).astype(int).T
    x, y, z = (vertices - eye_center).T
    is_visible = np.abs(depth[v, u] - camera_points[:, 2]) < 0.004
    is_facial = is_visible & (y < 0.045) & (z > -0.11) & (z < 0.055)

    left_indices = np.flatnonzero(is_facial & (x > 0.001))
    _, first_in_voxel = np.unique(vertices[left_indices] // 0.009, axis=0, return_index=True)
    left_indices = left_indices[first_in_voxel]
    mirrored_points = vertices[left_indices] * rig.MIRROR
    right_indices = np.linalg.norm(vertices - mirrored_points[:, None], axis=2).argmin(1)
    midline_indices = np.flatnonzero(is_facial & (np.abs(x) < 0.001))
    origin = vertices[midline_indices[np.abs(z[midline_indices] - 0.004).argmin()]]
    return origin, np.r_[left_indices, right_indices]


def compute_joints(
    model: anny.Anny, vertices: np.ndarray, bone_heads: np.ndarray, weights: np.ndarray
) -> np.ndarray:
    """Compute the rig's joints for every body.

    Args:
        model: The body model, which names the bones of `bone_heads`.
        vertices: (BODY_COUNT, V, 3) rest vertices, in meters.
        bone_heads: (BODY_COUNT, model bones, 3) rest positions, in meters.
        weights: (V, B) skin weights from `merge_skin_weights`.

    Returns:
        (BODY_COUNT, B, 3) joints in the world frame, in meters.
    """
    mean_vertices = vertices.mean(0)
    joints = np.zeros((BODY_COUNT, len(BONE_NAMES), 3))
    for bone, name in enumerate(BONE_NAMES):
        if name in model.bone_labels:
            joints[:, bone] = bone_heads[:, model.bone_labels.index(name)]
        else:  # A fingertip: the far end of the last bone's skin.
            indices = np.flatnonzero(weights[:, bone - 1] > 0.5)
            distances = np.linalg.norm(mean_vertices[indices] - joints[:, bone - 1].mean(0), axis=1)
            joints[:, bone] = vertices[:, indices[np.argsort(distances)[-12:]]].mean(1)
    for side in (rig.RIGHT, rig.LEFT):
        hand_joints = joints[:, rig.get_hand_bones(side)]
        hand_joints[:, 5::4] += KNUCKLE_SHIFT * (hand_joints[:, :1] - hand_joints[:, 9:10])
    return joints


def main() -> None:
    """Write RIG_FILE and FACE_FILE."""
    model = anny.Anny(
        local_changes="default", facial_actions="all", phenotypes="all", topology="notoes"
    ).float()
    bodies = sample_bodies(model, np.random.default_rng(0))
    vertices = bodies["rest_vertices"].numpy()
    bone_heads = bodies["rest_bone_heads"].numpy()
    mean_vertices = vertices.mean(0)
    weights = merge_skin_weights(model)
    top_bones = np.argsort(-weights, axis=1)[:, : rig.BONES_PER_VERTEX]
    top_weights = np.take_along_axis(weights, top_bones, axis=1)
    np.savez_compressed(
        rig.RIG_FILE,
        mean=np.round(mean_vertices * rig.UNITS_PER_METER).astype(np.int16),
        offsets=np.round((vertices - mean_vertices) * rig.UNITS_PER_METER).astype(np.int16),
        joints=compute_joints(model, vertices, bone_heads, weights),
        faces=model.faces.numpy().astype(np.uint16),
        bones=top_bones.astype(np.uint8),
        weights=top_weights / top_weights.sum(1, keepdims=True),
    )

    eye_bones = [model.bone_labels.index(f"eye.{side}") for side in "RL"]
    eye_center = bone_heads[:, eye_bones].mean((0, 1))
    faces = model.faces.numpy().astype(np.int32)
    origin, landmark_indices = select_landmarks(mean_vertices, faces, eye_center)
    head_indices = np.flatnonzero(weights[:, [rig.NECK, rig.HEAD]].sum(1) > 0.3)
    shapes, expressions = compute_face_modes(model, np.random.default_rng(1))
    np.savez_compressed(
        face.FACE_FILE,
        head=head_indices.astype(np.uint16),
        skin=landmark_indices.astype(np.uint16),
        origin=origin,
        shapes=np.round(shapes[:, head_indices] / face.QUANTIZATION_STEP).astype(np.int16),
        expressions=np.round(expressions[:, head_indices] / face.QUANTIZATION_STEP).astype(
            np.int16
        ),
    )


if __name__ == "__main__":
    main()
