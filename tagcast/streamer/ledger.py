"""A sensor's lab results: which count, which are held, and what operators have said of them."""

import math
import statistics
from collections import Counter, deque
from collections.abc import Sequence

from tagcast.config import Tag
from tagcast.events import LabResult, LabState
from tagcast.models.online import HISTORY
from tagcast.streamer.checks import HUGE
from tagcast.streamer.feed import NEVER

KEPT = HISTORY + HISTORY // 4  # results, with room for those that are not learned
CONFIRMING = 3  # results in a row that agree on a shift
RANGE_OF = 300  # results that make up the usual range
_FORETOLD = 1 / 3
_SUSPECT = "far from the forecast"


class Ledger:
    def __init__(self, lab: Tag, lab_delay: int) -> None:
        self._limits, self._lab_delay = lab.limits, lab_delay
        self.results: dict[str, LabResult] = {}  # by key, in order of arrival
        self.older: Counter[float] = Counter()  # by grade: learned results that have left the ledger
        self.paused = False
        self.exclusions: list[tuple[int, int]] = []
        self.resets: list[int] = []
        self.suspects: list[LabResult] = []  # the held results since the last plausible one
        self.shifted = False  # a shift has been confirmed, and no forecast has matched a result since
        self.last_arrival = NEVER
        self.overdue_after = math.inf
        self._intervals: deque[int] = deque(maxlen=50)

    def add(self, result: LabResult) -> None:
        self.results[result.key] = result
        if len(self.results) > KEPT:
            oldest = self.results.pop(next(iter(self.results)))
            self.older[oldest.grade] += oldest.state == "learned"
        if result.arrived > self.last_arrival > NEVER:
            self._intervals.append(result.arrived - self.last_arrival)
        self.last_arrival = max(self.last_arrival, result.arrived)
        if len(self._intervals) >= 5:
            ranked = sorted(self._intervals)
            self.overdue_after = max(
                5 * ranked[len(ranked) // 2], 2 * ranked[len(ranked) * 9 // 10], 3 * self._lab_delay
            )

    def reset_bias(self, time: int) -> None:
        self.resets = sorted([*self.resets, time])[-100:]

    def is_too_old(self, result: LabResult) -> bool:
        """From before the ledger's start, so that it may repeat a result that is no longer here."""
        return len(self.results) >= KEPT and result.sampled < next(iter(self.results.values())).sampled

    def learned(self, grade: float) -> tuple[list[LabResult], int]:
        """The newest results of a grade that count, and how many there have been in all."""
        results = [result for result in self.results.values() if result.state == "learned" and result.grade == grade]
        return results[-HISTORY:], self.older[grade] + len(results)

    def last_value(self) -> float:
        return next((each.value for each in reversed(self.results.values()) if each.state == "learned"), math.nan)

    def values_before(self, result: LabResult) -> list[float]:
        earlier = (each for each in self.results.values() if each.sampled < result.sampled)
        return [each.value for each in earlier if each.state == "learned" and each.grade == result.grade][-RANGE_OF:]

    def is_excluded(self, result: LabResult) -> bool:
        return any(start <= result.sampled <= end for start, end in self.exclusions)

    def judge(self, result: LabResult, recent: Sequence[float]) -> LabState:
        """`recent` are the grade's learned values, oldest first."""
        if self.is_excluded(result):
            return "excluded"
        result.note = "" if result.accepted else self._doubt(result, recent)
        return "held" if result.note else "learned"

    def confirmed_by(self, result: LabResult) -> list[LabResult]:
        """Follows the run of suspects. Gives them all back once enough agree that the shift is real."""
        if result.state == "learned":
            self.suspects = []
            forecast, margin = result.issued[0][:2] if 0 in result.issued else (math.nan, math.nan)
            self.shifted &= not abs(result.value - forecast) <= 2 * margin
        if result.state != "held" or result.note != _SUSPECT:
            return []
        run = [*self.suspects, result]
        self.suspects = run[-CONFIRMING:]
        above = {each.value > each.issued[0].last_lab for each in self.suspects if 0 in each.issued}
        gaps = [abs(each.value - each.issued[0].last_lab) for each in self.suspects if 0 in each.issued]
        if len(self.suspects) < CONFIRMING or len(above) > 1 or (gaps and max(gaps) > 5 * min(gaps)):
            return []
        confirmed, self.suspects, self.shifted = self.suspects, [], True
        self.reset_bias(confirmed[0].arrived - 1)
        return confirmed

    def _doubt(self, result: LabResult, recent: Sequence[float]) -> str:
        value = result.value
        if abs(value) >= HUGE or (self._limits and not self._limits[0] <= value <= self._limits[1]):
            return "outside the lab's limits"
        if len(recent) < 3:
            return "not a measured value" if value in (-9999, 32767) else ""
        low, high = min(recent), max(recent)
        beyond = max(low - value, value - high, 0)
        forecast, margin = result.issued[0][:2] if 0 in result.issued else (math.nan, math.nan)
        if len(recent) < 20 or not math.isfinite(forecast + margin):
            gross = beyond > 5 * (high - low) and beyond > abs(statistics.median(recent)) / 2
            return _SUSPECT if gross else ""
        miss = min(abs(value - forecast), abs(value - recent[-1]))
        scale = max(margin, (high - low) / 25, 1e-3 * abs(forecast))
        if miss <= (3 if beyond > (high - low) / 4 else 12) * scale:
            return ""
        # The inputs foretold an upset, only not its full size.
        usual = statistics.median(recent)
        return "" if value != usual and _FORETOLD <= (forecast - usual) / (value - usual) <= 1 else _SUSPECT
