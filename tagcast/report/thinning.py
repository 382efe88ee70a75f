"""Long trends made short enough to draw, with their extremes, status changes and gaps intact."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tagcast.events import STATUSES

Columns = dict[str, NDArray[Any]]  # with at least time, value and status, oldest first
GAP = len(STATUSES)  # the status of a row that marks where forecasts ceased


def thin(columns: Columns, width: float) -> Columns:
    """Keeps the first, last, lowest and highest row of each status in each stretch of `width` milliseconds.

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
    keep = np.zeros(len(order), bool)
    keep[order[starts]] = keep[order[starts + sizes - 1]] = True
    values = columns["value"][order]
    for extreme in (np.fmin, np.fmax):
        hits = np.flatnonzero(values == np.repeat(extreme.reduceat(values, starts), sizes))
        keep[order[hits[np.diff(starts.searchsorted(hits, "right"), prepend=0) > 0]]] = True
    return {name: column[keep] for name, column in columns.items()}


def mark_gaps(columns: Columns, longest: float) -> Columns:
    """Adds an empty row wherever the next is over `longest` away, so that no line is drawn across an outage."""
    before = np.flatnonzero(np.diff(columns["time"]) > longest)
    if not len(before):
        return columns
    filling: dict[str, Any] = {"time": columns["time"][before] + int(longest), "status": GAP, "reason": ""}
    return {name: np.insert(column, before + 1, filling.get(name, np.nan)) for name, column in columns.items()}


def plain(column: NDArray[Any]) -> list[Any]:
    """For JSON, which has no NaN."""
    return [None if isinstance(cell, float) and not math.isfinite(cell) else cell for cell in column.tolist()]
