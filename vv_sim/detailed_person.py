"""A person with a detailed head: individual features, an expression, hair and headwear."""

from functools import cache

import numpy as np

from vv_sim import face, headwear, rig
from vv_sim.mesh import Mesh, Part, sample_smooth_field
from vv_sim.person import Person
from vv_sim.sampling import keep_or_zero

FIELD_COUNT = 96
MIN_HEAD_WEIGHT = 0.15  # Skin weight of the head bone for worn items; the rest is the chest's.


@cache
def _get_noise_fields() -> tuple[np.ndarray, np.ndarray]:
    """Return coarse and fine (FIELD_COUNT, H) random fields over the head's vertices."""
    vertices = face.load_faces().mean_head
    rng = np.random.default_rng(0)
    coarse_fields = sample_smooth_field(vertices, FIELD_COUNT, (6, 25), rng)
    fine_fields = sample_smooth_field(vertices, FIELD_COUNT, (25, 110), rng)
    return coarse_fields, fine_fields


def _apply_ramp(values: np.ndarray, width: float) -> np.ndarray:
    """Map `values` linearly from [0, width] to [0, 1], saturating outside."""
    return (values / width).clip(0, 1)


class DetailedPerson(Person):
    """A `Person` for training and evaluating head pose."""

    def __init__(self, rng: np.random.Generator, *, held_out: bool = False) -> None:
        """Sample the body as `Person` does, then the head."""
        super().__init__(rng, held_out=held_out)
        model = face.load_faces()
        indices = model.head_indices
        coefficients = rng.normal(0, rng.uniform(0.5, 1.2), len(model.shape_modes))
        coefficients = coefficients.astype(np.float32)
        self._skin_vertices[indices] += np.tensordot(coefficients, model.shape_modes, 1)
        # Real faces are asymmetric and lie outside the model's subspace.
        coarse_fields, _ = _get_noise_fields()
        asymmetry = coarse_fields[rng.integers(FIELD_COUNT, size=3)].T * rng.uniform(0, 0.005)
        self._skin_vertices[indices] += asymmetry * _apply_ramp(model.mean_head[:, 2:] + 0.16, 0.05)

        expression_count = len(model.expressions)
        strengths = rng.random(expression_count).astype(np.float32)
        strengths[rng.random(expression_count) >= 0.15] = 0
        strengths[face.JAW_OPEN] *= 0.7
        thickness, typical_thickness = self._sample_hair(rng)
        hair_offsets = self._rig.normals[indices] * thickness[:, None]
        self._vertices[indices] = self._skin_vertices[indices] + hair_offsets
        self._vertices[indices] += np.tensordot(strengths, model.expressions, 1)
        self._attach_meshes(
            headwear.generate_headwear(typical_thickness, rng), headwear.generate_collar(rng)
        )

    def _sample_scale(self, rng: np.random.Generator) -> float:
        """Return the body scale that gives the face a random, realistic size."""
        face_scale = float(np.clip(rng.normal(0.98, 0.055), 0.82, 1.14))
        return face_scale / face.fit_face_frame(self._skin_vertices).scale

    def _sample_hair(self, rng: np.random.Generator) -> tuple[np.ndarray, float]:
        """Label dark hair and eyes; return the hair's (H,) and typical thickness, in meters."""
        model = face.load_faces()
        x, y, z = model.mean_head.T
        coarse_fields, fine_fields = _get_noise_fields()
        hairline_noise, volume_noise, dark_noise = coarse_fields[rng.integers(FIELD_COUNT, size=3)]
        tuft_noise, dropout_noise = fine_fields[rng.integers(FIELD_COUNT, size=2)]

        hairline_heights = rng.uniform((-0.11, -0.06, -0.04, 0.025), (-0.06, 0.01, 0.04, 0.09))
        hairline = np.interp(x, (-0.16, -0.11, -0.06, -0.025), hairline_heights)
        hairline_distance = z - hairline + 0.025 * hairline_noise + rng.normal(0, 0.15) * y
        scalp_weight = _apply_ramp(hairline_distance, rng.uniform(0.01, 0.04))
        typical_thickness = keep_or_zero(rng.uniform(0.002, 0.02), 0.92, rng)  # 0 is bald.
        if rng.random() < 0.12:
            typical_thickness *= 2
        top_thickness = rng.exponential(0.004) * _apply_ramp(z - 0.05, 0.04)
        if typical_thickness == 0:
            top_thickness[:] = 0
        variation = (1 + volume_noise + rng.uniform(0.2, 1.3) * tuft_noise).clip(0)
        thickness = scalp_weight * (typical_thickness + top_thickness) * variation

        jaw_weight = (
            _apply_ramp(-0.055 - z, 0.03)
            * _apply_ramp(z + 0.145, 0.02)
            * _apply_ramp(x + 0.09, 0.03)
        )
        beard_weight = jaw_weight if rng.random() < 0.2 else np.zeros_like(jaw_weight)
        thickness += beard_weight * rng.uniform(0.002, 0.016) * (1 + 0.7 * tuft_noise)

        parts = np.where(self._rig.bones[model.head_indices, 0] == rig.HEAD, Part.HEAD, Part.BODY)
        is_hair = scalp_weight + 0.6 * beard_weight > 0.5
        parts[is_hair & (dark_noise + dropout_noise > rng.uniform(-1.1, 2.2))] = Part.DARK
        if rng.random() < 0.3:  # Wet eyes and eyelashes return little depth.
            eye_distance = np.hypot(np.abs(y) - 0.032, z + 0.004) + 0.008 * dropout_noise
            parts[eye_distance < np.where(x > -0.05, 0.01, 0.0)] = Part.DARK
        self._parts[model.head_indices] = parts
        return thickness, typical_thickness

    def _attach_meshes(self, head_meshes: list[Mesh], chest_meshes: list[Mesh]) -> None:
        """Append face-frame meshes to the body. Below the jaw, they follow the chest more."""
        face_frame = self.face_frame
        vertices = [self._vertices]
        faces = [self._rig.faces]
        parts = [self._parts]
        for mesh in head_meshes + chest_meshes:
            faces.append(mesh.faces + np.int32(sum(map(len, vertices))))
            world_mesh = mesh.transform(face_frame.axes * face_frame.scale, face_frame.origin)
            vertices.append(world_mesh.vertices)
            parts.append(mesh.parts)
        self._vertices = np.concatenate(vertices)
        self._faces = np.concatenate(faces)
        self._parts = np.concatenate(parts)

        mesh_weights = [np.zeros(0)]
        for mesh in head_meshes:
            ramp = _apply_ramp(mesh.vertices[:, 2] + 0.22, 0.16)
            mesh_weights.append(MIN_HEAD_WEIGHT + (1 - MIN_HEAD_WEIGHT) * ramp)
        for mesh in chest_meshes:
            mesh_weights.append(np.full(len(mesh.vertices), MIN_HEAD_WEIGHT, np.float32))
        head_weights = np.concatenate(mesh_weights)
        bones = np.tile(np.array([rig.HEAD, rig.CHEST, 0, 0], np.uint8), (len(head_weights), 1))
        weights = np.c_[head_weights, 1 - head_weights, np.zeros((len(head_weights), 2))]
        self._bones = np.concatenate([self._rig.bones, bones])
        self._weights = np.concatenate([self._rig.weights, weights], dtype=np.float32)
