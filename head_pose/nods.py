"""Detect nods and shakes as fast oscillations about one axis of the head."""

from collections import deque
from dataclasses import dataclass
from itertools import pairwise
from math import radians

import numpy as np

from head_pose.head import Head
from vv_core.clock import StreamClock

REVERSAL_THRESHOLD = radians(3)  # Rotation back from an extremum that confirms it.
MIN_AMPLITUDE = radians(6)  # Of a half cycle.
MAX_AMPLITUDE = radians(60)  # Of a half cycle.
MAX_SINGLE_NOD_AMPLITUDE = radians(32)  # A larger single cycle is a look at the floor.
MAX_CROSS_AXIS_RATIO = 0.7  # Rotation about the other axis, as a fraction of the amplitude.
# The smallest amplitude of a gesture's half cycles, as a fraction of the largest.
MIN_SINGLE_NOD_AMPLITUDE_RATIO = 0.6
MIN_AMPLITUDE_RATIO = 0.3
# A half cycle is timed between these fractions of its amplitude, which excludes pauses.
START_FRACTION = 0.12
END_FRACTION = 0.88
MAX_HALF_CYCLE_DURATION = 0.45  # seconds
MAX_PAUSE_DURATION = 0.22  # Seconds between two half cycles.
REFRACTORY_PERIOD = 0.7  # Seconds without a half cycle that end a gesture.
HISTORY_DURATION = 2.0  # seconds

PITCH_AXIS = 0
YAW_AXIS = 1
# Each gesture's name, axis and number of consecutive half cycles.
GESTURE_PATTERNS = (("nod", PITCH_AXIS, 2), ("nod", PITCH_AXIS, 3), ("shake", YAW_AXIS, 3))


@dataclass(frozen=True)
class HalfCycle:
    """A rotation in one direction about one axis, between two extrema."""

    start_time: float  # seconds
    end_time: float  # seconds
    angle: float  # Signed, in radians.
    cross_axis_range: float  # Peak-to-peak rotation about the other axis, in radians.

    @property
    def is_valid(self) -> bool:
        """True if the amplitude is in range and the rotation is mainly about one axis."""
        amplitude = abs(self.angle)
        return (
            MIN_AMPLITUDE < amplitude < MAX_AMPLITUDE
            and self.cross_axis_range < MAX_CROSS_AXIS_RATIO * amplitude
        )


def _find_extrema(angles: list[float]) -> list[int]:
    """Return the indices of alternating minima and maxima; the last may be unconfirmed."""
    extrema = []
    direction = 0  # 1 while rising, -1 while falling, 0 before the first reversal.
    min_index = max_index = 0
    for index, angle in enumerate(angles):
        if angle < angles[min_index]:
            min_index = index
        if angle > angles[max_index]:
            max_index = index
        if direction <= 0 and angle - angles[min_index] > REVERSAL_THRESHOLD:
            extrema.append(min_index)
            direction = 1
            max_index = index
        elif direction >= 0 and angles[max_index] - angle > REVERSAL_THRESHOLD:
            extrema.append(max_index)
            direction = -1
            min_index = index
    if direction:
        extrema.append(max_index if direction > 0 else min_index)
    return extrema


def find_half_cycles(
    times: np.ndarray, angles: np.ndarray, cross_axis_angles: np.ndarray
) -> list[HalfCycle]:
    """Split an angle signal at its extrema.

    Args:
        times: (T,) sample times, in seconds.
        angles: (T,) rotation about the axis of interest, in radians.
        cross_axis_angles: (T,) rotation about the other axis, in radians.

    Returns:
        The half cycles, oldest first.
    """
    values = angles.tolist()
    half_cycles = []
    for first_index, last_index in pairwise(_find_extrema(values)):
        angle = values[last_index] - values[first_index]
        progress = (angles[first_index : last_index + 1] - values[first_index]) / angle
        end_offset = np.flatnonzero(progress > END_FRACTION)[0]
        start_offset = np.flatnonzero(progress[:end_offset] < START_FRACTION)[-1]
        start_index = first_index + start_offset
        end_index = first_index + end_offset
        cross_axis_range = np.ptp(cross_axis_angles[start_index : end_index + 1])
        half_cycles.append(HalfCycle(times[start_index], times[end_index], angle, cross_axis_range))
    return half_cycles


