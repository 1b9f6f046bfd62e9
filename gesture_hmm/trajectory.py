"""The drawing point's recent trajectory, projected onto the performer's frontal plane.

A trajectory is an (N, 4) array of points, newest first, with the columns X, Y, ARC_LENGTH and AGE.
"""

import numpy as np

from vv_core.jit import njit

X = 0  # meters to the performer's right
Y = 1  # meters up
ARC_LENGTH = 2  # meters along the trajectory from the newest point
AGE = 3  # time steps before the newest point

MIN_POINT_SPACING = 0.009  # meters; well above a hand tracker's jitter
MIN_STROKE_LENGTH = 0.09  # meters of arc length
_MIN_LOOP_LENGTH = 0.15  # meters of arc length
_MIN_NORMALIZATION_SIZE = 0.03  # meters
_OLDEST_POINT_DWELL_BONUS = 8  # time steps


@njit("f8[:, ::1](f8[:, ::1])", cache=True)
def extract_trajectory(history: np.ndarray) -> np.ndarray:
    """Subsample the drawing point's path to points more than MIN_POINT_SPACING apart.

    Args:
        history: (T, DESCRIPTOR_SIZE) pose descriptors, oldest first.

    Returns:
        The (N, 4) trajectory. Its last row repeats the oldest point with the age T, so that a
        pause at the start of the history has a duration.
    """
    points = np.zeros((len(history) + 1, 4))
    points[0, X] = history[-1, 0]
    points[0, Y] = history[-1, 2]
    count = 1
    for age in range(1, len(history)):
        right = history[-1 - age, 0]
        up = history[-1 - age, 2]
        distance = np.hypot(right - points[count - 1, X], up - points[count - 1, Y])
        if distance > MIN_POINT_SPACING:
            points[count, X] = right
            points[count, Y] = up
            points[count, ARC_LENGTH] = points[count - 1, ARC_LENGTH] + distance
            points[count, AGE] = age
            count += 1
    points[count] = points[count - 1]
    points[count, AGE] = len(history)
    return points[: count + 1]


@njit("i8[::1](f8[:, ::1], i8)", cache=True)
def propose_stroke_starts(trajectory: np.ndarray, count: int) -> np.ndarray:
    """Propose points at which the current stroke may have started.

    A point scores by its dwell time relative to the longest dwell time after it. A fixed
    threshold would fail, because a slow hand dwells longer in a corner than a fast hand does
    between strokes.

    Args:
        trajectory: (N, 4) points from `extract_trajectory`.
        count: The number of proposals.

    Returns:
        (count,) indices into `trajectory`, best first, padded with the oldest point's index.
    """
    oldest = len(trajectory) - 2
    dwell = np.zeros(oldest + 2)
    for index in range(1, oldest + 1):
        dwell[index] = trajectory[index + 1, AGE] - trajectory[index - 1, AGE]
        if index == oldest:
            dwell[index] += _OLDEST_POINT_DWELL_BONUS
    scores = np.zeros(oldest + 1)
    max_later_dwell = 3.0
    for index in range(4, oldest + 1):
        if index > 6:
            max_later_dwell = max(max_later_dwell, dwell[index - 3])
        arc_length = trajectory[index, ARC_LENGTH]
        if arc_length > MIN_STROKE_LENGTH and dwell[index - 1] <= dwell[index] > dwell[index + 1]:
            scores[index] = dwell[index] / (max_later_dwell + 3) / (1 + arc_length) ** 0.5
    starts = np.full(count, oldest)
    for rank in range(count):
        if scores.max() > 0:
            best = scores.argmax()
            starts[rank] = best
            scores[max(best - 3, 0) : best + 4] = 0  # Non-maximum suppression.
    return starts


@njit("i8(f8[:, ::1])", cache=True)
def find_loop_start(trajectory: np.ndarray) -> int:
    """Return the index of the point that best closes a loop with the newest point.

    Args:
        trajectory: (N, 4) points from `extract_trajectory`.

    Returns:
        The index of the point whose distance to the newest is smallest relative to the arc length
        between them, or 0 if the trajectory is too short.
    """
    best_index = 0
    min_cost = 1e9
    for index in range(len(trajectory) - 1):
        arc_length = trajectory[index, ARC_LENGTH]
        if arc_length > _MIN_LOOP_LENGTH:
            distance = np.hypot(
                trajectory[index, X] - trajectory[0, X], trajectory[index, Y] - trajectory[0, Y]
            )
            cost = (distance + 0.01) / arc_length + 0.03 * np.log(arc_length)
            if cost < min_cost:
                best_index = index
                min_cost = cost
    return best_index


@njit("f8[:, ::1](f8[:, ::1], f8[::1])", cache=True)
def interpolate_trajectory(trajectory: np.ndarray, arc_lengths: np.ndarray) -> np.ndarray:
    """Interpolate a trajectory linearly by arc length.

    Args:
        trajectory: (N, 4) points from `extract_trajectory`.
        arc_lengths: (M,) increasing arc lengths, in meters.

    Returns:
        (M, 4) points. Arc lengths beyond the oldest point give that point.
    """
    points = np.empty((len(arc_lengths), 4))
    segment = 0
    for index, arc_length in enumerate(arc_lengths):
        while segment < len(trajectory) - 2 and trajectory[segment + 1, ARC_LENGTH] < arc_length:
            segment += 1
        offset = arc_length - trajectory[segment, ARC_LENGTH]
        segment_length = trajectory[segment + 1, ARC_LENGTH] - trajectory[segment, ARC_LENGTH]
        weight = min(offset / segment_length, 1.0) if segment_length > 0 else 0.0
        for column in range(4):
            change = trajectory[segment + 1, column] - trajectory[segment, column]
            points[index, column] = trajectory[segment, column] + weight * change
    return points


@njit("Tuple((f8[:, ::1], f8))(f8[:, ::1], i8, i8)", cache=True)
def normalize_stroke(
    trajectory: np.ndarray, start_index: int, point_count: int
) -> tuple[np.ndarray, float]:
    """Resample a stroke uniformly by arc length, center it and scale it to a unit box.

    Args:
        trajectory: (N, 4) points from `extract_trajectory`.
        start_index: The index of the stroke's oldest point.
        point_count: The number of output points.

    Returns:
        (point_count, 2) points from -0.5 to 0.5, newest first, and the longer side of the
        stroke's bounding box in meters.
    """
    arc_lengths = np.linspace(0, trajectory[start_index, ARC_LENGTH], point_count)
    stroke = interpolate_trajectory(trajectory, arc_lengths)[:, :2].copy()
    size = _MIN_NORMALIZATION_SIZE
    for axis in range(2):
        low, high = stroke[:, axis].min(), stroke[:, axis].max()
        stroke[:, axis] -= (low + high) / 2
        size = max(size, high - low)
    return stroke / size, size
