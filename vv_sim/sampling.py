"""Random sampling shared by the generators.

A seed must always give the same sample, so the order of draws in this package is part of its
behavior. Reordering two draws changes every dataset, the demo and the seeded tests.
"""

import numpy as np


def keep_or_zero(value: float, probability: float, rng: np.random.Generator) -> float:
    """Return `value` with the given `probability`, and 0 otherwise."""
    return value if rng.random() < probability else 0.0


def sample_log_uniform(low: float, high: float, rng: np.random.Generator) -> float:
    """Sample a value from `low` to `high` whose logarithm is uniformly distributed."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))
