"""Random hand-drawn shapes, letters and scribbles, as 2D paths with x right and y up."""

import numpy as np
from scipy.ndimage import gaussian_filter1d, maximum_filter1d

from vv_sim.glyphs import LETTER_B_GLYPHS, LETTER_M_GLYPHS, NON_GESTURE_GLYPHS
from vv_sim.sampling import keep_or_zero

POINT_COUNT = 128
POINTS_PER_LAP = 200  # Of a closed shape, before it is resampled to POINT_COUNT.
CLOSED_SHAPES = ("circle", "triangle", "rectangle")
LETTER_GLYPHS = {"letter_b": LETTER_B_GLYPHS, "letter_m": LETTER_M_GLYPHS}


def sample_stroke(name: str, rng: np.random.Generator) -> np.ndarray:
    """Sample the path of a stroke.

    Args:
        name: One of CLOSED_SHAPES, a key of LETTER_GLYPHS, or "" for a non-gesture stroke.
        rng: Source of randomness.

    Returns:
        (POINT_COUNT, 2) evenly spaced points, centered on the origin, with a longest side of 1.
    """
    if name in CLOSED_SHAPES:
        path = _sample_closed_shape(name, rng.uniform(0.92, 1.12), rng)
    elif name:
        path = _sample_glyph_path(rng.choice(LETTER_GLYPHS[name]), rng)
    else:
        path = _sample_non_gesture_path(rng)
    return _distort_path(path, rng)


def sample_hurried_circle(rng: np.random.Generator) -> np.ndarray:
    """Sample a circle that often starts inside and is left open, normalized as any stroke."""
    path = _sample_circle(rng.uniform(0.8, 1.12), rng, lead_in_probability=0.5)
    return _distort_path(path, rng)


def sample_glyph_stroke(glyph: str, rng: np.random.Generator) -> np.ndarray:
    """Sample the path of one string of `vv_sim.glyphs`, normalized as by `sample_stroke`."""
    return _distort_path(_sample_glyph_path(glyph, rng), rng)


