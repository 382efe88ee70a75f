"""The models of each grade, built from the ledger when they are first needed."""

from collections.abc import Callable
from typing import NamedTuple

from tagcast.events import LabResult
from tagcast.snapshot import Fitted
from tagcast.streamer.labs.ledger import Ledger
from tagcast.streamer.labs.models import GradeModels

_MOST_LATER = 64  # results, beyond which going back to saved models gains little


class _Saved(NamedTuple):
    """A grade's models as they were after some of its results."""

    models: GradeModels
    arrived: int  # the latest arrival among their results
    resets: list[int]


class GradeModelCache:
    """Holds each grade's models. To unlearn a result, it drops them, and they are rebuilt when next needed.

    Corrections tend to come in the order of their samples. So the models are saved as they were just after a
    corrected result, and the next correction has only the results since then to learn again.
    """

    def __init__(self, ledger: Ledger, new_models: Callable[[float | None], GradeModels]) -> None:
        self._ledger, self._new_models = ledger, new_models
        self._built: dict[float | None, GradeModels] = {}
        self._changed: dict[float, int] = {}  # by grade: the earliest arrival of a result that has changed
        self._saved: dict[float, _Saved] = {}  # by grade

    def built(self, grade: float) -> GradeModels | None:
        return self._built.get(self._key(grade))

    def get(self, grade: float, fitted: Fitted | None = None) -> GradeModels:
        key = self._key(grade)
        if key not in self._built:
            self._built[key] = self._rebuild(grade, fitted)
        models = self._built[key]
        if grade in self._saved and models.count > self._saved[grade].models.count + _MOST_LATER:
            del self._saved[grade]
        return models

    def unlearn(self, result: LabResult) -> None:
        self._built.pop(result.grade, None)
        self._changed[result.grade] = min(self._changed.get(result.grade, result.arrived), result.arrived)

    def clear(self) -> None:
        self._built.clear()
        self._saved.clear()

    def reset_bias(self, time: int) -> None:
        for models in self._built.values():
            models.reset_bias(time)

    def _key(self, grade: float) -> float | None:
        """Grades without results share one blank set."""
        return grade if self._ledger.has_grade(grade) else None

    def _rebuild(self, grade: float, fitted: Fitted | None) -> GradeModels:
        resets, with_pairings = self._ledger.all_resets(grade), self._ledger.with_pairings
        results, count = self._ledger.learned(grade)
        changed, saved = self._changed.pop(grade, None), self._saved.pop(grade, None)
        later = 0 if changed is None else sum(each.arrived > changed for each in results)
        kept = len(results) - (later if later <= _MOST_LATER else 0)
        if saved and changed is not None and saved.arrived < changed and saved.resets == resets:
            models = saved.models
            models.learn(*with_pairings(results[len(results) - (count - models.count) : kept]))
        else:
            models = self._new_models(self._key(grade))
            models.rebuild(results[:kept], count - len(results) + kept, resets, fitted or {}, with_pairings)
        twin = models.copy() if changed is not None and kept else None
        if twin:
            self._saved[grade] = _Saved(twin, max(each.arrived for each in results[:kept]), resets)
        models.learn(*with_pairings(results[kept:]))
        return models