class NodDetector:
    """Detects the nods and shakes of one head. A different id, or no head, resets its history."""

    def __init__(self) -> None:
        """Start with an empty history."""
        self._clock = StreamClock()
        self._history: deque[tuple[float, float, float]] = deque()  # time, pitch, yaw
        self._previous_head: Head | None = None
        self._refractory_end = 0.0

    def update(self, head: Head | None, stamp: float | None = None) -> str | None:
        """Process one frame.

        Args:
            head: The head to monitor, or None if the frame has none.
            stamp: The frame's time, in seconds. Without it, frames are 1/30 s apart.

        Returns:
            "nod" or "shake", once per gesture; otherwise None.
        """
        is_continuous = self._clock.advance(stamp)
        now = self._clock.now
        previous_head = self._previous_head
        self._previous_head = head
        if not (head and previous_head and head.id == previous_head.id and is_continuous):
            self._history = deque([(now, 0.0, 0.0)])
            return None
        self._integrate_rotation(previous_head.rotation.T @ head.rotation, now)
        return self._match_gesture(now)

    def _integrate_rotation(self, increment: np.ndarray, now: float) -> None:
        """Accumulate a (3, 3) rotation in the face frame, so that the camera pose is irrelevant."""
        _, pitch, yaw = self._history[-1]
        pitch += (increment[0, 2] - increment[2, 0]) / 2
        yaw += (increment[1, 0] - increment[0, 1]) / 2
        self._history.append((now, pitch, yaw))
        while now - self._history[0][0] > HISTORY_DURATION:
            self._history.popleft()

    def _match_gesture(self, now: float) -> str | None:
        """Return the gesture that has just ended, unless it continues one already reported."""
        times, pitches, yaws = np.array(self._history).T
        half_cycles_by_axis = {
            PITCH_AXIS: find_half_cycles(times, pitches, yaws),
            YAW_AXIS: find_half_cycles(times, yaws, pitches),
        }
        for name, axis, half_cycle_count in GESTURE_PATTERNS:
            half_cycles = half_cycles_by_axis[axis][-half_cycle_count:]
            if len(half_cycles) < half_cycle_count:
                continue
            start_time = half_cycles[0].start_time
            end_time = half_cycles[-1].end_time
            if now - end_time < REFRACTORY_PERIOD / 2 and _is_gesture(half_cycles):
                is_new = (
                    start_time > self._refractory_end - REFRACTORY_PERIOD / 2
                    and now > self._refractory_end
                )
                self._refractory_end = max(self._refractory_end, end_time + REFRACTORY_PERIOD)
                return name if is_new else None
        return None


def _is_gesture(half_cycles: list[HalfCycle]) -> bool:
    """Return True if the half cycles are fast, similar and contiguous; a pair must start down."""
    is_single_nod = len(half_cycles) == 2
    if is_single_nod and not 0 < half_cycles[0].angle < MAX_SINGLE_NOD_AMPLITUDE:
        return False
    amplitudes = [abs(half_cycle.angle) for half_cycle in half_cycles]
    durations = [half_cycle.end_time - half_cycle.start_time for half_cycle in half_cycles]
    pauses = [second.start_time - first.end_time for first, second in pairwise(half_cycles)]
    min_ratio = MIN_SINGLE_NOD_AMPLITUDE_RATIO if is_single_nod else MIN_AMPLITUDE_RATIO
    return (
        max(durations) < MAX_HALF_CYCLE_DURATION
        and max(pauses) < MAX_PAUSE_DURATION
        and min(amplitudes) > min_ratio * max(amplitudes)
        and all(half_cycle.is_valid for half_cycle in half_cycles)
    )
