"""A sensor's lab results, and what operators have said of them."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice

from tagcast.events import LabResult, Pairing
from tagcast.models.online import HISTORY
from tagcast.reasons import LabNote
from tagcast.snapshot import LedgerState
from tagcast.streamer.labs.archive import Archive
from tagcast.streamer.labs.plausibility import RANGE_OF
from tagcast.times import MINUTE

RESULTS_KEPT = HISTORY + HISTORY // 6  # of each grade, with room for those that are not learned
_RESETS_KEPT = 100
PAIRINGS_KEPT = 32  # of the newest results, where there is an archive


class Ledger:
    """The recent lab results of each grade in order of arrival, with the operators' decisions."""

    def __init__(self, archive: Archive | None = None) -> None:
        self._archive = archive
        self._with_pairing: dict[LabResult, None] = {}  # those whose pairing is in memory, in order of arrival
        self.results: dict[str, LabResult] = {}  # by sample
        self.paused = False
        self.exclusions: list[tuple[int, int]] = []
        self.resets: list[int] = []  # when operators reset the bias
        self.read_up_to = 0  # the place of the last decision that was read from the archive
        self._older: Counter[float] = Counter()  # by grade: learned results that have left the ledger
        self._by_grade: defaultdict[float, deque[LabResult]] = defaultdict(deque)
        self._departed: dict[str, LabResult] = {}  # by sample: those that have left, unless the archive has them
        self._changed: dict[LabResult, None] = {}  # a set that keeps its order

    def add(self, result: LabResult) -> None:
        self.results[result.sample] = result
        if self._archive:
            self._with_pairing[result] = None
        of_grade = self._by_grade[result.grade]
        of_grade.append(result)
        if len(of_grade) > RESULTS_KEPT:
            oldest = of_grade.popleft()
            self._departed[oldest.sample] = self.results.pop(oldest.sample)
            self.count_older(oldest, oldest.state == "learned")

    def refile(self, result: LabResult, former_grade: float) -> None:
        """Puts a result in its place after its sample time has changed, and with that perhaps its grade and arrival."""
        if result.sample not in self.results:
            return
        self.results = dict(sorted(self.results.items(), key=lambda entry: entry[1].arrived))
        for grade in (former_grade, result.grade):
            self._by_grade[grade] = deque(each for each in self.results.values() if each.grade == grade)
        if self._archive:
            self._with_pairing[result] = None

    def pair_again(self, result: LabResult, pairing: Pairing) -> None:
        result.pair(pairing)
        self.mark_changed([result])
        if self._archive:
            self._with_pairing[result] = None

    def count_older(self, result: LabResult, change: int) -> None:
        """Keeps count of the learned results, for one that has left the ledger."""
        if result.sample not in self.results:
            self._older[result.grade] += change

    def of_sample(self, sample: str) -> LabResult | None:
        """Also one that has left the ledger."""
        result = self.results.get(sample) or self._departed.get(sample)
        if result is None and self._archive and self._is_full():
            result = self._archive.result(sample)
            if result:
                self._departed[sample] = result
        return result

    def find(self, name: str) -> LabResult | None:
        """By its sample or its key. Where a heat counter has wrapped, the latest heat with that id."""
        if name in self.results:
            return self.results[name]
        return _foremost(each for each in self.results.values() if each.key == name)

    def at(self, sampled: int, heat: str | None) -> LabResult | None:
        """The result for that sample time, or for the heat that started then."""
        return _foremost(each for each in self.newest_first() if each.sampled == sampled and each.heat == heat)

    def near(self, sampled: int, among: int | None = None) -> LabResult | None:
        """A result that was sampled less than a minute apart, `among` so many of the newest."""
        start, end = sampled - MINUTE, sampled + MINUTE
        for result in islice(self.newest_first(), among):
            if start < result.sampled < end and result.sampled != sampled and result.state != "rejected":
                return result
        return None

    def newest_first(self, grade: float | None = None) -> Iterator[LabResult]:
        """By arrival."""
        return reversed(self.results.values() if grade is None else self._by_grade.get(grade, ()))

    def has_grade(self, grade: float) -> bool:
        return grade in self._by_grade

    def is_before_start(self, sampled: int) -> bool:
        """Whether results of that time have left the ledger."""
        return any(len(each) >= RESULTS_KEPT and sampled < each[0].sampled for each in self._by_grade.values())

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
        if self._archive:
            self._departed.clear()
        return self.with_pairings(changed)

    def with_pairings(self, results: Sequence[LabResult]) -> list[LabResult]:
        """The results, each with its pairing. With an archive they are copies, which keep it whatever is saved."""
        if self._archive is None:
            return list(results)
        copies = [replace(each) for each in results]
        lacking = [each for each in copies if each.is_paired and each.pairing is None]
        for result, pairing in zip(lacking, self._archive.pairings(lacking) if lacking else (), strict=True):
            result.pairing = pairing
        return copies

    def _is_full(self) -> bool:
        return any(self._older.values()) or any(len(each) >= RESULTS_KEPT for each in self._by_grade.values())

    def _release_pairings(self) -> None:
        """Leaves those of older results to the archive, once they have been saved."""
        for result in list(self._with_pairing)[:-PAIRINGS_KEPT]:
            if result not in self._changed:
                result.pairing = None
                del self._with_pairing[result]

    def snapshot(self) -> LedgerState:
        return LedgerState(self.paused, list(self.exclusions), list(self.resets), self.read_up_to)

    def restore(self, results: Iterable[LabResult], older: Mapping[float, int], state: LedgerState | None) -> None:
        self._older = Counter(older)
        for result in results:
            self.add(result)
        self._release_pairings()
        if state:
            self.paused, self.exclusions, self.resets = state.paused, list(state.exclusions), list(state.resets)
            self.read_up_to = state.read_up_to


def _foremost(results: Iterable[LabResult]) -> LabResult | None:
    """The latest sample, and of several at one time one that is not rejected."""
    return max(results, key=lambda each: (each.sampled, each.state != "rejected"), default=None)
