"""Fit the hand model to the network's joints, the measured surface and free space.

Everything here is in a crop's frame, in meters: the hand is a right hand, the z axis is the line
of sight, and the camera is at (0, 0, -distance).
"""

from typing import NamedTuple

import numpy as np

from vv_core.crops import DepthPatch
from vv_core.jit import njit
from vv_core.kinematics import (
    KinematicTree,
    add_point_residual,
    apply_bounded_step,
    assemble_normal_equations,
    compute_link_poses,
)
from vv_hand_pose.hand_model import (
    BASE_FLEXION,
    END_FLEXION,
    FINGER_VARIABLE_COUNT,
    JOINT_LINKS,
    MIDDLE_FLEXION,
    MIDDLE_SWAY,
    NOMINAL_ROLLS,
    PALM_VARIABLE_COUNT,
    ROLL,
    SPREAD,
    HandModel,
    initialize_pose,
)

# (21,) radius of the mean hand around the bone that ends at each joint, in meters.
BONE_RADII = np.array([0.0, 0.02, 0.015, 0.011, 0.009, *[0.014, 0.0105, 0.009, 0.008] * 4])
SURFACE_POINT_COUNT = 256  # Approximate number of depth points that are matched to bones.
SURFACE_TOLERANCE = 0.004  # Distance from the skin at which a point's weight is a quarter.
SURFACE_WEIGHT = 3e8  # Inverse variance of the surface term, per square meter of skin.
SUPPORT_SEARCH_RADIUS = 0.035  # How far sideways a joint in free space looks for the hand.
SUPPORT_TOLERANCE = 0.002  # Distance into free space that costs nothing.
FREE_SPACE_STD = 0.0015
FLOATING_DISTANCE = 0.008  # A joint that is farther than this into free space is floating.
VISIBLE_DEPTH = 0.012  # A joint is visible if the surface is at most this far before its skin.
TIP_EXTENSION = 0.008  # How far beyond a fingertip the depth is checked for an occluder.
MIN_OCCLUDER_DISTANCE = 0.05  # A surface this far in front of that point is an occluder.
ROLL_STD = 0.2  # Radians, around NOMINAL_ROLLS.
SWAY_STD = 0.2  # Radians.
END_FLEXION_RATIO = 0.55  # Typical flexion of a finger's last joint, relative to its middle joint.
END_FLEXION_STD = 0.6  # Radians, around that ratio.
DAMPING = 0.5
MIN_ITERATION_COUNT = 4
MAX_ITERATION_COUNT = 10  # Reached only while a joint remains floating.


class HandFit(NamedTuple):
    """The fitted model."""

    joints: np.ndarray  # (21, 3)
    orientations: np.ndarray  # (21, 3, 3)
    angles: np.ndarray  # (20,) radians, in the order of ANGLE_NAMES.


def fit_hand_model(
    model: HandModel, joints: np.ndarray, joint_errors: np.ndarray, patch: DepthPatch
) -> HandFit:
    """Fit `model` to (21, 3) `joints` with (21,) expected errors, and to the crop's depth."""
    poses, values = _solve(model.tree, model.scale * BONE_RADII, joints, joint_errors, patch)
    finger_angles = values[PALM_VARIABLE_COUNT:].reshape(5, FINGER_VARIABLE_COUNT)
    angles = finger_angles[:, [SPREAD, BASE_FLEXION, MIDDLE_FLEXION, END_FLEXION]].ravel()
    return HandFit(poses[:, :, 3].copy(), poses[:, :, :3], angles)


@njit(cache=True, fastmath=True)
def _find_support(patch: DepthPatch, x: float, y: float, z: float) -> tuple[float, float, float]:
    """Return the shortest offset from a point to one that is on or behind a measured surface.

    The offset is longer than SUPPORT_SEARCH_RADIUS if there is none within that radius.
    """
    size = len(patch.depth)
    depth = max(z + patch.distance, 0.05)
    pixel_size = depth / patch.focal_length
    u, v = x / pixel_size + (size - 1) / 2, y / pixel_size + (size - 1) / 2
    column, row = int(u + 0.5), int(v + 0.5)
    if not (0 <= row < size and 0 <= column < size) or 0 < patch.depth[row, column] <= depth:
        return 0.0, 0.0, 0.0
    best = (0.0, 0.0, 2 * SUPPORT_SEARCH_RADIUS)
    best_square = SUPPORT_SEARCH_RADIUS**2
    for ring in range(int(SUPPORT_SEARCH_RADIUS / pixel_size) + 1):
        if ((ring - 1) * pixel_size) ** 2 > best_square:
            break
        for i in range(max(row - ring, 0), min(row + ring + 1, size)):
            for j in range(
                column - ring, column + ring + 1, 1 if abs(i - row) == ring else 2 * ring
            ):
                if 0 <= j < size and patch.depth[i, j] > 0:
                    dx, dy = (j - u) * pixel_size, (i - v) * pixel_size
                    dz = max(patch.depth[i, j] - depth, 0.0)
                    if dx * dx + dy * dy + dz * dz < best_square:
                        best, best_square = (dx, dy, dz), dx * dx + dy * dy + dz * dz
    return best


