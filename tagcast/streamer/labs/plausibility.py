"""Whether a lab result can be believed. This is the one place that judges a result as an outlier."""

import math
import statistics
from collections.abc import Sequence

from tagcast.events import Issued, LabResult
from tagcast.reasons import LabNote
from tagcast.sentinels import HUGE, is_sentinel

RANGE_OF = 300  # results that make up the usual range
CONFIRMING = 3  # held results in a row that confirm a shift

_LEAST_FOR_RANGE = 3  # results
_LEAST_FOR_BAND = 20  # results, before which the band is too rough to judge by
_GROSS_RANGES, _GROSS_SHARE = 5, 0.5  # a gross error lies this many ranges out, and this share of the usual value
# In half-widths of the band. On the benchmark's records, honest results seldom miss by more.
_FAR, _FAR_IF_NOVEL = 12, 3
_NOVEL = 0.25  # of the usual range, outside it
_LEAST_OF_RANGE, _LEAST_OF_VALUE = 1 / 25, 1e-3  # floors of the half-width, for a lab that hardly varies
_MIN_PREDICTED_SHARE = 1 / 3  # of an upset, for the inputs to have foretold it
_ALIKE = 5  # the largest ratio between the gaps of results that confirm one shift


def objection(result: LabResult, recent: Sequence[float], limits: tuple[float, float] | None) -> LabNote | None:
    """Why a result should be held, if it should. `recent` are its grade's learned values, oldest first."""
    value = result.value
    if abs(value) >= HUGE or (limits and not limits[0] <= value <= limits[1]):
        return LabNote.OUTSIDE_LIMITS
    if len(recent) < _LEAST_FOR_RANGE:
        return LabNote.NOT_MEASURED if not limits and is_sentinel(value) else None
    return LabNote.FAR_FROM_FORECAST if _is_far(value, result.issued.get(0, Issued()), recent) else None


def confirm_a_shift(held: Sequence[LabResult]) -> bool:
    """Whether results that were held in a row agree that the lab's level has moved."""
    gaps = [each.value - each.issued[0].last_lab for each in held if 0 in each.issued]
    sizes = [abs(gap) for gap in gaps]
    one_side = len({gap > 0 for gap in gaps}) <= 1
    return len(held) >= CONFIRMING and one_side and not (gaps and max(sizes) > _ALIKE * min(sizes))


def _is_far(value: float, issued: Issued, recent: Sequence[float]) -> bool:
    low, high = min(recent), max(recent)
    span, beyond = high - low, max(low - value, value - high, 0)
    if len(recent) < _LEAST_FOR_BAND or not math.isfinite(issued.value + issued.margin):
        return beyond > _GROSS_RANGES * span and beyond > _GROSS_SHARE * abs(statistics.median(recent))
    miss = min(abs(value - issued.value), abs(value - recent[-1]))
    half_width = max(issued.margin, _LEAST_OF_RANGE * span, _LEAST_OF_VALUE * abs(issued.value))
    if miss <= (_FAR_IF_NOVEL if beyond > _NOVEL * span else _FAR) * half_width:
        return False
    # The inputs may have foretold an upset, only not its full size.
    usual = statistics.median(recent)
    return value == usual or not _MIN_PREDICTED_SHARE <= (issued.value - usual) / (value - usual) <= 1
