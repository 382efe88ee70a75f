"""A rolling table of arrays, in time order."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Columns = dict[str, NDArray[Any]]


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
        held, count = len(self), len(new["time"])
        if self._end + count > len(self._columns["time"]):
            size = (held + count) * 5 // 4 + 64  # spare rows, so that copying is rare
            grown = {name: np.empty((size, *column.shape[1:]), column.dtype) for name, column in new.items()}
            for name in grown if held else ():
                grown[name][:held] = self[name]
            self._columns, self._start, self._end = grown, 0, held
        for name, column in new.items():
            self._columns[name][self._end : self._end + count] = column
        self._end += count

    def upto(self, time: int) -> int:
        """How many rows are stamped up to `time`."""
        return int(self["time"].searchsorted(time, "right"))

    def since(self, time: int) -> Columns:
        first = self.upto(time - 1)
        return {name: self[name][first:] for name in self._columns}

    def forget_before(self, time: int) -> None:
        """The row in force at `time` stays."""
        self._start += max(self.upto(time) - 1, 0)
