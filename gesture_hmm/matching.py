"""Template matching of strokes and held poses, for taught gestures."""

from dataclasses import dataclass

import numpy as np

from gesture_hmm.kinds import GestureKind
from gesture_hmm.skeleton import FINGERTIPS, ORIENTATION
from gesture_hmm.trajectory import (
    AGE,
    extract_trajectory,
    normalize_stroke,
    propose_stroke_starts,
)
from vv_core.jit import njit

TEMPLATE_POINT_COUNT = 40
STROKE_END_STEPS = 7  # stationary time steps that end a stroke
EXTENDED_STROKE_END_STEPS = 17  # the same while a built-in gesture may be in progress
HOLD_STEPS = 24  # stationary time steps that make a held pose
STROKE_START_STEPS = 14  # time steps around a stroke's start in which the hand moves under 2 cm
MIN_STROKE_SIZE = 0.05  # meters; the longer side of the bounding box
MATCH_THRESHOLD = 1.0  # Templates at a smaller distance match.

_MAX_STROKE_END_STEPS = EXTENDED_STROKE_END_STEPS + 3  # Strokes are not matched after this.
_STROKE_PROPOSAL_COUNT = 3
_MAX_CORNER_STEPS = 16  # A longer dwell ends a stroke, unless the dwell at its start is longer.
_MAX_FINGERTIP_DRIFT = 0.35  # palm lengths, during a held pose
_STROKE_DISTANCE_UNIT = 0.26
_POSE_DISTANCE_UNIT = 0.75
_TANGENT_WEIGHT = 0.3  # relative to a stroke's positions
_ORIENTATION_WEIGHT = 0.6  # relative to a pose's fingertips
_WARP_PENALTY = 0.01  # for repeating or skipping a point
_MAX_WARP = 10  # points between two that are matched
_INFINITE_COST = 1e9  # Finite, because fastmath assumes that there are no infinities.


@dataclass(frozen=True, eq=False)
class Template:
    """A stroke or a held pose, normalized for comparison.

    Attributes:
        kind: STROKE or HELD.
        values: For a stroke, (TEMPLATE_POINT_COUNT, 4) positions and tangents. For a held pose,
            the (21,) orientation and fingertips.
        start_age: The number of time steps since the stroke or pose started.
    """

    kind: GestureKind
    values: np.ndarray
    start_age: float

    def compute_distance(self, other: "Template") -> float:
        """Return the distance to `other`, which is infinite if their kinds differ."""
        if self.kind is not other.kind:
            return np.inf
        if self.kind is GestureKind.HELD:
            return float(np.linalg.norm(self.values - other.values)) / _POSE_DISTANCE_UNIT
        return float(compute_stroke_distances(self.values, other.values[None])[0])


def make_stroke_template(trajectory: np.ndarray, start_index: int) -> Template | None:
    """Make the template of a stroke that ends at the newest point of a trajectory.

    Args:
        trajectory: (N, 4) points from `extract_trajectory`.
        start_index: The index of the stroke's oldest point.

    Returns:
        The template, or None if the stroke is not larger than MIN_STROKE_SIZE.
    """
    points, size = normalize_stroke(trajectory, start_index, TEMPLATE_POINT_COUNT)
    if size <= MIN_STROKE_SIZE:
        return None
    tangents = np.gradient(points, axis=0)
    tangents /= np.linalg.norm(tangents, axis=1, keepdims=True) + 1e-9
    # Normalize the aspect ratio halfway, because it varies between people.
    points /= np.sqrt(np.ptp(points, axis=0).clip(0.25))
    values = np.c_[points, _TANGENT_WEIGHT * tangents]
    return Template(GestureKind.STROKE, values, trajectory[start_index, AGE])


def make_pose_template(history: np.ndarray) -> Template:
    """Make the template of the mean of the last HOLD_STEPS of (T, DESCRIPTOR_SIZE) descriptors."""
    mean = history[-HOLD_STEPS:].mean(0)
    values = np.r_[_ORIENTATION_WEIGHT * mean[ORIENTATION], mean[FINGERTIPS]]
    return Template(GestureKind.HELD, values, HOLD_STEPS)