@njit(cache=True, fastmath=True)
def measure_support(joints: np.ndarray, patch: DepthPatch) -> tuple[np.ndarray, np.ndarray]:
    """Return two (21,) masks: joints that lie just under a measured surface, and floating ones."""
    is_visible, is_floating = np.zeros(21, np.bool_), np.zeros(21, np.bool_)
    for joint in range(21):
        x, y, z = joints[joint]
        dx, dy, dz = _find_support(patch, x, y, z)
        is_floating[joint] = dx * dx + dy * dy + dz * dz > FLOATING_DISTANCE**2
        # A joint is occluded if the space in front of its skin is behind a surface too.
        clearance = VISIBLE_DEPTH + BONE_RADII[max(joint, 1)] * 1.5
        shrink = 1 - clearance / max(z + patch.distance, 0.05)
        dx, dy, dz = _find_support(patch, x * shrink, y * shrink, z - clearance)
        is_visible[joint] = not is_floating[joint] and dx * dx + dy * dy + dz * dz > 0
    # The network ends a finger where an occluder begins, so a tip next to one is not known.
    for tip in range(4, 21, 4):
        bone = joints[tip] - joints[tip - 1]
        x, y, z = joints[tip] + TIP_EXTENSION / (np.sqrt(np.sum(bone * bone)) + 1e-9) * bone
        depth = max(z + patch.distance, 0.05)
        offset = len(patch.depth) / 2
        column = int(x * patch.focal_length / depth + offset)
        row = int(y * patch.focal_length / depth + offset)
        if 0 <= row < len(patch.depth) and 0 <= column < len(patch.depth):
            is_visible[tip] &= not 0 < patch.depth[row, column] < depth - MIN_OCCLUDER_DISTANCE
    return is_visible, is_floating


@njit(cache=True, fastmath=True)
def _add_free_space_residuals(
    systems: np.ndarray, joints: np.ndarray, patch: DepthPatch, planes: np.ndarray
) -> float:
    """Pull each joint that lies in free space towards the nearest surface.

    Args:
        systems: The links' normal equations, which are updated.
        joints: (21, 3) positions.
        patch: The depth.
        planes: (21, 4) normal and offset of each joint's constraint, or zeros; updated. A
            constraint stays active, or the network's joint would pull the joint out again.

    Returns:
        The largest distance of a constrained joint from the surface.
    """
    max_distance = 0.0
    for joint in range(2, 21):
        x, y, z = joints[joint]
        dx, dy, dz = _find_support(patch, x, y, z)
        distance = np.sqrt(dx * dx + dy * dy + dz * dz)
        if SUPPORT_TOLERANCE < distance < SUPPORT_SEARCH_RADIUS:
            offset = (dx * x + dy * y + dz * z) / distance + distance - SUPPORT_TOLERANCE
            planes[joint] = dx / distance, dy / distance, dz / distance, offset
            max_distance = max(max_distance, distance)
        nx, ny, nz, offset = planes[joint]
        if nx or ny or nz:
            residual = nx * x + ny * y + nz * z - offset
            add_point_residual(
                systems, JOINT_LINKS[joint], (x, y, z), (nx, ny, nz), residual, FREE_SPACE_STD**-2
            )
    return max_distance