def sample_timing(path: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Sample a velocity profile that is slow in tight curves and at both ends.

    Args:
        path: (N, 2) evenly spaced points.
        rng: Source of randomness.

    Returns:
        (N,) increasing times from 0 to 1, at which the points are reached.
    """
    steps = np.diff(path, axis=0)
    step_count = len(steps)
    headings = np.unwrap(np.arctan2(steps[:, 1], steps[:, 0]))
    curvature = np.abs(np.diff(headings, prepend=np.nan))
    curvature = gaussian_filter1d(np.nan_to_num(curvature), rng.uniform(1, 3))
    durations = (curvature + 0.02) ** rng.uniform(0, 0.9)
    durations *= np.exp(0.2 * _sample_tremor(step_count, rng)[:, 0])
    if rng.random() < 0.4:  # Each side is a separate movement, with a near stop at the corners.
        corners = np.flatnonzero(curvature >= maximum_filter1d(curvature, 21).clip(0.13))
        stops = np.r_[0, corners, step_count - 1]
        stop_distances = np.abs(np.arange(step_count)[:, None] - stops).min(1)
        durations *= ((stop_distances + 0.5) ** -0.7 / durations) ** rng.uniform(0.5, 1)
        max_dwell = durations.sum() * rng.uniform(0, 0.12)
        durations[corners] += max_dwell * rng.uniform(0, 1, len(corners))
    progress = np.linspace(0, 1, step_count)
    end_weights = np.exp([-30 * progress, 30 * progress - 30])
    durations *= 1 + rng.uniform(-2, 5, 2).clip(0) @ end_weights
    return np.r_[0, durations.cumsum()] / durations.sum()


def resample_path(path: np.ndarray, count: int = POINT_COUNT) -> np.ndarray:
    """Resample (N, 2) points to (count, 2) points at equal intervals of arc length."""
    arc_lengths = np.r_[0, np.linalg.norm(np.diff(path, axis=0), axis=1).cumsum()]
    targets = np.linspace(0, arc_lengths[-1], count)
    return np.stack([np.interp(targets, arc_lengths, values) for values in path.T], 1)


def _sample_non_gesture_path(rng: np.random.Generator) -> np.ndarray:
    """Sample another glyph, an unfinished shape, a scribble or a waving motion."""
    selector = rng.random()
    if selector < 0.5:
        path = _sample_glyph_path(rng.choice(NON_GESTURE_GLYPHS), rng)
        if rng.random() < 0.2:  # Randomly reversed and mirrored.
            path = path[:: rng.choice([-1, 1])] * rng.choice([-1, 1], 2)
        return path
    if selector < 0.65:
        shape = str(rng.choice(CLOSED_SHAPES))
        return _sample_closed_shape(shape, rng.uniform(0.25, 0.7), rng)
    if selector < 0.85:  # A scribble that ends far from its start.
        knots = rng.normal(size=(rng.integers(3, 8), 2)).cumsum(0)
        path = _interpolate_spline(knots) if rng.random() < 0.6 else knots
        drift = np.linspace(0, 0.5, POINT_COUNT)[:, None] * (knots[-1] - knots[0])
        return resample_path(path) + drift
    phases = np.linspace(0, rng.uniform(5, 22), 200)
    curvature = rng.normal(0, 0.2)
    path = np.c_[np.sin(phases), curvature * np.sin(phases) ** 2 + rng.normal(0, 0.012) * phases]
    angle = rng.normal(0, 0.3) if rng.random() < 0.6 else rng.uniform(0, 7)
    return path @ _make_rotation(angle)


def _sample_closed_shape(name: str, laps: float, rng: np.random.Generator) -> np.ndarray:
    """Trace about `laps` laps of one of CLOSED_SHAPES, in either direction."""
    if name == "circle":
        return _sample_circle(laps, rng)
    if name == "triangle":
        corners = np.array([[-1, 0], [1, 0], [rng.normal(0, 0.3), rng.uniform(0.8, 2.8)]])
        corners = corners @ _make_rotation(keep_or_zero(rng.uniform(0, 7), 0.2, rng))
    else:
        aspect_ratio = np.exp(rng.normal(0.15, 0.3))
        corners = np.array([[-1, -1], [1, -1], [1, 1], [-1, 1]]) * (aspect_ratio, 1)
    return _trace_polygon(corners, laps, rng)


def _sample_circle(
    laps: float, rng: np.random.Generator, lead_in_probability: float = 0.12
) -> np.ndarray:
    """Trace an ellipse whose radius drifts; a complete one sometimes gets up to 1.1 more laps."""
    extra_laps = rng.uniform(0, 1.1)
    if laps > 0.8 and rng.random() < 0.15:
        laps += extra_laps
    start_angle = rng.uniform(0, 7)
    angles = start_angle + rng.choice([-1, 1]) * np.linspace(0, 2 * np.pi * laps, POINTS_PER_LAP)
    radii = 1 + rng.normal(0, 0.09) * np.linspace(-1, 1, POINTS_PER_LAP)
    path = np.c_[np.cos(angles), np.sin(angles) * np.exp(rng.normal(0, 0.15))] * radii[:, None]
    if rng.random() < lead_in_probability:  # A lead-in that spirals out from the center.
        knots = np.array([path[-25] * rng.uniform(0, 0.4), path[-15] * 0.8, path[0]])
        path = np.r_[_interpolate_spline(knots), path]
    return path @ _make_rotation(rng.uniform(0, 7))


def _trace_polygon(corners: np.ndarray, laps: float, rng: np.random.Generator) -> np.ndarray:
    """Trace (N, 2) `corners`, usually starting from one of them."""
    corners = np.roll(corners[:: rng.choice([-1, 1])], rng.integers(4), 0)
    vertex_count = 2 * len(corners) + 1  # Two laps.
    path = np.tile(corners + rng.normal(0, 0.05, corners.shape), (3, 1))[:vertex_count]
    path = resample_path(path + rng.normal(0, 0.06, (vertex_count, 2)), 2 * POINTS_PER_LAP)
    smoothing_offsets = gaussian_filter1d(path, 12, axis=0, mode="nearest") - path
    path -= smoothing_offsets * keep_or_zero(rng.uniform(0, 0.8), 0.3, rng)  # Sharper corners.
    start = int(keep_or_zero(int(rng.integers(60)), 0.15, rng))
    if laps >= 1 and rng.random() >= 0.3:
        laps = 1.0
    path = path[start : start + int(POINTS_PER_LAP * laps) + 1]
    if rng.random() < 0.4:  # The last side overshoots, or misses the first.
        path = np.r_[path, [path[-1] + (path[-1] - path[-2]) * rng.uniform(0, 20)]]
        path = path + np.linspace(0, 1, len(path))[:, None] ** 3 * rng.normal(0, 0.22, 2)
    return path


def _sample_glyph_path(glyph: str, rng: np.random.Generator) -> np.ndarray:
    """Return a spline through the jittered control points of a `vv_sim.glyphs` string."""
    # One offset per grid point, so that a point that is visited twice moves consistently.
    offsets = rng.normal(0, rng.uniform(0.15, 0.45), (10, 10, 2))
    curves = []
    for segment in glyph.split("|"):
        knots = np.array([[int(digit) for digit in pair] for pair in segment.split()])
        curves.append(_interpolate_spline(knots + offsets[knots[:, 0], knots[:, 1]]))
    path = np.concatenate(curves)
    path[:, 1] += rng.normal(0.01, 0.025) * (path[:, 1] - 4.5) ** 2  # Long stems, small bowls.
    return path


def _interpolate_spline(knots: np.ndarray) -> np.ndarray:
    """Return the Catmull-Rom curve through (N, 2) knots, at 10 points per segment."""
    tangents = np.gradient(knots, axis=0)
    start, end = knots[:-1, None], knots[1:, None]
    start_tangent, end_tangent = tangents[:-1, None], tangents[1:, None]
    t = np.linspace(0, 1, 10)[:, None]
    curve = (
        start
        + (end - start) * t * t * (3 - 2 * t)
        + t * (1 - t) * (start_tangent * (1 - t) - end_tangent * t)
    )
    return curve.reshape(-1, 2)


def _make_rotation(angle: float) -> np.ndarray:
    """Return the (2, 2) matrix that rotates row vectors counterclockwise by `angle` radians."""
    return np.array([[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]])


def _sample_tremor(count: int, rng: np.random.Generator) -> np.ndarray:
    """Return (count, 2) smooth noise of about unit variance."""
    phases = np.linspace(0, 1, count)[:, None, None] * rng.uniform(3, 35, (2, 4))
    return np.sin(phases + rng.uniform(0, 7, (2, 4))).sum(2) * 0.7


def _distort_path(path: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Shear, stretch, jitter and smooth a path, add hooks at its ends, and normalize it."""
    shear = np.array([[np.exp(rng.normal(0, 0.15)), 0], [rng.normal(0.02, 0.1), 1]])
    path = resample_path(path @ shear @ _make_rotation(rng.normal(0, 0.08)))
    path /= np.ptp(path, axis=0).max()
    path += _sample_tremor(POINT_COUNT, rng) * rng.uniform(0, 0.02)
    decay = np.exp(-np.arange(POINT_COUNT) / 2.5)[:, None]
    hooks = rng.normal(0, 0.07, (2, 2))
    hooks[rng.random(2) >= 0.3] = 0
    path += decay * hooks[0] + decay[::-1] * hooks[1]
    path = resample_path(gaussian_filter1d(path, rng.uniform(0.3, 2.2), axis=0, mode="nearest"))
    return (path - (path.max(0) + path.min(0)) / 2) / np.ptp(path, axis=0).max()