def find_completed_segments(
    history: np.ndarray, *, gesture_in_progress: bool
) -> tuple[float, list[Template]]:
    """Find the strokes or the held pose that may have just been completed.

    Args:
        history: (T, DESCRIPTOR_SIZE) pose descriptors, one per time step, oldest first.
        gesture_in_progress: True if a built-in gesture is probably in progress. A short pause is
            then treated as a corner, not as the end of a stroke.

    Returns:
        The number of time steps for which the hand has been stationary, and the candidates'
        templates, shortest first.
    """
    trajectory = extract_trajectory(history)
    stationary_steps = trajectory[1, AGE]
    min_steps = EXTENDED_STROKE_END_STEPS if gesture_in_progress else STROKE_END_STEPS
    if min_steps <= stationary_steps < _MAX_STROKE_END_STEPS:
        starts = np.unique(propose_stroke_starts(trajectory, _STROKE_PROPOSAL_COUNT))
        strokes = [
            make_stroke_template(trajectory, start)
            for start in starts
            if _starts_after_pause(trajectory, start)
        ]
        return stationary_steps, [stroke for stroke in strokes if stroke is not None]
    if stationary_steps >= HOLD_STEPS:
        drift = np.abs(history[-HOLD_STEPS:, FINGERTIPS] - history[-1, FINGERTIPS]).max()
        if drift < _MAX_FINGERTIP_DRIFT:
            return stationary_steps, [make_pose_template(history)]
    return stationary_steps, []


def _starts_after_pause(trajectory: np.ndarray, start_index: int) -> bool:
    """Return False for the tail of a longer stroke, and for two movements with a pause between."""
    ages = trajectory[:, AGE]
    start_dwell = ages[start_index + 1] - ages[max(start_index - 1, 0)]
    inner_ages = ages[3 : max(start_index - 1, 0)]
    max_inner_dwell = (inner_ages[2:] - inner_ages[:-2]).max(initial=0)
    return bool(
        start_dwell >= STROKE_START_STEPS and max_inner_dwell < max(start_dwell, _MAX_CORNER_STEPS)
    )


@njit("f8(f8[:, ::1], f8[:, ::1])", cache=True, fastmath=True)
def _compute_dtw_distance(query: np.ndarray, reference: np.ndarray) -> float:
    """Return the RMS distance under dynamic time warping with 0 to 2 reference points per step."""
    costs = np.full(len(reference) + 2, _INFINITE_COST)
    costs[1] = 0
    for i in range(len(query)):
        first = max(i - _MAX_WARP, 0)
        for j in range(min(i + _MAX_WARP, len(reference) - 1), first - 1, -1):
            squared_distance = 0.0
            for column in range(4):
                squared_distance += (query[i, column] - reference[j, column]) ** 2
            costs[j + 2] = squared_distance + min(
                costs[j + 2] + _WARP_PENALTY, costs[j + 1], costs[j] + _WARP_PENALTY
            )
        costs[first + 1] = _INFINITE_COST
    return np.sqrt(costs[-1] / len(query))


@njit("f8[::1](f8[:, ::1], f8[:, :, ::1])", cache=True)
def compute_stroke_distances(stroke: np.ndarray, references: np.ndarray) -> np.ndarray:
    """Compute symmetric dynamic time warping distances between stroke templates.

    Args:
        stroke: The (TEMPLATE_POINT_COUNT, 4) values of a stroke's template.
        references: The (N, TEMPLATE_POINT_COUNT, 4) values of other templates.

    Returns:
        (N,) distances, on the scale of MATCH_THRESHOLD.
    """
    distances = np.empty(len(references))
    for index in range(len(references)):
        forward = _compute_dtw_distance(stroke, references[index])
        backward = _compute_dtw_distance(references[index], stroke)
        distances[index] = (forward + backward) / (2 * _STROKE_DISTANCE_UNIT)
    return distances