@njit(cache=True, fastmath=True)
def _add_surface_residuals(
    systems: np.ndarray, joints: np.ndarray, radii: np.ndarray, patch: DepthPatch
) -> None:
    """Pull the nearest capsule towards each sampled depth point, with a robust weight."""
    starts, bones = np.empty((3, 20)), np.empty((3, 20))
    inverse_squares, gaps = np.empty(20), np.empty(20)
    for bone in range(20):
        parent = bone if bone % 4 else 0
        starts[:, bone] = joints[parent]
        bones[:, bone] = joints[bone + 1] - joints[parent]
        if bone % 4 == 3:  # A fingertip lies on the skin, so its capsule ends a radius earlier.
            bones[:, bone] *= 0.7
        inverse_squares[bone] = 1 / (np.sum(bones[:, bone] ** 2) + 1e-12)
    stride = len(patch.points) // SURFACE_POINT_COUNT + 1
    point_area = stride * (patch.distance / patch.focal_length) ** 2
    for index in range(0, len(patch.points), stride):
        x, y, z = patch.points[index, 0], patch.points[index, 1], patch.points[index, 2]
        for bone in range(20):
            dx, dy, dz = _offset_from_bone(starts, bones, inverse_squares, bone, x, y, z)
            gaps[bone] = np.sqrt(dx * dx + dy * dy + dz * dz) - radii[bone + 1]
        bone = int(np.argmin(gaps))
        gap = gaps[bone]
        dx, dy, dz = _offset_from_bone(starts, bones, inverse_squares, bone, x, y, z)
        # The palm is too unlike a capsule to be fitted, and a camera sees only the near side.
        if bone % 4 == 0 or gap > 3 * SURFACE_TOLERANCE or dz > 0:
            continue
        distance = gap + radii[bone + 1] + 1e-9
        weight = SURFACE_WEIGHT * point_area / (1 + (gap / SURFACE_TOLERANCE) ** 2) ** 2
        normal = (dx / distance, dy / distance, dz / distance)
        add_point_residual(
            systems, JOINT_LINKS[bone], (x - dx, y - dy, z - dz), normal, -gap, weight
        )


@njit(inline="always")
def _offset_from_bone(
    starts: np.ndarray,
    bones: np.ndarray,
    inverse_squares: np.ndarray,
    bone: int,
    x: float,
    y: float,
    z: float,
) -> tuple[float, float, float]:
    """Return the vector to a point from the nearest point of one of the (3, 20) segments."""
    dx, dy, dz = x - starts[0, bone], y - starts[1, bone], z - starts[2, bone]
    along = (dx * bones[0, bone] + dy * bones[1, bone] + dz * bones[2, bone]) * inverse_squares[
        bone
    ]
    along = min(max(along, 0.0), 1.0)
    return dx - along * bones[0, bone], dy - along * bones[1, bone], dz - along * bones[2, bone]


@njit(cache=True)
def _add_pose_prior(hessian: np.ndarray, gradient: np.ndarray, values: np.ndarray) -> None:
    """Add damping, and priors on the angles that the joint positions hardly constrain."""
    for index in range(len(values)):
        hessian[index, index] += DAMPING
    for finger in range(5):
        first = PALM_VARIABLE_COUNT + FINGER_VARIABLE_COUNT * finger
        for index, mean, std in (
            (first + ROLL, NOMINAL_ROLLS[finger], ROLL_STD),
            (first + MIDDLE_SWAY, 0.0, SWAY_STD),
            (
                first + END_FLEXION,
                END_FLEXION_RATIO * values[first + MIDDLE_FLEXION],
                END_FLEXION_STD,
            ),
        ):
            hessian[index, index] += std**-2
            gradient[index] += (values[index] - mean) * std**-2


@njit(cache=True)
def _solve(
    tree: KinematicTree,
    radii: np.ndarray,
    targets: np.ndarray,
    target_errors: np.ndarray,
    patch: DepthPatch,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the (21, 3, 4) fitted poses of the joints, and the model's variables."""
    palm_pose, values = initialize_pose(targets)
    planes = np.zeros((21, 4))
    for iteration in range(MAX_ITERATION_COUNT):
        poses = compute_link_poses(tree, palm_pose, values)
        joints = poses[JOINT_LINKS, :, 3]
        systems = np.zeros((len(poses), 6, 7))
        for joint in range(21):
            x, y, z = joints[joint]
            weight = 3 / target_errors[joint] ** 2  # The error is spread over three axes.
            for axis, direction in enumerate(((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))):
                residual = joints[joint, axis] - targets[joint, axis]
                add_point_residual(
                    systems, JOINT_LINKS[joint], (x, y, z), direction, residual, weight
                )
        if iteration > 0:  # The first step only brings the model near to the targets.
            max_distance = _add_free_space_residuals(systems, joints, patch, planes)
            if iteration >= MIN_ITERATION_COUNT and max_distance < FLOATING_DISTANCE:
                break
            _add_surface_residuals(systems, joints, radii, patch)
        hessian, gradient = assemble_normal_equations(tree, poses, systems)
        _add_pose_prior(hessian, gradient, values)
        apply_bounded_step(tree, hessian, gradient, values)
    return compute_link_poses(tree, palm_pose, values)[JOINT_LINKS], values
