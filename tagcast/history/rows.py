"""Merges a record's rows of inputs with the recent ones that the store holds."""

from dataclasses import fields, replace

import numpy as np

from tagcast.arrays import Mask
from tagcast.snapshot import InputRows
from tagcast.times import MINUTE

_FRESH_ROW = MINUTE  # the longest step between rows: an older row is another heat's
_COLUMNS = tuple(each.name for each in fields(InputRows) if each.name != "names")


def merged_rows(stored: InputRows | None, new: InputRows | None, start: int, end: int, whole: bool) -> InputRows | None:
    """The rows from `start` to `end`. None if the record adds nothing to them.

    Only a `whole` record, which has every input, adds rows among the stored ones.
    """
    if new is None or not len(new.time):
        return None
    extra = (new.time >= start) & (new.time <= end)
    if stored is None:
        return _chosen(new, extra) if extra.any() else None
    names = tuple(dict.fromkeys([*stored.names, *new.names]))
    rows, new = stored.arranged(names), new.arranged(names)
    at = (new.time.searchsorted(rows.time, "right") - 1).clip(0)
    fresh = (rows.time >= new.time[at]) & (rows.time - new.time[at] < _FRESH_ROW) & (rows.time <= new.time[-1])
    fill = fresh[:, None] & rows.lost & ~new.lost[at]
    for column in ("value", "stamp", "lost"):
        np.copyto(getattr(rows, column), getattr(new, column)[at], where=fill)
    # From the record's end until the sensor began to read it, an input is lost, and holds its last value.
    np.copyto(rows.value, new.value[-1], where=(rows.time > new.time[-1])[:, None] & np.isnan(rows.value))
    extra &= ~np.isin(new.time, rows.time) & (whole | (new.time < rows.time[0]))
    if not fill.any() and not extra.any():
        return None
    added = _chosen(new, extra)
    return InputRows(names, *(np.concatenate([getattr(rows, name), getattr(added, name)]) for name in _COLUMNS))


def _chosen(rows: InputRows, chosen: Mask) -> InputRows:
    return replace(rows, **{name: getattr(rows, name)[chosen] for name in _COLUMNS})
