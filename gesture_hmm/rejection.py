"""The rejection model of taught strokes: a background of other strokes that compete for a match.

The background has lines and common letters, digits and symbols. The glyphs that best resemble a
taught gesture are that gesture, so they do not compete with it.
"""

from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np

from gesture_hmm.kinds import GestureKind
from gesture_hmm.matching import (
    MATCH_THRESHOLD,
    Template,
    compute_stroke_distances,
    make_stroke_template,
)
from gesture_hmm.templates import Example
from gesture_hmm.trajectory import extract_trajectory
from vv_sim.glyphs import LINE_GLYPHS, NON_GESTURE_GLYPHS
from vv_sim.strokes import sample_glyph_stroke

MAX_STROKE_DISTANCE = 0.85  # From a stroke to the nearest example.
MAX_COMPETITOR_RATIO = 1.15  # That distance divided by the distance to the nearest competitor.
# A glyph is the taught gesture if its distance to the examples is within this factor of the
# nearest glyph's, and below MATCH_THRESHOLD.
SAME_GLYPH_RATIO = 1.15
MIN_DURATION_RATIO = 0.6  # A shorter part of a stroke, such as its last side, is not compared.
VARIANTS_PER_GLYPH = 8
_GLYPH_SIZE = 0.25  # meters


def accepts_match(
    segments: Sequence[Template], distance: float, examples: Sequence[Example]
) -> bool:
    """Return True if the last of `segments` is the taught gesture, and not some other movement.

    Args:
        segments: The held pose that has just been completed, or the stroke from several possible
            starts, shortest first. A competitor may also match a slightly shorter one, because
            the approach to one digit can make it resemble another.
        distance: The distance from the last segment to the nearest of `examples`.
        examples: The examples of the nearest taught gesture.
    """
    if segments[0].kind is GestureKind.HELD:
        return distance < MATCH_THRESHOLD
    if distance >= MAX_STROKE_DISTANCE:
        return False
    competitors = select_competitors(examples)
    return all(
        (distance < MAX_COMPETITOR_RATIO * compute_stroke_distances(item.values, competitors)).all()
        for item in segments
        if item.start_age >= MIN_DURATION_RATIO * segments[-1].start_age
    )


def select_competitors(examples: Sequence[Example]) -> np.ndarray:
    """Return the (N, TEMPLATE_POINT_COUNT, 4) background strokes that differ from `examples`."""
    strokes = [example.template for example in examples if example.kind is GestureKind.STROKE]
    return _select_competitors(tuple(filter(None, strokes)))


@lru_cache(maxsize=128)
def _select_competitors(templates: tuple[Template, ...]) -> np.ndarray:
    if not templates:
        return np.empty((0, 0, 4))
    background = _generate_background()
    strokes = np.concatenate(background)
    distances = np.array([compute_stroke_distances(item.values, strokes) for item in templates])
    glyph_distances = distances.reshape(len(templates), len(background), -1).min(2).mean(0)
    min_distance = min(SAME_GLYPH_RATIO * glyph_distances.min(), MATCH_THRESHOLD)
    return np.concatenate(background[glyph_distances > min_distance])


@cache
def _generate_background() -> np.ndarray:
    """Return the (G, VARIANTS_PER_GLYPH, TEMPLATE_POINT_COUNT, 4) templates of all glyphs."""
    rng = np.random.default_rng(0)
    return np.array(
        [
            [_make_path_values(sample_glyph_stroke(glyph, rng)) for _ in range(VARIANTS_PER_GLYPH)]
            for glyph in (*NON_GESTURE_GLYPHS, *LINE_GLYPHS)
        ]
    )


def _make_path_values(path: np.ndarray) -> np.ndarray:
    """Return the template values of an (N, 2) path of size 1."""
    trajectory = extract_trajectory(_GLYPH_SIZE * np.insert(path, 1, 0, axis=1))
    template = make_stroke_template(trajectory, len(trajectory) - 2)
    assert template is not None
    return template.values
