"""Convert a hand's evidence and expected errors into confidences."""

import math

import numpy as np

HALF_CONFIDENCE_ERROR = 0.02  # Expected joint error that halves a confidence, in meters.


def compute_confidence(evidence: float, expected_error: float) -> float:
    """Return the probability of a hand, reduced as the `expected_error` in meters grows."""
    return (1 + math.tanh(evidence / 2)) / 2 / (1 + (expected_error / HALF_CONFIDENCE_ERROR) ** 3)


def compute_joint_confidence(joint_errors: np.ndarray, is_visible: np.ndarray) -> np.ndarray:
    """Return (21,) values: above 0.5 if visible, and within each half, lower for a larger error."""
    return 0.5 * is_visible + 0.5 / (1 + (joint_errors / HALF_CONFIDENCE_ERROR) ** 3)
