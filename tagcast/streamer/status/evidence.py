"""What the lab results say about the forecasts. Every result that met a forecast counts, learned or not."""

from __future__ import annotations

import math
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import TYPE_CHECKING

from tagcast.events import LabResult
from tagcast.reasons import Cause, LabNote
from tagcast.times import NEVER

if TYPE_CHECKING:
    from tagcast.streamer.labs import Ledger

# Misses are in half-widths of the band, so nine in ten are below 1.
AGREES = 1.25
AGREEING = 2  # results in a row that end a doubt
# A cumulative sum of what misses exceed AGREES by. One miss of over 3 passes it, or three of 2, or eight of 1.5.
_TOO_MUCH = 1.75
_CLEAR_MISS = 2.0
_LOOKED_AT = 24  # results
_INTERVALS, _LEAST_INTERVALS = 50, 5
# Results are overdue after the longest of these: times the usual interval, a long one, and the lab delay.
_USUAL_INTERVALS, _LONG_INTERVALS, _LAB_DELAYS = 5, 2, 3
_VOID = ("rejected", "excluded", "stopped")  # nobody claims that these show the product that was forecast


@dataclass(frozen=True, slots=True)
class LabEvidence:
    """How one grade's forecasts stand with the lab. It follows from the ledger, so undoing a result undoes its say."""

    doubts: tuple[Cause, ...]
    agreeing: tuple[LabResult, ...]  # the latest two results, if both agree with their forecasts
    missed_at: int  # the sample time of the latest result that clearly missed its forecast
    overdue_from: float

    @property
    def agreed_from(self) -> int:
        """The forecasts from this time on have been borne out."""
        return self.agreeing[0].sampled if self.agreeing else NEVER


def weigh(ledger: Ledger, grade: float | None, lab_delay: int) -> LabEvidence:
    """`grade` is None for one without results."""
    of_grade = () if grade is None else ledger.newest_first(grade)
    standing = (each for each in of_grade if each.state not in _VOID)
    misses = {each: size for each in islice(standing, _LOOKED_AT) if not math.isnan(size := miss(each))}
    compared = sorted(misses, key=lambda each: each.sampled)
    excess, agreeing, disagrees, shifted = 0.0, 0, False, False
    for result in compared:
        size = misses[result]
        excess, agreeing = max(excess + size - AGREES, 0), agreeing + 1 if size <= AGREES else 0
        disagrees |= excess > _TOO_MUCH
        shifted |= result.note is not None and result.note.code is LabNote.SHIFT
        if agreeing >= AGREEING:
            excess, disagrees, shifted = 0.0, False, False
    last = next((each for each in ledger.newest_first() if each.state not in _VOID), None)
    doubts = {
        Cause.LAB_HELD: last is not None and last.state == "held",
        Cause.LAB_SHIFTED: shifted,
        Cause.LAB_DISAGREES: disagrees and not shifted,
    }
    return LabEvidence(
        tuple(cause for cause, holds in doubts.items() if holds),
        tuple(compared[-AGREEING:]) if agreeing >= AGREEING else (),
        max((each.sampled for each in compared if misses[each] > _CLEAR_MISS), default=NEVER),
        _overdue_from(ledger, lab_delay),
    )


def miss(result: LabResult) -> float:
    """How far a result lies from its forecast, in half-widths of the band on that side. NaN if it met none."""
    issued = result.issued.get(0)
    if issued is None or (result.note and result.note.code is LabNote.NOT_MEASURED):
        return math.nan
    error = result.value - issued.value
    # A side may have been cut short by what is possible.
    side = max(issued.upper - issued.value if error > 0 else issued.value - issued.lower, issued.margin / 2)
    return abs(error) / side if side else math.inf if error else 0.0


def _overdue_from(ledger: Ledger, lab_delay: int) -> float:
    """Only a result that was compared with a forecast restarts the wait."""
    recent = list(islice(ledger.newest_first(), _INTERVALS + 1))
    if len(recent) <= _LEAST_INTERVALS:
        return math.inf
    # Results may come in batches, and samples out of order.
    intervals = sorted(
        max(later.arrived - earlier.arrived, later.sampled - earlier.sampled) for later, earlier in pairwise(recent)
    )
    usual, long = intervals[len(intervals) // 2], intervals[len(intervals) * 9 // 10]
    compared = (each for each in ledger.newest_first() if each.state not in _VOID and not math.isnan(miss(each)))
    last = next(compared, recent[-1])
    return last.arrived + max(_USUAL_INTERVALS * usual, _LONG_INTERVALS * long, _LAB_DELAYS * lab_delay)
