"""Rotations and rigid transforms. The compiled functions can be called from numba kernels too."""

import numpy as np

from vv_core.jit import njit

# Indices into a hand's 21 joints.
_WRIST = 0
_INDEX_KNUCKLE = 5
_MIDDLE_KNUCKLE = 9
_LITTLE_KNUCKLE = 17


@njit(cache=True)
def make_axis_rotation(axis: int, angle: float) -> np.ndarray:
    """Return the (3, 3) rotation by `angle` radians about the x (0), y (1) or z (2) `axis`."""
    rotation = np.eye(3)
    i, j = (axis + 1) % 3, (axis + 2) % 3
    rotation[i, i] = rotation[j, j] = np.cos(angle)
    rotation[j, i] = np.sin(angle)
    rotation[i, j] = -rotation[j, i]
    return rotation


@njit(cache=True)
def compute_norm(vector: np.ndarray) -> float:
    """Return the Euclidean norm of a (3,) vector."""
    return np.sqrt(vector[0] ** 2 + vector[1] ** 2 + vector[2] ** 2)


@njit(cache=True)
def make_orthonormal_basis(x_axis: np.ndarray, z_hint: np.ndarray) -> np.ndarray:
    """Build a right-handed orthonormal basis. Zero or parallel inputs still give a valid one.

    Args:
        x_axis: (3,) direction of the x axis, of any length.
        z_hint: (3,) direction to which the z axis is as close as possible.

    Returns:
        (3, 3) rotation whose columns are the axes.
    """
    # (ax, ay, az) is the unit x axis, and (bx, by, bz) is the y axis: z_hint cross x.
    ax, ay, az = x_axis[0], x_axis[1], x_axis[2]
    norm = compute_norm(x_axis)
    ax, ay, az = (ax / norm, ay / norm, az / norm) if norm > 1e-12 else (1.0, 0.0, 0.0)
    bx = z_hint[1] * az - z_hint[2] * ay
    by = z_hint[2] * ax - z_hint[0] * az
    bz = z_hint[0] * ay - z_hint[1] * ax
    if bx * bx + by * by + bz * bz < 1e-20:  # Degenerate: use any vector perpendicular to x.
        bx, by, bz = (-ay, ax, 0.0) if abs(az) < 0.9 else (0.0, -az, ay)
    norm = np.sqrt(bx * bx + by * by + bz * bz)
    bx, by, bz = bx / norm, by / norm, bz / norm
    return np.array(
        ((ax, bx, ay * bz - az * by), (ay, by, az * bx - ax * bz), (az, bz, ax * by - ay * bx))
    )


def make_look_at_rotation(forward: np.ndarray, up: np.ndarray) -> np.ndarray:
    """Build the axes of an optical frame: x right, y down, z forward.

    Args:
        forward: (3,) direction of the z axis, of any length.
        up: (3,) direction to which the -y axis is as close as possible.

    Returns:
        (3, 3) rotation whose columns are the axes.
    """
    axes = make_orthonormal_basis(forward, up)
    return axes[:, [1, 2, 0]] * (-1.0, -1.0, 1.0)


@njit(cache=True)
def compute_palm_axes(joints: np.ndarray) -> np.ndarray:
    """Compute the orientation of a right hand's palm.

    Args:
        joints: (21, 3) joint positions in any frame.

    Returns:
        (3, 3) axes in that frame, as columns: x from the wrist to the middle knuckle, and z out of
        the back of the hand.
    """
    forward = joints[_MIDDLE_KNUCKLE] - joints[_WRIST]
    lateral = joints[_INDEX_KNUCKLE] - joints[_LITTLE_KNUCKLE]
    return make_orthonormal_basis(forward, np.cross(forward, lateral))


def compute_nearest_rotation(matrix: np.ndarray) -> np.ndarray:
    """Project a (3, 3) matrix, such as a sum of rotations, onto the nearest (3, 3) rotation."""
    u, _, vt = np.linalg.svd(matrix)
    u[:, 2] *= np.sign(np.linalg.det(u @ vt))
    return u @ vt


# The explicit signature compiles this at import instead of during the first tracked frame.
@njit("f8(f8[:, :], f8[:, :])", cache=True)
def compute_geodesic_angle(rotation_a: np.ndarray, rotation_b: np.ndarray) -> float:
    """Return the angle between two (3, 3) float64 rotations, in radians."""
    cosine = ((rotation_a * rotation_b).sum() - 1) / 2
    return np.arccos(min(max(cosine, -1.0), 1.0))


@njit("f8[:, ::1](f8[:, :, :])", cache=True)
def matrices_to_quaternions(rotations: np.ndarray) -> np.ndarray:
    """Convert rotation matrices to quaternions, without SciPy's per-call overhead.

    Args:
        rotations: (N, 3, 3) float64 rotations.

    Returns:
        (N, 4) unit quaternions (x, y, z, w).
    """
    quaternions = np.empty((len(rotations), 4))
    for index in range(len(rotations)):
        r, q = rotations[index], quaternions[index]
        trace = r[0, 0] + r[1, 1] + r[2, 2]
        i = 0  # Index of the largest diagonal element, which gives the most stable formula.
        for axis in (1, 2):
            if r[axis, axis] > r[i, i]:
                i = axis
        j, k = (i + 1) % 3, (i + 2) % 3
        if trace > r[i, i]:
            q[0] = r[2, 1] - r[1, 2]
            q[1] = r[0, 2] - r[2, 0]
            q[2] = r[1, 0] - r[0, 1]
            q[3] = 1 + trace
        else:
            q[i] = 1 - trace + 2 * r[i, i]
            q[j] = r[j, i] + r[i, j]
            q[k] = r[k, i] + r[i, k]
            q[3] = r[k, j] - r[j, k]
        q /= np.sqrt(q[0] ** 2 + q[1] ** 2 + q[2] ** 2 + q[3] ** 2)
    return quaternions


def make_transform(rotation: np.ndarray, translation: np.ndarray) -> np.ndarray:
    """Return the (4, 4) transform that applies a (3, 3) `rotation`, then a (3,) `translation`."""
    transform = np.eye(4)
    transform[:3, :3] = rotation
    transform[:3, 3] = translation
    return transform
