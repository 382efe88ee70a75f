"""One tag's entries from all tables as one series, oldest first, with one entry for each time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tagcast.adapters.files.cells.instants import NO_TIME
from tagcast.adapters.files.layouts.columns import TagColumn
from tagcast.errors import UserError
from tagcast.events import Series
from tagcast.times import DAY, format_duration, format_time

_MAX_EARLY_SHARE = 0.2  # of results dated before their samples; more means that the columns are swapped
_ROUNDING = 0.1  # of a tag's spread; two exports of one tag differ by less
_MAX_CORRECTIONS, _MAX_CORRECTED_SHARE = 10, 0.2  # more conflicting values than both are another tag


def merge(name: str, parts: Sequence[TagColumn], notes: list[str], *, lab: bool = False, label: bool = False) -> Series:
    """A lab keeps its sample times and only real results. Any other tag is stamped when it became known."""
    times, values = _joined([part.times for part in parts]), _joined([part.values for part in parts])
    texts = [part.labels for part in parts if part.labels is not None]
    labels = pl.concat(texts) if label else None
    arrived = None
    if any(part.arrived is not None for part in parts) and (lab or not label):
        given = [np.full(len(part.times), NO_TIME) if part.arrived is None else part.arrived for part in parts]
        arrived = _arrivals(name, parts[0].where, times, _joined(given), np.isfinite(values), notes)
        if not lab:
            times, arrived = arrived, None
            notes.append(f"Stamped {name} at its result time, since it was not known before.")
    good = np.isfinite(values) if labels is None or lab else (labels != "").to_numpy()
    if (times[1:] <= times[:-1]).any() or (lab and not good.all()):
        order = np.flatnonzero(good) if lab else np.arange(len(times))
        # Of several entries for one time, the last good one in the files is kept.
        order = order[np.lexsort((good[order], *(() if arrived is None else (arrived[order],)), times[order]))]
        same = np.diff(times[order]) == 0
        if arrived is not None:
            news = np.append(True, ~same | (np.diff(values[order]) != 0))
            held = np.append(False, same) & ~news & np.append(False, np.diff(order) == 1)
            order = order[~held] if held.mean() > 0.5 else order  # a result repeated row after row arrived once
            same = (np.diff(times[order]) == 0) & (np.diff(arrived[order]) == 0)
        if not label:
            _check_conflicts(name, parts, order, same, times, values, notes)
        order = order[np.append(~same, True)[: len(order)]]
        times, values = times[order], values[order]
        arrived = None if arrived is None else arrived[order]
        labels = None if labels is None else labels.gather(order)
    unit = next((part.heading.unit for part in parts if part.heading.unit), "")
    description = next((part.heading.description for part in parts if part.heading.description), "")
    text = None if labels is None else labels.to_list()
    return Series(np.ascontiguousarray(times), np.ascontiguousarray(values), text, arrived, unit, description)


def _joined(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def _arrivals(
    name: str,
    where: str,
    times: NDArray[np.int64],
    arrived: NDArray[np.int64],
    real: NDArray[np.bool_],
    notes: list[str],
) -> NDArray[np.int64]:
    known = arrived >= times
    early = real & ~known & (arrived != NO_TIME)
    if early.sum() > _MAX_EARLY_SHARE * real.sum() or not known.any():
        raise UserError(
            f"{where}: results of {name} are dated before their samples, as at {format_time(times[np.argmax(early)])}; "
            "check the two time columns, or choose the sample time with --time-column"
        )
    if known.all():
        return arrived
    longest = int((arrived[known] - times[known]).max())
    count = (real & ~known).sum()
    if count:
        notes.append(
            f"Results of {name} without a result time after their sample ({count:,}) were given the longest "
            f"delay of the others, {format_duration(longest)}."
        )
    return np.where(known, arrived, times + longest)


def _check_conflicts(
    name: str,
    parts: Sequence[TagColumn],
    order: NDArray[np.int64],
    same: NDArray[np.bool_],
    times: NDArray[np.int64],
    values: NDArray[np.float64],
    notes: list[str],
) -> None:
    """A few different values for one time are corrections. A whole run of them is two tags under one name."""
    earlier, later = order[:-1][same], order[1:][same]
    differ = np.abs(values[earlier] - values[later]) > 0
    if not differ.any():
        if same.any():
            notes.append("Entries that appear twice count once.")
        return
    ends = np.cumsum([len(part.times) for part in parts])
    apart = np.abs(values[earlier] - values[later]) > _ROUNDING * np.nanstd(values)
    if (np.diff(times[order]) % DAY).any():  # neighbours share a stamp when a spreadsheet has cut off the seconds
        apart &= np.abs(later - earlier) > 1
    if apart.sum() > max(_MAX_CORRECTIONS, _MAX_CORRECTED_SHARE * min(len(part.times) for part in parts)):
        first = np.argmax(apart)
        places = dict.fromkeys(parts[np.searchsorted(ends, i, "right")].where for i in (earlier[first], later[first]))
        raise UserError(
            f"{' and '.join(places)}: {name} has two different values at {apart.sum():,} times, such as "
            f"{format_time(times[earlier[first]])}; give each row its full time and each tag its own name, state "
            "the column of names with --tag-column, or leave it out with --exclude"
        )
    notes.append(f"Where {name} has different values for one time ({differ.sum():,}), the last one is used.")
