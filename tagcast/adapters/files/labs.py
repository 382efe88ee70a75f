"""Lab results that a historian has filled in between samples, by holding the last one or by drawing a line."""

import numpy as np
from numpy.typing import NDArray

from tagcast.times import HOUR

_ON_EVERY_ROW = 0.8  # of the rows, allowing for gaps
_MAX_CHANGING = 0.25  # of values that come more often than any lab works, for them to be held
_MAX_CORNERS = 0.55  # of the points; a sample on every other row, and a little more
_SINGLE_PRECISION = 2e-7  # historians store floats to about this share of their size


def fresh_results(
    times: NDArray[np.int64], values: NDArray[np.float64], rows: NDArray[np.int64] | None
) -> tuple[NDArray[np.bool_], str]:
    """Which entries are samples, and what the others are. `rows` are the times at which a typical input has a value.

    >>> times = np.arange(12)
    >>> keep, why = fresh_results(times, np.repeat([1.9, 2.0, 1.8], 4), times)
    >>> times[keep].tolist(), why
    ([0, 4, 8], 'repeats of the last result')
    """
    everything = np.ones(len(times), bool)
    if len(times) < 8:
        return everything, ""
    between = np.inf if rows is None else np.searchsorted(rows, times[-1], "right") - np.searchsorted(rows, times[0])
    on_every_row = len(times) >= _ON_EVERY_ROW * between
    changed = np.append(True, values[1:] != values[:-1])
    runs = np.diff(np.flatnonzero(changed))[1:]
    regular = len(runs) >= 10 and np.gcd.reduce(runs) > 1
    frequent = np.median(np.diff(times)) < HOUR and changed.mean() < _MAX_CHANGING
    if (on_every_row and changed.mean() < 0.5) or regular or frequent:
        return changed, "repeats of the last result"
    corners = _corners(times, values) if on_every_row else None
    if corners is not None:
        return corners, "points on a straight line between two results"
    return everything, ""


def _corners(times: NDArray[np.int64], values: NDArray[np.float64]) -> NDArray[np.bool_] | None:
    """The ends of the straight stretches, if the series is made of them. A smooth curve has no sharp corners."""
    share = (times[1:-1] - times[:-2]) / (times[2:] - times[:-2])
    bend = np.abs(values[1:-1] - values[:-2] - share * (values[2:] - values[:-2]))
    exact = (10.0**-digits for digits in range(9) if np.allclose(values, values.round(digits), rtol=1e-13, atol=0))
    rounding = 1.01 * max(next(exact, 0.0), _SINGLE_PRECISION * float(np.abs(values).max()))
    corner = bend > rounding
    if not (corner.sum() >= 5 and corner.mean() <= _MAX_CORNERS and np.median(bend[corner]) > 3 * rounding):
        return None
    # A sample between two rows bends the line at both, and more at the nearer one.
    twins = corner[1:] & corner[:-1]
    slopes = (np.diff(values) / np.diff(times))[2:][corner[:-1] & ~corner[1:]]
    rough = (twins[1:] & twins[:-1]).sum() > 0.1 * corner.sum()
    sawtooth = 2 * len(np.unique(slopes.astype(np.float32))) < len(slopes)
    if rough or sawtooth:
        return None
    corner[np.flatnonzero(twins) + (bend[1:] < bend[:-1])[twins]] = False
    # The last row may lie anywhere on the line to a sample after the end of the file.
    return np.concatenate([[True], corner, [False]])
