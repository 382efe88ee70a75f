"""Sums up what is known against each tick as a status with its reasons."""

from collections.abc import Sequence

import numpy as np

from tagcast.arrays import BAD, GOOD, UNCERTAIN, Flags, Mask, ReasonRows, Statuses, reason_rows, runs
from tagcast.reasons import Reason
from tagcast.streamer.inputs import Flag

Condition = tuple[Mask | bool, Reason]  # the ticks at which a reason holds: some, all or none


def assess(
    flags: Flags, tags: Sequence[str], failures: Sequence[Condition], doubts: Sequence[Condition]
) -> tuple[Statuses, ReasonRows]:
    """A status and its reasons per row of `flags`. A failure makes it bad; a doubt or a flagged tag, uncertain."""
    rows = len(flags)
    status, reasons = np.zeros(rows, np.int8), reason_rows(rows)
    causes = [
        (when, reason, level)
        for level, conditions in ((BAD, failures), (UNCERTAIN, doubts))
        for when, reason in conditions
        if (when if isinstance(when, bool) else when.any())
    ]
    if not causes and not np.count_nonzero(flags):
        return status, reasons
    table = np.column_stack([*(np.broadcast_to(when, rows) for when, _, _ in causes), flags])
    for start, end in runs(table):
        active = [cause for cause, holds in zip(causes, table[start], strict=False) if holds]
        found = (*(reason for _, reason, _ in active), *_name_tags(flags[start], tags))
        status[start:end] = max((level for _, _, level in active), default=UNCERTAIN if found else GOOD)
        reasons[start:end].fill(found)
    return status, reasons


def _name_tags(flags: Flags, tags: Sequence[str]) -> list[Reason]:
    by_flag: dict[int, list[str]] = {}
    for column in np.flatnonzero(flags).tolist():
        by_flag.setdefault(int(flags[column]), []).append(tags[column])
    return [Flag(flag).reason(tuple(names)) for flag, names in sorted(by_flag.items())]
