"""Find the finger joint positions that best reproduce a human hand's fingertips.

The cost is a sum of squared residuals in meters of the human hand. Its terms are the position of
each tip, the vector from the thumb to each other tip, the thumb-to-index distance, the direction
of each last segment, the separation of each pair of tips, and the joint motion.
"""

from typing import NamedTuple

import numpy as np

from vv_core.geometry import compute_norm
from vv_core.jit import njit
from vv_core.kinematics import (
    KinematicTree,
    compute_joint_twists,
    compute_link_jacobian,
    compute_link_poses,
    solve_bounded_step,
)

# The human's thumb-to-tip distance in meters at which the robot's tips touch, and above which the
# distance is only scaled.
PINCH_CLOSED_DISTANCE = 0.02
PINCH_RELEASED_DISTANCE = 0.04
PINCH_SELECTIVITY = 0.012  # A tip this much farther from the thumb than the nearest is not closed.
CONTACT_DISTANCE = 0.007  # Meters of the human hand between two tips that touch.
PINCH_CAPTURE_DISTANCE = 0.02  # The error of a pinch beyond which its extra stiffness fades.
# The same for the thumb-to-index distance. It exceeds the error that remains in a hand of another
# shape, such as a claw, whose stiffness would otherwise alternate from frame to frame.
APERTURE_CAPTURE_DISTANCE = 0.09
APERTURE_FADE_EXPONENT = 12
APERTURE_CONE_COSINE = 0.75

# Each factor multiplies a residual. The tip positions have the factor 1.
THUMB_VECTOR_FACTOR = 0.8
PINCH_FACTOR = 7.0
APERTURE_FACTOR = 4.0
SEPARATION_FACTOR = 25.0
DIRECTION_FACTOR = 0.006  # Meters per radian.
MOTION_FACTOR = 0.005  # Meters per radian from the previous position.

MIN_DAMPING = 1e-5  # Of the Levenberg-Marquardt method, in square meters per square radian.
COST_TOLERANCE = 1e-8  # Square meters. A smaller improvement ends the iterations.


class FingerModel(NamedTuple):
    """A robot hand with F fingers and V variables. Lengths are in the robot's meters."""

    tree: KinematicTree
    tip_links: np.ndarray  # (F,) link indices, thumb first.
    tip_offsets: np.ndarray  # (F, 3) position of each fingertip in its link's frame.
    tip_directions: np.ndarray  # (F, 3) unit direction of each last segment in that frame.
    separations: np.ndarray  # (F, F) minimum distance between two tips.
    neutral_positions: np.ndarray  # (V,) the open hand.
    neutral_factors: np.ndarray  # (V,) meters of the human hand per radian from that.
    radians_per_unit: np.ndarray  # (V,) 1 for a revolute joint; converts a prismatic one.
    scale: float  # The robot hand's size relative to the mean human hand.


class FingerTargets(NamedTuple):
    """A human hand, mapped into the frame of the robot's palm."""

    tips: np.ndarray  # (F, 3) in the robot's meters.
    directions: np.ndarray  # (F, 3) unit direction of each last bone.
    is_seen: np.ndarray  # (F,) An unseen finger has no target.


