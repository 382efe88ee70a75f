"""The lab side of a sensor: pairs each result with its inputs and forecast, judges it, and has it learned."""

import math
from collections import Counter
from typing import Any

import numpy as np

from tagcast.config import SensorConfig, Tag
from tagcast.errors import UserError
from tagcast.events import Action, LabResult
from tagcast.models.base import Fitter
from tagcast.models.online import lag_edges
from tagcast.streamer.arrays import Times
from tagcast.streamer.inputs import InputWindow
from tagcast.streamer.labs.ledger import Ledger
from tagcast.streamer.labs.models import WARM_UP, GradeModels
from tagcast.streamer.labs.pairing import IssuedForecasts, pair_inputs

_GRADES_KEPT = 32


class LabProcessor:
    """Takes each result from its arrival to the models, and keeps those in step with the ledger."""

    def __init__(
        self,
        config: SensorConfig,
        lab: Tag,
        window: InputWindow,
        step: int,
        model: Any,
        fitter: Fitter,
        counts: Counter[str],
    ) -> None:
        self._config, self._window, self._step, self._counts = config, window, step, counts
        self._model, self._fitter = model, fitter
        self.ledger = Ledger(lab, config.lab_delay)
        self._models: dict[float, GradeModels] = {}
        self.set_cadence(max(step, config.lab_delay // 8, 1))
        self.issued = IssuedForecasts(config, self.models(0.0).learners[0].members)

    def set_cadence(self, cadence: int) -> None:
        self.cadence, config = cadence, self._config
        reach = max((2 * move.dead_time for move in config.moves), default=0)
        self.lags: Times = np.array([0, 1]) if config.heat else lag_edges(cadence, config.lab_delay, reach)
        self._models.clear()

    def models(self, grade: float) -> GradeModels:
        """Built from the ledger on first use. Forgetting it is how anything is unlearned."""
        if grade not in self._models:
            if len(self._models) >= _GRADES_KEPT:
                del self._models[next(iter(self._models))]
            models = GradeModels(self._config, self._model, self.lags, self._fitter)
            results, count = self.ledger.learned(grade)
            if results:
                models.rebuild(results, count, self.ledger.resets)
            self._models[grade] = models
        return self._models[grade]

    def take(self, result: LabResult) -> list[LabResult]:
        """Gives the results that are new or changed."""
        return self.ledger.mark_changed(self._take(result))

    def act(self, action: Action, now: int) -> list[LabResult]:
        """Gives the results that changed."""
        return self.ledger.mark_changed(self._act(action, now))

    def _take(self, result: LabResult) -> list[LabResult]:
        if known := self.ledger.results.get(result.key):
            return self._correct(known, result)
        if self.ledger.is_too_old(result):
            self._counts["labs too old"] += 1
            return []
        running = self._pair(result)
        models = self.models(result.grade)
        if not running or self.ledger.paused:
            result.state = "paused" if running else "stopped"
        else:
            result.state = self.ledger.judge(result, models.values)
        self.ledger.add(result)
        if result.state == "learned":
            models.learn(result)
        confirmed = self.ledger.confirmed_by(result)
        for suspect in confirmed:
            suspect.accepted = True
            self._reconsider(suspect)
        return confirmed or [result]

    def _act(self, action: Action, now: int) -> list[LabResult]:
        ledger = self.ledger
        if action.kind in ("pause", "resume"):
            ledger.paused = action.kind == "pause"
        elif action.kind == "reset-bias":
            ledger.reset_bias(now)
            for models in self._models.values():
                models.reset_bias(now)
        elif action.kind in ("accept", "reject"):
            if (result := ledger.results.get(action.key or "")) is None:
                raise UserError(f"there is no recent lab result {action.key!r}")
            result.accepted = action.kind == "accept"
            if result.accepted and ledger.is_excluded(result):
                raise UserError(f"the result {action.key} lies in an excluded period; include that again first")
            self._reconsider(result, rejected=not result.accepted)
            return [result]
        else:
            return self._exclude(action)
        return []

    def _exclude(self, action: Action) -> list[LabResult]:
        ledger, start, end = self.ledger, action.start, action.end
        if start is None or end is None or start > end:
            raise UserError("a period needs a start and an end, in that order")
        if action.kind == "exclude":
            ledger.exclusions.append((start, end))
        elif (start, end) in ledger.exclusions:
            ledger.exclusions.remove((start, end))
        else:
            raise UserError("that period is not excluded")
        before = ("learned", "held") if action.kind == "exclude" else ("excluded",)
        changed = [each for each in ledger.results.values() if each.state in before and start <= each.sampled <= end]
        for result in changed:
            self._reconsider(result)
        return changed

    def _correct(self, known: LabResult, new: LabResult) -> list[LabResult]:
        if new.value == known.value or (new.replayed and new.value in known.earlier):
            self._counts["repeated labs"] += 1
            return []
        self._counts["corrected labs"] += 1
        known.earlier, known.value, known.accepted = (*known.earlier[-9:], known.value), new.value, False
        if known.state not in ("paused", "stopped"):
            self._reconsider(known)
        return [known]

    def _reconsider(self, result: LabResult, rejected: bool = False) -> None:
        """Judges a result afresh by those before it, and has the models rebuilt."""
        before = (
            [] if result.accepted or rejected or self.ledger.is_excluded(result) else self.ledger.values_before(result)
        )
        result.state = "rejected" if rejected else self.ledger.judge(result, before)
        self.ledger.suspects = [each for each in self.ledger.suspects if each.state == "held"]
        self._models.pop(result.grade, None)

    def _pair(self, result: LabResult) -> bool:
        """Fills in the inputs and forecasts of the sample time. False if the line was down then."""
        window, sampled = self._window, result.sampled
        if not len(window):
            return True
        row = window.upto(sampled) - 1
        result.grade = float(window["grade"][max(row, 0)]) if window["time"][0] <= result.arrived else 0.0
        if row < 0 or (self._config.heat and window["time"][row] != sampled):
            self._counts["labs without inputs"] += 1
            return True
        self._follow_cadence(float(window["cadence"][row]))
        pair_inputs(result, window, self.lags, self._config)
        result.issued = self.issued.for_sample(sampled)
        return bool(window["running"][row])

    def _follow_cadence(self, cadence: float) -> None:
        """Lags scale with the data's cadence. Once warm, only a clear change is worth a rebuild."""
        if self._config.heat or math.isnan(cadence):
            return
        seen = max(round(cadence / self._step), 1) * self._step if self._step else max(round(cadence), 1)
        slack = 1.2 if len(self.ledger.results) < WARM_UP else 2.2
        if not self.cadence / slack < seen < self.cadence * slack:
            self.set_cadence(seen)
