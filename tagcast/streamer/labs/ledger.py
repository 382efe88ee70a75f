"""A sensor's lab results: which count, which are held, and what operators have said of them."""

import math
from collections import Counter, deque
from collections.abc import Iterable, Mapping, Sequence

from tagcast.config import Tag
from tagcast.events import Issued, LabResult, LabState
from tagcast.models.online import HISTORY
from tagcast.reasons import LabNote, Reason
from tagcast.snapshot import LedgerState
from tagcast.streamer.labs.plausibility import CONFIRMING, RANGE_OF, confirm_a_shift, objection
from tagcast.times import NEVER

RESULTS_KEPT = HISTORY + HISTORY // 4  # with room for those that are not learned


class Ledger:
    """The recent lab results in order of arrival, and what operators have decided about them."""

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
        self._changed: dict[LabResult, None] = {}  # a set that keeps its order

    def add(self, result: LabResult) -> None:
        self.results[result.key] = result
        if len(self.results) > RESULTS_KEPT:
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
        return len(self.results) >= RESULTS_KEPT and result.sampled < next(iter(self.results.values())).sampled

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
        note = None if result.accepted else objection(result, recent, self._limits)
        result.note = Reason(note) if note else None
        return "held" if note else "learned"

    def confirmed_by(self, result: LabResult) -> list[LabResult]:
        """Follows the run of suspects. Gives them all back once enough agree that the shift is real."""
        if result.state == "learned":
            self.suspects = []
            issued = result.issued.get(0, Issued())
            self.shifted &= not abs(result.value - issued.value) <= 2 * issued.margin
        if result.state != "held" or result.note != Reason(LabNote.FAR_FROM_FORECAST):
            return []
        self.suspects = [*self.suspects, result][-CONFIRMING:]
        if not confirm_a_shift(self.suspects):
            return []
        confirmed, self.suspects, self.shifted = self.suspects, [], True
        self.reset_bias(confirmed[0].arrived - 1)
        return confirmed

    def mark_changed(self, results: list[LabResult]) -> list[LabResult]:
        self._changed.update(dict.fromkeys(results))
        return results

    def take_changed(self) -> list[LabResult]:
        """The results that are new or changed since the last call."""
        changed, self._changed = list(self._changed), {}
        return changed

    def snapshot(self) -> LedgerState:
        suspects = [result.key for result in self.suspects]
        return LedgerState(self.paused, list(self.exclusions), list(self.resets), self.shifted, suspects)

    def restore(self, results: Iterable[LabResult], older: Mapping[float, int], state: LedgerState | None) -> None:
        self.older = Counter(older)
        for result in results:
            self.add(result)
        if state:
            self.paused, self.shifted = state.paused, state.shifted
            self.exclusions, self.resets = list(state.exclusions), list(state.resets)
            self.suspects = [self.results[key] for key in state.suspects if key in self.results]
