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
_MIN_BLIPS = 0.1  # of the changes. Rounded results often differ for one row and come back; a held one does not.
_MAX_CORNERS = 0.55  # of the points; a sample on every other row, and a little more
_SINGLE_PRECISION = 2e-7  # historians store floats to about this share of their size


class Filling(Enum):
    """What stands between a lab's samples."""

    NONE = "repeats at the start of an export"  # and nothing else
    HELD = "repeats of the last result"
    LINE = "points on a straight line between two results"


def find_samples(rows: pl.DataFrame, process: NDArray[np.int64] | None) -> tuple[NDArray[np.bool_], Filling]:
    """Which of a whole record's `lab_rows` are samples. They have values, and are in order of time.

    `process` are the times at which a typical input has a value.

    >>> times = np.arange(12)
    >>> rows = pl.DataFrame({"time": times, "value": np.repeat([1.9, 2.0, 1.8], 4)})
    >>> rows = rows.with_columns(reported=None, sample_id=None, in_lab_table=False, among_others=True, is_opening=False)
    >>> keep, filling = find_samples(rows, times)
    >>> times[keep].tolist(), filling.value
    ([0, 4, 8], 'repeats of the last result')
    """
    times, values = rows["time"].to_numpy(), rows["value"].to_numpy()
    if rows.is_empty() or rows["reported"].count() or _names_each_row(rows["sample_id"]):
        return np.ones(len(times), bool), Filling.NONE
    changed = np.append(True, values[1:] != values[:-1])
    unfilled = changed | ~rows["is_opening"].to_numpy()
    step = np.median(np.diff(times)) if len(times) > 1 else 0
    is_quick, is_short = step < FASTEST_LAB, len(times) < _MIN_ROWS
    is_fine, with_inputs = _has_four_digits(values[~changed]), _is_on_every_row(times, process)

    by_heat = any(map(_names_each_row, rows.select("^label .*$")))
    is_lab_table = rows["in_lab_table"].all() or (not is_fine and _looks_rounded(values, changed))
    if (by_heat and not is_fine) or (is_lab_table and not (with_inputs and (is_quick or is_fine))):
        return unfilled, Filling.NONE

    runs = np.diff(np.flatnonzero(changed))[1:]
    is_historian = with_inputs or (rows["among_others"].any() and step <= HOUR) or (is_quick and not is_short)
    is_repeating = is_short or changed.mean() < _MAX_CHANGING
    is_regular = len(runs) >= 10 and np.gcd.reduce(runs) > 1
    is_no_chance = is_fine and (step <= HOUR or (len(runs) > 2 and not is_short))
    if is_regular or (is_repeating and (is_historian or is_no_chance)):
        return changed, Filling.HELD
    corners = _corners(times, values) if is_historian else None
    return (unfilled, Filling.NONE) if corners is None else (corners, Filling.LINE)


def _names_each_row(names: pl.Series) -> bool:
    """Whether nearly each row has a sample id, or a heat, of its own."""
    return names.rle_id().filter(names.is_not_null()).n_unique() >= _ON_EVERY_ROW * len(names)


def _is_on_every_row(times: NDArray[np.int64], process: NDArray[np.int64] | None) -> bool:
    if process is None:
        return False
    rows = np.searchsorted(process, times[-1], "right") - np.searchsorted(process, times[0])
    return bool(len(times) >= _ON_EVERY_ROW * rows > 0)


def _looks_rounded(values: NDArray[np.float64], changed: NDArray[np.bool_]) -> bool:
    blips = (changed[1:-1] & (values[2:] == values[:-2])).sum()
    return bool(changed.mean() < _MAX_CHANGING and blips >= _MIN_BLIPS * changed.sum())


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
