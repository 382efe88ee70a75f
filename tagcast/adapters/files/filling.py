"""Tells a lab's samples from what a historian has filled in between them, by holding the last or by drawing a line."""

from enum import Enum

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tagcast.times import HOUR, MINUTE

_ON_EVERY_ROW = 0.8  # of the rows, allowing for gaps
_MAX_CHANGING = 0.5  # of the rows of a column that holds its value
FASTEST_LAB = 20 * MINUTE  # between samples
_MIN_ROWS = 8  # before the values themselves show anything
_MIN_SINGLES = 0.2  # of the runs of equal values. Rounded results often differ for one row; a held one does not.
_MAX_CORNERS = 0.55  # of the points; a sample on every other row, and a little more
_SINGLE_PRECISION = 2e-7  # historians store floats to about this share of their size


class Filling(Enum):
    """What stands between a lab's samples."""

    NONE = ""
    HELD = "repeats of the last result"
    LINE = "points on a straight line between two results"


def find_samples(rows: pl.DataFrame, process: NDArray[np.int64] | None) -> tuple[NDArray[np.bool_], Filling]:
    """Which of a whole record's `lab_rows` are samples. They have values, and are in order of time.

    `process` are the times at which a typical input has a value.

    >>> times = np.arange(12)
    >>> rows = pl.DataFrame({"time": times, "value": np.repeat([1.9, 2.0, 1.8], 4)})
    >>> rows = rows.with_columns(reported=None, sample_id=None, in_lab_table=False, among_others=True)
    >>> keep, filling = find_samples(rows, times)
    >>> times[keep].tolist(), filling.value
    ([0, 4, 8], 'repeats of the last result')
    """
    times, values = rows["time"].to_numpy(), rows["value"].to_numpy()
    everything = np.ones(len(times), bool)
    if rows.is_empty() or rows["reported"].count() or _each_is_named(rows):
        return everything, Filling.NONE
    between = (
        0 if process is None else np.searchsorted(process, times[-1], "right") - np.searchsorted(process, times[0])
    )
    with_inputs = bool(len(times) >= _ON_EVERY_ROW * between > 0)
    with_others = bool(rows["among_others"].any())
    step = np.median(np.diff(times)) if len(times) > 1 else 0
    is_quick, is_short = step < FASTEST_LAB, len(times) < _MIN_ROWS
    changed = np.append(True, values[1:] != values[:-1])
    runs = np.diff(np.flatnonzero(changed))[1:]
    is_fine = _has_four_digits(values[~changed])

    looks_rounded = not is_fine and (runs == 1).sum() >= max(_MIN_SINGLES * len(runs), 1)
    is_lab_table = rows["in_lab_table"].all() or (looks_rounded and changed.mean() < _MAX_CHANGING)
    if is_lab_table and not (with_inputs and (is_quick or is_fine)):
        return everything, Filling.NONE
    is_historian = with_inputs or (with_others and step <= HOUR) or (is_quick and not is_short)
    is_repeating = is_short or changed.mean() < _MAX_CHANGING
    is_regular = len(runs) >= 10 and np.gcd.reduce(runs) > 1
    is_no_chance = is_fine and (step <= HOUR or (len(runs) > 2 and not is_short))
    if is_regular or (is_repeating and (is_historian or is_no_chance)):
        return changed, Filling.HELD
    corners = _corners(times, values) if is_historian else None
    return (everything, Filling.NONE) if corners is None else (corners, Filling.LINE)


def _each_is_named(rows: pl.DataFrame) -> bool:
    """Whether nearly each row has a sample id or a heat of its own."""
    names = rows.select("sample_id", "^label .*$")
    return rows["sample_id"].count() == len(rows) == 1 or any(
        (column != column.shift()).sum() >= max(_ON_EVERY_ROW * (len(rows) - 1), 1) for column in names
    )


def _has_four_digits(repeated: NDArray[np.float64]) -> bool:
    """Whether most of these have four significant digits or more, so that a lab would hardly find them twice."""
    some = np.unique(repeated)[:100].tolist()
    return 2 * sum(float(f"{value:.3g}") != value for value in some) > len(some)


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
