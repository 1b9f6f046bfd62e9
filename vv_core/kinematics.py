"""Forward kinematics and bounded Gauss-Newton steps for any tree of revolute and prismatic joints.

A solver calls `compute_link_poses`, adds its residuals to the normal equations, and then calls
`apply_bounded_step`. All functions are compiled, so that such a loop can itself be a numba kernel.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from vv_core.jit import njit

FIXED = -1  # The variable index of a joint that does not move.
BASE = -1  # The parent index of a link that is attached to the base.


@dataclass(frozen=True)
class Link:
    """A link and the joint that attaches it to its parent, as in URDF.

    Attributes:
        parent: Index of an earlier link, or BASE.
        origin: (4, 4) pose of the joint in the parent's frame, in meters.
        axis: (3,) unit axis of rotation or translation in the joint's frame.
        variable: Index of the variable that moves the joint, or FIXED. Mimic joints share one.
        is_prismatic: True for a translation in meters, False for a rotation in radians.
        multiplier: The joint's position is `multiplier * value + offset`.
        offset: See `multiplier`.
    """

    parent: int
    origin: np.ndarray = field(default_factory=lambda: np.eye(4))
    axis: Sequence[float] = (0.0, 0.0, 1.0)
    variable: int = FIXED
    is_prismatic: bool = False
    multiplier: float = 1.0
    offset: float = 0.0


class KinematicTree(NamedTuple):
    """The fields of L links as arrays, and the limits of their V variables."""

    parents: np.ndarray  # (L,)
    origins: np.ndarray  # (L, 4, 4)
    axes: np.ndarray  # (L, 3)
    variables: np.ndarray  # (L,)
    is_prismatic: np.ndarray  # (L,)
    multipliers: np.ndarray  # (L,)
    offsets: np.ndarray  # (L,)
    lower_limits: np.ndarray  # (V,)
    upper_limits: np.ndarray  # (V,)


def make_tree(links: Sequence[Link], limits: np.ndarray) -> KinematicTree:
    """Pack links, listed parents first, and the (V, 2) lower and upper limits of the variables."""
    return KinematicTree(
        np.array([link.parent for link in links], np.int64),
        np.array([link.origin for link in links], float),
        np.array([link.axis for link in links], float),
        np.array([link.variable for link in links], np.int64),
        np.array([link.is_prismatic for link in links], bool),
        np.array([link.multiplier for link in links], float),
        np.array([link.offset for link in links], float),
        np.array(limits[:, 0], float),
        np.array(limits[:, 1], float),
    )


@njit(cache=True, fastmath=True)
def compute_link_poses(
    tree: KinematicTree, base_pose: np.ndarray, values: np.ndarray
) -> np.ndarray:
    """Return the (L, 3, 4) link poses, given the (4, 4) base pose and the (V,) variables."""
    poses = np.empty((len(tree.parents), 3, 4))
    for link in range(len(tree.parents)):
        parent, variable = tree.parents[link], tree.variables[link]
        position = 0.0
        if variable != FIXED:
            position = tree.multipliers[link] * values[variable] + tree.offsets[link]
        x, y, z = tree.axes[link, 0], tree.axes[link, 1], tree.axes[link, 2]
        sine, cosine = np.sin(position), np.cos(position)
        for row in range(3):
            for column in range(4):
                total = 0.0
                for k in range(4):
                    entry = base_pose[row, k] if parent == BASE else poses[parent, row, k]
                    total += entry * tree.origins[link, k, column]
                poses[link, row, column] = total
            a, b, c = poses[link, row, 0], poses[link, row, 1], poses[link, row, 2]
            along_axis = a * x + b * y + c * z
            if tree.is_prismatic[link]:
                poses[link, row, 3] += position * along_axis
            else:  # Rodrigues' formula, applied to one row.
                along_axis *= 1 - cosine
                poses[link, row, 0] = a * cosine + (b * z - c * y) * sine + x * along_axis
                poses[link, row, 1] = b * cosine + (c * x - a * z) * sine + y * along_axis
                poses[link, row, 2] = c * cosine + (a * y - b * x) * sine + z * along_axis
    return poses


@njit(cache=True, fastmath=True)
def compute_joint_twists(tree: KinematicTree, poses: np.ndarray) -> np.ndarray:
    """Return each joint's (L, 6) spatial twist per unit of its variable: angular, then linear."""
    twists = np.zeros((len(poses), 6))
    for link in range(len(poses)):
        start = 3 if tree.is_prismatic[link] else 0
        for row in range(3):
            for k in range(3):
                twists[link, start + row] += (
                    tree.multipliers[link] * poses[link, row, k] * tree.axes[link, k]
                )
        for row in range(3):
            i, j = (row + 1) % 3, (row + 2) % 3
            twists[link, 3 + row] += (
                poses[link, i, 3] * twists[link, j] - poses[link, j, 3] * twists[link, i]
            )
    return twists


@njit(cache=True, fastmath=True, inline="always")
def add_point_residual(
    link_systems: np.ndarray,
    link: int,
    point: tuple[float, float, float],
    direction: tuple[float, float, float],
    residual: float,
    weight: float,
) -> None:
    """Add the cost `weight * (residual + motion of point along direction) ** 2` to one link.

    Args:
        link_systems: (L, 6, 7) normal equations in each link's twist: the Hessian, then the
            gradient as the last column. Starts at zero and is updated in place.
        link: Index of the link to which the point is attached.
        point: Its position in the world, in meters.
        direction: Unit vector in the world along which the residual is measured.
        residual: Current signed distance from the target, in meters.
        weight: Inverse variance of the residual.
    """
    x, y, z = point
    u, v, w = direction
    jacobian = (y * w - z * v, z * u - x * w, x * v - y * u, u, v, w, residual)
    for row in range(6):
        for column in range(7):
            link_systems[link, row, column] += weight * jacobian[row] * jacobian[column]


