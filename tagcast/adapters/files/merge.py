"""One tag's entries from all tables as one series, oldest first, with one entry for each time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tagcast.adapters.files.cells.instants import NO_TIME
from tagcast.adapters.files.cells.words import as_listed
from tagcast.adapters.files.layouts.columns import TagColumn
from tagcast.errors import UserError
from tagcast.events import Series
from tagcast.times import DAY, format_duration, format_time

_MAX_EARLY_SHARE = 0.2  # of results dated before their samples; more means that the columns are swapped
_ROUNDING = 0.1  # of a tag's spread; two exports of one tag differ by less
_MAX_CORRECTIONS, _MAX_CORRECTED_SHARE = 10, 0.2  # more conflicting values than both are another tag


def merge(name: str, parts: Sequence[TagColumn], notes: list[str], *, label: bool = False) -> Series:
    """An input or a label, stamped when it became known."""
    times, values = _joined([part.times for part in parts]), _joined([part.values for part in parts])
    labels = pl.concat([part.labels for part in parts if part.labels is not None]) if label else None
    if any(part.arrived is not None for part in parts) and not label:
        given = [np.full(len(part.times), NO_TIME) if part.arrived is None else part.arrived for part in parts]
        times = fill_arrivals(name, parts[0].where, times, _joined(given), np.isfinite(values), notes)
        notes.append(f"Stamped {name} at its result time, since it was not known before.")
    if (times[1:] <= times[:-1]).any():
        good = np.isfinite(values) if labels is None else (labels != "").to_numpy()
        order = np.lexsort((good, times))  # of several entries for one time, the last good one in the files is kept
        same = np.diff(times[order]) == 0
        if not label:
            owners = np.repeat(np.arange(len(parts)), [len(part.times) for part in parts])
            check_conflicts(name, parts, owners, order, same, times, values, notes)
        order = order[np.append(~same, True)]
        times, values = times[order], values[order]
        labels = None if labels is None else labels.gather(order)
    text = None if labels is None else labels.to_list()
    return Series(np.ascontiguousarray(times), np.ascontiguousarray(values), text, None, *unit_and_description(parts))


def unit_and_description(parts: Sequence[TagColumn]) -> tuple[str, str]:
    unit = next((part.heading.unit for part in parts if part.heading.unit), "")
    return unit, next((part.heading.description for part in parts if part.heading.description), "")


def _joined(arrays: Sequence[NDArray[Any]]) -> NDArray[Any]:
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays)


def fill_arrivals(
    name: str,
    where: str,
    times: NDArray[np.int64],
    arrived: NDArray[np.int64],
    real: NDArray[np.bool_],
    notes: list[str],
) -> NDArray[np.int64]:
    """The result times, with the longest delay for the results that have none."""
    known = arrived >= times
    early = real & ~known & (arrived != NO_TIME)
    if early.sum() > _MAX_EARLY_SHARE * real.sum() or not known.any():
        raise UserError(
            f"{where}: results of {name} are dated before their samples, as at {format_time(times[np.argmax(early)])}; "
            "check the headings of the two time columns"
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


def check_conflicts(
    name: str,
    parts: Sequence[TagColumn],
    owners: NDArray[np.int64],
    order: NDArray[np.int64],
    same: NDArray[np.bool_],
    times: NDArray[np.int64],
    values: NDArray[np.float64],
    notes: list[str],
) -> None:
    """A few different values for one time are corrections. A whole run of them is two tags under one name.

    `owners` has each entry's part, `order` sorts the entries, and `same` marks those that the next one replaces.
    """
    earlier, later = order[:-1][same], order[1:][same]
    differ = np.abs(values[earlier] - values[later]) > 0
    if not differ.any():
        if same.any():
            notes.append("Entries that appear twice count once.")
        return
    apart = np.abs(values[earlier] - values[later]) > _ROUNDING * np.nanstd(values)
    if (np.diff(times[order]) % DAY).any():  # neighbours share a stamp when a spreadsheet has cut off the seconds
        apart &= np.abs(later - earlier) > 1
    if apart.sum() <= max(_MAX_CORRECTIONS, _MAX_CORRECTED_SHARE * min(len(part.times) for part in parts)):
        notes.append(f"Where {name} has different values for one time ({differ.sum():,}), the last one is used.")
        return
    first = np.argmax(apart)
    one, other, when = parts[owners[earlier[first]]], parts[owners[later[first]]], format_time(times[earlier[first]])
    if one is other:
        raise UserError(
            f"{one.where}: whole rows share their stamps, such as {when}, and {name} differs between them "
            f"{apart.sum():,} times; give each row its full time, or a column that names its line or sample point"
        )
    raise UserError(
        f"{' and '.join(dict.fromkeys([one.where, other.where]))}: {name} has two different values at {apart.sum():,} "
        f"times, such as {when}; give each tag its own name"
        + (f", or leave it out with --exclude {as_listed(name)!r}" if one.is_optional else "")
    )
