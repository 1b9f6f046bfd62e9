"""Resample pose descriptors from any frame rate, with gaps, to a fixed sample period."""

import numpy as np

from gesture_hmm.skeleton import POSITION

SAMPLE_PERIOD = 1 / 30  # seconds per time step
MAX_INTERPOLATION_GAP = 0.45  # seconds; a longer gap between frames starts a new sequence
HISTORY_LENGTH = 240  # time steps available to the features
_TIME_TOLERANCE = 1e-4  # seconds


class Resampler:
    """Interpolates one hand's descriptors online and keeps the latest time steps.

    Attributes:
        last_frame_time: The time of the latest frame, in seconds.
    """

    def __init__(self, time: float, descriptor: np.ndarray) -> None:
        """Start a sequence with one frame: its time in seconds and its (D,) descriptor."""
        self.last_frame_time = time
        self._start_time = time
        self._last_descriptor = descriptor
        self._step_count = 0
        self._buffer = np.empty((2 * HISTORY_LENGTH, len(descriptor)))
        self._buffer[0] = descriptor
        self._length = 1

    def add_frame(self, time: float, descriptor: np.ndarray) -> list[tuple[float, np.ndarray]]:
        """Add a frame and interpolate the time steps up to it.

        Args:
            time: The frame's time in seconds, at most MAX_INTERPOLATION_GAP after the last one.
            descriptor: The frame's (D,) pose descriptor.

        Returns:
            For each new time step, its time and the (T, D) history that ends with it, where T is
            at most HISTORY_LENGTH. The histories are views that are valid until the next call.
        """
        if self._length > 1.5 * HISTORY_LENGTH:
            self._buffer[:HISTORY_LENGTH] = self._get_history()
            self._length = HISTORY_LENGTH
        steps = []
        while True:
            step_time = self._start_time + (self._step_count + 1) * SAMPLE_PERIOD
            if not step_time <= time + _TIME_TOLERANCE:
                break
            weight = (step_time - self.last_frame_time) / (time - self.last_frame_time)
            change = descriptor - self._last_descriptor
            self._buffer[self._length] = self._last_descriptor + weight * change
            self._step_count += 1
            self._length += 1
            steps.append((step_time, self._get_history()))
        self.last_frame_time = time
        self._last_descriptor = descriptor
        return steps

    def clear_trajectory(self) -> None:
        """Set all past positions to the current one, so that no stroke is detected twice."""
        self._buffer[: self._length, POSITION] = self._buffer[self._length - 1, POSITION]

    def _get_history(self) -> np.ndarray:
        return self._buffer[max(self._length - HISTORY_LENGTH, 0) : self._length]


def resample_descriptors(
    times: np.ndarray, descriptors: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Resample a whole sequence, with the same result as a `Resampler`.

    Args:
        times: (N,) increasing frame times, in seconds.
        descriptors: (N, D) pose descriptors.

    Returns:
        The (T,) times of the time steps in seconds, and their (T, D) descriptors.
    """
    step_times = np.arange(times[0], times[-1] + _TIME_TOLERANCE, SAMPLE_PERIOD)
    columns = [np.interp(step_times, times, column) for column in descriptors.T]
    return step_times, np.stack(columns, 1)
