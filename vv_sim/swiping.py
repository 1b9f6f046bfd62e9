"""Random swipes: a wind-up, an arc that turns at the wrist, and a return.

Positions and axes are in the person frame of `vv_sim.trajectory`.
"""

from dataclasses import dataclass

import numpy as np
from scipy.spatial.transform import Rotation

from vv_core.geometry import make_axis_rotation
from vv_sim.sampling import keep_or_zero, sample_log_uniform
from vv_sim.trajectory import FORWARD, PALM_DOWN, PALM_IN, RIGHT, UP, perturb_axes

MINIMUM_JERK_PEAK = 1.875  # The peak speed of a minimum-jerk movement relative to its mean speed.
MIN_PEAK_SPEED = 0.27  # m/s; a slower movement is not a swipe.
MAX_PEAK_SPEED = 2.4  # m/s


@dataclass(frozen=True)
class Swipe:
    """The main movement of a swipe.

    Attributes:
        displacement: (3,) from the start to the end, in meters.
        arc_offset: (3,) displacement of the path's midpoint from the straight line, in meters.
        duration: In seconds.
        harmonicity: The velocity profile, as in `HandTrajectory.append_move`.
        start_axes: (3, 3) hand axes at the start.
        end_axes: (3, 3) hand axes at the end.
        needs_pause: True if only a preceding pause distinguishes the swipe from fidgeting.
    """

    displacement: np.ndarray
    arc_offset: np.ndarray
    duration: float
    harmonicity: float
    start_axes: np.ndarray
    end_axes: np.ndarray
    needs_pause: bool


def sample_swipe(direction: np.ndarray, rng: np.random.Generator, *, is_left: bool) -> Swipe:
    """Sample a swipe.

    Args:
        direction: RIGHT, UP or the opposite of either.
        rng: Source of randomness.
        is_left: True if the hand axes will be mirrored into those of a left hand.
    """
    if direction[2] != 0 or rng.random() < 0.06:
        return _sample_palm_down_swipe(direction, rng, is_left=is_left)
    return _sample_sideways_swipe(direction[0], rng, is_left=is_left)


def _sample_palm_down_swipe(
    direction: np.ndarray, rng: np.random.Generator, *, is_left: bool
) -> Swipe:
    """Sample a fast, straight swipe. A slow one would be a hand that is raised or put aside."""
    distance = rng.uniform(0.2, 0.45)
    displacement = perturb_axes(np.eye(3), 0.13, rng) @ direction * distance
    start_axes = perturb_axes(PALM_DOWN, 0.25, rng)
    flick_angle = rng.uniform(0, 0.9) * (0.7 * direction[2] + direction[0] * (1 if is_left else -1))
    end_axes = make_axis_rotation(0 if direction[2] else 2, flick_angle) @ start_axes
    duration = rng.uniform(0.16, 0.3) + distance * rng.uniform(0.3, 1)
    arc_offset = rng.normal(0, 0.015, 3)
    return Swipe(displacement, arc_offset, duration, 0.0, start_axes, end_axes, needs_pause=True)


def _sample_sideways_swipe(sign: float, rng: np.random.Generator, *, is_left: bool) -> Swipe:
    """Sample a swipe to the right (`sign` 1) or left (-1), with the palm forward or inward."""
    mirror_sign = -1 if is_left else 1
    is_flick = rng.random() < 0.42  # Mostly a flexion or extension of the wrist.
    if is_flick:
        distance = sample_log_uniform(0.13, 0.55, rng)
        duration = sample_log_uniform(0.2, 0.8, rng)
        elevation, pronation = rng.uniform((0.3, -0.2), (1.2, 0.6))
        yaw, roll = rng.uniform((0.9, 0.1), (2.2, 0.9))
        slope, arc_height = rng.normal((0.25, -0.04), (0.22, 0.15))
    else:
        distance = sample_log_uniform(0.11, 0.42, rng)
        duration = sample_log_uniform(0.4, 1.8, rng)
        elevation = rng.uniform(0.9, 1.6) if rng.random() < 0.82 else rng.uniform(-0.1, 0.9)
        pronation = rng.uniform(-0.2, 1.7 if elevation > 0.9 else 0.5)
        yaw = keep_or_zero(rng.uniform(-0.3, 1.5), 0.7, rng)
        roll = keep_or_zero(rng.uniform(0, 0.9), 0.7, rng)
        slope, arc_height = rng.normal((-0.04, 0.0), (0.15, 0.16))
    peak_distance = MINIMUM_JERK_PEAK * distance
    duration = np.clip(duration, peak_distance / MAX_PEAK_SPEED, peak_distance / MIN_PEAK_SPEED)

    middle_axes = make_axis_rotation(0, elevation) @ make_axis_rotation(1, -pronation) @ PALM_IN
    middle_axes = make_axis_rotation(1, rng.uniform(-0.4, 0.1)) @ middle_axes
    middle_axes = perturb_axes(middle_axes, 0.15, rng)
    half_swing = Rotation.from_rotvec(sign * mirror_sign * (roll * FORWARD - yaw * UP) / 2)
    tilt = mirror_sign * (slope * UP + rng.normal(0, 0.22) * FORWARD)
    return Swipe(
        displacement=sign * distance * (RIGHT + tilt),
        arc_offset=distance * (rng.normal(0.08, 0.1) * FORWARD + arc_height * UP),
        duration=duration,
        harmonicity=min(rng.uniform(0, 1.3), 1),
        start_axes=half_swing.inv().as_matrix() @ middle_axes,
        end_axes=half_swing.as_matrix() @ middle_axes,
        needs_pause=False,
    )
