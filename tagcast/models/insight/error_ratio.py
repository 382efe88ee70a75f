"""How sure it is that one forecast's errors are smaller than another's, on the same samples."""

import math

import numpy as np

from tagcast.models.base import Floats

FEWEST = 30  # samples, below which no range is given
NEGLIGIBLE = 0.02  # a difference in error of this share is of no use to a plant, however certain
# Neighbouring errors go together, so they are summed over stretches of time, which go together far less.
_BATCHES, _STUDENT = 15, 2.145  # the 97.5% point of Student's t with 14 degrees of freedom


def rmse(errors: Floats) -> float:
    """The root mean square, or NaN of none."""
    return float(np.sqrt(np.mean(np.square(errors)))) if len(errors) else math.nan


def ratio_range(ours: Floats, theirs: Floats) -> tuple[float, float]:
    """The 95% range of the ratio of two RMSEs, by Fieller's method. It may be open. The errors are in time order."""
    errors = np.column_stack([ours, theirs])
    squares = (errors / (abs(errors).max() or 1.0)) ** 2
    batches = np.array([batch.sum(axis=0) for batch in np.array_split(squares, _BATCHES)])
    means = batches.mean(axis=0)
    (first, both), (_, second) = (np.outer(means, means) - _STUDENT**2 * np.cov(batches.T) / _BATCHES).tolist()
    root = both + math.sqrt(max(both**2 - first * second, 0))
    low = math.sqrt(first / root) if first > 0 and root > 0 else 0.0
    return low, math.sqrt(max(root, 0) / second) if second > 0 else math.inf
