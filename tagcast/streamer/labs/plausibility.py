"""Whether a lab result can be believed. This is the one place that judges a result as an outlier."""

import math
import statistics
from collections.abc import Sequence
from itertools import pairwise, takewhile

from tagcast.events import Issued, LabResult
from tagcast.reasons import LabNote
from tagcast.sentinels import HUGE, is_sentinel

RANGE_OF = 300  # results that make up the usual range

_LEAST_FOR_RANGE = 3  # results
_LEAST_FOR_BAND = 20  # results, before which the band is too rough to judge by
_GROSS_RANGES, _GROSS_SHARE = 5, 0.5  # a gross error lies this many ranges out, and this share of the usual value
# In half-widths of the band. On the benchmark's records, honest results seldom miss by more.
_FAR, _FAR_IF_NOVEL = 12, 3
_NOVEL = 0.25  # of the usual range, outside it
_LEAST_OF_RANGE, _LEAST_OF_VALUE = 1 / 25, 1e-3  # floors of the half-width, for a lab that hardly varies
_MIN_PREDICTED_SHARE = 1 / 3  # of an upset, for the inputs to have foretold it
_UNLIKELY = 1e-3  # the chance of a run of equal results, below which the lab is taken to be stuck
_CONFIRMING = 3  # held results that confirm a shift
_APART = 0.5  # of the usual time between samples. Closer ones may share one mistake, so they count once
_ALIKE = 5  # the largest ratio between the gaps of results that confirm one shift


def objection(result: LabResult, recent: Sequence[float], limits: tuple[float, float] | None) -> LabNote | None:
    """Why a result should be held, if it should. `recent` are its grade's learned values, oldest first."""
    value = result.value
    low, high = (min(recent), max(recent)) if recent else (math.inf, -math.inf)
    novel = not low - _NOVEL * abs(high - low) <= value <= high + _NOVEL * abs(high - low) if recent else True
    possible = limits[0] <= value <= limits[1] if limits else not novel
    if abs(value) >= HUGE or (not possible and is_sentinel(value)):
        return LabNote.NOT_MEASURED
    if limits and not possible:
        return LabNote.OUTSIDE_LIMITS
    if len(recent) < _LEAST_FOR_RANGE:
        return None
    if _is_stuck(value, result.issued.get(0, Issued()), recent):
        return LabNote.REPEATS
    if len(recent) < _LEAST_FOR_BAND:
        beyond = max(low - value, value - high)
        far = beyond > _GROSS_RANGES * (high - low) and beyond > _GROSS_SHARE * abs(statistics.median(recent))
    else:
        far = _is_far(value, result.issued.get(0, Issued()), recent, high - low, _FAR_IF_NOVEL if novel else _FAR)
    return LabNote.FAR_FROM_FORECAST if far else None


def confirmed_shift(held: Sequence[LabResult], level: float, usual_interval: float) -> list[LabResult]:
    """Of results that were held in a row, oldest sample first, those that show that the lab has left `level`."""
    witnesses: list[LabResult] = []
    for result in reversed(held):
        if not witnesses or witnesses[-1].sampled - result.sampled >= _APART * usual_interval:
            witnesses.append(result)
    if len(witnesses) < _CONFIRMING:
        return []
    shifted = list(held[held.index(witnesses[_CONFIRMING - 1]) :])
    gaps = sorted((each.value - level for each in shifted), key=abs)
    alike = all(gap * gaps[0] > 0 for gap in gaps) and abs(gaps[-1]) <= _ALIKE * abs(gaps[0])
    return shifted if alike else []


def inputs_explain(value: float, expected: float, level: float) -> bool:
    """Whether the value `expected` from the inputs accounts for a result's departure from `level`."""
    return (expected - level) * (value - level) >= _MIN_PREDICTED_SHARE * (value - level) ** 2


def _is_stuck(value: float, issued: Issued, recent: Sequence[float]) -> bool:
    """Whether a result repeats the last ones more often than this lab does by chance."""
    if value != recent[-1]:
        return False
    repeats = sum(1 for _ in takewhile(lambda each: each == value, reversed(recent)))
    earlier = recent[: len(recent) - repeats]
    if len(earlier) < _LEAST_FOR_BAND:
        return False
    is_floor = value <= min(earlier) and not value < issued.lower
    is_ceiling = value >= max(earlier) and not value > issued.upper
    levels = sorted(set(earlier))
    if is_floor or is_ceiling or len(levels) < 2:
        return False  # such as at the lab's detection limit
    changes = [abs(later - each) for each, later in pairwise(earlier)]
    resolution = min(higher - lower for lower, higher in pairwise(levels))
    chance = max(resolution / statistics.fmean(changes), max(changes.count(0), earlier.count(value)) / len(earlier))
    return min(chance, 1) ** repeats < _UNLIKELY


def _is_far(value: float, issued: Issued, recent: Sequence[float], span: float, half_widths: float) -> bool:
    forecast, margin = issued.value, max(issued.upper - issued.value, issued.value - issued.lower)
    if not math.isfinite(forecast + margin):
        # No forecast was issued for it, so the last lab stands in, with the band that it would have had.
        changes = sorted(abs(later - earlier) for earlier, later in pairwise(recent))
        forecast, margin = recent[-1], changes[len(changes) * 9 // 10]
    miss = min(abs(value - forecast), abs(value - recent[-1]))
    if miss <= half_widths * max(margin, _LEAST_OF_RANGE * span, _LEAST_OF_VALUE * abs(forecast)):
        return False
    # The inputs may have foretold an upset, only not its full size.
    usual = statistics.median(recent)
    return value == usual or not _MIN_PREDICTED_SHARE <= (issued.value - usual) / (value - usual) <= 1
