"""Whether tagcast stands behind a forecast, and if not, why."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tagcast.streamer.checks import Flag
from tagcast.streamer.feed import Mask

GOOD, UNCERTAIN, BAD = range(3)  # places in events.STATUSES
_NAMED = 6  # tags per cause


def assess(
    flags: NDArray[np.uint8],
    tags: Sequence[str],
    failures: Sequence[tuple[Mask | bool, str]],
    doubts: Sequence[tuple[Mask | bool, str]],
) -> tuple[NDArray[np.int8], NDArray[Any]]:
    """A status and a reason per row of `flags`. A failure makes it bad; a doubt or a flagged tag, uncertain."""
    rows = len(flags)
    status, reasons = np.zeros(rows, np.int8), np.full(rows, "", object)
    causes = [(when, words, level) for level, group in ((BAD, failures), (UNCERTAIN, doubts)) for when, words in group
              if (when if isinstance(when, bool) else when.any())]  # fmt: skip
    if not causes and not flags.any():
        return status, reasons
    table = np.column_stack([*(np.broadcast_to(when, rows) for when, _, _ in causes), flags])
    starts = [0, *(np.flatnonzero((table[1:] != table[:-1]).any(axis=1)) + 1).tolist()]
    for start, end in zip(starts, [*starts[1:], rows], strict=True):
        active = [cause for cause, holds in zip(causes, table[start], strict=False) if holds]
        words = [cause[1] for cause in active] + _name_tags(flags[start], tags)
        status[start:end] = max((cause[2] for cause in active), default=UNCERTAIN if words else GOOD)
        reasons[start:end] = "; ".join(words)
    return status, reasons


def _name_tags(flags: NDArray[np.uint8], tags: Sequence[str]) -> list[str]:
    by_flag: dict[int, list[str]] = {}
    for column in np.flatnonzero(flags).tolist():
        by_flag.setdefault(int(flags[column]), []).append(tags[column])
    return [
        f"{Flag(flag).words}: {', '.join(names[:_NAMED])}"
        + (f" and {len(names) - _NAMED} more" * (len(names) > _NAMED))
        for flag, names in sorted(by_flag.items())
    ]
