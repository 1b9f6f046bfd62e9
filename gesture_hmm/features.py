"""The deep belief network's input features.

A feature vector has three consecutive blocks:

1. GLOBAL_FEATURE_COUNT global features: the pose, its recent changes and the trajectory.
2. HYPOTHESIS_COUNT stroke hypotheses of STROKE_FEATURE_COUNT features, one per proposed start.
3. A temporal window of WINDOW_LENGTH samples of WINDOW_FEATURE_COUNT features, newest first.
"""

import numpy as np

from gesture_hmm.resampling import HISTORY_LENGTH
from gesture_hmm.skeleton import DESCRIPTOR_SIZE, FINGERTIPS, POSITION
from gesture_hmm.trajectory import (
    AGE,
    ARC_LENGTH,
    X,
    Y,
    extract_trajectory,
    find_loop_start,
    interpolate_trajectory,
    normalize_stroke,
    propose_stroke_starts,
)
from vv_core.jit import njit

POSITION_LAGS = (1, 2, 3, 5, 8, 12, 18, 27, 40)  # time steps
POSE_LAGS = (4, 10, 24)  # time steps
TRAJECTORY_SEGMENT_COUNT = 16
# The arc lengths at which the trajectory is sampled, in meters. Their spacing grows geometrically,
# so that strokes of any size have enough samples.
TRAJECTORY_ARC_LENGTHS = np.cumsum(np.r_[0, 0.01 * 1.25 ** np.arange(TRAJECTORY_SEGMENT_COUNT)])
_POSE_OFFSET = POSITION.stop  # The first descriptor column after the position.
_POSE_SIZE = DESCRIPTOR_SIZE - _POSE_OFFSET
_POSE_CHANGE_SIZE = FINGERTIPS.stop - _POSE_OFFSET  # The orientation and the fingertips.
_MAX_DURATION_STEPS = 45  # The two duration features saturate here.
GLOBAL_FEATURE_COUNT = (
    _POSE_SIZE
    + 3 * len(POSITION_LAGS)
    + _POSE_CHANGE_SIZE * len(POSE_LAGS)
    + 2  # The tracked and the stationary duration.
    + 3 * TRAJECTORY_SEGMENT_COUNT
)

HYPOTHESIS_COUNT = 8
STROKE_SEGMENT_COUNT = 16
# Offsets within a stroke hypothesis, which starts with each segment's direction and turning angle.
_KEYPOINT_OFFSET = 3 * STROKE_SEGMENT_COUNT  # Five (x, y) points.
_STATISTICS_OFFSET = _KEYPOINT_OFFSET + 10  # 14 shape and timing statistics.
_TIMING_OFFSET = _STATISTICS_OFFSET + 14  # The relative duration of each pair of segments.
STROKE_FEATURE_COUNT = _TIMING_OFFSET + STROKE_SEGMENT_COUNT // 2

WINDOW_LENGTH = 24  # samples, each the mean of two time steps
WINDOW_FEATURE_COUNT = FINGERTIPS.stop  # The displacement, the orientation and the fingertips.
WINDOW_OFFSET = GLOBAL_FEATURE_COUNT + HYPOTHESIS_COUNT * STROKE_FEATURE_COUNT
FEATURE_COUNT = WINDOW_OFFSET + WINDOW_LENGTH * WINDOW_FEATURE_COUNT


@njit("void(f8[:, ::1], f8[:, ::1], f4[::1])", cache=True)
def _fill_global_features(history: np.ndarray, trajectory: np.ndarray, output: np.ndarray) -> None:
    """Write the global features to `output`."""
    current = history[-1]
    last = len(history) - 1
    output[:_POSE_SIZE] = current[_POSE_OFFSET:]
    offset = _POSE_SIZE
    for lag in POSITION_LAGS:
        for axis in range(3):
            change = current[axis] - history[max(last - lag, 0), axis]
            output[offset + axis] = np.arcsinh(change / (0.006 + 0.001 * lag))
        offset += 3
    for lag in POSE_LAGS:
        for index in range(_POSE_CHANGE_SIZE):
            column = _POSE_OFFSET + index
            change = current[column] - history[max(last - lag, 0), column]
            output[offset + index] = np.arcsinh(5 * change)
        offset += _POSE_CHANGE_SIZE
    output[offset] = min(last, _MAX_DURATION_STEPS) / 15
    output[offset + 1] = min(trajectory[1, AGE], _MAX_DURATION_STEPS) / 15
    offset += 2
    # Numba freezes global arrays as read-only, which the callee's signature does not accept.
    points = interpolate_trajectory(trajectory, TRAJECTORY_ARC_LENGTHS.copy())
    for index in range(TRAJECTORY_SEGMENT_COUNT):
        segment_length = TRAJECTORY_ARC_LENGTHS[index + 1] - TRAJECTORY_ARC_LENGTHS[index]
        duration = points[index + 1, AGE] - points[index, AGE]
        output[offset] = (points[index, X] - points[index + 1, X]) / segment_length
        output[offset + 1] = (points[index, Y] - points[index + 1, Y]) / segment_length
        output[offset + 2] = np.log(0.3 + duration / (100 * segment_length))
        offset += 3


