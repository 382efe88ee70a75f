"""The kinds of arrays that the core and the advice pass around."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tagcast.reasons import Reasons

Times = NDArray[np.int64]
Floats = NDArray[np.float64]
Mask = NDArray[np.bool_]
Flags = NDArray[np.uint8]  # of streamer.inputs.Flag
Statuses = NDArray[np.int8]  # places in events.STATUSES
ReasonRows = NDArray[Any]  # a `Reasons` tuple per row

GOOD, UNCERTAIN, BAD = range(3)  # the values of Statuses


def reason_rows(rows: int, reasons: Reasons = ()) -> ReasonRows:
    """The same reasons for each row. Assigning a tuple to an array would spread it over the rows."""
    filled = np.empty(rows, object)
    filled.fill(reasons)
    return filled


def runs(table: NDArray[Any]) -> Sequence[tuple[int, int]]:
    """The start and end of each run of equal rows."""
    if len(table) < 2:
        return [(0, 1)] * len(table)
    differs = (table[1:] != table[:-1]).reshape(len(table) - 1, -1).any(axis=1)
    starts = [0, *(np.flatnonzero(differs) + 1).tolist()]
    return list(zip(starts, [*starts[1:], len(table)], strict=True))
