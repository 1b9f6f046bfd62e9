import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from vv_sim import face, rig
from vv_sim.gathering import generate_head_scenes

random_generators = st.integers(0, 10**6).map(np.random.default_rng)


@given(random_generators)
def test_fit_face_frame_is_equivariant_to_similarity_transforms(rng):
    vertices = rig.load_rig().vertices.mean(0)
    rotation = Rotation.random(None, rng).as_matrix()
    rest_frame = face.fit_face_frame(vertices)
    moved_frame = face.fit_face_frame(1.1 * vertices @ rotation.T + 2)
    assert np.allclose(rest_frame.axes, face.REST_AXES, atol=1e-5)
    assert np.allclose(moved_frame.axes, rotation @ rest_frame.axes, atol=1e-5)
    assert np.allclose(moved_frame.origin, 1.1 * rotation @ rest_frame.origin + 2, atol=1e-5)


@given(random_generators, st.integers(1, 4))
def test_generate_head_scenes_aligns_each_face_frame_with_its_mesh(rng, person_count):
    scene = next(generate_head_scenes(rng, person_count=person_count))
    origins, axes = scene.get_face_poses()
    assert len(origins) == len(axes) == person_count
    for person in (scene.person, *scene.other_people):
        local_vertices = (person.mesh.vertices - person.face_origin) @ person.face_axes
        assert np.isfinite(local_vertices).all()
        distances, _ = KDTree(local_vertices).query(face.load_faces().mean_landmarks)
        assert np.median(distances) < 0.012