@njit("void(f8[:, ::1], i8, f4[::1])", cache=True)
def _fill_stroke_features(trajectory: np.ndarray, start: int, output: np.ndarray) -> None:
    """Write the features of the stroke that starts at trajectory index `start` to `output`."""
    stroke, size = normalize_stroke(trajectory, start, 2 * STROKE_SEGMENT_COUNT + 1)
    tangents = stroke[2:] - stroke[:-2]
    turning_angles = np.zeros(2 * STROKE_SEGMENT_COUNT)
    total_turning = 0.0
    axis_alignment = 0.0  # 1 if every tangent is horizontal or vertical, 0 if all are diagonal.
    for index in range(len(tangents)):
        tangents[index] /= np.hypot(tangents[index, X], tangents[index, Y]) + 1e-6
        x, y = tangents[index, X], tangents[index, Y]
        axis_alignment += (x * x - y * y) ** 2 / len(tangents)
        if index > 1:
            previous_x, previous_y = tangents[index - 2, X], tangents[index - 2, Y]
            angle = np.arctan2(previous_x * y - previous_y * x, previous_x * x + previous_y * y)
            turning_angles[index] = abs(angle)
            total_turning += angle / 2
    for segment in range(STROKE_SEGMENT_COUNT):
        output[3 * segment] = tangents[2 * segment, X]
        output[3 * segment + 1] = tangents[2 * segment, Y]
        output[3 * segment + 2] = max(turning_angles[2 * segment], turning_angles[2 * segment + 1])
    keypoints = stroke[:: STROKE_SEGMENT_COUNT // 2].copy()
    output[_KEYPOINT_OFFSET:_STATISTICS_OFFSET] = keypoints.ravel()

    area = 0.0  # By the shoelace formula.
    for index in range(len(stroke)):
        area += (
            stroke[index - 1, X] * stroke[index, Y] - stroke[index - 1, Y] * stroke[index, X]
        ) / 2
    relative_length = trajectory[start, ARC_LENGTH] / size + 0.1
    sorted_angles = np.sort(turning_angles)
    width = 2 * stroke[:, X].max() + 0.05
    height = 2 * stroke[:, Y].max() + 0.05
    endpoint_distance = np.hypot(stroke[0, X] - stroke[-1, X], stroke[0, Y] - stroke[-1, Y])
    max_inner_dwell = 1.0
    if start > 6:
        max_inner_dwell = (trajectory[5 : start - 1, AGE] - trajectory[4 : start - 2, AGE]).max()
    start_dwell = trajectory[start + 1, AGE] - trajectory[max(start - 1, 0), AGE]
    statistics = (
        np.log(size),
        np.log(3 + trajectory[start, AGE]),
        np.log(relative_length),
        np.log(width / height),
        np.log(endpoint_distance + 0.1),
        abs(area) / (width * height),
        abs(area) / relative_length**2,
        abs(total_turning),
        axis_alignment,
        sorted_angles[10],
        sorted_angles[18],
        sorted_angles[26],
        np.log(1 + max_inner_dwell),
        np.log(start_dwell),
    )
    for index, value in enumerate(statistics):
        output[_STATISTICS_OFFSET + index] = value

    arc_lengths = np.linspace(0, trajectory[start, ARC_LENGTH], STROKE_SEGMENT_COUNT // 2 + 1)
    durations = np.diff(interpolate_trajectory(trajectory, arc_lengths)[:, AGE].copy())
    output[_TIMING_OFFSET:] = np.log((durations + 1) / (durations.mean() + 1))


@njit("void(f8[:, ::1], f4[::1])", cache=True)
def _fill_window_features(history: np.ndarray, output: np.ndarray) -> None:
    """Write the temporal window to `output`, with displacements instead of positions."""
    last = len(history) - 1
    for sample in range(WINDOW_LENGTH):
        newer = max(last - 2 * sample, 0)
        older = max(last - 2 * sample - 1, 0)
        for column in range(WINDOW_FEATURE_COUNT):
            value = (history[newer, column] + history[older, column]) / 2
            if column < _POSE_OFFSET:
                previous = (
                    history[max(newer - 2, 0), column] + history[max(older - 2, 0), column]
                ) / 2
                value = np.arcsinh((value - previous) / 0.008)
            output[sample * WINDOW_FEATURE_COUNT + column] = value


@njit("f4[::1](f8[:, ::1])", cache=True)
def compute_features(history: np.ndarray) -> np.ndarray:
    """Compute the feature vector of the latest time step.

    Args:
        history: (T, DESCRIPTOR_SIZE) pose descriptors, one per time step, oldest first.

    Returns:
        (FEATURE_COUNT,) float32 features.
    """
    features = np.empty(FEATURE_COUNT, np.float32)
    trajectory = extract_trajectory(history)
    _fill_global_features(history, trajectory, features[:GLOBAL_FEATURE_COUNT])
    proposals = propose_stroke_starts(trajectory, HYPOTHESIS_COUNT - 1)
    offset = GLOBAL_FEATURE_COUNT
    for start in np.append(find_loop_start(trajectory), proposals):
        _fill_stroke_features(trajectory, start, features[offset : offset + STROKE_FEATURE_COUNT])
        offset += STROKE_FEATURE_COUNT
    _fill_window_features(history, features[WINDOW_OFFSET:])
    return features


@njit(cache=True)
def compute_features_at(descriptors: np.ndarray, step_indices: np.ndarray) -> np.ndarray:
    """Compute the features of selected time steps of a sequence, each from its past only.

    Args:
        descriptors: (T, DESCRIPTOR_SIZE) pose descriptors, one per time step.
        step_indices: (N,) indices into `descriptors`.

    Returns:
        (N, FEATURE_COUNT) float32 features.
    """
    features = np.empty((len(step_indices), FEATURE_COUNT), np.float32)
    for row, step in enumerate(step_indices):
        features[row] = compute_features(descriptors[max(step + 1 - HISTORY_LENGTH, 0) : step + 1])
    return features
