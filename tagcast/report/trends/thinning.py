"""Long trends made short enough to draw, with their extremes, status changes and gaps intact."""

import math
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from tagcast.events import STATUSES

Columns = dict[str, NDArray[Any]]  # with at least time, value and status, oldest first
Times = NDArray[np.int64]

GAP = len(STATUSES)  # the status of a row that marks where forecasts ceased
GAP_STEPS = 3  # a silence of this many usual steps is a gap: one or two ticks may simply have been late
NEIGHBOURS = 5  # steps on each side of a silence, whose median is the usual step there
_UNEVEN = 3  # times the median step: so long a step is still ordinary among uneven ones


def thin(columns: Columns, width: float) -> Columns:
    """Keeps the first, last, lowest and highest row of each status in each stretch of `width` milliseconds.

    Rows that `pin` has marked are kept too.

    >>> rows = {"time": np.arange(8), "value": np.array([5, 5, 9, 5, 1, 5, 5, 5.0]), "status": np.zeros(8, int)}
    >>> thin(rows, 100)["value"].tolist()
    [5.0, 9.0, 1.0, 5.0]
    """
    if not len(columns["time"]):
        return columns
    groups = columns["time"] // max(int(width), 1) * (GAP + 1) + columns["status"]
    order = np.argsort(groups, kind="stable")
    starts = np.flatnonzero(np.diff(groups[order], prepend=groups[order[0]] - 1))
    sizes = np.diff(starts, append=len(order))
    keep = columns["pinned"].copy() if "pinned" in columns else np.zeros(len(order), bool)
    keep[order[starts]] = keep[order[starts + sizes - 1]] = True
    values = columns["value"][order]
    for extreme in (np.fmin, np.fmax):
        hits = np.flatnonzero(values == np.repeat(extreme.reduceat(values, starts), sizes))
        keep[order[hits[np.diff(starts.searchsorted(hits, "right"), prepend=0) > 0]]] = True
    return rows_of(columns, keep)


def pin(columns: Columns, times: Times) -> Columns:
    """Marks a row at each of these times for `thin` to keep, so that a lab is drawn against its own band.

    A time between two ticks gets a copy of the earlier one, which was in force then.

    >>> rows = pin({"time": np.array([0, 10, 20]), "value": np.array([1.0, 2.0, 3.0])}, np.array([10, 15, 99]))
    >>> rows["time"][rows["pinned"]].tolist(), rows["value"][rows["pinned"]].tolist()
    ([10, 15], [2.0, 2.0])
    """
    ticks = columns["time"]
    between = np.setdiff1d(times[(times > ticks[0]) & (times < ticks[-1])], ticks) if len(ticks) else ticks
    places = ticks.searchsorted(between)
    pinned = {name: np.insert(column, places, column[places - 1]) for name, column in columns.items()}
    pinned["time"] = np.insert(ticks, places, between)
    return pinned | {"pinned": np.isin(pinned["time"], times)}


def find_gaps(times: Times, shortest_step: float) -> Times:
    """The rows that a gap follows. Each step is set against those around it, since `every` may have changed.

    >>> find_gaps(np.array([0, 60, 120, 180, 240, 241, 242, 243, 244, 245, 246, 290, 291, 292, 293]), 1).tolist()
    [10]
    """
    steps = np.diff(times)
    long = np.flatnonzero(steps > GAP_STEPS * shortest_step)
    if not len(long) or len(steps) == 1:
        return long
    around = sliding_window_view(np.pad(steps, NEIGHBOURS, "reflect"), NEIGHBOURS)
    usual = np.maximum(np.median(around[long], axis=1), np.median(around[long + NEIGHBOURS + 1], axis=1))
    return np.asarray(long[steps[long] > GAP_STEPS * usual])


def uneven_step(times: Times) -> float:
    """The `shortest_step` for two or more times that keep no timetable, such as a file's rows or a plant's heats."""
    return _UNEVEN * float(np.median(np.diff(times)))


def mark_gaps(columns: Columns, shortest_step: float) -> Columns:
    """Adds an empty row at the start of each gap, so that no line is drawn across an outage."""
    before = find_gaps(columns["time"], shortest_step)
    if not len(before):
        return columns
    filling: dict[str, Any] = {"time": columns["time"][before] + int(shortest_step), "status": GAP, "reason": ""}
    return {name: np.insert(column, before + 1, filling.get(name, np.nan)) for name, column in columns.items()}


def rows_of(columns: Columns, rows: NDArray[Any] | slice) -> Columns:
    return {name: column[rows] for name, column in columns.items()}


def plain(column: NDArray[Any]) -> list[Any]:
    """For JSON, which has no NaN."""
    return [None if isinstance(cell, float) and not math.isfinite(cell) else cell for cell in column.tolist()]
