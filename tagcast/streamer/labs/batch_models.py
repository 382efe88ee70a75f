"""What a sensor has learned about one grade of batches: a set of models for each stage of the batch."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from tagcast.arrays import Floats, Times
from tagcast.config import SensorConfig
from tagcast.events import Issued, LabResult
from tagcast.models.base import Example, Fitter
from tagcast.snapshot import Fitted, by_name
from tagcast.streamer.inputs import InputWindow
from tagcast.streamer.labs.models import GradeModels, WithPairings
from tagcast.times import HOUR

_ONE_COLUMN = np.array([0, 1])


class StageModels(GradeModels):
    """They learn each result with the course of its batch as far as one stage, which ends at the age `end`."""

    def __init__(
        self,
        grade: float | None,
        config: SensorConfig,
        limits: tuple[float, float] | None,
        model: Any,
        end: float,
        fitter: Fitter,
    ) -> None:
        self._inputs, self._end = config.model_inputs, end
        self._is_stated = np.isin(self._inputs, list(config.known))
        derived = [f"{what} of {name}" for what in ("mean", "change") for name in self._inputs]
        features = config.model_copy(update={"inputs": (*self._inputs, *derived, "age of the batch"), "advice": None})
        super().__init__(grade, features, limits, model, _ONE_COLUMN, fitter)
        self.input_rows = np.arange(3 * len(self._inputs)).reshape(3, -1)

    def profiles(self, window: InputWindow, rows: Times, starts: Times) -> Floats:
        return self._from_courses(window.courses(rows, starts), window["time"][rows] - starts)

    def _from_courses(self, courses: Floats, ages: Times) -> Floats:
        """What these models see, from `InputWindow.courses`: each input now, its mean and its change, and the age.

        Where an input's gain is stated, its mean is given less its value now, so that a lasting move counts once.
        """
        now, mean, first = np.moveaxis(courses, -1, 0)
        return np.column_stack([now, mean - self._is_stated * now, now - first, ages / HOUR])[:, :, None]

    def present_values(self, result: LabResult) -> Floats:
        return self._example(result, 0).profile[: len(self._inputs), 0]

    def filled(self, values: Floats) -> Floats:
        """Of the inputs alone. The rest is taken to be as in the last batch."""
        whole = np.repeat(self.learners[0].training_set.present[-1:], len(values), axis=0)
        whole[:, : len(self._inputs)] = values
        return super().filled(whole)[:, : len(self._inputs)]

    def _age(self, ages: list[int]) -> int:
        """A batch that ended before this stage counts with the last stage that it reached."""
        return max((each for each in ages if each < self._end), default=ages[0])

    def _issued(self, result: LabResult) -> Issued:
        return result.issued[self._age(result.ages) + 1]

    def _example(self, result: LabResult, horizon: int) -> Example:
        pairing = result.pairing
        ages = [age for age in result.ages if pairing and age + 1 in pairing.profiles]
        if pairing is None or not ages:
            profile = np.full((3 * len(self._inputs) + 1, 1), np.nan)
            return Example(result.sampled, result.arrived, result.sampled, result.value, profile, np.nan, {})
        age = self._age(ages)
        course = by_name(pairing.profiles[age + 1].T, pairing.inputs, self._inputs, np.nan).T
        (profile,) = self._from_courses(course[None], np.array([age]))
        issued = result.issued.get(age + 1, Issued())
        forecast = issued.value, pairing.members.get(age + 1, {}), issued.lower, issued.upper
        return Example(result.sampled, result.arrived, result.sampled + age, result.value, profile, *forecast)


class BatchModels(GradeModels):
    """The stages' models forecast. Its own know the inputs at the sample alone, and serve gains, what-if and advice."""

    def __init__(
        self,
        grade: float | None,
        config: SensorConfig,
        limits: tuple[float, float] | None,
        model: Any,
        starts: Times,
        fitter: Fitter,
    ) -> None:
        super().__init__(grade, config, limits, model, _ONE_COLUMN, fitter)
        self.stages = [StageModels(grade, config, limits, model, end, fitter) for end in (*starts[1:], np.inf)]

    def start_from(self, others: Sequence[LabResult]) -> None:
        super().start_from(others)
        for stage in self.stages:
            stage.start_from(_with_course(others))

    def learn(self, *results: LabResult) -> None:
        super().learn(*results)
        for stage in self.stages:
            stage.learn(*_with_course(results))

    def rebuild(
        self,
        results: Sequence[LabResult],
        count: int,
        resets: Sequence[int],
        fitted: Fitted,
        with_pairings: WithPairings,
    ) -> None:
        super().rebuild(results, count, resets, fitted, with_pairings)
        usable = with_pairings(_with_course(results))
        for stage in self.stages:
            stage.rebuild(usable, count - len(results) + len(usable), resets, {}, list)

    def copy(self) -> Self | None:
        twin, stages = super().copy(), [stage.copy() for stage in self.stages]
        if twin is None or None in stages:
            return None
        twin.stages = [stage for stage in stages if stage]
        return twin

    def reset_bias(self, time: int) -> None:
        super().reset_bias(time)
        for stage in self.stages:
            stage.reset_bias(time)


def _with_course(results: Sequence[LabResult]) -> list[LabResult]:
    return [each for each in results if each.ages]
