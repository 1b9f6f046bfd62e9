"""Register each frame to a surface model accumulated from the same head.

The network's error depends on the pose. Registration measures the motion between poses more
precisely, so the network's predictions can be averaged over all of them.

The surface is a range map: the distance from the head's center in each direction, stored on a
stereographic grid. The map frame is fixed to the head and starts aligned with the face frame.
"""

import numpy as np

from head_pose.estimator import Estimate
from vv_core.geometry import compute_geodesic_angle, make_axis_rotation, make_orthonormal_basis
from vv_core.jit import njit

HEAD_CENTER = np.array([-0.085, 0.0, -0.01])  # In the face frame, in meters.
MAP_SIZE = 96  # Cells per side.
MAP_HALF_EXTENT = 1.4  # Stereographic units.
RADIUS_CHANNEL = 0  # The range map's distance from the head's center, in meters.
WEIGHT_CHANNEL = 1  # The range map's accumulated weight; a cell below 1 is empty.
MAX_CELL_WEIGHT = 400.0
MIN_SURFACE_RADIUS = 0.045  # meters
MAX_SURFACE_RADIUS = 0.145  # meters
OUTLIER_DISTANCE = 0.015  # Meters from a cell beyond which a point decays it.

MAX_REGISTRATION_POINTS = 600
ITERATION_COUNT = 3
RESIDUAL_SCALE = 0.004  # The residual that halves a point's weight, in meters.
PRIOR_WEIGHT = 2e-4  # Weight of the network's pose against the points, in square meters.
FORGETTING_FACTOR = 0.997  # Per frame, in the average of the network's predictions.
# The surface is reset if registration deviates by this much more than twice the expected error.
MAX_POSE_DEVIATION = np.radians(8)


class HeadSurfaceModel:
    """One head's range map, and the pose of its face in the map frame."""

    def __init__(self) -> None:
        """Start with an empty surface."""
        self._reset_surface()

    def _reset_surface(self) -> None:
        self._range_map = np.zeros((MAP_SIZE, MAP_SIZE, 2), np.float32)
        # Weighted sums of the face poses that the network predicted, in the map frame.
        self._rotation_sum = np.zeros((3, 3))
        self._origin_sum = np.zeros(3)
        self._weight_sum = 0.0
        # Their mean.
        self._face_rotation = np.eye(3)
        self._face_origin = -HEAD_CENTER

    def refine_pose(self, estimate: Estimate) -> tuple[np.ndarray, np.ndarray]:
        """Register one frame's points to the surface, and add them to it.

        Args:
            estimate: The network's pose for this frame, with the points of its crop.

        Returns:
            The face's (3,) position in meters and (3, 3) rotation, in the optical frame.
        """
        crop = estimate.crop
        position = crop.from_camera(estimate.position)
        rotation = crop.axes.T @ estimate.rotation
        initial_rotation = rotation @ self._face_rotation.T
        initial_origin = position - initial_rotation @ self._face_origin
        prior_weight = PRIOR_WEIGHT / estimate.expected_error**2
        map_rotation, map_origin = _register_points(
            estimate.points, self._range_map, initial_rotation, initial_origin, prior_weight
        )
        deviation = compute_geodesic_angle(map_rotation, initial_rotation)
        if deviation > MAX_POSE_DEVIATION + 2 * estimate.expected_error:
            self._reset_surface()
            return estimate.position, estimate.rotation
        _integrate_points(estimate.points, self._range_map, map_rotation, map_origin)
        self._update_face_pose(
            (position - map_origin) @ map_rotation,
            map_rotation.T @ rotation,
            weight=estimate.expected_error**-2,
        )
        return (
            crop.to_camera(map_origin + map_rotation @ self._face_origin),
            crop.axes @ map_rotation @ self._face_rotation,
        )

    def _update_face_pose(self, origin: np.ndarray, rotation: np.ndarray, weight: float) -> None:
        """Add one predicted face pose, in the map frame, to the running mean."""
        self._weight_sum = FORGETTING_FACTOR * self._weight_sum + weight
        self._rotation_sum = FORGETTING_FACTOR * self._rotation_sum + weight * rotation
        self._origin_sum = FORGETTING_FACTOR * self._origin_sum + weight * origin
        forward, _, up = self._rotation_sum.T.copy()
        self._face_rotation = make_orthonormal_basis(forward, up)
        self._face_origin = self._origin_sum / self._weight_sum


@njit(inline="always")
def _project_to_map(
    point: np.ndarray, map_rotation: np.ndarray, map_origin: np.ndarray
) -> tuple[float, float, float, float, float, float]:
    """Return a crop-frame point's x, y, z and radius in the map frame, and its column and row.

    The column is negative outside the map and off the rigid part of the head, for example on
    the neck, a hand or loose hair.
    """
    dx, dy, dz = point[0] - map_origin[0], point[1] - map_origin[1], point[2] - map_origin[2]
    x = map_rotation[0, 0] * dx + map_rotation[1, 0] * dy + map_rotation[2, 0] * dz
    y = map_rotation[0, 1] * dx + map_rotation[1, 1] * dy + map_rotation[2, 1] * dz
    z = map_rotation[0, 2] * dx + map_rotation[1, 2] * dy + map_rotation[2, 2] * dz
    radius = np.sqrt(x * x + y * y + z * z)
    scale = MAP_SIZE / (2 * MAP_HALF_EXTENT) / (radius + x + 1e-6)
    u, v = y * scale + MAP_SIZE / 2, z * scale + MAP_SIZE / 2
    is_above_jawline = z > -0.045 - 0.7 * max(x, 0.0)
    is_rigid = is_above_jawline & (radius > MIN_SURFACE_RADIUS) & (radius < MAX_SURFACE_RADIUS)
    is_inside = (u < MAP_SIZE - 1) & (v >= 0) & (v < MAP_SIZE - 1)
    return x, y, z, radius, u if is_rigid & is_inside else -1.0, v


