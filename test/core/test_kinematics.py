import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from vv_core.geometry import make_transform
from vv_core.kinematics import (
    FIXED,
    Link,
    add_point_residual,
    apply_bounded_step,
    assemble_normal_equations,
    compute_link_poses,
    make_tree,
)

VARIABLE_COUNT = 5
BASE_POSE = make_transform(Rotation.from_rotvec([0.3, -0.2, 0.5]).as_matrix(), np.ones(3))


def sample_tree(rng, limit=3.0):
    """Return a branching tree with revolute, prismatic, fixed and mimic joints."""
    links = []
    for index, variable in enumerate([*range(VARIABLE_COUNT), FIXED, 1, 3]):
        axis = rng.normal(size=3)
        rotation = Rotation.from_rotvec(rng.normal(size=3)).as_matrix()
        links.append(
            Link(
                parent=int(rng.integers(max(index - 3, -1), index)),
                origin=make_transform(rotation, rng.normal(0, 0.2, 3)),
                axis=axis / np.linalg.norm(axis),
                variable=variable,
                is_prismatic=rng.random() < 0.3,
                multiplier=rng.uniform(0.5, 1.5),
                offset=rng.normal(0, 0.2),
            )
        )
    return links, make_tree(links, np.tile((-limit, limit), (VARIABLE_COUNT, 1)))


def build_normal_equations(tree, values, targets):
    poses = compute_link_poses(tree, BASE_POSE, values)
    systems = np.zeros((len(poses), 6, 7))
    for link, point in enumerate(poses[:, :, 3] + poses[:, :, 0]):
        for direction in np.eye(3):
            residual = (point - targets[link]) @ direction
            add_point_residual(systems, link, tuple(point), tuple(direction), residual, 1.0)
    return assemble_normal_equations(tree, poses, systems)


def compute_points(tree, values):
    poses = compute_link_poses(tree, BASE_POSE, values)
    return poses[:, :, 3] + poses[:, :, 0]


@pytest.mark.parametrize("seed", range(10))
def test_link_poses_equal_products_of_transforms(seed):
    rng = np.random.default_rng(seed)
    links, tree = sample_tree(rng)
    values = rng.normal(size=VARIABLE_COUNT)
    expected = []
    for link in links:
        position = link.multiplier * values[link.variable] + link.offset
        motion = np.multiply(link.axis, 0 if link.variable == FIXED else position)
        if link.is_prismatic:
            joint = make_transform(np.eye(3), motion)
        else:
            joint = make_transform(Rotation.from_rotvec(motion).as_matrix(), np.zeros(3))
        expected.append(
            (expected[link.parent] if link.parent >= 0 else BASE_POSE) @ link.origin @ joint
        )
    assert np.allclose(compute_link_poses(tree, BASE_POSE, values), np.array(expected)[:, :3])


@pytest.mark.parametrize("seed", range(10))
def test_normal_equations_match_numerical_jacobian(seed):
    rng = np.random.default_rng(seed)
    _, tree = sample_tree(rng)
    values, targets = rng.normal(size=VARIABLE_COUNT), rng.normal(size=(8, 3))
    points = compute_points(tree, values)
    steps = 1e-7 * np.eye(VARIABLE_COUNT)
    jacobian = (
        np.array([(compute_points(tree, values + step) - points).ravel() for step in steps]).T
        / 1e-7
    )
    hessian, gradient = build_normal_equations(tree, values, targets)
    assert np.allclose(hessian, jacobian.T @ jacobian, atol=1e-4)
    assert np.allclose(gradient, jacobian.T @ (points - targets).ravel(), atol=1e-4)


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize("limit", [3.0, 0.1])
def test_steps_converge_to_target_or_stay_within_limits(seed, limit):
    rng = np.random.default_rng(seed)
    _, tree = sample_tree(rng, limit)
    expected = rng.uniform(-0.4, 0.4, VARIABLE_COUNT)
    values = np.zeros(VARIABLE_COUNT)
    for _ in range(30):
        hessian, gradient = build_normal_equations(tree, values, compute_points(tree, expected))
        apply_bounded_step(tree, hessian + 1e-6 * np.eye(VARIABLE_COUNT), gradient, values)
        assert np.abs(values).max() <= limit
    if limit > 0.4:
        assert np.allclose(values, expected, atol=1e-4)
