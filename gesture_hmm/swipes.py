"""Distinguish a swipe from the return of a swipe in the opposite direction."""

import numpy as np

from vv_core.geometry import compute_norm

RETURN_WINDOW_STEPS = 75  # Time steps before a swipe in which the opposite movement is searched.
START_TOLERANCE_STEPS = 12  # How much earlier than its estimated start a swipe can turn around.
SPEED_WINDOW_STEPS = 10  # Speeds are averaged over this many time steps, to suppress glitches.
# A wind-up is shorter or slower than these fractions of its swipe.
MIN_LENGTH_RATIO = 0.8
MIN_SPEED_RATIO = 0.6


def is_return_movement(positions: np.ndarray, step_count: int) -> bool:
    """Return True if a swipe only reverses a movement of about its own length and speed.

    Args:
        positions: (T, 3) hand positions in meters, one per time step, oldest first.
        step_count: The number of time steps since the swipe started.
    """
    start = max(len(positions) - 1 - step_count, 0)
    offsets = positions[start:] - positions[start]
    displacement = offsets[np.square(offsets).sum(1).argmax()]
    progress = positions @ displacement / (compute_norm(displacement) + 1e-9)
    earliest_turn = max(start - START_TOLERANCE_STEPS, 0)
    end = start + int(progress[start:].argmax())
    turn = earliest_turn + int(progress[earliest_turn : end + 1].argmin())
    length, speed = _measure_advance(progress[turn : end + 1])
    opposite_length, opposite_speed = _measure_advance(
        -progress[max(turn - RETURN_WINDOW_STEPS, 0) : turn + 1]
    )
    return opposite_length > MIN_LENGTH_RATIO * length and opposite_speed > MIN_SPEED_RATIO * speed


def _measure_advance(progress: np.ndarray) -> tuple[float, float]:
    """Return the increase of (T,) `progress` up to its end, and its largest in a speed window."""
    earlier = np.pad(progress, (SPEED_WINDOW_STEPS, 0), "edge")[: len(progress)]
    return float(progress[-1] - progress.min()), float((progress - earlier).max())
