"""The models of each grade, built from the ledger when they are first needed."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from tagcast.events import LabResult, Pairing
from tagcast.models.online import INHERITS_UNTIL
from tagcast.snapshot import Fitted
from tagcast.streamer.labs.ledger import Ledger
from tagcast.streamer.labs.models import GradeModels

_MOST_LATER = 64  # results, beyond which going back to saved models gains little
_MOST_INHERITED, _ENOUGH_INHERITED = 400, 100  # results of other grades
_LOOKS = (1, 4, 16, 64)  # a grade's own results at which it looks at the others again, until they have enough


class _Saved(NamedTuple):
    """A grade's models as they were after some of its results."""

    models: GradeModels
    arrived: int  # the latest arrival among their results
    resets: list[int]


class _Inherited(NamedTuple):
    """Which results of other grades a grade's models began with."""

    until: float  # the latest arrival that counted
    identity: tuple[int, ...]  # their number, and the arrival of the newest
    next_look: float  # the number of its own results at which that changes


class GradeModelCache:
    """Holds each grade's models. To unlearn a result, it drops them, and they are rebuilt when next needed.

    Corrections tend to come in the order of their samples. So the models are saved as they were just after a
    corrected result, and the next correction has only the results since then to learn again.

    A grade's models begin with what other grades had taught by its first result. If that was little, they are built
    again a few times, as the others go on.
    """

    def __init__(
        self, ledger: Ledger, inputs: tuple[str, ...], new_models: Callable[[float | None], GradeModels]
    ) -> None:
        self._ledger, self._inputs, self._new_models = ledger, inputs, new_models
        self._built: dict[float | None, GradeModels] = {}
        self._changed: dict[float, int] = {}  # by grade: the earliest arrival of a result that has changed
        self._saved: dict[float, _Saved] = {}  # by grade
        self._inherited: dict[float, _Inherited] = {}  # by grade

    def built(self, grade: float) -> GradeModels | None:
        return self._built.get(self._key(grade))

    def get(self, grade: float, fitted: Fitted | None = None) -> GradeModels:
        key = self._key(grade)
        if key in self._built and self._is_outdated(grade, self._built[key]):
            self._drop(grade)
        if key not in self._built:
            self._built[key] = self._rebuild(grade, fitted)
        models = self._built[key]
        if grade in self._saved and models.count > self._saved[grade].models.count + _MOST_LATER:
            del self._saved[grade]
        return models

    def unlearn(self, result: LabResult) -> None:
        self._built.pop(result.grade, None)
        self._changed[result.grade] = min(self._changed.get(result.grade, result.arrived), result.arrived)
        for grade, inherited in list(self._inherited.items()):
            if grade != result.grade and result.arrived < inherited.until:
                self._drop(grade)

    def clear(self) -> None:
        self._built.clear()
        self._saved.clear()
        self._inherited.clear()

    def reset_bias(self, time: int) -> None:
        for models in self._built.values():
            models.reset_bias(time)

    def _key(self, grade: float) -> float | None:
        """Grades without results share one blank set."""
        return grade if self._ledger.has_grade(grade) else None

    def _is_outdated(self, grade: float, models: GradeModels) -> bool:
        """Whether it is time to look at the other grades again, and there is something new to see."""
        before = self._inherited.get(grade)
        if before is None or models.count < before.next_look:
            return False
        self._others(grade, *self._ledger.learned(grade))
        now = self._inherited.get(grade)
        return now is not None and now.identity != before.identity

    def _drop(self, grade: float) -> None:
        for held in (self._built, self._saved, self._inherited):
            held.pop(grade, None)

    def _others(self, grade: float, own: list[LabResult], count: int) -> list[LabResult]:
        """The results of other grades that this one begins with. Notes how long that holds."""
        self._inherited.pop(grade, None)
        if count > INHERITS_UNTIL or not self._ledger.has_grade(grade):
            return []
        learned = [each for each in self._ledger.newest_first() if each.state == "learned" and each.is_paired]
        others: list[LabResult] = []
        for look, next_look in zip(_LOOKS, (*_LOOKS[1:], math.inf), strict=True):
            until = own[look - 1].arrived if own else math.inf
            others = [each for each in learned if each.grade != grade and each.arrived < until][:_MOST_INHERITED]
            is_last = len(others) >= _ENOUGH_INHERITED and bool(own)
            identity = len(others), *(each.arrived for each in others[:1])
            self._inherited[grade] = _Inherited(until, identity, math.inf if is_last else next_look if own else 1)
            if is_last or len(own) < next_look:
                break
        return others[::-1]

    def _rebuild(self, grade: float, fitted: Fitted | None) -> GradeModels:
        resets, with_pairings = self._ledger.all_resets(grade), self._ledger.with_pairings
        results, count = self._ledger.learned(grade)
        self._hindcast(grade, results)
        changed, saved = self._changed.pop(grade, None), self._saved.pop(grade, None)
        later = 0 if changed is None else sum(each.arrived > changed for each in results)
        kept = len(results) - (later if later <= _MOST_LATER else 0)
        others = self._others(grade, results, count)
        if saved and changed is not None and saved.arrived < changed and saved.resets == resets and not others:
            models = saved.models
            models.learn(*with_pairings(results[len(results) - (count - models.count) : kept]))
        else:
            models = self._new_models(self._key(grade))
            models.start_from(with_pairings(others))
            models.rebuild(results[:kept], count - len(results) + kept, resets, fitted or {}, with_pairings)
        twin = models.copy() if changed is not None and kept else None
        if twin:
            self._saved[grade] = _Saved(twin, max(each.arrived for each in results[:kept]), resets)
        models.learn(*with_pairings(results[kept:]))
        return models

    def _hindcast(self, grade: float, results: list[LabResult]) -> None:
        """Forecasts that drew on an input which has since been dropped would make the band too narrow.

        So those results get the forecast that this sensor would have made. That is slow, and is stored.
        """
        dropped = {name for inputs in {each.inputs for each in results} for name in inputs} - set(self._inputs)
        loaded = self._ledger.with_pairings([each for each in results if not dropped.isdisjoint(each.inputs)])
        lacking = {each.sample for each in loaded if each.pairing and _lacks_hindcast(each.pairing, self._inputs)}
        if not lacking:
            return
        copies = [replace(each) for each in self._ledger.with_pairings(results)]
        self._new_models(grade).hindcast(copies)
        for result, copy in zip(results, copies, strict=True):
            if copy.pairing and result.sample in lacking:
                self._ledger.pair_again(result, copy.pairing)


def _lacks_hindcast(pairing: Pairing, inputs: tuple[str, ...]) -> bool:
    """An input that an import has filled in since had no part in the forecast that was issued."""
    keys = {places for places, _ in pairing.hindcasts}
    filled_in = {pairing.inputs[place] for places in keys for place in places} & set(pairing.imported)
    return pairing.places(inputs) not in keys and not set(pairing.inputs) - filled_in <= set(inputs)
