"""Adaptive low-pass filtering: low jitter at rest and low lag in motion."""

import numpy as np

VELOCITY_CUTOFF = 1.5  # Hz, of the low-pass filter on the velocity estimate.


class OneEuroFilter:
    """The 1-euro filter (Casiez et al. 2012), with a separate cutoff frequency for each point.

    Attributes:
        value: (N, 3) the latest filtered positions, in meters.
    """

    def __init__(self, initial_points: np.ndarray, *, cutoff: float, gain: float) -> None:
        """Initialize the filter at rest.

        Args:
            initial_points: (N, 3) positions, in meters.
            cutoff: Cutoff frequency at rest, in Hz.
            gain: Increase of the cutoff frequency with speed, in Hz per m/s.
        """
        self._cutoff = cutoff
        self._gain = gain
        self._velocity = np.zeros_like(initial_points)
        self.value = initial_points

    def update(self, points: np.ndarray, elapsed: float) -> np.ndarray:
        """Filter one measurement.

        Args:
            points: (N, 3) measured positions, in meters.
            elapsed: Time since the previous measurement, in seconds. Must be positive.

        Returns:
            (N, 3) filtered positions, in meters.
        """
        displacement = points - self.value
        velocity_factor = _compute_smoothing_factor(VELOCITY_CUTOFF, elapsed)
        self._velocity += (displacement / elapsed - self._velocity) * velocity_factor
        speed = np.sqrt(np.square(self._velocity).sum(1, keepdims=True))
        position_factor = _compute_smoothing_factor(self._cutoff + self._gain * speed, elapsed)
        self.value = self.value + displacement * position_factor
        return self.value


def _compute_smoothing_factor(cutoff: float | np.ndarray, elapsed: float) -> float | np.ndarray:
    """Return the weight of a new sample in a first-order low-pass filter."""
    return 1 / (1 + 1 / (2 * np.pi * cutoff * elapsed))
