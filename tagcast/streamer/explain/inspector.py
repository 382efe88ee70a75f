"""Gathers, from a sensor's parts, what each question needs. Nothing here changes what the sensor will issue."""

import math
from collections.abc import Callable, Mapping, Sequence

from tagcast.config import SensorConfig, Tag
from tagcast.config.plant import nearest
from tagcast.errors import UserError
from tagcast.events import Forecast
from tagcast.streamer.explain.gains import GradeGains, grade_gains
from tagcast.streamer.explain.held_move import HeldMove
from tagcast.streamer.explain.parts import Movement, split_movement
from tagcast.streamer.explain.what_if import WhatIf, input_values
from tagcast.streamer.forecaster import Forecaster, Ticks
from tagcast.streamer.inputs import InputReader
from tagcast.streamer.labels import label
from tagcast.streamer.labs import LabProcessor


class Inspector:
    """Answers for a `Sensor`. `ticks` gives what the newest forecast is made from."""

    def __init__(
        self,
        config: SensorConfig,
        tags: Mapping[str, Tag],
        inputs: InputReader,
        labs: LabProcessor,
        forecaster: Forecaster,
        ticks: Callable[[], Ticks],
    ) -> None:
        self._config, self._tags, self._inputs, self._labs = config, tags, inputs, labs
        self._forecaster, self._ticks = forecaster, ticks

    def gains(self, curves: bool, grades: Sequence[float]) -> tuple[GradeGains, ...]:
        names = self._inputs.grade_names
        return tuple(
            grade_gains(self._config, names.get(grade), self._labs.models(grade).learners[0], curves)
            for grade in grades
        )

    def why_moved(self, span: int) -> Movement | None:
        window, (times, values) = self._inputs.window, self._labs.issued.values(0)
        first = int(times.searchsorted(times[-1] - span, "right")) - 1 if len(times) else -1
        if first < 0:
            return None
        times, change = times[[first, -1]], float(values[-1] - values[first])
        if math.isnan(change) or times[0] < window["time"][0]:
            return None
        rows = window["time"].searchsorted(times, "right") - 1
        before, grade = window["grade"][rows].tolist()
        learned = (each for each in self._labs.ledger.results.values() if each.state == "learned")
        arrivals = [each.arrived for each in learned if each.grade == grade]
        return split_movement(
            self._labs.models(grade).learners[0],
            self._inputs.names,
            times,
            window.profiles(rows, self._labs.lags),
            change,
            new_results=sum(1 for time in arrivals if times[0] < time <= times[1]),
            grade_changed=before != grade,
        )

    def what_if(self, given: Mapping[str, float | str]) -> WhatIf:
        inputs = self._inputs
        if not len(inputs.window):
            raise UserError("the sensor has read no inputs yet, so there is nothing to start from")
        now = self._ticks()
        present = dict(zip(inputs.names, now.current[0].tolist(), strict=True))
        numbers = {tag: value for tag, value in given.items() if tag != self._config.grade}
        values = input_values(numbers, present, self._tags)
        grade = self._grade_named(label(given[self._config.grade or ""])) if len(numbers) < len(given) else inputs.grade
        current = self._held(inputs.grade, now, {}).value
        return WhatIf(self._held(grade, now, values), current, {**given, **values})

    def _held(self, grade: float, now: Ticks, values: Mapping[str, float]) -> Forecast:
        models = self._labs.models(grade)
        move = HeldMove(self._config, models.learners[0], now, values)
        (judged,) = self._forecaster.forecast(models, move.ticks(self._inputs.watched), 0)
        return move.answer(judged)

    def grades(self) -> list[float]:
        learned = (each.grade for each in reversed(self._labs.ledger.results.values()) if each.state == "learned")
        return sorted(dict.fromkeys(learned), key=lambda grade: grade != self._inputs.grade) or [self._inputs.grade]

    def _grade_named(self, name: str) -> float:
        names = self._inputs.grade_names
        codes = {names[code]: code for code in (*self.grades(), self._inputs.grade) if code in names}
        if name not in codes:
            raise UserError(f"the sensor has no results of the grade {name!r}; {nearest(name, codes)}")
        return codes[name]
