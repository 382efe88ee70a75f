"""From a spec and a risk to the range in which the expected quality should lie."""

import numpy as np
from scipy.special import ndtr, ndtri

from tagcast.arrays import Floats

_ROUNDS = 6  # each one takes the far limit's share of the risk more exactly
_WIDE = 20  # standard errors of a spec, from which that share is nothing


def backed_off(spec: tuple[float, float], error: Floats, risk: float) -> Floats:
    """By row, the lowest and highest quality with no more than `risk` off spec, given its standard error.

    Where the spec is too narrow for that, both are its middle.

    >>> backed_off((76, np.inf), np.array([0.5]), 0.05).round(2)
    array([[76.82,   inf]])
    >>> backed_off((1.9, 2.1), np.array([0.02, 0.08]), 0.05).round(3)
    array([[1.933, 2.067],
           [2.   , 2.   ]])
    """
    low, high = spec
    width = (high - low) / error
    margin = np.minimum(-ndtri(risk), width / 2)  # in standard errors
    for _ in range(_ROUNDS if (width < _WIDE).any() else 0):
        left_for_near_limit = np.maximum(risk - ndtr(margin - width), 1e-12)
        margin = np.minimum(-ndtri(left_for_near_limit), width / 2)
    lowest = low + margin * error
    return np.column_stack([lowest, np.maximum(high - margin * error, lowest)])
