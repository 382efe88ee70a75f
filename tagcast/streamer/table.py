"""A rolling table of arrays, in time order."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Columns = dict[str, NDArray[Any]]

_SPARE = 64  # rows


class RollingTable:
    """Recent rows, by column name. Appending costs the rows appended alone. One column is `time`."""

    def __init__(self) -> None:
        self._columns: Columns = {"time": np.empty(0, np.int64)}
        self._start = self._end = 0

    def __len__(self) -> int:
        return self._end - self._start

    def __getitem__(self, name: str) -> NDArray[Any]:
        return self._columns[name][self._start : self._end]

    def append(self, new: Columns) -> None:
        count = len(new["time"])
        if self._end + count > len(self._columns["time"]):
            self._move(len(self) + 2 * count, new)
        for name, column in new.items():
            self._columns[name][self._end : self._end + count] = column
        self._end += count

    def prepend_rows(self, old: Columns, until: int) -> bool:
        """Takes those rows up to `until` that are older than all that it holds. Says whether there were any."""
        count = int(old["time"].searchsorted(min(until, self["time"][0] - 1) if len(self) else until, "right"))
        if count:
            self._columns = {
                name: np.concatenate([column[:count], self[name]]) if len(self) else column[:count].copy()
                for name, column in old.items()
            }
            self._start, self._end = 0, len(self._columns["time"])
        return bool(count)

    def upto(self, time: int) -> int:
        """How many rows are stamped up to `time`."""
        return int(self["time"].searchsorted(time, "right"))

    def since(self, time: int) -> Columns:
        first = self.upto(time - 1)
        return {name: self[name][first:] for name in self._columns}

    def forget_before(self, time: int) -> None:
        """The row in force at `time` stays."""
        self._start += max(self.upto(time) - 1, 0)
        if len(self._columns["time"]) > 4 * (len(self) + _SPARE):
            self._move(len(self), self._columns)

    def _move(self, rows: int, like: Columns) -> None:
        """To new arrays with room to spare, so that copying is rare."""
        held, size = len(self), rows * 5 // 4 + _SPARE
        moved = {name: np.empty((size, *column.shape[1:]), column.dtype) for name, column in like.items()}
        for name in moved if held else ():
            moved[name][:held] = self[name]
        self._columns, self._start, self._end = moved, 0, held
