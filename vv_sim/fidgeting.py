"""Random fidgeting: fast, small and repeated motion of the arm, the wrist and the fingers.

Vectors are in the person frame of `vv_sim.trajectory`.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from vv_core.geometry import compute_norm
from vv_sim.sampling import keep_or_zero, sample_log_uniform
from vv_sim.trajectory import FORWARD, RIGHT, UP

SAMPLE_RATE = 40  # Hz
MAX_PEAK_SPEED = 1.1  # m/s of an oscillation
MAX_LOOP_RADIUS = 0.075  # meters; a larger loop is a circle gesture
MAX_POINTING_LOOP_RADIUS = 0.028  # meters; the same for a pointing hand


class Fidget(NamedTuple):
    """A motion relative to the hand's state at its start.

    Attributes:
        times: (T,) in seconds, after 0.
        offsets: (T, 3) displacements, in meters.
        rotation_vectors: (T, 3) rotations of the hand, in radians.
        finger_weights: (T, 5) progress of each finger toward a second pose, from 0 to 1.
    """

    times: np.ndarray
    offsets: np.ndarray
    rotation_vectors: np.ndarray
    finger_weights: np.ndarray


def sample_fidget(rng: np.random.Generator, *, is_pointing: bool) -> Fidget:
    """Sample one to three overlapping oscillations, with drift and finger motion.

    Args:
        rng: Source of randomness.
        is_pointing: Keep loops too small to be a circle that is drawn with the index finger.
    """
    boundaries = np.r_[0, rng.uniform(0.9, 2.8, rng.integers(1, 4)).cumsum()]
    times = np.arange(1, int(boundaries[-1] * SAMPLE_RATE)) / SAMPLE_RATE
    offsets = _sample_smooth_noise(len(times), rng.uniform(0.15, 0.6), rng)
    offsets *= 0.03 * rng.random() ** 2
    rotation_vectors = _sample_smooth_noise(len(times), rng.uniform(0.1, 0.5), rng)
    rotation_vectors *= rng.uniform(0, 0.22)
    for start, end in zip(boundaries[:-1], boundaries[1:], strict=True):
        fade_duration = rng.uniform(0.15, 0.7)
        envelope = np.clip(np.minimum(times - start, end - times) / fade_duration + 0.5, 0, 1)
        oscillation = envelope[:, None] * _sample_oscillation(times, rng, is_pointing=is_pointing)
        offsets += oscillation
        # The wrist turns the fingers toward the displacement, or the forearm twists with it.
        wrist_gain = keep_or_zero(rng.uniform(-2, 9), 0.7, rng)
        twist = np.outer(oscillation @ rng.normal(0, 3, 3), FORWARD)
        rotation_vectors += 0.8 * np.tanh(wrist_gain * np.cross(FORWARD, oscillation) + twist)
    phases = 2 * np.pi * sample_log_uniform(0.4, 3, rng) * times[:, None]
    finger_weights = 0.5 - 0.5 * np.cos(phases + np.arange(5) * rng.normal(0, 0.7))
    finger_weights *= keep_or_zero(rng.random(), 0.7, rng)
    fade_in = np.clip(times / rng.uniform(0.15, 0.5), 0, 1)[:, None]
    return Fidget(
        times,
        fade_in * (offsets - offsets[0] * np.exp(-times)[:, None]),
        fade_in * rotation_vectors,
        fade_in * finger_weights,
    )


def _sample_oscillation(
    times: np.ndarray, rng: np.random.Generator, *, is_pointing: bool
) -> np.ndarray:
    """Return the (T, 3) displacements of loops, of shaking along a line or of irregular motion."""
    max_loop_radius = MAX_POINTING_LOOP_RADIUS if is_pointing else MAX_LOOP_RADIUS
    selector = rng.random()
    if selector < 0.35:
        noise = _sample_smooth_noise(len(times), rng.uniform(0.09, 0.33), rng)
        return noise * rng.uniform(0.15, 0.65) * max_loop_radius * rng.uniform(0.5, 1.2, 3)
    if selector < 0.68:
        frequency = sample_log_uniform(0.85, 3, rng)
        radius = rng.uniform(0.05, 1) * max_loop_radius
        angle = rng.uniform(0, 2 * np.pi)
        major_axis = np.array([np.cos(angle), rng.normal(0, 0.4), np.sin(angle)])
        minor_axis = np.array([-np.sin(angle), rng.normal(0, 0.6), np.cos(angle)])
        minor_axis *= rng.choice([-1, 1]) * rng.uniform(0.45, 1)
    else:
        frequency = sample_log_uniform(0.4, 2.4, rng)
        radius = sample_log_uniform(0.015, 0.14, rng)
        major_axis = (RIGHT, UP, FORWARD)[rng.choice(3, p=[0.45, 0.45, 0.1])]
        major_axis = major_axis + rng.normal(0, 0.25, 3)
        major_axis /= compute_norm(major_axis)
        minor_axis = rng.normal(0, 0.17, 3)
    radius = min(radius, MAX_PEAK_SPEED / (2 * np.pi * frequency))
    variation = np.exp(_sample_smooth_noise(len(times), 0.35, rng) * rng.uniform(0.05, 0.25))
    phases = rng.uniform(0, 7) + 2 * np.pi * frequency / SAMPLE_RATE * variation[:, 0].cumsum()
    return radius * (
        np.outer(variation[:, 1] * np.sin(phases), major_axis)
        + np.outer(variation[:, 2] * np.cos(phases), minor_axis)
        + np.outer(np.cos(2 * phases + rng.uniform(0, 7)), rng.normal(0, 0.1, 3))
    )


def _sample_smooth_noise(count: int, time_scale: float, rng: np.random.Generator) -> np.ndarray:
    """Return (count, 3) noise of unit variance that is smooth over `time_scale` seconds."""
    sigma = time_scale * SAMPLE_RATE
    noise = gaussian_filter1d(rng.normal(size=(count, 3)), sigma, axis=0, mode="wrap")
    return noise * np.sqrt(2 * np.sqrt(np.pi) * sigma)