@njit(cache=True, fastmath=True)
def locate_tips(model: FingerModel, poses: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the (F, 3) tips and the (F, 3) directions of the last segments for the link poses."""
    tips, directions = np.zeros_like(model.tip_offsets), np.zeros_like(model.tip_offsets)
    for finger, link in enumerate(model.tip_links):
        for row in range(3):
            tips[finger, row] = poses[link, row, 3]
            for k in range(3):
                tips[finger, row] += poses[link, row, k] * model.tip_offsets[finger, k]
                directions[finger, row] += poses[link, row, k] * model.tip_directions[finger, k]
    return tips, directions


@njit(cache=True)
def _compute_pinch_targets(targets: FingerTargets, scale: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the (F, 3) target vectors from the thumb, and how closed each pinch is, 0 to 1."""
    vectors = targets.tips - targets.tips[0]
    distances, closures = np.full(len(vectors), 1e6), np.zeros(len(vectors))
    for finger in range(1, len(vectors)):
        if targets.is_seen[0] and targets.is_seen[finger]:
            distances[finger] = compute_norm(vectors[finger]) / scale + 1e-9
    for finger in range(1, len(vectors)):
        distance = distances[finger]
        closure = (PINCH_RELEASED_DISTANCE - distance) / (
            PINCH_RELEASED_DISTANCE - PINCH_CLOSED_DISTANCE
        )
        selection = 1 - (distance - distances.min()) / PINCH_SELECTIVITY
        closures[finger] = min(max(closure, 0.0), 1.0) * max(selection, 0.0)
        vectors[finger] *= 1 + closures[finger] * (CONTACT_DISTANCE / distance - 1)
    return vectors, closures


@njit(cache=True, fastmath=True)
def _add_residual(system: np.ndarray, row: np.ndarray, residual: float, factor: float) -> None:
    """Add a residual with its (V,) derivative to the (V + 1, V + 1) normal equations.

    The last row of `system` contains the gradient, followed by the cost.
    """
    count = len(row)
    weight = factor * factor
    for i in range(count):
        if row[i] != 0:
            for j in range(count):
                system[i, j] += weight * row[i] * row[j]
            system[count, i] += weight * row[i] * residual
    system[count, count] += weight * residual * residual


@njit(cache=True, fastmath=True)
def _add_projected_residual(
    system: np.ndarray, direction: np.ndarray, jacobian: np.ndarray, residual: float, factor: float
) -> None:
    """Add a residual along the (3,) `direction` of a vector whose Jacobian is (3, V)."""
    row = direction[0] * jacobian[0] + direction[1] * jacobian[1] + direction[2] * jacobian[2]
    _add_residual(system, row, residual, factor)


@njit(cache=True, fastmath=True)
def _add_thumb_vector_residuals(
    system: np.ndarray, error: np.ndarray, jacobian: np.ndarray, closure: float
) -> None:
    """Add the (3,) error of a vector from the thumb, with a stiffer term for a closed pinch.

    That term has the Geman-McClure loss, so it acts only near contact. From afar it would contort
    velocity-limited fingers into meeting wherever they can first.
    """
    square = (error * error).sum()
    attenuation = 1 / (1 + square / PINCH_CAPTURE_DISTANCE**2)
    pinch_weight = (PINCH_FACTOR * closure**2) ** 2 * attenuation
    factor = np.sqrt(THUMB_VECTOR_FACTOR**2 + pinch_weight * attenuation)
    for axis in range(3):
        _add_residual(system, jacobian[axis], error[axis], factor)
    system[-1, -1] += pinch_weight * (1 - attenuation) * square


@njit(cache=True, fastmath=True)
def _add_aperture_residual(
    system: np.ndarray, vector: np.ndarray, target: np.ndarray, jacobian: np.ndarray, factor: float
) -> None:
    """Match the length of the (3,) thumb-to-index `vector` to that of `target`.

    Outside a cone around `target`, the projection on it replaces the length, which would have a
    second minimum with the index finger on the wrong side of the thumb.
    """
    length, target_length = compute_norm(vector) + 1e-9, compute_norm(target) + 1e-9
    direction = target / (target_length * APERTURE_CONE_COSINE)
    if length < (direction * vector).sum():
        direction = vector / length
    residual = (direction * vector).sum() - target_length
    _add_projected_residual(system, direction, jacobian, residual, factor)


@njit(cache=True, fastmath=True)
def _add_separation_residuals(
    system: np.ndarray,
    model: FingerModel,
    tips: np.ndarray,
    previous_tips: np.ndarray,
    jacobians: np.ndarray,
) -> None:
    """Keep each pair of tips apart along its whole path from the (F, 3) or (0, 3) previous tips."""
    for first in range(len(tips)):
        for second in range(first):
            vector = tips[first] - tips[second]
            fraction = 1.0  # Of the path, at the closest approach.
            if len(previous_tips):
                start = previous_tips[first] - previous_tips[second]
                motion = vector - start
                closest = -(start * motion).sum() / ((motion * motion).sum() + 1e-12)
                if 0.1 < closest < 1:
                    fraction, vector = closest, start + closest * motion
            separation = model.separations[first, second]
            distance = compute_norm(vector) + 1e-9
            if distance < separation:
                jacobian = fraction * (jacobians[first, :3] - jacobians[second, :3])
                factor = SEPARATION_FACTOR / model.scale
                _add_projected_residual(
                    system, vector / distance, jacobian, distance - separation, factor
                )


@njit(cache=True, fastmath=True)
def _linearize_cost(
    model: FingerModel,
    targets: FingerTargets,
    positions: np.ndarray,
    previous_positions: np.ndarray,
    previous_tips: np.ndarray,
    aperture_factor: float,
) -> np.ndarray:
    """Return the normal equations at `positions`, in the layout of `_add_residual`."""
    count = len(positions)
    poses = compute_link_poses(model.tree, np.eye(4), positions)
    twists = compute_joint_twists(model.tree, poses)
    tips, directions = locate_tips(model, poses)
    vectors, closures = _compute_pinch_targets(targets, model.scale)
    system = np.zeros((count + 1, count + 1))
    jacobians = np.empty((len(tips), 6, count))
    row = np.empty(count)
    for finger, link in enumerate(model.tip_links):
        jacobian = compute_link_jacobian(model.tree, twists, link, tips[finger])
        jacobians[finger] = jacobian
        if not targets.is_seen[finger]:
            continue
        for axis in range(3):
            residual = tips[finger, axis] - targets.tips[finger, axis]
            _add_residual(system, jacobian[axis], residual, 1 / model.scale)
            i, j = (axis + 1) % 3, (axis + 2) % 3
            for k in range(count):
                row[k] = jacobian[3 + i, k] * directions[finger, j]
                row[k] -= jacobian[3 + j, k] * directions[finger, i]
            residual = directions[finger, axis] - targets.directions[finger, axis]
            _add_residual(system, row, residual, DIRECTION_FACTOR)
        if finger > 0 and targets.is_seen[0]:
            error = (tips[finger] - tips[0] - vectors[finger]) / model.scale
            error_jacobian = (jacobian[:3] - jacobians[0, :3]) / model.scale
            _add_thumb_vector_residuals(system, error, error_jacobian, closures[finger])
            if finger == 1:
                target = vectors[1] / model.scale
                _add_aperture_residual(
                    system, target + error, target, error_jacobian, aperture_factor
                )
    _add_separation_residuals(system, model, tips, previous_tips, jacobians)

    motion_factor = MOTION_FACTOR if len(previous_tips) else 0.0
    for k in range(count):
        for reference, factor in (
            (model.neutral_positions[k], model.neutral_factors[k]),
            (previous_positions[k], motion_factor),
        ):
            weight = (factor * model.radians_per_unit[k]) ** 2
            system[k, k] += weight
            system[count, k] += weight * (positions[k] - reference)
            system[count, count] += weight * (positions[k] - reference) ** 2
    return system


@njit(cache=True)
def solve_fingers(
    model: FingerModel,
    targets: FingerTargets,
    start_positions: np.ndarray,
    bounds: np.ndarray,
    is_continuous: bool,
    max_iteration_count: int,
) -> tuple[np.ndarray, float]:
    """Minimize the cost with the Levenberg-Marquardt method.

    Args:
        model: The robot hand.
        targets: The human hand.
        start_positions: (V,) joint positions to start from.
        bounds: (2, V) lower and upper bounds of the result.
        is_continuous: The robot is at `start_positions`, so the motion from there has a cost.
        max_iteration_count: Limit on the number of steps.

    Returns:
        The (V,) joint positions, and their cost in square meters.
    """
    count = len(start_positions)
    start_tips, _ = locate_tips(model, compute_link_poses(model.tree, np.eye(4), start_positions))
    previous_tips = start_tips[: len(start_tips) if is_continuous else 0]
    # The aperture only refines a pose that is nearly right. While the robot lags far behind, the
    # term would trap the index finger wherever its distance from the thumb happens to match.
    error = start_tips[1] - start_tips[0] - (targets.tips[1] - targets.tips[0])
    relative_error = compute_norm(error) / (model.scale * APERTURE_CAPTURE_DISTANCE)
    aperture_factor = APERTURE_FACTOR / (1 + relative_error**APERTURE_FADE_EXPONENT)
    positions = np.minimum(np.maximum(start_positions, bounds[0]), bounds[1])
    system = _linearize_cost(
        model, targets, positions, start_positions, previous_tips, aperture_factor
    )
    damping = 10 * MIN_DAMPING
    for _ in range(max_iteration_count):
        hessian, gradient = system[:count, :count].copy(), system[count, :count].copy()
        for k in range(count):
            hessian[k, k] += damping * model.radians_per_unit[k] ** 2
        step = solve_bounded_step(hessian, gradient, bounds[0] - positions, bounds[1] - positions)
        candidate = np.minimum(np.maximum(positions + step, bounds[0]), bounds[1])
        new_system = _linearize_cost(
            model, targets, candidate, start_positions, previous_tips, aperture_factor
        )
        improvement = system[count, count] - new_system[count, count]
        if improvement > 0:
            positions, system, damping = candidate, new_system, max(damping / 4, MIN_DAMPING)
        else:
            damping *= 10
        if abs(improvement) < COST_TOLERANCE:
            break
    return positions, system[count, count]
