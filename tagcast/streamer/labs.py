"""The lab side of a sensor: pairs each result with its inputs and forecast, judges it, and has it learned."""

import math
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from tagcast.config import SensorConfig, Tag
from tagcast.errors import UserError
from tagcast.events import Action, Issued, LabResult
from tagcast.models.base import Fitter
from tagcast.models.online import lag_edges
from tagcast.streamer.feed import Times
from tagcast.streamer.knowledge import WARM_UP, Knowledge
from tagcast.streamer.ledger import Ledger
from tagcast.streamer.rows import Rows
from tagcast.streamer.window import Window

_GRADES_KEPT = 32


class Labs:
    def __init__(
        self,
        config: SensorConfig,
        lab: Tag,
        window: Window,
        step: int,
        model: Any,
        fitter: Fitter,
        counts: Counter[str],
    ) -> None:
        self._config, self._window, self._step, self._counts = config, window, step, counts
        self._new_knowledge: Callable[[], Knowledge] = lambda: Knowledge(config, model, self.lags, fitter)
        self.ledger = Ledger(lab, config.lab_delay)
        self.issued = {horizon: Rows() for horizon in config.all_horizons}  # `numbers`: those of Issued, in order
        self._knowledge: dict[float, Knowledge] = {}
        self.set_cadence(max(step, config.lab_delay // 8, 1))
        self.members = self.knowledge(0.0).learners[0].members

    def set_cadence(self, cadence: int) -> None:
        self.cadence, config = cadence, self._config
        reach = max((2 * move.dead_time for move in config.moves), default=0)
        self.lags: Times = np.array([0, 1]) if config.heat else lag_edges(cadence, config.lab_delay, reach)
        self._edges = tuple(self.lags.tolist())
        self._knowledge.clear()

    def knowledge(self, grade: float) -> Knowledge:
        """Built from the ledger on first use. Forgetting it is how anything is unlearned."""
        if grade not in self._knowledge:
            if len(self._knowledge) >= _GRADES_KEPT:
                del self._knowledge[next(iter(self._knowledge))]
            knowledge = self._new_knowledge()
            results, count = self.ledger.learned(grade)
            if results:
                knowledge.rebuild(results, count, self.ledger.resets)
            self._knowledge[grade] = knowledge
        return self._knowledge[grade]

    def take(self, result: LabResult) -> list[LabResult]:
        """Gives the results that are new or changed."""
        if known := self.ledger.results.get(result.key):
            return self._correct(known, result)
        if self.ledger.is_too_old(result):
            self._counts["labs too old"] += 1
            return []
        running = self._pair(result)
        knowledge = self.knowledge(result.grade)
        if not running or self.ledger.paused:
            result.state = "paused" if running else "stopped"
        else:
            result.state = self.ledger.judge(result, knowledge.values)
        self.ledger.add(result)
        if result.state == "learned":
            knowledge.learn(result)
        confirmed = self.ledger.confirmed_by(result)
        for suspect in confirmed:
            suspect.accepted = True
            self._reconsider(suspect)
        return confirmed or [result]

    def act(self, action: Action, now: int) -> list[LabResult]:
        ledger = self.ledger
        if action.kind in ("pause", "resume"):
            ledger.paused = action.kind == "pause"
        elif action.kind == "reset-bias":
            ledger.reset_bias(now)
            for knowledge in self._knowledge.values():
                knowledge.reset_bias(now)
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
        self._knowledge.pop(result.grade, None)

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
        result.inputs, result.lags = self._config.model_inputs, self._edges
        for horizon, issued in self.issued.items():
            if len(rows := self._rows_of_sample(window, sampled - horizon)):
                profiles = window.profiles(rows, self.lags)
                result.profiles[horizon] = profiles[0].copy() if len(rows) == 1 else _mean(profiles)
            rows = self._rows_of_sample(issued, sampled - horizon)
            if len(rows) and sampled - horizon - issued["time"][rows[-1]] <= (self._config.every or math.inf):
                table = issued["numbers"][rows]
                value, margin, last_lab, *members = (table[0] if len(rows) == 1 else _mean(table)).tolist()
                said = {name: number for name, number in zip(self.members, members, strict=True) if number == number}
                result.issued[horizon] = Issued(value, margin, last_lab, said)
        return bool(window["running"][row])

    def _rows_of_sample(self, table: Rows, end: int) -> Times:
        last = table.upto(end)
        first = table.upto(end - self._config.sample_window) if self._config.sample_window else last
        return np.arange(max(min(first, last - 1), 0), last)

    def _follow_cadence(self, cadence: float) -> None:
        """Lags scale with the data's cadence. Once warm, only a clear change is worth a rebuild."""
        if self._config.heat or math.isnan(cadence):
            return
        seen = max(round(cadence / self._step), 1) * self._step if self._step else max(round(cadence), 1)
        slack = 1.2 if len(self.ledger.results) < WARM_UP else 2.2
        if not self.cadence / slack < seen < self.cadence * slack:
            self.set_cadence(seen)


def _mean(rows: Any) -> Any:
    """Over the rows that have a number."""
    known = np.isfinite(rows)
    with np.errstate(invalid="ignore"):
        return np.where(known, rows, 0).sum(axis=0) / known.sum(axis=0)