@njit("void(f4[:, ::1], f4[:, :, ::1], f8[:, ::1], f8[::1])", cache=True, fastmath=True)
def _integrate_points(
    points: np.ndarray, range_map: np.ndarray, map_rotation: np.ndarray, map_origin: np.ndarray
) -> None:
    """Average every second point into its nearest cell; an outlier decays the cell's weight."""
    for index in range(0, len(points), 2):
        _, _, _, radius, u, v = _project_to_map(points[index], map_rotation, map_origin)
        if u < 0:
            continue
        row, column = np.uint32(v + 0.5), np.uint32(u + 0.5)
        residual = radius - range_map[row, column, RADIUS_CHANNEL]
        weight = range_map[row, column, WEIGHT_CHANNEL]
        if weight >= 1 and abs(residual) > OUTLIER_DISTANCE:
            range_map[row, column, WEIGHT_CHANNEL] = 0.98 * weight - 0.5
        else:
            weight = min(weight + 1, MAX_CELL_WEIGHT) if weight >= 1 else 1.0
            range_map[row, column, RADIUS_CHANNEL] += residual / weight
            range_map[row, column, WEIGHT_CHANNEL] = weight


@njit(
    "Tuple((f8[:, ::1], f8[::1]))(f4[:, ::1], f4[:, :, ::1], f8[:, ::1], f8[::1], f8)",
    cache=True,
    fastmath=True,
    error_model="numpy",
)
def _register_points(
    points: np.ndarray,
    range_map: np.ndarray,
    map_rotation: np.ndarray,
    map_origin: np.ndarray,
    prior_weight: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Refine the map's pose by robust point-to-plane Gauss-Newton steps.

    Args:
        points: (N, 3) positions in the crop frame, in meters.
        range_map: (MAP_SIZE, MAP_SIZE, 2) radii and weights.
        map_rotation: (3, 3) initial rotation from the map frame to the crop frame.
        map_origin: (3,) initial origin of the map frame in the crop frame, in meters.
        prior_weight: Weight of the penalty on deviating from the initial pose.

    Returns:
        The refined `map_rotation` and `map_origin`.
    """
    # The six parameters are a rotation vector and a translation, in the map frame.
    prior = prior_weight * np.array([1.0, 1.0, 1.0, 60.0, 60.0, 60.0])
    total_step = np.zeros(6)
    jacobian = np.empty(6)
    for _ in range(ITERATION_COUNT):
        normal_matrix = np.diag(prior)
        right_hand_side = -prior * total_step
        for index in range(0, len(points), 1 + len(points) // MAX_REGISTRATION_POINTS):
            x, y, z, radius, u, v = _project_to_map(points[index], map_rotation, map_origin)
            if u < 0:
                continue
            column, row = int(u), int(v)
            min_cell_weight = min(
                range_map[row, column, WEIGHT_CHANNEL],
                range_map[row, column + 1, WEIGHT_CHANNEL],
                range_map[row + 1, column, WEIGHT_CHANNEL],
                range_map[row + 1, column + 1, WEIGHT_CHANNEL],
            )
            if min_cell_weight < 1:
                continue
            # Bilinear interpolation of the surface radius, and its slopes along u and v.
            base = range_map[row, column, RADIUS_CHANNEL]
            delta_u = range_map[row, column + 1, RADIUS_CHANNEL] - base
            delta_v = range_map[row + 1, column, RADIUS_CHANNEL] - base
            delta_uv = range_map[row + 1, column + 1, RADIUS_CHANNEL] - base - delta_u - delta_v
            slope_u = delta_u + delta_uv * (v - row)
            slope_v = delta_v + delta_uv * (u - column)
            residual = radius - base - slope_u * (u - column) - delta_v * (v - row)
            # The residual's gradient (nx, ny, nz), through the stereographic projection.
            scale = MAP_SIZE / (2 * MAP_HALF_EXTENT) / (radius + x)
            projection_term = scale * (slope_u * y + slope_v * z) / (radius + x)
            radial_term = (1 + projection_term) / radius
            nx = radial_term * x + projection_term
            ny = radial_term * y - scale * slope_u
            nz = radial_term * z - scale * slope_v
            weight = 1 / (nx * nx + ny * ny + nz * nz + (residual / RESIDUAL_SCALE) ** 2)
            jacobian[0], jacobian[1], jacobian[2] = (
                y * nz - z * ny,
                z * nx - x * nz,
                x * ny - y * nx,
            )
            jacobian[3], jacobian[4], jacobian[5] = nx, ny, nz
            for j in range(6):
                right_hand_side[j] += weight * jacobian[j] * residual
                for k in range(6):
                    normal_matrix[j, k] += weight * jacobian[j] * jacobian[k]
        step = np.linalg.solve(normal_matrix, right_hand_side)
        total_step += step
        map_origin = map_origin + map_rotation @ step[3:]
        for axis in range(3):
            map_rotation = map_rotation @ make_axis_rotation(axis, step[axis])
    return map_rotation, map_origin
