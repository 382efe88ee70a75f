"""The models of each grade, built from the ledger when they are first needed."""

from collections.abc import Callable

from tagcast.events import LabResult
from tagcast.models.online import MOST_BEHIND
from tagcast.snapshot import Fitted
from tagcast.streamer.labs.ledger import Ledger
from tagcast.streamer.labs.models import GradeModels


class ModelShelf:
    """Forgetting a grade's models is how anything is unlearned.

    Corrections tend to come in the order of their samples. So the models are saved as they stood just after a
    corrected result, and the next correction has only the results since then to learn again.
    """

    def __init__(self, ledger: Ledger, new_models: Callable[[float | None], GradeModels]) -> None:
        self._ledger, self._new_models = ledger, new_models
        self._built: dict[float | None, GradeModels] = {}
        self._changed: dict[float, int] = {}  # by grade: the earliest arrival of a result that has changed
        self._saved: dict[float, tuple[int, Fitted]] = {}  # by grade, with the count of results

    def built(self, grade: float) -> GradeModels | None:
        return self._built.get(self._key(grade))

    def get(self, grade: float, fitted: Fitted | None = None) -> GradeModels:
        if (key := self._key(grade)) not in self._built:
            self._built[key] = self._rebuild(grade, fitted)
        models = self._built[key]
        if grade in self._saved and models.count > self._saved[grade][0] + MOST_BEHIND:
            del self._saved[grade]
        return models

    def unlearn(self, result: LabResult) -> None:
        self._built.pop(result.grade, None)
        self._changed[result.grade] = min(self._changed.get(result.grade, result.arrived), result.arrived)

    def clear(self) -> None:
        self._built.clear()

    def reset_bias(self, time: int) -> None:
        for models in self._built.values():
            models.reset_bias(time)

    def _key(self, grade: float) -> float | None:
        """Grades without results share one blank set."""
        return grade if self._ledger.has_grade(grade) else None

    def _rebuild(self, grade: float, fitted: Fitted | None) -> GradeModels:
        models, resets = self._new_models(self._key(grade)), self._ledger.all_resets(grade)
        results, count = self._ledger.learned(grade)
        fitted = fitted or self._saved.get(grade, (0, {}))[1]
        changed = self._changed.pop(grade, None)
        later = 0 if changed is None else sum(each.arrived > changed for each in results)
        if changed is None or later > MOST_BEHIND // 2:
            models.rebuild(results, count, resets, fitted)
            return models
        models.rebuild(results[: len(results) - later], count - later, resets, fitted)
        if fitted := models.fitted():
            self._saved[grade] = models.count, fitted
        for result in results[len(results) - later :]:
            models.learn(result)
        return models
