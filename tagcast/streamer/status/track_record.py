"""What the lab results say about the forecasts. Every result that met a forecast counts, learned or not."""

import math
from collections.abc import Iterator
from functools import cached_property
from itertools import islice, pairwise
from operator import attrgetter

from tagcast.arrays import Mask, Times
from tagcast.events import LabResult
from tagcast.reasons import Cause, LabNote, Reason
from tagcast.streamer.labs import WARM_UP, Ledger
from tagcast.times import NEVER

# Misses are in half-widths of the band, so nine in ten are below 1.
AGREES = 1.25
AGREEING = 2  # results in a row that end a doubt
# A cumulative sum of what misses exceed AGREES by. One miss of over 3 passes it, or three of 2, or eight of 1.5.
_TOO_MUCH = 1.75
CLEAR_MISS, _FAR_MISS = 2.0, 3.0
_LOOKED_AT = 24  # results
_INTERVALS, _LEAST_INTERVALS = 50, 5
# Results are overdue after the longest of these: times the usual interval, a long one, and the lab delay.
_USUAL_INTERVALS, _LONG_INTERVALS, _LAB_DELAYS = 5, 2, 3
_NO_MEASUREMENT = (LabNote.NOT_MEASURED, LabNote.REPEATS)
_REPEATS, _OVERDUE = Reason(Cause.LAB_REPEATS), Reason(Cause.LABS_OVERDUE)
_VOID = ("rejected", "excluded", "stopped")  # nobody claims that these show the product that was forecast


class TrackRecord:
    """How one grade's recent results compared with their forecasts. It is worked out from the ledger alone.

    It holds until the ledger changes. `grade` is None for one without results.
    """

    def __init__(self, ledger: Ledger, grade: float | None, lab_delay: int) -> None:
        self._ledger, self._grade, self._lab_delay = ledger, grade, lab_delay
        of_grade = () if grade is None else ledger.newest_first(grade)
        counted = islice((each for each in of_grade if each.state not in _VOID), _LOOKED_AT)
        self._counted = sorted(counted, key=attrgetter("sampled"))
        later, self.last_agreeing = _since_agreement(self._counted)
        self.agreeing = () if later else self.last_agreeing  # the latest two results, if both agree
        excess, disagrees, shifted = 0.0, False, False
        for result in later:
            excess = max(excess + miss(result) - AGREES, 0)
            disagrees |= excess > _TOO_MUCH
            shifted |= result.note is not None and result.note.code is LabNote.SHIFT
        last = next(self._newest_first(), None)
        self.last_sampled = last.sampled if last else NEVER
        is_held = last is not None and last.state == "held"
        repeats = is_held and last is not None and last.note is not None and last.note.code is LabNote.REPEATS
        # A lab that repeats itself says nothing against the forecast. It is as good as silent.
        self.overdue = _REPEATS if repeats else _OVERDUE
        doubts = {
            Cause.LAB_HELD: is_held and not repeats,
            Cause.LAB_SHIFTED: shifted,
            Cause.LAB_DISAGREES: disagrees and not shifted,
        }
        self.doubts = tuple(Reason(cause) for cause, holds in doubts.items() if holds)
        self._waiting_since = self._last_comparison()

    @cached_property
    def compared(self) -> list[LabResult]:
        """The recent results that met a forecast, oldest sample first."""
        return [each for each in self._counted if not math.isnan(miss(each))]

    @property
    def agreed_from(self) -> int:
        """The forecasts from this time on have been borne out."""
        return self.agreeing[0].sampled if self.agreeing else NEVER

    @property
    def missed_at(self) -> int:
        """The sample time of the latest result that clearly missed its forecast."""
        return max((each.sampled for each in self._counted if miss(each) > CLEAR_MISS), default=NEVER)

    def refutes(self, since: int) -> bool:
        """Whether a result sampled from then on lay far outside its band. Before warming up, that shows nothing."""
        if not any(each.sampled >= since and miss(each) > _FAR_MISS for each in self.compared):
            return False
        earlier = (each for each in self._ledger.newest_first(self._grade) if each.sampled < since)
        return len(list(islice((each for each in earlier if each.state not in _VOID), WARM_UP))) == WARM_UP

    def all_agree_since(self, start: int, until: int) -> bool:
        """Whether every result sampled from `start` on agrees, and one of them was sampled no sooner than `until`."""
        results = [each for each in self.compared if each.sampled >= start]
        return bool(results) and results[-1].sampled >= until and all(miss(each) <= AGREES for each in results)

    def is_overdue(self, times: Times) -> Mask | bool:
        """At which of these rising times a result is overdue."""
        if times[-1] <= self._waiting_since + _LAB_DELAYS * self._lab_delay:
            return False
        return times > self._waiting_since + self._patience

    def _newest_first(self) -> Iterator[LabResult]:
        """The results of every grade that count."""
        return (each for each in self._ledger.newest_first() if each.state not in _VOID)

    def _last_comparison(self) -> float:
        """When the wait for a result began. Only one that was compared with a forecast restarts it."""
        if len(self._ledger.results) <= _LEAST_INTERVALS:
            return math.inf
        for result in self._newest_first():
            if not math.isnan(miss(result)):
                return result.arrived
        return self._recent()[-1].arrived

    @cached_property
    def _patience(self) -> int:
        # Results may come in batches, and samples out of order.
        pairs = pairwise(self._recent())
        intervals = sorted(max(later.arrived - each.arrived, later.sampled - each.sampled) for later, each in pairs)
        usual, long = intervals[len(intervals) // 2], intervals[len(intervals) * 9 // 10]
        return max(_USUAL_INTERVALS * usual, _LONG_INTERVALS * long, _LAB_DELAYS * self._lab_delay)

    def _recent(self) -> list[LabResult]:
        return list(islice(self._ledger.newest_first(), _INTERVALS + 1))


def miss(result: LabResult) -> float:
    """How far a result lies from its forecast, in half-widths of the band on that side. NaN if it met none."""
    issued = result.issued.get(0)
    if issued is None or (result.note and result.note.code in _NO_MEASUREMENT):
        return math.nan
    return issued.miss(result.value)


def _since_agreement(results: list[LabResult]) -> tuple[list[LabResult], tuple[LabResult, ...]]:
    """Of those that met a forecast: the results after the last two that agreed in a row, and those two."""
    met: list[LabResult] = []
    agreeing = 0
    for result in reversed(results):
        size = miss(result)
        if not math.isnan(size):
            met.insert(0, result)
            agreeing = agreeing + 1 if size <= AGREES else 0
        if agreeing == AGREEING:
            return met[AGREEING:], tuple(met[:AGREEING])
    return met, ()
