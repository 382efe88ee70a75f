"""A sensor's lab results, and what operators have said of them."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

from tagcast.events import LabResult
from tagcast.models.online import HISTORY
from tagcast.reasons import LabNote
from tagcast.snapshot import LedgerState
from tagcast.streamer.labs.archive import Archive
from tagcast.streamer.labs.plausibility import RANGE_OF
from tagcast.times import DAY, MINUTE

RESULTS_KEPT = HISTORY + HISTORY // 6  # of each grade, with room for those that are not learned
_RESETS_KEPT = 100
_PAIRINGS_KEPT = 32  # of the newest results, where there is an archive


class Ledger:
    """The recent lab results of each grade in order of arrival, with the operators' decisions."""

    def __init__(self, archive: Archive | None = None) -> None:
        self._archive = archive
        self._with_pairing: dict[LabResult, None] = {}  # those whose pairing is in memory, in order of arrival
        self.results: dict[tuple[int, str | None], LabResult] = {}  # by sample time and heat
        self.paused = False
        self.exclusions: list[tuple[int, int]] = []
        self.resets: list[int] = []  # when operators reset the bias
        self._older: Counter[float] = Counter()  # by grade: learned results that have left the ledger
        self._by_grade: defaultdict[float, deque[LabResult]] = defaultdict(deque)
        self._by_heat: dict[str, list[LabResult]] = {}
        self._changed: dict[LabResult, None] = {}  # a set that keeps its order

    def add(self, result: LabResult) -> None:
        self.results[result.sampled, result.heat] = result
        if self._archive:
            self._with_pairing[result] = None
        if result.heat is not None:
            self._by_heat.setdefault(result.heat, []).append(result)
        of_grade = self._by_grade[result.grade]
        of_grade.append(result)
        if len(of_grade) > RESULTS_KEPT:
            self._older[result.grade] += of_grade[0].state == "learned"
            self.remove(of_grade[0])

    def remove(self, result: LabResult) -> None:
        del self.results[result.sampled, result.heat]
        self._by_grade[result.grade].remove(result)
        if result.heat is not None:
            self._by_heat[result.heat].remove(result)
            if not self._by_heat[result.heat]:
                del self._by_heat[result.heat]

    def find(self, key: str) -> LabResult | None:
        """Where a heat counter has wrapped, the latest heat with that id."""
        named = (each for each in self.results.values() if each.key == key)
        return max(named, key=lambda each: each.sampled, default=None)

    def same_sample(self, result: LabResult, by_id_alone: bool) -> LabResult | None:
        """The result that this one repeats or corrects. A heat whose start is not known goes `by_id_alone`."""
        if result.heat is None or not by_id_alone:
            return self.results.get((result.sampled, result.heat))
        return next(
            (each for each in self._by_heat.get(result.heat, ()) if abs(each.sampled - result.sampled) <= DAY), None
        )

    def near_sample(self, result: LabResult) -> LabResult | None:
        """Another result that was sampled within the same minute or so, and may be of the same sample."""
        others = (each for each in self.newest_first() if each.state != "rejected")
        return next((each for each in others if 0 < abs(each.sampled - result.sampled) < MINUTE), None)

    def newest_first(self, grade: float | None = None) -> Iterator[LabResult]:
        """By arrival."""
        return reversed(self.results.values() if grade is None else self._by_grade.get(grade, ()))

    def has_grade(self, grade: float) -> bool:
        return grade in self._by_grade

    def may_have_forgotten(self, result: LabResult) -> bool:
        """Whether it is from before the ledger's start, so that it may repeat a result that is no longer here."""
        return any(len(each) >= RESULTS_KEPT and result.sampled < each[0].sampled for each in self._by_grade.values())

    def learned(self, grade: float) -> tuple[list[LabResult], int]:
        """The newest results of a grade that count, and how many there have been in all."""
        results = [result for result in self._by_grade.get(grade, ()) if result.state == "learned"]
        return results[-HISTORY:], self._older[grade] + len(results)

    def last_believed(self) -> LabResult | None:
        """The latest sample among the recent results that could serve as the lab's level."""
        believed = (each for each in self.newest_first() if each.state in ("learned", "without-inputs"))
        return max(believed, key=lambda each: each.sampled, default=None)

    def values_before(self, result: LabResult) -> list[float]:
        earlier = (each for each in self._by_grade.get(result.grade, ()) if each.sampled < result.sampled)
        return [each.value for each in earlier if each.state == "learned"][-RANGE_OF:]

    def is_excluded(self, result: LabResult) -> bool:
        return any(start <= result.sampled <= end for start, end in self.exclusions)

    def reset_bias(self, time: int) -> None:
        self.resets = sorted([*self.resets, time])[-_RESETS_KEPT:]

    def all_resets(self, grade: float) -> list[int]:
        """The operators', and one for each confirmed shift that is still learned."""
        learned = (each for each in self._by_grade.get(grade, ()) if each.state == "learned")
        shifts = [each.sampled for each in learned if each.note and each.note.code is LabNote.SHIFT]
        return sorted([*self.resets, *shifts])

    def mark_changed(self, results: list[LabResult]) -> list[LabResult]:
        self._changed.update(dict.fromkeys(results))
        return results

    def take_changed(self) -> list[LabResult]:
        """The results that are new or changed since the last call."""
        self._release_pairings()
        changed, self._changed = list(self._changed), {}
        return self.with_pairings(changed)

    def with_pairings(self, results: Sequence[LabResult]) -> list[LabResult]:
        """The same results, but a copy of each one whose pairing has to be read from the archive."""
        lacking = [each for each in results if each.is_paired and each.pairing is None]
        if not lacking or self._archive is None:
            return list(results)
        pairings = dict(zip(lacking, self._archive.pairings(lacking), strict=True))
        return [replace(each, pairing=pairings[each]) if each in pairings else each for each in results]

    def _release_pairings(self) -> None:
        """Leaves those of older results to the archive, once they have been saved."""
        for result in list(self._with_pairing)[:-_PAIRINGS_KEPT]:
            if result not in self._changed:
                result.pairing = None
                del self._with_pairing[result]

    def snapshot(self) -> LedgerState:
        return LedgerState(self.paused, list(self.exclusions), list(self.resets))

    def restore(self, results: Iterable[LabResult], older: Mapping[float, int], state: LedgerState | None) -> None:
        self._older = Counter(older)
        for result in results:
            self.add(result)
        self._release_pairings()
        if state:
            self.paused, self.exclusions, self.resets = state.paused, list(state.exclusions), list(state.resets)
