import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from vv_core.geometry import (
    make_axis_rotation,
    make_look_at_rotation,
    make_orthonormal_basis,
    matrices_to_quaternions,
)

VECTORS = st.tuples(*[st.floats(-1, 1, width=32)] * 3).map(np.array)


@given(st.integers(0, 2), st.floats(-7, 7))
def test_make_axis_rotation_matches_scipy(axis, angle):
    expected = Rotation.from_euler("xyz"[axis], angle).as_matrix()
    assert np.allclose(make_axis_rotation(axis, angle), expected)


@given(VECTORS, VECTORS)
def test_basis_is_a_rotation_for_any_vectors_including_parallel_and_zero(x_axis, z_hint):
    for axes in (
        make_orthonormal_basis(x_axis, z_hint),
        make_orthonormal_basis(x_axis, x_axis),
        make_look_at_rotation(x_axis, z_hint),
    ):
        assert np.allclose(axes.T @ axes, np.eye(3), atol=1e-5)
        assert np.linalg.det(axes) == pytest.approx(1, abs=1e-5)


def test_make_look_at_rotation_is_identity_for_optical_frame():
    forward = np.array([0.0, 0, 1])
    up = np.array([0.0, -1, 0])
    assert np.allclose(make_look_at_rotation(forward, up), np.eye(3))


@given(st.integers(0, 10**6))
def test_matrices_to_quaternions_matches_scipy_up_to_sign(seed):
    edge_cases = Rotation.from_rotvec([*np.pi * np.eye(3), [0, 0, 0]])
    for rotations in (edge_cases, Rotation.random(20, seed)):
        quaternions = matrices_to_quaternions(rotations.as_matrix())
        assert np.allclose(np.abs((quaternions * rotations.as_quat()).sum(1)), 1)
