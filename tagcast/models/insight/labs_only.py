"""Forecasts that see no input. A sensor's inputs help only if it beats the best of them."""

import numpy as np
from numpy.typing import NDArray
from scipy.linalg import lapack

from tagcast.models.base import Floats

# The share of each new result in a smoothed level: from repeating the last lab (1) to the mean of all (0).
SMOOTHING = (1.0, 0.8, 0.6, 0.45, 0.3, 0.2, 0.12, 0.06, 0.02, 0.0)
_REGRESSED_LEVELS = [SMOOTHING.index(share) for share in (0.3, 0.06, 0.0)]
_REGRESSED_LABS = 3  # the latest results, enough to carry on a trend or a swing
_FORGETTING = 0.002  # a result's weight in the regression falls by this share with each later one
_RIDGE = 2.0  # results' worth of belief that the smoothed level needs no correction
_JUMP = 3.0  # times the usual innovation, from which a result starts a new level
_LEVEL_MEMORY = 30  # results; the most that a level between two jumps is averaged over


def labs_only_forecasts(values: Floats, known: NDArray[np.intp]) -> Floats:
    """A column of forecasts per method, and a row per result.

    `values` are in order of arrival, and `known` says how many of them had arrived when each one's forecast was due.
    The row of a result with none before it is NaN.

    >>> forecasts = labs_only_forecasts(np.array([1.0, 3.0, 8.0]), known=np.array([0, 1, 2]))
    >>> forecasts[2, [SMOOTHING.index(1), SMOOTHING.index(0)]]
    array([3., 2.])
    """
    first, values = values[0], values - values[0]  # keeps the sums small
    levels = np.column_stack([_smoothed(values, share) for share in SMOOTHING])
    newest = np.maximum(known - 1, 0)
    regressed = _regressed(values, levels, known)
    forecasts = np.column_stack([levels[newest], _level_since_jump(values)[newest], regressed])
    return np.where(known[:, None] > 0, forecasts + first, np.nan)


def _fading_sums(terms: Floats, forgetting: float) -> Floats:
    """Running sums down the rows, in which each earlier row has lost a share of its weight at every step."""
    # The recursion is a banded system. Importing scipy.signal for its filter would add a second to every replay.
    recursion = np.repeat([[1.0], [forgetting - 1.0]], len(terms), axis=1)
    sums: Floats = lapack.dtbtrs(recursion, terms.reshape(len(terms), -1), uplo="L")[0]
    return sums.reshape(terms.shape)


def _smoothed(values: Floats, share: float) -> Floats:
    return _fading_sums(values, share) / _fading_sums(np.ones(len(values)), share)


def _level_since_jump(values: Floats) -> Floats:
    """The mean since the last large innovation, which suits a quality that moves in steps."""
    levels, level, count, variance = [], 0.0, 0, 0.0
    for seen, value in enumerate(values.tolist()):
        squared = (value - level) ** 2
        count = 1 if squared > _JUMP**2 * variance else min(count + 1, _LEVEL_MEMORY)
        usable = min(squared, _JUMP**2 * variance) or squared
        variance += (usable - variance) / min(max(seen, 1), _LEVEL_MEMORY)
        level += (value - level) / count
        levels.append(level)
    return np.array(levels)


def _regressed(values: Floats, levels: Floats, known: NDArray[np.intp]) -> Floats:
    """A recursive regression on the latest results and levels, which learns how the labs return to their mean."""
    newest = np.maximum(known - 1, 0)
    anchor, *slower = levels[newest][:, _REGRESSED_LEVELS].T
    latest = values[np.maximum(newest[:, None] - np.arange(_REGRESSED_LABS), 0)]
    rows = np.column_stack([latest, *slower]) - anchor[:, None]
    gram = _fading_sums(rows[:, :, None] * rows[:, None, :], _FORGETTING)[newest]
    moment = _fading_sums(rows * (values - anchor)[:, None], _FORGETTING)[newest]
    typical = gram[:, 0, 0] / _fading_sums(np.ones(len(values)), _FORGETTING)[newest]
    ridge = np.where(typical > 0, _RIDGE * typical / rows.shape[1], 1.0)
    slopes = np.linalg.solve(gram + ridge[:, None, None] * np.eye(rows.shape[1]), moment[:, :, None])[:, :, 0]
    forecasts: Floats = anchor + np.vecdot(rows, slopes)
    return forecasts