@njit(cache=True, fastmath=True)
def assemble_normal_equations(
    tree: KinematicTree, poses: np.ndarray, link_systems: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (V, V) Hessian and (V,) gradient in the variables. Overwrites `link_systems`.

    As in the composite rigid body algorithm, each link's system is added to its parent's, so the
    cost does not depend on the number of residuals.
    """
    twists = compute_joint_twists(tree, poses)
    variable_count = len(tree.lower_limits)
    hessian = np.zeros((variable_count, variable_count))
    gradient = np.zeros(variable_count)
    product = np.empty(7)
    for link in range(len(poses) - 1, -1, -1):
        parent, variable = tree.parents[link], tree.variables[link]
        product[:] = 0
        for row in range(6):
            for column in range(7):
                product[column] += twists[link, row] * link_systems[link, row, column]
                if parent != BASE:
                    link_systems[parent, row, column] += link_systems[link, row, column]
        if variable == FIXED:
            continue
        gradient[variable] += product[6]
        ancestor = link
        while ancestor != BASE:
            other = tree.variables[ancestor]
            if other != FIXED:
                entry = 0.0
                for k in range(6):
                    entry += product[k] * twists[ancestor, k]
                hessian[variable, other] += entry
                if ancestor != link:
                    hessian[other, variable] += entry
            ancestor = tree.parents[ancestor]
    return hessian, gradient


@njit(cache=True)
def apply_bounded_step(
    tree: KinematicTree, hessian: np.ndarray, gradient: np.ndarray, values: np.ndarray
) -> None:
    """Move the (V,) `values` by one Gauss-Newton step, in place and within the limits.

    A variable that is at a limit and is pushed against it stays out of the solve. The caller adds
    damping to the diagonal of `hessian`, which must be positive definite and is overwritten.
    """
    for index in range(len(values)):
        at_lower = values[index] <= tree.lower_limits[index] and gradient[index] > 0
        at_upper = values[index] >= tree.upper_limits[index] and gradient[index] < 0
        if at_lower or at_upper:
            hessian[index, :] = hessian[:, index] = 0
            hessian[index, index] = 1
    step = np.linalg.solve(hessian, gradient)
    for index in range(len(values)):
        value = max(values[index] - step[index], tree.lower_limits[index])
        values[index] = min(value, tree.upper_limits[index])


@njit(cache=True, fastmath=True)
def compute_link_jacobian(
    tree: KinematicTree, twists: np.ndarray, link: int, point: np.ndarray
) -> np.ndarray:
    """Return the (6, V) velocity of a link per unit of each variable: linear, then angular.

    Args:
        tree: The links.
        twists: (L, 6) result of `compute_joint_twists`.
        link: Index of the link.
        point: (3,) position in the world of the point whose linear velocity is returned.
    """
    jacobian = np.zeros((6, len(tree.lower_limits)))
    while link != BASE:
        variable = tree.variables[link]
        if variable != FIXED:
            for row in range(3):
                i, j = (row + 1) % 3, (row + 2) % 3
                rotation_term = twists[link, i] * point[j] - twists[link, j] * point[i]
                jacobian[row, variable] += twists[link, 3 + row] + rotation_term
                jacobian[3 + row, variable] += twists[link, row]
        link = tree.parents[link]
    return jacobian


@njit(cache=True, fastmath=True)
def solve_bounded_step(
    hessian: np.ndarray, gradient: np.ndarray, lower: np.ndarray, upper: np.ndarray
) -> np.ndarray:
    """Return a (V,) Gauss-Newton step between the (V,) bounds `lower` <= 0 and `upper` >= 0.

    `apply_bounded_step` clips one solution, which suits limits that are rarely reached. This
    active-set method solves again whenever a variable reaches a bound, so that the quadratic cost
    also decreases within narrow bounds, such as those of a velocity limit. The (V, V) `hessian`
    must be positive definite.
    """
    count = len(gradient)
    step, direction, factor = np.zeros(count), np.empty(count), np.empty((count, count))
    free = np.empty(count, np.int64)
    free_count = 0
    for i in range(count):
        if (lower[i] if gradient[i] > 0 else upper[i]) != 0:
            free[free_count] = i
            free_count += 1
    while free_count:
        for i in range(free_count):  # Cholesky factorization and forward substitution.
            total = -gradient[free[i]]
            for k in range(count):
                total -= hessian[free[i], k] * step[k]
            for j in range(i + 1):
                entry = hessian[free[i], free[j]]
                for k in range(j):
                    entry -= factor[i, k] * factor[j, k]
                if j < i:
                    factor[i, j] = entry / factor[j, j]
                    total -= factor[i, j] * direction[j]
                else:
                    factor[i, i] = np.sqrt(max(entry, 1e-18))
            direction[i] = total / factor[i, i]
        fraction, blocking = 1.0, -1
        for i in range(free_count - 1, -1, -1):  # Back substitution and the ratio test.
            for k in range(i + 1, free_count):
                direction[i] -= factor[k, i] * direction[k]
            direction[i] /= factor[i, i]
            margin = (upper[free[i]] if direction[i] > 0 else lower[free[i]]) - step[free[i]]
            if abs(margin) < fraction * abs(direction[i]):
                fraction, blocking = abs(margin / direction[i]), i
        for i in range(free_count):
            step[free[i]] += fraction * direction[i]
        if blocking < 0:
            break
        variable = free[blocking]
        step[variable] = upper[variable] if direction[blocking] > 0 else lower[variable]
        free_count -= 1
        free[blocking] = free[free_count]
    return step
